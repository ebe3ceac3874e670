"""One tick is due for each day with a commit outside the store, so a dormant repository loses nothing."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from darwin_memo.base.git import Git
from darwin_memo.ledger.records import Learning, Tick
from darwin_memo.lessons.prompt import marked_files
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# JOINED due:
# One tick is due for each day with a commit outside the store, so a dormant repository loses nothing.


class Day(NamedTuple):
    """`not_arrived` are the lessons and tickets that landed later, and must not pay for this day."""

    date: str
    not_arrived: frozenset[str]


def due_days(store: Store, tx: Transaction, revision: str = "HEAD") -> list[Day]:
    """Days are UTC, and counted along the branch's own line since the store was committed."""
    tip = store.git.resolve(revision)
    name, line = store.root.name, _tips(store, tip)

    def log(*options: str) -> str:
        return store.git.run("log", "--first-parent", "--stdin", *options, feed="\n".join(line).encode())

    added = log("--format=%H %P", "--diff-filter=A", "--no-patch", "--", f"{name}/config.yaml").splitlines()
    if not added:
        return []
    line += [f"^{parent}" for commit in added for parent in commit.split()[1:2]]
    # The tick itself writes to the files with a rendered block, and one tick must not make the next one due.
    ours = [f":(exclude,literal){path}" for path in (name, *marked_files(store, tip))]
    moments = log("--format=%ct", "--", ":/", *ours, ":(top,exclude).prettierignore").split()
    dates = sorted(set(map(_date, moments)) - {tick.day for tick in tx.every(Tick)})
    if len(dates) < 2:
        return [Day(date, frozenset()) for date in dates]

    arrived: dict[str, str] = {}
    listing = ("--format=%x01%ct", "--name-only", "--no-renames", "--diff-filter=A", "--diff-merges=first-parent")
    for commit in log(*listing, "--", name).split("\x01")[1:]:
        moment, *paths = commit.splitlines()
        arrived |= dict.fromkeys((codec.id_of(path.strip('"')) for path in paths), _date(moment))
    state = tx.state
    newcomers = [account.id for account in state.accounts.values() if account.cohort not in state.enrolled]
    newcomers += [ticket.id for ticket in tx.pending() if ticket.id not in state.enrolled]
    return [Day(date, frozenset(each for each in newcomers if arrived.get(each, dates[-1]) > date)) for date in dates]


def _tips(store: Store, tip: str) -> list[str]:
    """A `git pull` merge puts the branch's own past second. Only its message tells it from the merge of a feature."""
    branch = store.default_branch()
    pulls = ("--merges", "--fixed-strings", f"--grep=branch '{branch}'", f"--grep=origin/{branch}'")
    pasts = [parents.split()[1] for parents in store.git.run("log", *pulls, "--format=%P", tip, "--").splitlines()]
    # Another project's branch of the same name has no store.
    settings = store.git.read(*(f"{past}:./{store.root.name}/config.yaml" for past in pasts))
    return [tip, *(past for past, found in zip(pasts, settings, strict=True) if found is not None)]


def _date(seconds: str) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(int(seconds)))


# JOINED bookmark:
# How far `learn` has read, and whether enough has gathered for it to read on.

ENOUGH = 30
_COUNTED = 1000


def bookmark(git: Git, runs: Iterable[Learning], tip: str, until: int | None = None) -> str | None:
    """The latest commit on the way to `tip` that one of these runs reached, in whichever order they were merged."""
    reached = {run.tip for run in runs}
    if not reached:
        return None
    limits = [] if until is None else [f"--min-age={until}"]
    for commit in git.run("rev-list", "--topo-order", *limits, tip, "--").split():
        if commit in reached:
            return commit
    return None


def learning_due(store: Store) -> str | None:
    """A sentence for people, if enough changes were accepted since the last run. Fetches nothing."""
    with store.transaction() as tx:
        reached = sorted({run.tip for run in tx.every(Learning)})
    git = store.offline("Not every change since the last run of `learn` was counted.").git
    tips = git.tips(store.default_branch())
    if not tips:
        return None
    counting = ("rev-list", "--count", "--first-parent", "--ignore-missing", f"--max-count={_COUNTED}")
    outside_the_store = ("--", ".", f":(exclude){store.root.name}")
    changes = max(int(git.ask(*counting, tip, "--not", *reached, *outside_the_store) or 0) for tip in tips)
    if changes < ENOUGH:
        return None
    number = f"At least {changes:,}" if changes == _COUNTED else str(changes)
    since = "since the last run of `learn`" if reached else "that `learn` has not read"
    return f"{number} changes were accepted {since}. Draw lessons from their corrections with: darwin-memo learn"
