"""A temporary checkout of one side, with an evaluation laid over it.

It borrows the repository's objects but has its own index, so the user's tree, index and list of
worktrees are never written to.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname, join, normpath

from darwin_memo.base.errors import Abstain
from darwin_memo.base.git import Git, Tree, TreeEntry
from darwin_memo.evaluation.discovery import is_prose
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.ledger.records import short

# JOINED generated:
# What a build has left in the work tree and git ignores, and whether one copy of it can serve both sides.

EXTENSIONS = (".so", ".dylib")


def generated_files(project: Project, commit: str) -> list[str]:
    """Those inside the project's packages: `_version.py`, other modules, compiled extensions."""
    tree = project.tree(commit)
    packages = {dirname(path) for path in tree if path.endswith(".py")}
    found = []
    for path in project.ignored:
        parent, _, name = path.rstrip("/").rpartition("/")
        if path.endswith("/"):
            if f"{parent}/__init__.py" in tree and name.isidentifier() and name not in ("node_modules", "venv"):
                found += [str(file.relative_to(project.folder)) for file in (project.folder / path).rglob("*.py")]
        elif parent in packages and (project.folder / path).is_file():
            is_module = path.endswith(".py") and parent
            if is_module or path.endswith(EXTENSIONS) or "version" in name.lower():
                found.append(path)
    return found


def built_extensions(project: Project, commit: str) -> list[str]:
    return [path for path in generated_files(project, commit) if path.endswith(EXTENSIONS)]


def used_modules(project: Project, commit: str) -> list[str]:
    """The generated modules that committed code imports. A version is not among them: packaging looks after it."""
    modules = [path for path in generated_files(project, commit) if path.endswith(".py")]
    modules = [path for path in modules if "version" not in basename(path).lower()]
    users = _files_naming(project, commit, {_import_name(path) for path in modules})
    words = set()
    for path, source in users.items():
        if path.endswith(".py"):
            words.update(re.findall(r"\w+", source.decode(errors="replace")))
    return [path for path in modules if _import_name(path) in words]


def outdated_modules(project: Project, commit: str, changed: Collection[str]) -> dict[str, str]:
    """Each module that seems to be generated from a changed file, with that file."""
    modules = used_modules(project, commit)
    naming = _files_naming(project, commit, {basename(path) for path in modules} - {"__init__.py"})
    candidates = list(filter(_could_generate, changed))
    outdated = {}
    for module in modules:
        name = os.fsencode(basename(module))
        generators = {path: source for path, source in naming.items() if name in source and _could_generate(path)}
        if source := next(_sources(project, module, generators, candidates), None):
            outdated[module] = source
    return outdated


def written_after(project: Project, module: str, path: str) -> bool:
    """Whether the work tree's module is no older than its copy of a changed file."""
    with suppress(OSError):
        return (project.folder / module).stat().st_mtime_ns >= (project.folder / path).stat().st_mtime_ns
    return False


def shared_module(module: str, source: str) -> Abstain:
    return Abstain(
        f"The tests need {module}, which git ignores and which may be generated from the changed {source}, so one "
        "copy cannot serve both sides. Set evaluation.setup to a command that installs the project and generates it."
    )


def _could_generate(path: str) -> bool:
    return not is_prose(path) and not any(part.startswith(".") for part in path.split("/"))


def _sources(project: Project, module: str, generators: dict[str, bytes], changed: list[str]) -> Iterator[str]:
    """A source is a generator, or is named by one or by the module, or is data with its name or older than it."""
    texts = [(project.folder / module).read_bytes(), *generators.values()]
    named = set(re.findall(r"[\w.-]*\w", b"\n".join(texts).decode(errors="replace")))
    for path in changed:
        if path in generators or (basename(path) in named and basename(path) != "__init__.py"):
            yield path
        elif not path.endswith(".py"):
            namesake = basename(module).startswith(basename(path).partition(".")[0])
            if namesake or written_after(project, module, path):
                yield path


def _import_name(module: str) -> str:
    return basename(module.removesuffix(".py").removesuffix("/__init__"))


def _files_naming(project: Project, commit: str, words: Collection[str]) -> dict[str, bytes]:
    if not words:
        return {}
    listed = project.git.ask("grep", "-zlIFw", *(f"-e{word}" for word in words), commit, "--", project.root) or ""
    prefix = f"{commit}:" if project.root == "." else f"{commit}:{project.root}/"
    return project.files(commit).read(*(name.removeprefix(prefix) for name in listed.split("\0")))


