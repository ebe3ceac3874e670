"""The folded state in SQLite: read a row at a time, and able to rewind when a record arrives out of order."""

import sqlite3
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any, Generic, TypeVar

import msgspec

from darwin_memo.ledger.fold import apply
from darwin_memo.ledger.records import Citation, Record
from darwin_memo.ledger.state import Account, State, Step, TicketState, Totals

SCHEMA = """
CREATE TABLE accounts (key TEXT PRIMARY KEY, status TEXT, body BLOB) WITHOUT ROWID;
CREATE TABLE tickets (key TEXT PRIMARY KEY, status TEXT, body BLOB) WITHOUT ROWID;
CREATE TABLE enrolled (key TEXT PRIMARY KEY, status TEXT, body BLOB) WITHOUT ROWID;
CREATE TABLE book (key TEXT PRIMARY KEY, status TEXT, body BLOB) WITHOUT ROWID;
CREATE TABLE cited (key TEXT PRIMARY KEY, status TEXT, body BLOB) WITHOUT ROWID;
CREATE TABLE proposed (key TEXT PRIMARY KEY, status TEXT, body BLOB) WITHOUT ROWID;
CREATE TABLE judged (key TEXT PRIMARY KEY, status TEXT, body BLOB) WITHOUT ROWID;
CREATE INDEX tickets_status ON tickets (status);
CREATE TABLE steps (seq INTEGER, lesson TEXT, body BLOB);
CREATE INDEX steps_lesson ON steps (lesson);
CREATE INDEX steps_seq ON steps (seq);
CREATE TABLE undo (seq INTEGER, name TEXT, key TEXT, status TEXT, body BLOB);
CREATE INDEX undo_seq ON undo (seq);
CREATE TABLE progress (folded INTEGER, horizon INTEGER);
INSERT INTO progress VALUES (-1, 0);
"""
# How far back, in logical steps, the state can be rewound. Anything older is folded again from the start.
REWIND = 5000
_STEPS_AT_ONCE = 20_000

V = TypeVar("V")
_encode = msgspec.msgpack.Encoder().encode


def _columns(value: object) -> tuple[str | None, bytes | None]:
    return getattr(value, "status", None), None if value is None else _encode(value)


class Table(MutableMapping[str, V], Generic[V]):
    """Remembers what it has read, and what each write replaced."""

    def __init__(self, db: sqlite3.Connection, name: str, kind: type[V]) -> None:
        self.name = name
        self.replaced: list[tuple[str, V | None]] = []
        self._db = db
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._known: dict[str, V | None] = {}
        self._unsaved: set[str] = set()
        self._whole = False

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self._known and not self._whole:
            row = self._db.execute(f"SELECT body FROM {self.name} WHERE key = ?", (key,)).fetchone()
            self._known[key] = row and self._decode(row[0])
        value = self._known.get(key)
        return default if value is None else value

    def __getitem__(self, key: str) -> V:
        value: V | None = self.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: V) -> None:
        self.replaced.append((key, self.get(key)))
        self._known[key] = value
        self._unsaved.add(key)

    def __delitem__(self, key: str) -> None:
        raise TypeError("the fold never deletes")

    def __iter__(self) -> Iterator[str]:
        self.load()
        return (key for key, value in self._known.items() if value is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def load(self) -> None:
        if not self._whole:
            rows = self._db.execute(f"SELECT key, body FROM {self.name}")
            self._known = {key: self._decode(body) for key, body in rows} | self._known
            self._whole = True

    def save(self) -> None:
        rows = ((key, *_columns(self._known[key])) for key in sorted(self._unsaved))
        self._db.executemany(f"INSERT OR REPLACE INTO {self.name} VALUES (?, ?, ?)", rows)
        self._unsaved.clear()


class Folded:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.seq: int
        self.seq, self._horizon = db.execute("SELECT folded, horizon FROM progress").fetchone()
        self._open_tables()

    def _open_tables(self) -> None:
        self._tables: tuple[Table[Any], ...] = (
            Table(self._db, "accounts", Account),
            Table(self._db, "tickets", TicketState),
            Table(self._db, "enrolled", int),
            Table(self._db, "book", Totals),
            Table(self._db, "cited", Citation),
            Table(self._db, "proposed", str),
            Table(self._db, "judged", str),
        )
        accounts, tickets, enrolled, book, cited, proposed, judged = self._tables
        self.state = State(accounts, tickets, enrolled, book, cited, proposed, judged)

    def load_accounts(self) -> None:
        """Read every lesson's standing at once, for a caller that will need them all."""
        for table in self._tables:
            if table.name in ("accounts", "enrolled", "cited"):
                table.load()

    def rewind(self, seq: int) -> int:
        """Undo every record from `seq` on, or more. Returns the `seq` to go on from."""
        if seq > self.seq:
            return seq
        db = self._db
        if seq < self._horizon:
            seq = self._horizon = 0
            for table in self._tables:
                db.execute(f"DELETE FROM {table.name}")
        else:
            undo = db.execute("SELECT name, key, status, body FROM undo WHERE seq >= ? ORDER BY rowid DESC", (seq,))
            for name, key, status, body in undo.fetchall():
                if body is None:
                    db.execute(f"DELETE FROM {name} WHERE key = ?", (key,))
                else:
                    db.execute(f"INSERT OR REPLACE INTO {name} VALUES (?, ?, ?)", (key, status, body))
        db.execute("DELETE FROM undo WHERE seq >= ?", (seq,))
        db.execute("DELETE FROM steps WHERE seq >= ?", (seq,))
        self._open_tables()
        self.seq = seq - 1
        return seq

    def advance(self, records: Iterable[Record], highest: int) -> None:
        """Apply records in order, up to the `highest` seq in the store."""
        if highest - self.seq > 1000:
            self.load_accounts()
        for table in self._tables if self.seq < 0 else ():  # Empty, so nothing needs to be looked up.
            table.load()
        self._horizon = max(self._horizon, highest - REWIND)
        undo: list[tuple[object, ...]] = []
        steps: list[tuple[object, ...]] = []
        for record in records:
            apply(self.state, record)
            steps.extend((record.seq, step.lesson, _encode(step)) for step in self.state.steps)
            self.state.steps.clear()
            for table in self._tables:
                if record.seq >= self._horizon:
                    undo.extend((record.seq, table.name, key, *_columns(old)) for key, old in table.replaced)
                table.replaced.clear()
            if len(steps) > _STEPS_AT_ONCE:
                self._db.executemany("INSERT INTO steps VALUES (?, ?, ?)", steps)
                steps.clear()
        for table in self._tables:
            table.save()
        self.seq = highest
        self._db.executemany("INSERT INTO steps VALUES (?, ?, ?)", steps)
        self._db.executemany("INSERT INTO undo VALUES (?, ?, ?, ?, ?)", undo)
        self._db.execute("DELETE FROM undo WHERE seq < ?", (self._horizon,))
        self._db.execute("UPDATE progress SET folded = ?, horizon = ?", (highest, self._horizon))

    def steps(self, lesson: str | None) -> list[Step]:
        where, values = ("WHERE lesson = ?", (lesson,)) if lesson else ("", ())
        rows = self._db.execute(f"SELECT body FROM steps {where} ORDER BY rowid", values)
        return [msgspec.msgpack.decode(body, type=Step) for (body,) in rows]
