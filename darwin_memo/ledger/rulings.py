"""Judges a check, and apart from it its lesson, by the changes that people accepted."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Acceptance, Fate, Ruling
from darwin_memo.ledger.state import Account, CheckRecord, State

# Only so many of the latest count, since a team's habits change.
_RECENT_FINDINGS = 10
_RECENT_CHOICES = 20
# Fewer overrulings than these may be chance.
_OVERRULED_TO_REMIND = 3
_OVERRULED_TO_GO = 4


def record_with_change(
    record: CheckRecord, fate: Fate, *, met: bool = False, excused: bool = False, name: str | None = None
) -> CheckRecord:
    """The record with one more accepted change.

    The lesson is judged only by changes that had to choose. Meeting an obligation is a choice; not writing a forbidden
    line is none. Nor is an excuse, which says that the check was wrong in this place, and not that the lesson is.
    """
    if fate == "kept":
        record = replace(record, kept=record.kept + 1)
    elif fate == "caught":
        record = replace(record, caught=record.caught + 1, last_caught=name)
    else:
        record = replace(record, overruled=record.overruled + 1, last_overruled=name)
    if fate != "kept":
        record = replace(record, recent_fates=(*record.recent_fates, fate)[-_RECENT_FINDINGS:])
    had_to_choose = (fate != "kept" or met) and not excused
    if had_to_choose:
        record = replace(record, heeded=(*record.heeded, fate != "overruled")[-_RECENT_CHOICES:])
    return record


def is_mostly_overruled(record: CheckRecord) -> bool:
    """Whether most of the check's recent findings were merged unmended. Then it only reminds."""
    overruled = record.recent_fates.count("overruled")
    return overruled >= _OVERRULED_TO_REMIND and overruled > record.recent_fates.count("caught")


def is_abandoned(record: CheckRecord) -> bool:
    """Whether fewer than one in five of the recent changes that had to choose did as the lesson says. Then it goes."""
    overruled = record.heeded.count(False)
    return overruled >= _OVERRULED_TO_GO and overruled > 4 * record.heeded.count(True)


def without_recent_changes(record: CheckRecord) -> CheckRecord:
    """The record without its recent changes: once a person decides for the lesson, only later ones count."""
    return replace(record, recent_fates=(), heeded=(), reminds=False)


def fates(change: Acceptance) -> Iterator[tuple[str, Fate]]:
    """Each lesson whose check applied to the change, and what became of the check."""
    for lesson in (*change.kept, *change.met):
        yield lesson, "kept"
    for lesson in change.caught:
        yield lesson, "caught"
    for lesson in change.overruled:
        yield lesson, "overruled"


def records_after(changes: Iterable[Acceptance], state: State) -> dict[str, CheckRecord]:
    """The records that these changes alter, under the id of each lesson's newest version."""
    records: dict[str, CheckRecord] = {}
    for change in changes:
        for lesson, fate in fates(change):
            if account := state.follow(lesson, merges=False):
                before = records.get(account.id, account.checks)
                records[account.id] = record_with_change(
                    before, fate, met=lesson in change.met, excused=lesson in change.excused, name=change.name
                )
    return records


def decide_ruling(account: Account, record: CheckRecord, economy: Economy, *, is_rule: bool = False) -> Ruling:
    """What a tick makes of a check's new record. A pin protects lesson and check, and a rule file the lesson."""
    before = account.checks
    was_followed = record.kept + record.caught > before.kept + before.caught
    rest = economy.rest_for_use(account.kind) if was_followed else 0
    if account.pinned:
        return Ruling(lesson=account.id, rest=rest)
    if is_abandoned(record):
        return Ruling(lesson=account.id, reminds=True, goes=not is_rule)
    return Ruling(lesson=account.id, rest=rest, reminds=is_mostly_overruled(record))


def apply_ruling(account: Account, ruling: Ruling, now: int) -> Account:
    """The account under a ruling. A pin may have come from another branch since."""
    account = replace(account, checks=replace(account.checks, reminds=ruling.reminds and not account.pinned))
    if ruling.goes and account.is_removable:
        return replace(account, status="removed", removed_by="checks", energy=0.0, rest_until=0)
    return replace(account, rest_until=max(account.rest_until, now + ruling.rest))
