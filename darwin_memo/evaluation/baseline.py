"""Works out what a change is measured against, so that a teammate's fix or regression is never this task's."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.git import Git
from darwin_memo.evaluation.suite import bind
from darwin_memo.ledger.records import Binding, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store


class Baseline(NamedTuple):
    binding: Binding
    moved: bool


def nearest_target(git: Git, tips: Sequence[str], head: str) -> str | None:
    """Of the local and the remote tip of the target branch, the one that shares most with head."""
    nearest, shared = None, None
    for tip in tips:
        common = git.merge_base(tip, head)
        if nearest is None or (common and (shared is None or not git.is_ancestor(common, shared))):
            nearest, shared = tip, common
    return nearest


def baseline(store: Store, tickets: Sequence[TicketState], head: str, target: str | None) -> Baseline:
    """`target` is the tip of the branch that the change is meant for; None for work on that branch itself."""
    git = store.git
    earliest = _earliest(git, tickets)
    bound = earliest.commit
    if git.is_shallow() and not _connected(git, bound, head, target):
        git.deepen()
        if git.is_shallow() and not _connected(git, bound, head, target):
            raise Abstain(
                f"This is a shallow clone, and the history from {short(bound)} to {short(head)} could not be fetched. "
                "Run `git fetch --unshallow`, or check out with `fetch-depth: 0`."
            )
    fork = git.merge_base(target, head) if target else None
    if git.is_ancestor(bound, head) and (fork is None or git.is_ancestor(fork, bound)):
        base = bound
    else:
        base = fork or _shared_with_head(git, bound, head)

    # A person's choice of tests holds for the whole task, whichever ticket carries it.
    tests = next((ticket.binding.tests for ticket in tickets if ticket.binding.tests), None)
    if tests and not git.obtain(tests):
        raise Abstain(f"Commit {short(tests)}, which holds the acceptance tests, is absent. Push or fetch it.")
    paths = next((ticket.binding.paths for ticket in tickets if ticket.binding.chosen), ())
    binding = bind(store, base, paths, tests, target)
    as_bound = base == bound and binding == replace(earliest, fingerprint=binding.fingerprint)
    if as_bound and binding != earliest and bind(store, base, paths, tests) != earliest:
        raise MemoError(
            f"The evaluation at {short(base)} is not the one that the ticket was bound to: the ticket or the "
            "evaluation settings were edited. To accept that, run `darwin-memo task bind`."
        )
    return Baseline(binding, moved=base != bound)


def _earliest(git: Git, tickets: Sequence[TicketState]) -> Binding:
    earliest = tickets[0].binding
    for ticket in tickets[1:]:
        if ticket.binding.commit != earliest.commit and git.is_ancestor(ticket.binding.commit, earliest.commit):
            earliest = ticket.binding
    return earliest


def _connected(git: Git, bound: str, head: str, target: str | None) -> bool:
    return git.is_ancestor(bound, head) and (target is None or git.merge_base(target, head) is not None)


def _shared_with_head(git: Git, bound: str, head: str) -> str:
    if not git.obtain(bound):
        raise Abstain(
            f"The bound commit {short(bound)} is absent and could not be fetched. "
            "Fetch it, or name another base with `darwin-memo task bind --base REV`."
        )
    if shared := git.merge_base(bound, head):
        return shared
    raise MemoError(
        f"The bound commit {short(bound)} shares no history with {short(head)}. "
        "Name another base with `darwin-memo task bind --base REV`."
    )
