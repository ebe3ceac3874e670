"""A temporary checkout of one side, with an evaluation laid over it.

It borrows the repository's objects but has its own index, so the user's tree, index and list of
worktrees are never written to.
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path
from posixpath import dirname, join, normpath

from darwin_memo.base.errors import Abstain
from darwin_memo.base.git import Git, Tree
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.ledger.records import short

EXTENSION_SUFFIXES = (".so", ".dylib")
SUBMODULE_MODE = "160000"
_PLAIN_INDEX = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false")


class Checkout:
    """`top` is the top of the temporary repository, and `folder` the project's root in it. `lay` writes the files."""

    def __init__(
        self, project: Project, commit: str, top: Path, *, builds: bool = False, generates: Collection[str] = ()
    ) -> None:
        """Of the work tree's generated files it gets no extension if it `builds`, and no module that it `generates`."""
        self.project = project
        self.commit = commit
        self.top = top
        self.folder = Path(os.path.normpath(top / project.root))
        self._builds = builds
        self._generates = generates
        self._present: Tree = {}
        _init_repository(project.git, commit, top)

    def lay(self, suite: Suite, borrowed: Tree | None = None) -> None:
        """Write the side's own code, with the suite's files and any `borrowed` ones over it, replacing what is here."""
        wanted = self._wanted_tree(suite, borrowed or {})
        for path, entry in self._present.items():
            if wanted.get(path) != entry:
                _delete(self.top / path)
        _write_tree(self.project.git, self.top, wanted, self._present)
        if not self._present:
            self._copy_generated(suite)
        self._present = wanted
        self.folder.mkdir(parents=True, exist_ok=True)

    def _wanted_tree(self, suite: Suite, borrowed: Tree) -> Tree:
        root = self.project.root
        wanted = dict(self.project.whole_tree(self.commit))
        for path in self.project.tree(self.commit):
            if suite.covers(path):
                wanted.pop(normpath(join(root, path)), None)
        for path, entry in (suite.files | borrowed).items():
            wanted[normpath(join(root, path))] = entry
        return wanted

    def _copy_generated(self, suite: Suite) -> None:
        for path in generated_files(self.project, self.commit):
            target = self.folder / path
            made_here = path in self._generates or (self._builds and path.endswith(EXTENSION_SUFFIXES))
            if not (made_here or suite.covers(path) or os.path.lexists(target)):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.project.folder / path, target)


def generated_files(project: Project, commit: str) -> list[str]:
    """What a build has left in the work tree's packages, and git ignores: `_version.py`, other modules, extensions."""
    tree = project.tree(commit)
    code_folders = {dirname(path) for path in tree if path.endswith(".py")}
    generated = []
    for path in project.ignored:
        parent, _, name = path.rstrip("/").rpartition("/")
        if path.endswith("/"):
            if f"{parent}/__init__.py" in tree and name.isidentifier() and name not in ("node_modules", "venv"):
                for module in (project.folder / path).rglob("*.py"):
                    generated.append(str(module.relative_to(project.folder)))
        elif parent in code_folders and (project.folder / path).is_file():
            is_module = path.endswith(".py") and parent
            if is_module or path.endswith(EXTENSION_SUFFIXES) or "version" in name.lower():
                generated.append(path)
    return generated


def _init_repository(source: Git, commit: str, top: Path) -> None:
    """Make a repository without files at `commit`. It has the tags, for builds and tests that ask git for a version."""
    top.mkdir(parents=True, exist_ok=True)
    options = ["--quiet", "--template="]
    if len(commit) > 40:
        options.append("--object-format=sha256")
    Git(top).run("init", *options)
    (top / ".git/objects/info/alternates").write_bytes(os.fsencode(source.common_dir / "objects"))
    (top / ".git/HEAD").write_text(f"{commit}\n")
    if tags := source.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"):
        (top / ".git/packed-refs").write_bytes(os.fsencode(f"{tags}\n"))
    if source.is_shallow():
        shutil.copy(source.common_dir / "shallow", top / ".git/shallow")


def _delete(target: Path) -> None:
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    else:
        target.unlink(missing_ok=True)
    # Python trusts compiled code by size and whole seconds, which a file's replacement may well share.
    shutil.rmtree(target.parent / "__pycache__", ignore_errors=True)


def _write_tree(source: Git, top: Path, wanted: Tree, present: Tree) -> None:
    """Write the files not yet present, through the source repository, so its filters and lazy fetches apply."""
    index = top / ".git/index"
    index.unlink(missing_ok=True)
    git = Git(top, {"GIT_DIR": str(source.common_dir), "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": str(index)})
    listing = "".join(f"{entry.mode} {entry.object}\t{path}\0" for path, entry in wanted.items())
    git.run(*_PLAIN_INDEX, "update-index", "-z", "--index-info", feed=os.fsencode(listing))

    to_write = {path: entry for path, entry in wanted.items() if present.get(path) != entry}
    names = "".join(f"{path}\0" for path in to_write)
    process = git.call(*_PLAIN_INDEX, "checkout-index", "--force", "--index", "-z", "--stdin", feed=os.fsencode(names))
    if process.returncode:
        raise Abstain("A side could not be checked out.", process.stderr.decode(errors="replace").strip()[-300:])
    for path, entry in to_write.items():
        if entry.mode == SUBMODULE_MODE:
            _write_submodule(source, path, entry.object, top / path)


def _write_submodule(parent: Git, path: str, commit: str, top: Path) -> None:
    """Check out a submodule from the user's copy. One that they have never initialised stays empty, as it is there."""
    folder = parent.folder / path
    if not (folder / ".git").exists():
        folder = parent.common_dir.parent / path  # In the main work tree.
    if not (folder / ".git").exists():
        return
    source = Git(folder)
    if not source.obtain(commit):
        raise Abstain(
            f"Commit {short(commit)} of the submodule {path} is absent and could not be fetched. "
            "Run `git submodule update --init --recursive`."
        )
    _init_repository(source, commit, top)
    _write_tree(source, top, source.tree(commit), {})
