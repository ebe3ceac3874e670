"""Finds the pull requests that have finished: merged, or closed unmerged for a week."""

from collections.abc import Collection, Iterator
from itertools import takewhile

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

# JOINED landing:
# How commits and tickets reached the default branch, read from git alone.
#
# First parents cannot be relied on for that: a `git pull` merge that is pushed puts the branch's own past second.


def _parents(git: Git, *revisions: str) -> dict[str, list[str]]:
    """Oldest first."""
    lines = git.run("rev-list", "--parents", "--topo-order", "--reverse", *revisions).splitlines()
    return {commit: parents for commit, *parents in map(str.split, lines)}


def before_landing(git: Git, tip: str, head: str) -> str | None:
    """The branch at `tip` as it was without `head`. None where `head` was pushed onto it, and no merge tells."""
    if not git.is_ancestor(head, tip):
        return tip
    later = _parents(git, "--ancestry-path", f"{head}..{tip}")
    before, commit = None, tip
    while commit != head:
        parents = later[commit]
        commit = next(each for each in parents if each == head or each in later)
        before = before if commit == parents[0] else parents[0]
    return before


class Arrivals:
    """The commits that added each of some tickets to the history of `tip`."""

    def __init__(self, store: Store, tip: str, tickets: Collection[str]) -> None:
        self._parents = _parents(store.git, tip)
        # Of a merge, `-c` lists what none of its parents had.
        listing = ("--full-history", "-c", "--no-renames", "--diff-filter=A", "--name-only", "--format=%x01%H")
        self.added: dict[str, list[str]] = {}
        for entry in store.git.run("log", *listing, tip, "--", f"{store.root.name}/events").split("\x01")[1:]:
            commit, *paths = entry.splitlines()
            if found := sorted(each for path in paths if (each := codec.id_of(path.strip('"'))) in tickets):
                self.added[commit] = found

    def by_push(self, heads: Collection[str]) -> dict[str, list[str]]:
        """The tickets that each push brought, given the tips that the pushes left. Oldest first."""
        seen: set[str] = set()
        brought: dict[str, list[str]] = {}
        for head in filter(heads.__contains__, self._parents):
            unseen, brought[head] = [head], []
            while unseen:
                if (commit := unseen.pop()) not in seen:
                    seen.add(commit)
                    unseen += self._parents.get(commit, ())
                    brought[head] += self.added.get(commit, ())
        return brought


def taken_back(store: Store, tip: str, since: str) -> Iterator[TicketState]:
    """The tickets that a revert took out. A push that is undone before the sweep has still done what it did."""
    listing = ("--full-history", "--no-merges", "--no-renames", "--diff-filter=D", "--no-patch", "--format=%H")
    for commit in store.git.run("log", *listing, f"--since={since}", tip, "--", f"{store.root.name}/events").split():
        yield from added_tickets(store, commit, f"{commit}^")[0]


# JOINED finished:
# Finds the pull requests that have finished: merged, or closed unmerged for a week.

# Artifacts are kept for 90 days at the most, unless an organisation has changed that.
WINDOW_DAYS = 90
GRACE_DAYS = 7


class Finished(Struct, frozen=True, kw_only=True):
    """A pull request or a push. One that is not `due` is closed, and its fate is still open.

    `fork` is where head left its target, and `trunk` the default branch before any of this reached it.
    """

    name: str
    head: str
    tickets: tuple[TicketState, ...]
    accepted: bool
    due: bool = True
    fork: str | None = None
    trunk: str | None = None
    pull_request: PullRequest | None = None

    @property
    def ids(self) -> set[str]:
        return {ticket.id for ticket in self.tickets}


class Pulls:
    """The recently closed pull requests, and how they stack."""

    def __init__(self, github: GitHub, default_branch: str) -> None:
        self._default = default_branch
        listing = github.pages("/pulls", PullRequest, state="closed", sort="updated", direction="desc")
        recent = takewhile(lambda pull: pull.updated_at >= days_ago(WINDOW_DAYS), listing)
        unique = {pull.number: pull for pull in recent}.values()
        self.closed = sorted(
            unique, key=lambda pull: (pull.closed_at or "", pull.destination.ref == default_branch, pull.number)
        )

    def ending(self, pull: PullRequest) -> PullRequest | None:
        """The pull request that decides this one's fate: itself, or the one that it was merged into."""
        seen = set()
        while pull.merged_at and pull.destination.ref != self._default:
            seen.add(pull.number)
            carriers = (
                each
                for each in self.closed
                if each.head.ref == pull.destination.ref and not each.from_fork and each.number not in seen
                if (each.closed_at or "") >= pull.merged_at
            )
            if (carrier := next(carriers, None)) is None:
                return None
            pull = carrier
        return pull if pull.merged_at or (pull.closed_at or "") <= days_ago(GRACE_DAYS) else None


def closed_pulls(store: Store, pulls: Pulls, tip: str, settled: Collection[str]) -> Iterator[Finished]:
    """Those with tickets, in the order that they closed, so that a stacked one comes before the one that carried it."""
    waiting = [
        pull
        for pull in pulls.closed
        if pull.html_url not in settled and pull.head.ref != SWEEP_BRANCH
        # Anyone can open a pull request from a fork. It moves energy only if somebody merged it.
        if not pull.from_fork or ((ending := pulls.ending(pull)) and ending.merged_at)
    ]
    api.fetch_heads(store.git, waiting)
    for pull in waiting:
        if not api.fetch(store.git, pull.head.sha):
            store.tell(f"Skipped #{pull.number}: GitHub no longer has its head, {short(pull.head.sha)}.")
        elif (task := as_task(store, pull, pulls.ending(pull), tip)).tickets:
            yield task


def as_task(store: Store, pull: PullRequest, ending: PullRequest | None, tip: str) -> Finished:
    git, head = store.git, pull.head.sha
    trunk = _trunk(git, ending, tip) if ending and ending.merged_at else tip
    fork = git.merge_base(trunk, head)
    # It has a target of its own if it is stacked on another.
    if pull.base.sha != trunk and api.fetch(git, pull.base.sha):
        own = git.merge_base(pull.base.sha, head)
        fork = own if own and own != head and (fork is None or git.is_ancestor(fork, own)) else fork
    return Finished(
        name=f"#{pull.number}",
        head=head,
        tickets=tuple(added_tickets(store, fork, head)[0] if fork else ()),
        accepted=bool(ending and ending.merged_at),
        due=ending is not None,
        fork=fork,
        trunk=trunk,
        pull_request=pull,
    )


def _trunk(git: Git, merged: PullRequest, tip: str) -> str:
    """From git if that agrees with where GitHub last saw the branch. A fast-forward leaves only the latter."""
    head, seen = merged.head.sha, merged.destination.sha
    found = before_landing(git, tip, head)
    if found == tip or not git.is_ancestor(seen, tip) or git.is_ancestor(head, seen):
        return found or tip
    return found if found and git.is_ancestor(seen, found) else seen
