"""Finds the active lessons by the names that they quote, the places that they are about, and their patterns."""

import json
from collections.abc import Collection
from typing import cast

from msgspec.structs import replace

from darwin_memo.base.globs import fixed_part
from darwin_memo.cues.names import cited_files, quoted
from darwin_memo.ledger.records import Lesson, cues_of
from darwin_memo.store import codec
from darwin_memo.store.transaction import Transaction

# A record's number is never used again, so rows are only added. Those of a record that went lead nowhere.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS cues (sort TEXT, key TEXT, n INTEGER, PRIMARY KEY (sort, key, n)) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS cued (n INTEGER PRIMARY KEY)",
)
_ACTIVE = "CROSS JOIN records USING (n) CROSS JOIN accounts ON accounts.key = records.id AND status = 'active'"


class CueIndex:
    def __init__(self, tx: Transaction) -> None:
        self.tx, self._db = tx, tx.db
        for statement in _SCHEMA:
            self._db.execute(statement)
        query = "SELECT n, body FROM records WHERE type = 'Lesson' AND n > (SELECT coalesce(max(n), 0) FROM cued)"
        if new := self._db.execute(query).fetchall():
            rows = ((*key, n) for n, body in new for key in _keys(cast(Lesson, codec.decode(body))))
            self._db.executemany("INSERT OR IGNORE INTO cues VALUES (?, ?, ?)", rows)
            self._db.execute("INSERT INTO cued VALUES (?)", (max(n for n, _ in new),))

    def paths(self, lesson: Lesson) -> tuple[str, ...]:
        return self.tx.state.paths(lesson.id, lesson.paths)

    def scoped(self, lesson: Lesson) -> Lesson:
        """With its paths under today's names."""
        return replace(lesson, paths=self.paths(lesson))

    def quoting(self, names: Collection[str]) -> list[tuple[str, Lesson]]:
        return self._find("name", names)

    def citing(self, path: str) -> list[Lesson]:
        """Those whose text names the file, with as many of its folders as they like."""
        parts = path.split("/")
        return [lesson for _, lesson in self._find("file", ["/".join(parts[start:]) for start in range(len(parts))])]

    def near(self, path: str) -> list[Lesson]:
        """Those with a path that may cover the file, or that has been renamed."""
        parts = path.split("/")
        places = [".", *("/".join(parts[: depth + 1]) for depth in range(len(parts)))]
        found = {lesson.id: lesson for _, lesson in self._find("place", places)}
        return list((found | {lesson.id: lesson for lesson in self._moved()}).values())

    def having(self, *cues: str) -> list[Lesson]:
        return list({lesson.id: lesson for _, lesson in self._find("pattern", cues)}.values())

    def has(self, cue: str) -> bool:
        query = f"SELECT 1 FROM cues {_ACTIVE} WHERE sort = 'pattern' AND cues.key = ?"
        return self._db.execute(query, (cue,)).fetchone() is not None

    def places(self) -> list[str]:
        """Each folder or file that a lesson's path begins with."""
        moved = (fixed_part(path).strip("/") for lesson in self._moved() for path in self.paths(lesson))
        return sorted({*self._all("place"), *moved})

    def files(self) -> list[str]:
        return self._all("file")

    def _all(self, sort: str) -> list[str]:
        query = f"SELECT DISTINCT cues.key FROM cues {_ACTIVE} WHERE sort = ?"
        return [key for (key,) in self._db.execute(query, (sort,))]

    def _moved(self) -> list[Lesson]:
        state = self.tx.state
        moved = (each.lesson for each in state.cited.values() if each.moved)
        return [self.tx.get(Lesson, each) for each in moved if state.accounts[each].status == "active"]

    def _find(self, sort: str, keys: Collection[str]) -> list[tuple[str, Lesson]]:
        query = (
            "SELECT cues.key, records.body FROM json_each(?) CROSS JOIN cues ON sort = ? AND cues.key = value"
            f" {_ACTIVE} ORDER BY records.seq, records.id, cues.key"
        )
        rows = self._db.execute(query, (json.dumps(list(keys)), sort))
        return [(key, cast(Lesson, codec.decode(body))) for key, body in rows]


def _keys(lesson: Lesson) -> list[tuple[str, str]]:
    return [
        *(("name", name) for name in quoted(lesson.text)),
        *(("file", path) for path in cited_files(lesson.text)),
        *(("place", fixed_part(path.removeprefix("./")).strip("/")) for path in lesson.paths),
        *(("pattern", cue) for cue in cues_of(lesson)),
    ]
