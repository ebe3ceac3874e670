"""Settles finished tasks from the artifacts of their runs."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.dates import days_ago
from darwin_memo.base.errors import MemoError
from darwin_memo.ci.github import finished
from darwin_memo.ci.github.api import GitHub, Unavailable
from darwin_memo.ci.github.finished import Finished
from darwin_memo.ci.github.models import Run
from darwin_memo.ci.github.runs import Runs, require_untouched_workflow
from darwin_memo.ledger.records import Settlement, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.commits import added_tickets
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks import settle
from darwin_memo.tasks.evaluation.report import Report
from darwin_memo.tasks.settle import Terms
from darwin_memo.tasks.settle_files import check_report

_UNDER_WAY = ("queued", "in_progress", "requested", "waiting", "pending")


class Swept(Struct, frozen=True):
    task: str
    result: Literal["settled", "abstained", "waiting"]
    reason: str


class CatchUp:
    def __init__(self, store: Store, github: GitHub, runs: Runs, tip: str) -> None:
        self._store = store
        self._github = github
        self._runs = runs
        self._tip = tip

    def settle_all(self) -> Iterator[Swept]:
        store, branch = self._store, self._github.repository.default_branch
        with store.transaction() as tx:
            settled = {each.pull_request or "" for each in tx.every(Settlement) if each.by == "ci"}
        unjudged: dict[str, tuple[Finished, Swept]] = {}
        waiting: set[str] = set()
        for task in finished.finished_pulls(store, finished.Pulls(self._github, branch), self._tip, settled):
            if task.pull_request and self._open(task.tickets):
                swept = self._settle(replace(task, runs=finished.runs_of(task.pull_request, self._runs)))
                if swept.result == "abstained":
                    unjudged[task.name] = task, swept
                else:
                    waiting.update(task.tickets)
                    yield swept

        # What is left came by a direct push, or was evaluated by a dispatch on the default branch.
        explained = {ticket for task, _ in unjudged.values() for ticket in task.tickets}
        with store.transaction() as tx:
            since = days_ago(finished.WINDOW_DAYS)
            left = [
                ticket
                for ticket in (*tx.state.tickets.values(), *self._reverted(tx, since))
                if _is_open(tx, ticket.id) and ticket.id not in waiting
                if ticket.status == "pending" or ticket.opened >= since
            ]
        for task in finished.finished_pushes(store, self._runs, branch, self._tip, left):
            swept = self._settle(task)
            if swept.result != "abstained":
                yield swept
            elif own := tuple(ticket for ticket in task.tickets if ticket not in explained):
                unjudged[task.name] = replace(task, tickets=own), swept
        yield from self._record_abstentions(list(unjudged.values()))

    def _reverted(self, tx: Transaction, since: str) -> Iterator[TicketState]:
        """A push that is taken back before the sweep has still done what it did."""
        store = self._store
        listing = ("--first-parent", "--diff-merges=first-parent", "--no-renames", "--diff-filter=D", "--no-patch")
        where = (f"--since={since}", self._tip, "--", f"{store.root.name}/events")
        for commit in store.git.run("log", *listing, "--format=%H", *where).split():
            gone = added_tickets(store, commit, f"{commit}^")[0]
            yield from (ticket for ticket in gone if ticket.id not in tx.state.tickets)

    def _open(self, tickets: Sequence[str]) -> bool:
        with self._store.transaction() as tx:
            return any(_is_open(tx, ticket) for ticket in tickets)

    def _record_abstentions(self, unjudged: list[tuple[Finished, Swept]]) -> Iterator[Swept]:
        """Only on tickets that have landed, and only the first reason for each, so that a repeat writes nothing."""
        told: set[str] = set()
        for task, swept in unjudged:
            with self._store.transaction() as tx:
                tickets = [each for each in task.tickets if _is_open(tx, each) and each not in told]
                landed = [
                    each for each in tickets if each in tx.state.tickets and not tx.state.tickets[each].settlement
                ]
                settle.record_abstention(tx, landed, "ci", swept.reason, task.head, None)
            told.update(tickets)
            if tickets:
                yield swept

    def _settle(self, task: Finished) -> Swept:
        self._store.progress(f"Reading the runs of {task.name}")
        if any(run.status in _UNDER_WAY for run in task.runs):
            return Swept(task.name, "waiting", "Its evaluation is still running.")
        try:
            reports = self._believed(task)
            pull = task.pull_request
            terms = Terms(
                by="ci",
                accepted=task.accepted,
                waive=task.accepted,
                pull_request=pull.html_url if pull else None,
                task=task.name if pull else None,
                only_unsettled=True,
                record_abstention=False,
            )
            with self._store.transaction() as tx:
                judgement = settle.settle_task(self._store, tx, reports, reports[-1], terms)
        except Unavailable:
            raise
        except MemoError as refusal:
            return Swept(task.name, "abstained", str(refusal))
        return Swept(task.name, "settled" if judgement.result == "settled" else "abstained", judgement.reason)

    def _believed(self, task: Finished) -> list[Report]:
        """The task's reports, with those at its final head last. Raises if there is none at that head."""
        earlier: list[Report] = []
        final: list[Report] = []
        trouble = MemoError(
            f"No run left a report for {short(task.head)}. Re-run the evaluate workflow for it, "
            "or settle by hand with `darwin-memo task evaluate --ticket ID --head REV`."
        )
        for run in task.runs:
            try:
                (final if run.head_sha == task.head else earlier).extend(self._checked(task, run))
            except Unavailable:
                raise
            except MemoError as refusal:
                if run.head_sha == task.head:
                    trouble = refusal
                else:
                    self._store.tell(f"An earlier attempt of {task.name} is not counted. {refusal}")
        if not final:
            raise trouble
        final.sort(key=lambda report: (not report.abstained, report.at))
        return [*earlier, *final]

    def _checked(self, task: Finished, run: Run) -> list[Report]:
        store, git = self._store, self._store.git
        if not git.obtain(run.head_sha):
            raise MemoError(f"Commit {short(run.head_sha)} was force-pushed away, and cannot be fetched.")
        if task.trunk:
            require_untouched_workflow(store, task.trunk, run.head_sha)
        # A branch's name can be used again, for another task.
        reports = [each for each in self._runs.reports(run) if any(t.id in task.tickets for t in each.tickets)]
        for report in reports:
            check_report(store, report, f"The report for {short(run.head_sha)}")
            fork = task.fork if run.head_sha == task.head else task.trunk and git.merge_base(task.trunk, run.head_sha)
            if report.target is None or (
                fork and not report.abstained and not git.is_ancestor(fork, report.binding.commit)
            ):
                raise MemoError(
                    f"The report for {short(run.head_sha)} has a base from before the change left its target."
                )
            if task.trunk and not self._is_target(task, report.target):
                raise MemoError(f"The report for {short(run.head_sha)} names a target that was never its target.")
            if task.trunk is None:
                require_untouched_workflow(store, report.target, run.head_sha)
        return reports

    def _is_target(self, task: Finished, commit: str) -> bool:
        """Settings are read from the target, so a report may not pass off a commit of its own change as one."""
        git, config = self._store.git, self._store.config_at
        return git.is_ancestor(commit, task.trunk or self._tip) or config(commit) == config(task.trunk)


def _is_open(tx: Transaction, identifier: str) -> bool:
    """Whether CI may still settle a ticket. One that was reverted, or never merged, is not in the store at all."""
    ticket = tx.state.tickets.get(identifier)
    if ticket is None:
        return not any(identifier in each.tickets and each.by == "ci" for each in tx.every(Settlement))
    if ticket.settlement:
        return tx.get(Settlement, ticket.settlement).by != "ci"
    return ticket.status != "abandoned"
