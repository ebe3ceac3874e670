"""Replays accepted changes through lessons' checks, comparing each draft with what was accepted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from darwin_memo.checks.accepted import AcceptedChange
from darwin_memo.checks.findings import judge
from darwin_memo.cues.changes import Changed, between
from darwin_memo.cues.lines import Finding
from darwin_memo.ledger.records import Fate, Lesson
from darwin_memo.store.folder import Store


class Result(NamedTuple):
    """`finding` is the first that was overruled or caught. `met`: the accepted change has what the lesson `needs`."""

    fate: Fate
    finding: Finding | None = None
    met: bool = False


class Replayed(NamedTuple):
    """`files` are those that were accepted. `results` has each lesson whose check applied, by id."""

    change: AcceptedChange
    files: list[Changed]
    results: dict[str, Result]


def replay(store: Store, lessons: Sequence[Lesson], changes: Sequence[AcceptedChange]) -> Iterator[Replayed]:
    """In the order of `changes`, without those that touch only the store."""
    for change in changes:
        if files := between(store, *change.span):
            draft = between(store, *change.draft) if change.draft else []
            yield Replayed(change, files, compare(lessons, draft, files))


def compare(lessons: Sequence[Lesson], draft: Sequence[Changed], accepted: Sequence[Changed]) -> dict[str, Result]:
    """An excused finding was accepted like any other."""
    final = judge(lessons, accepted)
    results = {lesson: Result("kept", met=lesson in final.met) for lesson in final.applied}
    for finding in reversed(judge(lessons, draft).findings):
        results[finding.lesson] = Result("caught", finding, finding.lesson in final.met)
    for finding in reversed(final.findings):
        results[finding.lesson] = Result("overruled", finding)
    return results
