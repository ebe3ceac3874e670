"""A disposable SQLite copy of the record files, kept level with them and with their fold."""

import json
import os
import sqlite3
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from darwin_memo.ledger import fold
from darwin_memo.ledger.fold import apply
from darwin_memo.ledger.records import Citation, Forgetting, Lesson, Record, Settlement, order
from darwin_memo.ledger.state import Account, State, Step, TicketState, Totals
from darwin_memo.ledger.wording import twin_key
from darwin_memo.store import codec, scan

# JOINED tables:
# The folded state in SQLite: read a row at a time, and able to rewind when a record arrives out of order.

STATE_SCHEMA = """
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


# JOINED cache:
# A disposable SQLite copy of the record files, kept level with them and with their fold.

CACHE = "local/cache.sqlite"
# A folder's `total` is the sum of its files' stamps, `newest` the last change that a scan has seen in it, and `stamp`
# its own at that scan.
# `claimed` holds every ticket that a settlement has named, even one that is gone since.
# `unindexed` tells the search index which lessons' rows have come, changed or gone.
# `provisional` records have no file yet. They follow the rule files, whose state `followed` holds.
SCHEMA = f"""
CREATE TABLE files (path TEXT PRIMARY KEY, stamp INTEGER, fault TEXT) WITHOUT ROWID;
CREATE INDEX files_fault ON files (fault) WHERE fault IS NOT NULL;
CREATE INDEX files_unsure ON files (stamp) WHERE stamp = 0;
CREATE TABLE folders (path TEXT PRIMARY KEY, total INTEGER, newest INTEGER, stamp INTEGER);
CREATE TABLE records (
    n INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, path TEXT, seq INTEGER, type TEXT,
    contends INTEGER, twin INTEGER, format INTEGER, body BLOB
);
CREATE INDEX records_order ON records (seq, id);
CREATE INDEX records_type ON records (type);
CREATE INDEX records_format ON records (format);
CREATE INDEX records_contends ON records (contends) WHERE contends;
CREATE INDEX records_twin ON records (twin) WHERE twin IS NOT NULL;
CREATE TABLE claimed (ticket TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE void (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE unindexed (n INTEGER PRIMARY KEY);
CREATE TABLE provisional (n INTEGER PRIMARY KEY);
CREATE TABLE followed (one INTEGER PRIMARY KEY, body BLOB);
{STATE_SCHEMA}
"""


_LANDED = """
DELETE FROM provisional WHERE EXISTS (SELECT 1 FROM records JOIN files USING (path) WHERE n = provisional.n)
"""
_FEW_FILES = 500
_AT_ONCE = 20_000


class _File(NamedTuple):
    path: str
    stamp: int
    former: int


def _storable(path: str) -> str:
    return path if path.isascii() else os.fsencode(path).decode(errors="replace")


def twin_hash(text: str, paths: tuple[str, ...]) -> int:
    return zlib.crc32(twin_key(text, paths).encode())


class Cache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.folded = Folded(db)
        self._changed: list[int] = []
        self._contested = False
        self.saw_forgetting = False
        self._drift: Counter[str] = Counter()

    def catch_up(
        self, root: Path, folders: Sequence[str], changed: Mapping[str, set[str]] | None = None, hurried: bool = False
    ) -> None:
        """Take in whatever has changed on disk, by us, by git or by hand. `changed` names it all, if that is known.

        A `hurried` caller misses an event that was edited in place, in a month where no file came or went.
        """
        known = {path: rest for path, *rest in self.db.execute("SELECT * FROM folders")}
        unsure: defaultdict[str, set[str]] = defaultdict(set)
        for (path,) in self.db.execute("SELECT path FROM files WHERE stamp = 0"):
            folder, _, name = path.rpartition("/")
            unsure[folder].add(name)
        for folder in known.keys() - set(folders):
            self._compare(root, folder, {})
        for folder in folders:
            total, newest, scanned = known.get(folder, (0, 0, scan.UNSURE))
            stamp, names = scan.folder_stamp(root / folder), None
            if changed is not None and folder in known:
                names = changed[folder] | unsure[folder]
            elif hurried and folder != "lessons" and stamp == scanned != scan.UNSURE:
                names = unsure[folder]
            if names is not None:
                self._compare(root, folder, scan.listing(root / folder, names).stamps if names else {}, names)
                continue
            found = scan.listing(root / folder, since=newest)
            # Mostly the files that changed are the newest, and the sums then agree.
            self._compare(root, folder, found.stamps, {*found.newer, *unsure[folder]})
            if total + self._drift[folder] != sum(found.stamps.values()):
                self._compare(root, folder, found.stamps)
            if (found.newest, stamp) != (newest, scanned) or folder not in known:
                row = (folder, total, found.newest, stamp)
                self.db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?)", row)
        self._save_totals()
        self.refold()

    def _compare(self, root: Path, folder: str, found: dict[str, int], names: Collection[str] | None = None) -> None:
        """Those that are named, or else all."""
        if names is None or len(names) > _FEW_FILES:
            between = "SELECT path, stamp FROM files WHERE path > ? AND path < ?"
            known = {
                path[len(folder) + 1 :]: stamp for path, stamp in self.db.execute(between, (f"{folder}/", f"{folder}0"))
            }
            names = [*(known.keys() - found.keys()), *found] if names is None else names
        else:
            known = {name: stamp for name in names if (stamp := self._stamp(f"{folder}/{name}")) is not None}
        touched = []
        for name in sorted(names):
            path, stamp = f"{folder}/{name}", found.get(name)
            if stamp is None and name in known:
                self._delete_record(_storable(path))
                self._set(_storable(path), None)
            elif stamp is not None and (known.get(name) != stamp or stamp == scan.UNSURE):
                touched.append(_File(path, stamp, known.get(name, 0)))
        for start in range(0, len(touched), _AT_ONCE):
            self._read(root, folder, touched[start : start + _AT_ONCE])

    def _read(self, root: Path, folder: str, files: Sequence[_File]) -> None:
        """New records and unchanged ones are written together, since a clone or a work tree has little else."""
        query = "SELECT records.id, records.path, body FROM json_each(?) CROSS JOIN records ON records.id = value"
        ids = json.dumps([codec.id_of(_storable(file.path)) for file in files])
        held = {identifier: (path, body) for identifier, path, body in self.db.execute(query, (ids,))}
        new, sound = [], []
        for file in files:
            try:
                data, before = scan.read(f"{root}/{file.path}"), held.get(codec.id_of(file.path))
                if before is None:
                    new.append((file.path, *codec.parse(file.path, data)))
                elif before != (file.path, data):
                    self.put(file.path, *codec.parse(file.path, data), file.stamp)
                    continue
                sound.append(file)
            except ValueError as fault:
                self.drop(file.path, file.stamp, str(fault))
        self.db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, NULL)", (file[:2] for file in sound))
        self.db.execute(_LANDED)
        self._drift[folder] += sum(file.stamp - file.former for file in sound)
        self.insert(sorted(new, key=lambda each: order(each[1])))  # The fold then reads the pages in turn.

    def _stamp(self, path: str) -> int | None:
        row = self.db.execute("SELECT stamp FROM files WHERE path = ?", (_storable(path),)).fetchone()
        return row[0] if row else None

    def _set(self, path: str, stamp: int | None, fault: str | None = None) -> None:
        self._drift[path.rpartition("/")[0]] += (stamp or 0) - (self._stamp(path) or 0)
        if stamp is None:
            self.db.execute("DELETE FROM files WHERE path = ?", (path,))
        else:
            self.db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (path, stamp, fault))

    def _save_totals(self) -> None:
        for folder, drift in self._drift.items():
            self.db.execute("INSERT OR IGNORE INTO folders VALUES (?, 0, 0, 0)", (folder,))
            self.db.execute("UPDATE folders SET total = total + ? WHERE path = ?", (drift, folder))
        self._drift.clear()

    def put(self, path: str, record: Record, body: bytes, stamp: int = scan.UNSURE) -> None:
        known = self.db.execute("SELECT path, body FROM records WHERE id = ?", (record.id,)).fetchone()
        if known and known[0] != path:
            self.drop(path, scan.UNSURE, f"{known[0]} has the same id")
            return
        self._set(path, stamp)
        if known and known[1] == body:
            self.db.execute(_LANDED)
            return
        if known:
            self._delete_record(path)
        self.insert([(path, record, body)])

    def insert(self, new: Sequence[tuple[str, Record, bytes]]) -> None:
        """Records whose ids are not here yet, each with its path and JSON."""
        rows = []
        tickets: list[str] = []
        for path, record, body in new:
            contends = fold.contends(record)
            twin = twin_hash(record.text, record.paths) if isinstance(record, Lesson) else None
            rows.append((record.id, path, record.seq, type(record).__name__, contends, twin, record.format, body))
            self._changed.append(record.seq)
            self.saw_forgetting |= isinstance(record, Forgetting)
            if isinstance(record, Settlement):
                tickets += record.tickets
            else:
                self._contested |= contends
        self.db.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        lessons = ((record.id,) for _, record, _ in new if isinstance(record, Lesson))
        self.db.executemany("INSERT OR IGNORE INTO unindexed SELECT n FROM records WHERE id = ?", lessons)
        # A settlement whose tickets are all its own changes no other record's standing.
        claims = self.db.executemany("INSERT OR IGNORE INTO claimed VALUES (?)", zip(tickets))
        self._contested |= claims.rowcount != len(tickets)

    def drop(self, path: str, stamp: int, fault: str) -> None:
        """Note a file that holds no record."""
        self._delete_record(_storable(path))
        self._set(_storable(path), stamp, fault)

    def make_provisional(self, path: str) -> None:
        """Keep a record that was put here, though its file will not be written."""
        self._set(path, None)
        self.db.execute("INSERT INTO provisional SELECT n FROM records WHERE id = ?", (codec.id_of(path),))

    def provisional(self) -> dict[str, bytes]:
        """The JSON of the records that have no file, by the path that it would have."""
        return dict(self.db.execute("SELECT path, body FROM provisional CROSS JOIN records USING (n)"))

    def withdraw(self) -> None:
        for path in self.provisional():
            self._delete_record(path)
        self.db.execute("DELETE FROM provisional")
        self.db.execute("DELETE FROM followed")
        self.refold()

    def _delete_record(self, path: str) -> None:
        query = "SELECT n, seq, contends, twin FROM records WHERE id = ? AND path = ?"
        if row := self.db.execute(query, (codec.id_of(path), path)).fetchone():
            self.db.execute("DELETE FROM records WHERE n = ?", row[:1])
            self._note(*row)

    def _note(self, n: int | None, seq: int, contends: bool, twin: int | None) -> None:
        self._changed.append(seq)
        self._contested |= bool(contends)
        if twin is not None:
            self.db.execute("INSERT OR IGNORE INTO unindexed VALUES (?)", (n,))

    def drop_strangers(self) -> None:
        """Start the search indexes afresh if a lesson has gone, since a word index keeps what was deleted."""
        if not self.db.execute("SELECT 1 FROM unindexed WHERE n NOT IN (SELECT n FROM records)").fetchone():
            return
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'sqlite_sequence' ORDER BY rootpage"
        for (name,) in self.db.execute(query).fetchall():  # A virtual table comes first, and takes its parts along.
            if f"CREATE TABLE {name} " not in SCHEMA:
                self.db.execute(f"DROP TABLE IF EXISTS {name}")
        self.db.execute("DELETE FROM unindexed")
        self.db.execute("INSERT INTO unindexed SELECT n FROM records WHERE twin IS NOT NULL")

    def restamp(self, root: Path, paths: Iterable[str]) -> None:
        """Note files that we have just written, so that the next caller need not read them back."""
        by_folder: dict[str, list[str]] = {}
        for path in paths:
            folder, _, name = path.rpartition("/")
            by_folder.setdefault(folder, []).append(name)
        sound = "SELECT 1 FROM files WHERE path = ? AND fault IS NULL"
        for folder, names in by_folder.items():
            for name, stamp in scan.listing(root / folder, names).stamps.items():
                # An emptied file keeps its fault until it is read again.
                if stamp != scan.UNSURE and self.db.execute(sound, (f"{folder}/{name}",)).fetchone():
                    self._set(f"{folder}/{name}", stamp)
        self._save_totals()

    def refold(self) -> None:
        """Rewind to the first record that came, went or changed its standing, and fold on from there."""
        if self._contested:
            self._judge_precedence()
        if self._changed:
            start = self.folded.rewind(min(self._changed))
            highest = self.db.execute("SELECT coalesce(max(seq), -1) FROM records").fetchone()[0]
            rows = self.db.execute(
                "SELECT body FROM records WHERE seq >= ? AND id NOT IN void ORDER BY seq, id", (start,)
            )
            self.folded.advance((codec.decode(body) for (body,) in rows), highest)
        self._changed, self._contested = [], False

    def _judge_precedence(self) -> None:
        rows = self.db.execute("SELECT body FROM records WHERE contends")
        void = fold.void(codec.decode(body) for (body,) in rows)
        for identifier in void ^ {identifier for (identifier,) in self.db.execute("SELECT id FROM void")}:
            change = "INSERT INTO void VALUES (?)" if identifier in void else "DELETE FROM void WHERE id = ?"
            self.db.execute(change, (identifier,))
            query = "SELECT n, seq, 0, twin FROM records WHERE id = ?"
            if row := self.db.execute(query, (identifier,)).fetchone():
                self._note(*row)
