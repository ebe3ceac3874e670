"""Tells cheaply which record files may have changed, the way git's index does: by what `stat` says."""

import os
import stat
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base import text
from darwin_memo.store.codec import RECORD_LIMIT
from darwin_memo.store.writes import refuse_link

# JOINED scan:
# Tells cheaply which record files may have changed, the way git's index does: by what `stat` says.

UNSURE = 0
_SECOND = 1_000_000_000
_STAMP_BITS = 2**42 - 1
_CLOCK_STEP = 20_000_000


def folders(root: Path) -> list[str]:
    refuse_link(root / "events")
    months = sorted(os.listdir(root / "events")) if (root / "events").is_dir() else []
    found = [name for name in ("lessons", *(f"events/{month}" for month in months)) if (root / name).is_dir()]
    for name in found:
        refuse_link(root / name)
    return found


class Listing(NamedTuple):
    """`newer` names the files that changed after the time that was asked about, and `newest` is the last change."""

    stamps: dict[str, int]
    newer: list[str]
    newest: int


def listing(folder: Path, names: Iterable[str] | None = None, since: int = 0) -> Listing:
    """A stamp for each JSON file, which changes when the file does. They are small enough to be summed in SQLite.

    A file written within one step of the file system's clock could change again unseen, so it is UNSURE.
    """
    now, found, newer, newest = time.time_ns(), {}, [], since
    watched = min(since, now - 2 * _SECOND)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        for name in os.listdir(descriptor) if names is None else names:
            if name.endswith(".json") and name[0] != ".":
                try:
                    info = os.lstat(name, dir_fd=descriptor)
                except FileNotFoundError:
                    continue
                changed = info.st_ctime_ns
                found[name] = hash((info.st_ino, info.st_size, info.st_mtime_ns, changed)) & _STAMP_BITS
                if changed > watched:
                    if _is_racy(changed, now):
                        found[name] = UNSURE
                    if changed > since or found[name] == UNSURE:
                        newer.append(name)
                        newest = max(newest, changed)
    finally:
        os.close(descriptor)
    return Listing(found, newer, min(newest, now))


def folder_stamp(folder: Path) -> int:
    """Changes when a file comes, goes or is replaced, which is all that git and our own writes do."""
    info = os.lstat(folder)
    changed = info.st_ctime_ns
    return UNSURE if _is_racy(changed, time.time_ns()) else hash((info.st_ino, changed)) & _STAMP_BITS


def _is_racy(changed: int, now: int) -> bool:
    return -_SECOND < now - changed < (_CLOCK_STEP if changed % _SECOND else 2 * _SECOND)


def read(path: str) -> bytes:
    """A record file's bytes, up to one more than the limit. Raises ValueError for anything but a plain file."""
    try:
        info = os.lstat(path)
        if not stat.S_ISREG(info.st_mode):
            raise ValueError("it is a link or a folder, not a plain file")
        with open(path, "rb", buffering=0) as file:
            return file.read(RECORD_LIMIT + 1) if info.st_size > RECORD_LIMIT else file.read()
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror})") from None


def remains(path: Path) -> str:
    """What can still be read of a damaged record."""
    try:
        return text.decode(read(str(path)), "replace")
    except ValueError:
        return ""


def version(root: Path, drafts: Path) -> str:
    """Changes whenever a record, a draft, a trial or the settings may have. It needs no lock."""
    places = [root / name for name in folders(root)] + [drafts] * drafts.is_dir()
    places += root.glob("local/trials/*/")
    stamps = [listing(place, since=time.time_ns()).stamps.values() for place in places]
    summaries = [(sum(each), place.stat().st_ctime_ns) for each, place in zip(stamps, places, strict=True)]
    unsure = time.time_ns() if any(UNSURE in each for each in stamps) else 0
    return f"{hash((*summaries, (root / 'config.yaml').stat().st_ctime_ns, unsure)) % 2**64:x}"


# JOINED watch:
# Lets a long-lived process learn from Linux which record files changed, instead of asking about each one.
#
# The kernel queues an event before the write that caused it returns, so the answer is exact. Wherever that is in doubt,
# there is no answer, and every file is looked at.

# Only on these does every write pass through this kernel.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")
# A command that opens the store once or twice would gain nothing.
_VISITS = 3
_STORES = 4


class Watch:
    def __init__(self, root: Path, folders: Sequence[str]) -> None:
        from inotify_simple import INotify, flags

        changes = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
        changes |= flags.MOVED_FROM | flags.MOVED_TO | flags.DELETE_SELF | flags.MOVE_SELF
        self._layout = _layout(root, folders)
        self._events = INotify(inheritable=False, nonblocking=True)
        self._folders = {self._events.add_watch(root / folder, changes): folder for folder in folders}

    def changed(self, root: Path, folders: Sequence[str]) -> dict[str, set[str]] | None:
        """Names by folder, since the last call. None after an overflow, or a change to a folder itself."""
        found: dict[str, set[str]] = {folder: set() for folder in folders}
        if _layout(root, folders) != self._layout:
            return None
        for event in self._events.read(timeout=0):
            if not event.name or event.wd not in self._folders:
                return None
            found[self._folders[event.wd]].add(event.name)
        return found


def _layout(root: Path, folders: Sequence[str]) -> object:
    """A forked child shares its parent's queue, and must not read from it."""
    return os.getpid(), [(folder, os.stat(f"{root}/{folder}").st_ino) for folder in folders]


_visits: Counter[Path] = Counter()
_kept: dict[Path, Watch] = {}
_keeping = threading.Lock()


def take(root: Path, folders: Sequence[str]) -> tuple[Watch | None, dict[str, set[str]] | None]:
    """The watch, and what changed if it knows. It is lost unless the caller `keep`s it once its cache has caught up."""
    with _keeping:
        _visits[root] += 1
        watch = _kept.pop(root, None)
    if watch and (changed := watch.changed(root, folders)) is not None:
        return watch, changed
    try:
        return Watch(root, folders) if _visits[root] >= _VISITS and _is_local(root) else None, None
    except OSError:  # The user has as many watches as the system allows.
        return None, None


def keep(root: Path, watch: Watch) -> None:
    with _keeping:
        _kept[root] = watch
        if len(_kept) > _STORES:
            del _kept[next(iter(_kept))]


def _is_local(root: Path) -> bool:
    if sys.platform != "linux":
        return False
    mounts = (line.split() for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines())
    above = {place: kind for _, place, kind, *_ in mounts if root.is_relative_to(place.replace("\\040", " "))}
    return bool(above) and above[max(above, key=len)] in _LOCAL
