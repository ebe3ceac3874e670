"""The lessons' place in the word index, kept level with the store's cache."""

import json
import sqlite3
from collections import Counter
from typing import cast

from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import indexed_text
from darwin_memo.search.terms import terms
from darwin_memo.search.words import WordIndex
from darwin_memo.store import codec
from darwin_memo.store.transaction import Transaction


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
