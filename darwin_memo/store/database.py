"""Opens a disposable SQLite file, and starts afresh whenever it is not exactly as we left it."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from darwin_memo.base.version import __version__
from darwin_memo.store.cache import SCHEMA

# Raise this with any change to the cache's tables, the fold or the search index.
LAYOUT = 21


def in_memory() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:")
    db.executescript(SCHEMA)
    return db


@contextmanager
def connected(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """The caller holds the lock.

    The seal describes the file as the last caller closed it. A crash in mid-write, a copy, a file that came with
    a clone and damage from outside all break the seal, so SQLite needs no journal on disk.
    """
    seal = path.with_suffix(".seal")
    sealed = _seal(path)
    fresh = sealed is None or seal.is_symlink() or not seal.is_file() or seal.read_bytes() != sealed
    if fresh:
        discard(path)
    db = sqlite3.connect(path)
    try:
        db.executescript("PRAGMA journal_mode = MEMORY; PRAGMA secure_delete = ON; PRAGMA cache_size = -32000;")
        if fresh:
            db.executescript(f"BEGIN; {schema} COMMIT;")
        yield db
    except sqlite3.Error:
        discard(path)
        raise
    finally:
        db.close()
        if (closed := _seal(path)) and (fresh or closed != sealed):
            with suppress(OSError):
                seal.write_bytes(closed)


def discard(path: Path) -> None:
    path.with_suffix(".seal").unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _seal(path: Path) -> bytes | None:
    try:
        info = os.lstat(path)
    except FileNotFoundError:
        return None
    made_by = (__version__, LAYOUT, sys.version_info[:2])
    return repr((made_by, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)).encode()
