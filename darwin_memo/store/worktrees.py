"""A store in its clone: what the work trees share, records that git has staged, and partial or sparse checkouts."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from darwin_memo.base.errors import MemoError, Notify
from darwin_memo.base.git import Git
from darwin_memo.store import codec, database, writes
from darwin_memo.store.cache import CACHE
from darwin_memo.store.database import LESSON_VECTORS

# The folder in `local/` for spare copies of staged records.
SPARE_COPIES_FOLDER = "staged"
# Release 0.1.0 keeps these in each work tree's `local/`.
_OLD_FILES = ("notes", "drafts", "history.sqlite")
_HISTORY_LOCK_SECONDS = 60
_BORROW_LOCK_SECONDS = 5
# Older releases of git know only the second.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_NOT_FETCHED = re.compile(rb"lazy fetching disabled|from promisor remote|transport '[^']*' not allowed")
_UNREADABLE = re.compile(rb"unable to read \(?[0-9a-f]{40}")


def work_trees(git: Git) -> list[Path]:
    """The folder that `git` runs in, as each work tree of the clone has it."""
    inside = git.folder.relative_to(git.top)
    lines = git.run("worktree", "list", "--porcelain").splitlines()
    return [Path(line.removeprefix("worktree ")) / inside for line in lines if line.startswith("worktree ")]


def shared_folder(git: Git) -> Path:
    """The folder that a store's work trees share. `git clean` and `git worktree remove` leave it alone."""
    inside = git.folder.relative_to(git.top)
    if inside.parts:
        return git.common_dir / "darwin-memo" / "projects" / inside
    return git.common_dir / "darwin-memo"


def has_old_files(local: Path) -> bool:
    return not local.is_symlink() and any(_is_real(local / name) for name in _OLD_FILES)


def move_old_files(local: Path, shared: Path) -> None:
    """Move a work tree's notes, drafts and history to the shared folder.

    A history gets a name of its own, since each work tree may have one. Opening the history takes those in.
    """
    with writes.locked(local / "history.lock", _HISTORY_LOCK_SECONDS):
        for folder in (local / "notes", local / "drafts"):
            if _is_real(folder):
                (shared / folder.name).mkdir(parents=True, exist_ok=True)
                for file in folder.iterdir():
                    _move(file, shared / folder.name / file.name)
                folder.rmdir()
        if _is_real(local / "history.sqlite"):
            shared.mkdir(parents=True, exist_ok=True)
            name = f"history-from-{os.urandom(4).hex()}.sqlite"
            for ending in ("-journal", ""):
                _move(local / f"history.sqlite{ending}", shared / f"{name}{ending}")
        (local / "history-vectors.sqlite").unlink(missing_ok=True)


def _is_real(path: Path) -> bool:
    return path.exists() and not path.is_symlink()


def _move(file: Path, target: Path) -> None:
    """Move by copying, since a work tree may lie on another disk than its repository."""
    if _is_real(file) and not target.exists():
        writes.replace_file(target, file.read_bytes(), private=True)
    file.unlink(missing_ok=True)


def borrow_cache(root: Path, git: Git) -> bool:
    """Copy the cache and vectors that another work tree used last, and say whether there were any.

    Every file is then compared with that cache, as after a checkout.
    """
    with suppress(OSError, MemoError):
        stores = [project / root.name for project in work_trees(git)]
        others = [other for other in stores if other != root and database.is_sealed(other / CACHE)]
        others.sort(key=lambda other: os.stat(other / CACHE).st_mtime_ns, reverse=True)
        for other in others:
            with suppress(OSError, MemoError), writes.locked(other / "local/lock", _BORROW_LOCK_SECONDS):
                if database.copy(other / CACHE, root / CACHE):
                    database.copy(other / LESSON_VECTORS, root / LESSON_VECTORS)
                    return True
    return False


def keep_spare_copies(root: Path, folder: Path, paths: Iterable[str]) -> None:
    """Keep spare copies of the records that git's hook has staged, given by their paths from the store's `root`.

    If the commit is refused they stay staged, and `git reset --hard` would delete them.
    """
    for path in paths:
        shutil.copyfile(root / path, folder / path.replace("/", "+"))


def drop_committed_copies(root: Path, git: Git) -> None:
    """Delete the spare copies of the records that the last commit holds."""
    copies = _spare_copies(root)
    objects = [f"HEAD:./{root.name}/{path}" for path in copies]
    for copy, content in zip(copies.values(), git.read(*objects), strict=True):
        if content is not None:
            copy.unlink()


def bring_back_lost(root: Path, git: Git) -> None:
    """Restore from its spare copy each record that is gone from the disk, and that no commit or stash holds."""
    for path, copy in _spare_copies(root).items():
        if (root / path).exists():
            continue
        if not git.ask("log", "--all", "--full-history", "-1", "--format=%H", "--", f"{root.name}/{path}"):
            writes.land(root, {path: copy.read_bytes()})
            copy.unlink()


def _spare_copies(root: Path) -> dict[str, Path]:
    copies = {}
    for copy in (root / "local" / SPARE_COPIES_FOLDER).glob("*.json"):
        path = copy.name.replace("+", "/")
        if codec.RECORD_PATH.fullmatch(path) and copy.resolve() == copy:
            copies[path] = copy
    return copies


class OfflineGit(Git):
    """Git that fails where a partial clone would fetch a missing file, and then says what stays `unread`."""

    def __init__(self, git: Git, notify: Notify, unread: str) -> None:
        super().__init__(git.folder, git.env | _NO_FETCHING)
        self._notify = notify
        self._unread = unread

    def call(self, *args: str, feed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        result = super().call(*args, feed=feed)
        if _NOT_FETCHED.search(result.stderr):
            self._notify(f"This is a partial clone, and nothing was fetched. {self._unread}")
        elif _UNREADABLE.search(result.stderr):
            self._notify(f"Git could not read some past files. {self._unread}")
        return result


def lacked_objects(result: subprocess.CompletedProcess[bytes]) -> bool:
    return bool(_NOT_FETCHED.search(result.stderr) or _UNREADABLE.search(result.stderr))


def is_sparse(git: Git) -> bool:
    return git.ask("config", "--type=bool", "core.sparseCheckout") == "true"


def refuse_left_out(folder: Path, paths: Iterable[Path]) -> None:
    """Raise if the checkout that `folder` lies in leaves out one of these files."""
    absent = [path for path in paths if not os.path.lexists(path)]
    if not absent or not is_sparse(Git(folder)):
        return
    git = Git(Git(folder).top)
    names = [f":(literal){path.relative_to(git.folder)}" for path in absent if path.is_relative_to(git.folder)]
    if not names:
        return
    for entry in git.names("ls-files", "-t", "--", *names):
        status, name = entry.split(" ", 1)
        if status == "S":  # Skipped in the work tree.
            command = sparse_add_command(git, [os.path.dirname(name) or name])
            raise MemoError(f"{name} is in the repository, but this sparse checkout leaves it out. Run: {command}")


def sparse_add_command(top: Git, names: Iterable[str]) -> str:
    """The command that adds these paths, given from the top of the repository, to the checkout."""
    place = os.path.relpath(top.folder)
    start = ["git"] if place == "." else ["git", "-C", place]
    return shlex.join([*start, "sparse-checkout", "add", *names])
