"""Finds the pull requests that have ended, and reads from git how commits and tickets reached the default branch.

First parents cannot be relied on for the latter: a `git pull` merge that is pushed puts the branch's own past second.
"""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from darwin_memo.base.git import Git
from darwin_memo.base.text import days_ago
from darwin_memo.github import api
from darwin_memo.github.api import SWEEP_BRANCH, GitHub, PullRequest
from darwin_memo.ledger.records import short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec
from darwin_memo.store.commits import added_tickets
from darwin_memo.store.folder import Store

# How far back the sweep looks. Artifacts are kept no longer, unless an organisation has changed that.
WINDOW_DAYS = 90
# A pull request that was closed unmerged counts as rejected after this long.
GRACE_DAYS = 7


class ClosedTask(Struct, frozen=True, kw_only=True):
    """A closed pull request or a push, with its tickets. Until it `is_decided`, it may yet be accepted.

    `fork` is where head left its target, and `trunk` the default branch before any of this reached it.
    """

    name: str
    head: str
    tickets: tuple[TicketState, ...]
    accepted: bool
    is_decided: bool = True
    fork: str | None = None
    trunk: str | None = None
    pull_request: PullRequest | None = None

    @property
    def ticket_ids(self) -> set[str]:
        return {ticket.id for ticket in self.tickets}


def closed_pull_tasks(store: Store, github: GitHub, tip: str, settled_urls: Collection[str]) -> list[ClosedTask]:
    """The recently closed pull requests that have tickets and are not settled.

    They come in the order that they closed, so that a stacked one comes before the one that it was merged into.
    """
    branch = github.repository.default_branch
    closed = _recently_closed(github, branch)
    candidates = []
    for pull in closed:
        if pull.html_url in settled_urls or pull.head.ref == SWEEP_BRANCH:
            continue
        deciding = _deciding_pull(pull, closed, branch)
        # Anyone can open a pull request from a fork. It moves energy only if somebody merged it.
        if not pull.from_fork or (deciding and deciding.merged_at):
            candidates.append((pull, deciding))

    api.prefetch_heads(store.git, [pull for pull, _ in candidates])
    tasks = []
    for pull, deciding in candidates:
        if not api.fetch(store.git, pull.head.sha):
            store.tell(f"Skipped #{pull.number}: GitHub no longer has its head, {short(pull.head.sha)}.")
            continue
        task = task_of_pull(store, pull, deciding, tip)
        if task.tickets:
            tasks.append(task)
    return tasks


def _recently_closed(github: GitHub, default_branch: str) -> list[PullRequest]:
    def closing_order(pull: PullRequest) -> tuple[str, bool, int]:
        return pull.closed_at or "", pull.destination.ref == default_branch, pull.number

    by_number = {}  # One that is updated during the listing can appear twice.
    for pull in github.pages("/pulls", PullRequest, state="closed", sort="updated", direction="desc"):
        if pull.updated_at < days_ago(WINDOW_DAYS):
            break
        by_number[pull.number] = pull
    return sorted(by_number.values(), key=closing_order)


def _deciding_pull(pull: PullRequest, closed: Sequence[PullRequest], default_branch: str) -> PullRequest | None:
    """The pull request that decided whether this one is accepted: itself, or the one that it was merged into.

    None while that is still open, or was closed unmerged less than a week ago.
    """
    seen = set()
    while pull.merged_at and pull.destination.ref != default_branch:
        seen.add(pull.number)
        for other in closed:
            is_of_destination = other.head.ref == pull.destination.ref and not other.from_fork
            if is_of_destination and other.number not in seen and (other.closed_at or "") >= pull.merged_at:
                pull = other
                break
        else:
            return None
    if pull.merged_at or (pull.closed_at or "") <= days_ago(GRACE_DAYS):
        return pull
    return None


def task_of_pull(store: Store, pull: PullRequest, deciding: PullRequest | None, tip: str) -> ClosedTask:
    """`deciding` is the pull request that decided whether this one is accepted, if any has."""
    head = pull.head.sha
    trunk = tip
    accepted = False
    if deciding and deciding.merged_at:
        trunk = _branch_before_merge(store.git, deciding, tip)
        accepted = True
    fork = _fork_point(store.git, pull, trunk)
    tickets: list[TicketState] = []
    if fork:
        tickets, _ = added_tickets(store, fork, head)
    return ClosedTask(
        name=f"#{pull.number}",
        head=head,
        tickets=tuple(tickets),
        accepted=accepted,
        is_decided=deciding is not None,
        fork=fork,
        trunk=trunk,
        pull_request=pull,
    )


