"""The files of one commit, without those that git is told to ignore."""

import os
import re
from collections.abc import Iterable

from darwin_memo.base import text
from darwin_memo.base.git import Git

_SIZE_LIMIT = 200_000


class Tracked:
    """Paths are relative to the folder in which `git` runs."""

    def __init__(self, git: Git, commit: str) -> None:
        self.git = git
        self.commit = commit
        self.files = {path: entry.object for path, entry in git.tree(commit).items() if entry.mode.startswith("100")}

    def matching(self, pattern: re.Pattern[str]) -> list[str]:
        return not_ignored(self.git, filter(pattern.search, self.files))

    def read(self, path: str) -> str:
        """The start of a file's text, or nothing if there is no such file."""
        if path not in self.files or not not_ignored(self.git, [path]):
            return ""
        (data,) = self.git.read(self.files[path])
        return text.decode((data or b"")[:_SIZE_LIMIT], errors="replace")


def not_ignored(git: Git, paths: Iterable[str]) -> list[str]:
    """A file counts as ignored even if it was once committed, since that is how private files get into a history."""
    paths = list(paths)
    listed = os.fsencode("\0".join(f"./{path}" for path in paths))
    answer = git.call("check-ignore", "--no-index", "--stdin", "-z", feed=listed)
    ignored = set(os.fsdecode(answer.stdout).split("\0"))
    return [path for path in paths if f"./{path}" not in ignored]
