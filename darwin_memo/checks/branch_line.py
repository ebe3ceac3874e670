"""A branch's own line of commits: its first parents, and the past that a `git pull` merge put second."""

import re
from typing import NamedTuple

from darwin_memo.base.git import Git
from darwin_memo.checks.commits import Commit, log
from darwin_memo.store.folder import Store


class Line(NamedTuple):
    """`commits` are oldest first. `pulls` are the merges that `git pull` made, which change nothing themselves."""

    commits: list[Commit]
    pulls: list[Commit]


def default_tip(store: Store) -> str:
    """The default branch here, or on `origin` if that is further on. It needs no store."""
    tips = store.git.tips(_default_branch(store)) or [store.git.resolve()]
    return tips[-1] if store.git.is_ancestor(tips[0], tips[-1]) else tips[0]


def own_line(store: Store, revisions: list[str], since: int | None, until: int | None, most: int | None) -> Line:
    """Between two times. Of each chain of first parents it reads only the newest `most` commits."""
    branch = re.escape(_default_branch(store))
    pull = re.compile(rf"Merge (remote-tracking )?branch '(refs/remotes/)?(origin/)?{branch}'( |$)")
    limits = {"--max-age": since, "--min-age": until, "--max-count": most}
    options = [f"{option}={value}" for option, value in limits.items() if value is not None]
    excluded = [revision for revision in revisions if revision.startswith("^")]

    def chain(*tips: str) -> list[Commit]:
        commits = log(store.git, tips, "--first-parent", *options)
        if until is not None:  # A later pull may have brought commits from before then.
            commits = log(store.git, tips, "--first-parent", "--merges", f"--max-age={until + 1}") + commits
        return commits[::-1]

    line, waiting = Line([], []), chain(*revisions)
    while waiting:
        commit = waiting.pop()
        if commit.is_merge and pull.match(commit.subject) and not _is_of_another_project(store, commit):
            line.pulls.append(commit)
            waiting += chain(commit.parents[1], f"^{commit.parents[0]}", *excluded)
        elif until is None or commit.committed_at <= until:
            line.commits.append(commit)
    line.commits.reverse()
    return line


def merged_commits(git: Git, line: Line) -> dict[str, Commit]:
    """Those that the line's merges brought, by id."""
    heads = [commit.parents[1] for commit in line.commits if commit.is_merge]
    if not heads:
        return {}
    on_line = {commit.id for commit in (*line.commits, *line.pulls)}
    starts = {parent for commit in line.commits for parent in commit.parents[:1]} - on_line
    past = log(git, [*heads, *(f"^{start}" for start in starts)])
    return {commit.id: commit for commit in past if commit.id not in on_line}


def _default_branch(store: Store) -> str:
    return store.default_branch() if (store.root / "config.yaml").exists() else store.git.default_branch()


def _is_of_another_project(store: Store, merge: Commit) -> bool:
    """Whether it brings in a branch of the same name that lacks our store, as a fork's upstream does."""
    if not (store.root / "config.yaml").exists():
        return False
    ours, theirs = store.git.read(*(f"{parent}:./{store.root.name}/config.yaml" for parent in merge.parents[:2]))
    return ours is not None and theirs is None
