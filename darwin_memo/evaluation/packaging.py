"""How a commit is built and installed, and whether a change makes one build unfit to serve both sides."""

import os
import re
from collections.abc import Collection
from functools import cached_property
from posixpath import basename, dirname, join, normpath

from darwin_memo.base.errors import Abstain
from darwin_memo.base.globs import is_within
from darwin_memo.evaluation.checkout import EXTENSION_SUFFIXES, SUBMODULE_MODE, generated_files
from darwin_memo.evaluation.discovery import (
    ProjectFiles,
    declared_members,
    find_members,
    is_auxiliary,
    is_documentation,
    is_in_unsearched_folder,
)
from darwin_memo.evaluation.suite import Project, Suite

_PACKAGING_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|[^/]*(requirements|constraints)[^/]*\.(txt|in))$"
    r"|(^|/)requirements/[^/]+\.(txt|in)$"
)
_OTHER_INSTALL_FILE = re.compile(
    r"((uv|poetry|pdm|Pipfile)\.lock|pylock.*\.toml|(uv|hatch)\.toml|hatch_build\.py|pdm_build\.py"
    r"|VERSION(\.txt)?|version\.txt)"
)
_COMPILED_SOURCE = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|pyx|pxd|pxi|rs|f|f90|cu|zig|i|cmake)(\.in|\.tp)?$"
    r"|(^|/)(Cargo\.(toml|lock)|CMakeLists\.txt|meson\.(build|options))$",
    re.IGNORECASE,
)
_COMPILER_MENTION = re.compile(
    r"ext.modules|extension\(|cythonize|cffi_modules|mypyc|maturin|setuptools.rust|mesonpy|scikit.build|cython"
)
_VERSION_LINE = r"^_*(version|VERSION)(_info|_INFO|_tuple)?_* *(:[^=]*)?="
# The tables under [tool] that an install reads. The others are for linters, type checkers and the like.
_INSTALL_TOOLS = ("setuptools", "hatch", "poetry", "pdm", "uv", "flit", "maturin", "meson", "scikit-build", "cython")


class Packaging:
    """What the packaging files of one commit say."""

    def __init__(self, project: Project, commit: str) -> None:
        self._files = project.files(commit)

    def declares(self, path: str) -> bool:
        """Whether a file is one from which the project, or a member, is installed."""
        name = basename(path)
        if not (_PACKAGING_FILE.search(path) or _OTHER_INSTALL_FILE.fullmatch(name)):
            return False
        folder = dirname(path).removesuffix("requirements").rstrip("/")
        return normpath(folder) in self._members or name.lower().startswith("version")

    @cached_property
    def words(self) -> set[str]:
        """Every word of the packaging files, as it would be imported: the project's name and its dependencies'."""
        return set(re.findall(r"\w+", self._text.replace("-", "_")))

    @property
    def compiles(self) -> bool:
        return bool(_COMPILER_MENTION.search(self._text))

    @property
    def runs_build_code(self) -> bool:
        """Whether an install runs code of the project's, which could generate a module."""
        return bool(self.words & {"cmdclass", "hooks", "script"}) or "pdm_build.py" in self._files.paths

    def roots(self, first: str = ".") -> list[str]:
        """The folders from which top-level modules are imported, those of the member `first` before the others."""
        roots = []
        for member in dict.fromkeys((first, *self._members)):
            depth = 0 if member == "." else member.count("/") + 1
            split_paths = [path.split("/")[depth:] for path in self._files.paths if is_within(path, member)]
            for name in self._source_folders(split_paths):
                folder = normpath(join(member, name))
                if f"{folder}/__init__.py" not in self._files.paths and folder not in self._members:
                    roots.append(folder)
            # Not every member: a neighbour's loose modules could stand in for a library of the same name.
            if member in (first, ".") or self._has_declared_package(split_paths):
                roots.append(member)
        return list(dict.fromkeys(roots))

    @cached_property
    def top_level(self) -> set[str]:
        """The names under which the code is meant to be imported."""
        names = set()
        for root in self.roots():
            prefix = "" if root == "." else f"{root}/"
            for path in self._files.paths:
                if not path.startswith(prefix):
                    continue
                if module := re.fullmatch(r"([^/]+?)(/__init__)?\.py", path.removeprefix(prefix)):
                    names.add(module[1])
        return names

    @cached_property
    def _members(self) -> list[str]:
        """The projects that tests may import from: the root, and its members but for examples and the like."""
        members = find_members(self._files.paths)
        declared = declared_members(self._files, members)
        importable = [member for member in members if member in declared or not is_auxiliary(member)]
        return [".", *importable]

    @cached_property
    def _text(self) -> str:
        paths = [path for path in self._files.paths if _PACKAGING_FILE.search(path) and self.declares(path)]
        return b"\n".join(self._files.read(*paths).values()).decode(errors="replace").lower()

    def _source_folders(self, split_paths: list[list[str]]) -> list[str]:
        """A member's `src`, and each of its folders that the packaging files name along with a package in it."""
        folders = set()
        for parts in split_paths:
            holds_declared_package = parts[2:] == ["__init__.py"] and {parts[0].lower(), parts[1].lower()} <= self.words
            if parts[0] == "src" or holds_declared_package:
                folders.add(parts[0])
        return sorted(folders - {"tests", "test", "docs", "examples"})

    def _has_declared_package(self, split_paths: list[list[str]]) -> bool:
        packages = [parts[0].lower() for parts in split_paths if parts[1:] == ["__init__.py"]]
        return any(name in self.words and not name.startswith("test") for name in packages)


