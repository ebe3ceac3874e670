"""Works out what a change is measured against, so that a teammate's fix or regression is never this task's."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.git import Git
from darwin_memo.evaluation.suite import bind
from darwin_memo.ledger.records import Binding, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.codec import event_path
from darwin_memo.store.folder import Store


class Baseline(NamedTuple):
    """The base and its evaluation. `moved` says that the base is not the commit that the tickets were bound to."""

    binding: Binding
    moved: bool


def nearest_target(git: Git, tips: Sequence[str], head: str) -> str | None:
    """Of the local and the remote tip of the target branch, the one that shares most with head."""
    nearest = None
    nearest_fork = None
    for tip in tips:
        fork = git.merge_base(tip, head)
        if nearest is None or (fork and (nearest_fork is None or not git.is_ancestor(fork, nearest_fork))):
            nearest = tip
            nearest_fork = fork
    return nearest


def newest_pulled_commit(store: Store, ticket: TicketState, head: str) -> str | None:
    """For work on the default branch itself: the newest commit by someone else that was pulled since the ticket.

    Raises if that commit already holds some of the work, since no base would then part the two.
    """
    git = store.git
    bound = ticket.binding.commit
    remote = git.commit(f"refs/remotes/origin/{store.default_branch()}")
    shared = git.merge_base(remote, head) if remote else None
    if not shared:
        return None
    own_authors = _own_authors(store, ticket, head)
    outside_store = ("--", ":/", f":(exclude){store.root.name}")
    options = ("--no-merges", "--full-history", "--topo-order", "--no-show-signature", "--format=%H %ae")
    log = git.ask("log", *options, shared, f"^{bound}", *outside_store) or ""
    own = []
    pulled = []
    for line in log.splitlines():
        commit, _, author = line.partition(" ")
        if author in own_authors:
            own.append(commit)
        else:
            pulled.append(commit)
    if not pulled:
        return None
    if not own:
        return shared
    newest = pulled[0]
    holds_all_pulled = all(git.is_ancestor(commit, newest) for commit in pulled)
    if holds_all_pulled and not any(git.is_ancestor(commit, newest) for commit in own):
        return newest
    raise MemoError(
        f"Since ticket {short(ticket.id)}, other people's commits such as {short(newest)} are mixed with yours, and "
        "would count as yours. Name your last commit with --head and, if theirs came first, the commit before your "
        "work with `darwin-memo task bind --base REV`."
    )


def _own_authors(store: Store, ticket: TicketState, head: str) -> set[str]:
    """The addresses of this clone's user, and of whoever committed the ticket."""
    git = store.git
    user = git.ask("var", "GIT_AUTHOR_IDENT") or ""
    address = user.partition("<")[2].partition(">")[0]
    path = f"{store.root.name}/{event_path(ticket.id, ticket.opened)}"
    committers = git.run("log", "--no-show-signature", "--format=%ae", head, "--", path)
    return {address, *committers.splitlines()}


def find_baseline(store: Store, tickets: Sequence[TicketState], head: str, target: str | None) -> Baseline:
    """Choose the base for a task's tickets, and bind the evaluation there.

    `target` is the tip of the branch that the change is meant for; None for work on that branch itself.
    """
    git = store.git
    earliest = _earliest_binding(git, tickets)
    _fetch_history(git, earliest.commit, head, target)
    base = _base_commit(git, earliest.commit, head, target)
    moved = base != earliest.commit

    # A person's choice of tests holds for the whole task, whichever ticket carries it.
    bindings = [ticket.binding for ticket in tickets]
    tests = next((binding.tests for binding in bindings if binding.tests), None)
    paths = next((binding.paths for binding in bindings if binding.chosen), ())
    if tests and not git.obtain(tests):
        raise Abstain(f"Commit {short(tests)}, which holds the acceptance tests, is absent. Push or fetch it.")

    binding = bind(store, base, paths, tests, target)
    only_fingerprint_differs = binding != earliest and binding == replace(earliest, fingerprint=binding.fingerprint)
    # It may differ merely for the target's settings, so try the base's own too.
    if only_fingerprint_differs and bind(store, base, paths, tests) != earliest:
        raise MemoError(
            f"The evaluation at {short(base)} is not the one that the ticket was bound to: the ticket or the "
            "evaluation settings were edited. To accept that, run `darwin-memo task bind`."
        )
    return Baseline(binding, moved)


def _earliest_binding(git: Git, tickets: Sequence[TicketState]) -> Binding:
    earliest = tickets[0].binding
    for ticket in tickets[1:]:
        if ticket.binding.commit != earliest.commit and git.is_ancestor(ticket.binding.commit, earliest.commit):
            earliest = ticket.binding
    return earliest


def _fetch_history(git: Git, bound: str, head: str, target: str | None) -> None:
    """Deepen a shallow clone that does not connect head with the bound commit and the target."""

    def is_too_shallow() -> bool:
        if not git.is_shallow():
            return False
        if not git.is_ancestor(bound, head):
            return True
        return target is not None and git.merge_base(target, head) is None

    if is_too_shallow():
        git.deepen()
        if is_too_shallow():
            raise Abstain(
                f"This is a shallow clone, and the history from {short(bound)} to {short(head)} could not be fetched. "
                "Run `git fetch --unshallow`, or check out with `fetch-depth: 0`."
            )


def _base_commit(git: Git, bound: str, head: str, target: str | None) -> str:
    """The bound commit, unless head no longer descends from it or has since taken in more of the target."""
    fork = git.merge_base(target, head) if target else None
    if git.is_ancestor(bound, head) and (fork is None or git.is_ancestor(fork, bound)):
        return bound
    if fork:
        return fork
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
