"""Gathers the evidence that `learn` works from."""

from darwin_memo.base.errors import MemoError
from darwin_memo.checks.accepted import accepted_changes
from darwin_memo.learn.evidence import Evidence
from darwin_memo.learn.guides import guides
from darwin_memo.learn.tracked import Tracked
from darwin_memo.store.folder import Store

CHANGES = 500


def gather(store: Store, *, since: int | None = None, until: int | None = None, after: str | None = None) -> Evidence:
    """Read the default branch between two times, in seconds. `after` is the tip of an earlier run.

    Docs and CI are read as they stood at `until`. The store's folder need not exist.
    """
    tip = _tip(store, until)
    changes = accepted_changes(store, tip, after=after, since=since, last=CHANGES)
    pieces = list(guides(Tracked(store.git, tip)))
    return Evidence(tip=tip, pieces=[piece.masked() for piece in pieces], changes=changes, notes=[])


def _tip(store: Store, until: int | None) -> str:
    """The default branch's last commit, of its local and its remote tip the later one."""
    git = store.git
    branch = store.default_branch() if (store.root / "config.yaml").exists() else git.default_branch()
    tips = git.tips(branch) or [git.resolve()]
    tip = tips[0] if git.is_ancestor(tips[-1], tips[0]) else tips[-1]
    if until is None:
        return tip
    if earlier := git.run("rev-list", "--first-parent", "--max-count=1", f"--min-age={until}", tip):
        return earlier
    raise MemoError(f"This clone has no commit on {branch} before that date. Choose a later one.")
