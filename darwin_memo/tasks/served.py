"""What the prompt hook has served, kept in `local/` so that a chat leaves the work tree clean."""

import hashlib
import time
from collections.abc import Iterator

import msgspec

from darwin_memo.ledger.records import Commit, Exposure, Id
from darwin_memo.store.folder import Store
from darwin_memo.store.shelf import Shelf

_KEPT_SECONDS = 30 * 86_400


class Delivery(msgspec.Struct, frozen=True):
    at: float
    head: Commit
    lessons: tuple[Id, ...]
    holdout: Exposure | None = None


class Conversation(msgspec.Struct):
    """`known` are the lessons in the agent's context, and `unpublished` the deliveries that no ticket has yet."""

    known: list[str] = []
    unpublished: list[Delivery] = []


def conversation_name(session: str | None) -> str:
    return hashlib.sha256(ascii(session or "").encode()).hexdigest()[:16]


def served_shelf(store: Store) -> Shelf[Conversation]:
    return store.shelf("served", Conversation)


def conversations(store: Store) -> Iterator[tuple[str, Conversation]]:
    """Old ones are deleted on the way."""
    shelf = served_shelf(store)
    for name, conversation in shelf.items():
        if time.time() - shelf.path(name).stat().st_mtime > _KEPT_SECONDS:
            shelf.delete(name)
        else:
            yield name, conversation
