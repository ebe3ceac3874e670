"""What a commit says about how it is built, and whether a change makes one installation unfit for both sides."""

import re
from functools import cached_property
from posixpath import basename, dirname, join, normpath
from typing import Any

from darwin_memo.base.globs import is_within
from darwin_memo.evaluation.checkout import built_extensions, outdated_modules
from darwin_memo.evaluation.discovery import Files, declared_members, find_members, is_aside, is_hidden
from darwin_memo.evaluation.suite import Project, Suite

_DECLARING = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|[^/]*(requirements|constraints)[^/]*\.(txt|in))$"
    r"|(^|/)requirements/[^/]+\.(txt|in)$"
)
_METADATA = re.compile(
    r"((uv|poetry|pdm|Pipfile)\.lock|pylock.*\.toml|(uv|hatch)\.toml|hatch_build\.py|pdm_build\.py"
    r"|VERSION(\.txt)?|version\.txt)"
)
_COMPILED = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|pyx|pxd|pxi|rs|f|f90|cu|zig|i|cmake)(\.in|\.tp)?$"
    r"|(^|/)(Cargo\.(toml|lock)|CMakeLists\.txt|meson\.(build|options))$",
    re.IGNORECASE,
)
_COMPILER = re.compile(
    r"ext.modules|extension\(|cythonize|cffi_modules|mypyc|maturin|setuptools.rust|mesonpy|scikit.build|cython"
)
_VERSION_LINE = r"^_*(version|VERSION)(_info|_INFO|_tuple)?_* *(:[^=]*)?="
# The tables under [tool] that an install reads. The others are for linters, type checkers and the like.
_INSTALL_TOOLS = ("setuptools", "hatch", "poetry", "pdm", "uv", "flit", "maturin", "meson", "scikit-build", "cython")


class Packaging:
    def __init__(self, project: Project, commit: str) -> None:
        self._files = project.files(commit)

    @cached_property
    def members(self) -> list[str]:
        """The projects that tests may import from: the root, and its members but for examples and the like."""
        found = find_members(self._files.paths)
        declared = declared_members(self._files, found)
        return [".", *(member for member in found if member in declared or not is_aside(member))]

    def declares(self, path: str) -> bool:
        """Whether a file is one from which the project, or a member, is installed."""
        folder = dirname(path).removesuffix("requirements").rstrip("/")
        named = _DECLARING.search(path) or _METADATA.fullmatch(basename(path))
        return bool(named) and (normpath(folder) in self.members or basename(path).lower().startswith("version"))

    @cached_property
    def _text(self) -> str:
        paths = (path for path in self._files.paths if _DECLARING.search(path) and self.declares(path))
        return b"\n".join(self._files.read(*paths).values()).decode(errors="replace").lower()

    @cached_property
    def words(self) -> set[str]:
        """Every word of the packaging files, as it would be imported: the project's name and its dependencies'."""
        return set(re.findall(r"\w+", self._text.replace("-", "_")))

    @property
    def compiles(self) -> bool:
        return bool(_COMPILER.search(self._text))

    @property
    def runs_build_code(self) -> bool:
        """Whether an install runs code of the project's, which could generate a module."""
        return bool(self.words & {"cmdclass", "hooks", "script"}) or "pdm_build.py" in self._files.paths

    def roots(self, first: str = ".") -> list[str]:
        """The folders from which top-level modules are imported, those of the member `first` before the others."""
        roots = []
        for member in dict.fromkeys((first, *self.members)):
            depth = 0 if member == "." else member.count("/") + 1
            inside = [path.split("/")[depth:] for path in self._files.paths if is_within(path, member)]
            nested = [parts for parts in inside if parts[2:] == ["__init__.py"]]
            folders = {parts[0] for parts in nested if {part.lower() for part in parts[:2]} <= self.words}
            folders = (folders - {"tests", "test", "docs", "examples"}) | {"src" for p in inside if p[0] == "src"}
            places = (normpath(join(member, folder)) for folder in sorted(folders))
            roots += [p for p in places if f"{p}/__init__.py" not in self._files.paths and p not in self.members]
            # A neighbour's loose modules could stand in for a library of the same name.
            packages = (parts[0].lower() for parts in inside if parts[1:] == ["__init__.py"])
            if member in (first, ".") or any(name in self.words and not name.startswith("test") for name in packages):
                roots.append(member)
        return list(dict.fromkeys(roots))

    @cached_property
    def top_level(self) -> set[str]:
        """The names under which the code is meant to be imported."""
        prefixes = ["" if root == "." else f"{root}/" for root in self.roots()]
        inside = (path.removeprefix(each) for each in prefixes for path in self._files.paths if path.startswith(each))
        return {found[1] for path in inside if (found := re.fullmatch(r"([^/]+?)(/__init__)?\.py", path))}


class Rebuild:
    """`cause` is a changed file for which each side needs an installation of its own; None if there is none.

    `generated` has the git-ignored modules that each side must make for itself, each with its changed source.
    """

    def __init__(self, project: Project, suite: Suite, base: str, head: str) -> None:
        built = built_extensions(project, base)
        before, after = project.tree(base), project.tree(head)
        changed = [path for path in project.changed(base, head) if not suite.covers(path) and not is_hidden(path)]
        sides = Packaging(project, base), Packaging(project, head)
        compiles = bool(built) or any(side.compiles for side in sides)
        shadowed = {f"{join(dirname(path), basename(path).partition('.')[0])}.py" for path in built}
        self.compiled = next(
            (
                path
                for path in changed
                if path in shadowed or (compiles and not is_aside(path) and _is_compiled(path, before, after))
            ),
            None,
        )
        self.cause = self.compiled
        if not self.cause and any(side.words for side in sides):
            declaring = [path for path in changed if any(side.declares(path) for side in sides)]
            self.cause = _metadata(project, base, head, declaring) or _version(project, base, head, changed)
        self.generated = outdated_modules(project, base, changed)
        if not self.cause and any(side.runs_build_code for side in sides):
            self.cause = next(iter(self.generated.values()), None)


def is_compiled_source(path: str) -> bool:
    return bool(_COMPILED.search(path))


def _is_compiled(path: str, *trees: Any) -> bool:
    """A submodule counts, since a library that is built with the project usually comes as one."""
    return is_compiled_source(path) or any(path in tree and tree[path].mode == "160000" for tree in trees)


def _metadata(project: Project, base: str, head: str, changed: list[str]) -> str | None:
    for path in changed:
        if basename(path) != "pyproject.toml" or len({_installed(project.files(c), path) for c in (base, head)}) > 1:
            return path
    # A member's lock file lies at the top of its workspace.
    before, after = project.whole_tree(base), project.whole_tree(head)
    above = (path for path in after if path.endswith("uv.lock") and is_within(project.root, dirname(path)))
    return next((path for path in above if before.get(path) != after[path]), None)


def _installed(files: Files, path: str) -> str:
    tables = files.toml(path)
    tools = tables.pop("tool", {})
    return repr((tables, [(name, tools[name]) for name in tools if name.startswith(_INSTALL_TOOLS)]))


def _version(project: Project, base: str, head: str, changed: list[str]) -> str | None:
    """A build can read the version from any module."""
    options = ("--name-only", "--no-renames", "--diff-filter=M", f"--relative={project.root.strip('.')}")
    edited = project.git.names("diff", *options, f"-G{_VERSION_LINE}", base, head, "--", "*.py")
    return next((path for path in edited if path in changed and not is_aside(path)), None)
