"""Reads a folder of small JSON files in `local/`."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import refuse_link

T = TypeVar("T")
_LIMIT = 1 << 20


def read_folder(store: Store, name: str, kind: type[T]) -> Iterator[T]:
    folder = store.root / "local" / name
    refuse_link(folder.parent)
    refuse_link(folder)
    for path in folder.glob("[!.]*.json"):
        try:
            refuse_link(path)
            yield msgspec.json.decode(text.read_text(path, _LIMIT), type=kind)
        except (MemoError, msgspec.DecodeError, RecursionError):
            store.tell(f"Skipped the damaged file {path}.")
