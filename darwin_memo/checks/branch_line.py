"""A branch's own line of commits: its first parents, and the past that a `git pull` merge put second."""

import re

from darwin_memo.checks.commits import Commit, log
from darwin_memo.store.folder import Store


def default_tip(store: Store) -> str:
    """The default branch here, or on `origin` if that is further on. It needs no store."""
    tips = store.git.tips(_default_branch(store)) or [store.git.resolve()]
    return tips[-1] if store.git.is_ancestor(tips[0], tips[-1]) else tips[0]


def own_line(store: Store, revisions: list[str], *limits: str) -> list[Commit]:
    """Oldest first, without the merges that `git pull` made. `limits` are options of `git log`."""
    branch = re.escape(_default_branch(store))
    pull = re.compile(rf"Merge (remote-tracking )?branch '(refs/remotes/)?(origin/)?{branch}'( |$)")
    excluded = [revision for revision in revisions if revision.startswith("^")]
    waiting = log(store.git, revisions, "--first-parent", *limits)[::-1]
    line = []
    while waiting:
        commit = waiting.pop()
        if commit.is_merge and pull.match(commit.subject) and not _is_of_another_project(store, commit):
            past = [commit.parents[1], f"^{commit.parents[0]}", *excluded]
            waiting += log(store.git, past, "--first-parent", *limits)[::-1]
        else:
            line.append(commit)
    return line[::-1]


def _default_branch(store: Store) -> str:
    return store.default_branch() if (store.root / "config.yaml").exists() else store.git.default_branch()


def _is_of_another_project(store: Store, merge: Commit) -> bool:
    """Whether it brings in a branch of the same name that lacks our store, as a fork's upstream does."""
    if not (store.root / "config.yaml").exists():
        return False
    ours, theirs = store.git.read(*(f"{parent}:./{store.root.name}/config.yaml" for parent in merge.parents[:2]))
    return ours is not None and theirs is None
