"""Goes through the finished tasks, and settles those that can be."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import days_ago
from darwin_memo.evaluation.report import Report, duration
from darwin_memo.github import api, pull_requests
from darwin_memo.github import runs as belief
from darwin_memo.github.api import Exhausted, GitHub, PullRequest, Run, Unavailable, dispatch_command
from darwin_memo.github.pull_requests import GRACE_DAYS, WINDOW_DAYS, Arrivals, Finished, taken_back
from darwin_memo.github.runs import History, Runs
from darwin_memo.ledger.records import Abstention, Seconds, Settlement, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks import settle
from darwin_memo.tasks.settle import NAME_LIMIT, Terms
from darwin_memo.tasks.tickets import landed

# JOINED evidence:
# Finds the runs that bear on a task.

# GitHub lets a run be re-run for 30 days.
_RERUN_DAYS = 31


class Evidence(NamedTuple):
    """`attempts` are runs of pull requests, each beside its own. `landed` ran on the default branch."""

    attempts: list[tuple[Finished, Run]]
    landed: list[Run]

    @property
    def _newest(self) -> Run | None:
        every = [*(run for _, run in self.attempts), *self.landed]
        return max(every, key=lambda run: (run.updated_at, run.run_attempt, run.id), default=None)

    @property
    def address(self) -> str | None:
        """Of the run that ended last. It changes with a re-run too."""
        return f"{run.html_url}/attempts/{run.run_attempt}" if (run := self._newest) else None

    @property
    def updated(self) -> str:
        return run.updated_at if (run := self._newest) else ""


class Push(NamedTuple):
    tickets: list[str]
    runs: list[Run]


class Finder:
    def __init__(
        self, git: Git, history: History, branch: str, arrivals: Arrivals, landed: Mapping[str, TicketState]
    ) -> None:
        self._git, self._history, self._branch, self._arrivals, self._landed = git, history, branch, arrivals, landed
        self._window, self._recently = days_ago(WINDOW_DAYS), days_ago(_RERUN_DAYS)
        self._pushes: dict[str, dict[str, Push]] = {}

    def reach(self, began: Iterable[str]) -> str:
        """How far back to list runs: all that can be re-run, and a day before `began`, for a writer's wrong clock."""
        first = max(self._window, min(began, default="9"))
        return self._recently if first > days_ago(_RERUN_DAYS - 1) else earlier(first, hours=24)[:10]

    def evidence(self, task: Finished, kin: Sequence[Finished], since: str) -> Evidence:
        runs, pushes, ids = self._history.since(since), self.pushes(since), task.ids
        attempts: dict[int, tuple[Finished, Run]] = {}
        for source in (task, *kin):
            for run in self._of_pull(source, source.pull_request, runs) if source.pull_request else ():
                attempts.setdefault(run.id, (source, run))
        landed = pushes[task.head].runs if task.head in pushes else []
        if pull := task.pull_request:
            landed = [run for push in pushes.values() if not ids.isdisjoint(push.tickets) for run in push.runs]
            landed += [run for run in runs if run.event == "workflow_dispatch" and run.asked_for == pull.number]
        return Evidence(list(attempts.values()), [run for run in landed if task.accepted and run.is_on(self._branch)])

    def pushes(self, since: str) -> dict[str, Push]:
        """Each tip of the default branch that has a run and brought open tickets, oldest first."""
        if since not in self._pushes:
            runs: dict[str, list[Run]] = defaultdict(list)
            for run in self._history.since(since):
                if run.is_on(self._branch) and not run.asked_for:
                    runs[run.head_sha].append(run)
            brought = self._arrivals.by_push(runs)
            # The first that is listed seems to bring all that came before it.
            for head in list(brought)[:1]:
                brought[head] = [each for each in brought[head] if self._landed[each].opened >= since]
            self._pushes[since] = {head: Push(tickets, runs[head]) for head, tickets in brought.items() if tickets}
        return self._pushes[since]

    def _of_pull(self, task: Finished, pull: PullRequest, runs: Sequence[Run]) -> list[Run]:
        """By commit, and by branch for the heads that a force-push replaced."""
        source, commits = pull.head.repo, set(self._git.run("rev-list", f"{task.fork}..{task.head}").split())

        def belongs(run: Run) -> bool:
            # Forks may share a branch's name, and a later pull request may use it again.
            named = run.head_branch == pull.head.ref and pull.created_at <= run.created_at <= (pull.closed_at or "")
            same_source = (run.head_repository and run.head_repository.id) == (source and source.id)
            return (named and same_source) or (run.head_sha in commits and (same_source or source is None))

        started = (run for run in runs if run.event in ("pull_request", "workflow_dispatch") and belongs(run))
        return [run for run in started if not run.is_on(self._branch)]


