"""Replays accepted changes through lessons' checks, comparing each draft with what was accepted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from darwin_memo.checks.accepted import AcceptedChange, Span
from darwin_memo.checks.diffs import diffs
from darwin_memo.checks.findings import Judgement, judge
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.lines import AddedLines, Finding
from darwin_memo.ledger.records import Fate, Lesson
from darwin_memo.store.folder import Store


class Result(NamedTuple):
    """`finding` is the first that was overruled or caught. `met`: the accepted change has what the lesson `needs`."""

    fate: Fate
    finding: Finding | None = None
    met: bool = False


class Replayed(NamedTuple):
    """`files` are those accepted, with their `findings`. `results` has each lesson whose check applied, by id.

    A routine change, such as a bot's or a release, has neither findings nor results.
    """

    change: AcceptedChange
    files: list[Changed]
    results: dict[str, Result]
    findings: Sequence[Finding] = ()


def replay(store: Store, lessons: Sequence[Lesson], changes: Sequence[AcceptedChange]) -> Iterator[Replayed]:
    """In the order of `changes`, without those that touch only the store, or whose files a partial clone lacks."""
    checks = [lesson for lesson in lessons if lesson.forbid or lesson.needs]
    spans = [span for change in changes for span in (change.span, _judged_draft(change, checks)) if span]
    read = diffs(store, spans)
    for change in changes:
        files = next(read)
        draft = next(read) if _judged_draft(change, checks) else None
        if files and change.is_routine:
            yield Replayed(change, files, {})
        elif files:
            final = judge(checks, files)
            yield Replayed(change, files, _results(_draft_findings(checks, draft or [], files), final), final.findings)


def _judged_draft(change: AcceptedChange, checks: Sequence[Lesson]) -> Span | None:
    return change.draft if checks and not change.is_routine else None


def _draft_findings(lessons: Sequence[Lesson], draft: list[Changed], accepted: list[Changed]) -> list[Finding]:
    """A draft that has no file in common with what was accepted is other work, from which the branch was started."""
    if draft == accepted or {file.path for file in draft}.isdisjoint(file.path for file in accepted):
        return []
    matching = {lesson.id for lesson in AddedLines(draft).met(lessons)}
    return judge([lesson for lesson in lessons if lesson.needs or lesson.id in matching], draft).findings


def _results(drafted: Sequence[Finding], final: Judgement) -> dict[str, Result]:
    """An excused finding was accepted like any other."""
    results = {lesson: Result("kept", met=lesson in final.met) for lesson in final.applied}
    for finding in reversed(drafted):
        results[finding.lesson] = Result("caught", finding, finding.lesson in final.met)
    for finding in reversed(final.findings):
        results[finding.lesson] = Result("overruled", finding)
    return results
