"""A disposable SQLite copy of the record files, kept level with them and with their fold."""

import os
import sqlite3
import zlib
from collections.abc import Iterable
from pathlib import Path

from darwin_memo.ledger import precedence
from darwin_memo.ledger.records import Forgetting, Lesson, Record
from darwin_memo.ledger.wording import twin_key
from darwin_memo.store import codec, scan, tables

# `unindexed` tells the search index which lessons' rows have come, changed or gone.
SCHEMA = f"""
CREATE TABLE files (path TEXT PRIMARY KEY, stamp INTEGER, fault TEXT) WITHOUT ROWID;
CREATE INDEX files_fault ON files (fault) WHERE fault IS NOT NULL;
CREATE TABLE folders (path TEXT PRIMARY KEY, summary INTEGER);
CREATE TABLE records (
    n INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, path TEXT, seq INTEGER, type TEXT,
    contends INTEGER, twin INTEGER, body BLOB
);
CREATE INDEX records_order ON records (seq, id);
CREATE INDEX records_type ON records (type);
CREATE INDEX records_contends ON records (contends) WHERE contends;
CREATE INDEX records_twin ON records (twin) WHERE twin IS NOT NULL;
CREATE TABLE void (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE unindexed (n INTEGER PRIMARY KEY);
{tables.SCHEMA}
"""


def twin_hash(text: str, paths: tuple[str, ...]) -> int:
    return zlib.crc32(twin_key(text, paths).encode())


class Cache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.folded = tables.Folded(db)
        self._changed: list[int] = []
        self._contested = False
        self.saw_forgetting = False

    def catch_up(self, root: Path) -> None:
        """Take in whatever has changed on disk, by us, by git or by hand."""
        summaries = dict(self.db.execute("SELECT path, summary FROM folders"))
        for folder in scan.folders(root):
            found = scan.stamps(root / folder)
            summary = scan.summary(root / folder, found)
            if summaries.pop(folder, None) != summary or summary == scan.UNSURE:
                self._compare(root, folder, found)
                self.db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?)", (folder, summary))
        for folder in summaries:
            self._compare(root, folder, {})
            self.db.execute("DELETE FROM folders WHERE path = ?", (folder,))
        self.refold()

    def _compare(self, root: Path, folder: str, found: dict[str, int]) -> None:
        rows = self.db.execute(
            "SELECT path, stamp FROM files WHERE path > ? AND path < ?", (f"{folder}/", f"{folder}0")
        )
        known = dict(rows)
        for name, stamp in found.items():
            path = f"{folder}/{name}"
            if known.pop(path, None) != stamp or stamp == scan.UNSURE:
                try:
                    self.put(path, *codec.parse(path, scan.read(f"{root}/{path}")), stamp)
                except ValueError as fault:
                    self.drop(path, stamp, str(fault))
        for path in known:
            self._delete_record(path)
            self.db.execute("DELETE FROM files WHERE path = ?", (path,))

    def put(self, path: str, record: Record, body: bytes, stamp: int = scan.UNSURE) -> None:
        known = self.db.execute("SELECT path, body FROM records WHERE id = ?", (record.id,)).fetchone()
        if known and known[0] != path:
            self.drop(path, scan.UNSURE, f"{known[0]} has the same id")
            return
        self.db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, NULL)", (path, stamp))
        if known and known[1] == body:
            return
        if known:
            self._delete_record(path)
        self.saw_forgetting |= isinstance(record, Forgetting)
        contends = precedence.contends(record)
        twin = twin_hash(record.text, record.paths) if isinstance(record, Lesson) else None
        row = (record.id, path, record.seq, type(record).__name__, contends, twin, body)
        inserted = self.db.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
        self._note(inserted.lastrowid, record.seq, contends, twin)

    def drop(self, path: str, stamp: int, fault: str) -> None:
        """Note a file that holds no record."""
        path = os.fsencode(path).decode(errors="replace")
        self._delete_record(path)
        self.db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (path, stamp, fault))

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

    def restamp(self, root: Path, paths: Iterable[str]) -> None:
        """Note files that we have just written, so that the next caller need not read them back."""
        by_folder: dict[str, list[str]] = {}
        for path in paths:
            folder, _, name = path.rpartition("/")
            by_folder.setdefault(folder, []).append(name)
        for folder, names in by_folder.items():
            rows = ((stamp, f"{folder}/{name}") for name, stamp in scan.stamps(root / folder, names).items())
            self.db.executemany("UPDATE files SET stamp = ? WHERE path = ?", rows)
            self.db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?)", (folder, scan.UNSURE))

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
            self.folded.advance((codec.decoder.decode(body) for (body,) in rows), highest)
        self._changed, self._contested = [], False

    def _judge_precedence(self) -> None:
        rows = self.db.execute("SELECT body FROM records WHERE contends")
        void = precedence.void(codec.decoder.decode(body) for (body,) in rows)
        for identifier in void ^ {identifier for (identifier,) in self.db.execute("SELECT id FROM void")}:
            change = "INSERT INTO void VALUES (?)" if identifier in void else "DELETE FROM void WHERE id = ?"
            self.db.execute(change, (identifier,))
            query = "SELECT n, seq, 0, twin FROM records WHERE id = ?"
            if row := self.db.execute(query, (identifier,)).fetchone():
                self._note(*row)
