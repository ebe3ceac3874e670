"""Notes: free text that stays on this machine."""

from collections.abc import Sequence

import msgspec

from darwin_memo.ledger.records import Id, Moment, Origin
from darwin_memo.store.folder import Store
from darwin_memo.store.shelf import Shelf
from darwin_memo.store.transaction import new_id, now


class Note(msgspec.Struct, frozen=True, kw_only=True):
    id: Id
    at: Moment
    text: str
    origin: Origin
    lessons: tuple[str, ...] = ()


def notes(store: Store) -> Shelf[Note]:
    return Shelf(store.kept, "notes", Note, store.tell)


def write_note(store: Store, text: str, *, origin: Origin, lessons: Sequence[str] = ()) -> Note:
    note = Note(id=new_id(), at=now(), text=text, origin=origin, lessons=tuple(lessons))
    notes(store).put(note.id, note)
    return note


def all_notes(store: Store) -> list[Note]:
    return sorted(notes(store), key=lambda note: note.at)
