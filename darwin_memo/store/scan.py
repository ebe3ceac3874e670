"""Tells cheaply which record files may have changed, the way git's index does: by what `stat` says.

A long-lived process on Linux asks the kernel instead, through a `Watch`.
"""

import os
import stat
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base import text
from darwin_memo.store.codec import RECORD_LIMIT
from darwin_memo.store.writes import refuse_link

# The stamp of a file that could change again unseen.
UNSURE = 0
_SECOND = 1_000_000_000
_STAMP_BITS = 2**42 - 1
_CLOCK_STEP = 20_000_000
# Only on these does every write pass through this kernel.
_LOCAL_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")
# A command that opens the store once or twice would gain nothing from a watch.
_VISITS_BEFORE_WATCHING = 3
_MAX_WATCHES = 4

_visits: Counter[Path] = Counter()
_watches: "dict[Path, Watch]" = {}
_watches_lock = threading.Lock()


class Listing(NamedTuple):
    """`newer` names the files that changed after the time that was asked about, and `newest` is the last change."""

    stamps: dict[str, int]
    newer: list[str]
    newest: int


def folders(root: Path) -> list[str]:
    """The folders of records that exist, by their paths from `root`."""
    events = root / "events"
    refuse_link(events)
    candidates = ["lessons"]
    if events.is_dir():
        candidates += [f"events/{month}" for month in sorted(os.listdir(events))]
    names = [name for name in candidates if (root / name).is_dir()]
    for name in names:
        refuse_link(root / name)
    return names


def listing(folder: Path, names: Iterable[str] | None = None, since: int = 0) -> Listing:
    """A stamp for each JSON file, which changes when the file does. They are small enough to be summed in SQLite.

    A file written within one step of the file system's clock could change again unseen, so it is UNSURE.
    """
    now = time.time_ns()
    stamps = {}
    newer = []
    newest = since
    old_until = min(since, now - 2 * _SECOND)  # A file as old as this is neither newer nor unsure.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if names is None:
            names = os.listdir(descriptor)
        for name in names:
            if not name.endswith(".json") or name[0] == ".":
                continue
            try:
                info = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            changed = info.st_ctime_ns
            stamps[name] = hash((info.st_ino, info.st_size, info.st_mtime_ns, changed)) & _STAMP_BITS
            if changed > old_until:
                if _is_within_clock_step(changed, now):
                    stamps[name] = UNSURE
                if changed > since or stamps[name] == UNSURE:
                    newer.append(name)
                    newest = max(newest, changed)
    finally:
        os.close(descriptor)
    return Listing(stamps, newer, min(newest, now))


def folder_stamp(folder: Path) -> int:
    """A stamp that changes when a file comes, goes or is replaced, which is all that git and our own writes do."""
    info = os.lstat(folder)
    changed = info.st_ctime_ns
    if _is_within_clock_step(changed, time.time_ns()):
        return UNSURE
    return hash((info.st_ino, changed)) & _STAMP_BITS


def _is_within_clock_step(changed: int, now: int) -> bool:
    # A time in whole seconds may come from a file system that counts in steps of two.
    step = _CLOCK_STEP if changed % _SECOND else 2 * _SECOND
    return -_SECOND < now - changed < step


def read(path: str) -> bytes:
    """A record file's bytes, up to one more than the limit. Raises ValueError for anything but a plain file."""
    try:
        info = os.lstat(path)
        if not stat.S_ISREG(info.st_mode):
            raise ValueError("it is a link or a folder, not a plain file")
        with open(path, "rb", buffering=0) as file:
            if info.st_size > RECORD_LIMIT:
                return file.read(RECORD_LIMIT + 1)
            return file.read()
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror})") from None


def readable_text(path: Path) -> str:
    """What can still be read of a damaged record."""
    try:
        return text.decode(read(str(path)), "replace")
    except ValueError:
        return ""


def version(root: Path, drafts: Path) -> str:
    """A text that changes whenever a record, a draft, a trial or the settings may have. It needs no lock."""
    places = [root / name for name in folders(root)]
    if drafts.is_dir():
        places.append(drafts)
    places += root.glob("local/trials/*/")
    summaries = []
    unsure_at = 0
    for place in places:
        stamps = listing(place, since=time.time_ns()).stamps.values()
        summaries.append((sum(stamps), place.stat().st_ctime_ns))
        if UNSURE in stamps:
            unsure_at = time.time_ns()
    settings_changed = (root / "config.yaml").stat().st_ctime_ns
    return f"{hash((*summaries, settings_changed, unsure_at)) % 2**64:x}"


class Watch:
    """Learns from Linux which record files changed.

    The kernel queues an event before the write that caused it returns, so the answer is exact. Wherever that is in
    doubt, there is no answer, and every file is looked at.
    """

    def __init__(self, root: Path, folders: Sequence[str]) -> None:
        from inotify_simple import INotify, flags

        changes = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
        changes |= flags.MOVED_FROM | flags.MOVED_TO | flags.DELETE_SELF | flags.MOVE_SELF
        self._identity = _identity(root, folders)
        self._events = INotify(inheritable=False, nonblocking=True)
        self._folders = {self._events.add_watch(root / folder, changes): folder for folder in folders}

    def changed(self, root: Path, folders: Sequence[str]) -> dict[str, set[str]] | None:
        """Names by folder, since the last call. None after an overflow, or a change to a folder itself."""
        names: dict[str, set[str]] = {folder: set() for folder in folders}
        if _identity(root, folders) != self._identity:
            return None
        for event in self._events.read(timeout=0):
            if not event.name or event.wd not in self._folders:
                return None
            names[self._folders[event.wd]].add(event.name)
        return names


def _identity(root: Path, folders: Sequence[str]) -> object:
    """What must stay the same for a watch to hold: its folders, and its process, since a fork shares the queue."""
    return os.getpid(), [(folder, os.stat(f"{root}/{folder}").st_ino) for folder in folders]


def take_watch(root: Path, folders: Sequence[str]) -> tuple[Watch | None, dict[str, set[str]] | None]:
    """The store's watch, and what changed if it knows. Call `keep_watch` once the cache is level, or it is lost."""
    with _watches_lock:
        _visits[root] += 1
        watch = _watches.pop(root, None)
    if watch:
        changed = watch.changed(root, folders)
        if changed is not None:
            return watch, changed
    with suppress(OSError):  # The user has as many watches as the system allows.
        if _visits[root] >= _VISITS_BEFORE_WATCHING and _is_on_local_disk(root):
            return Watch(root, folders), None
    return None, None


def keep_watch(root: Path, watch: Watch) -> None:
    with _watches_lock:
        _watches[root] = watch
        if len(_watches) > _MAX_WATCHES:
            oldest, *_ = _watches
            del _watches[oldest]


def _is_on_local_disk(root: Path) -> bool:
    if sys.platform != "linux":
        return False
    file_systems = {}
    for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines():
        _, mount_point, file_system, *_ = line.split()
        if root.is_relative_to(mount_point.replace("\\040", " ")):
            file_systems[mount_point] = file_system
    return bool(file_systems) and file_systems[max(file_systems, key=len)] in _LOCAL_FILE_SYSTEMS
