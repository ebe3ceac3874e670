"""Guesses which paths hold a project's tests, without taking its code for tests."""

import ast
import configparser
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from posixpath import basename, dirname, join, normpath, relpath
from typing import Any, NamedTuple

from darwin_memo.base import text
from darwin_memo.base.git import Git, Tree
from darwin_memo.base.globs import is_within, matcher

# JOINED files:
# A project's files by their paths from its root, whether they are in a commit or on disk.


class Files:
    def __init__(self, paths: Collection[str], read: Callable[[Sequence[str]], Sequence[bytes | None]]) -> None:
        self.paths = paths
        self._read = read
        self._known: dict[str, bytes] = {}

    @classmethod
    def committed(cls, git: Git, tree: Tree) -> "Files":
        return cls(tree, lambda paths: git.read(*(tree[path].object for path in paths)))

    @classmethod
    def on_disk(cls, folder: Path, paths: Collection[str]) -> "Files":
        present = {path for path in paths if (folder / path).is_file()}
        return cls(present, lambda wanted: [(folder / path).read_bytes() for path in wanted])

    def read(self, *paths: str) -> dict[str, bytes]:
        """Those of the paths that exist."""
        unread = [path for path in paths if path in self.paths and path not in self._known]
        self._known |= {path: content or b"" for path, content in zip(unread, self._read(unread), strict=True)}
        return {path: self._known[path] for path in paths if path in self._known}

    def toml(self, path: str) -> dict[str, Any]:
        """Nothing for a file that is absent or invalid. The tool whose file it is will say what is wrong with it."""
        try:
            return tomllib.loads(self.read(path).get(path, b"").decode("utf-8-sig"))
        except ValueError:
            return {}


# JOINED members:
# The projects inside a repository: a workspace's members, a backend in a subfolder, a Django site.

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini")
_TEST_FOLDERS = {"test", "testing", "spec", "specs", "testsuite", "unittests", "e2e", "t"}
_NOT_SEARCHED = {"node_modules", "venv", "build", "dist", "site-packages", "vendor", "third_party"}
_SIDE_FOLDERS = {"docs", "doc", "examples", "example", "benchmarks", "scripts", "tools"}
_PROSE = re.compile(
    r"docs?/.*\.(md|rst|txt)|[^/]*\.(md|rst)|(.*/)?(README|CHANGE|HISTORY|NEWS|LICEN[CS]E|AUTHORS)[^/]*"
)


def is_hidden(path: str) -> bool:
    """In a folder of somebody else's code, of built files, or of templates."""
    return any(part in _NOT_SEARCHED or part.startswith(".") or "{{" in part for part in path.split("/")[:-1])


def is_aside(path: str) -> bool:
    return path.split("/")[0] in _SIDE_FOLDERS


def is_prose(path: str) -> bool:
    """Written for people: the manual, a change log, a licence."""
    return bool(_PROSE.fullmatch(path))


def tests_folder(path: str, paths: Collection[str]) -> str | None:
    """The outermost folder around a file that holds nothing but tests."""
    parts = path.split("/")[:-1]
    for depth, name in enumerate(parts):
        # Deep in a package, `testing` is as often a library for the package's users (numpy.testing).
        library = name == "testing" and depth > 0 and "/".join((*parts[:depth], "__init__.py")) in paths
        likely = name in _TEST_FOLDERS and not library and (depth == 0 or "tests" not in parts[depth:])
        if name == "tests" or name.endswith(("_tests", "-tests")) or name.startswith("tests_") or likely:
            return "/".join(parts[: depth + 1])
    return None


def find_members(paths: Collection[str]) -> list[str]:
    """Subfolders that are projects of their own. A sample project among the tests is data."""
    marked = {
        dirname(path)
        for path in paths
        if "/" in path and basename(path) in (*PROJECT_FILES, "manage.py")
        if not is_hidden(path) and not tests_folder(path, paths)
        # Inside a package, these two are modules like any other.
        if not (path.endswith(".py") and f"{dirname(path)}/__init__.py" in paths)
    }
    return sorted(marked)


def member_of(path: str, members: Collection[str]) -> str:
    """The innermost member that holds a path, or else `.`."""
    return max((member for member in members if is_within(path, member)), key=len, default=".")


