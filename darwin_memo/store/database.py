"""Opens the disposable SQLite files of records and vectors, afresh whenever one is not exactly as we left it."""

import os
import sqlite3
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from darwin_memo import __version__
from darwin_memo.base.errors import MemoError
from darwin_memo.store.cache import SCHEMA

# Raise this with any change to the cache's tables, the fold or the search index.
LAYOUT = 46
LESSON_VECTORS = "local/vectors.sqlite"
_VECTOR_SCHEMA = "CREATE TABLE vectors (model INTEGER, key INTEGER, vector BLOB, UNIQUE (model, key));"


def in_memory() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:")
    db.executescript(SCHEMA)
    return db


@contextmanager
def connected(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """Open the file, or a new one with this schema if its seal is broken. The caller holds the lock.

    The seal describes the file as the last caller closed it. A crash in mid-write, a copy, a file that came with
    a clone and damage from outside all break the seal, so SQLite needs no journal on disk.
    """
    seal_before = _seal(path)
    fresh = not is_sealed(path)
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
        seal_after = _seal(path)
        if seal_after and (fresh or seal_after != seal_before):
            with suppress(OSError):
                path.with_suffix(".seal").write_bytes(seal_after)


def is_sealed(path: Path) -> bool:
    seal = path.with_suffix(".seal")
    return not seal.is_symlink() and seal.is_file() and seal.read_bytes() == _seal(path)


def copy(source: Path, target: Path) -> bool:
    """Copy the file if it is sealed, and say whether it was. The caller holds the locks of both."""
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


class VectorCache:
    """Vectors by model and text. They have a file of their own, so that they outlive a rebuild of the index."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def of_model(self, model: int) -> dict[int, bytes]:
        return dict(self._db.execute("SELECT key, vector FROM vectors WHERE model = ?", (model,)))

    def put(self, model: int, vectors: Iterable[tuple[int, bytes]]) -> None:
        rows = ((model, key, vector) for key, vector in vectors)
        self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def keep_only(self, keys: Container[int]) -> None:
        stored = self._db.execute("SELECT rowid, key FROM vectors").fetchall()
        unused = ((row,) for row, key in stored if key not in keys)
        self._db.executemany("DELETE FROM vectors WHERE rowid = ?", unused)


@contextmanager
def vector_cache(path: Path) -> Iterator[VectorCache]:
    """The caller holds the store's lock."""
    with connected(path, _VECTOR_SCHEMA) as db:
        yield VectorCache(db)
        db.commit()


def require_fts5() -> str:
    """Return SQLite's version, or raise if it lacks the full-text search that we need."""
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE trial USING fts5(words)")
    except sqlite3.OperationalError:
        raise MemoError(
            f"Search needs SQLite with FTS5, and the SQLite {sqlite3.sqlite_version} of {sys.executable} lacks it. "
            "Install darwin-memo with another Python, such as python.org's or uv's."
        ) from None
    return sqlite3.sqlite_version
