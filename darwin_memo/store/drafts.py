"""Lessons that a tick drew from this machine's notes. They stay in `local/drafts` until a person approves them."""

import msgspec

from darwin_memo.ledger.records import Id, Kind, Moment, Origin
from darwin_memo.store.folder import Store
from darwin_memo.store.local_files import read_folder
from darwin_memo.store.writes import replace_file


class LocalDraft(msgspec.Struct, frozen=True, kw_only=True):
    """One that is `decided` is kept, with the wording that it was `drawn` from, so that it does not come back."""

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


def all_drafts(store: Store) -> list[LocalDraft]:
    return sorted(read_folder(store, "drafts", LocalDraft), key=lambda draft: (draft.at, draft.id))


def write_draft(store: Store, draft: LocalDraft) -> None:
    replace_file(store.local("drafts") / f"{draft.id}.json", msgspec.json.encode(draft))


def blank_draft(store: Store, draft: LocalDraft) -> None:
    """Erase its text. Its evidence stays spent."""
    write_draft(store, msgspec.structs.replace(draft, text="", drawn="", when=None, paths=(), decided=True))
