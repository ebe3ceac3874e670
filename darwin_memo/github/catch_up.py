"""The sweep's first step: go through the finished tasks, and settle each from the reports of its runs.

A task without a usable report abstains. One whose reports may yet come waits for a later sweep.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import days_ago
from darwin_memo.evaluation.report import Report, evaluation_seconds
from darwin_memo.github import api
from darwin_memo.github.api import GitHub, PullRequest, RateLimited, Run, Unavailable, dispatch_command
from darwin_memo.github.pull_requests import GRACE_DAYS, WINDOW_DAYS, ClosedTask, closed_pull_tasks, reverted_tickets
from darwin_memo.github.runs import RunFinder, Runs, TaskRuns, check_attempt_report, check_landed_report, hours_before
from darwin_memo.ledger.records import Abstention, Seconds, Settlement, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks import settle
from darwin_memo.tasks.settle import NAME_LIMIT, Terms
from darwin_memo.tasks.tickets import landed_ticket_ids

NO_REPORT = "No run left a report"
# A task that GitHub cannot serve holds up the tick for this long, since its settlement might save a lesson.
_MAX_TICK_DELAY_DAYS = 3
_MAX_FAILURES_IN_A_ROW = 10


class SweptTask(Struct, frozen=True):
    task: str
    result: Literal["settled", "abstained", "waiting"]
    reason: str


class _Outcome(NamedTuple):
    """What came of trying to settle a task. If it abstained, no ticket was settled."""

    settled_tickets: set[str]
    reason: str
    seconds: Seconds | None = None


class _StillRunning(Unavailable):
    """A run that could still change the result has not ended."""


class CatchUp:
    """Settles the finished tasks, and lists in `tasks` what became of each.

    `incomplete` says why something could not be read, and `tick_must_wait` whether that is reason to run no tick.
    """

    def __init__(self, store: Store, github: GitHub, runs: Runs, tip: str) -> None:
        self.tasks: list[SweptTask] = []
        self.incomplete: str | None = None
        self.tick_must_wait = False
        self._store = store
        self._github = github
        self._runs = runs
        self._tip = tip
        self._branch = github.repository.default_branch
        with store.transaction() as tx:
            self._settled_urls = {record.pull_request or "" for record in _ci_settlements(tx)}
            self._abstentions = [record for record in tx.every(Abstention) if record.by == "ci"]
            self._landed_tickets = _landed_open_tickets(store, tx, tip)
        self._pull_tasks: list[ClosedTask] = []
        self._open_tickets = set(self._landed_tickets)
        self._waiting_tickets: set[str] = set()
        self._abstained_tickets: set[str] = set()
        self._failures_in_a_row = 0

    def settle_all(self) -> None:
        try:
            self._settle_pull_requests()
            self._settle_pushes()
        except Unavailable as error:
            self.incomplete = str(error)
            self.tick_must_wait = True

    def _settle_pull_requests(self) -> None:
        self._pull_tasks = closed_pull_tasks(self._store, self._github, self._tip, self._settled_urls)
        with self._store.transaction() as tx:
            self._open_tickets |= _still_open(tx, _ticket_ids(self._pull_tasks))
        for task in self._pull_tasks:
            if not task.is_decided or not self._needs_a_try(task, task.ticket_ids):
                continue
            if task.accepted or not self._continues_elsewhere(task):
                self._try_to_settle(task, task.ticket_ids)

    def _settle_pushes(self) -> None:
        """Settle the direct pushes, and the pushes that merged several pull requests and were evaluated whole."""
        merged_tickets = _ticket_ids(task for task in self._pull_tasks if task.accepted)
        for task in self._push_tasks(merged_tickets):
            tickets = task.ticket_ids
            own_tickets = tickets - merged_tickets
            may_replace_abstention = tickets & self._abstained_tickets and not tickets & self._waiting_tickets
            if self._needs_a_try(task, own_tickets) or may_replace_abstention:
                self._try_to_settle(task, own_tickets)

    def _push_tasks(self, merged_tickets: set[str]) -> Iterator[ClosedTask]:
        """The pushes to the default branch, each with those of its tickets that are open when its turn comes."""
        unsettled = self._open_tickets.intersection(self._landed_tickets)
        if not unsettled:
            return
        never_tried = unsettled - merged_tickets
        for abstention in self._abstentions:
            never_tried.difference_update(abstention.tickets)
        since = self._finder.search_start(self._landed_tickets[ticket].opened for ticket in never_tried)
        for head, push in self._finder.pushes(since).items():
            tickets = tuple(self._landed_tickets[ticket] for ticket in push.tickets if ticket in self._open_tickets)
            if tickets:
                yield ClosedTask(name=f"push {short(head)}", head=head, tickets=tickets, accepted=True)

    @cached_property
    def _finder(self) -> RunFinder:
        return RunFinder(self._store, self._runs, self._branch, self._tip, self._landed_tickets)

    def _runs_of(self, task: ClosedTask, start_times: Iterable[str] = ()) -> TaskRuns:
        """The task's runs, with those of the pull requests that were merged into it or that it replaced."""
        tickets = task.ticket_ids
        earlier_tasks = []
        for other in self._pull_tasks:
            if other is not task and other.ticket_ids <= tickets and other.ticket_ids & self._open_tickets:
                earlier_tasks.append(other)
        return self._finder.runs_of(task, earlier_tasks, self._finder.search_start(start_times))

    def _needs_a_try(self, task: ClosedTask, tickets: set[str]) -> bool:
        """Whether some of these tickets are open, and the task never abstained or has had a run since."""
        tickets = tickets & self._open_tickets
        if not tickets:
            return False
        for abstention in reversed(self._abstentions):
            if abstention.head == task.head and tickets.issubset(abstention.tickets):
                return _has_run_since(abstention, self._runs_of(task))
        return True

    def _continues_elsewhere(self, task: ClosedTask) -> bool:
        """Whether an unmerged pull request's tickets went on in another task, of which it is then an attempt."""
        tickets = [ticket for ticket in task.tickets if ticket.id in self._open_tickets]
        not_rejected = _ticket_ids(other for other in self._pull_tasks if other.accepted or not other.is_decided)
        if any(ticket.id in not_rejected for ticket in tickets):
            return True
        return bool(landed_ticket_ids(self._store, tickets, self._live_heads))

    @cached_property
    def _live_heads(self) -> list[str]:
        """The default branch's tip, and the heads of this repository's own open pull requests."""
        git = self._store.git
        pulls = [pull for pull in self._github.pages("/pulls", PullRequest, state="open") if not pull.from_fork]
        api.prefetch_heads(git, pulls)
        heads = [pull.head.sha for pull in pulls if api.fetch(git, pull.head.sha)]
        return [self._tip, *heads]

    def _try_to_settle(self, task: ClosedTask, own_tickets: set[str]) -> None:
        """Settle a task, leave it waiting, or record an abstention for `own_tickets`."""
        self._github.require_reserve()
        self._store.progress(f"Reading the runs of {task.name}")
        start_times = [ticket.opened for ticket in task.tickets]
        if task.pull_request:
            start_times.append(task.pull_request.created_at)
        task_runs = self._runs_of(task, start_times)
        if task.ticket_ids & self._waiting_tickets:
            self._leave_waiting(task, "It holds the ticket of another task, which is waiting.")
            return

        settler = _TaskSettler(self._store, self._runs, self._tip, task, task.ticket_ids & self._open_tickets)
        try:
            outcome = settler.settle(task_runs)
        except RateLimited:
            raise
        except Unavailable as error:
            self._leave_waiting(task, str(error))
            if not isinstance(error, _StillRunning):
                self._note_failure(task, task_runs, error)
            return

        self._failures_in_a_row = 0
        if outcome.settled_tickets:
            self._open_tickets -= outcome.settled_tickets
            self.tasks.append(SweptTask(task.name, "settled", outcome.reason))
        elif own_tickets & self._open_tickets:
            self._abstain(task, own_tickets & self._open_tickets, outcome, task_runs)

    def _leave_waiting(self, task: ClosedTask, reason: str) -> None:
        self._waiting_tickets |= task.ticket_ids
        self.tasks.append(SweptTask(task.name, "waiting", reason))

    def _note_failure(self, task: ClosedTask, task_runs: TaskRuns, error: Unavailable) -> None:
        """Note that GitHub could not serve a task's reports. Too many such failures in a row end the catching up."""
        self.incomplete = str(error)
        ended_at = task_runs.last_updated_at
        if task.pull_request:
            ended_at = task.pull_request.closed_at or ""
        delay_days = _MAX_TICK_DELAY_DAYS
        if not task.accepted:
            delay_days += GRACE_DAYS
        if ended_at > days_ago(delay_days):
            self.tick_must_wait = True
        self._failures_in_a_row += 1
        if self._failures_in_a_row == _MAX_FAILURES_IN_A_ROW:
            raise error

    def _abstain(self, task: ClosedTask, tickets: set[str], outcome: _Outcome, task_runs: TaskRuns) -> None:
        """Record an abstention. It names the last run that was read, so that later sweeps need read none again."""
        remedy = self._remedy(task)
        cause = mask(outcome.reason)[: NAME_LIMIT - len(remedy) - 1]
        reason = f"{cause} {remedy}".strip()
        with self._store.transaction() as tx:
            abstention = Abstention(
                **tx.stamp(),
                tickets=tuple(sorted(tickets)),
                by="ci",
                reason=reason,
                head=task.head,
                run=task_runs.last_url,
                seconds=outcome.seconds,
            )
            tx.append(abstention)
        self._abstained_tickets |= tickets
        self.tasks.append(SweptTask(task.name, "abstained", reason))

    def _remedy(self, task: ClosedTask) -> str:
        if task.pull_request is None:
            return "Re-run the evaluate workflow, or settle by hand with `darwin-memo task evaluate --ticket ID`."
        if task.pull_request.was_merged_into(self._branch):
            return f"To evaluate it again: {dispatch_command(task.pull_request.number)}."
        return ""


