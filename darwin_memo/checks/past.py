"""Tries lessons' cues against past commits, so that a person can see what a cue would do."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from darwin_memo.cues.changes import Commit
from darwin_memo.cues.lines import AddedLines
from darwin_memo.cues.meeting import speaks_of
from darwin_memo.cues.names import identifiers, quoted
from darwin_memo.cues.rarity import Rarity
from darwin_memo.ledger.records import Lesson, short

COMMITS = 100
_SAMPLES = 3


class Sample(Struct, frozen=True):
    commit: str
    path: str
    line: int | None
    code: str


class Hits(Struct, kw_only=True):
    """Of `commits`, a name or a pattern `met` some. `forbid` had `findings` lines in `faulted` of them."""

    commits: int = 0
    met: int = 0
    faulted: int = 0
    findings: int = 0
    samples: list[Sample] = []


def hits(lessons: Sequence[Lesson], commits: Iterable[Commit], rarity: Rarity | None = None) -> dict[str, Hits]:
    """By id. Names count only if there is a `rarity` to judge them. Commands and errors leave no trace in git."""
    found = {lesson.id: Hits() for lesson in lessons}
    names = {lesson.id: quoted(lesson.text) if rarity else set() for lesson in lessons}
    wanted = set().union(*names.values())
    for commit in commits:
        lines = AddedLines(commit.files)
        rare = [
            (file, rarity.rare(held, file.path))
            for file in commit.files
            if rarity and (held := wanted & identifiers((*file.added.values(), *file.removed)))
        ]
        for lesson in lessons:
            forbidden = list(lines.matches(lesson, lesson.paths, lesson.forbid or ()))
            shown = forbidden if lesson.forbid else list(lines.matches(lesson, lesson.paths, lesson.on_code or ()))
            named = (
                speaks_of(name, lesson, lesson.paths, file) for file, held in rare for name in held & names[lesson.id]
            )
            each = found[lesson.id]
            each.commits += 1
            each.met += bool(shown or any(lines.matches(lesson, lesson.paths, lesson.on_code or ())) or any(named))
            each.faulted += bool(forbidden)
            each.findings += len(forbidden)
            if shown and len(each.samples) < _SAMPLES:
                each.samples.append(Sample(short(commit.id), shown[0].path, shown[0].line, shown[0].code))
    return found
