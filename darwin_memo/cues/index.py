"""Finds the active lessons by the names that they quote, the places that they are about, and their patterns."""

import json
import os
import re
from collections.abc import Collection, Iterable
from typing import Literal, cast

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.globs import fixed_part
from darwin_memo.ledger.records import Id, Lesson, cues_of
from darwin_memo.store import codec
from darwin_memo.store.transaction import Transaction

# JOINED names:
# The identifiers and files that a lesson speaks of, and the identifiers in code.

_BLOCK = re.compile(r"^\s*(```|~~~).*?(?:^\s*\1|\Z)", re.DOTALL | re.MULTILINE)
_LINK = re.compile(r"\w+://\S+")
_FILE = re.compile(r"(?<![\w./:@*-])(?:\./)?((?:[\w.-]+/)*\w[\w-]*(?:\.[\w-]+)*\.[A-Za-z]\w{0,5})(?![\w/(]|\.\w)")
_PATH = re.compile(r"[\w.*{}-]*/[\w./*{}-]*|[\w-]+\.(?:py|pyi|md|rst|toml|ya?ml|json|cfg|ini|txt|lock|[jt]sx?|sh)\b")
_SPAN = re.compile(r"`([^`\n]+)`")
_WORD = re.compile(r"[A-Za-z_]\w{2,79}", re.ASCII)
# It has two words, as no word of prose does: `max_retries`, `RunContext`, `getUser`.
_COMPOUND = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}")
_CALL = re.compile(r"([A-Za-z_]\w{3,79})\(", re.ASCII)


def quoted(text: str) -> set[str]:
    """What it has in backticks, and what can only be code without them. A block of code is only an example.

    A writer who uses backticks has left `GitHub` without them because it is no identifier.
    """
    prose = _LINK.sub(" ", _BLOCK.sub(" ", text))
    spans = [_PATH.sub(" ", span) for span in _SPAN.findall(prose)]
    prose = _PATH.sub(" ", _SPAN.sub(" ", prose))
    names = {word for span in spans for word in _WORD.findall(span) if _COMPOUND.search(word)}
    names |= {span for span in spans if _WORD.fullmatch(span) and len(span) > 3}
    names |= {word for word in _WORD.findall(prose) if _COMPOUND.search(word) and ("_" in word or not spans)}
    return names | {name for span in (*spans, prose) for name in _CALL.findall(span)}


def marked_as_code(text: str) -> set[str]:
    """The names of two words or more that have backticks to themselves. In a sentence, `GitHub` would count."""
    spans = (f"`{span}`" for span in _SPAN.findall(_BLOCK.sub(" ", text)) if " " not in span)
    return set(filter(is_compound, quoted(" ".join(spans))))


def called(text: str) -> set[str]:
    """The functions that it names in backticks, such as `settle()`."""
    return {name for span in _SPAN.findall(_BLOCK.sub(" ", text)) for name in _CALL.findall(span)}


def is_compound(name: str) -> bool:
    return _COMPOUND.search(name) is not None


def cited_files(text: str) -> set[str]:
    """What looks like a file's path or name. Most of `a.b` is not, and meets no file."""
    return set(_FILE.findall(_LINK.sub(" ", _BLOCK.sub(" ", text))))


def identifiers(lines: Iterable[str]) -> set[str]:
    return set(_WORD.findall("\n".join(lines)))


# JOINED index:
# Finds the active lessons by the names that they quote, the places that they are about, and their patterns.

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


# JOINED candidate:
# A lesson that something has brought up, before the policy decides whether it is served.

Cue = Literal["brief", "path", "words", "code", "finding", "command", "error", "correction"]


class Candidate(Struct, frozen=True):
    """`why` says in words what brought the lesson, and `relevance` how well it fits a prompt or query.

    With a `reminder`, it is worth saying even to a model that has had the lesson: once for each such key.
    """

    lesson: Id
    cue: Cue
    why: str | None = None
    reminder: str | None = None
    relevance: float | None = None


# JOINED file_types:
# Tells code from prose, settings and generated files, by a file's name.

_PROSE = (".md", ".mdx", ".mdc", ".rst", ".txt", ".adoc", "")
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".xml", ".html", ".css", ".csv", ".svg", ".po")
_ASSETS = (".png", ".jpg", ".gif", ".ambr", ".snap")
_LOCK = re.compile(r"[.-]lock(\.|$)")


def ending(path: str) -> str:
    return os.path.splitext(path)[1]


def is_prose(path: str) -> bool:
    return ending(path) in _PROSE and not path.endswith(("Makefile", "Dockerfile", "justfile"))


def is_generated(path: str) -> bool:
    return ending(path) in _ASSETS or _LOCK.search(os.path.basename(path)) is not None


def is_code(path: str) -> bool:
    return ending(path) not in (*_PROSE, *_DATA) and not is_generated(path)
