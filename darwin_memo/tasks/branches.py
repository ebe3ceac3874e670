"""Tells whether something that began on another branch belongs to the work at hand, or stayed behind."""

from darwin_memo.base.git import Git
from darwin_memo.store.folder import Store


def current_branch(git: Git) -> str:
    """Empty if HEAD is detached, unless a rebase has done that."""
    if branch := git.branch():
        return branch
    places = git.run("rev-parse", "--git-path", "rebase-merge/head-name", "--git-path", "rebase-apply/head-name")
    for place in places.splitlines():
        if (git.folder / place).is_file():
            return (git.folder / place).read_text().strip().removeprefix("refs/heads/")
    return ""


def stayed_behind(store: Store, branch: str, commit: str, began: float) -> bool:
    """Whether work that began on `branch`, at this commit and time, has since been stashed or committed there.

    If it has not, it came along to the branch that is checked out, as uncommitted files do.
    """
    git = store.git
    if branch == current_branch(git):
        return False
    tip = git.commit(f"refs/heads/{branch}")
    if tip is None:
        return False
    if _has_stash(git, branch, began):
        return True
    return tip != commit and branch != store.default_branch() and not git.is_ancestor(tip, "HEAD")


def _has_stash(git: Git, branch: str, since: float) -> bool:
    for line in (git.ask("stash", "list", "--format=%H %ct %gs") or "").splitlines():
        stash, moment, subject = line.split(" ", 2)
        is_the_branchs = subject.startswith((f"WIP on {branch}:", f"On {branch}:"))
        if is_the_branchs and int(moment) >= int(since) and not _is_applied(git, stash):
            return True
    return False


def _is_applied(git: Git, stash: str) -> bool:
    """`git stash apply` brings the work here and keeps the stash."""
    top = Git(git.top)
    patch = top.call("diff-tree", "--patch", "--binary", f"{stash}^", stash).stdout
    return top.call("apply", "--reverse", "--check", feed=patch).returncode == 0
