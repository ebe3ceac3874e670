"""Search by words: FTS5 finds the candidates, and BM25 scores them, in units of one rare word."""

import json
import math
import os
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import cast

import msgspec

from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import indexed_text, text_key
from darwin_memo.search.terms import ROUTINE_TERMS, terms
from darwin_memo.store import codec
from darwin_memo.store.transaction import Transaction

# JOINED words:
# Search by words: FTS5 finds the candidates, and BM25 scores them, in units of one rare word.

_SCHEMA = (
    """CREATE VIRTUAL TABLE words USING fts5(terms, tokenize="ascii tokenchars '_'")""",
    "CREATE VIRTUAL TABLE vocabulary USING fts5vocab(words, row)",
    "CREATE TABLE texts (n INTEGER PRIMARY KEY, key INTEGER, length INTEGER, name TEXT)",
    "CREATE TABLE extent (texts INTEGER, length INTEGER, edition BLOB)",
)
# Length counts less than in the textbook BM25, which favours fragments over the texts that answer.
_K1, _B = 0.9, 0.4
_ROUTINE_WEIGHT = 0.3
# Imagined texts that hold none of the terms. Without them no word is rare in a store of five.
_PRIOR_TEXTS = 10
# Candidates come from the rarest terms, until these have occurred in this many texts.
_POSTINGS = 20_000
_TERMS = 300
_ROUND, _SMALL = 120, 1000