def earlier(moment: str, *, hours: int) -> str:
    """A record's day need not exist, since only its shape is checked."""
    try:
        return f"{datetime.fromisoformat(moment[:19]) - timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"
    except ValueError:
        return moment


# JOINED attempts:
# Settles one finished task from the reports of its runs.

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


# JOINED catch_up:
# Goes through the finished tasks, and settles those that can be.

# A task that GitHub cannot serve holds up the tick for this long, since its settlement might save a lesson.
_HOLD_DAYS = 3
_FAILURES_IN_A_ROW = 10


class Swept(Struct, frozen=True):
    task: str
    result: Literal["settled", "abstained", "waiting"]
    reason: str


class CatchUp:
    """`incomplete` says why something could not be read, and `holds_tick` whether the tick must wait for it."""

    def __init__(self, store: Store, github: GitHub, runs: Runs, tip: str) -> None:
        self._store, self._github, self._runs, self._tip = store, github, runs, tip
        self._branch = github.repository.default_branch
        with store.transaction() as tx:
            self._settled = {each.pull_request or "" for each in tx.every(Settlement) if each.by == "ci"}
            self._words = [each for each in tx.every(Abstention) if each.by == "ci"][::-1]
            self._landed = _landed_and_open(store, tx, tip)
        self._open = set(self._landed)
        self._waiting: set[str] = set()
        self._abstained: set[str] = set()
        self._failures = 0
        self.tasks: list[Swept] = []
        self.incomplete: str | None = None
        self.holds_tick = False

    def settle_all(self) -> None:
        try:
            for task in self._pulls:
                if task.due and self._has_news(task, task.ids) and (task.accepted or not self._goes_on(task)):
                    self._take(task, task.ids)
            # A pull request's tickets come here too, for a push that held several and was evaluated whole.
            explained = {ticket for task in self._pulls if task.accepted for ticket in task.ids}
            for task in self._pushes(explained):
                own = task.ids - explained
                if self._has_news(task, own) or (task.ids & self._abstained and not task.ids & self._waiting):
                    self._take(task, own)
        except Unavailable as trouble:
            self.incomplete, self.holds_tick = str(trouble), True

    @cached_property
    def _pulls(self) -> list[Finished]:
        closed = pull_requests.Pulls(self._github, self._branch)
        pulls = list(pull_requests.closed_pulls(self._store, closed, self._tip, self._settled))
        with self._store.transaction() as tx:
            self._open |= open_tickets(tx, {ticket for task in pulls for ticket in task.ids})
        return pulls

    @cached_property
    def _finder(self) -> Finder:
        arrivals = Arrivals(self._store, self._tip, self._landed)
        return Finder(self._store.git, History(self._runs), self._branch, arrivals, self._landed)

    def _pushes(self, explained: set[str]) -> Iterator[Finished]:
        left = self._open.intersection(self._landed)
        unread = left.difference(explained, *(word.tickets for word in self._words))
        since = self._finder.reach(self._landed[each].opened for each in unread)
        for head, push in self._finder.pushes(since).items() if left else ():
            if tickets := tuple(self._landed[each] for each in push.tickets if each in self._open):
                yield Finished(name=f"push {short(head)}", head=head, tickets=tickets, accepted=True)

    def _evidence(self, task: Finished, since: str) -> Evidence:
        """With the attempts of the pull requests that this task carried, or took the place of."""
        ids = task.ids
        kin = [each for each in self._pulls if each is not task and each.ids <= ids and each.ids & self._open]
        return self._finder.evidence(task, kin, since)

    def _has_news(self, task: Finished, tickets: set[str]) -> bool:
        """Whether some of these tickets are open, and the task never abstained or has had a run since."""
        if not (tickets := tickets & self._open):
            return False
        word = next((each for each in self._words if each.head == task.head and tickets.issubset(each.tickets)), None)
        if word is None:
            return True
        evidence = self._evidence(task, self._finder.reach(()))
        unseen = word.run is None and word.reason.startswith(NO_REPORT)
        # A run may have ended between that sweep's listing and its record.
        return evidence.address != word.run and (unseen or evidence.updated > earlier(word.at, hours=1))

    def _goes_on(self, task: Finished) -> bool:
        """A pull request that was closed for the sake of another, or of a push, is an attempt of that task."""
        tickets = [ticket for ticket in task.tickets if ticket.id in self._open]
        others = {ticket for each in self._pulls if each.accepted or not each.due for ticket in each.ids}
        return any(each.id in others for each in tickets) or bool(landed(self._store, tickets, self._living_tips))

    @cached_property
    def _living_tips(self) -> list[str]:
        git = self._store.git
        pulls = [pull for pull in self._github.pages("/pulls", PullRequest, state="open") if not pull.from_fork]
        api.fetch_heads(git, pulls)
        return [self._tip, *(pull.head.sha for pull in pulls if api.fetch(git, pull.head.sha))]

    def _take(self, task: Finished, own: set[str]) -> None:
        """`own` are the tickets that an abstention is recorded for."""
        self._github.require_reserve()
        self._store.progress(f"Reading the runs of {task.name}")
        opened = [task.pull_request.created_at] if task.pull_request else []
        evidence = self._evidence(task, self._finder.reach([*opened, *(ticket.opened for ticket in task.tickets)]))
        try:
            if task.ids & self._waiting:
                raise Running("It holds the ticket of another task, which is waiting.")
            outcome = Attempts(self._store, self._runs, self._tip, task, task.ids & self._open).settle(evidence)
        except Exhausted:
            raise
        except Unavailable as trouble:
            self._wait(task, evidence, trouble)
            return
        self._failures = 0
        if outcome.settled:
            self._open -= outcome.settled
            self.tasks.append(Swept(task.name, "settled", outcome.reason))
        elif own & self._open:
            self._abstain(task, own & self._open, outcome, evidence)

    def _wait(self, task: Finished, evidence: Evidence, trouble: Unavailable) -> None:
        self._waiting |= task.ids
        self.tasks.append(Swept(task.name, "waiting", str(trouble)))
        if not isinstance(trouble, Running):
            ended = task.pull_request.closed_at if task.pull_request else evidence.updated
            self.incomplete, self._failures = str(trouble), self._failures + 1
            self.holds_tick |= (ended or "") > days_ago(_HOLD_DAYS if task.accepted else _HOLD_DAYS + GRACE_DAYS)
            if self._failures == _FAILURES_IN_A_ROW:
                raise trouble

    def _abstain(self, task: Finished, tickets: set[str], outcome: Outcome, evidence: Evidence) -> None:
        """The record names the newest run that was read, so that later sweeps need not read any of them again."""
        cure = "Re-run the evaluate workflow, or settle by hand with `darwin-memo task evaluate --ticket ID`."
        if pull := task.pull_request:
            merged = pull.merged_at and pull.destination.ref == self._branch
            cure = f"To evaluate it again: {dispatch_command(pull.number)}." if merged else ""
        reason = f"{mask(outcome.reason)[: NAME_LIMIT - len(cure) - 1]} {cure}".strip()
        with self._store.transaction() as tx:
            word = Abstention(**tx.stamp(), tickets=tuple(sorted(tickets)), by="ci", reason=reason, head=task.head)
            tx.append(replace(word, run=evidence.address, seconds=outcome.seconds))
        self._abstained |= tickets
        self.tasks.append(Swept(task.name, "abstained", reason))


def _landed_and_open(store: Store, tx: Transaction, tip: str) -> dict[str, TicketState]:
    """The tickets that have reached the default branch, and that CI may still settle."""
    since = days_ago(WINDOW_DAYS)
    known = (*taken_back(store, tip, since), *tx.state.tickets.values())
    recent = {each.id: each for each in known if each.status == "pending" or each.opened >= since}
    return {each: recent[each] for each in open_tickets(tx, set(recent))}
