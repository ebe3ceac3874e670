"""What people wrote stays in git's common directory, which `git clean` and `git worktree remove` leave alone."""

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
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import indexed_text, text_key
from darwin_memo.store import codec, database, writes
from darwin_memo.store.cache import CACHE
from darwin_memo.store.database import LESSON_VECTORS, vector_cache
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.writes import locked, replace_file

# JOINED kept:
# What people wrote stays in git's common directory, which `git clean` and `git worktree remove` leave alone.

# Release 0.1.0 keeps these in each work tree's `local/`.
_STRAYS = ("notes", "drafts", "history.sqlite")
_LOCK_SECONDS = 60


def work_trees(git: Git) -> list[Path]:
    """The folder that `git` runs in, as each work tree of the clone has it."""
    inside = git.folder.relative_to(git.top)
    listed = git.run("worktree", "list", "--porcelain").splitlines()
    return [Path(line.removeprefix("worktree ")) / inside for line in listed if line.startswith("worktree ")]


def kept_folder(git: Git) -> Path:
    """One for each store of the clone, shared by its work trees."""
    inside = git.folder.relative_to(git.top).parts
    return git.common_dir.joinpath("darwin-memo", *(("projects", *inside) if inside else ()))


def has_strays(local: Path) -> bool:
    return not local.is_symlink() and any(_is_real(local / name) for name in _STRAYS)


def move_strays(local: Path, kept: Path) -> None:
    """A history gets a name of its own, since each work tree may have one. Opening the history takes those in."""
    with locked(local / "history.lock", _LOCK_SECONDS):
        for folder in filter(_is_real, (local / "notes", local / "drafts")):
            (kept / folder.name).mkdir(parents=True, exist_ok=True)
            for file in folder.iterdir():
                _move(file, kept / folder.name / file.name)
            folder.rmdir()
        if _is_real(local / "history.sqlite"):
            kept.mkdir(parents=True, exist_ok=True)
            name = f"history-from-{os.urandom(4).hex()}.sqlite"
            for ending in ("-journal", ""):
                _move(local / f"history.sqlite{ending}", kept / f"{name}{ending}")
        (local / "history-vectors.sqlite").unlink(missing_ok=True)


def _is_real(path: Path) -> bool:
    return path.exists() and not path.is_symlink()


def _move(file: Path, target: Path) -> None:
    """By a copy, since a work tree may lie on another disk than its repository."""
    if _is_real(file) and not target.exists():
        replace_file(target, file.read_bytes(), private=True)
    file.unlink(missing_ok=True)


# JOINED siblings:
# Lets a new work tree start from the index of another work tree of the same clone.

_LOCK_SECONDS_SIBLINGS = 5


def borrow(root: Path, git: Git) -> bool:
    """Copy the cache that was used last, and its vectors. Every file is then compared with it, as after a checkout."""
    with suppress(OSError, MemoError):
        others = [project / root.name for project in work_trees(git)]
        ready = [each for each in others if each != root and database.is_sealed(each / CACHE)]
        for other in sorted(ready, key=lambda each: os.stat(each / CACHE).st_mtime_ns, reverse=True):
            with suppress(OSError, MemoError), locked(other / "local/lock", _LOCK_SECONDS_SIBLINGS):
                if database.copy(other / CACHE, root / CACHE):
                    database.copy(other / LESSON_VECTORS, root / LESSON_VECTORS)
                    return True
    return False


def keep_own_vectors(root: Path, tx: Transaction) -> None:
    """The other work tree may forget a lesson that this one never had, and so would never hear of."""
    if (root / LESSON_VECTORS).exists():
        with vector_cache(root / LESSON_VECTORS) as cache:
            cache.keep_only({text_key(indexed_text(lesson)) for lesson in tx.every(Lesson)})


# JOINED staged:
# Spare copies of the records that git's hook has staged, until a commit holds them.
#
# If the commit is refused they stay staged, and `git reset --hard` would delete them.

FOLDER = "staged"


def keep(root: Path, folder: Path, paths: Iterable[str]) -> None:
    """`paths` are from the store's `root`."""
    for path in paths:
        shutil.copyfile(root / path, folder / path.replace("/", "+"))


def release_committed(root: Path, git: Git) -> None:
    copies = _copies(root)
    in_head = git.read(*(f"HEAD:./{root.name}/{path}" for path in copies))
    for copy, content in zip(copies.values(), in_head, strict=True):
        if content is not None:
            copy.unlink()


def bring_back_lost(root: Path, git: Git) -> None:
    """One that a commit or a stash holds is not lost."""
    for path, copy in _copies(root).items():
        if (root / path).exists():
            continue
        if not git.ask("log", "--all", "--full-history", "-1", "--format=%H", "--", f"{root.name}/{path}"):
            writes.land(root, {path: copy.read_bytes()})
            copy.unlink()


def _copies(root: Path) -> dict[str, Path]:
    copies = {}
    for copy in (root / "local" / FOLDER).glob("*.json"):
        path = copy.name.replace("+", "/")
        if codec.RECORD_PATH.fullmatch(path) and copy.resolve() == copy:
            copies[path] = copy
    return copies


# JOINED offline:
# Reads history without the network. In a partial clone, git would fetch each missing file from origin.

# Older releases of git know only the second.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_NOT_FETCHED = re.compile(rb"lazy fetching disabled|from promisor remote|transport '[^']*' not allowed")
_LOST = re.compile(rb"unable to read \(?[0-9a-f]{40}")


class OfflineGit(Git):
    """Fails instead of fetching, and then says what stays `unread`."""

    def __init__(self, git: Git, tell: Notify, unread: str) -> None:
        super().__init__(git.folder, git.env | _NO_FETCHING)
        self._tell = tell
        self._unread = unread

    def call(self, *args: str, feed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        done = super().call(*args, feed=feed)
        if _NOT_FETCHED.search(done.stderr):
            self._tell(f"This is a partial clone, and nothing was fetched. {self._unread}")
        elif _LOST.search(done.stderr):
            self._tell(f"Git could not read some past files. {self._unread}")
        return done


def lacked_objects(done: subprocess.CompletedProcess[bytes]) -> bool:
    return bool(_NOT_FETCHED.search(done.stderr) or _LOST.search(done.stderr))


# JOINED sparse:
# Files that the repository has, and that a sparse checkout leaves off the disk.


def is_sparse(git: Git) -> bool:
    return git.ask("config", "--type=bool", "core.sparseCheckout") == "true"


def refuse_left_out(folder: Path, paths: Iterable[Path]) -> None:
    """Raise if the checkout that `folder` lies in leaves out one of these files."""
    absent = [path for path in paths if not os.path.lexists(path)]
    if not absent or not is_sparse(Git(folder)):
        return
    git = Git(Git(folder).top)
    names = [f":(literal){path.relative_to(git.folder)}" for path in absent if path.is_relative_to(git.folder)]
    for entry in git.names("ls-files", "-t", "--", *names) if names else ():
        status, name = entry.split(" ", 1)
        if status == "S":
            command = add_command(git, [os.path.dirname(name) or name])
            raise MemoError(f"{name} is in the repository, but this sparse checkout leaves it out. Run: {command}")


def add_command(top: Git, names: Iterable[str]) -> str:
    """The command that adds these paths, given from the top of the repository, to the checkout."""
    place = os.path.relpath(top.folder)
    start = ["git"] if place == "." else ["git", "-C", place]
    return shlex.join([*start, "sparse-checkout", "add", *names])
