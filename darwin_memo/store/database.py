"""Opens a disposable SQLite file, and starts afresh whenever it is not exactly as we left it."""

import os
import sqlite3
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from darwin_memo import __version__
from darwin_memo.base.errors import MemoError
from darwin_memo.store.cache import SCHEMA

# JOINED database:
# Opens a disposable SQLite file, and starts afresh whenever it is not exactly as we left it.

# Raise this with any change to the cache's tables, the fold or the search index.
LAYOUT = 44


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
    sealed, fresh = _seal(path), not is_sealed(path)
    if fresh:
        discard(path)
    db = sqlite3.connect(path)
    try:
        db.executescript("PRAGMA journal_mode = MEMORY; PRAGMA secure_delete = ON; PRAGMA cache_size = -128000;")
        if fresh:
            db.executescript(f"PRAGMA page_size = 16384; BEGIN; {schema} COMMIT;")
        yield db
    except sqlite3.Error:
        discard(path)
        raise
    finally:
        db.close()
        if (closed := _seal(path)) and (fresh or closed != sealed):
            with suppress(OSError):
                path.with_suffix(".seal").write_bytes(closed)


def is_sealed(path: Path) -> bool:
    seal = path.with_suffix(".seal")
    return not seal.is_symlink() and seal.is_file() and seal.read_bytes() == _seal(path)


def copy(source: Path, target: Path) -> bool:
    """Whether there was a sealed file to copy. The caller holds the locks of both."""
    import shutil

    if not is_sealed(source):
        return False
    discard(target)
    shutil.copyfile(source, target)
    target.with_suffix(".seal").write_bytes(_seal(target) or b"")
    return True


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


# JOINED vectors:
# Vectors, cached by model and text in a file of their own, so that they outlive a rebuild of the index.

LESSON_VECTORS = "local/vectors.sqlite"
_SCHEMA = "CREATE TABLE vectors (model INTEGER, key INTEGER, vector BLOB, UNIQUE (model, key));"


class VectorCache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def of_model(self, model: int) -> dict[int, bytes]:
        return dict(self._db.execute("SELECT key, vector FROM vectors WHERE model = ?", (model,)))

    def put(self, model: int, vectors: Iterable[tuple[int, bytes]]) -> None:
        rows = ((model, key, vector) for key, vector in vectors)
        self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def keep_only(self, keys: Container[int]) -> None:
        stored = self._db.execute("SELECT rowid, key FROM vectors").fetchall()
        self._db.executemany("DELETE FROM vectors WHERE rowid = ?", ((row,) for row, key in stored if key not in keys))


@contextmanager
def vector_cache(path: Path) -> Iterator[VectorCache]:
    """The caller holds the store's lock."""
    with connected(path, _SCHEMA) as db:
        yield VectorCache(db)
        db.commit()


# JOINED sqlite:
# What we need of the SQLite that came with this Python.


def require_fts5() -> str:
    """Returns SQLite's version."""
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE trial USING fts5(words)")
    except sqlite3.OperationalError:
        raise MemoError(
            f"Search needs SQLite with FTS5, and the SQLite {sqlite3.sqlite_version} of {sys.executable} lacks it. "
            "Install darwin-memo with another Python, such as python.org's or uv's."
        ) from None
    return sqlite3.sqlite_version
