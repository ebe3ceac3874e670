"""A disposable SQLite copy of the record files and of their fold.

`Cache` keeps the copy level with the files. `Folded` keeps the folded state in `Table`s, which are read a row at a
time, and rewinds it when a record arrives out of order.
"""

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
from darwin_memo.ledger.records import Citation, Forgetting, Lesson, Record, Settlement, order
from darwin_memo.ledger.state import Account, State, Step, TicketState, Totals
from darwin_memo.ledger.wording import duplicate_key
from darwin_memo.store import codec, scan

CACHE = "local/cache.sqlite"
# A folder's `total` is the sum of its files' stamps, `newest` the last change that a scan has seen in it, and `stamp`
# its own at that scan. A file's `fault` says why it holds no record.
# `claimed` holds every ticket that a settlement has named, even one that is gone since.
# `void` holds the records that do not count.
# `unindexed` tells the search index which lessons' rows have come, changed or gone.
# `provisional` records have no file yet. They follow the rule files, whose state `followed` holds.
# The tables from `accounts` on are those of `Folded`.
SCHEMA = """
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
_UNMARK_PROVISIONAL_WITH_FILES = """
DELETE FROM provisional WHERE EXISTS (SELECT 1 FROM records JOIN files USING (path) WHERE n = provisional.n)
"""
# How far back, in logical steps, the state can be rewound. Anything older is folded again from the start.
REWIND = 5000
# Beyond this many files, one query for the whole folder is quicker than one for each.
_MAX_SINGLE_LOOKUPS = 500
_BATCH_SIZE = 20_000

V = TypeVar("V")
_encode = msgspec.msgpack.Encoder().encode


class _ChangedFile(NamedTuple):
    path: str
    stamp: int
    former_stamp: int


class Cache:
    """The records in SQLite, each with the stamp of its file."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.folded = Folded(db)
        self.saw_forgetting = False
        # What `refold` has yet to deal with.
        self._changed_seqs: list[int] = []
        self._void_is_stale = False
        # By folder, what `_save_totals` has yet to add to its `total`.
        self._total_changes: Counter[str] = Counter()

    def catch_up(
        self, root: Path, folders: Sequence[str], changed: Mapping[str, set[str]] | None = None, hurried: bool = False
    ) -> None:
        """Take in whatever has changed on disk, by us, by git or by hand. `changed` names it all, if that is known.

        A `hurried` caller misses an event that was edited in place, in a month where no file came or went.
        """
        known = {path: rest for path, *rest in self.db.execute("SELECT * FROM folders")}
        unsure = _names_by_folder(path for (path,) in self.db.execute("SELECT path FROM files WHERE stamp = 0"))
        for folder in known.keys() - set(folders):
            self._sync(root, folder, {})
        for folder in folders:
            total, newest, former_stamp = known.get(folder, (0, 0, scan.UNSURE))
            stamp = scan.folder_stamp(root / folder)
            if changed is not None and folder in known:
                self._sync_named(root, folder, changed[folder] | unsure[folder])
            elif hurried and folder != "lessons" and stamp == former_stamp != scan.UNSURE:
                self._sync_named(root, folder, unsure[folder])
            else:
                listing = scan.listing(root / folder, since=newest)
                # Mostly the files that changed are the newest, and the sums then agree.
                self._sync(root, folder, listing.stamps, {*listing.newer, *unsure[folder]})
                if total + self._total_changes[folder] != sum(listing.stamps.values()):
                    self._sync(root, folder, listing.stamps)
                if (listing.newest, stamp) != (newest, former_stamp) or folder not in known:
                    row = (folder, total, listing.newest, stamp)
                    self.db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?)", row)
        self._save_totals()
        self.refold()

    def _sync_named(self, root: Path, folder: str, names: set[str]) -> None:
        if names:
            self._sync(root, folder, scan.listing(root / folder, names).stamps, names)

    def _sync(self, root: Path, folder: str, stamps: dict[str, int], names: Collection[str] | None = None) -> None:
        """Drop the files that have gone and read those whose stamps differ: among `names`, or else among all."""
        known = self._known_stamps(folder, names)
        if names is None:
            names = [*(known.keys() - stamps.keys()), *stamps]
        changed = []
        for name in sorted(names):
            stamp = stamps.get(name)
            if stamp is None:
                if name in known:
                    self.drop(f"{folder}/{name}", None)
            elif known.get(name) != stamp or stamp == scan.UNSURE:
                changed.append(_ChangedFile(f"{folder}/{name}", stamp, known.get(name, 0)))
        for start in range(0, len(changed), _BATCH_SIZE):
            self._read(root, folder, changed[start : start + _BATCH_SIZE])

    def _known_stamps(self, folder: str, names: Collection[str] | None) -> dict[str, int]:
        """The stamps that the cache has for these files, and perhaps for the rest of the folder."""
        if names is None or len(names) > _MAX_SINGLE_LOOKUPS:
            query = "SELECT path, stamp FROM files WHERE path > ? AND path < ?"
            rows = self.db.execute(query, (f"{folder}/", f"{folder}0"))  # "0" is the character after "/".
            return {path[len(folder) + 1 :]: stamp for path, stamp in rows}
        stamps = {}
        for name in names:
            stamp = self._stamp(f"{folder}/{name}")
            if stamp is not None:
                stamps[name] = stamp
        return stamps

    def _read(self, root: Path, folder: str, files: Sequence[_ChangedFile]) -> None:
        """Read files in. New and unchanged ones are saved together, since a clone or a work tree has little else."""
        query = "SELECT records.id, records.path, body FROM json_each(?) CROSS JOIN records ON records.id = value"
        ids = [codec.id_of(_storable(file.path)) for file in files]
        cached = {record_id: (path, body) for record_id, path, body in self.db.execute(query, (json.dumps(ids),))}
        new_records = []
        batch = []
        for file in files:
            try:
                data = scan.read(f"{root}/{file.path}")
                before = cached.get(codec.id_of(file.path))
                if before is None:
                    new_records.append((file.path, *codec.parse(file.path, data)))
                elif before != (file.path, data):
                    self.put(file.path, *codec.parse(file.path, data), file.stamp)
                    continue
                batch.append(file)
            except ValueError as fault:
                self.drop(file.path, file.stamp, str(fault))
        rows = ((file.path, file.stamp) for file in batch)
        self.db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, NULL)", rows)
        self.db.execute(_UNMARK_PROVISIONAL_WITH_FILES)
        self._total_changes[folder] += sum(file.stamp - file.former_stamp for file in batch)
        self.insert(sorted(new_records, key=lambda entry: order(entry[1])))  # The fold then reads the pages in turn.

    def _stamp(self, path: str) -> int | None:
        row = self.db.execute("SELECT stamp FROM files WHERE path = ?", (_storable(path),)).fetchone()
        return row[0] if row else None

    def _set_file(self, path: str, stamp: int | None, fault: str | None = None) -> None:
        """Save a file's stamp and fault. Without a stamp, the file is gone."""
        self._total_changes[path.rpartition("/")[0]] += (stamp or 0) - (self._stamp(path) or 0)
        if stamp is None:
            self.db.execute("DELETE FROM files WHERE path = ?", (path,))
        else:
            self.db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (path, stamp, fault))

    def _save_totals(self) -> None:
        for folder, change in self._total_changes.items():
            self.db.execute("INSERT OR IGNORE INTO folders VALUES (?, 0, 0, 0)", (folder,))
            self.db.execute("UPDATE folders SET total = total + ? WHERE path = ?", (change, folder))
        self._total_changes.clear()

    def put(self, path: str, record: Record, body: bytes, stamp: int = scan.UNSURE) -> None:
        """Add or replace the record in one file."""
        row = self.db.execute("SELECT path, body FROM records WHERE id = ?", (record.id,)).fetchone()
        known_path, known_body = row or (None, None)
        if row and known_path != path:
            self.drop(path, scan.UNSURE, f"{known_path} has the same id")
            return
        self._set_file(path, stamp)
        if known_body == body:
            self.db.execute(_UNMARK_PROVISIONAL_WITH_FILES)
            return
        if row:
            self._delete_record(path)
        self.insert([(path, record, body)])

    def insert(self, new: Sequence[tuple[str, Record, bytes]]) -> None:
        """Add records whose ids are not here yet, each with its path and JSON."""
        rows = []
        tickets: list[str] = []
        for path, record, body in new:
            contends = fold.affects_void_ids(record)
            twin = twin_hash(record.text, record.paths) if isinstance(record, Lesson) else None
            rows.append((record.id, path, record.seq, type(record).__name__, contends, twin, record.format, body))
            self._changed_seqs.append(record.seq)
            self.saw_forgetting |= isinstance(record, Forgetting)
            if isinstance(record, Settlement):
                tickets += record.tickets
            else:
                self._void_is_stale |= contends
        self.db.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        lessons = ((record.id,) for _, record, _ in new if isinstance(record, Lesson))
        self.db.executemany("INSERT OR IGNORE INTO unindexed SELECT n FROM records WHERE id = ?", lessons)
        # A settlement whose tickets are all its own changes no other record's standing.
        claims = self.db.executemany("INSERT OR IGNORE INTO claimed VALUES (?)", zip(tickets))
        self._void_is_stale |= claims.rowcount != len(tickets)

    def drop(self, path: str, stamp: int | None, fault: str | None = None) -> None:
        """Drop the record of a file that has a fault or, without a stamp, is gone."""
        self._delete_record(_storable(path))
        self._set_file(_storable(path), stamp, fault)

    def make_provisional(self, path: str) -> None:
        """Keep a record that was put here, though its file will not be written."""
        self._set_file(path, None)
        self.db.execute("INSERT INTO provisional SELECT n FROM records WHERE id = ?", (codec.id_of(path),))

    def provisional(self) -> dict[str, bytes]:
        """The JSON of the records that have no file, by the path that it would have."""
        return dict(self.db.execute("SELECT path, body FROM provisional CROSS JOIN records USING (n)"))

    def withdraw(self) -> None:
        """Drop the provisional records."""
        for path in self.provisional():
            self._delete_record(path)
        self.db.execute("DELETE FROM provisional")
        self.db.execute("DELETE FROM followed")
        self.refold()

    def _delete_record(self, path: str) -> None:
        query = "SELECT n, seq, contends, twin FROM records WHERE id = ? AND path = ?"
        if row := self.db.execute(query, (codec.id_of(path), path)).fetchone():
            self.db.execute("DELETE FROM records WHERE n = ?", row[:1])
            self._note_change(*row)

    def _note_change(self, row_number: int, seq: int, contends: bool, twin: int | None) -> None:
        """Tell the fold, and for a lesson the search index, that a record went or changed its standing."""
        self._changed_seqs.append(seq)
        self._void_is_stale |= bool(contends)
        if twin is not None:
            self.db.execute("INSERT OR IGNORE INTO unindexed VALUES (?)", (row_number,))

    def reset_search_if_lessons_went(self) -> None:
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
        faultless = "SELECT 1 FROM files WHERE path = ? AND fault IS NULL"
        for folder, names in _names_by_folder(paths).items():
            for name, stamp in scan.listing(root / folder, names).stamps.items():
                # An emptied file keeps its fault until it is read again.
                if stamp != scan.UNSURE and self.db.execute(faultless, (f"{folder}/{name}",)).fetchone():
                    self._set_file(f"{folder}/{name}", stamp)
        self._save_totals()

    def refold(self) -> None:
        """Rewind to the first record that came, went or changed its standing, and fold on from there."""
        if self._void_is_stale:
            self._update_void()
        if self._changed_seqs:
            start = self.folded.rewind(min(self._changed_seqs))
            highest = self.db.execute("SELECT coalesce(max(seq), -1) FROM records").fetchone()[0]
            rows = self.db.execute(
                "SELECT body FROM records WHERE seq >= ? AND id NOT IN void ORDER BY seq, id", (start,)
            )
            self.folded.advance((codec.decode(body) for (body,) in rows), highest)
        self._changed_seqs = []
        self._void_is_stale = False

    def _update_void(self) -> None:
        """Decide anew which of the records that contend with each other count."""
        rows = self.db.execute("SELECT body FROM records WHERE contends")
        void = fold.void_ids(codec.decode(body) for (body,) in rows)
        former_void = {record_id for (record_id,) in self.db.execute("SELECT id FROM void")}
        for record_id in void ^ former_void:
            if record_id in void:
                self.db.execute("INSERT INTO void VALUES (?)", (record_id,))
            else:
                self.db.execute("DELETE FROM void WHERE id = ?", (record_id,))
            if row := self.db.execute("SELECT n, seq, 0, twin FROM records WHERE id = ?", (record_id,)).fetchone():
                self._note_change(*row)


