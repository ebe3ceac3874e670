"""Tries lessons' patterns and checks on the latest changes, so that a person can see what they would do."""

from collections.abc import Sequence

from msgspec import Struct

from darwin_memo.checks.accepted import accepted_changes
from darwin_memo.checks.replay import Replayed, replay
from darwin_memo.cues.changes import outside
from darwin_memo.cues.lines import AddedLines
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.store.folder import Store

COMMITS = 100
_SAMPLES = 3


class Sample(Struct, frozen=True):
    """An obligation has no `line`."""

    commit: str
    path: str
    line: int | None
    code: str

    def where(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"


class Hits(Struct, kw_only=True):
    """Of the changes, which `commits` counts, it `met` some. Its check had `findings` in `faulted` of them.

    It would also have `caught` so many drafts, which were mended before they were accepted.
    """

    commits: int = 0
    met: int = 0
    faulted: int = 0
    findings: int = 0
    caught: int = 0
    samples: list[Sample] = []


def replay_latest(store: Store, lessons: Sequence[Lesson], number: int = COMMITS) -> list[Replayed]:
    """The last changes to the project's files that lead to HEAD, newest first. Nothing is fetched."""
    if not store.git.commit("HEAD"):
        return []
    changes = accepted_changes(store, "HEAD", last=_depth(store, number), fetch=False)
    return list(replay(store, lessons, changes))[::-1][:number]


def _depth(store: Store, number: int) -> int:
    """How far back so many changes to the project reach, among those to the store or to other projects."""
    git = store.offline("Changes whose files are not here were left out.").git
    touching = git.ask("rev-list", "--first-parent", f"--max-count={number}", "HEAD", *outside(store))
    if not touching:
        return number
    return 1 + int(git.run("rev-list", "--first-parent", "--count", "HEAD", f"^{touching.split()[-1]}", "--"))


def hits(lessons: Sequence[Lesson], past: Sequence[Replayed]) -> dict[str, Hits]:
    """By id, for lessons that `past` was replayed through. Commands and errors leave no trace in git."""
    found = {lesson.id: Hits(commits=len(past)) for lesson in lessons}
    for replayed in past:
        lines = AddedLines(replayed.files)
        for lesson in lessons:
            _count(found[lesson.id], lesson, replayed, lines)
    return found


def _count(tally: Hits, lesson: Lesson, replayed: Replayed, lines: AddedLines) -> None:
    findings = [finding for finding in replayed.findings if finding.lesson == lesson.id]
    matches = list(lines.matches(lesson, lesson.paths, lesson.on_code or ()))
    result = replayed.results.get(lesson.id)
    if findings or matches or (result and (result.met or result.fate == "caught")):
        tally.met += 1
    if result and result.fate == "caught":
        tally.caught += 1
    if findings:
        tally.faulted += 1
        tally.findings += len(findings)
    shown = findings if lesson.forbid or lesson.needs else matches
    if shown and len(tally.samples) < _SAMPLES:
        tally.samples.append(Sample(short(replayed.change.span.head), shown[0].path, shown[0].line, shown[0].code))
