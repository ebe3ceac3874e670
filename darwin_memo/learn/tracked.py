"""The files of one commit, without those that git is told to ignore."""

import os
import re
from collections.abc import Iterable

from darwin_memo.base import text
from darwin_memo.base.git import Git

_SIZE_LIMIT = 200_000


class Tracked:
    """Paths are relative to the folder in which `git` runs. `project` is where the project lies below it, as `app/`."""

    def __init__(self, git: Git, commit: str, project: str = "") -> None:
        self.git = git
        self.commit = commit
        self.project = project
        self.files = {path: entry.object for path, entry in git.tree(commit).items() if entry.mode.startswith("100")}

    @classmethod
    def whole(cls, git: Git, commit: str) -> "Tracked":
        """From the top of the repository, where CI and contributor docs lie even if the project does not."""
        return cls(Git(git.top, git.env), commit, git.run("rev-parse", "--show-prefix"))

    def matching(self, pattern: re.Pattern[str]) -> list[str]:
        """The paths that match, as seen from the top or from the project."""
        return [path for path in self.files if pattern.match(path.removeprefix(self.project))]

    def read(self, path: str) -> str:
        """The start of a file's text, or nothing if there is no such file."""
        if path not in self.files or not not_ignored(self.git, [path]):
            return ""
        (data,) = self.git.read(self.files[path])
        return text.decode((data or b"")[:_SIZE_LIMIT], errors="replace")

    def cite(self, path: str, content: str, position: int) -> str:
        """`file:line` of a position in a file's content, as seen from the project."""
        line = content.count("\n", 0, max(0, position)) + 1
        return f"{os.path.relpath(path, self.project or '.')}:{line}"


def not_ignored(git: Git, paths: Iterable[str]) -> list[str]:
    """A file counts as ignored even if it was once committed, since that is how private files get into a history."""
    paths = list(paths)
    kept: list[str] = []
    while paths:
        listed = os.fsencode("\0".join(f"./{path}" for path in paths))
        answer = git.call("check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching", feed=listed)
        patterns = os.fsdecode(answer.stdout).split("\0")[2::4]
        kept += [path for path, pattern in zip(paths, patterns, strict=False) if pattern[:1] in ("", "!")]
        # Git gives up at a path that today lies behind a link, and that path is left out.
        paths = paths[len(patterns) + 1 :]
    return kept
