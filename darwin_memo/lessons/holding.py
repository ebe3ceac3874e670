"""What must wait for a person before any agent is served it."""

from typing import Protocol

from darwin_memo.base.screening import suspicion
from darwin_memo.ledger.records import cues_of
from darwin_memo.lessons.draft import Draft


class Worded(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def when(self) -> str | None: ...
    @property
    def source(self) -> str | None: ...
    @property
    def paths(self) -> tuple[str, ...]: ...


def screen(lesson: Worded) -> str | None:
    """Every field, since every field is served."""
    patterns = (pattern for each in cues_of(lesson).values() for pattern in each)
    return suspicion(lesson.text, lesson.when, lesson.source, *lesson.paths, *patterns)


def distrust(draft: Draft) -> str | None:
    """A reason that holds whoever stores the draft."""
    return screen(draft) or ("it came from an external origin" if draft.origin == "external" else None)


def overreach(draft: Draft, strict: bool) -> str | None:
    """A reason that holds only for what an agent writes."""
    if draft.origin != "agent":
        return None
    if draft.kind in ("preference", "identity"):
        return f"an agent wrote it, and only a person can vouch for a lesson of kind {draft.kind}"
    return "an agent wrote it, and strict is on" if strict else None