class Rebuild:
    """What each side has to build for itself, because of the change from base to head.

    `cause` is a changed file for which each side needs an installation of its own, if there is any. `compiled` is
    that file if it bears on an extension. `generated` has the git-ignored modules that each side must make for
    itself, each with its changed source.
    """

    def __init__(self, project: Project, suite: Suite, base: str, head: str) -> None:
        changed = [
            path for path in project.changed(base, head) if not suite.covers(path) and not is_in_unsearched_folder(path)
        ]
        packagings = (Packaging(project, base), Packaging(project, head))
        self.compiled = _changed_extension_source(project, base, head, changed, packagings)
        self.cause = self.compiled
        if not self.cause and any(packaging.words for packaging in packagings):
            self.cause = (
                _changed_install_file(project, base, head, changed, packagings)
                or _changed_workspace_lock(project, base, head)
                or _changed_version_module(project, base, head, changed)
            )
        self.generated = _outdated_modules(project, base, changed)
        if not self.cause and self.generated and any(packaging.runs_build_code for packaging in packagings):
            sources = list(self.generated.values())
            self.cause = sources[0]


def is_compiled_source(path: str) -> bool:
    return bool(_COMPILED_SOURCE.search(path))


def used_generated_modules(project: Project, commit: str) -> list[str]:
    """The generated modules that committed code imports. A version is not among them: installing looks after it."""
    import_names = {}
    for path in generated_files(project, commit):
        if path.endswith(".py") and "version" not in basename(path).lower():
            import_names[path] = basename(path.removesuffix(".py").removesuffix("/__init__"))
    words = set()
    for path, source in _files_mentioning(project, commit, set(import_names.values())).items():
        if path.endswith(".py"):
            words.update(re.findall(r"\w+", source.decode(errors="replace")))
    return [path for path, name in import_names.items() if name in words]


def is_written_after(project: Project, module: str, path: str) -> bool:
    """Whether the work tree's module is no older than its copy of a changed file."""
    try:
        return (project.folder / module).stat().st_mtime_ns >= (project.folder / path).stat().st_mtime_ns
    except OSError:
        return False


def shared_module_error(module: str, source: str) -> Abstain:
    return Abstain(
        f"The tests need {module}, which git ignores and which may be generated from the changed {source}, so one "
        "copy cannot serve both sides. Set evaluation.setup to a command that installs the project and generates it."
    )


