"""Goes through the finished tasks, and settles those that can be."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.dates import days_ago
from darwin_memo.base.secrets import mask
from darwin_memo.ci.attempts import NO_REPORT, Attempts, Outcome, Running, open_tickets
from darwin_memo.ci.evidence import Evidence, Finder, earlier
from darwin_memo.ci.github import finished, remote
from darwin_memo.ci.github.api import Exhausted, GitHub, Unavailable
from darwin_memo.ci.github.finished import GRACE_DAYS, WINDOW_DAYS, Finished
from darwin_memo.ci.github.models import PullRequest, dispatch_command
from darwin_memo.ci.github.runs import History, Runs
from darwin_memo.ci.landing import Arrivals, taken_back
from darwin_memo.ledger.records import Abstention, Settlement, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.entries import NAME_LIMIT
from darwin_memo.tasks.tickets import landed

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
        closed = finished.Pulls(self._github, self._branch)
        pulls = list(finished.closed_pulls(self._store, closed, self._tip, self._settled))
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
        remote.fetch_heads(git, pulls)
        return [self._tip, *(pull.head.sha for pull in pulls if remote.fetch(git, pull.head.sha))]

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
