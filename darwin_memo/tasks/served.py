"""What the prompt hook has served, kept in `local/` so that a chat leaves the work tree clean."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from darwin_memo.ledger.records import Commit, Exposure, Id
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file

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


def conversation_file(store: Store, session: str) -> Path:
    return store.local("served") / f"{hashlib.sha256(ascii(session).encode()).hexdigest()[:16]}.json"


def read_conversation(path: Path) -> Conversation:
    try:
        return msgspec.json.decode(b"" if path.is_symlink() else path.read_bytes(), type=Conversation)
    except (OSError, ValueError, RecursionError):
        return Conversation()


def write_conversation(path: Path, conversation: Conversation) -> None:
    replace_file(path, msgspec.json.encode(conversation))


def conversations(store: Store) -> Iterator[tuple[Path, Conversation]]:
    """Old ones are deleted on the way."""
    for path in store.local("served").glob("*.json") if (store.root / "local/served").is_dir() else ():
        if time.time() - path.lstat().st_mtime > _KEPT_SECONDS:
            path.unlink()
        else:
            yield path, read_conversation(path)