def twin_hash(text: str, paths: tuple[str, ...]) -> int:
    """A number that lessons with the same wording and paths share."""
    return zlib.crc32(duplicate_key(text, paths).encode())


def _storable(path: str) -> str:
    """SQLite takes no file name that is not valid UTF-8."""
    return path if path.isascii() else os.fsencode(path).decode(errors="replace")


def _names_by_folder(paths: Iterable[str]) -> defaultdict[str, set[str]]:
    names = defaultdict(set)
    for path in paths:
        folder, _, name = path.rpartition("/")
        names[folder].add(name)
    return names


class Folded:
    """The state after the records up to `seq`, and what it takes to undo those from `_horizon` on."""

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
        if self.seq < 0:  # The tables are empty, and once they know it they look nothing up.
            for table in self._tables:
                table.load()
        self._horizon = max(self._horizon, highest - REWIND)
        undo: list[tuple[object, ...]] = []
        steps: list[tuple[object, ...]] = []
        for record in records:
            fold.apply(self.state, record)
            for step in self.state.steps:
                steps.append((record.seq, step.lesson, _encode(step)))
            self.state.steps.clear()
            for table in self._tables:
                if record.seq >= self._horizon:
                    for key, old_value in table.replaced:
                        undo.append((record.seq, table.name, key, *_columns(old_value)))
                table.replaced.clear()
            if len(steps) > _BATCH_SIZE:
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
        """One lesson's steps, or without a lesson all, in order."""
        if lesson:
            rows = self._db.execute("SELECT body FROM steps WHERE lesson = ? ORDER BY rowid", (lesson,))
        else:
            rows = self._db.execute("SELECT body FROM steps ORDER BY rowid")
        return [msgspec.msgpack.decode(body, type=Step) for (body,) in rows]


