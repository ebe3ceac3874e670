"""Finds the store of the work tree that the agent works in, which need not be where the server was started."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from darwin_memo.base.errors import MemoError, Notify
from darwin_memo.lessons.mirrors.live import LiveStore
from darwin_memo.store.folder import Store


def store_for(place: Path | None, worktree: str | None, hints: Sequence[str], notify: Notify) -> Store:
    """`hints` are the call's paths and the client's roots. Only work trees of the server's own repository count."""
    home = _home(place, hints, notify)
    if worktree:
        if sibling := _sibling(home, worktree):
            return sibling
        raise MemoError(f"{worktree[:200]} is not a work tree of this repository that has a store. Give its full path.")
    return next(filter(None, (_sibling(home, hint) for hint in hints[:10] if os.path.isabs(hint))), home)


def _home(place: Path | None, hints: Sequence[str], notify: Notify) -> Store:
    if place:
        return LiveStore.at(place, notify)
    for folder in filter(None, (".", os.environ.get("CLAUDE_PROJECT_DIR"), *filter(os.path.isabs, hints[-1:]))):
        with suppress(MemoError, OSError, ValueError):
            return LiveStore.above(Path(folder), notify)
    return LiveStore.above(Path(), notify)


def _sibling(home: Store, path: str) -> Store | None:
    with suppress(MemoError, OSError, ValueError):
        given = home.project / path
        other = LiveStore.above(next(each for each in (given, *given.parents) if each.is_dir()), home.notify)
        if other.root == home.root or other.git.common_dir == home.git.common_dir:
            return other
    return None
