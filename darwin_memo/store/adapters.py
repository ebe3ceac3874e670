"""Where LoRA adapters lie, and which lessons each has seen. Forgetting one of those needs no PyTorch."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from darwin_memo.store.lock import locked

FOLDER, MANIFEST = "adapter", "manifest.json"
_LOCK_SECONDS = 120


class _Seen(msgspec.Struct):
    seen: list[str]


@contextmanager
def adapters(kept: Path) -> Iterator[Path]:
    """Their folder, under a lock of its own: work trees share it, and do not share the store's."""
    root = kept / FOLDER
    root.mkdir(parents=True, exist_ok=True)
    with locked(root / "lock", _LOCK_SECONDS):
        yield root


def erase_adapters(kept: Path, is_forgotten: Callable[[str], bool]) -> int:
    """Delete every adapter and checkpoint that has seen a forgotten lesson, or cannot say what it has seen."""
    if not (kept / FOLDER).is_dir():
        return 0
    with adapters(kept) as root:
        doomed = [folder for folder in root.iterdir() if folder.is_dir() and _may_hold(folder, is_forgotten)]
        for folder in doomed:
            discard(folder)
    return len(doomed)


def discard(folder: Path) -> None:
    """The manifest goes first, so that what a crash leaves is never taken for an adapter."""
    if folder.exists():
        (folder / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(folder)


def _may_hold(folder: Path, is_forgotten: Callable[[str], bool]) -> bool:
    try:
        return any(map(is_forgotten, msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Seen).seen))
    except (OSError, msgspec.DecodeError):
        return True