def declared_members(files: Files, members: Collection[str]) -> set[str]:
    """Those that the root's pyproject.toml names as its workspace."""
    try:
        workspace = files.toml("pyproject.toml")["tool"]["uv"]["workspace"]
        named, excluded = matcher(workspace["members"]), matcher(workspace.get("exclude", ()))
    except (KeyError, TypeError, AttributeError):
        return set()
    return {member for member in members if named(member) and not excluded(member)}


def find_root(paths: Collection[str]) -> str:
    """The project's folder: this one, unless the only Python project here lies in a subfolder."""
    if any(name in paths for name in (*PROJECT_FILES, "manage.py")) or any(path.startswith("tests/") for path in paths):
        return "."
    folders = set(find_members(paths))
    folders |= {dirname(path) for path in paths if basename(path) == "requirements.txt" and not is_hidden(path)}
    folders = {folder for folder in folders if not is_aside(folder) and not tests_folder(f"{folder}/", paths)}
    outermost = [folder for folder in folders if not any(is_within(folder, other) for other in folders - {folder})]
    return (outermost[0] if len(outermost) == 1 else "") or "."


# JOINED settings:
# Finds the pytest settings of a commit, as pytest would.

# In pytest's order of priority. The first four hold nothing else, so they count even when empty.
OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")


class Settings(NamedTuple):
    """`path` is relative to the project's root, and None where the project has no settings."""

    path: str | None = None
    content: bytes = b""
    options: dict[str, Any] = {}  # noqa: RUF012

    def words(self, name: str) -> list[str]:
        value = self.options.get(name, [])
        try:
            return shlex.split(value) if isinstance(value, str) else [str(word) for word in value]
        except (ValueError, TypeError):
            return []

    def testpaths(self, folder: str = ".") -> list[str]:
        """From the project's root, for a run that starts in `folder`. pytest heeds them only beside its settings."""
        beside = self.path is not None and normpath(dirname(self.path)) == folder
        return [normpath(join(folder, path)) for path in self.words("testpaths")] if beside else []


def find_settings(files: Files, *folders: str) -> Settings:
    """Those of the first folder that has any."""
    candidates = (normpath(join(folder, name)) for folder in folders for name in OWN_FILES + SHARED_FILES)
    for path, content in files.read(*candidates).items():
        if (options := _options(basename(path), content)) is not None:
            return Settings(path, content, options)
    return Settings()


def _options(name: str, content: bytes) -> dict[str, Any] | None:
    section: Any = None
    try:
        if name == "pyproject.toml":
            section = tomllib.loads(text.decode(content)).get("tool", {}).get("pytest")
            section = section and section.get("ini_options", section)
        elif name.endswith(".toml"):
            section = tomllib.loads(text.decode(content)).get("pytest")
        else:
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text.decode(content))
            section = dict(parser["tool:pytest" if name == "setup.cfg" else "pytest"])
    except (ValueError, KeyError, AttributeError, configparser.Error):
        section = None
    if isinstance(section, dict):
        return section
    return {} if name in OWN_FILES else None


# JOINED discovery:
# Guesses which paths hold a project's tests, without taking its code for tests.

PYTEST_NAMES = ("test_*.py", "*_test.py")
_TEST_METHOD = re.compile(rb"^[ \t]+(async )?def test\w*\(\s*self\b", re.MULTILINE)
_TEST_CLASS = re.compile(rb"^class \w+\([^)]*(Test|Case)|\bself\.assert[A-Z]", re.MULTILINE)


def find_tests(files: Files) -> tuple[str, ...]:
    """Whole folders where they hold only tests, and patterns where tests stand beside code."""
    members, root = find_members(files.paths), find_settings(files, ".")
    declared = declared_members(files, members)
    owned: dict[str, list[str]] = {}
    for path in files.paths:
        if path.endswith(".py"):
            owned.setdefault(member_of(path, members), []).append(path)
    found: set[str] = set()
    aside: set[str] = set()
    for member, paths in owned.items():
        own = find_settings(files, member)
        # A member that the root's `testpaths` pass over is tested apart, if it is one in its own right.
        apart = member in declared or (own.path is not None and member != "." and not is_aside(member))
        named = own.testpaths(member) if apart else root.testpaths()
        for place in _places(files, member, paths, own if own.path else root, named):
            inside = relpath(place, member)
            wanted = named or not (is_aside(inside) or (is_aside(member) and member not in declared))
            (found if wanted else aside).add(place)
    return _outermost(found or aside)


