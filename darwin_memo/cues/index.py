"""What can bring up a lesson, and the index that finds the active lessons by it.

A lesson is brought up by the names that it quotes, the files that it cites, its paths and its patterns. A name counts
for more in code than in prose, so files are told apart by type here too.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, cast

from msgspec import Struct

from darwin_memo.base.globs import fixed_part
from darwin_memo.ledger.records import Id, Lesson, cues_of
from darwin_memo.store import codec
from darwin_memo.store.transaction import Transaction

# A record's number `n` is never used again, so rows are only added. Those of a record that went match nothing.
# The table `cued` says up to which record the lessons have been indexed.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS cues (sort TEXT, key TEXT, n INTEGER, PRIMARY KEY (sort, key, n)) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS cued (n INTEGER PRIMARY KEY)",
)
_JOIN_ACTIVE = "CROSS JOIN records USING (n) CROSS JOIN accounts ON accounts.key = records.id AND status = 'active'"

_CODE_BLOCK = re.compile(r"^\s*(```|~~~).*?(?:^\s*\1|\Z)", re.DOTALL | re.MULTILINE)
_CODE_SPAN = re.compile(r"`([^`\n]+)`")
_LINK = re.compile(r"\w+://\S+")
_FILE = re.compile(r"(?<![\w./:@*-])(?:\./)?((?:[\w.-]+/)*\w[\w-]*(?:\.[\w-]+)*\.[A-Za-z]\w{0,5})(?![\w/(]|\.\w)")
_PATH = re.compile(r"[\w.*{}-]*/[\w./*{}-]*|[\w-]+\.(?:py|pyi|md|rst|toml|ya?ml|json|cfg|ini|txt|lock|[jt]sx?|sh)\b")
_WORD = re.compile(r"[A-Za-z_]\w{2,79}", re.ASCII)
_COMPOUND = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}")
_CALL = re.compile(r"([A-Za-z_]\w{3,79})\(", re.ASCII)

_PROSE_ENDINGS = (".md", ".mdx", ".mdc", ".rst", ".txt", ".adoc", "")
_DATA_ENDINGS = (
    ".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".xml", ".html", ".css", ".csv", ".svg", ".po",
)  # fmt: skip
_GENERATED_ENDINGS = (".png", ".jpg", ".gif", ".ambr", ".snap")
_LOCK_FILE = re.compile(r"[.-]lock(\.|$)")

Cue = Literal["brief", "path", "words", "code", "finding", "command", "error", "correction"]


class Candidate(Struct, frozen=True):
    """A lesson that something has brought up, before the policy decides whether it is served.

    `why` says in words what brought it, and `relevance` how well it fits a prompt or query. With a `reminder`, it is
    worth saying even to a model that has had the lesson: once for each such key.
    """

    lesson: Id
    cue: Cue
    why: str | None = None
    reminder: str | None = None
    relevance: float | None = None


class CueIndex:
    """Finds the active lessons by their cues. Opening it indexes the lessons that are new to the store's cache."""

    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self._db = tx.db
        for statement in _SCHEMA:
            self._db.execute(statement)
        query = "SELECT n, body FROM records WHERE type = 'Lesson' AND n > (SELECT coalesce(max(n), 0) FROM cued)"
        if new_bodies := dict(self._db.execute(query)):
            self._db.executemany("INSERT OR IGNORE INTO cues VALUES (?, ?, ?)", _index_rows(new_bodies))
            self._db.execute("INSERT INTO cued VALUES (?)", (max(new_bodies),))

    def paths(self, lesson: Lesson) -> tuple[str, ...]:
        """The lesson's paths under today's names."""
        return self.tx.state.paths(lesson.id, lesson.paths)

    def quoting(self, names: Collection[str]) -> list[tuple[str, Lesson]]:
        """Each of the names with each lesson that quotes it."""
        return self._find("name", names)

    def citing(self, path: str) -> list[Lesson]:
        """The lessons whose text names the file, with any number of its folders."""
        parts = path.split("/")
        spellings = ["/".join(parts[start:]) for start in range(len(parts))]
        return [lesson for _, lesson in self._find("file", spellings)]

    def near(self, path: str) -> list[Lesson]:
        """The lessons with a path that may cover the file, or that has been renamed."""
        parts = path.split("/")
        prefixes = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
        lessons = {lesson.id: lesson for _, lesson in self._find("place", [".", *prefixes])}
        for lesson in self._with_renamed_paths():
            lessons[lesson.id] = lesson
        return list(lessons.values())

    def lessons_with(self, *cues: str) -> list[Lesson]:
        """The lessons that have any of these lists of patterns, such as "forbid"."""
        lessons = {lesson.id: lesson for _, lesson in self._find("pattern", cues)}
        return list(lessons.values())

    def has_lesson_with(self, cue: str) -> bool:
        """Whether any lesson has this list of patterns."""
        query = f"SELECT 1 FROM cues {_JOIN_ACTIVE} WHERE sort = 'pattern' AND cues.key = ?"
        return self._db.execute(query, (cue,)).fetchone() is not None

    def places(self) -> list[str]:
        """Each folder or file that a lesson's path begins with."""
        places = set(self._keys("place"))
        for lesson in self._with_renamed_paths():
            for path in self.paths(lesson):
                places.add(fixed_part(path).strip("/"))
        return sorted(places)

    def files(self) -> list[str]:
        """Each file that a lesson's text names."""
        return self._keys("file")

    def _find(self, sort: str, keys: Collection[str]) -> list[tuple[str, Lesson]]:
        query = (
            "SELECT cues.key, records.body FROM json_each(?) CROSS JOIN cues ON sort = ? AND cues.key = value"
            f" {_JOIN_ACTIVE} ORDER BY records.seq, records.id, cues.key"
        )
        rows = self._db.execute(query, (json.dumps(list(keys)), sort))
        return [(key, cast(Lesson, codec.decode(body))) for key, body in rows]

    def _keys(self, sort: str) -> list[str]:
        query = f"SELECT DISTINCT cues.key FROM cues {_JOIN_ACTIVE} WHERE sort = ?"
        return [key for (key,) in self._db.execute(query, (sort,))]

    def _with_renamed_paths(self) -> list[Lesson]:
        state = self.tx.state
        lessons = []
        for citation in state.cited.values():
            if citation.moved and state.accounts[citation.lesson].status == "active":
                lessons.append(self.tx.get(Lesson, citation.lesson))
        return lessons


