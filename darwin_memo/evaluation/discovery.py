"""Finds out from a project's files where its members, its pytest settings, its tests and its doctests are.

A member is a project inside the project: a workspace's package, a backend in a subfolder, a Django site.
"""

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

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini")
_PROJECT_MARKERS = (*PROJECT_FILES, "manage.py")
# In pytest's order of priority. Its own files hold nothing else, so they count even when empty.
PYTEST_ONLY_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_SETTINGS_FILES = (*PYTEST_ONLY_FILES, "pyproject.toml", "tox.ini", "setup.cfg")
DEFAULT_FILE_PATTERNS = ("test_*.py", "*_test.py")

_LIKELY_TEST_FOLDERS = {"test", "testing", "spec", "specs", "testsuite", "unittests", "e2e", "t"}
_UNSEARCHED_FOLDERS = {"node_modules", "venv", "build", "dist", "site-packages", "vendor", "third_party"}
_AUXILIARY_FOLDERS = {"docs", "doc", "examples", "example", "benchmarks", "scripts", "tools"}
_PROSE = re.compile(
    r"docs?/.*\.(md|rst|txt)|[^/]*\.(md|rst)|(.*/)?(README|CHANGE|HISTORY|NEWS|LICEN[CS]E|AUTHORS)[^/]*"
)
_TEST_METHOD = re.compile(rb"^[ \t]+(async )?def test\w*\(\s*self\b", re.MULTILINE)
_TEST_CLASS = re.compile(rb"^class \w+\([^)]*(Test|Case)|\bself\.assert[A-Z]", re.MULTILINE)
_DOCTEST_PROMPT = ">>>"
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class ProjectFiles:
    """A project's files by their paths from its root, whether they are in a commit or on disk. Each is read once."""

    def __init__(self, paths: Collection[str], read: Callable[[Sequence[str]], Sequence[bytes | None]]) -> None:
        self.paths = paths
        self._read = read
        self._contents: dict[str, bytes] = {}

    @classmethod
    def committed(cls, git: Git, tree: Tree) -> "ProjectFiles":
        def read(paths: Sequence[str]) -> list[bytes | None]:
            blobs = [tree[path].object for path in paths]
            return git.read(*blobs)

        return cls(tree, read)

    @classmethod
    def on_disk(cls, folder: Path, paths: Collection[str]) -> "ProjectFiles":
        def read(wanted: Sequence[str]) -> list[bytes]:
            return [(folder / path).read_bytes() for path in wanted]

        present = {path for path in paths if (folder / path).is_file()}
        return cls(present, read)

    def read(self, *paths: str) -> dict[str, bytes]:
        """The contents of those of the paths that exist."""
        existing = [path for path in paths if path in self.paths]
        unread = [path for path in existing if path not in self._contents]
        for path, content in zip(unread, self._read(unread), strict=True):
            self._contents[path] = content or b""
        return {path: self._contents[path] for path in existing}

    def toml(self, path: str) -> dict[str, Any]:
        """The file's tables; none if it is absent or invalid. The tool whose file it is will say what is wrong."""
        try:
            return tomllib.loads(self.read(path).get(path, b"").decode("utf-8-sig"))
        except ValueError:
            return {}


class PytestSettings(NamedTuple):
    """pytest's settings. `path` is relative to the project's root, and None where the project has none."""

    path: str | None = None
    content: bytes = b""
    options: dict[str, Any] = {}  # noqa: RUF012

    def words(self, name: str) -> list[str]:
        """An option as a list, whether it is written as one or as a line of shell words."""
        value = self.options.get(name, [])
        try:
            if isinstance(value, str):
                return shlex.split(value)
            return [str(word) for word in value]
        except (ValueError, TypeError):
            return []

    def testpaths(self, folder: str = ".") -> list[str]:
        """That option's paths from the project's root, for a run that starts in `folder`.

        pytest heeds them only if it starts beside its settings.
        """
        if self.path is None or normpath(dirname(self.path)) != folder:
            return []
        return [normpath(join(folder, path)) for path in self.words("testpaths")]

    def file_patterns(self) -> list[str]:
        """The patterns for the names of test files."""
        patterns = [basename(pattern) for pattern in self.words("python_files")]
        return patterns or list(DEFAULT_FILE_PATTERNS)


# Kinds of paths


def is_in_unsearched_folder(path: str) -> bool:
    """Whether a path lies in a dot folder, or in a folder of somebody else's code, of built files or of templates."""
    folders = path.split("/")[:-1]
    return any(name in _UNSEARCHED_FOLDERS or name.startswith(".") or "{{" in name for name in folders)


def is_auxiliary(path: str) -> bool:
    """Whether a path is among the docs, examples, scripts and the like, and so no part of the product."""
    return path.split("/")[0] in _AUXILIARY_FOLDERS


def is_documentation(path: str) -> bool:
    """Whether a file is written for people: the manual, a change log, a licence."""
    return bool(_PROSE.fullmatch(path))


