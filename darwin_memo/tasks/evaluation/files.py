"""A project's files by their paths from its root, whether they are in a commit or on disk."""

import tomllib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from darwin_memo.base.git import Git, Tree


class Files:
    def __init__(self, paths: Collection[str], read: Callable[[Sequence[str]], Sequence[bytes | None]]) -> None:
        self.paths = paths
        self._read = read
        self._known: dict[str, bytes] = {}

    @classmethod
    def committed(cls, git: Git, tree: Tree) -> "Files":
        return cls(tree, lambda paths: git.read(*(tree[path].object for path in paths)))

    @classmethod
    def on_disk(cls, folder: Path, paths: Collection[str]) -> "Files":
        present = {path for path in paths if (folder / path).is_file()}
        return cls(present, lambda wanted: [(folder / path).read_bytes() for path in wanted])

    def read(self, *paths: str) -> dict[str, bytes]:
        """Those of the paths that exist."""
        unread = [path for path in paths if path in self.paths and path not in self._known]
        self._known |= {path: content or b"" for path, content in zip(unread, self._read(unread), strict=True)}
        return {path: self._known[path] for path in paths if path in self._known}

    def toml(self, path: str) -> dict[str, Any]:
        """Nothing for a file that is absent or invalid. The tool whose file it is will say what is wrong with it."""
        try:
            return tomllib.loads(self.read(path).get(path, b"").decode("utf-8-sig"))
        except ValueError:
            return {}
