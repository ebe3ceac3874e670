"""Spare copies of the records that git's hook has staged, until a commit holds them.

If the commit is refused they stay staged, and `git reset --hard` would delete them.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

from darwin_memo.base.git import Git
from darwin_memo.store import codec, writes

FOLDER = "staged"


def keep(root: Path, folder: Path, paths: Iterable[str]) -> None:
    """`paths` are from the store's `root`."""
    for path in paths:
        shutil.copyfile(root / path, folder / path.replace("/", "+"))


def release_committed(root: Path, git: Git) -> None:
    copies = _copies(root)
    in_head = git.read(*(f"HEAD:./{root.name}/{path}" for path in copies))
    for copy, content in zip(copies.values(), in_head, strict=True):
        if content is not None:
            copy.unlink()


def bring_back_lost(root: Path, git: Git) -> None:
    """One that a commit or a stash holds is not lost."""
    for path, copy in _copies(root).items():
        if (root / path).exists():
            continue
        if not git.ask("log", "--all", "--full-history", "-1", "--format=%H", "--", f"{root.name}/{path}"):
            writes.land(root, {path: copy.read_bytes()})
            copy.unlink()


def _copies(root: Path) -> dict[str, Path]:
    copies = {}
    for copy in (root / "local" / FOLDER).glob("*.json"):
        path = copy.name.replace("+", "/")
        if codec.RECORD_PATH.fullmatch(path) and copy.resolve() == copy:
            copies[path] = copy
    return copies
