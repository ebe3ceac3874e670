"""Folders of small JSON files that are never committed: notes, drafts, what was served, and trials."""

from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError, Notify
from darwin_memo.ledger.records import Id, Kind, Moment, Origin
from darwin_memo.store.writes import refuse_link, replace_file

T = TypeVar("T")
_MAX_FILE_BYTES = 1 << 20


class JsonDir(Generic[T]):
    def __init__(self, parent: Path, name: str, kind: type[T], notify: Notify) -> None:
        self.folder = parent / name
        self._kind = kind
        self._notify = notify
        for folder in {parent, self.folder.parent, self.folder}:
            refuse_link(folder)

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def get(self, name: str) -> T | None:
        path = self.path(name)
        try:
            refuse_link(path)
            if not path.exists():
                return None
            return msgspec.json.decode(text.read_text(path, _MAX_FILE_BYTES), type=self._kind)
        except (MemoError, msgspec.DecodeError, RecursionError):
            self._notify(f"Skipped the damaged file {path}.")
            return None

    def items(self) -> Iterator[tuple[str, T]]:
        names = sorted(path.stem for path in self.folder.glob("[!.]*.json"))
        return self._read_in_turn(names)

    def _read_in_turn(self, names: list[str]) -> Iterator[tuple[str, T]]:
        for name in names:
            value = self.get(name)
            if value is not None:
                yield name, value

    def __iter__(self) -> Iterator[T]:
        return (value for _, value in self.items())

    def put(self, name: str, value: T) -> None:
        replace_file(self.path(name), msgspec.json.encode(value), parents=True)

    def delete(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)


class LocalDraft(msgspec.Struct, frozen=True, kw_only=True):
    """A lesson that a tick drew from this machine's notes and failures, or a note from Claude Code's memory.

    It stays here until a person approves it. One that is `decided` is kept, with the wording that it was `drawn`
    from, so that it does not come back. A note has the `batch` of its import, and `hashes` by which it is known again.
    """

    id: Id
    at: Moment
    text: str
    drawn: str
    evidence: tuple[Id, ...]
    kind: Kind
    origin: Origin
    when: str | None = None
    paths: tuple[str, ...] = ()
    decided: bool = False
    on_error: tuple[str, ...] = ()
    source: str = "notes"
    batch: Id | None = None
    hashes: tuple[int, ...] = ()

    def blanked(self) -> "LocalDraft":
        """The draft without its words. It keeps its evidence and hashes, so that no other is drawn from those."""
        return msgspec.structs.replace(
            self, text="", drawn="", when=None, paths=(), on_error=(), source="", decided=True
        )
