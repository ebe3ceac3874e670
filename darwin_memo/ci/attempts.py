"""Settles one finished task from the reports of its runs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.ci import belief
from darwin_memo.ci.evidence import Evidence
from darwin_memo.ci.github.api import Unavailable
from darwin_memo.ci.github.finished import Finished
from darwin_memo.ci.github.models import Run
from darwin_memo.ci.github.runs import Runs
from darwin_memo.ledger.records import Seconds, Settlement, short
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks import settle
from darwin_memo.tasks.evaluation.report import Report
from darwin_memo.tasks.evaluation.task import duration
from darwin_memo.tasks.settle import Terms

NO_REPORT = "No run left a report"


class Outcome(NamedTuple):
    """`settled` are tickets. There are none where the task abstained."""

    settled: set[str]
    reason: str
    seconds: Seconds | None = None


class Running(Unavailable):
    """A run that could still change the result has not ended."""


def open_tickets(tx: Transaction, tickets: set[str]) -> set[str]:
    """Those that CI may still settle. One that was reverted, or never merged, is not in the store at all."""
    states = [ticket for each in tickets if (ticket := tx.state.tickets.get(each))]
    absent = tickets.difference(ticket.id for ticket in states)
    if absent:
        absent -= {ticket for each in tx.every(Settlement) if each.by == "ci" for ticket in each.tickets}
    return absent | {
        ticket.id
        for ticket in states
        if (tx.get(Settlement, ticket.settlement).by != "ci" if ticket.settlement else ticket.status != "abandoned")
    }


class Attempts:
    """One task's reports. Raises `Unavailable` rather than settle without one that may yet be had."""

    def __init__(self, store: Store, runs: Runs, tip: str, task: Finished, tickets: set[str]) -> None:
        self._store, self._runs, self._tip, self._task, self._tickets = store, runs, tip, task, tickets
        self._refused: dict[str, str] = {}

    def settle(self, evidence: Evidence) -> Outcome:
        """At a pull request's own head if that can be done, else as it landed."""
        task = self._task
        _require_ended([run for _, run in evidence.attempts])
        reports = [report for source, run in evidence.attempts for report in self._of_attempt(source, run)]
        own = [report for report in reports if report.head == task.head] if task.pull_request else []
        outcome = self._conclude(reports, own) if own else None
        if not (outcome and outcome.settled):
            _require_ended(evidence.landed)
            check = partial(belief.check_landed, self._store, self._tip)
            landed = [report for run in evidence.landed for report in self._believed(run, check)]
            if usable := list(filter(self._is_of_this_task_alone, landed)):
                outcome = self._conclude([*reports, *usable], usable)
        absent = f"{NO_REPORT} for {short(task.head)}."
        return outcome or Outcome(set(), self._refused.get(task.head, absent), duration(reports))

    def _of_attempt(self, source: Finished, run: Run) -> list[Report]:
        trunk = source.trunk or self._tip

        def check(run: Run, report: Report) -> None:
            belief.require_untouched_workflow(self._store, trunk, run.head_sha)
            belief.check_attempt(self._store, source, trunk, run, report)

        return self._believed(run, check)

    def _believed(self, run: Run, check: Callable[[Run, Report], None]) -> list[Report]:
        try:
            reports = [each for each in self._runs.reports(run) if any(t.id in self._tickets for t in each.tickets)]
            for report in reports:
                check(run, report)
        except Unavailable:
            raise
        except MemoError as refusal:
            self._refused[run.head_sha] = str(refusal)
            return []
        return reports

    def _is_of_this_task_alone(self, report: Report) -> bool:
        """A push that was evaluated whole may hold several pull requests. It is then a task by itself."""
        if self._task.pull_request is None:
            return report.head == self._task.head
        with self._store.transaction() as tx:
            return not open_tickets(tx, {ticket.id for ticket in report.tickets} - self._tickets)

    def _conclude(self, reports: Sequence[Report], candidates: Sequence[Report]) -> Outcome:
        task, pull = self._task, self._task.pull_request
        final = max(candidates, key=lambda report: (not report.abstained, report.at))
        terms = Terms(
            by="ci",
            accepted=task.accepted,
            waive=task.accepted,
            pull_request=pull.html_url if pull else None,
            task=task.name if pull else None,
            only_unsettled=True,
            record_abstention=False,
        )
        try:
            with self._store.transaction() as tx:
                judgement = settle.settle_task(self._store, tx, reports, final, terms)
        except MemoError as refusal:
            return Outcome(set(), str(refusal), duration(reports))
        if judgement.result != "settled":
            return Outcome(set(), judgement.reason, duration(reports))
        counted = {task.head, *(report.head for report in reports)}
        lost = (f"An earlier attempt is not counted. {why}" for at, why in self._refused.items() if at not in counted)
        return Outcome(set(judgement.tickets), " ".join((judgement.reason, *lost)))


def _require_ended(runs: Sequence[Run]) -> None:
    if any(run.under_way for run in runs):
        raise Running("Its evaluation is still running.")
