"""One tick is due for each day with a commit outside the store, so a dormant repository loses nothing."""

import time
from typing import NamedTuple

from darwin_memo.ledger.records import Tick
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction


class Day(NamedTuple):
    """`not_arrived` are the lessons and tickets that landed later, and must not pay for this day."""

    date: str
    not_arrived: frozenset[str]


def due_days(store: Store, tx: Transaction, revision: str = "HEAD") -> list[Day]:
    """Days are UTC, and counted along the first-parent history since the store was committed."""
    git, name = store.git, store.root.name
    tip = git.resolve(revision)
    added = git.run("log", "--first-parent", "--format=%H", "--diff-filter=A", tip, "--", f"{name}/config.yaml").split()
    if not added:
        return []
    since = ("--first-parent", tip, "--not", f"{added[-1]}^@")
    moments = git.run(
        "log", "--format=%ct", *since, "--", ":/", f":(exclude){name}", ":(top,exclude).prettierignore"
    ).split()
    dates = sorted(set(map(_date, moments)) - {tick.day for tick in tx.every(Tick)})
    if len(dates) < 2:
        return [Day(date, frozenset()) for date in dates]

    arrived: dict[str, str] = {}
    listing = ("--format=%x01%ct", "--name-only", "--no-renames", "--diff-filter=A", "--diff-merges=first-parent")
    for commit in git.run("log", *listing, *since, "--", name).split("\x01")[1:]:
        moment, *paths = commit.splitlines()
        arrived |= dict.fromkeys((codec.id_of(path.strip('"')) for path in paths), _date(moment))
    state = tx.state
    newcomers = [account.id for account in state.accounts.values() if account.cohort not in state.enrolled]
    newcomers += [ticket.id for ticket in tx.pending() if ticket.id not in state.enrolled]
    return [Day(date, frozenset(each for each in newcomers if arrived.get(each, dates[-1]) > date)) for date in dates]


def _date(seconds: str) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(int(seconds)))