def tests_folder(path: str, paths: Collection[str]) -> str | None:
    """The outermost folder around a file that holds nothing but tests."""
    parts = path.split("/")[:-1]
    for depth, name in enumerate(parts):
        is_certain = name == "tests" or name.endswith(("_tests", "-tests")) or name.startswith("tests_")
        # Deep in a package, `testing` is as often a library for the package's users (numpy.testing).
        is_library = name == "testing" and depth > 0 and "/".join((*parts[:depth], "__init__.py")) in paths
        is_likely = name in _LIKELY_TEST_FOLDERS and not is_library and (depth == 0 or "tests" not in parts[depth:])
        if is_certain or is_likely:
            return "/".join(parts[: depth + 1])
    return None


def matching_pattern(path: str, patterns: Iterable[str]) -> str | None:
    """The first of the patterns that the file's name matches."""
    for pattern in patterns:
        if fnmatchcase(basename(path), pattern):
            return pattern
    return None


def outermost(paths: set[str]) -> list[str]:
    """Those of the paths that lie in no other, sorted."""
    outer = []
    for path in sorted(paths):
        if not any(is_within(path, other) for other in paths if other != path):
            outer.append(path)
    return outer


# The root and the members


def find_root(paths: Collection[str]) -> str:
    """The project's folder: this one, unless the only Python project here lies in a subfolder."""
    if any(name in paths for name in _PROJECT_MARKERS) or any(path.startswith("tests/") for path in paths):
        return "."
    folders = set(find_members(paths))
    for path in paths:
        if basename(path) == "requirements.txt" and not is_in_unsearched_folder(path):
            folders.add(dirname(path))
    projects = {folder for folder in folders if not is_auxiliary(folder) and not tests_folder(f"{folder}/", paths)}
    roots = outermost(projects)
    if len(roots) != 1:
        return "."
    return roots[0] or "."


def find_members(paths: Collection[str]) -> list[str]:
    """The subfolders that are projects of their own. A sample project among the tests is data."""
    members = set()
    for path in paths:
        if "/" not in path or basename(path) not in _PROJECT_MARKERS:
            continue
        # Inside a package, setup.py and manage.py are modules like any other.
        is_plain_module = path.endswith(".py") and f"{dirname(path)}/__init__.py" in paths
        if not (is_plain_module or is_in_unsearched_folder(path) or tests_folder(path, paths)):
            members.add(dirname(path))
    return sorted(members)


def declared_members(files: ProjectFiles, members: Collection[str]) -> set[str]:
    """The members that the root's pyproject.toml names as its workspace."""
    try:
        workspace = files.toml("pyproject.toml")["tool"]["uv"]["workspace"]
        is_named = matcher(workspace["members"])
        is_excluded = matcher(workspace.get("exclude", ()))
    except (KeyError, TypeError, AttributeError):
        return set()
    return {member for member in members if is_named(member) and not is_excluded(member)}


def member_of(path: str, members: Collection[str]) -> str:
    """The innermost member that holds a path, or else `.`."""
    holders = [member for member in members if is_within(path, member)]
    return max(holders, key=len, default=".")


