"""Asks git which files a shell command wrote. The command's text plays no part."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from darwin_memo.agents import fast_path
from darwin_memo.agents.events import Event
from darwin_memo.base.git import Git

_STATUS = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=all", "--no-renames")
# How many fields stand before the path, by the first letter of a status line.
_FIELDS = {"1": 8, "u": 10, "?": 1}
_COMMITS_AT_ONCE = 20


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


def written_by_command(root: str, event: Event) -> Written:
    """Those that differ from HEAD as it was, and were touched since the command began."""
    began = fast_path.marked_at(root, fast_path.conversation_name(event))
    fast_path.mark(root, event)
    if began is None:
        return NOTHING
    git = Git(Path(root).resolve().parent)
    outside = ("--", ".", f":(exclude){os.path.basename(root)}")
    head, changed = _status(git, outside)
    uncommitted = touched_since(git.folder, changed, began)
    last_head = fast_path.last_head(root, event)
    if head == last_head or last_head is None:
        return Written(uncommitted, [])
    base = _before_new_commits(git, last_head)
    committed = git.names("diff", "--name-only", "--relative", base, "HEAD", *outside)
    return Written(uncommitted, touched_since(git.folder, committed, began), base, moved_head=True)


def _status(git: Git, outside: tuple[str, ...]) -> tuple[str, list[str]]:
    """HEAD's commit, and the files that differ from it."""
    head, changed = "", []
    for line in git.names("status", *_STATUS, *outside):
        if line.startswith("# branch.oid "):
            head = line.rpartition(" ")[2]
        elif line[0] in _FIELDS:
            from_the_top = line.split(" ", _FIELDS[line[0]])[-1]
            changed.append(os.path.relpath(git.top / from_the_top, git.folder))
    return head, changed


def touched_since(project: Path, paths: Iterable[str], moment: int) -> list[str]:
    """A deleted file was touched when its folder was."""
    touched = []
    for path in paths:
        place = project / path
        while not os.path.lexists(place):
            place = place.parent
        if place.lstat().st_ctime_ns >= moment:
            touched.append(path)
    return touched


def _before_new_commits(git: Git, last_head: str) -> str:
    """Where HEAD stood before the plain commits that were just made. What a pull, merge or switch brings is others'."""
    log = git.ask("log", "--walk-reflogs", f"--max-count={_COMMITS_AT_ONCE}", "--format=%H %gs", "HEAD", "--")
    for line in (log or "").splitlines():
        commit, _, action = line.partition(" ")
        if commit == last_head or not action.startswith(("commit:", "commit (amend):")):
            return commit
    return "HEAD"
