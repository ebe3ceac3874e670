"""Writes that land whole or not at all, and the lock that every read and write of a store holds.

Files are first written to `local/staging`. For several, renaming that folder to `local/landing` is the moment
of commitment: whoever holds the lock next throws away the first folder and finishes the second.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from darwin_memo.base.errors import MemoError
from darwin_memo.store.codec import RECORD_PATH

# Beyond this many files, one sync of the disk is much quicker than one for each file.
_MAX_FILES_SYNCED_SINGLY = 200


def land(root: Path, files: Mapping[str, bytes]) -> None:
    """Write record files, by their paths from `root`: all of them or none."""
    staging = root / "local/staging"
    landing = root / "local/landing"
    sync_singly = len(files) <= _MAX_FILES_SYNCED_SINGLY
    folders = {path.rpartition("/")[0] for path in files}
    try:
        for folder in folders:
            _make_folder(root, folder)
        staging.mkdir()
        for path, data in files.items():
            _create_file(staging / path.replace("/", "+"), data, sync=sync_singly)
        if len(files) == 1:
            _move_in(root, staging)
            return
        if not sync_singly:
            os.sync()
        _sync_folder(staging)
        staging.rename(landing)
        _sync_folder(landing.parent)
        _move_in(root, landing)
    finally:
        _discard(staging)


def recover(root: Path) -> None:
    """After a crash, throw away a write that was not yet committed, and finish one that was."""
    _discard(root / "local/staging")
    landing = root / "local/landing"
    if landing.is_dir() and not landing.is_symlink():
        _move_in(root, landing)
    else:
        _discard(landing)


def replace_file(path: Path, data: bytes, *, private: bool = False, parents: bool = False) -> None:
    """Write one file outside the records, so that a reader finds the old contents or the new.

    A `private` one is for its owner alone, and must outlast a power cut.
    """
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        if parents:
            path.parent.mkdir(parents=True, exist_ok=True)
        _create_file(temporary, data, sync=True, mode=0o600 if private else 0o666)
        if path.is_file() and not private:
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
        if private:
            _sync_folder(path.parent)
    except OSError as error:
        raise MemoError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def file_holds(path: Path, data: bytes) -> bool:
    """Whether it is a plain file, and no link, with exactly these contents."""
    return not path.is_symlink() and path.is_file() and path.read_bytes() == data


def refuse_link(path: Path) -> None:
    if path.is_symlink():
        raise MemoError(
            f"{path} is a symbolic link, which could lead outside the store. Replace it with the real thing."
        )


@contextmanager
def locked(path: Path, seconds: float) -> Iterator[None]:
    """Wait for the lock, and hold it. The kernel frees it when its holder dies, so it is never stale."""
    try:
        import fcntl
    except ImportError:
        raise MemoError("darwin-memo needs POSIX file locks. On Windows, run it under WSL.") from None

    refuse_link(path)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        started = time.monotonic()
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                waited = time.monotonic() - started
                if waited >= seconds:
                    raise MemoError(
                        f"Another darwin-memo process has held {path} for {seconds:g} seconds. "
                        "Retry when it has finished, or raise lock_timeout in config.yaml."
                    ) from None
                time.sleep(0.003 if waited < 5 else 0.02)
            except OSError as error:
                raise MemoError(f"The file system cannot lock {path} ({error.strerror}); use a local disk.") from None
        yield
    finally:
        os.close(descriptor)


def _make_folder(root: Path, folder: str) -> None:
    path = root
    for part in folder.split("/"):
        path /= part
        refuse_link(path)
        if not path.is_dir():
            path.mkdir()
            _sync_folder(path.parent)
    if not os.access(path, os.W_OK):
        raise MemoError(f"Cannot write to {path}: it is read-only. Nothing was changed.")


def _move_in(root: Path, source: Path) -> None:
    """Move the files in `source` to the paths that their names spell, with "+" for "/"."""
    folders = set()
    for name in os.listdir(source):
        path = name.replace("+", "/")
        if RECORD_PATH.fullmatch(path):
            folder = path.rpartition("/")[0]
            if folder not in folders:
                _make_folder(root, folder)
                folders.add(folder)
            os.replace(f"{source}/{name}", f"{root}/{path}")
    for folder in folders:
        _sync_folder(root / folder)
    _discard(source)


def _create_file(path: Path, data: bytes, *, sync: bool, mode: int = 0o666) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _discard(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink():
        for path in folder.iterdir():
            if path.is_dir():
                _discard(path)
            else:
                path.unlink()
        folder.rmdir()
    else:
        folder.unlink(missing_ok=True)
