"""Matches lessons' patterns against the lines that a change adds, and reads the excuses that their author gave."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from msgspec import Struct

from darwin_memo.base.globs import matcher
from darwin_memo.base.patterns import matching_lines, patterns_that_may_match
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.cues.changes import ChangedFile
from darwin_memo.ledger.records import Check, Lesson
from darwin_memo.ledger.state import LessonWithPast
from darwin_memo.lessons.lineage import RULE_FILE

EXCUSE = "darwin-memo: allow"
_EXCUSE_WITH_REASON = re.compile(rf"{EXCUSE}\b\W*(\w.*?)\s*(?:\*/|-->|#\}}|%\}})?\s*$")
_ID_AND_REASON = re.compile(r"([0-9a-f]{4,16})\b\W+(\w.*)")
# Unlike a shorter prefix, this cannot be mistaken for a word.
_LONG_ID = re.compile(r"[0-9a-f]{8,16}\b")
_COMMENT_STARTS = ("#", "//", "/*", "<!--", "--", ";", "{#", "{/*", "..", "%")

# A file, and the number of a line that it adds.
_Line = tuple[ChangedFile, int]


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

    @property
    def is_obligation(self) -> bool:
        """Whether the change lacks something, as opposed to having a line that is wrong."""
        return self.check in ("needs", "needs_run")

    def where(self) -> str:
        place = self.path
        if self.line is not None:
            place += f":{self.line}"
        if self.cell:
            place += f" ({self.cell})"
        return place


@lru_cache(maxsize=4096)
def lesson_path_test(paths: tuple[str, ...]) -> Callable[[str], bool]:
    """A test of whether a lesson with these paths is about a file. Without paths, it is about all but rule files."""
    is_covered = matcher(paths) if paths else _is_no_rule_file
    return lru_cache(maxsize=8192)(is_covered)


def _is_no_rule_file(path: str) -> bool:
    return not RULE_FILE.fullmatch(path)


class AddedLines:
    """The new lines of a change. One that was removed elsewhere under the same paths has only moved, and is not new."""

    def __init__(self, files: Sequence[ChangedFile]) -> None:
        self.files = files
        # These are caches, in which a file goes by its index in `files`.
        self._texts: dict[int, bytes] = {}
        self._indexes_by_paths: dict[tuple[str, ...], list[int]] = {}
        self._has_new_line: dict[tuple[int, ...], bool] = {}

    def files_under(self, paths: tuple[str, ...]) -> list[ChangedFile]:
        """The files that these paths cover."""
        return [self.files[index] for index in self._indexes_under(paths)]

    def lessons_that_may_match(self, lessons: Sequence[Lesson]) -> list[Lesson]:
        """Leaves out the lessons whose `forbid` and `on_code` match in no file. It takes one search for them all."""
        patterns: list[str] = []
        for lesson in lessons:
            patterns += _code_patterns(lesson)
        texts = [self._text(index) for index in range(len(self.files))]
        promising = patterns_that_may_match(patterns, b"".join(texts))
        return [lesson for lesson in lessons if promising.intersection(_code_patterns(lesson))]

    def has_new_line_under(self, paths: tuple[str, ...]) -> bool:
        indexes = tuple(self._indexes_under(paths))
        if indexes not in self._has_new_line:
            self._has_new_line[indexes] = bool(indexes) and _has_new_line(self.files_under(paths))
        return self._has_new_line[indexes]

    def matching(self, lesson: Lesson, paths: tuple[str, ...], patterns: Sequence[str]) -> list[_Line]:
        """Each new line under the paths that one of the patterns matches."""
        if not patterns:
            return []
        lines: list[_Line] = []
        for index in self._indexes_under(paths):
            file = self.files[index]
            if not file.added or file.path == lesson.source:  # A rule may quote what it forbids.
                continue
            rows: set[int] = set()
            for pattern in patterns:
                rows.update(matching_lines(pattern, self._text(index)))
            if rows:
                line_numbers = list(file.added)
                for row in sorted(rows):
                    lines.append((file, line_numbers[row]))
        if not lines:
            return []
        return _without_moved(lines, self._possible_sources(paths))

    def matches(self, lesson: Lesson, paths: tuple[str, ...], patterns: Sequence[str]) -> Iterator[Finding]:
        """A finding for each line of `matching`."""
        for file, number in self.matching(lesson, paths, patterns):
            place = file.place(number)
            yield Finding(
                lesson=lesson.id,
                path=printable(file.path),
                line=place.line,
                cell=place.cell,
                code=_for_display(file.added[number]),
                text=lesson.text,
                excuse=_excuse_of_line(lesson, file, number),
            )

    def excuse(self, lesson: Lesson, messages: Iterable[str]) -> str | None:
        """The reason for leaving a lesson's obligation open, from any new line or from a commit message."""
        lines = list(self._lines_with_excuse)
        for message in messages:
            if EXCUSE in message:
                lines += message.split("\n")
        for line in lines:
            if match := _ID_AND_REASON.match(_reason_in(line)):
                prefix, reason = match.groups()
                if _is_id_of(prefix, lesson):
                    return _for_display(reason)
        return None

    @cached_property
    def _lines_with_excuse(self) -> list[str]:
        lines = []
        for index, file in enumerate(self.files):
            if EXCUSE.encode() not in self._text(index):
                continue
            for number, line in file.added.items():
                if EXCUSE in line:
                    lines.append((file, number))
        return [file.added[number] for file, number in _without_moved(lines, self.files)]

    def _possible_sources(self, paths: tuple[str, ...]) -> list[ChangedFile]:
        """The files under these paths that a line may have moved from."""
        sources = self.files_under(paths)
        if read_whole_change := self.files[0].whole_change:
            already_read = {file.path for file in sources}
            for file in read_whole_change():
                if file.path not in already_read and lesson_path_test(paths)(file.path):
                    sources.append(file)
        return sources

    def _indexes_under(self, paths: tuple[str, ...]) -> list[int]:
        if paths not in self._indexes_by_paths:
            is_covered = lesson_path_test(paths)
            self._indexes_by_paths[paths] = [index for index, file in enumerate(self.files) if is_covered(file.path)]
        return self._indexes_by_paths[paths]

    def _text(self, index: int) -> bytes:
        """A file's added lines in one text, so that each pattern needs one search."""
        if index not in self._texts:
            lines = self.files[index].added.values()
            text = "\n".join([*lines, ""])
            if text.count("\n") > len(lines):  # A line break within a line would shift the rows after it.
                text = "".join(line.replace("\n", " ") + "\n" for line in lines)
            self._texts[index] = text.encode(errors="replace")
        return self._texts[index]