class _TaskSettler:
    """Settles one task's open `tickets`. It raises `Unavailable` rather than do without a report that may yet come."""

    def __init__(self, store: Store, runs: Runs, tip: str, task: ClosedTask, tickets: set[str]) -> None:
        self._store = store
        self._runs = runs
        self._tip = tip
        self._task = task
        self._tickets = tickets
        self._refusals_by_head: dict[str, str] = {}

    def settle(self, task_runs: TaskRuns) -> _Outcome:
        """Settle the task at its pull request's own head if that can be done, and else as it landed."""
        task = self._task
        _require_ended(task_runs.attempt_runs)
        attempts = []
        for source, run in task_runs.attempts:
            attempts += self._checked_reports(run, attempt_of=source)
        at_head = [report for report in attempts if report.head == task.head]
        outcome = None
        if task.pull_request and at_head:
            outcome = self._settle_from(attempts, final_reports=at_head)
            if outcome.settled_tickets:
                return outcome

        _require_ended(task_runs.landed)
        after_landing = []
        for run in task_runs.landed:
            after_landing += self._checked_reports(run)
        usable = [report for report in after_landing if self._is_of_this_task_alone(report)]
        if usable:
            return self._settle_from(attempts + usable, final_reports=usable)
        if outcome:
            return outcome
        reason = self._refusals_by_head.get(task.head, f"{NO_REPORT} for {short(task.head)}.")
        return _Outcome(set(), reason, evaluation_seconds(attempts))

    def _checked_reports(self, run: Run, attempt_of: ClosedTask | None = None) -> list[Report]:
        """A run's reports on these tickets, or none if any fails a check.

        The run is of the pull request `attempt_of`, or else of the default branch.
        """
        reports = []
        try:
            for report in self._runs.reports(run):
                if not any(ticket.id in self._tickets for ticket in report.tickets):
                    continue
                if attempt_of:
                    check_attempt_report(self._store, attempt_of, self._tip, run, report)
                else:
                    check_landed_report(self._store, self._tip, run, report)
                reports.append(report)
        except Unavailable:
            raise
        except MemoError as refusal:
            self._refusals_by_head[run.head_sha] = str(refusal)
            return []
        return reports

    def _is_of_this_task_alone(self, report: Report) -> bool:
        """A push that was evaluated whole may hold several pull requests. It is then a task by itself."""
        if self._task.pull_request is None:
            return report.head == self._task.head
        other_tickets = {ticket.id for ticket in report.tickets} - self._tickets
        with self._store.transaction() as tx:
            return not _still_open(tx, other_tickets)

    def _settle_from(self, reports: Sequence[Report], final_reports: Sequence[Report]) -> _Outcome:
        """Settle from all `reports`. The newest of `final_reports` decides, preferring one that did not abstain."""
        task = self._task
        final = max(final_reports, key=lambda report: (not report.abstained, report.at))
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
        try:
            with self._store.transaction() as tx:
                judgement = settle.settle_task(self._store, tx, reports, final, terms)
        except MemoError as refusal:
            return _Outcome(set(), str(refusal), evaluation_seconds(reports))
        if judgement.result != "settled":
            return _Outcome(set(), judgement.reason, evaluation_seconds(reports))

        reason = judgement.reason
        counted_heads = {report.head for report in reports}
        for head, refusal_text in self._refusals_by_head.items():
            if head != task.head and head not in counted_heads:
                reason += f" An earlier attempt is not counted. {refusal_text}"
        return _Outcome(set(judgement.tickets), reason)


