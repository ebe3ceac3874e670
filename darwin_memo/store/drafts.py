"""Lessons that a tick drew from this machine's notes and failures. They stay on it until a person approves them."""

import msgspec

from darwin_memo.ledger.records import Id, Kind, Moment, Origin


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
    on_error: tuple[str, ...] = ()

    def blanked(self) -> "LocalDraft":
        """Its evidence stays spent."""
        return msgspec.structs.replace(self, text="", drawn="", when=None, paths=(), on_error=(), decided=True)
