"""A folder of small JSON files that are never committed: notes, drafts, what was served, and trials."""

from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError, Notify
from darwin_memo.store.writes import refuse_link, replace_file

T = TypeVar("T")
_LIMIT = 1 << 20


class Shelf(Generic[T]):
    def __init__(self, parent: Path, name: str, kind: type[T], notify: Notify) -> None:
        self.folder = parent / name
        self._kind, self._notify = kind, notify
        for folder in {parent, self.folder.parent, self.folder}:
            refuse_link(folder)

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def get(self, name: str) -> T | None:
        path = self.path(name)
        try:
            refuse_link(path)
            return msgspec.json.decode(text.read_text(path, _LIMIT), type=self._kind) if path.exists() else None
        except (MemoError, msgspec.DecodeError, RecursionError):
            self._notify(f"Skipped the damaged file {path}.")
            return None

    def items(self) -> Iterator[tuple[str, T]]:
        names = sorted(path.stem for path in self.folder.glob("[!.]*.json"))
        return ((name, value) for name in names if (value := self.get(name)) is not None)

    def __iter__(self) -> Iterator[T]:
        return (value for _, value in self.items())

    def put(self, name: str, value: T) -> None:
        replace_file(self.path(name), msgspec.json.encode(value), parents=True)

    def delete(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)
