"""What must wait for a person before any agent is served it."""

from darwin_memo.intake.drafts import Draft
from darwin_memo.intake.screening import suspicion


def distrust(draft: Draft) -> str | None:
    """A reason that holds whoever stores the draft. Every field is screened, since every field is served."""
    suspect = suspicion(draft.text, draft.when, draft.source, *draft.paths)
    return suspect or ("it came from an external origin" if draft.origin == "external" else None)


def overreach(draft: Draft, strict: bool) -> str | None:
    """A reason that holds only for what an agent writes."""
    if draft.origin != "agent":
        return None
    if draft.kind in ("preference", "identity"):
        return f"an agent wrote it, and only a person can vouch for a lesson of kind {draft.kind}"
    return "an agent wrote it, and strict is on" if strict else None
