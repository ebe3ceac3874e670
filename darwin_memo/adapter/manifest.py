"""What an adapter was made from."""

from pathlib import Path

import msgspec
from msgspec import Struct

from darwin_memo.adapter.registry import Entry
from darwin_memo.base.errors import MemoError
from darwin_memo.store.adapters import MANIFEST
from darwin_memo.store.writes import replace_file


class Base(Struct, frozen=True, kw_only=True):
    """`name` is the hub's or an absolute path, and `weights` a fingerprint of them."""

    name: str
    revision: str | None
    weights: str


class Settings(Struct, frozen=True, kw_only=True):
    rank: int = 8
    learning_rate: float = 1e-3
    replay: bool = True


class Manifest(Struct, frozen=True, kw_only=True):
    """`seen` is every lesson that has gone into these weights, in earlier cycles too. Cycle 1 began at the base."""

    base: Base
    settings: Settings
    cycle: int
    at: str
    store_hash: str
    seen: list[str]
    lessons: list[Entry] = []


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise MemoError(f"{folder / MANIFEST} is damaged: {error}. Delete its folder, and train again.") from None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    replace_file(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
