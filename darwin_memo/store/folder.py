"""A `.darwin-memo` folder: finding it, and taking turns at it."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError, Notify, ignore
from darwin_memo.base.git import Git
from darwin_memo.store import database, scan, worktrees, writes
from darwin_memo.store import scan as watch
from darwin_memo.store.cache import CACHE, SCHEMA, Cache
from darwin_memo.store.config import CONFIG_LIMIT, Config, format_notice, newer_notice, older_workflows, parse_config
from darwin_memo.store.database import require_fts5
from darwin_memo.store.erasure import erase_adapters, scrub
from darwin_memo.store.json_dir import JsonDir, LocalDraft
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.store.worktrees import OfflineGit, refuse_left_out
from darwin_memo.store.writes import locked

T = TypeVar("T")
NAME = ".darwin-memo"
# Nobody waits for a hook that is late: it leaves its lessons for the next one.
_HOOK_LOCK_SECONDS = 900


def _refuse_left_out_store(folders: list[Path]) -> None:
    """Raise if one of these folders, the innermost first, has a store that is not checked out."""
    if folders:
        on_disk = next(filter(Path.is_dir, (folders[0], *folders[0].parents)))
        refuse_left_out(on_disk, [folder / NAME / "config.yaml" for folder in folders])


class Store:
    """Holds nothing between calls, so each one sees what other processes and git have done."""

    def __init__(self, root: Path, notify: Notify = ignore, progress: Notify = ignore) -> None:
        self.root = root
        self.project = root.parent
        self.notify = notify
        self.progress = progress
        # Set by a hook, which has no time to look at each of a long history's files.
        self.hurried = False
        self._told: set[str] = set()

    @classmethod
    def at(cls, path: Path, notify: Notify = ignore, progress: Notify = ignore) -> Self:
        """The store that `path` is or directly holds."""
        for root in (path / NAME, path):
            if (root / "config.yaml").exists() and (root.name == NAME or (root / "lessons").is_dir()):
                writes.refuse_link(root)
                return cls(root.resolve(), notify, progress)
        project = (path.parent if path.name == NAME else path).resolve()
        _refuse_left_out_store([project])
        raise MemoError(f"There is no store at {path}. Check the path, or run `darwin-memo init` in the project.")

    @classmethod
    def above(cls, path: Path, notify: Notify = ignore, progress: Notify = ignore) -> Self:
        """The nearest store from `path` upward, never beyond the work tree that `path` is in."""
        start = path.resolve()
        passed: list[Path] = []
        for folder in (start, *start.parents) if start.exists() else ():
            if (folder / NAME / "config.yaml").exists():
                _refuse_left_out_store(passed)
                return cls.at(folder, notify, progress)
            passed.append(folder)
            if (folder / ".git").exists():
                break
        _refuse_left_out_store(passed)
        raise MemoError(f"There is no {NAME} store in {start} or above it. Run `darwin-memo init` in the project.")

    @cached_property
    def git(self) -> Git:
        return Git(self.project)

    def tell(self, notice: str) -> None:
        """Give a notice, unless it was given before."""
        if notice not in self._told:
            self._told.add(notice)
            self.notify(notice)

    def tell_once(self, topic: str, notice: str) -> None:
        """Give a notice unless it was the last one given on its topic in this work tree."""
        with suppress(OSError, MemoError):
            marker = self.local("told") / topic
            if not marker.is_symlink() and marker.is_file() and marker.read_bytes() == notice.encode():
                return
            writes.replace_file(marker, notice.encode())
        self.tell(notice)

    def config(self) -> Config:
        path = self.root / "config.yaml"
        writes.refuse_link(path)
        return parse_config(text.read_text(path, CONFIG_LIMIT), str(path), self.tell)

    def config_at(self, *commits: str | None) -> Config:
        """The settings in the first of these commits that holds any; else the work tree's."""
        for commit in filter(None, commits):
            (data,) = self.git.read(f"{commit}:./{self.root.name}/config.yaml")
            name = f"config.yaml in commit {commit[:8]}"
            try:
                if data is not None:
                    return parse_config(text.decode(data[:CONFIG_LIMIT]), name)
            except ValueError as error:
                raise MemoError(f"Cannot read {name}: {error}.") from None
        return self.config()

    def with_records_at(self, root: Path) -> "Store":
        """The same project and git, around another copy of the store."""
        other = Store(root, self.notify, self.progress)
        other.project, other.git = self.project, self.git
        return other

    def offline(self, unread: str) -> "Store":
        """The same store, with a git that never fetches. If it lacks something, the user hears what stays `unread`."""
        other = self.with_records_at(self.root)
        other.git = OfflineGit(self.git, self.tell, unread)
        return other

    def default_branch(self) -> str:
        return self.config().default_branch or self.git.default_branch()

    def local(self, *parts: str) -> Path:
        """A folder in the part of the store that git ignores."""
        path = self.root
        for part in ("local", *parts):
            path /= part
            writes.refuse_link(path)
            path.mkdir(exist_ok=True)
        if not os.path.lexists(marker := self.root / "local/.gitignore"):
            marker.write_text("*\n")
        return path

    @property
    def writable(self) -> bool:
        return os.access(self.root / "local" if (self.root / "local").exists() else self.root, os.W_OK)

    @cached_property
    def scratch(self) -> Path:
        """`local/` or, for a read-only checkout, a folder among the user's temporary files."""
        if self.writable:
            return self.root / "local"
        import tempfile

        folder = Path(tempfile.gettempdir(), f"darwin-memo-{os.getuid()}-{zlib.crc32(os.fsencode(self.root)):x}")
        with suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            if folder.lstat().st_uid == os.getuid():
                return folder
        return self.root / "local"

    def shelf(self, name: str, kind: type[T]) -> JsonDir[T]:
        return JsonDir(self.root / "local", name, kind, self.tell)

    @cached_property
    def kept(self) -> Path:
        """The folder for notes, history and drafts. A copy of a store, or one outside git, has them in `local/`."""
        try:
            folder = worktrees.kept_folder(self.git) if self.root.parent == self.project else None
        except MemoError:
            folder = None
        for project in worktrees.work_trees(self.git) if folder else ():
            if folder and worktrees.has_strays(local := project / self.root.name / "local"):
                try:
                    worktrees.move_strays(local, folder)
                except (OSError, MemoError) as error:
                    self.tell(f"The notes and history in {local} could not be moved to {folder}, and stay: {error}")
        return folder or self.root / "local"

    @property
    def drafts(self) -> JsonDir[LocalDraft]:
        return JsonDir(self.kept, "drafts", LocalDraft, self.tell)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Read, decide and write under the lock. If the block raises, nothing is written."""
        config = self.config()
        if worktrees.has_strays(self.root / "local"):
            _ = self.kept
        writable = self.writable
        try:
            with ExitStack() as stack:
                borrowed = False
                if writable:
                    lock = self.local() / "lock"
                    unused = not lock.exists()
                    stack.enter_context(locked(lock, _HOOK_LOCK_SECONDS if self.hurried else config.lock_timeout))
                    writes.recover(self.root)
                    worktrees.bring_back_lost(self.root, self.git)
                    borrowed = unused and self.root.parent == self.project and worktrees.borrow(self.root, self.git)
                cache = self._open_cache(stack, writable, config, borrowed)
                transaction = Transaction(cache, config)
                for path, fault in transaction.faults().items():
                    self.tell(f"Skipped {self.root.name}/{path}: {fault}. Mend it, or restore it with git.")
                if newer := transaction.newer():
                    self.tell(newer_notice(self.root.name, newer))
                highest = transaction.format()
                yield transaction
                if not transaction.abandoned:
                    transaction.settle_provisional()
                    needed = transaction.format()
                    self._commit(transaction, cache)
                    for step in transaction.afterwards:
                        step()
                    if transaction.unwritten and highest < needed:
                        self._warn_of_format(needed)
        except OSError as error:
            raise MemoError(f"Cannot use {error.filename or self.root}: {error.strerror}.") from None
        except sqlite3.Error as error:
            require_fts5()
            raise MemoError(f"The cache in {self.root}/local failed ({error}) and was discarded. Retry.") from None

    @contextmanager
    def view(self, as_of: str | None) -> Iterator[Transaction]:
        """For reading: the store as it is, or as it was at the end of a day, by the records' own clocks."""
        refuse_future(as_of)
        with (
            self.transaction() as tx,
            tx.only(lambda each: each.at[:10] <= as_of) if as_of else nullcontext(tx) as seen,
        ):
            yield seen

    def _open_cache(self, stack: ExitStack, writable: bool, config: Config, borrowed: bool) -> Cache:
        """On disk, rebuilt if it is damaged or may hold a forgotten lesson; in memory on a full or read-only disk."""
        folders = scan.folders(self.root)
        watching, changed = watch.take(self.root, folders) if writable else (None, None)
        for _ in range(2 if writable else 0):
            try:
                with ExitStack() as attempt:
                    cache = Cache(attempt.enter_context(database.connected(self.root / CACHE, SCHEMA)))
                    used = cache.folded.seq >= 0
                    cache.catch_up(self.root, folders, changed, self.hurried)
                    if cache.saw_forgetting and used:
                        database.discard(self.root / CACHE)
                        continue
                    if cache.saw_forgetting:
                        self._scrub(Transaction(cache, config))
                    if borrowed:
                        cache.drop_strangers()
                        worktrees.keep_own_vectors(self.root, Transaction(cache, config))
                    cache.db.commit()
                    if watching:
                        watch.keep(self.root, watching)
                    stack.enter_context(attempt.pop_all())
                    return cache
            except (sqlite3.Error, msgspec.DecodeError):
                database.discard(self.root / CACHE)
        db = database.in_memory()
        stack.callback(db.close)
        cache = Cache(db)
        cache.catch_up(self.root, folders)
        return cache

    def _warn_of_format(self, needed: int) -> None:
        with suppress(MemoError):
            if older := older_workflows(self.git.top, needed):
                self.tell(format_notice(needed, older))

    def _scrub(self, transaction: Transaction) -> None:
        try:
            erase_adapters(self.kept, transaction.is_void)
        except (MemoError, OSError) as error:
            self.tell(f"A forgotten lesson may linger in {self.kept}/adapter, which can be deleted. {error}")
        try:
            scrub(self.local(), self.drafts, transaction)
        except (MemoError, OSError, sqlite3.Error) as error:
            self.tell(f"A forgotten lesson may linger in {self.root}/local, which can be deleted. {error}")

    def _commit(self, transaction: Transaction, cache: Cache) -> None:
        if transaction.unwritten:
            writes.land(self.root, transaction.unwritten)
        if transaction.erased:
            self._scrub(transaction)
        # The records are safe by now. A cache that cannot keep up must not turn that into a failure.
        try:
            cache.restamp(self.root, transaction.unwritten)
            cache.db.commit()
            spoilt = transaction.erased
        except (sqlite3.Error, OSError):
            spoilt = True
        if spoilt:
            with suppress(OSError):
                database.discard(self.root / CACHE)


def refuse_future(day: str | None) -> None:
    if day and day > (today := now()[:10]):
        raise MemoError(f"{day} is in the future. Days are in UTC, where today is {today}.")
