"""What people wrote stays in git's common directory, which `git clean` and `git worktree remove` leave alone."""

import os
from pathlib import Path

from darwin_memo.base.git import Git
from darwin_memo.store.lock import locked
from darwin_memo.store.writes import replace_file

# Release 0.1.0 keeps these in each work tree's `local/`.
_STRAYS = ("notes", "drafts", "history.sqlite")
_LOCK_SECONDS = 60


def work_trees(git: Git) -> list[Path]:
    """The folder that `git` runs in, as each work tree of the clone has it."""
    inside = git.folder.relative_to(git.top)
    listed = git.run("worktree", "list", "--porcelain").splitlines()
    return [Path(line.removeprefix("worktree ")) / inside for line in listed if line.startswith("worktree ")]


def kept_folder(git: Git) -> Path:
    """One for each store of the clone, shared by its work trees."""
    inside = git.folder.relative_to(git.top).parts
    return git.common_dir.joinpath("darwin-memo", *(("projects", *inside) if inside else ()))


def has_strays(local: Path) -> bool:
    return not local.is_symlink() and any(_is_real(local / name) for name in _STRAYS)


def move_strays(local: Path, kept: Path) -> None:
    """A history gets a name of its own, since each work tree may have one. Opening the history takes those in."""
    with locked(local / "history.lock", _LOCK_SECONDS):
        for folder in filter(_is_real, (local / "notes", local / "drafts")):
            (kept / folder.name).mkdir(parents=True, exist_ok=True)
            for file in folder.iterdir():
                _move(file, kept / folder.name / file.name)
            folder.rmdir()
        if _is_real(local / "history.sqlite"):
            kept.mkdir(parents=True, exist_ok=True)
            name = f"history-from-{os.urandom(4).hex()}.sqlite"
            for ending in ("-journal", ""):
                _move(local / f"history.sqlite{ending}", kept / f"{name}{ending}")
        (local / "history-vectors.sqlite").unlink(missing_ok=True)


def _is_real(path: Path) -> bool:
    return path.exists() and not path.is_symlink()


def _move(file: Path, target: Path) -> None:
    """By a copy, since a work tree may lie on another disk than its repository."""
    if _is_real(file) and not target.exists():
        replace_file(target, file.read_bytes(), private=True)
    file.unlink(missing_ok=True)
