"""The history's file. Transcripts get deleted, so unlike the cache this file is journaled and never discarded."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Id, Moment, Origin
from darwin_memo.optional.history.transcripts import stable_id
from darwin_memo.search.words import WordIndex
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir
from darwin_memo.store.transaction import new_id, now
from darwin_memo.store.writes import locked, refuse_link

# JOINED corrections:
# Recognises a user who corrects the agent.

_OBJECTION = re.compile(
    r"(?:no|nope|wrong|stop|wait|actually|not (?:that|like that|quite)|that(?:'s| is) (?:wrong|not right|incorrect)"
    r"|i (?:said|told you)(?: before)?|again)(?:\s*[,.:;!—–-]+\s*|\s+(?=use|don't|do not|never|always|we\b))",
    re.IGNORECASE,
)
_INSTRUCTION = re.compile(
    r"\b(?:use[sd]?|don't|do not|never|always|should|must|instead|not|prefer|keep|put|run|call|stop)\b", re.IGNORECASE
)
_HARMLESS = re.compile(r"(?:thanks|thank you|that's (?:all|fine|ok)|never ?mind|not (?:now|yet)|i )", re.IGNORECASE)
_FORBIDS = re.compile(r"(?:don't|do not|never) use\b|use\b.*\b(?:instead|not)\b", re.IGNORECASE)
_LONGEST = 500


def correction(message: str) -> str | None:
    """What the user wants instead, as a sentence: "no, use uv" gives "Use uv."."""
    said = message.replace("’", "'").partition("\n\n")[0].strip()
    if len(said) > _LONGEST or said.endswith("?"):
        return None
    wanted = said
    while objection := _OBJECTION.match(wanted):
        wanted = wanted[objection.end() :]
    if not (_INSTRUCTION.search(wanted) if wanted != said else _FORBIDS.match(wanted)):
        return None
    if _HARMLESS.match(wanted) or " " not in wanted:
        return None
    opening = wanted[0].upper() if _INSTRUCTION.match(wanted) or wanted.startswith("we ") else wanted[0]
    return opening + wanted[1:] + ("" if wanted[-1] in ".!" else ".")


# JOINED notes:
# Notes: free text that stays on this machine.


class Note(msgspec.Struct, frozen=True, kw_only=True):
    id: Id
    at: Moment
    text: str
    origin: Origin
    lessons: tuple[str, ...] = ()


def notes(store: Store) -> JsonDir[Note]:
    return JsonDir(store.kept, "notes", Note, store.tell)


def write_note(store: Store, text: str, *, origin: Origin, lessons: Sequence[str] = ()) -> Note:
    note = Note(id=new_id(), at=now(), text=text, origin=origin, lessons=tuple(lessons))
    notes(store).put(note.id, note)
    return note


def all_notes(store: Store) -> list[Note]:
    return sorted(notes(store), key=lambda note: note.at)


# JOINED archive:
# The history's file. Transcripts get deleted, so unlike the cache this file is journaled and never discarded.

QUIET = timedelta(minutes=30)
_FILE = "history.sqlite"
_TABLES = ("messages", "forgotten", "files", "digests")
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS messages (
    n INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, conversation TEXT, sitting TEXT, role TEXT, at TEXT,
    text TEXT, correction TEXT
);
CREATE INDEX IF NOT EXISTS messages_conversation ON messages (conversation, at);
CREATE INDEX IF NOT EXISTS messages_sitting ON messages (sitting);
CREATE INDEX IF NOT EXISTS messages_at ON messages (at);
CREATE INDEX IF NOT EXISTS messages_notes ON messages (id) WHERE role = 'note';
CREATE INDEX IF NOT EXISTS messages_corrections ON messages (at) WHERE correction IS NOT NULL;
CREATE TABLE IF NOT EXISTS forgotten (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS files (key TEXT PRIMARY KEY, offset INTEGER, mark TEXT, conversation TEXT, at TEXT);
CREATE TABLE IF NOT EXISTS digests (period TEXT PRIMARY KEY, level TEXT, input TEXT, text TEXT);
"""


class Message(Struct, frozen=True):
    """A note is a conversation of its own."""

    id: str
    conversation: str
    sitting: str
    role: Literal["user", "assistant", "note"]
    at: str
    text: str


