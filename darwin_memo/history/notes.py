"""Notes: free text that stays on this machine, in `local/notes`."""

from collections.abc import Sequence

import msgspec

from darwin_memo.ledger.records import Id, Moment, Origin
from darwin_memo.store.folder import Store
from darwin_memo.store.local_files import read_folder
from darwin_memo.store.transaction import new_id, now
from darwin_memo.store.writes import replace_file


class Note(msgspec.Struct, frozen=True, kw_only=True):
    id: Id
    at: Moment
    text: str
    origin: Origin
    lessons: tuple[str, ...] = ()


def write_note(store: Store, text: str, *, origin: Origin, lessons: Sequence[str] = ()) -> Note:
    note = Note(id=new_id(), at=now(), text=text, origin=origin, lessons=tuple(lessons))
    replace_file(store.local("notes") / f"{note.id}.json", msgspec.json.encode(note))
    return note


def all_notes(store: Store) -> list[Note]:
    return sorted(read_folder(store, "notes", Note), key=lambda note: (note.at, note.id))


def notes_on(store: Store, lesson: str) -> list[Note]:
    return [note for note in all_notes(store) if lesson in note.lessons]


def delete_note(store: Store, note: str) -> None:
    (store.local("notes") / f"{note}.json").unlink(missing_ok=True)