def group_by_member(paths: Iterable[str], members: Collection[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(member_of(path, members), []).append(path)
    return groups


# pytest's settings


def find_settings(files: ProjectFiles, *folders: str) -> PytestSettings:
    """The settings of the first folder that has any, found as pytest would."""
    candidates = []
    for folder in folders:
        for name in _SETTINGS_FILES:
            candidates.append(normpath(join(folder, name)))
    for path, content in files.read(*candidates).items():
        options = _pytest_options(basename(path), content)
        if options is not None:
            return PytestSettings(path, content, options)
    return PytestSettings()


def _pytest_options(name: str, content: bytes) -> dict[str, Any] | None:
    """pytest's section of the file of that name. None if pytest would pass over the file."""
    section: Any
    try:
        if name == "pyproject.toml":
            section = tomllib.loads(text.decode(content)).get("tool", {}).get("pytest")
            if section:
                section = section.get("ini_options", section)
        elif name.endswith(".toml"):
            section = tomllib.loads(text.decode(content)).get("pytest")
        else:
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text.decode(content))
            heading = "tool:pytest" if name == "setup.cfg" else "pytest"
            section = dict(parser[heading])
    except (ValueError, KeyError, AttributeError, configparser.Error):
        section = None
    if isinstance(section, dict):
        return section
    if name in PYTEST_ONLY_FILES:
        return {}
    return None


# Tests


def find_tests(files: ProjectFiles) -> tuple[str, ...]:
    """Guess the evaluation's paths: whole folders where they hold only tests, patterns where tests stand beside code.

    Tests among the docs, examples and the like count only if the settings name them, or if there are no others.
    """
    members = find_members(files.paths)
    root_settings = find_settings(files, ".")
    declared = declared_members(files, members)
    modules = [path for path in files.paths if path.endswith(".py")]
    places: set[str] = set()
    fallback_places: set[str] = set()
    for member, paths in group_by_member(modules, members).items():
        own_settings = find_settings(files, member)
        settings = own_settings if own_settings.path else root_settings
        # A member that the root's `testpaths` pass over is tested apart, if it is a project in its own right.
        if member in declared or (own_settings.path and member != "." and not is_auxiliary(member)):
            testpaths = own_settings.testpaths(member)
        else:
            testpaths = root_settings.testpaths()
        member_is_aside = is_auxiliary(member) and member not in declared
        for place in _test_places(files, member, paths, settings, testpaths):
            if not testpaths and (member_is_aside or is_auxiliary(relpath(place, member))):
                fallback_places.add(place)
            else:
                places.add(place)
    return tuple(outermost(places or fallback_places))


def unittest_modules(files: ProjectFiles, paths: Iterable[str], settings: PytestSettings) -> list[str]:
    """The modules that unittest and Django would run and pytest would not; none if the project sets `python_files`.

    The name alone does not tell: `testing.py` and even `tests.py` can be the code under test.
    """
    if settings.words("python_files"):
        return []
    candidates = [path for path in paths if re.fullmatch(r"test(?!_).*\.py", basename(path))]
    return [path for path, source in files.read(*candidates).items() if holds_test_class(source)]


def holds_test_class(source: bytes) -> bool:
    return bool(_TEST_METHOD.search(source) and _TEST_CLASS.search(source))


def _test_places(
    files: ProjectFiles, member: str, modules: list[str], settings: PytestSettings, testpaths: list[str]
) -> Iterator[str]:
    """For each test file among a member's modules, the folder, pattern or path that stands for it."""
    patterns = settings.file_patterns()
    is_searched = matcher(testpaths or ["."])
    modules = [
        path for path in modules if path in testpaths or (is_searched(path) and not is_in_unsearched_folder(path))
    ]
    run_by_unittest = set(unittest_modules(files, modules, settings))
    is_django = normpath(join(member, "manage.py")) in files.paths and not testpaths
    for path in modules:
        pattern = matching_pattern(path, patterns)
        if not (pattern or path in testpaths or path in run_by_unittest):
            continue
        folder = tests_folder(path, files.paths)
        from_member = relpath(path, member)
        if is_django and basename(folder or path) in ("tests", "tests.py") and not is_auxiliary(from_member):
            # Each app that is added later brings one of these.
            yield normpath(join(member, "**", "tests"))
            yield normpath(join(member, "**", "tests.py"))
        elif folder:
            yield folder
        elif pattern is None or pattern == "*.py":
            yield normpath(path)
        elif "/" in from_member:
            yield normpath(join(member, f"{from_member.split('/')[0]}/**/{pattern}"))
        else:
            yield normpath(join(member, pattern))


# Doctests


def doctest_texts(files: ProjectFiles, arguments: Sequence[str]) -> list[str]:
    """The text files with examples that pytest would run. `arguments` are its options and its `testpaths`."""
    patterns = re.findall(r"--doctest-glob[=\n](.+)", "\n".join(arguments)) or ["test*.txt"]
    if "--doctest-rst" in arguments:
        patterns.append("*.rst")
    candidates = []
    for path in files.paths:
        matches = any(_matches_glob(path, pattern) for pattern in patterns)
        is_argument = path in arguments and path.endswith((".txt", ".rst"))
        if (matches or is_argument) and not path.endswith(".py"):
            candidates.append(path)
    return [path for path, content in files.read(*candidates).items() if _DOCTEST_PROMPT.encode() in content]


def edited_docstrings(wanted: ProjectFiles, present: ProjectFiles, modules: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each module, the `wanted` docstrings that have to replace the `present` ones, by their dotted names.

    An empty docstring stands for examples that only `present` has. A module that cannot be parsed is passed over.
    """
    wanted_sources = wanted.read(*modules)
    present_sources = present.read(*modules)
    edits: dict[str, dict[str, str]] = {}
    for path in wanted_sources.keys() & present_sources.keys():
        try:
            old = _docstrings_with_examples(wanted_sources[path])
            new = _docstrings_with_examples(present_sources[path])
        except (SyntaxError, ValueError, RecursionError):
            continue
        for name in old | new:
            if old.get(name) != new.get(name):
                edits.setdefault(path, {})[name] = old.get(name, "")
    return edits


def _matches_glob(path: str, pattern: str) -> bool:
    if "/" in pattern:
        return fnmatchcase(path, pattern)
    return fnmatchcase(basename(path), pattern)


def _docstrings_with_examples(source: bytes) -> dict[str, str]:
    if _DOCTEST_PROMPT.encode() not in source:
        return {}
    return {name: docstring for name, docstring in _docstrings("", ast.parse(source)) if _DOCTEST_PROMPT in docstring}


def _docstrings(name: str, node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each docstring that doctest would find, with a name that starts with a dot, to follow the module's."""
    if isinstance(node, (ast.Module, *_DEFINITIONS)):
        yield name, ast.get_docstring(node, clean=False) or ""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
        return  # doctest does not look inside functions.
    for child in ast.iter_child_nodes(node):
        child_name = f"{name}.{child.name}" if isinstance(child, _DEFINITIONS) else name
        yield from _docstrings(child_name, child)
