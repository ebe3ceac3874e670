"""The findings that were caught or overruled, each once, whether a settlement tells of it, a tick, or both."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from darwin_memo.ledger.checks import fates
from darwin_memo.ledger.records import Acceptance, Fate, Settlement, Tick
from darwin_memo.store.transaction import Transaction
from darwin_memo.trials.dossiers import Dossier


class Judged(Struct, kw_only=True):
    """A lesson's finding in a settled `task`, in an accepted `change`, or in a change that is that task's."""

    lesson: str
    fate: Fate
    at: str
    where: str | None
    task: Dossier | None = None
    change: Acceptance | None = None


def judged_findings(tx: Transaction, tasks: Sequence[Dossier]) -> list[Judged]:
    found = list(_of_tasks(tasks))
    settled: defaultdict[tuple[str, Fate, str], list[Judged]] = defaultdict(list)
    for finding in found:
        if finding.task and finding.task.settlement:
            for mark in _marks_of_task(finding.task.settlement):
                settled[_newest(tx, finding.lesson), finding.fate, mark].append(finding)
    for tick in tx.every(Tick):
        for change in counted_changes(tx, tick):
            for finding in findings_in(change):
                lesson = _newest(tx, finding.lesson)
                same = [twin for mark in _marks_of_change(change) for twin in settled[lesson, finding.fate, mark]]
                if same:
                    same[0].change, same[0].where = change, same[0].where or finding.where
                else:
                    found.append(finding)
    return found


def counted_changes(tx: Transaction, tick: Tick) -> list[Acceptance]:
    """Without those that another branch's tick read first."""
    return [change for change in tick.accepted or () if tx.state.judged.get(change.key) == tick.id]


def findings_in(change: Acceptance) -> Iterator[Judged]:
    places = change.caught | change.overruled
    for lesson, fate in fates(change):
        if fate != "kept":
            yield Judged(lesson=lesson, fate=fate, at=change.day, where=places[lesson] or None, change=change)


def _of_tasks(tasks: Sequence[Dossier]) -> Iterator[Judged]:
    for task in tasks:
        for entry in task.settlement.entries if task.settlement else ():
            if entry.standing == "caught" or entry.standing == "overruled":
                yield Judged(lesson=entry.lesson, fate=entry.standing, at=task.settled_at, where=entry.where, task=task)


def _marks_of_task(task: Settlement) -> list[str]:
    """A task and a change are the same work if they share a ticket, their commit, or their pull request."""
    pull_request = [f"#{task.pull_request.rpartition('/')[2]}"] if task.pull_request else []
    return [*task.tickets, task.head, *pull_request]


def _marks_of_change(change: Acceptance) -> list[str]:
    return [*change.tickets, change.commit, change.name]


def _newest(tx: Transaction, lesson: str) -> str:
    account = tx.state.follow(lesson)
    return account.id if account else lesson
