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

_SCHEMA = (
    """CREATE VIRTUAL TABLE words USING fts5(terms, tokenize="ascii tokenchars '_'")""",
    "CREATE VIRTUAL TABLE vocabulary USING fts5vocab(words, row)",
    "CREATE TABLE texts (n INTEGER PRIMARY KEY, key INTEGER, length INTEGER, name TEXT)",
    "CREATE TABLE extent (texts INTEGER, length INTEGER, edition BLOB)",
)
# Length counts less than in the textbook BM25, which favours fragments over the texts that answer.
_K1 = 0.9
_B = 0.4
_ROUTINE_WEIGHT = 0.3
# Imagined texts that hold none of the terms. Without them no word is rare in a store of five.
_PRIOR_TEXTS = 10
# Candidates come from the rarest terms, until these have occurred in this many texts.
_MAX_POSTINGS = 20_000
_MAX_TERMS = 300
# Candidates are read in rounds, of which this is the first one's size. A small index is read at once.
_FIRST_ROUND = 120
_SMALL_INDEX = 1000


class WordIndex:
    """An index of texts, which the caller numbers. `version` changes whenever they do."""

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
        # The names of the texts that `candidates` has yielded so far.
        self.names: dict[int, str] = {}

    def update(self, changes: Iterable[tuple[int, str, str | None]]) -> None:
        """Add or replace texts. A change is a number, a name that orders ties, and the text; None takes it out."""
        db = self._db
        for number, name, text in changes:
            if old := db.execute("SELECT length FROM texts WHERE n = ?", (number,)).fetchone():
                db.execute("DELETE FROM words WHERE rowid = ?", (number,))
                db.execute("DELETE FROM texts WHERE n = ?", (number,))
                self.size -= 1
                self._length -= old[0]
            if text is not None:
                text_terms = terms(text)
                db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (number, " ".join(text_terms)))
                db.execute("INSERT INTO texts VALUES (?, ?, ?, ?)", (number, text_key(text), len(text_terms), name))
                self.size += 1
                self._length += len(text_terms)
        self.version = os.urandom(8)
        self._counts.clear()
        db.execute("DELETE FROM extent")
        db.execute("INSERT INTO extent VALUES (?, ?, ?)", (self.size, self._length, self.version))

    def compact(self) -> None:
        """Merge FTS5's segments. Until then it keeps the terms of a deleted text."""
        self._db.execute("INSERT INTO words (words) VALUES ('optimize')")

    def text_keys(self) -> list[tuple[int, int]]:
        """Each text's number and its `text_key`."""
        return self._db.execute("SELECT n, key FROM texts ORDER BY name").fetchall()

    def known_keys(self, keys: Collection[int]) -> set[int]:
        query = f"SELECT key FROM texts WHERE key IN ({', '.join('?' * len(keys))})"
        return {key for (key,) in self._db.execute(query, tuple(keys))}

    def candidates(self, wanted: Collection[str]) -> Iterator[int]:
        """The texts that hold some of the terms, likeliest first.

        FTS5's own ranking reads every match's length. Here only the best are read, a round at a time.
        """
        scores = self._rough_scores(wanted)
        descending = sorted(scores.values(), reverse=True)
        round_size = _FIRST_ROUND if self.size > _SMALL_INDEX else self.size
        ceiling = math.inf
        while descending and ceiling > descending[-1]:
            floor = descending[min(round_size, len(descending)) - 1]
            numbers = [number for number, score in scores.items() if floor <= score < ceiling]
            query = "SELECT n, length, name FROM texts WHERE n IN (SELECT value FROM json_each(?))"
            ranked = []
            for number, length, name in self._db.execute(query, (msgspec.json.encode(numbers).decode(),)):
                score = scores[number] / (1 + self._saturation(length))
                ranked.append((-score, name, number))
            for _, name, number in sorted(ranked):
                self.names[number] = name
                yield number
            ceiling = floor
            round_size *= 4

    def terms_of(self, number: int) -> Counter[str]:
        (joined_terms,) = self._db.execute("SELECT c0 FROM words_content WHERE id = ?", (number,)).fetchone()
        return Counter(joined_terms.split())

    def weights(self, query_terms: Counter[str]) -> dict[str, float]:
        """How much each term of a query counts: more if it is rare or repeated, and less if it is routine."""
        weights = {}
        for term, times in query_terms.items():
            weights[term] = self._rarity(term) * (1 + math.log(times))
            if term in ROUTINE_TERMS:
                weights[term] *= _ROUTINE_WEIGHT
        return weights

    def score(self, weights: dict[str, float], counts: Counter[str]) -> float:
        """The BM25 score of a text that has these counts of terms."""
        shared = weights.keys() & counts.keys()
        if not shared:
            return 0.0
        saturation = self._saturation(counts.total())
        return math.fsum(weights[term] * counts[term] * (_K1 + 1) / (counts[term] + saturation) for term in shared)

    def _rough_scores(self, wanted: Collection[str]) -> dict[int, float]:
        """For each text that holds some of the rarest terms, the sum of their rarities."""
        known_terms = [term for term in wanted if self._texts_with(term)]
        known_terms.sort(key=lambda term: (self._texts_with(term), term))
        scores: dict[int, float] = {}
        postings = 0
        for term in known_terms[:_MAX_TERMS]:
            postings += self._texts_with(term)
            if postings > _MAX_POSTINGS and scores:
                break
            rarity = self._rarity(term)
            matches = self._db.execute("SELECT json_group_array(rowid) FROM words WHERE words MATCH ?", (f'"{term}"',))
            for number in msgspec.json.decode(matches.fetchone()[0]):
                scores[number] = scores.get(number, 0.0) + rarity
        return scores

    def _texts_with(self, term: str) -> int:
        if term not in self._counts:
            row = self._db.execute("SELECT doc FROM vocabulary WHERE term = ?", (term,)).fetchone()
            self._counts[term] = row[0] if row else 0
        return self._counts[term]

    def _rarity(self, term: str) -> float:
        """1 for a term that one text holds, falling to 0 for one that all hold."""
        holders = max(1, self._texts_with(term))
        texts = self.size + _PRIOR_TEXTS
        return math.log1p((texts - holders + 0.5) / (holders + 0.5)) / math.log1p((texts - 0.5) / 1.5)

    def _saturation(self, length: int) -> float:
        return _K1 * (1 - _B + _B * length * self.size / self._length)


