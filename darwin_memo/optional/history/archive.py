"""Where the history is stored: notes in JSON files, and messages, their corrections and digests in a database.

Clients delete their transcripts, so unlike the cache this database is journaled and never discarded.
"""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Id, Moment, Origin
from darwin_memo.optional.history.transcripts import Message, stable_id
from darwin_memo.search.words import WordIndex
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir
from darwin_memo.store.transaction import new_id, now
from darwin_memo.store.writes import locked, refuse_link

T = TypeVar("T")

_PAUSE_THAT_ENDS_A_SITTING = timedelta(minutes=30)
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
_MAX_CORRECTION_LENGTH = 500


class Note(Struct, frozen=True, kw_only=True):
    id: Id
    at: Moment
    text: str
    origin: Origin
    lessons: tuple[str, ...] = ()


class Digest(Struct, frozen=True):
    """`period` is a conversation's id, or written like 2026-03-31, 2026-W14, 2026-03 or 2026."""

    period: str
    level: str
    text: str


class Archive:
    """The open database. A sitting is a part of a conversation without a long pause."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.words = WordIndex(db)

    def select(self, where: str, *values: object) -> list[Message]:
        query = f"SELECT id, conversation, sitting, role, at, text FROM messages WHERE {where} ORDER BY at, n"
        return [Message(*row) for row in self.db.execute(query, values)]

    def message(self, row_number: int) -> Message:
        return self.select("n = ?", row_number)[0]

    def text(self, row_number: int) -> str:
        return self.message(row_number).text

    def digest(self, period: str) -> Digest | None:
        row = self.db.execute("SELECT period, level, text FROM digests WHERE period = ?", (period,)).fetchone()
        return Digest(*row) if row else None

    def add(self, messages: Iterable[Message]) -> int:
        """Stores the messages that are neither known nor forgotten, and returns how many those were."""
        known_query = "SELECT 1 FROM messages WHERE id = ?1 UNION ALL SELECT 1 FROM forgotten WHERE id = ?1"
        added = []
        conversations = set()
        for message in messages:
            if self.db.execute(known_query, (message.id,)).fetchone():
                continue
            correction = parse_correction(message.text) if message.role == "user" else None
            row = (*astuple(message), correction)
            row_number = self.db.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
            added.append((row_number or 0, message.id, message.text))
            conversations.add(message.conversation)
        if added:
            self.words.update(added)
        for conversation in conversations:
            self._cut_into_sittings(conversation)
        return len(added)

    def _cut_into_sittings(self, conversation: str) -> None:
        query = "SELECT id, at, sitting FROM messages WHERE conversation = ? ORDER BY at, n"
        previous = None
        sitting = ""
        for message_id, at, stored_sitting in self.db.execute(query, (conversation,)).fetchall():
            moment = datetime.fromisoformat(at)
            if previous is None or moment - previous >= _PAUSE_THAT_ENDS_A_SITTING:
                sitting = stable_id("sitting", message_id)
            if stored_sitting != sitting:
                self.db.execute("UPDATE messages SET sitting = ? WHERE id = ?", (sitting, message_id))
            previous = moment

    def erase(self, message_ids: Sequence[str]) -> None:
        """Deletes the messages, and keeps their ids so that they are never added again."""
        id_rows = [(message_id,) for message_id in message_ids]
        number_rows = [self.db.execute("SELECT n FROM messages WHERE id = ?", row).fetchone() for row in id_rows]
        self.words.update((row_number, "", None) for (row_number,) in number_rows)
        self.db.executemany("DELETE FROM messages WHERE n = ?", number_rows)
        self.db.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", id_rows)
        self.words.compact()


def notes_dir(store: Store) -> JsonDir[Note]:
    return JsonDir(store.shared_folder, "notes", Note, store.tell)


def write_note(store: Store, text: str, *, origin: Origin, lessons: Sequence[str] = ()) -> Note:
    note = Note(id=new_id(), at=now(), text=text, origin=origin, lessons=tuple(lessons))
    notes_dir(store).put(note.id, note)
    return note


def all_notes(store: Store) -> list[Note]:
    return sorted(notes_dir(store), key=lambda note: note.at)


def has_history(store: Store) -> bool:
    return any(store.shared_folder.glob("history*.sqlite"))


def history_vectors_path(store: Store) -> Path:
    return store.shared_folder / "history-vectors.sqlite"


@contextmanager
def open_archive(store: Store) -> Iterator[Archive]:
    """Opens the archive, with new notes added. It has its own lock, so that a long ingest never holds up a query."""
    path = store.shared_folder / _FILE
    refuse_link(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.with_suffix(".lock"), store.config().lock_timeout):
            path.touch(mode=0o600)
            with closing(sqlite3.connect(path)) as db, db:
                db.executescript(_SCHEMA)
                db.execute("BEGIN")
                archive = Archive(db)
                for other_path in sorted(path.parent.glob("history-from-*.sqlite")):
                    _merge_history(store, archive, other_path)
                _add_new_notes(store, archive)
                yield archive
    except sqlite3.Error as error:
        raise MemoError(f"Cannot use {path}: {error}. If it is damaged, move it away and ingest again.") from None


def _merge_history(store: Store, archive: Archive, path: Path) -> None:
    """Moves in the history that a work tree had to itself. What either of the two has forgotten stays forgotten."""
    try:
        with closing(sqlite3.connect(path)) as other:
            tables = {name: other.execute(f"SELECT * FROM {name}").fetchall() for name in _TABLES}
    except sqlite3.Error as error:
        store.tell(f"Skipped the damaged history {path}: {error}.")
        return
    db = archive.db
    incoming = [Message(*row[1:7]) for row in tables.pop("messages")]
    for name, rows in tables.items():
        for row in rows:
            placeholders = ", ".join("?" * len(row))
            db.execute(f"INSERT OR IGNORE INTO {name} VALUES ({placeholders})", row)
    forgotten = {message_id for (message_id,) in db.execute("SELECT id FROM forgotten")}
    to_erase = [message.id for message in archive.select("id IN forgotten")]
    if to_erase or any(message.id in forgotten for message in incoming):
        db.execute("DELETE FROM digests")
        archive.erase(to_erase)
    archive.add(incoming)
    db.commit()
    path.unlink()


def _add_new_notes(store: Store, archive: Archive) -> None:
    known = {note_id for (note_id,) in archive.db.execute("SELECT id FROM messages WHERE role = 'note'")}
    new_notes = [note for note in all_notes(store) if note.id not in known]
    archive.add(Message(note.id, note.id, "", "note", note.at, note.text) for note in new_notes)


def corrections(store: Store) -> list[tuple[str, str]]:
    """The id of each message that corrects an agent, and what it asks for. A tick goes on if they cannot be read."""
    if not has_history(store):
        return []
    try:
        with open_archive(store) as archive:
            query = "SELECT id, correction FROM messages WHERE correction IS NOT NULL ORDER BY at, id"
            return archive.db.execute(query).fetchall()
    except MemoError as error:
        store.tell(f"No corrections were replayed. {error}")
        return []


def parse_correction(message: str) -> str | None:
    """If the user corrects the agent, what they want instead, as a sentence: "no, use uv" gives "Use uv."."""
    paragraph = message.replace("’", "'").partition("\n\n")[0].strip()
    if len(paragraph) > _MAX_CORRECTION_LENGTH or paragraph.endswith("?"):
        return None
    wanted = paragraph
    while objection := _OBJECTION.match(wanted):
        wanted = wanted[objection.end() :]
    has_objected = wanted != paragraph
    corrects = _INSTRUCTION.search(wanted) if has_objected else _FORBIDS.match(wanted)
    if not corrects or _HARMLESS.match(wanted) or " " not in wanted:
        return None
    if _INSTRUCTION.match(wanted) or wanted.startswith("we "):
        wanted = wanted[0].upper() + wanted[1:]
    return wanted if wanted.endswith((".", "!")) else f"{wanted}."


def group_by(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