class Table(MutableMapping[str, V], Generic[V]):
    """A SQLite table as a mapping. It remembers what it has read, and what each write replaced."""

    def __init__(self, db: sqlite3.Connection, name: str, kind: type[V]) -> None:
        self.name = name
        self.replaced: list[tuple[str, V | None]] = []
        self._db = db
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._values: dict[str, V | None] = {}
        self._unsaved: set[str] = set()
        self._is_loaded = False

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self._values and not self._is_loaded:
            row = self._db.execute(f"SELECT body FROM {self.name} WHERE key = ?", (key,)).fetchone()
            self._values[key] = row and self._decode(row[0])
        value = self._values.get(key)
        return default if value is None else value

    def __getitem__(self, key: str) -> V:
        value: V | None = self.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: V) -> None:
        self.replaced.append((key, self.get(key)))
        self._values[key] = value
        self._unsaved.add(key)

    def __delitem__(self, key: str) -> None:
        raise TypeError("the fold never deletes")

    def __iter__(self) -> Iterator[str]:
        self.load()
        return (key for key, value in self._values.items() if value is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def load(self) -> None:
        if not self._is_loaded:
            rows = self._db.execute(f"SELECT key, body FROM {self.name}")
            saved = {key: self._decode(body) for key, body in rows}
            self._values = saved | self._values
            self._is_loaded = True

    def save(self) -> None:
        rows = ((key, *_columns(self._values[key])) for key in sorted(self._unsaved))
        self._db.executemany(f"INSERT OR REPLACE INTO {self.name} VALUES (?, ?, ?)", rows)
        self._unsaved.clear()


def _columns(value: object) -> tuple[str | None, bytes | None]:
    """The `status` and `body` of a value's row."""
    if value is None:
        return None, None
    return getattr(value, "status", None), _encode(value)
