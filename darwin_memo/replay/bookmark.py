"""How far `learn` has read, and whether enough has gathered for it to read on."""

from collections.abc import Iterable

from darwin_memo.base.git import Git
from darwin_memo.ledger.records import Learning
from darwin_memo.store.folder import Store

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
