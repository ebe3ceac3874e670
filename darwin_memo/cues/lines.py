"""Matches lessons' patterns against the lines that a change adds."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from msgspec import Struct

from darwin_memo.base.globs import matcher
from darwin_memo.base.patterns import matching_lines, worth_trying
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.cues.changes import Changed
from darwin_memo.ledger.records import Check, Lesson
from darwin_memo.lessons.lineage import RULE_FILE

EXCUSE = "darwin-memo: allow"
_EXCUSED = re.compile(rf"{EXCUSE}\b\W*(\w.*?)\s*(?:\*/|-->|#\}}|%\}})?\s*$")
_FOR_A_LESSON = re.compile(r"([0-9a-f]{4,16})\b\W+(\w.*)")
_WHOLE_ID = re.compile(r"[0-9a-f]{8,16}\b")
_COMMENT = ("#", "//", "/*", "<!--", "--", ";", "{#", "{/*", "..", "%")


class Finding(Struct, frozen=True, kw_only=True):
    """A line that a lesson forbids, or an obligation that is open. `excuse` is the reason that its author gave.

    An obligation has no `line`. Its `path` is a file that brought it about, and its `code` says what is missing.
    In a notebook, `line` is that of the file, and `cell` says where an editor shows it.
    """

    lesson: str
    check: Check = "forbid"
    path: str
    line: int | None
    cell: str | None = None
    code: str
    text: str
    excuse: str | None = None

    def where(self) -> str:
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return f"{place} ({self.cell})" if self.cell else place


@lru_cache(maxsize=4096)
def covers(paths: tuple[str, ...]) -> Callable[[str], bool]:
    """Which files a lesson with these paths is about. One without any is about all but those that state rules."""
    return lru_cache(maxsize=8192)(matcher(paths) if paths else lambda path: not RULE_FILE.fullmatch(path))


class AddedLines:
    """The new lines of a change. One that was removed elsewhere under the same paths has only moved, and is not new."""

    def __init__(self, files: Sequence[Changed]) -> None:
        self._files = files
        self._texts: dict[int, bytes] = {}
        self._adds: dict[tuple[int, ...], bool] = {}
        self._scopes: dict[tuple[str, ...], list[int]] = {}

    def under(self, paths: tuple[str, ...]) -> list[Changed]:
        return [self._files[index] for index in self._scope(paths)]

    def met(self, lessons: Sequence[Lesson]) -> list[Lesson]:
        """Leaves out those whose patterns match in no file, without a search for each."""
        patterns = [pattern for lesson in lessons for pattern in _patterns(lesson)]
        found = worth_trying(patterns, b"".join(map(self._text, range(len(self._files)))))
        return [lesson for lesson in lessons if found.intersection(_patterns(lesson))]

    def adds_under(self, paths: tuple[str, ...]) -> bool:
        scope = tuple(self._scope(paths))
        if scope not in self._adds:
            self._adds[scope] = bool(scope) and self._adds_a_line(self.under(paths))
        return self._adds[scope]

    def _adds_a_line(self, files: list[Changed]) -> bool:
        if sum(len(file.added) - len(file.removed) for file in files) > 0:
            return True
        removed = {line.strip() for file in files for line in file.removed}
        if any(line.strip() not in removed for file in files for line in file.added.values()):
            return True
        return bool(self._new([(file, number) for file in files for number in file.added], files))

    def matching(self, lesson: Lesson, paths: tuple[str, ...], patterns: Sequence[str]) -> list[tuple[Changed, int]]:
        """Each new line under the paths that a pattern matches, by its file and number."""
        matching = []
        for index in self._scope(paths) if patterns else ():
            file = self._files[index]
            if file.added and file.path != lesson.source:  # A rule may quote what it forbids.
                rows = {row for pattern in patterns for row in matching_lines(pattern, self._text(index))}
                numbers = list(file.added) if rows else []
                matching += [(file, numbers[row]) for row in sorted(rows)]
        return self._new(matching, self._sources(paths)) if matching else []

    def matches(self, lesson: Lesson, paths: tuple[str, ...], patterns: Sequence[str]) -> Iterator[Finding]:
        for file, number in self.matching(lesson, paths, patterns):
            place = file.place(number)
            yield Finding(
                lesson=lesson.id,
                path=printable(file.path),
                line=place.line,
                cell=place.cell,
                code=_shown(file.added[number]),
                text=lesson.text,
                excuse=_excuse_of_line(lesson.id, file, number),
            )

    def excuse(self, lesson: Lesson, messages: Iterable[str] = ()) -> str | None:
        """The reason for leaving a lesson's obligation open, from any new line or from a commit message.

        It may name the version before, since a lesson can be reworded while a change waits.
        """
        names = (lesson.id, lesson.replaces or "")
        said = [line for message in messages if EXCUSE in message for line in message.split("\n")]
        for line in (*self._excusing_lines, *said):
            given = _FOR_A_LESSON.match(_reason_in(line) or "")
            if given and any(name.startswith(given[1]) for name in names):
                return _shown(given[2])
        return None

    @cached_property
    def _excusing_lines(self) -> list[str]:
        marked = []
        for index, file in enumerate(self._files):
            if EXCUSE.encode() in self._text(index):
                marked += [(file, number) for number, line in file.added.items() if EXCUSE in line]
        return [file.added[number] for file, number in self._new(marked, self._files)]

    def _new(self, lines: list[tuple[Changed, int]], sources: Sequence[Changed]) -> list[tuple[Changed, int]]:
        """Each removed line accounts for one added line, first of its own file. So a copy is new."""
        wanted = {file.added[number].strip() for file, number in lines}
        spare: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for source in sources if lines else ():
            for code in filter(wanted.__contains__, map(str.strip, source.removed)):
                spare[code][source.path] += 1
        left = []
        for file, number in lines:
            removals = spare[file.added[number].strip()]
            if removals[file.path]:
                removals[file.path] -= 1
            else:
                left.append((file, number))
        elsewhere = {code: removals.total() for code, removals in spare.items()}
        new = []
        for file, number in left:
            code = file.added[number].strip()
            elsewhere[code] -= 1
            if elsewhere[code] < 0:
                new.append((file, number))
        return new

    def _sources(self, paths: tuple[str, ...]) -> list[Changed]:
        """The files under these paths that a line may have moved from."""
        sources = self.under(paths)
        if read_all := self._files[0].whole_change:
            known = {file.path for file in sources}
            sources += [file for file in read_all() if file.path not in known and covers(paths)(file.path)]
        return sources

    def _scope(self, paths: tuple[str, ...]) -> list[int]:
        if paths not in self._scopes:
            is_covered = covers(paths)
            self._scopes[paths] = [index for index, file in enumerate(self._files) if is_covered(file.path)]
        return self._scopes[paths]

    def _text(self, index: int) -> bytes:
        """A file's added lines in one text, so that each pattern needs one search."""
        if index not in self._texts:
            lines = self._files[index].added.values()
            text = "\n".join([*lines, ""])
            if text.count("\n") > len(lines):
                text = "".join(line.replace("\n", " ") + "\n" for line in lines)
            self._texts[index] = text.encode(errors="replace")
        return self._texts[index]


def _patterns(lesson: Lesson) -> tuple[str, ...]:
    return (lesson.forbid or ()) + (lesson.on_code or ())


@lru_cache(maxsize=1024)
def _shown(line: str) -> str:
    return printable(one_line(mask(line[:1000]), 160))


def _excuse_of_line(lesson: str, file: Changed, number: int) -> str | None:
    """On the line itself, or in a comment of its own just above. One that names another lesson is not for this one."""
    above = file.added.get(number - 1, "").strip()
    for line in (file.added[number], above if above.startswith(_COMMENT) else ""):
        if reason := _reason_in(line):
            given = _FOR_A_LESSON.match(reason)
            if given and lesson.startswith(given[1]):
                return _shown(given[2])
            if not _WHOLE_ID.match(reason):
                return _shown(reason)
    return None


def _reason_in(line: str) -> str | None:
    start = line.find(EXCUSE)
    found = _EXCUSED.match(line[start : start + 300]) if start >= 0 else None
    return found[1] if found else None
