"""Tells from git's history what is due: the daily ticks, and the next run of `learn`.

One tick is due for each day with a commit outside the store, so a dormant repository loses nothing.
"""

from collections.abc import Iterable
from typing import NamedTuple

from darwin_memo.base.git import Git, commit_seconds
from darwin_memo.base.text import utc_day
from darwin_memo.ledger.records import Learning, Tick
from darwin_memo.lessons.prompt import marked_files
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_MIN_CHANGES_TO_LEARN_FROM = 30
_MAX_COUNTED_CHANGES = 1000


class DueDay(NamedTuple):
    """A day to tick for. `not_arrived` are the lessons and tickets that landed later, and must not pay for it."""

    date: str
    not_arrived: frozenset[str]


def due_days(store: Store, tx: Transaction, revision: str = "HEAD") -> list[DueDay]:
    """The days that no tick has counted. They are UTC, and follow the branch's own line since the store came."""
    tip = store.git.resolve(revision)
    history = _history_of_the_store(store, tip)
    if not history:
        return []
    ticked = {tick.day for tick in tx.every(Tick)}
    dates = sorted(_working_dates(store, history, tip) - ticked)
    if len(dates) < 2:
        return [DueDay(date, frozenset()) for date in dates]

    arrivals = _arrival_dates(store, history)
    newcomers = _not_enrolled(tx)
    days = []
    for date in dates:
        not_arrived = frozenset(record for record in newcomers if arrivals.get(record, dates[-1]) > date)
        days.append(DueDay(date, not_arrived))
    return days


def _history_of_the_store(store: Store, tip: str) -> list[str]:
    """The revisions that make `git log` list the branch's commits since the store was added. Empty if it never was."""
    revisions = [tip, *_tips_before_pulls(store, tip)]
    config_path = f"{store.root.name}/config.yaml"
    additions = _log(store, revisions, "--format=%H %P", "--diff-filter=A", "--no-patch", "--", config_path)
    if not additions:
        return []
    for line in additions.splitlines():
        parents = line.split()[1:]
        if parents:
            revisions.append(f"^{parents[0]}")
    return revisions


def _tips_before_pulls(store: Store, tip: str) -> list[str]:
    """The second parents of `git pull` merges, which are the branch's own past.

    Only its message tells such a merge from that of a feature.
    """
    branch = store.default_branch()
    only_pulls = ("--merges", "--fixed-strings", f"--grep=branch '{branch}'", f"--grep=origin/{branch}'")
    merges = store.git.run("log", *only_pulls, "--format=%P", tip, "--").splitlines()
    commits = [parents.split()[1] for parents in merges]
    # Another project's branch of the same name has no store.
    config_files = [f"{commit}:./{store.root.name}/config.yaml" for commit in commits]
    configs = store.git.read(*config_files)
    return [commit for commit, config in zip(commits, configs, strict=True) if config is not None]


def _log(store: Store, revisions: list[str], *options: str) -> str:
    return store.git.run("log", "--first-parent", "--stdin", *options, feed="\n".join(revisions).encode())


def _working_dates(store: Store, history: list[str], tip: str) -> set[str]:
    """The dates with a commit to some file that darwin-memo does not write."""
    # The tick itself writes to the files with a rendered block, and one tick must not make the next one due.
    exclusions = [f":(exclude,literal){path}" for path in (store.root.name, *marked_files(store, tip))]
    timestamps = _log(store, history, "--format=%ct", "--", ":/", *exclusions, ":(top,exclude).prettierignore")
    return {utc_day(commit_seconds(timestamp)) for timestamp in timestamps.split()}


def _arrival_dates(store: Store, history: list[str]) -> dict[str, str]:
    """By id, the date on which each record first came to the branch."""
    options = ("--format=%x01%ct", "--name-only", "--no-renames", "--diff-filter=A", "--diff-merges=first-parent")
    output = _log(store, history, *options, "--", store.root.name)
    arrivals = {}
    for commit in output.split("\x01")[1:]:
        timestamp, *paths = commit.splitlines()
        date = utc_day(commit_seconds(timestamp))
        for path in paths:
            arrivals[codec.id_of(path.strip('"'))] = date
    return arrivals


def _not_enrolled(tx: Transaction) -> list[str]:
    """The lessons and pending tickets that no tick has seen yet."""
    state = tx.state
    lessons = [account.id for account in state.accounts.values() if account.cohort not in state.enrolled]
    tickets = [ticket.id for ticket in tx.pending() if ticket.id not in state.enrolled]
    return lessons + tickets


def last_learned_commit(git: Git, runs: Iterable[Learning], tip: str, until: int | None = None) -> str | None:
    """How far `learn` has read: the latest commit on the way to `tip` that one of these runs reached.

    The order in which the runs were merged does not matter.
    """
    reached = {run.tip for run in runs}
    if not reached:
        return None
    options = ["--topo-order"]
    if until is not None:
        options.append(f"--min-age={until}")
    for commit in git.run("rev-list", *options, tip, "--").split():
        if commit in reached:
            return commit
    return None


def learning_reminder(store: Store) -> str | None:
    """A reminder to run `learn`, if enough changes were accepted since its last run. Fetches nothing."""
    with store.transaction() as tx:
        reached = sorted({run.tip for run in tx.every(Learning)})
    git = store.offline("Not every change since the last run of `learn` was counted.").git
    options = ("--count", "--first-parent", "--ignore-missing", f"--max-count={_MAX_COUNTED_CHANGES}")
    changes = 0
    for tip in git.tips(store.default_branch()):
        output = git.ask("rev-list", *options, tip, "--not", *reached, *store.project_pathspec)
        changes = max(changes, int(output or 0))
    if changes < _MIN_CHANGES_TO_LEARN_FROM:
        return None
    number = f"At least {changes:,}" if changes == _MAX_COUNTED_CHANGES else str(changes)
    since = "since the last run of `learn`" if reached else "that `learn` has not read"
    return f"{number} changes were accepted {since}. Draw lessons from their corrections with: darwin-memo learn"
