"""Vectors, cached by model and text in a file of their own, so that they outlive a rebuild of the index."""

import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from darwin_memo.store import database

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
    with database.connected(path, _SCHEMA) as db:
        yield VectorCache(db)
        db.commit()