def _places(files: Files, member: str, paths: list[str], settings: Settings, named: list[str]) -> Iterable[str]:
    patterns = file_patterns(settings)
    searched = matcher(named or ["."])
    paths = [path for path in paths if path in named or (searched(path) and not is_hidden(path))]
    by_unittest = set(unittest_modules(files, paths, settings))
    django = normpath(join(member, "manage.py")) in files.paths and not named
    for path in paths:
        pattern = next((each for each in patterns if fnmatchcase(basename(path), each)), None)
        if not (pattern or path in named or path in by_unittest):
            continue
        folder = tests_folder(path, files.paths)
        if django and basename(folder or path) in ("tests", "tests.py") and not is_aside(relpath(path, member)):
            # Each app that is added later brings one of these.
            yield from (normpath(join(member, "**", name)) for name in ("tests", "tests.py"))
        else:
            yield folder or _beside_code(member, relpath(path, member), pattern)


def file_patterns(settings: Settings) -> list[str]:
    return [pattern.rpartition("/")[2] for pattern in settings.words("python_files")] or list(PYTEST_NAMES)


def unittest_modules(files: Files, paths: Iterable[str], settings: Settings) -> list[str]:
    """What unittest and Django would run and pytest would not, unless the project has told pytest its names.

    The name alone does not tell: `testing.py` and even `tests.py` can be the code under test.
    """
    if settings.words("python_files"):
        return []
    named = (path for path in paths if re.fullmatch(r"test(?!_).*\.py", basename(path)))
    return [path for path, source in files.read(*named).items() if holds_test_class(source)]


def holds_test_class(source: bytes) -> bool:
    return bool(_TEST_METHOD.search(source) and _TEST_CLASS.search(source))


def _beside_code(member: str, path: str, pattern: str | None) -> str:
    if pattern is None or pattern == "*.py":
        return normpath(join(member, path))
    return normpath(join(member, f"{path.split('/')[0]}/**/{pattern}" if "/" in path else pattern))


def _outermost(places: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(each for each in places if not any(is_within(each, o) for o in places if o != each)))


# JOINED doctests:
# Finds a commit's doctests: the text files that hold them, and the docstrings whose examples a change edits.

_PROMPT = ">>>"
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def example_texts(files: Files, words: Sequence[str]) -> list[str]:
    """The text files with examples that pytest would run. `words` are its options and its `testpaths`."""
    patterns = re.findall(r"--doctest-glob[=\n](.+)", "\n".join(words)) or ["test*.txt"]
    if "--doctest-rst" in words:
        patterns.append("*.rst")
    named = []
    for path in files.paths:
        matches = any(fnmatchcase(path if "/" in pattern else basename(path), pattern) for pattern in patterns)
        if not path.endswith(".py") and (matches or (path in words and path.endswith((".txt", ".rst")))):
            named.append(path)
    return [path for path, text in files.read(*named).items() if _PROMPT.encode() in text]


def edited_docstrings(wanted: Files, present: Files, modules: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each module, the `wanted` docstrings that have to replace the `present` ones, by their dotted names.

    An empty docstring stands for examples that only `present` has. A module that cannot be parsed is passed over.
    """
    edits = {}
    old_sources, new_sources = wanted.read(*modules), present.read(*modules)
    for path in old_sources.keys() & new_sources.keys():
        try:
            old, new = _examples(old_sources[path]), _examples(new_sources[path])
        except (SyntaxError, ValueError, RecursionError):
            continue
        if old != new:
            edits[path] = {name: old.get(name, "") for name in old | new if old.get(name) != new.get(name)}
    return edits


def _examples(source: bytes) -> dict[str, str]:
    if _PROMPT.encode() not in source:
        return {}
    return {name: docstring for name, docstring in _docstrings("", ast.parse(source)) if _PROMPT in docstring}


def _docstrings(name: str, node: ast.AST) -> Iterator[tuple[str, str]]:
    """Names start with a dot, so that they can follow the module's. doctest does not look inside functions."""
    if isinstance(node, (ast.Module, *_DEFINITIONS)):
        yield name, ast.get_docstring(node, clean=False) or ""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
        return
    for child in ast.iter_child_nodes(node):
        yield from _docstrings(f"{name}.{child.name}" if isinstance(child, _DEFINITIONS) else name, child)
