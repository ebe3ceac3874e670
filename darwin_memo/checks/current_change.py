"""Works out which change is to be judged, also in the middle of a commit, a merge or a rebase."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from darwin_memo.base.git import Git
from darwin_memo.cues import changes
from darwin_memo.cues.changes import Changed
from darwin_memo.store.folder import Store

# "tracked" is the work tree without its untracked files.
Scope = Literal["work tree", "tracked", "staged", "commits"]
_UNTRACKED_FILES = 100_000


@dataclass
class AtHand:
    """What `scope` holds and `base` does not. A line that any commit of `not_new_in` has as well is not its doing.

    `to_come` are the files of the commits that a rebase has yet to replay.
    """

    store: Store
    scope: Scope
    base: str
    head: str | None
    messages: list[str] = field(default_factory=list)
    not_new_in: list[str] = field(default_factory=list)
    to_come: list[str] = field(default_factory=list)

    @cached_property
    def files(self) -> list[Changed]:
        return self.since(self.base) + [Changed(path, {}, []) for path in self.to_come]

    def since(self, commit: str) -> list[Changed]:
        match self.scope:
            case "work tree":
                return changes.in_work_tree(self.store, commit, most_new=_UNTRACKED_FILES)
            case "tracked":
                return changes.tracked(self.store, commit)
            case "staged":
                return changes.staged(self.store, commit)
            case "commits":
                return changes.between(self.store, commit, self.head or "HEAD")


def at_hand(store: Store, target: str | None, scope: Scope, revision: str = "HEAD") -> AtHand:
    """The whole branch is read, since an earlier commit may meet an obligation. A commit answers for its own part."""
    git = store.git
    if revision == "HEAD" and not target and not git.commit("HEAD"):
        return AtHand(store, scope, git.run("hash-object", "-t", "tree", "--stdin"), None)
    head = git.resolve(revision)
    merging, rebasing = ([], []) if scope == "commits" else (_being_merged(git), _being_rebased(git))
    base = changes.fork_point(store, target, [head, *merging])
    change = AtHand(store, scope, base, head)
    for commit in (head, *merging, *rebasing):
        change.messages += changes.messages(store, base, commit)
    tips = changes.target_tips(store, target)
    if base == head and scope != "staged" and not any(git.merge_base(tip, head) for tip in tips):
        branch = target or store.default_branch()
        store.tell(f"This clone does not show where HEAD left {branch}, so no commit was judged. Fetch that branch.")
    # What was cherry-picked or squashed from the target has been accepted there.
    change.not_new_in = [tip for tip in tips if tip not in rebasing and not git.is_ancestor(tip, head)]
    if scope == "staged":
        change.not_new_in += [commit for commit in (head, *merging) if commit != base]
    for commit in rebasing:
        names = ("--name-only", "--relative", "--no-renames", "--diff-filter=d")
        if git.commit("REBASE_HEAD"):
            change.to_come = git.names("diff", *names, "REBASE_HEAD", commit, *changes.outside(store))
    return change


def _being_merged(git: Git) -> list[str]:
    """For the hook `pre-merge-commit`, git has not written MERGE_HEAD yet, and names them in variables."""
    announced = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
    return _commits_in(git, "MERGE_HEAD") or list(filter(git.commit, announced))


def _being_rebased(git: Git) -> list[str]:
    return _commits_in(git, "rebase-merge/orig-head") or _commits_in(git, "rebase-apply/orig-head")


def _commits_in(git: Git, name: str) -> list[str]:
    file = git.folder / git.run("rev-parse", "--git-path", name)
    return file.read_text().split() if file.is_file() else []
