"""Reads HEAD and branches from git's files, since starting git takes longer than a query. In doubt, it asks git."""

import os
import re
from pathlib import Path

_HASH = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")


class Unsure(Exception):
    """The repository is laid out in a way that only git can read."""


class Refs:
    def __init__(self, folder: Path) -> None:
        try:
            self._own = _git_folder(os.path.abspath(folder))
            shared = _read(f"{self._own}/commondir")
        except (OSError, ValueError):
            raise Unsure from None
        self._common = os.path.join(self._own, shared) if shared else self._own
        if os.path.exists(f"{self._common}/reftable"):
            raise Unsure

    def branch(self) -> str | None:
        """The full name that HEAD stands for; None where it is detached."""
        head = _read(f"{self._own}/HEAD") or ""
        if not head.startswith("ref: refs/heads/") and not _HASH.fullmatch(head):
            raise Unsure
        return head[5:] if head.startswith("ref: ") else None

    def commit(self, name: str) -> str | None:
        """Of HEAD or a branch's full name; None if there is no such branch."""
        if name == "HEAD":
            branch = self.branch()
            return self.commit(branch) if branch else _read(f"{self._own}/HEAD")
        if ".." in name or "\0" in name:
            raise Unsure
        found = _read(f"{self._common}/{name}")
        if found is None:
            before, listed, _ = f"{_read(f'{self._common}/packed-refs') or ''}\n".partition(f" {name}\n")
            found = before.rpartition("\n")[2] if listed else None
        if found is not None and not _HASH.fullmatch(found):
            raise Unsure
        return found


def _git_folder(folder: str) -> str:
    while not os.path.lexists(found := os.path.join(folder, ".git")):
        if folder == "/" or os.path.lexists(f"{folder}/HEAD"):
            raise Unsure
        folder = os.path.dirname(folder)
    return found if os.path.isdir(found) else os.path.join(folder, (_read(found) or "").removeprefix("gitdir: "))


def _read(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except OSError:
        raise Unsure from None