class Archive:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.words = WordIndex(db)

    def select(self, where: str, *values: object) -> list[Message]:
        query = f"SELECT id, conversation, sitting, role, at, text FROM messages WHERE {where} ORDER BY at, n"
        return [Message(*row) for row in self.db.execute(query, values)]

    def text(self, n: int) -> str:
        return self.select("n = ?", n)[0].text

    def add(self, messages: Iterable[Message]) -> int:
        """How many were new. One that was forgotten stays out."""
        db = self.db
        added, conversations = [], set()
        for each in messages:
            known = "SELECT 1 FROM messages WHERE id = ?1 UNION ALL SELECT 1 FROM forgotten WHERE id = ?1"
            if not db.execute(known, (each.id,)).fetchone():
                wanted = correction(each.text) if each.role == "user" else None
                row = (each.id, each.conversation, each.sitting, each.role, each.at, each.text, wanted)
                n = db.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
                added.append((n or 0, each.id, each.text))
                conversations.add(each.conversation)
        if added:
            self.words.update(added)
        for conversation in conversations:
            self._cut_into_sittings(conversation)
        return len(added)

    def _cut_into_sittings(self, conversation: str) -> None:
        query = "SELECT id, at, sitting FROM messages WHERE conversation = ? ORDER BY at, n"
        last, sitting = None, ""
        for identifier, at, recorded in self.db.execute(query, (conversation,)).fetchall():
            moment = datetime.fromisoformat(at)
            if last is None or moment - last >= QUIET:
                sitting = stable_id("sitting", identifier)
            if recorded != sitting:
                self.db.execute("UPDATE messages SET sitting = ? WHERE id = ?", (sitting, identifier))
            last = moment

    def erase(self, identifiers: Sequence[str]) -> None:
        db = self.db
        rows = [db.execute("SELECT n FROM messages WHERE id = ?", (each,)).fetchone() for each in identifiers]
        self.words.update((n, "", None) for (n,) in rows)
        db.executemany("DELETE FROM messages WHERE n = ?", rows)
        db.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", ((each,) for each in identifiers))
        self.words.compact()


def history_vectors(store: Store) -> Path:
    return store.kept / "history-vectors.sqlite"


@contextmanager
def opened(store: Store) -> Iterator[Archive]:
    """Under a lock of its own, so that a long ingest never holds up a query. Notes are brought in first."""
    path = store.kept / _FILE
    refuse_link(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.with_suffix(".lock"), store.config().lock_timeout):
            path.touch(mode=0o600)
            with closing(sqlite3.connect(path)) as db, db:
                db.executescript(_SCHEMA)
                db.execute("BEGIN")
                archive = Archive(db)
                for other in sorted(path.parent.glob("history-from-*.sqlite")):
                    _take_in(store, archive, other)
                known = {each for (each,) in db.execute("SELECT id FROM messages WHERE role = 'note'")}
                notes = (note for note in all_notes(store) if note.id not in known)
                archive.add(Message(note.id, note.id, "", "note", note.at, note.text) for note in notes)
                yield archive
    except sqlite3.Error as error:
        raise MemoError(f"Cannot use {path}: {error}. If it is damaged, move it away and ingest again.") from None


def _take_in(store: Store, archive: Archive, path: Path) -> None:
    """The history that a work tree had to itself. What either of the two has forgotten stays forgotten."""
    try:
        with closing(sqlite3.connect(path)) as other:
            rows = {name: other.execute(f"SELECT * FROM {name}").fetchall() for name in _TABLES}
    except sqlite3.Error as error:
        store.tell(f"Skipped the damaged history {path}: {error}.")
        return
    db, messages = archive.db, [Message(*row[1:7]) for row in rows.pop("messages")]
    for name, table in rows.items():
        for row in table:
            db.execute(f"INSERT OR IGNORE INTO {name} VALUES ({', '.join('?' * len(row))})", row)
    gone = {each for (each,) in db.execute("SELECT id FROM forgotten")}
    if any(each.id in gone for each in (*messages, *archive.select("1"))):
        db.execute("DELETE FROM digests")
        archive.erase([each.id for each in archive.select("id IN forgotten")])
    archive.add(messages)
    db.commit()
    path.unlink()


def has_history(store: Store) -> bool:
    return any(store.kept.glob("history*.sqlite"))


def corrections(store: Store) -> list[tuple[str, str]]:
    """Their ids and what they ask for. A tick goes on without them if the history cannot be read."""
    if not has_history(store):
        return []
    try:
        with opened(store) as archive:
            query = "SELECT id, correction FROM messages WHERE correction IS NOT NULL ORDER BY at, id"
            return archive.db.execute(query).fetchall()
    except MemoError as error:
        store.tell(f"No corrections were replayed. {error}")
        return []
