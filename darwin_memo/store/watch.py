"""Lets a long-lived process learn from Linux which record files changed, instead of asking about each one.

The kernel queues an event before the write that caused it returns, so the answer is exact. Wherever that is in doubt,
there is no answer, and every file is looked at.
"""

import os
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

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