# JOINED checkout:
# A temporary checkout of one side, with an evaluation laid over it.
#
# It borrows the repository's objects but has its own index, so the user's tree, index and list of
# worktrees are never written to.

_SUBMODULE = "160000"
_PLAIN_INDEX = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false")


class Checkout:
    def __init__(
        self, project: Project, commit: str, top: Path, *, builds: bool = False, generates: Collection[str] = ()
    ) -> None:
        """Of the work tree's ignored files it gets no extension if it `builds`, and no module that it `generates`."""
        self._builds = builds
        self._generates = generates
        self.project = project
        self.commit = commit
        self.top = top
        self.folder = Path(os.path.normpath(top / project.root))
        self._present: Tree = {}
        _borrow(project.git, commit, top)

    def lay(self, suite: Suite, borrowed: Tree | None = None) -> None:
        """Make this the side's own code under the suite's files and any `borrowed` ones, whatever was laid before."""
        root = self.project.root
        own = self.project.tree(self.commit)
        replaced = {normpath(join(root, path)) for path in own if suite.covers(path)}
        wanted = {path: each for path, each in self.project.whole_tree(self.commit).items() if path not in replaced}
        wanted |= {normpath(join(root, path)): entry for path, entry in (suite.files | (borrowed or {})).items()}
        for path, entry in self._present.items():
            if wanted.get(path) != entry:
                _delete(self.top, path)
        _write(self.project.git, self.top, wanted, self._present)
        if not self._present:
            self._copy_generated(suite)
        self._present = wanted
        self.folder.mkdir(parents=True, exist_ok=True)

    def _copy_generated(self, suite: Suite) -> None:
        for path in generated_files(self.project, self.commit):
            target = self.folder / path
            made_here = path in self._generates or (self._builds and path.endswith(EXTENSIONS))
            if not (made_here or suite.covers(path) or os.path.lexists(target)):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.project.folder / path, target)


def _borrow(source: Git, commit: str, top: Path) -> None:
    """An empty repository at `commit`, with the tags, for builds and tests that ask git for a version."""
    top.mkdir(parents=True, exist_ok=True)
    long_names = ("--object-format=sha256",) if len(commit) > 40 else ()
    Git(top).run("init", "--quiet", "--template=", *long_names)
    (top / ".git/objects/info/alternates").write_bytes(os.fsencode(source.common_dir / "objects"))
    (top / ".git/HEAD").write_text(f"{commit}\n")
    if tags := source.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"):
        (top / ".git/packed-refs").write_bytes(os.fsencode(f"{tags}\n"))
    if source.is_shallow():
        shutil.copy(source.common_dir / "shallow", top / ".git/shallow")


def _write(source: Git, top: Path, wanted: Tree, present: Tree) -> None:
    """Check out through the source repository, so that its filters and its lazy fetching apply."""
    index = top / ".git/index"
    index.unlink(missing_ok=True)
    git = Git(top, {"GIT_DIR": str(source.common_dir), "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": str(index)})
    listing = "".join(f"{entry.mode} {entry.object}\t{path}\0" for path, entry in wanted.items())
    git.run(*_PLAIN_INDEX, "update-index", "-z", "--index-info", feed=os.fsencode(listing))
    fresh = {path: entry for path, entry in wanted.items() if present.get(path) != entry}
    names = os.fsencode("".join(f"{path}\0" for path in fresh))
    done = git.call(*_PLAIN_INDEX, "checkout-index", "--force", "--index", "-z", "--stdin", feed=names)
    if done.returncode:
        raise Abstain("A side could not be checked out.", done.stderr.decode(errors="replace").strip()[-300:])
    for path, entry in fresh.items():
        if entry.mode == _SUBMODULE:
            _write_submodule(source, path, entry, top / path)


def _write_submodule(parent: Git, path: str, entry: TreeEntry, top: Path) -> None:
    """A submodule that the user has never initialised stays empty, as it is in their tree."""
    homes = (parent.folder / path, parent.common_dir.parent / path)
    home = next((folder for folder in homes if (folder / ".git").exists()), None)
    if home is None:
        return
    source = Git(home)
    if not source.obtain(entry.object):
        raise Abstain(
            f"Commit {short(entry.object)} of the submodule {path} is absent and could not be fetched. "
            "Run `git submodule update --init --recursive`."
        )
    _borrow(source, entry.object, top)
    _write(source, top, source.tree(entry.object), {})


def _delete(top: Path, path: str) -> None:
    target = top / path
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    else:
        target.unlink(missing_ok=True)
    # Python trusts compiled code by size and whole seconds, which a file's replacement may well share.
    shutil.rmtree(target.parent / "__pycache__", ignore_errors=True)
