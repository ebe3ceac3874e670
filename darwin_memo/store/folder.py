"""A `.darwin-memo` folder: finding it, and taking turns at it."""

import os
import sqlite3
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError, Notify, ignore
from darwin_memo.base.git import Git
from darwin_memo.store import database, scan, worktrees, writes
from darwin_memo.store.cache import CACHE, SCHEMA, Cache
from darwin_memo.store.config import CONFIG_LIMIT, Config, format_notice, newer_notice, older_workflows, parse_config
from darwin_memo.store.erasure import drop_unused_vectors, erase_adapters, scrub
from darwin_memo.store.json_dir import JsonDir, LocalDraft
from darwin_memo.store.transaction import Transaction, now

T = TypeVar("T")
NAME = ".darwin-memo"
# Nobody waits for a hook that is late: it leaves its lessons for the next one.
_HOOK_LOCK_SECONDS = 900


class Store:
    """A store on disk. It holds no records between calls, so each call sees what other processes and git have done."""

    def __init__(self, root: Path, notify: Notify = ignore, progress: Notify = ignore) -> None:
        self.root = root
        self.project = root.parent
        self.notify = notify
        self.progress = progress
        # Set by a hook, which has no time to look at each of a long history's files.
        self.hurried = False
        self._notices_given: set[str] = set()

    @classmethod
    def at(cls, path: Path, notify: Notify = ignore, progress: Notify = ignore) -> Self:
        """The store that `path` is or directly holds."""
        for root in (path / NAME, path):
            if (root / "config.yaml").exists() and (root.name == NAME or (root / "lessons").is_dir()):
                writes.refuse_link(root)
                return cls(root.resolve(), notify, progress)
        project = path.parent if path.name == NAME else path
        _refuse_left_out_store([project.resolve()])
        raise MemoError(f"There is no store at {path}. Check the path, or run `darwin-memo init` in the project.")

    @classmethod
    def above(cls, path: Path, notify: Notify = ignore, progress: Notify = ignore) -> Self:
        """The nearest store from `path` upward, never beyond the work tree that `path` is in."""
        start = path.resolve()
        searched: list[Path] = []
        candidates = (start, *start.parents) if start.exists() else ()
        for folder in candidates:
            if (folder / NAME / "config.yaml").exists():
                _refuse_left_out_store(searched)
                return cls.at(folder, notify, progress)
            searched.append(folder)
            if (folder / ".git").exists():
                break
        _refuse_left_out_store(searched)
        raise MemoError(f"There is no {NAME} store in {start} or above it. Run `darwin-memo init` in the project.")

    @cached_property
    def git(self) -> Git:
        return Git(self.project)

    @property
    def project_pathspec(self) -> tuple[str, ...]:
        """The arguments that confine a git command to the project's files, without the store."""
        return "--", ".", f":(exclude){self.root.name}"

    def tell(self, notice: str) -> None:
        """Give a notice, unless it was given before."""
        if notice not in self._notices_given:
            self._notices_given.add(notice)
            self.notify(notice)

    def tell_once(self, topic: str, notice: str) -> None:
        """Give a notice unless it was the last one given on its topic in this work tree."""
        with suppress(OSError, MemoError):
            marker = self.local("told") / topic
            if writes.file_holds(marker, notice.encode()):
                return
            writes.replace_file(marker, notice.encode())
        self.tell(notice)

    def config(self) -> Config:
        path = self.root / "config.yaml"
        writes.refuse_link(path)
        return parse_config(text.read_text(path, CONFIG_LIMIT), str(path), self.tell)

    def config_at(self, *commits: str | None) -> Config:
        """The settings in the first of these commits that holds any; else the work tree's."""
        for commit in commits:
            if not commit:
                continue
            (data,) = self.git.read(f"{commit}:./{self.root.name}/config.yaml")
            if data is None:
                continue
            name = f"config.yaml in commit {commit[:8]}"
            try:
                return parse_config(text.decode(data[:CONFIG_LIMIT]), name)
            except ValueError as error:
                raise MemoError(f"Cannot read {name}: {error}.") from None
        return self.config()

    def with_records_at(self, root: Path) -> "Store":
        """The same project and git, around another copy of the store."""
        other = Store(root, self.notify, self.progress)
        other.project = self.project
        other.git = self.git
        return other

    def offline(self, unread: str) -> "Store":
        """The same store, with a git that never fetches. If it lacks something, the user hears what stays `unread`."""
        other = self.with_records_at(self.root)
        other.git = worktrees.OfflineGit(self.git, self.tell, unread)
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
        gitignore = self.root / "local/.gitignore"
        if not os.path.lexists(gitignore):
            gitignore.write_text("*\n")
        return path

    @property
    def writable(self) -> bool:
        local = self.root / "local"
        return os.access(local if local.exists() else self.root, os.W_OK)

    @property
    def _is_copy(self) -> bool:
        """Whether the records lie elsewhere than in the project, as `with_records_at` can put them."""
        return self.root.parent != self.project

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

    def start_in_background(self, *command: str, at_most_every: float = 0) -> None:
        """Start one of our commands in the background. The age of its log keeps it from starting again too soon."""
        with suppress(OSError, MemoError):
            log = self.local("logs") / f"{command[0]}.log"
            if os.path.lexists(log) and time.time() - log.lstat().st_mtime < at_most_every:
                return
            writes.replace_file(log, b"")
            arguments = [sys.executable, "-P", "-m", "darwin_memo", *command, "--store", str(self.root)]
            with log.open("ab") as output:
                # The shell puts it in the background, so that a long-lived server collects no zombies.
                subprocess.run(
                    ["sh", "-c", '"$@" &', "sh", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )

    def local_json_dir(self, name: str, kind: type[T]) -> JsonDir[T]:
        return JsonDir(self.root / "local", name, kind, self.tell)

    @cached_property
    def shared_folder(self) -> Path:
        """The folder for notes, history and drafts. A copy of a store, or one outside git, has them in `local/`."""
        if self._is_copy:
            return self.root / "local"
        try:
            shared = worktrees.shared_folder(self.git)
        except MemoError:
            return self.root / "local"
        for project in worktrees.work_trees(self.git):
            local = project / self.root.name / "local"
            if worktrees.has_old_files(local):
                try:
                    worktrees.move_old_files(local, shared)
                except (OSError, MemoError) as error:
                    self.tell(f"The notes and history in {local} could not be moved to {shared}, and stay: {error}")
        return shared

    @property
    def drafts(self) -> JsonDir[LocalDraft]:
        return JsonDir(self.shared_folder, "drafts", LocalDraft, self.tell)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Read, decide and write under the lock. If the block raises, nothing is written."""
        config = self.config()
        if worktrees.has_old_files(self.root / "local"):
            _ = self.shared_folder  # Looking the folder up moves them there.
        writable = self.writable
        try:
            with ExitStack() as stack:
                if writable:
                    borrowed = self._lock_and_recover(stack, config)
                    cache = self._open_cache(stack, config, borrowed)
                else:
                    cache = self._cache_in_memory(stack, scan.folders(self.root))
                tx = Transaction(cache, config)
                self._warn_of_unread_records(tx)
                format_before = tx.format()
                yield tx
                if not tx.abandoned:
                    tx.settle_provisional()
                    format_after = tx.format()
                    self._commit(tx, cache)
                    for step in tx.afterwards:
                        step()
                    if tx.unwritten and format_before < format_after:
                        self._warn_of_older_workflows(format_after)
        except OSError as error:
            raise MemoError(f"Cannot use {error.filename or self.root}: {error.strerror}.") from None
        except sqlite3.Error as error:
            database.require_fts5()
            raise MemoError(f"The cache in {self.root}/local failed ({error}) and was discarded. Retry.") from None

    @contextmanager
    def view(self, as_of: str | None) -> Iterator[Transaction]:
        """For reading: the store as it is, or as it was at the end of a day, by the records' own clocks."""
        refuse_future(as_of)
        with self.transaction() as tx:
            if as_of:
                with tx.only(lambda record: record.at[:10] <= as_of) as past:
                    yield past
            else:
                yield tx

    def _lock_and_recover(self, stack: ExitStack, config: Config) -> bool:
        """Take the lock, and mend what a crash or git has left. Returns whether a new work tree borrowed a cache."""
        lock = self.local() / "lock"
        is_first_use = not lock.exists()
        seconds = _HOOK_LOCK_SECONDS if self.hurried else config.lock_timeout
        stack.enter_context(writes.locked(lock, seconds))
        writes.recover(self.root)
        worktrees.bring_back_lost(self.root, self.git)
        if is_first_use and not self._is_copy:
            return worktrees.borrow_cache(self.root, self.git)
        return False

    def _open_cache(self, stack: ExitStack, config: Config, borrowed: bool) -> Cache:
        """Open the cache on disk, rebuilt if it is damaged or may hold a forgotten lesson. A full disk gets none."""
        folders = scan.folders(self.root)
        watch, changed = scan.take_watch(self.root, folders)
        for _ in range(2):
            try:
                with ExitStack() as attempt:
                    cache = Cache(attempt.enter_context(database.connected(self.root / CACHE, SCHEMA)))
                    had_records = cache.folded.seq >= 0
                    cache.catch_up(self.root, folders, changed, self.hurried)
                    if cache.saw_forgetting and had_records:
                        database.discard(self.root / CACHE)
                        continue
                    if cache.saw_forgetting:
                        self._scrub(Transaction(cache, config))
                    if borrowed:
                        # The other work tree may forget a lesson that this one never had, and so would never hear of.
                        cache.reset_search_if_lessons_went()
                        drop_unused_vectors(self.root, Transaction(cache, config))
                    cache.db.commit()
                    if watch:
                        scan.keep_watch(self.root, watch)
                    stack.enter_context(attempt.pop_all())
                    return cache
            except (sqlite3.Error, msgspec.DecodeError):
                database.discard(self.root / CACHE)
        return self._cache_in_memory(stack, folders)

    def _cache_in_memory(self, stack: ExitStack, folders: list[str]) -> Cache:
        db = database.in_memory()
        stack.callback(db.close)
        cache = Cache(db)
        cache.catch_up(self.root, folders)
        return cache

    def _warn_of_unread_records(self, tx: Transaction) -> None:
        for path, fault in tx.faults().items():
            self.tell(f"Skipped {self.root.name}/{path}: {fault}. Mend it, or restore it with git.")
        if newer := tx.newer():
            self.tell(newer_notice(self.root.name, newer))

    def _warn_of_older_workflows(self, needed: int) -> None:
        with suppress(MemoError):
            if older := older_workflows(self.git.top, needed):
                self.tell(format_notice(needed, older))

    def _scrub(self, tx: Transaction) -> None:
        try:
            erase_adapters(self.shared_folder, tx.is_void)
        except (MemoError, OSError) as error:
            self.tell(f"A forgotten lesson may linger in {self.shared_folder}/adapter, which can be deleted. {error}")
        try:
            scrub(self.local(), self.drafts, tx)
        except (MemoError, OSError, sqlite3.Error) as error:
            self.tell(f"A forgotten lesson may linger in {self.root}/local, which can be deleted. {error}")

    def _commit(self, tx: Transaction, cache: Cache) -> None:
        """Write the records, and only then the cache."""
        if tx.unwritten:
            writes.land(self.root, tx.unwritten)
        if tx.erased:
            self._scrub(tx)
        # The records are safe by now. A cache that cannot keep up must not turn that into a failure.
        try:
            cache.restamp(self.root, tx.unwritten)
            cache.db.commit()
            must_discard = tx.erased
        except (sqlite3.Error, OSError):
            must_discard = True
        if must_discard:
            with suppress(OSError):
                database.discard(self.root / CACHE)


def refuse_future(day: str | None) -> None:
    if not day:
        return
    today = now()[:10]
    if day > today:
        raise MemoError(f"{day} is in the future. Days are in UTC, where today is {today}.")


def _refuse_left_out_store(folders: list[Path]) -> None:
    """Raise if one of these folders, the innermost first, has a store that a sparse checkout leaves out."""
    if not folders:
        return
    on_disk = folders[0]
    while not on_disk.is_dir():
        on_disk = on_disk.parent
    configs = [folder / NAME / "config.yaml" for folder in folders]
    worktrees.refuse_left_out(on_disk, configs)
