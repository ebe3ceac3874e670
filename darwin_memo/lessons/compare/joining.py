"""What a lesson takes over from its duplicate, and when it may not."""

from math import inf
from typing import Any

from msgspec.structs import replace

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.flags import resolved
from darwin_memo.ledger.records import CHECKS, CUES, Lesson, has_check, has_cues
from darwin_memo.ledger.state import Account, State
from darwin_memo.lessons.compare.cures import same_error
from darwin_memo.lessons.draft import EVIDENCE_LIMIT, PATHS_LIMIT, PATTERNS_LIMIT

_LIMITS = {"paths": PATHS_LIMIT, "evidence": EVIDENCE_LIMIT} | dict.fromkeys(CUES, PATTERNS_LIMIT)


def joined(keeper: Lesson, duplicate: Lesson, state: State, economy: Economy) -> Lesson | None:
    """The keeper with the paths, cues, checks and evidence of both. None if the two must stay apart."""
    ours, theirs = state.accounts[keeper.id], state.accounts[duplicate.id]
    was_parted = ours.kept_apart and theirs.created <= ours.changed
    if theirs.pinned or theirs.kept_apart or was_parted or resolved(ours, theirs):
        return None
    # A decision must not become a passing event.
    if (economy.lifetime(keeper.kind) or inf) < (economy.lifetime(duplicate.kind) or inf):
        return None
    if not (duplicate.unknown or {}).items() <= (keeper.unknown or {}).items():
        return None
    if not has_cues(keeper, duplicate) and not same_error(keeper, duplicate):
        return None
    gains: dict[str, Any] = {}
    for field, limit in _LIMITS.items():
        own = getattr(keeper, field) or ()
        if new := [item for item in getattr(duplicate, field) or () if item not in own]:
            if len(own) + len(new) > limit:
                return None
            gains[field] = (*own, *new)
    # A pin, a contradiction and a person's choice between two lessons each hold for one version.
    if gains and (ours.pinned or ours.conflicts or ours.apart):
        return None
    both = replace(keeper, **gains)
    if _keeps_checks(both, ours, keeper, ours) and _keeps_checks(both, ours, duplicate, theirs):
        gains_check = not gains.keys().isdisjoint(CHECKS)
        return None if gains_check and _approval(ours) != _approval(theirs) else both
    return None


def _keeps_checks(both: Lesson, survivor: Account, lesson: Lesson, account: Account) -> bool:
    """Whether a lesson's checks and code cues would find in the survivor what they find now."""
    if (has_check(lesson) or lesson.on_code) and set(both.paths) != set(lesson.paths):
        return False
    if lesson.needs or lesson.needs_run:
        # Any one of an obligation's patterns meets it, and `on_code` says when it holds: more would change it.
        changed = {cue for cue in CUES if set(getattr(both, cue) or ()) != set(getattr(lesson, cue) or ())}
        if "on_code" in changed or any(getattr(lesson, cue) for cue in changed & {"needs", "needs_run"}):
            return False
    return survivor.makes_findings or not (has_check(lesson) and account.makes_findings)


def _approval(account: Account) -> tuple[bool, bool]:
    return account.vouched, account.makes_findings
