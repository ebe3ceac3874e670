"""Tells the events that a revert takes out with their work from those that someone merely deleted."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from darwin_memo.ledger.records import Abstention, TicketEvent
from darwin_memo.store import codec
from darwin_memo.store.commits import contents, parsed
from darwin_memo.store.folder import Store

_NAMED = re.compile(r"This reverts commit ([0-9a-f]{7,64})")
Lines = Counter[tuple[str, str]]


def reverted(store: Store, fork: str, deleted: Sequence[str]) -> set[str]:
    """Of the events deleted since `fork`, the ones of tickets whose commit was reverted. None of them moved energy."""
    wanted = {
        codec.id_of(path): path
        for path, content in zip(deleted, contents(store, fork, deleted), strict=True)
        if isinstance(parsed(path, content), TicketEvent | Abstention)
    }
    if not wanted:
        return set()
    reverts = _reverts(store, fork)
    change = _lines(store, fork)
    undone = set()
    for commit, events in _carriers(store, fork).items():
        if (paths := {wanted[event] for event in events if event in wanted}) and store.git.commit(f"{commit}^"):
            undoing = _lines(store, commit, f"{commit}^")
            named = (revert for target, revert in reverts if commit.startswith(target))
            # A squash may drop the message, and a resolved conflict may change the lines: either sign will do.
            if _holds(change, undoing) or any(_touches(_lines(store, f"{each}^", each), undoing) for each in named):
                undone |= paths
    return undone


def _reverts(store: Store, fork: str) -> list[tuple[str, str]]:
    """Each commit that a message since `fork` says it reverts, and the commit that says so."""
    messages = store.git.names("log", "--format=%H %B", f"{fork}..HEAD")
    return [(target, message.split()[0]) for message in messages for target in _NAMED.findall(message)]


def _carriers(store: Store, fork: str) -> dict[str, list[str]]:
    """The events that each commit added. A merge carries those of its branch."""
    listing = ("--full-history", "--diff-merges=first-parent", "--no-renames", "--diff-filter=A", "--name-only")
    log = store.git.run("log", *listing, "--format=%x01%H", fork, "--", f"{store.root.name}/events")
    carried: dict[str, list[str]] = defaultdict(list)
    for commit, *paths in map(str.splitlines, log.split("\x01")[1:]):
        carried[commit] += [codec.id_of(path.strip('"')) for path in paths]
    return carried


def _lines(store: Store, *revisions: str) -> Lines:
    """How many of each line each file outside the store gains or loses. The empty line stands for the file."""
    options = ("--unified=0", "--no-renames", "--no-color", "--no-ext-diff", "--no-prefix")
    patch = store.git.run("diff", *options, *revisions, "--", ":/", f":(exclude){store.root.name}")
    lines: Lines = Counter()
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        file = section.partition("\n")[0]
        lines[file, ""] = 1
        for line in section.partition("\n@@")[2].split("\n"):
            if line.startswith(("+", "-")) and line[1:].strip():
                lines[file, line[1:].strip()] += 1 if line[0] == "+" else -1
    return lines


def _holds(change: Lines, undoing: Lines) -> bool:
    return bool(undoing) and all(change[line] * gain > 0 for line, gain in undoing.items() if gain)


def _touches(revert: Lines, undoing: Lines) -> bool:
    return not undoing or not revert.keys().isdisjoint(undoing)