def _code_patterns(lesson: Lesson) -> tuple[str, ...]:
    return (lesson.forbid or ()) + (lesson.on_code or ())


def _has_new_line(files: list[ChangedFile]) -> bool:
    """Whether the files add a line that has not moved. The quicker tests come first."""
    growth = sum(len(file.added) - len(file.removed) for file in files)
    if growth > 0:
        return True
    removed = set()
    for file in files:
        for line in file.removed:
            removed.add(line.strip())
    added = []
    for file in files:
        for number, line in file.added.items():
            if line.strip() not in removed:
                return True
            added.append((file, number))
    return bool(_without_moved(added, files))


def _without_moved(lines: list[_Line], sources: Sequence[ChangedFile]) -> list[_Line]:
    """Leaves out the added lines that were removed from `sources`.

    Each removed line accounts for one added line, so a copy is new. It goes first to one in its own file.
    """
    if not lines:
        return []
    removals = _count_removals(lines, sources)
    not_from_own_file = []
    for file, number in lines:
        removals_by_path = removals[file.added[number].strip()]
        if removals_by_path[file.path]:
            removals_by_path[file.path] -= 1
        else:
            not_from_own_file.append((file, number))
    removals_left = {code: by_path.total() for code, by_path in removals.items()}
    new = []
    for file, number in not_from_own_file:
        code = file.added[number].strip()
        if removals_left[code]:
            removals_left[code] -= 1
        else:
            new.append((file, number))
    return new


def _count_removals(lines: list[_Line], sources: Sequence[ChangedFile]) -> defaultdict[str, Counter[str]]:
    """For the code of each of these lines, how often each path of `sources` removes it."""
    wanted = {file.added[number].strip() for file, number in lines}
    removals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for source in sources:
        for line in source.removed:
            code = line.strip()
            if code in wanted:
                removals[code][source.path] += 1
    return removals


@lru_cache(maxsize=1024)
def _for_display(line: str) -> str:
    return printable(one_line(mask(line[:1000]), 160))


def _excuse_of_line(lesson: Lesson, file: ChangedFile, number: int) -> str | None:
    """The reason given on the line itself, or in a comment of its own just above, unless it names another lesson."""
    lines = [file.added[number]]
    above = file.added.get(number - 1, "").strip()
    if above.startswith(_COMMENT_STARTS):
        lines.append(above)
    for line in lines:
        if reason := _reason_in(line):
            match = _ID_AND_REASON.match(reason)
            if match and _is_id_of(match[1], lesson):
                return _for_display(match[2])
            if not _LONG_ID.match(reason):
                return _for_display(reason)
    return None


def _is_id_of(prefix: str, lesson: Lesson) -> bool:
    """Whether it begins any id that the lesson has had. A lesson can be reworded or merged while a change waits."""
    ids = [lesson.id, lesson.replaces or ""]
    if isinstance(lesson, LessonWithPast):
        ids += lesson.former_ids
    return any(lesson_id.startswith(prefix) for lesson_id in ids)


def _reason_in(line: str) -> str:
    """What follows `EXCUSE` in the line. It is empty if the line has no excuse."""
    start = line.find(EXCUSE)
    if start < 0:
        return ""
    match = _EXCUSE_WITH_REASON.match(line[start : start + 300])
    return match[1] if match else ""
