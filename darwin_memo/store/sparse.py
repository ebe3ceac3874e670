"""Files that the repository has, and that a sparse checkout leaves off the disk."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git


def is_sparse(git: Git) -> bool:
    return git.ask("config", "--type=bool", "core.sparseCheckout") == "true"


def refuse_left_out(folder: Path, paths: Iterable[Path]) -> None:
    """Raise if the checkout that `folder` lies in leaves out one of these files."""
    absent = [path for path in paths if not os.path.lexists(path)]
    if not absent or not is_sparse(Git(folder)):
        return
    git = Git(Git(folder).top)
    names = [f":(literal){path.relative_to(git.folder)}" for path in absent if path.is_relative_to(git.folder)]
    for entry in git.names("ls-files", "-t", "--", *names) if names else ():
        status, name = entry.split(" ", 1)
        if status == "S":
            command = add_command(git, [os.path.dirname(name) or name])
            raise MemoError(f"{name} is in the repository, but this sparse checkout leaves it out. Run: {command}")


def add_command(top: Git, names: Iterable[str]) -> str:
    """The command that adds these paths, given from the top of the repository, to the checkout."""
    place = os.path.relpath(top.folder)
    start = ["git"] if place == "." else ["git", "-C", place]
    return shlex.join([*start, "sparse-checkout", "add", *names])
