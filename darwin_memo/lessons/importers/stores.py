"""Reads whole stores: our export, and the store of the PyPI project that shares our name (the peer)."""

from typing import Any

import msgspec
from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.user_text import LABEL_LIMIT
from darwin_memo.ledger.records import Origin, cues_of
from darwin_memo.lessons.draft import Arrival, Draft, draft
from darwin_memo.lessons.importers.unknown_keys import misspelled_among, noting


class _Exported(Struct):
    text: str
    status: str
    energy: float
    when: str | None = None
    kind: str | None = None
    paths: list[str] = []
    origin: Origin = "user"
    source: str | None = None
    on_code: tuple[str, ...] = ()
    on_command: tuple[str, ...] = ()
    on_error: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    needs_run: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    pinned: bool = False
    unknown: dict[str, Any] = {}


class _PeerEntry(Struct):
    answer: str
    question: str | None = None
    sources: list[str] = []
    energy: float = 1.0
    pinned: bool = False


def _draft(each: _Exported) -> Draft:
    known = draft(
        each.text,
        when=each.when,
        kind=each.kind,
        paths=each.paths,
        origin=each.origin,
        source=each.source,
        evidence=each.evidence or None,
        **cues_of(each),
    )
    if mask(written := msgspec.json.encode(each.unknown).decode()) != written:
        raise MemoError(f"a field that only a newer release reads holds a secret, in the lesson {known.text[:40]!r}")
    return msgspec.structs.replace(known, unknown=each.unknown or None)


def from_export(document: dict[str, Any]) -> list[Arrival]:
    """Old versions and merged duplicates stay behind, as does the history."""
    lessons = zip(msgspec.convert(document["lessons"], list[_Exported]), document["lessons"], strict=True)
    return [
        Arrival(
            noting(_draft(lesson), misspelled_among(keys, _Exported.__struct_fields__)),
            energy=lesson.energy,
            pinned=lesson.pinned,
            removed=lesson.status == "removed",
            held="it was held in the store that it came from" if lesson.status == "held" else None,
        )
        for lesson, keys in sorted(lessons, key=lambda pair: pair[0].status != "active")
        if lesson.status in ("active", "held", "removed")
    ]


def from_peer(document: dict[str, Any], name: str) -> list[Arrival]:
    arrivals = []
    for shelf in ("entries", "graveyard"):
        written = document.get(shelf, [])
        for entry, keys in zip(msgspec.convert(written, list[_PeerEntry], strict=False), written, strict=True):
            known = draft(
                entry.answer,
                when=entry.question,
                origin="agent" if "agent" in entry.sources else "user",
                source=f"{name}: {', '.join(entry.sources)}".rstrip(": ")[:LABEL_LIMIT],
            )
            noted = noting(known, misspelled_among(keys, _PeerEntry.__struct_fields__))
            pinned = entry.pinned and shelf == "entries"
            arrivals.append(Arrival(noted, energy=entry.energy, pinned=pinned, removed=shelf == "graveyard"))
    return arrivals
