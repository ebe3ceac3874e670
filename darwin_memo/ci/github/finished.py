"""Finds the tasks that have finished: merged, pushed, or closed unmerged for a week."""

from collections.abc import Collection, Iterator
from itertools import takewhile

from msgspec import Struct

from darwin_memo.base.dates import days_ago
from darwin_memo.ci.github.api import GitHub
from darwin_memo.ci.github.models import SWEEP_BRANCH, PullRequest, Run
from darwin_memo.ci.github.runs import Runs
from darwin_memo.ledger.records import short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec
from darwin_memo.store.commits import added_tickets
from darwin_memo.store.folder import Store

# Artifacts are kept for 90 days at the most, unless an organisation has changed that.
WINDOW_DAYS = 90
GRACE_DAYS = 7


class Finished(Struct, frozen=True, kw_only=True):
    """`fork` is where head left its target, and `trunk` the default branch before any of this reached it."""

    name: str
    head: str
    tickets: tuple[str, ...]
    accepted: bool
    fork: str | None = None
    trunk: str | None = None
    pull_request: PullRequest | None = None
    runs: tuple[Run, ...] = ()


class Pulls:
    """The recently closed pull requests, and how they stack."""

    def __init__(self, github: GitHub, default_branch: str) -> None:
        self._default = default_branch
        listing = github.pages("/pulls", PullRequest, state="closed", sort="updated", direction="desc")
        recent = takewhile(lambda pull: pull.updated_at >= days_ago(WINDOW_DAYS), listing)
        unique = {pull.number: pull for pull in recent}.values()
        self.closed = sorted(unique, key=lambda pull: (pull.closed_at or "", pull.base.ref == default_branch))

    def ending(self, pull: PullRequest) -> PullRequest | None:
        """The pull request that decides this one's fate: itself, or the one that it was merged into."""
        seen = set()
        while pull.merged_at and pull.base.ref != self._default:
            seen.add(pull.number)
            carriers = (
                each
                for each in self.closed
                if each.head.ref == pull.base.ref and not each.from_fork and each.number not in seen
                if (each.closed_at or "") >= pull.merged_at
            )
            if (carrier := next(carriers, None)) is None:
                return None
            pull = carrier
        return pull if pull.merged_at or (pull.closed_at or "") <= days_ago(GRACE_DAYS) else None


def finished_pulls(store: Store, pulls: Pulls, tip: str, settled: Collection[str]) -> Iterator[Finished]:
    """In the order that they closed, so that a stacked one comes before the one that carried it."""
    git = store.git
    waiting = [
        (pull, ending)
        for pull in pulls.closed
        if pull.html_url not in settled and pull.head.ref != SWEEP_BRANCH and (ending := pulls.ending(pull))
        # Anyone can open a pull request from a fork. It moves energy only if somebody merged it.
        if ending.merged_at or not pull.from_fork
    ]
    absent = [f"refs/pull/{pull.number}/head" for pull, _ in waiting if not git.commit(pull.head.sha)]
    if absent:
        git.call("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "origin", *absent)
    for pull, ending in waiting:
        if not git.obtain(pull.head.sha):
            store.tell(f"Skipped #{pull.number}: its head, {short(pull.head.sha)}, could not be fetched.")
            continue
        trunk = _before(store, ending) if ending.merged_at else tip
        target = trunk if pull is ending and pull.merged_at else _before(store, pull)
        fork = git.merge_base(target or tip, pull.head.sha)
        if pull.base.ref == ending.base.ref and not pull.merged_at:
            fork = _later(store, fork, git.merge_base(tip, pull.head.sha))
        tickets = added_tickets(store, fork, pull.head.sha)[0] if fork else []
        if tickets:
            yield Finished(
                name=f"#{pull.number}",
                head=pull.head.sha,
                tickets=tuple(ticket.id for ticket in tickets),
                accepted=ending.merged_at is not None,
                fork=fork,
                trunk=trunk or tip,
                pull_request=pull,
            )


def _before(store: Store, pull: PullRequest) -> str | None:
    """The target's tip just before the pull request was merged into it, or when it was last pushed to."""
    landed = pull.merge_commit_sha
    if pull.merged_at and landed and landed != pull.head.sha and store.git.obtain(landed):
        return store.git.commit(f"{landed}^1")
    return pull.base.sha if store.git.obtain(pull.base.sha) else None


def _later(store: Store, one: str | None, other: str | None) -> str | None:
    return other if one is None or (other and store.git.is_ancestor(one, other)) else one


def _recent_runs(runs: Runs, branch: str) -> list[Run]:
    return runs.listed(branch=branch, created=f">={days_ago(WINDOW_DAYS)[:10]}")


def runs_of(pull: PullRequest, runs: Runs) -> tuple[Run, ...]:
    """By branch, so that heads which a force-push replaced are found too. Forks may share a branch's name."""
    source = pull.head.repo
    return tuple(
        run
        for run in _recent_runs(runs, pull.head.ref)
        if run.event in ("pull_request", "workflow_dispatch")
        and (
            run.head_sha == pull.head.sha
            if source is None
            else run.head_repository and run.head_repository.id == source.id
        )
    )


def finished_pushes(
    store: Store, runs: Runs, branch: str, tip: str, tickets: Collection[TicketState]
) -> Iterator[Finished]:
    """One task for each push that brought some of these tickets to the default branch."""
    if not tickets:
        return
    git, wanted = store.git, {ticket.id for ticket in tickets}
    listing = ("--first-parent", "--diff-merges=first-parent", "--no-renames", "--diff-filter=A", "--name-only")
    landed: dict[str, list[str]] = {}
    for entry in git.run("log", *listing, "--format=%x01%H", tip, "--", f"{store.root.name}/events").split("\x01")[1:]:
        commit, *paths = entry.splitlines()
        landed[commit] = sorted(wanted.intersection(codec.id_of(path.strip('"')) for path in paths))
    by_head: dict[str, list[Run]] = {}
    for run in _recent_runs(runs, branch):
        if run.event in ("push", "workflow_dispatch"):
            by_head.setdefault(run.head_sha, []).append(run)
    brought: list[str] = []
    for commit in git.run("rev-list", "--first-parent", "--reverse", tip).split():
        brought += landed.get(commit, ())
        if brought and commit in by_head:
            name = f"push {short(commit)}"
            yield Finished(name=name, head=commit, tickets=tuple(brought), accepted=True, runs=tuple(by_head[commit]))
            brought = []