def _index_rows(bodies: dict[int, bytes]) -> Iterator[tuple[str, str, int]]:
    """The rows of the table `cues` for these lessons, which are given as JSON by their records' numbers."""
    for number, body in bodies.items():
        lesson = cast(Lesson, codec.decode(body))
        for name in quoted_names(lesson.text):
            yield "name", name, number
        for path in cited_files(lesson.text):
            yield "file", path, number
        for path in lesson.paths:
            yield "place", fixed_part(path.removeprefix("./")).strip("/"), number
        for cue in cues_of(lesson):
            yield "pattern", cue, number


def quoted_names(text: str) -> set[str]:
    """The identifiers that a text has in backticks, and those without backticks that can only be code.

    A block of code is left out, since it is only an example.
    """
    text = _without_blocks_and_links(text)
    spans = [_PATH.sub(" ", span) for span in _CODE_SPAN.findall(text)]
    prose = _PATH.sub(" ", _CODE_SPAN.sub(" ", text))
    names = set(_CALL.findall(prose))
    for span in spans:
        names.update(_CALL.findall(span))
        if _WORD.fullmatch(span) and len(span) > 3:
            names.add(span)
        for word in _WORD.findall(span):
            if is_compound(word):
                names.add(word)
    for word in _WORD.findall(prose):
        # A writer who uses backticks has left `GitHub` without them because it is no identifier.
        if is_compound(word) and ("_" in word or not spans):
            names.add(word)
    return names


def marked_as_code(text: str) -> set[str]:
    """The compound names that have backticks to themselves. Unlike `quoted`, it never takes GitHub in a sentence."""
    single_words = [f"`{span}`" for span in _code_spans(text) if " " not in span]
    return {name for name in quoted_names(" ".join(single_words)) if is_compound(name)}


def called_functions(text: str) -> set[str]:
    """The functions that a text names in backticks, such as `settle()`."""
    names = set()
    for span in _code_spans(text):
        names.update(_CALL.findall(span))
    return names


def cited_files(text: str) -> set[str]:
    """What looks like a file's path or name. Most words of the form `a.b` are none, and simply match no file."""
    return set(_FILE.findall(_without_blocks_and_links(text)))


def _without_blocks_and_links(text: str) -> str:
    return _LINK.sub(" ", _CODE_BLOCK.sub(" ", text))


def _code_spans(text: str) -> list[str]:
    return _CODE_SPAN.findall(_CODE_BLOCK.sub(" ", text))


def identifiers(lines: Iterable[str]) -> set[str]:
    return set(_WORD.findall("\n".join(lines)))


def is_compound(name: str) -> bool:
    """Whether it joins several words, as no word of prose does: `max_retries`, `RunContext`, `getUser`."""
    return _COMPOUND.search(name) is not None


def file_ending(path: str) -> str:
    return os.path.splitext(path)[1]


def is_prose(path: str) -> bool:
    return file_ending(path) in _PROSE_ENDINGS and not path.endswith(("Makefile", "Dockerfile", "justfile"))


def is_generated(path: str) -> bool:
    return file_ending(path) in _GENERATED_ENDINGS or _LOCK_FILE.search(os.path.basename(path)) is not None


def is_code(path: str) -> bool:
    return file_ending(path) not in _PROSE_ENDINGS + _DATA_ENDINGS and not is_generated(path)
