"""How commits and tickets reached the default branch, read from git alone.

First parents cannot be relied on for that: a `git pull` merge that is pushed puts the branch's own past second.
"""

from collections.abc import Collection, Iterator

from darwin_memo.base.git import Git
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec
from darwin_memo.store.commits import added_tickets
from darwin_memo.store.folder import Store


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
