"""The files of one commit, without those that git is told to ignore."""

import os
import re
from collections.abc import Iterable

from darwin_memo.base import text
from darwin_memo.base.git import Git
from darwin_memo.store.folder import Store

_SIZE_LIMIT = 200_000


class Tracked:
    """Paths are relative to the top of the repository, where CI and contributor docs lie even if the project does not."""

    def __init__(self, store: Store, commit: str) -> None:
        self._git = Git(store.git.top, store.git.env)
        self._project = store.git.run("rev-parse", "--show-prefix")
        tree = self._git.tree(commit, without=self._project + store.root.name)
        self._files = {path: entry.object for path, entry in tree.items() if entry.mode.startswith("100")}

    def project_files(self) -> list[str]:
        """Those in the project's folder, relative to it."""
        return [path.removeprefix(self._project) for path in self._files if path.startswith(self._project)]

    def matching(self, pattern: re.Pattern[str]) -> list[str]:
        """The paths that match, as seen from the top or from the project."""
        return [path for path in self._files if pattern.match(path.removeprefix(self._project))]

    def read(self, path: str) -> str:
        """The start of a file's text, or nothing if there is no such file."""
        if path not in self._files or ignored(self._git, [path]):
            return ""
        (data,) = self._git.read(self._files[path])
        return text.decode((data or b"")[:_SIZE_LIMIT], errors="replace")

    def cite(self, path: str, content: str, position: int) -> str:
        """`file:line` of a position in a file's content, as seen from the project."""
        line = content.count("\n", 0, max(0, position)) + 1
        return f"{os.path.relpath(path, self._project or '.')}:{line}"


def ignored(git: Git, paths: Iterable[str]) -> set[str]:
    """A file counts even if it was committed, since that is how private files get into a history."""
    listed = os.fsencode("\0".join(f"./{path}" for path in paths))
    answer = git.call("check-ignore", "--no-index", "--stdin", "-z", feed=listed)
    return {path.removeprefix("./") for path in os.fsdecode(answer.stdout).split("\0") if path}