class WordIndex:
    """Texts are numbered by the caller. `version` changes whenever they do."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'extent'").fetchone():
            for statement in _SCHEMA:
                db.execute(statement)
        self.size: int
        self._length: int
        self.version: bytes
        self.size, self._length, self.version = db.execute("SELECT * FROM extent").fetchone() or (0, 0, b"")
        self._counts: dict[str, int] = {}
        # Of the candidates so far.
        self.names: dict[int, str] = {}

    def update(self, changes: Iterable[tuple[int, str, str | None]]) -> None:
        """Each change is a number, a name that orders ties, and the text; None takes the text out."""
        db = self._db
        for n, name, text in changes:
            if old := db.execute("SELECT length FROM texts WHERE n = ?", (n,)).fetchone():
                db.execute("DELETE FROM words WHERE rowid = ?", (n,))
                db.execute("DELETE FROM texts WHERE n = ?", (n,))
                self.size, self._length = self.size - 1, self._length - old[0]
            if text is not None:
                found = terms(text)
                db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (n, " ".join(found)))
                db.execute("INSERT INTO texts VALUES (?, ?, ?, ?)", (n, text_key(text), len(found), name))
                self.size, self._length = self.size + 1, self._length + len(found)
        self.version = os.urandom(8)
        self._counts.clear()
        db.execute("DELETE FROM extent")
        db.execute("INSERT INTO extent VALUES (?, ?, ?)", (self.size, self._length, self.version))

    def compact(self) -> None:
        """FTS5 keeps the terms of a deleted text until its segments are merged."""
        self._db.execute("INSERT INTO words (words) VALUES ('optimize')")

    def keyed(self) -> list[tuple[int, int]]:
        return self._db.execute("SELECT n, key FROM texts ORDER BY name").fetchall()

    def holding(self, keys: Collection[int]) -> set[int]:
        query = f"SELECT key FROM texts WHERE key IN ({', '.join('?' * len(keys))})"
        return {key for (key,) in self._db.execute(query, tuple(keys))}

    def count(self, term: str) -> int:
        if term not in self._counts:
            row = self._db.execute("SELECT doc FROM vocabulary WHERE term = ?", (term,)).fetchone()
            self._counts[term] = row[0] if row else 0
        return self._counts[term]

    def rarity(self, term: str) -> float:
        """1 for a term that one text holds, falling to 0 for one that all hold."""
        holders, texts = max(1, self.count(term)), self.size + _PRIOR_TEXTS
        return math.log1p((texts - holders + 0.5) / (holders + 0.5)) / math.log1p((texts - 0.5) / 1.5)

    def candidates(self, wanted: Collection[str]) -> Iterator[int]:
        """The texts that hold some of the terms, likeliest first."""
        scores: dict[int, float] = {}
        postings = _POSTINGS
        for term in sorted(filter(self.count, wanted), key=lambda each: (self.count(each), each))[:_TERMS]:
            postings -= self.count(term)
            if postings < 0 and scores:
                break
            rarity, score = self.rarity(term), scores.get
            listed = self._db.execute("SELECT json_group_array(rowid) FROM words WHERE words MATCH ?", (f'"{term}"',))
            for n in msgspec.json.decode(listed.fetchone()[0]):
                scores[n] = score(n, 0.0) + rarity
        # FTS5's own ranking reads every match's length. Here only the best are read, a round at a time.
        ranked = sorted(scores.values(), reverse=True)
        above, size = math.inf, _ROUND if self.size > _SMALL else self.size
        while ranked and above > ranked[-1]:
            least = ranked[min(size, len(ranked)) - 1]
            best = msgspec.json.encode([n for n, each in scores.items() if least <= each < above]).decode()
            rows = self._db.execute(
                "SELECT n, length, name FROM texts WHERE n IN (SELECT value FROM json_each(?))", (best,)
            )
            for _, name, n in sorted(
                (-scores[n] / (1 + self._saturation(length)), name, n) for n, length, name in rows
            ):
                self.names[n] = name
                yield n
            above, size = least, 4 * size

    def _saturation(self, length: int) -> float:
        return _K1 * (1 - _B + _B * length * self.size / self._length)

    def terms_of(self, n: int) -> Counter[str]:
        return Counter(self._db.execute("SELECT c0 FROM words_content WHERE id = ?", (n,)).fetchone()[0].split())

    def weights(self, wanted: Counter[str]) -> dict[str, float]:
        return {
            term: self.rarity(term) * (1 + math.log(times)) * (_ROUTINE_WEIGHT if term in ROUTINE_TERMS else 1)
            for term, times in wanted.items()
        }

    def score(self, weights: dict[str, float], held: Counter[str]) -> float:
        shared = weights.keys() & held.keys()
        saturation = self._saturation(held.total()) if shared else 0
        return math.fsum(weights[term] * held[term] * (_K1 + 1) / (held[term] + saturation) for term in shared)


# JOINED index:
# The lessons' place in the word index, kept level with the store's cache.


class LessonIndex:
    def __init__(self, tx: Transaction) -> None:
        self._tx, self._db = tx, tx.db
        if self._build() and not tx.unwritten:  # Keep the work even if the caller goes on to fail.
            try:
                tx.db.commit()
            except sqlite3.OperationalError:  # On a full disk, it serves this call alone.
                tx.db.rollback()
                self._build()

    def _build(self) -> bool:
        """Whether there was anything to do."""
        if not self._db.in_transaction:
            self._db.execute("BEGIN")
        self.words = WordIndex(self._db)
        self._db.execute("CREATE TABLE IF NOT EXISTS scopes (paths TEXT, n INTEGER, PRIMARY KEY (paths, n))")
        self._db.execute("CREATE INDEX IF NOT EXISTS scopes_n ON scopes (n)")
        if stale := bool(self._db.execute("SELECT 1 FROM unindexed").fetchone()):
            self._refresh()
        return stale

    def _refresh(self) -> None:
        db = self._db
        rows = db.execute(
            "SELECT n, (SELECT body FROM records WHERE records.n = unindexed.n AND id NOT IN void) FROM unindexed"
        )
        changes: list[tuple[int, str, str | None]] = []
        scopes = []
        for n, body in rows:
            lesson = cast(Lesson, codec.decode(body)) if body else None
            changes.append((n, lesson.id, indexed_text(lesson)) if lesson else (n, "", None))
            if lesson and lesson.paths:
                scopes.append((json.dumps(lesson.paths), n))
        self.words.update(changes)
        db.execute("DELETE FROM scopes WHERE n IN unindexed")
        db.executemany("INSERT INTO scopes VALUES (?, ?)", scopes)
        db.execute("DELETE FROM unindexed")

    def id_of(self, n: int) -> str:
        return self.words.names.get(n) or str(
            self._db.execute("SELECT name FROM texts WHERE n = ?", (n,)).fetchone()[0]
        )

    def number(self, lesson: str) -> int | None:
        row = self._db.execute("SELECT n FROM records JOIN texts USING (n) WHERE id = ?", (lesson,)).fetchone()
        return row[0] if row else None

    def stands_for(self, n: int) -> str:
        """A merged lesson's words stay in the index, and lead to the lesson that it was merged into."""
        account = self._tx.state.accounts[self.id_of(n)]
        while account.status == "merged" and account.successor:
            account = self._tx.state.accounts[account.successor]
        return account.id

    def leads_to(self, lesson: str) -> str | None:
        """The lesson that a search for this one's own words finds in its place."""
        n = self.number(lesson)
        indexed = n is not None and self.words.terms_of(n) == Counter(terms(self.text(n)))
        return self.stands_for(n) if n is not None and indexed else None

    def lesson(self, n: int) -> Lesson:
        return self._tx.get(Lesson, self.id_of(n))

    def text(self, n: int) -> str:
        return indexed_text(self.lesson(n))

    def has_scopes(self) -> bool:
        return self._db.execute("SELECT 1 FROM scopes").fetchone() is not None

    def scopes(self) -> list[list[str]]:
        return [json.loads(paths) for (paths,) in self._db.execute("SELECT DISTINCT paths FROM scopes")]

    def with_scope(self, paths: list[str]) -> list[int]:
        query = "SELECT n FROM scopes JOIN texts USING (n) WHERE paths = ? ORDER BY name"
        return [n for (n,) in self._db.execute(query, (json.dumps(paths),))]
