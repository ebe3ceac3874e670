"""Asks git which files a shell command wrote. The command's text plays no part."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from darwin_memo.agents import fast_path
from darwin_memo.agents.events import Event
from darwin_memo.base.git import Git

_STATUS_OPTIONS = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=all", "--no-renames")
# By the first character of a line of `git status`: changed, unmerged or untracked.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}
_MAX_NEW_COMMITS = 20


class Written(NamedTuple):
    """The files that a command wrote: those still `uncommitted`, and those that it `committed` on top of `base`."""

    uncommitted: list[str]
    committed: list[str]
    base: str = "HEAD"
    moved_head: bool = False

    @property
    def changes_anything(self) -> bool:
        return bool(self.uncommitted or self.moved_head)


NOTHING = Written([], [])


def written_since(root: str, event: Event, command_began: int) -> Written:
    """The files that differ from HEAD as it was before the command, and were touched since the command began."""
    git = Git(Path(root).resolve().parent)
    outside_store = ("--", ".", f":(exclude){os.path.basename(root)}")
    head, changed = _status(git, outside_store)
    uncommitted = touched_since(git.folder, changed, command_began)
    last_head = fast_path.last_head(root, event)
    if last_head is None or head == last_head:
        return Written(uncommitted, [])
    base = _base_of_new_commits(git, last_head)
    in_new_commits = git.names("diff", "--name-only", "--relative", base, "HEAD", *outside_store)
    committed = touched_since(git.folder, in_new_commits, command_began)
    return Written(uncommitted, committed, base, moved_head=True)


def touched_since(project: Path, paths: Iterable[str], since_ns: int) -> list[str]:
    """The paths that changed at or after that time. A deleted file counts as changed when its folder did."""
    touched = []
    for path in paths:
        existing = project / path
        while not os.path.lexists(existing):
            existing = existing.parent
        if existing.lstat().st_ctime_ns >= since_ns:
            touched.append(path)
    return touched


def _status(git: Git, pathspec: tuple[str, ...]) -> tuple[str, list[str]]:
    """HEAD's commit, and the files that differ from it, from one call of git."""
    head = ""
    changed = []
    for line in git.names("status", *_STATUS_OPTIONS, *pathspec):
        if line.startswith("# branch.oid "):
            head = line.rpartition(" ")[2]
        elif line[0] in _FIELDS_BEFORE_PATH:
            path_from_top = line.split(" ", _FIELDS_BEFORE_PATH[line[0]])[-1]
            changed.append(os.path.relpath(git.top / path_from_top, git.folder))
    return head, changed


def _base_of_new_commits(git: Git, last_head: str) -> str:
    """Where HEAD stood before the plain commits that were just made. A pull, merge or switch brings others' work."""
    reflog = git.ask("log", "--walk-reflogs", f"--max-count={_MAX_NEW_COMMITS}", "--format=%H %gs", "HEAD", "--")
    for line in (reflog or "").splitlines():
        commit, _, action = line.partition(" ")
        if commit == last_head or not action.startswith(("commit:", "commit (amend):")):
            return commit
    return "HEAD"