def _landed_open_tickets(store: Store, tx: Transaction, tip: str) -> dict[str, TicketState]:
    """The tickets that have reached the default branch and that CI may still settle, by id."""
    since = days_ago(WINDOW_DAYS)
    recent = {}
    for ticket in (*reverted_tickets(store, tip, since), *tx.state.tickets.values()):
        if ticket.status == "pending" or ticket.opened >= since:
            recent[ticket.id] = ticket
    return {ticket_id: recent[ticket_id] for ticket_id in _still_open(tx, set(recent))}


def _still_open(tx: Transaction, ticket_ids: set[str]) -> set[str]:
    """Those of the tickets that CI may still settle: it has not done so, and they are not abandoned."""
    open_ids = set()
    absent_ids = set()  # A ticket that was reverted, or never merged, is not in the store at all.
    for ticket_id in ticket_ids:
        ticket = tx.state.tickets.get(ticket_id)
        if ticket is None:
            absent_ids.add(ticket_id)
        elif ticket.settlement:
            if tx.get(Settlement, ticket.settlement).by != "ci":
                open_ids.add(ticket_id)
        elif ticket.status != "abandoned":
            open_ids.add(ticket_id)
    if absent_ids:
        for settlement in _ci_settlements(tx):
            absent_ids.difference_update(settlement.tickets)
    return open_ids | absent_ids


def _ci_settlements(tx: Transaction) -> Iterator[Settlement]:
    return (settlement for settlement in tx.every(Settlement) if settlement.by == "ci")


def _ticket_ids(tasks: Iterable[ClosedTask]) -> set[str]:
    ticket_ids: set[str] = set()
    for task in tasks:
        ticket_ids |= task.ticket_ids
    return ticket_ids


def _has_run_since(abstention: Abstention, task_runs: TaskRuns) -> bool:
    """Whether the task has a run that the sweep which abstained did not read."""
    if task_runs.last_url == abstention.run:
        return False
    if abstention.run is None and abstention.reason.startswith(NO_REPORT):
        return True
    # A run may have ended between that sweep's listing and its record.
    return task_runs.last_updated_at > hours_before(abstention.at, 1)


def _require_ended(runs: Iterable[Run]) -> None:
    if any(run.is_running for run in runs):
        raise _StillRunning("Its evaluation is still running.")
