"""The file of keys, outside the repository. Destroying a key needs neither the passphrase nor the extra."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import FORMAT
from darwin_memo.store.codec import check_format
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import locked, replace_file

_MAX_FILE_BYTES = 256 << 20
_LOCK_SECONDS = 60


class Keyring(Struct, kw_only=True):
    """`signer` and each of `lessons` is wrapped under the passphrase. `cost` is the exponent of scrypt's N."""

    format: int = FORMAT
    salt: bytes
    cost: Annotated[int, Meta(ge=14, le=20)]
    address: str
    signer: bytes
    lessons: dict[str, bytes] = {}


def _keys_folder() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(os.path.expanduser(os.environ.get("DARWIN_MEMO_KEYS") or f"{data}/darwin-memo/keys")).resolve()


def keyring_file(store: Store) -> Path:
    return _keys_folder() / f"{public_id(store)}.json"


@contextmanager
def locked_keyring(store: Store) -> Iterator[Path]:
    """The keyring's path, under its lock."""
    path = keyring_file(store)
    if path.is_relative_to(store.git.top):
        raise MemoError(f"{path.parent} is inside the repository. Name a folder outside it with DARWIN_MEMO_KEYS.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(path.with_suffix(".lock"), _LOCK_SECONDS):
        yield path


def parse_keyring(source: str, name: str) -> Keyring:
    check_format(name, source)
    try:
        return msgspec.json.decode(source, type=Keyring)
    except ValueError as error:
        raise MemoError(f"{name} is damaged ({error}). Restore it from a backup.") from None


def read_keyring(path: Path) -> Keyring:
    if not path.exists():
        raise MemoError(f"There are no keys at {path}. Make them with: darwin-memo anchor keys create")
    if path.stat().st_mode & 0o077:
        path.chmod(0o600)
    return parse_keyring(text.read_json(path, _MAX_FILE_BYTES), str(path))


def write_keyring(path: Path, keyring: Keyring | None) -> None:
    """Save the keyring, or for None delete it. The old file is then overwritten, as far as the disk allows that."""
    for leftover in path.parent.glob(f".{path.name}.*"):
        leftover.unlink()
    with open(path if path.exists() else os.devnull, "r+b") as old:
        if keyring is None:
            path.unlink()
        else:
            replace_file(path, msgspec.json.format(msgspec.json.encode(keyring)), private=True)
        with suppress(OSError):
            old.write(bytes(os.fstat(old.fileno()).st_size))
            old.flush()
            os.fsync(old.fileno())


def keyrings_with(lessons: Collection[str]) -> list[Path]:
    """The keyrings that name one of the lessons. Any store's may: a lesson restored into a new one keeps its key."""
    if not lessons:
        return []
    paths = []
    for path in sorted(_keys_folder().glob("[0-9a-f]" * 16 + ".json")):
        # Not parsed, so that another store's damaged keyring is in nobody's way.
        ids = set(re.findall(r'"(\w{16})"', text.decode(path.read_bytes(), "replace")))
        if not ids.isdisjoint(lessons):
            paths.append(path)
    return paths


def destroy_keys(lessons: Collection[str]) -> int:
    destroyed = 0
    for path in keyrings_with(lessons):
        with locked(path.with_suffix(".lock"), _LOCK_SECONDS):
            keyring = read_keyring(path)
            for lesson in lessons:
                if keyring.lessons.pop(lesson, None) is not None:
                    destroyed += 1
            write_keyring(path, keyring)
    return destroyed


def public_id(store: Store) -> str:
    """An id for the store that is the same in every clone, and says nothing about the repository."""
    name = store.config().repository
    if not name:
        first_commits = store.git.ask("rev-list", "--max-parents=0", "HEAD") or "-"
        name = min(first_commits.split())
    return hashing.digest(["anchor", name])[:16]