def _changed_extension_source(
    project: Project, base: str, head: str, changed: list[str], packagings: Collection[Packaging]
) -> str | None:
    """The first changed file that is compiled, or that is a module which a built extension of its name would hide.

    A submodule counts as compiled, since a library that is built with the project usually comes as one.
    """
    hidden_modules = set()
    for path in generated_files(project, base):
        if path.endswith(EXTENSION_SUFFIXES):
            name = basename(path).partition(".")[0]
            hidden_modules.add(join(dirname(path), f"{name}.py"))
    has_extensions = bool(hidden_modules) or any(packaging.compiles for packaging in packagings)
    trees = (project.tree(base), project.tree(head))
    for path in changed:
        if path in hidden_modules:
            return path
        if has_extensions and not is_auxiliary(path):
            is_submodule = any(path in tree and tree[path].mode == SUBMODULE_MODE for tree in trees)
            if is_compiled_source(path) or is_submodule:
                return path
    return None


def _changed_install_file(
    project: Project, base: str, head: str, changed: list[str], packagings: Collection[Packaging]
) -> str | None:
    for path in changed:
        if not any(packaging.declares(path) for packaging in packagings):
            continue
        if basename(path) != "pyproject.toml":
            return path
        if _install_tables(project.files(base), path) != _install_tables(project.files(head), path):
            return path
    return None


def _install_tables(files: ProjectFiles, path: str) -> str:
    """The parts of a pyproject.toml that an install reads, as text to compare."""
    tables = files.toml(path)
    tools = tables.pop("tool", {})
    install_tools = [(name, tools[name]) for name in tools if name.startswith(_INSTALL_TOOLS)]
    return repr((tables, install_tools))


def _changed_workspace_lock(project: Project, base: str, head: str) -> str | None:
    """A changed `uv.lock` in or above the project's root. A member's lock file lies at the top of its workspace."""
    before = project.whole_tree(base)
    for path, entry in project.whole_tree(head).items():
        if path.endswith("uv.lock") and is_within(project.root, dirname(path)) and before.get(path) != entry:
            return path
    return None


def _changed_version_module(project: Project, base: str, head: str, changed: list[str]) -> str | None:
    """A module whose version line has changed. A build can read the version from any module."""
    options = ("--name-only", "--no-renames", "--diff-filter=M", f"--relative={project.root.strip('.')}")
    for path in project.git.names("diff", *options, f"-G{_VERSION_LINE}", base, head, "--", "*.py"):
        if path in changed and not is_auxiliary(path):
            return path
    return None


def _outdated_modules(project: Project, commit: str, changed: Collection[str]) -> dict[str, str]:
    """Each module that seems to be generated from a changed file, with that file."""
    modules = used_generated_modules(project, commit)
    file_names = {basename(path) for path in modules} - {"__init__.py"}
    mentioning = _files_mentioning(project, commit, file_names)
    candidates = [path for path in changed if _could_generate(path)]
    outdated = {}
    for module in modules:
        name = os.fsencode(basename(module))
        generators = {path: text for path, text in mentioning.items() if name in text and _could_generate(path)}
        if source := _changed_source(project, module, generators, candidates):
            outdated[module] = source
    return outdated


def _could_generate(path: str) -> bool:
    return not is_documentation(path) and not any(part.startswith(".") for part in path.split("/"))


def _changed_source(project: Project, module: str, generators: dict[str, bytes], changed: list[str]) -> str | None:
    """The first changed file from which the module seems to be made. `generators` are the files that mention it.

    That is a generator, or a file named by one or by the module, or data with the module's name or older than it.
    """
    texts = [(project.folder / module).read_bytes(), *generators.values()]
    mentioned = set(re.findall(r"[\w.-]*\w", b"\n".join(texts).decode(errors="replace"))) - {"__init__.py"}
    for path in changed:
        if path in generators or basename(path) in mentioned:
            return path
        if not path.endswith(".py"):
            stem = basename(path).partition(".")[0]
            if basename(module).startswith(stem) or is_written_after(project, module, path):
                return path
    return None


def _files_mentioning(project: Project, commit: str, words: Collection[str]) -> dict[str, bytes]:
    """The commit's text files that hold any of the words, with their contents."""
    if not words:
        return {}
    patterns = [f"-e{word}" for word in words]
    listing = project.git.ask("grep", "-zlIFw", *patterns, commit, "--", project.root) or ""
    prefix = f"{commit}:" if project.root == "." else f"{commit}:{project.root}/"
    paths = [name.removeprefix(prefix) for name in listing.split("\0")]
    return project.files(commit).read(*paths)
