"""Notes: free text that stays on this machine, in `local/notes`."""

from collections.abc import Sequence

import msgspec

from darwin_memo.ledger.records import Origin
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import new_id, now
from darwin_memo.store.writes import replace_file


class Note(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    at: str
    text: str
    origin: Origin
    lessons: tuple[str, ...] = ()


def write_note(store: Store, text: str, *, origin: Origin, lessons: Sequence[str] = ()) -> Note:
    note = Note(id=new_id(), at=now(), text=text, origin=origin, lessons=tuple(lessons))
    replace_file(store.local("notes") / f"{note.id}.json", msgspec.json.encode(note))
    return note


def notes_on(store: Store, lesson: str) -> list[Note]:
    notes = []
    for path in (store.root / "local/notes").glob("*.json"):
        try:
            notes.append(msgspec.json.decode(path.read_bytes(), type=Note))
        except (OSError, msgspec.DecodeError):
            store.tell(f"Skipped the damaged note {path}.")
    return sorted((note for note in notes if lesson in note.lessons), key=lambda note: note.at)