def _branch_before_merge(git: Git, merged: PullRequest, tip: str) -> str:
    """The default branch as it was before a pull request was merged.

    It is read from git, if that agrees with where GitHub last saw the branch. A fast-forward leaves only the latter.
    """
    head = merged.head.sha
    by_github = merged.destination.sha
    by_git = before_landing(git, tip, head)
    if by_git == tip or not git.is_ancestor(by_github, tip) or git.is_ancestor(head, by_github):
        return by_git or tip
    if by_git and git.is_ancestor(by_github, by_git):
        return by_git
    return by_github


def _fork_point(git: Git, pull: PullRequest, trunk: str) -> str | None:
    """Where a pull request left its target: the default branch, or the pull request that it is stacked on."""
    head = pull.head.sha
    from_trunk = git.merge_base(trunk, head)
    if pull.base.sha == trunk or not api.fetch(git, pull.base.sha):
        return from_trunk
    from_base = git.merge_base(pull.base.sha, head)
    if not from_base or from_base == head:
        return from_trunk
    if from_trunk is None or git.is_ancestor(from_trunk, from_base):
        return from_base
    return from_trunk


def before_landing(git: Git, tip: str, head: str) -> str | None:
    """The branch at `tip` as it was without `head`. None where `head` was pushed onto it, so that no merge tells."""
    if not git.is_ancestor(head, tip):
        return tip
    descendants = _parents_by_commit(git, "--ancestry-path", f"{head}..{tip}")
    before = None
    commit = tip
    while commit != head:
        parents = descendants[commit]
        commit = next(parent for parent in parents if parent == head or parent in descendants)
        if commit != parents[0]:
            before = parents[0]
    return before


def reverted_tickets(store: Store, tip: str, since: str) -> Iterator[TicketState]:
    """The tickets that a revert took out. A push that is undone before the sweep has still done what it did."""
    options = ("--full-history", "--no-merges", "--no-renames", "--diff-filter=D", "--no-patch", "--format=%H")
    for commit in store.git.run("log", *options, f"--since={since}", tip, "--", f"{store.root.name}/events").split():
        tickets, _ = added_tickets(store, commit, f"{commit}^")
        yield from tickets


def events_by_commit(store: Store, tip: str, merge_option: str) -> dict[str, list[str]]:
    """The ids of the events that each commit up to `tip` added. `merge_option` tells git how to diff a merge."""
    options = ("--full-history", merge_option, "--no-renames", "--diff-filter=A", "--name-only", "--format=%x01%H")
    log = store.git.run("log", *options, tip, "--", f"{store.root.name}/events")
    events: dict[str, list[str]] = {}
    for entry in log.split("\x01")[1:]:
        commit, *paths = entry.splitlines()
        events.setdefault(commit, []).extend(codec.id_of(path.strip('"')) for path in paths)
    return events


class TicketArrivals:
    """Which commits in the history of `tip` added some given tickets."""

    def __init__(self, store: Store, tip: str, tickets: Collection[str]) -> None:
        self._parents = _parents_by_commit(store.git, tip)
        self.by_commit: dict[str, list[str]] = {}
        # Of a merge, `-c` lists what none of its parents had.
        for commit, events in events_by_commit(store, tip, "-c").items():
            added = sorted(event for event in events if event in tickets)
            if added:
                self.by_commit[commit] = added

    def by_push(self, heads: Collection[str]) -> dict[str, list[str]]:
        """The tickets that each push brought, given the tips that the pushes left. Oldest first."""
        seen: set[str] = set()
        tickets: dict[str, list[str]] = {}
        for head in self._parents:
            if head not in heads:
                continue
            tickets[head] = []
            to_visit = [head]
            while to_visit:
                commit = to_visit.pop()
                if commit not in seen:
                    seen.add(commit)
                    to_visit += self._parents.get(commit, ())
                    tickets[head] += self.by_commit.get(commit, ())
        return tickets


def _parents_by_commit(git: Git, *revisions: str) -> dict[str, list[str]]:
    """The parents of each commit, oldest commit first."""
    by_commit = {}
    for line in git.run("rev-list", "--parents", "--topo-order", "--reverse", *revisions).splitlines():
        commit, *parents = line.split()
        by_commit[commit] = parents
    return by_commit
