"""The store as one caller sees it while holding the lock."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TypedDict, TypeVar, cast

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.ledger import hashing
from darwin_memo.ledger.economy import accrue, upkeep_step
from darwin_memo.ledger.records import (
    FORMAT,
    NEWEST_FORMAT,
    Consultation,
    Forgetting,
    Lesson,
    Record,
    Ticket,
    order,
    short,
)
from darwin_memo.ledger.state import Account, State, Step, TicketState
from darwin_memo.ledger.wording import duplicate_key, same_capitals
from darwin_memo.store import codec, database, scan
from darwin_memo.store.cache import Cache, twin_hash
from darwin_memo.store.config import Config

R = TypeVar("R", bound=Record)
_ID = re.compile(rb"\b[0-9a-f]{16}\b")


class Stamp(TypedDict):
    """The fields that every new record needs."""

    format: int
    id: str
    seq: int
    at: str


def new_id() -> str:
    return os.urandom(8).hex()


def now() -> str:
    moment = time.time()
    to_the_second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment))
    return f"{to_the_second}.{int(moment % 1 * 1000):03}Z"


class Transaction:
    """Appended records show in `state` at once, and reach the disk together when the transaction ends.

    Where it shows only part of the records, such as those up to a day, `whole` has them all.
    """

    def __init__(self, cache: Cache, config: Config, whole: "Transaction | None" = None) -> None:
        self.config = config
        self._whole = whole
        self.db = cache.db
        self.unwritten: dict[str, bytes] = {}
        self.abandoned = False
        self.erased = False
        # Run once the records are on disk, still under the lock.
        self.afterwards: list[Callable[[], None]] = []
        self._cache = cache
        self._seq = 0

    @property
    def state(self) -> State:
        return self._cache.folded.state

    @property
    def whole(self) -> "Transaction":
        return self._whole or self

    def stamp(self) -> Stamp:
        self._seq = max(self._seq, self._cache.folded.seq) + 1
        return Stamp(format=NEWEST_FORMAT, id=new_id(), seq=self._seq, at=now())

    def append(self, *records: Record) -> None:
        for record in records:
            self._put(codec.path_of(record), codec.encode(record))
        self._cache.refold()

    def append_files(self, files: Mapping[str, bytes]) -> None:
        for path, content in files.items():
            self._put(path, content)
        self._cache.refold()

    def _put(self, path: str, content: bytes) -> None:
        try:
            self._cache.put(path, *codec.parse(path, content))
        except ValueError as error:
            raise MemoError(f"Refused to write a record that could not be read back: {error}.") from None
        self.unwritten[path] = content

    def erase(self, lesson: str, remains: bytes) -> None:
        """Empty a lesson's file. Deleting it would look to git like a rename, and cause conflicts."""
        path = codec.lesson_path(lesson)
        self._cache.drop(path, scan.UNSURE, "it is empty")
        self.unwritten[path] = remains
        self.erased = True
        self._cache.refold()

    def make_provisional(self) -> None:
        """Keep what has been appended in the cache alone, until it is withdrawn or a record is about it."""
        for path in self.unwritten:
            self._cache.make_provisional(path)
        self.unwritten = {}

    def withdraw(self) -> list[Record]:
        """Drop the provisional records, and return them."""
        records = [codec.decode(body) for body in self._cache.provisional().values()]
        self._cache.withdraw()
        return records

    def recorded_id(self, lesson: str) -> str:
        """The id by which other clones know a lesson. For a provisional version, it is that of the version before."""
        query = "SELECT body FROM records WHERE id = ? AND n IN provisional"
        row = self.db.execute(query, (lesson,)).fetchone()
        if row is None:
            return lesson
        return cast(Lesson, codec.decode(row[0])).replaces or lesson

    def settle_provisional(self) -> None:
        """Write the provisional records of the lessons that a new record names. Being served writes no lesson."""
        if not self.unwritten:
            return
        provisional = self._cache.provisional()
        if not provisional:
            return
        bodies = list(self.unwritten.values())
        for body in bodies:  # The list grows, since a provisional record may name further lessons.
            if codec.is_erased(body) or isinstance(codec.decode(body), Ticket | Consultation):
                continue
            named_ids = set(_ID.findall(body))
            for path, content in list(provisional.items()):
                record = codec.decode(content)
                if getattr(record, "lesson", record.id).encode() in named_ids:
                    self._put(path, provisional.pop(path))
                    bodies.append(content)

    def abandon(self) -> None:
        """End without writing anything, as a dry run does."""
        self.abandoned = True

    def before(self, record: Record) -> AbstractContextManager["Transaction"]:
        """For reading: the store as the fold has it just before a record."""
        return self.only(lambda other: order(other) < order(record) and not self.is_void(other.id))

    @contextmanager
    def only(self, wanted: Callable[[Record], bool]) -> Iterator["Transaction"]:
        """For reading: the store as if it had only the wanted records."""
        with closing(database.in_memory()) as db:
            part = Cache(db)
            entries = []
            for _, body in self.bodies():
                record = codec.decode(body)
                if wanted(record):
                    entries.append((codec.path_of(record), record, body))
            part.insert(entries)
            part.refold()
            yield Transaction(part, self.config, self.whole)

    def find(self, record_id: str) -> Record | None:
        row = self.db.execute("SELECT body FROM records WHERE id = ?", (record_id,)).fetchone()
        return codec.decode(row[0]) if row else None

    def get(self, kind: type[R], record_id: str) -> R:
        record = self.find(record_id)
        if not isinstance(record, kind):
            raise KeyError(record_id)
        return record

    def every(self, kind: type[R]) -> Iterator[R]:
        """The records of one type that count, in order."""
        query = "SELECT body FROM records WHERE type = ? AND id NOT IN void ORDER BY seq, id"
        return (cast(R, codec.decode(body)) for (body,) in self.db.execute(query, (kind.__name__,)))

    def void_records(self, kind: type[R]) -> Iterator[R]:
        """The records of one type that do not count, such as a settlement whose place another has taken."""
        query = "SELECT body FROM void CROSS JOIN records USING (id) WHERE type = ? ORDER BY seq, id"
        return (cast(R, codec.decode(body)) for (body,) in self.db.execute(query, (kind.__name__,)))

    def bodies(self) -> Iterator[tuple[str, bytes]]:
        """Every record's id and JSON, in order, forgotten lessons and provisional records aside."""
        condition = "(path < 'lessons' OR id NOT IN void) AND n NOT IN provisional"
        return self.db.execute(f"SELECT id, body FROM records WHERE {condition} ORDER BY seq, id")

    def leaf(self, record_id: str) -> bytes:
        (body,) = self.db.execute("SELECT body FROM records WHERE id = ?", (record_id,)).fetchone()
        return hashing.record_leaf(body)

    def leaves(self) -> dict[str, bytes]:
        """What the store's hash is made of."""
        leaves = {record_id: hashing.record_leaf(body) for record_id, body in self.bodies()}
        for lesson in self.forgotten():
            leaves[lesson] = hashing.receipt_leaf(lesson)
        return leaves

    def forgotten(self) -> set[str]:
        lessons: set[str] = set()
        for forgetting in self.every(Forgetting):
            lessons.update(forgetting.lessons)
        return lessons

    def account(self, lesson: str) -> Account:
        return accrue(self.state.accounts[lesson], self.state)

    def lessons(self) -> Iterator[tuple[Lesson, Account]]:
        self._cache.folded.load_accounts()
        return ((lesson, self.account(lesson.id)) for lesson in self.every(Lesson))

    def twins(self, text: str, paths: tuple[str, ...]) -> list[Lesson]:
        """The lessons with this wording and these paths, oldest first."""
        query = "SELECT id FROM records WHERE twin = ? AND id NOT IN void ORDER BY seq, id"
        key = duplicate_key(text, paths)
        twins = []
        for (lesson_id,) in self.db.execute(query, (twin_hash(text, paths),)).fetchall():
            lesson = self.get(Lesson, lesson_id)
            if duplicate_key(lesson.text, lesson.paths) == key and same_capitals(lesson.text, text):
                twins.append(lesson)
        return twins

    def steps(self, lesson: str) -> list[Step]:
        return self._cache.folded.steps(lesson)

    def all_steps(self) -> list[Step]:
        """Every lesson's steps, in order, followed by the upkeep that each owes."""
        self._cache.folded.load_accounts()
        state = self.state
        steps = self._cache.folded.steps(None)
        for account in state.accounts.values():
            if owed := upkeep_step(account, accrue(account, state), state):
                steps.append(owed)
        return steps

    def pending(self) -> list[TicketState]:
        keys = self.db.execute("SELECT key FROM tickets WHERE status = 'pending'").fetchall()
        tickets = [self.state.tickets[key] for (key,) in keys]
        return sorted(tickets, key=lambda ticket: (ticket.seq, ticket.id))

    def resurrected(self) -> list[str]:
        """Forgotten lessons whose files hold text again, or for the first time, after a merge."""
        query = "SELECT records.id FROM void CROSS JOIN records USING (id) WHERE path > 'lessons'"
        return [record_id for (record_id,) in self.db.execute(query)]

    def is_void(self, record_id: str) -> bool:
        return self.db.execute("SELECT 1 FROM void WHERE id = ?", (record_id,)).fetchone() is not None

    def faults(self) -> dict[str, str]:
        """Files that should hold a record and do not, with what is wrong. Any part of the store may lack them."""
        rows = self.whole.db.execute("SELECT path, fault FROM files WHERE fault IS NOT NULL").fetchall()
        return {path: fault for path, fault in rows if not self.whole.is_void(codec.id_of(path))}

    def format(self) -> int:
        """The highest format that a record has."""
        query = "SELECT coalesce(max(format), ?) FROM records WHERE n NOT IN provisional"
        return int(self.db.execute(query, (FORMAT,)).fetchone()[0])

    def newer(self) -> list[str]:
        """The files from a newer release, which are read in part or not at all."""
        query = "SELECT path FROM records WHERE (type = 'Newer' OR format > ?) AND id NOT IN void"
        return sorted(path for (path,) in self.db.execute(query, (NEWEST_FORMAT,)))

    def require_readable_format(self) -> None:
        """Raise if a record has a newer format than this release reads, before deciding for the whole team.

        An older reader may ignore what carries a format that it knows.
        """
        if self.format() > NEWEST_FORMAT:
            raise codec.NewerFormat("A record in this store", self.format())

    def lesson_id(self, prefix: str) -> str:
        try:
            return self._resolve("accounts", "lesson", prefix, "list --all")
        except Missing:
            start = prefix.strip().lower()
            served: set[str] = set()
            for ticket in self.state.tickets.values():
                served.update(ticket.ranks, ticket.briefed)
            if not start or not any(lesson.startswith(start) for lesson in served - self.forgotten()):
                raise
        raise Missing(
            f"Lesson {short(start)} was served, but has no record here. That happens when a rule was new, and no "
            "tick had recorded it. Its ticket settles without it, and `darwin-memo list` has the rules as they are now."
        )

    def ticket(self, prefix: str) -> TicketState:
        return self.state.tickets[self._resolve("tickets", "ticket", prefix, "task list --all")]

    def _resolve(self, table: str, noun: str, prefix: str, list_command: str) -> str:
        """The one id in the table that begins with `prefix`."""
        start = prefix.strip().lower()
        query = f"SELECT key FROM {table} WHERE key >= ? AND key < ? LIMIT 6"
        ids: list[str] = []
        if start.isascii() and start.isalnum():
            ids = [key for (key,) in self.db.execute(query, (start, f"{start}~"))]
        if not ids:
            raise Missing(f"No {noun} has the id {prefix[:40]!r}. See `darwin-memo {list_command}`.")
        if len(ids) > 1:
            examples = ", ".join(short(key) for key in ids[:5])
            if len(ids) > 5:
                examples += ", ..."
            raise MemoError(f"The id {prefix!r} is ambiguous: it begins the {noun}s {examples}. Give more of it.")
        return ids[0]
