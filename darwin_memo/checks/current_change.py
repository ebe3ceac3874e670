"""Works out which change is to be judged, also in the middle of a commit, a merge or a rebase."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from darwin_memo.base.git import Git
from darwin_memo.cues import changes
from darwin_memo.cues.changes import ChangedFile
from darwin_memo.store.folder import Store

_MAX_UNTRACKED_FILES = 100_000

# "tracked" is the work tree without its untracked files.
Scope = Literal["work tree", "tracked", "staged", "commits"]


@dataclass
class CurrentChange:
    """What `scope` holds and the commit `base` does not.

    The change does not answer for a line that any commit of `not_new_in` has as well. `parents` are those of them on
    which the staged files will be committed. `paths_to_come` are the files of the commits that a rebase has yet to
    replay.
    """

    store: Store
    scope: Scope
    base: str
    head: str | None
    messages: list[str] = field(default_factory=list)
    not_new_in: list[str] = field(default_factory=list)
    parents: list[str] = field(default_factory=list)
    paths_to_come: list[str] = field(default_factory=list)

    @cached_property
    def files(self) -> list[ChangedFile]:
        files_to_come = [ChangedFile(path, {}, []) for path in self.paths_to_come]
        return self.files_since(self.base) + files_to_come

    def files_since(self, commit: str) -> list[ChangedFile]:
        match self.scope:
            case "work tree":
                return changes.in_work_tree(self.store, commit, max_untracked=_MAX_UNTRACKED_FILES)
            case "tracked":
                return changes.tracked(self.store, commit)
            case "staged":
                return changes.staged(self.store, commit)
            case "commits":
                return changes.between(self.store, commit, self.head or "HEAD")

    def files_at(self, commit: str) -> list[ChangedFile]:
        """The change as it stood at an earlier commit."""
        fork = self.store.git.merge_base(self.base, commit) or self.base
        return changes.between(self.store, fork, commit)


def find_current_change(store: Store, target: str | None, scope: Scope, revision: str = "HEAD") -> CurrentChange:
    """The change since the work left the branch `target`, which by default is the default branch.

    The whole branch is read, since an earlier commit may meet an obligation. A commit answers only for its own part.
    """
    git = store.git
    if revision == "HEAD" and not target and not git.commit("HEAD"):
        empty_tree = git.run("hash-object", "-t", "tree", "--stdin")
        return CurrentChange(store, scope, base=empty_tree, head=None)
    head = git.resolve(revision)
    merging = []
    rebasing = []
    if scope != "commits":
        merging = _heads_being_merged(git)
        rebasing = _heads_being_rebased(git)
    base = changes.fork_point(store, target, [head, *merging])
    change = CurrentChange(store, scope, base, head)
    for commit in (head, *merging, *rebasing):
        change.messages += changes.commit_messages(store, base, commit)

    tips = changes.target_tips(store, target)
    if base == head and scope != "staged" and not any(git.merge_base(tip, head) for tip in tips):
        branch = target or store.default_branch()
        store.tell(f"This clone does not show where HEAD left {branch}, so no commit was judged. Fetch that branch.")
    for tip in tips:
        # What was cherry-picked or squashed from the target has been accepted there.
        if tip not in rebasing and not git.is_ancestor(tip, head):
            change.not_new_in.append(tip)
    if scope == "staged":
        change.parents = [commit for commit in (head, *merging) if commit != base]
        change.not_new_in += change.parents

    if rebasing and git.commit("REBASE_HEAD"):
        options = ("--name-only", "--relative", "--no-renames", "--diff-filter=d")
        change.paths_to_come = git.names("diff", *options, "REBASE_HEAD", rebasing[-1], *store.project_pathspec)
    return change


def _heads_being_merged(git: Git) -> list[str]:
    if heads := _commits_in_git_file(git, "MERGE_HEAD"):
        return heads
    # For the hook `pre-merge-commit`, git has not written MERGE_HEAD yet, and names them in variables.
    announced = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
    return [head for head in announced if git.commit(head)]


def _heads_being_rebased(git: Git) -> list[str]:
    return _commits_in_git_file(git, "rebase-merge/orig-head") or _commits_in_git_file(git, "rebase-apply/orig-head")


def _commits_in_git_file(git: Git, name: str) -> list[str]:
    file = git.own_path(name)
    return file.read_text().split() if file.is_file() else []
