"""What a new version takes over from the one that it replaces."""

from msgspec.structs import replace

from darwin_memo.ledger import records as r
from darwin_memo.ledger.checks import afresh
from darwin_memo.ledger.state import Account, Conduct, State
from darwin_memo.ledger.steps import current, post, revived, unmerge

_REWORDED = "it rewords a held lesson"


def inheriting_flags(state: State, account: Account, lesson: r.Lesson) -> Account:
    """A new account with the contradictions and missing files that its writer found to apply still."""
    if not lesson.flagged:
        return account
    citation = state.cited.get(lesson.replaces or "")
    if citation and (gone := tuple(path for path in citation.gone if path in lesson.flagged)):
        state.cited[lesson.id] = r.Citation(lesson.id, gone=gone)
    return replace(account, conflicts=tuple(sorted(each for each in lesson.flagged if each in state.accounts)))


def supersede(state: State, version: Account, record: r.Record) -> bool:
    """Move the balance and clocks to a new version. Of two parallel edits, the later replaces the earlier."""
    old = current(state, version.replaces or "")
    if old is None or old.id == version.id:
        return False
    # What a version says of the one before does not hold for another branch's.
    direct = record if isinstance(record, r.Lesson) and old.id == version.replaces else None
    amended = direct and direct.amended
    # A reworded proposal is still a proposal to replace the same lesson.
    replaces = old.replaces if old.status == "held" else old.id
    heir = replace(
        old, id=version.id, kind=version.kind, replaces=replaces, conflicts=version.conflicts, rule=version.rule
    )
    heir = replace(heir, vouched=old.vouched or version.vouched) if amended else _reworded(heir, old, version)
    if amended or version.vouched or (direct and direct.origin == "user"):
        checks = heir.checks if direct and direct.same_check else afresh(heir.checks)
        heir = replace(heir, recent=(), overruled_running=0, checks=checks, conduct=Conduct())
    if heir.status == "merged":
        unmerge(state, old)
        heir = revived(heir)
    elif heir.status == "removed" and isinstance(record, r.Decision):  # Approved after the old version went.
        heir = replace(revived(heir), energy=heir.energy or version.energy)
    emptied = replace(old, status="superseded", successor=heir.id, energy=0.0, pinned=False, removed_by=None)
    post(state, emptied, record, "superseded", -old.energy, other=heir.id)
    post(state, heir, record, "edited", heir.energy - _balance(state, heir.id), other=old.id)
    _tell_others(state, heir, old.id)
    return True


def _reworded(heir: Account, old: Account, version: Account) -> Account:
    """What was said of the old text does not hold for the new."""
    # Two branches that followed the same edit of a rule file leave nothing to compare.
    unseen = None if old.id == version.replaces or (version.rule and version.rule == old.rule) else old.id
    held = version.held
    if old.status == "held":
        held = old.held if (old.held or "").startswith(_REWORDED) else f"{_REWORDED} ({old.held})"
    return replace(heir, disputed=0, overwrote=unseen, excused=(), apart=(), vouched=version.vouched, held=held)


def _balance(state: State, lesson: str) -> float:
    account = state.accounts.get(lesson)
    return account.energy if account else 0.0


def _tell_others(state: State, heir: Account, old: str) -> None:
    """Both lessons of a pair hold what is known of it."""
    for other in filter(None, map(state.accounts.get, dict.fromkeys((*heir.conflicts, *heir.apart)))):
        if other.id in heir.conflicts:
            other = replace(other, conflicts=tuple(sorted({*other.conflicts, heir.id})))
        if old in other.excused:
            other = replace(other, excused=(*other.excused, heir.id))
        if old in other.apart:
            other = replace(other, apart=(*other.apart, heir.id))
        state.accounts[other.id] = other
