"""Matches lessons' patterns against the lines that a change adds."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

from msgspec import Struct

from darwin_memo.base.globs import matcher
from darwin_memo.base.patterns import matching_lines, worth_trying
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.cues.changes import Changed
from darwin_memo.ledger.records import Check, Lesson
from darwin_memo.lessons.importers.rule_files import RULE_FILE

EXCUSE = "darwin-memo: allow"
_EXCUSED = re.compile(rf"{EXCUSE}\b\W*(\w.*?)\s*(?:\*/|-->|#\}}|%\}})?\s*$")
_COMMENT = ("#", "//", "/*", "<!--", "--", ";", "{#", "{/*", "..", "%")


class Finding(Struct, frozen=True, kw_only=True):
    """A line that a lesson forbids, or an obligation that is open. `excuse` is the reason that its author gave.

    An obligation has no `line`. Its `path` is a file that brought it about, and its `code` says what is missing.
    """

    lesson: str
    check: Check = "forbid"
    path: str
    line: int | None
    code: str
    text: str
    excuse: str | None = None

    def where(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"


@lru_cache(maxsize=4096)
def covers(paths: tuple[str, ...]) -> Callable[[str], bool]:
    """Which files a lesson with these paths is about. One without any is about all but those that state rules."""
    return matcher(paths) if paths else lambda path: not RULE_FILE.fullmatch(path)


class AddedLines:
    """The new lines of the files in one scope stand in one text, so that each pattern needs one search."""

    def __init__(self, files: Sequence[Changed]) -> None:
        self._files = [(file, list(new)) for file in files if (new := file.new())]
        self._texts = [b"".join(_encoded(file.added[n]) for n in numbers) for file, numbers in self._files]
        self._scopes: dict[tuple[str, ...], tuple[list[int], list[int], bytes]] = {}

    def met(self, lessons: Sequence[Lesson]) -> list[Lesson]:
        """Leaves out those whose patterns match in no file, without a search for each."""
        own = [(*(lesson.forbid or ()), *(lesson.on_code or ())) for lesson in lessons]
        found = worth_trying([pattern for patterns in own for pattern in patterns], b"".join(self._texts))
        return [lesson for lesson, patterns in zip(lessons, own, strict=True) if found.intersection(patterns)]

    def adds_under(self, paths: tuple[str, ...]) -> bool:
        inside, _, _ = self._scope(paths)
        return bool(inside)

    def matches(self, lesson: Lesson, paths: tuple[str, ...], patterns: Iterable[str]) -> Iterator[Finding]:
        inside, starts, text = self._scope(paths)
        for index in sorted({index for pattern in patterns if text for index in matching_lines(pattern, text)}):
            place = bisect_right(starts, index) - 1
            file, numbers = self._files[inside[place]]
            number = numbers[index - starts[place]]
            if file.path != lesson.source:  # A rule may quote what it forbids.
                yield Finding(
                    lesson=lesson.id,
                    path=printable(file.path),
                    line=number,
                    code=_shown(file.added[number]),
                    text=lesson.text,
                    excuse=_excuse(file, number),
                )

    def _scope(self, paths: tuple[str, ...]) -> tuple[list[int], list[int], bytes]:
        if paths not in self._scopes:
            inside = [index for index, (file, _) in enumerate(self._files) if covers(paths)(file.path)]
            starts = list(accumulate((len(self._files[index][1]) for index in inside), initial=0))
            self._scopes[paths] = inside, starts, b"".join(self._texts[index] for index in inside)
        return self._scopes[paths]


def _encoded(line: str) -> bytes:
    return line.replace("\n", " ").encode(errors="replace") + b"\n"


def _shown(line: str) -> str:
    return printable(one_line(mask(line[:1000]), 160))


def _excuse(file: Changed, number: int) -> str | None:
    """On the line itself, or in a comment of its own just above."""
    above = file.added.get(number - 1, "").strip()
    for line in (file.added[number], above if above.startswith(_COMMENT) else ""):
        start = line.find(EXCUSE)
        if start >= 0 and (found := _EXCUSED.match(line[start : start + 300])):
            return _shown(found[1])
    return None