class LessonIndex:
    """The word index of a store's lessons, and their paths. Opening it brings it level with the store's cache."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._db = tx.db
        if self._build() and not tx.unwritten:  # Keep the work even if the caller goes on to fail.
            try:
                tx.db.commit()
            except sqlite3.OperationalError:  # On a full disk, it serves this call alone.
                tx.db.rollback()
                self._build()

    def id_of(self, number: int) -> str:
        if name := self.words.names.get(number):
            return name
        return str(self._db.execute("SELECT name FROM texts WHERE n = ?", (number,)).fetchone()[0])

    def number(self, lesson: str) -> int | None:
        row = self._db.execute("SELECT n FROM records JOIN texts USING (n) WHERE id = ?", (lesson,)).fetchone()
        return row[0] if row else None

    def stands_for(self, number: int) -> str:
        """The lesson to which a text leads. A merged lesson's words stay in the index, and lead to its survivor."""
        account = self._tx.state.accounts[self.id_of(number)]
        while account.status == "merged" and account.successor:
            account = self._tx.state.accounts[account.successor]
        return account.id

    def leads_to(self, lesson: str) -> str | None:
        """The lesson that a search for this one's own words finds in its place."""
        number = self.number(lesson)
        if number is None or self.words.terms_of(number) != Counter(terms(self.text(number))):
            return None
        return self.stands_for(number)

    def lesson(self, number: int) -> Lesson:
        return self._tx.get(Lesson, self.id_of(number))

    def text(self, number: int) -> str:
        return indexed_text(self.lesson(number))

    def has_scopes(self) -> bool:
        return self._db.execute("SELECT 1 FROM scopes").fetchone() is not None

    def scopes(self) -> list[list[str]]:
        """Each distinct list of paths that some lesson has."""
        return [json.loads(paths) for (paths,) in self._db.execute("SELECT DISTINCT paths FROM scopes")]

    def with_scope(self, paths: list[str]) -> list[int]:
        query = "SELECT n FROM scopes JOIN texts USING (n) WHERE paths = ? ORDER BY name"
        return [number for (number,) in self._db.execute(query, (json.dumps(paths),))]

    def _build(self) -> bool:
        """Open the index and bring it up to date. Returns whether there was anything to do."""
        if not self._db.in_transaction:
            self._db.execute("BEGIN")
        self.words = WordIndex(self._db)
        self._db.execute("CREATE TABLE IF NOT EXISTS scopes (paths TEXT, n INTEGER, PRIMARY KEY (paths, n))")
        self._db.execute("CREATE INDEX IF NOT EXISTS scopes_n ON scopes (n)")
        is_stale = self._db.execute("SELECT 1 FROM unindexed").fetchone() is not None
        if is_stale:
            self._refresh()
        return is_stale

    def _refresh(self) -> None:
        db = self._db
        rows = db.execute(
            "SELECT n, (SELECT body FROM records WHERE records.n = unindexed.n AND id NOT IN void) FROM unindexed"
        )
        changes: list[tuple[int, str, str | None]] = []
        scopes = []
        for number, body in rows:
            if not body:
                changes.append((number, "", None))
                continue
            lesson = cast(Lesson, codec.decode(body))
            changes.append((number, lesson.id, indexed_text(lesson)))
            if lesson.paths:
                scopes.append((json.dumps(lesson.paths), number))
        self.words.update(changes)
        db.execute("DELETE FROM scopes WHERE n IN unindexed")
        db.executemany("INSERT INTO scopes VALUES (?, ?)", scopes)
        db.execute("DELETE FROM unindexed")
