"""Replays accepted changes through lessons' checks, comparing each draft with what was accepted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from darwin_memo.checks.accepted import DRAFT_SECONDS, AcceptedChange, Span
from darwin_memo.checks.diffs import diffs
from darwin_memo.checks.findings import Judgement, has_needed_file, judge
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.lines import AddedLines, Finding
from darwin_memo.ledger.records import Fate, Lesson
from darwin_memo.store.folder import Store


class Result(NamedTuple):
    """`finding` is the first that was overruled or caught. `met`: the accepted change has what the lesson `needs`.

    It is `excused` if each of its accepted findings had an excuse.
    """

    fate: Fate
    finding: Finding | None = None
    met: bool = False
    excused: bool = False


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
    waiting: list[Replayed] = []
    for replayed in _one_by_one(store, checks, changes):
        while waiting and not _follows_up(replayed.change, waiting[0].change):
            yield waiting.pop(0)
        waiting = [_completed_by(replayed, earlier, checks) for earlier in waiting]
        waiting.append(replayed)
    yield from waiting


def _follows_up(change: AcceptedChange, earlier: AcceptedChange) -> bool:
    """Whether both were pushed directly by one person, within the time that a draft takes."""
    are_direct = not any(pushed.pull_request or pushed.commits[1:] for pushed in (change, earlier))
    return are_direct and change.author == earlier.author and change.at - earlier.at <= DRAFT_SECONDS


def _completed_by(later: Replayed, earlier: Replayed, checks: Sequence[Lesson]) -> Replayed:
    """A commit that brings a needed file, and owes none itself, meets what the commits just before it left open."""
    unmet = {finding.lesson for finding in earlier.findings if finding.check == "needs"}.difference(later.results)
    met = {lesson.id for lesson in checks if lesson.id in unmet and has_needed_file(lesson, later.files)}
    if not met:
        return earlier
    left = [finding for finding in earlier.findings if finding.check != "needs" or finding.lesson not in met]
    anew = _results([], Judgement(met, met, left))
    return earlier._replace(results=earlier.results | anew, findings=left)


def _one_by_one(store: Store, checks: Sequence[Lesson], changes: Sequence[AcceptedChange]) -> Iterator[Replayed]:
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
    results = {lesson: Result("kept", met=lesson in final.met) for lesson in final.applied}
    for finding in reversed(drafted):
        results[finding.lesson] = Result("caught", finding, finding.lesson in final.met)
    unexcused = {finding.lesson for finding in final.findings if not finding.excuse}
    for finding in reversed(final.findings):
        results[finding.lesson] = Result("overruled", finding, excused=finding.lesson not in unexcused)
    return results
