"""Applies each kind of record to lessons' accounts. Only the fold calls it.

Records from parallel branches are folded together, so each rule checks the state that it finds rather than the one
that its writer saw.
"""

from msgspec.structs import replace

from darwin_memo.ledger import credit, flags, records, rulings
from darwin_memo.ledger.economy import accrue, clamp, upkeep_step
from darwin_memo.ledger.records import Citation, Decision, Entry, Lesson, Merge, Record, Settlement, Tick
from darwin_memo.ledger.state import Account, Conduct, Period, State, Step

_RECENT_STANDINGS = 10
_REWORDS_HELD = "it rewords a held lesson"


def open_account(state: State, lesson: Lesson) -> None:
    """Give a lesson its account. A new version that is not held takes over that of the version before."""
    account = Account(
        id=lesson.id,
        kind=lesson.kind,
        status="held" if lesson.held else "active",
        energy=lesson.start,
        cohort=lesson.batch or lesson.id,
        charged=state.totals.tick,
        created=lesson.at,
        changed=lesson.at,
        replaces=lesson.replaces,
        vouched=lesson.origin == "user" and not lesson.check_waits,
        held=lesson.held,
        rule=lesson.rule,
    )
    # An agent's version may have been written on a branch that had not seen the pin.
    old = state.follow(lesson.replaces or "", merges=False)
    if lesson.origin == "agent" and not lesson.amended and old and old.pinned:
        account = replace(account, status="held", held=lesson.held or "it rewords a pinned lesson")
    if lesson.flagged:
        _inherit_missing_files(state, lesson, lesson.flagged)
        conflicts = sorted(other for other in lesson.flagged if other in state.accounts)
        account = replace(account, conflicts=tuple(conflicts))
    if account.status == "held" or not _supersede(state, account, lesson):
        _post(state, account, lesson, "added", account.energy)


def note_served(state: State, record: records.Ticket | records.Consultation) -> None:
    for lesson in record.served:
        if account := state.follow(lesson):
            state.accounts[account.id] = replace(account, last_seen=record.at)


def note_disputes(state: State, record: records.Feedback) -> None:
    for lesson in record.disputed:
        if account := _current(state, lesson):
            _post(state, replace(account, disputed=account.disputed + 1), record, "disputed")


def note_retraction(state: State, record: records.Retraction) -> None:
    """Add its line to the lesson's history. Its effect is that the fold passes over the decision."""
    if account := _current(state, record.lesson):
        _post(state, account, record, "undone")


def retire(state: State, record: records.Replacement) -> None:
    """Remove a replaced version that is still in use because its successor's file is gone."""
    account = state.accounts.get(record.lesson)
    if account and account.status in ("active", "held"):
        retired = replace(_charge(state, account), status="removed", removed_by="remove", pinned=False)
        _post(state, retired, record, "retired")


def apply_settlement(state: State, record: Settlement) -> None:
    totals = state.totals
    for lesson, entry in credit.current_entries(record, state).items():
        before = _charge(state, state.accounts[lesson])
        account = replace(before, energy=clamp(before.energy + entry.change, record.cap))
        if entry.share > 0:
            account = _with_task(account, entry, record, totals.tick)
        account = _with_standing(account, entry, record.task, totals.tick)
        if account.removed_by == "tick" and account.energy > 0:
            account = _revived(account)
        _post(state, account, record, "settled", account.energy - before.energy, other=entry.lesson)
    broke_tests = record.broke.count > 0
    state.totals = replace(totals, tasks=totals.tasks + 1, broke=totals.broke + broke_tests)


def apply_decision(state: State, record: Decision) -> None:
    before = _current(state, record.lesson)
    if before is None:
        return
    if record.action == "restore" and record.absorbs:  # It only joins two copies.
        _merge(state, Merge(record.absorbs, before.id), record)
        return
    account = _after_decision(before, record, state.totals.tick)
    if account is None:
        return
    if record.action in ("approve", "confirm", "restore") and not record.by:
        account = _after_approval(state, account, record)
    if before.status == "merged" and account.status == "active":
        _unmerge(state, before)
    may_supersede = (before.status == "held" or record.supersedes) and account.status == "active"
    if not may_supersede or not _supersede(state, account, record):
        _post(state, account, record, record.action, account.energy - before.energy)
    if record.absorbs:
        _merge(state, Merge(record.absorbs, account.id, record.rest), record)


def apply_tick(state: State, record: Tick) -> None:
    _settle_checks(state, record)
    _advance_clock(state, record)
    for newcomer in record.enrolled:
        if newcomer not in state.enrolled:
            state.enrolled[newcomer] = max(1, state.totals.tick)
    for citation in record.cited:
        _note_citation(state, citation, record)
    for proposal in record.proposed:
        _note_proposal(state, proposal, record)
    for merge in record.merged:
        _activate_merged_version(state, merge.into, record)
        _merge(state, merge, record)
    for cause, pairs in (("reconciled", record.reconciled), ("contradicts", record.conflicts)):
        for one, other in pairs:
            _note_conflict(state, one, other, cause, record)
            _note_conflict(state, other, one, cause, record)
    for lesson in record.removed:
        account = _current(state, lesson)
        if account and account.is_removable and account.energy == 0:
            _post(state, replace(account, status="removed", removed_by="tick"), record, "starved")


def _current(state: State, lesson: str) -> Account | None:
    """The account of a lesson's newest version, with its upkeep charged."""
    account = state.follow(lesson, merges=False)
    return _charge(state, account) if account else None


def _charge(state: State, account: Account) -> Account:
    """Book the upkeep that is owed, so that the next step starts from today's balance."""
    charged = accrue(account, state)
    if step := upkeep_step(account, charged, state):
        state.steps.append(step)
    state.accounts[account.id] = charged
    return charged


def _post(
    state: State, account: Account, record: Record, cause: str, change: float = 0.0, other: str | None = None
) -> None:
    """Save a changed account, together with the step that explains the change."""
    previous = state.accounts.get(account.id)
    if previous and previous.status != account.status:
        account = replace(account, changed=record.at)
    state.accounts[account.id] = account
    step = Step(
        lesson=account.id,
        record=record.id,
        at=record.at,
        tick=state.totals.tick,
        cause=cause,
        change=change,
        energy=account.energy,
        status=account.status,
        other=other,
    )
    state.steps.append(step)


def _revived(account: Account) -> Account:
    return replace(account, status="active", removed_by=None, successor=None)


def _inherit_missing_files(state: State, lesson: Lesson, flagged: tuple[str, ...]) -> None:
    """Carry over the missing files of the version before, as far as the writer found that they still apply."""
    if citation := state.cited.get(lesson.replaces or ""):
        gone = tuple(path for path in citation.gone if path in flagged)
        if gone:
            state.cited[lesson.id] = Citation(lesson.id, gone=gone)


def _supersede(state: State, version: Account, record: Record) -> bool:
    """Move the balance and clocks to a new version, and return whether there was an old one to take them from.

    Of two parallel edits, the later replaces the earlier.
    """
    old = _current(state, version.replaces or "")
    if old is None or old.id == version.id:
        return False
    heir = _inherited(old, version, record)
    if heir.status == "merged":
        _unmerge(state, old)
        heir = _revived(heir)
    elif heir.status == "removed" and isinstance(record, Decision):  # Approved after the old version went.
        heir = replace(_revived(heir), energy=heir.energy or version.energy)
    emptied = replace(old, status="superseded", successor=heir.id, energy=0.0, pinned=False, removed_by=None)
    _post(state, emptied, record, "superseded", -old.energy, other=heir.id)
    while_held = state.accounts.get(heir.id)
    energy_before = while_held.energy if while_held else 0.0
    _post(state, heir, record, "edited", heir.energy - energy_before, other=old.id)
    _update_pairs(state, heir, old.id)
    return True


def _inherited(old: Account, version: Account, record: Record) -> Account:
    """The old version's account, as the new version takes it over."""
    heir = replace(old, id=version.id, kind=version.kind, conflicts=version.conflicts, rule=version.rule)
    heir = _with_ids_of(heir, old)
    if old.status != "held":  # A reworded proposal is still a proposal to replace the same lesson.
        heir = replace(heir, replaces=old.id)
    # What a version says of the one before does not hold for another branch's.
    direct_edit = record if isinstance(record, Lesson) and old.id == version.replaces else None
    if direct_edit and direct_edit.amended:
        heir = replace(heir, vouched=old.vouched or version.vouched)
    else:
        heir = _reworded(heir, old, version)
    by_person = version.vouched or (direct_edit and (direct_edit.amended or direct_edit.origin == "user"))
    if by_person:
        heir = _with_fresh_record(heir)
        if direct_edit and direct_edit.same_check:
            heir = replace(heir, checks=old.checks)
    return heir


def _with_ids_of(heir: Account, old: Account) -> Account:
    return replace(heir, former_ids=tuple(sorted({*heir.former_ids, *old.former_ids, old.id})))


def _reworded(heir: Account, old: Account, version: Account) -> Account:
    """Drop what was said of the old text, since it does not hold for the new."""
    # Two branches that followed the same edit of a rule file leave nothing to compare.
    is_same_rule = version.rule and version.rule == old.rule
    overwrote = None if old.id == version.replaces or is_same_rule else old.id
    if old.status != "held":
        held = version.held
    elif old.held and old.held.startswith(_REWORDS_HELD):
        held = old.held
    else:
        held = f"{_REWORDS_HELD} ({old.held})"
    return replace(heir, disputed=0, overwrote=overwrote, excused=(), apart=(), vouched=version.vouched, held=held)


def _with_fresh_record(account: Account) -> Account:
    """Start the record anew: after a person's edit or approval, only later tasks and changes count against it."""
    return replace(
        account,
        recent=(),
        overruled_running=0,
        checks=rulings.without_recent_changes(account.checks),
        conduct=Conduct(),
    )


def _update_pairs(state: State, heir: Account, old_id: str) -> None:
    """Name the new version in the lessons that it contradicts or stays beside, since both of a pair record it."""
    for other in state.accounts_of(dict.fromkeys(heir.conflicts + heir.apart)):
        if other.id in heir.conflicts:
            other = replace(other, conflicts=tuple(sorted({*other.conflicts, heir.id})))
        if old_id in other.excused:
            other = replace(other, excused=(*other.excused, heir.id))
        if old_id in other.apart:
            other = replace(other, apart=(*other.apart, heir.id))
        state.accounts[other.id] = other


def _with_task(account: Account, entry: Entry, record: Settlement, now: int) -> Account:
    """Count a task in which the lesson had a share."""
    account = replace(
        account,
        conduct=replace(account.conduct, tasks=account.conduct.tasks + entry.share),
        rest_until=max(account.rest_until, now + entry.rest),
        tasks=account.tasks + 1,
        paid=account.paid + (entry.change > 0),
        blamed=account.blamed + (entry.change < 0),
    )
    # A break does not count if the lesson rests, having warned against that attempt, nor if other files caused it.
    if entry.rest:
        return replace(account, last_rested=record.at)
    if entry.outside or not record.broke.count:
        return account
    conduct = replace(account.conduct, broke=account.conduct.broke + entry.share)
    last_break = ", ".join((record.task, *record.broke.ids[:1]))
    return replace(account, conduct=conduct, broke=account.broke + 1, last_break=last_break)


def _with_standing(account: Account, entry: Entry, task: str, now: int) -> Account:
    """Count the lesson's standing in a task. Being overruled ends part of its rest, and may remove it."""
    standing = entry.standing
    if standing is None:
        return account
    standings = account.standings | {standing: account.standings.get(standing, 0) + 1}
    recent = (*account.recent, standing)[-_RECENT_STANDINGS:]
    account = replace(account, standings=standings, recent=recent)
    if standing == "overruled":
        running = account.overruled_running + 1
        conduct = replace(account.conduct, overruled=account.conduct.overruled + 1)
    elif standing == "caught":
        running = 0
        conduct = replace(account.conduct, overruled=account.conduct.overruled - 1)
    else:
        return account
    rest_until = account.rest_until - round(entry.usual * max(0, account.rest_until - now))
    finding = ", ".join(part for part in (task, entry.where) if part)
    account = replace(account, overruled_running=running, rest_until=rest_until, last_finding=finding, conduct=conduct)
    if entry.usual == 1 and account.is_removable:
        return replace(account, status="removed", removed_by="overruled")
    return account


def _after_decision(account: Account, record: Decision, now: int) -> Account | None:
    """The account as the decision leaves it, or None where the decision no longer applies."""
    refilled = account.energy or record.energy
    match record.action:
        case "pin" if account.status != "held":
            return replace(_revived(account), pinned=True, checks=rulings.without_recent_changes(account.checks))
        case "unpin":
            return replace(account, pinned=False)
        case "confirm":
            if record.energy and account.removed_by == "tick":
                account = _revived(account)
            rest_until = max(account.rest_until, now + record.rest)
            return replace(account, energy=refilled, rest_until=rest_until, last_rested=record.at, confirmed=record.at)
        case "refute":
            energy = clamp(account.energy - record.energy)
            account = replace(account, conduct=replace(account.conduct, refuted=True))
            return replace(account, energy=energy, rest_until=0, refuted=account.refuted + 1, disputed=0)
        case "remove" if record.by:
            if not account.pinned and account.status != "removed":
                return replace(account, status="removed", removed_by=record.by, successor=None)
        case "restore" if record.by:
            if account.can_return_with_rule or account.status == "merged":
                return _revived(account)
        case "remove" if not account.pinned:
            return replace(account, status="removed", removed_by="remove", successor=None, disputed=0)
        case "restore" if account.status != "active":
            kept_apart = account.kept_apart or account.status == "merged"
            return replace(_revived(account), energy=refilled, kept_apart=kept_apart)
        case "approve" if account.status == "held":
            return replace(_revived(account), energy=refilled)
        case "approve" if account.status == "active" and not account.vouched:
            return account
        case "reject" if account.status == "held":
            return replace(account, status="removed", removed_by="reject")
    return None


def _after_approval(state: State, account: Account, record: Decision) -> Account:
    """Clear what stood against a lesson that a person decided for. A choice between two clears only their pair."""
    # The decision may be on an earlier version, whose patterns an agent has changed since.
    if account.id == record.lesson and not record.check_waits:
        account = replace(account, vouched=True)
    if record.apart:
        account = replace(account, apart=(*account.apart, record.apart))
    if record.pair_only:
        return account
    if record.action == "confirm":
        excused = account.conflicts + state.citation(account.id).gone
        account = replace(account, excused=excused, disputed=0, overwrote=None)
    return _with_fresh_record(account)


def _merge(state: State, merge: Merge, record: Tick | Decision) -> None:
    duplicate = state.accounts.get(merge.lesson)
    keeper = state.accounts.get(merge.into)
    if not duplicate or not keeper or duplicate.id == keeper.id or keeper.status != "active":
        return
    if not duplicate.is_removable or duplicate.kept_apart or flags.are_both_kept(duplicate, keeper):
        return
    # Copies may have counted the same rediscoveries, so only those beyond the survivor's own are new.
    gained = max(0, duplicate.rediscovered - keeper.rediscovered)
    if merge.rediscovered:
        gained = duplicate.rediscovered + 1
    merged = replace(_charge(state, duplicate), status="merged", successor=keeper.id, rediscovered_in_merge=gained)
    _post(state, merged, record, "merged", other=keeper.id)
    keeper = replace(_charge(state, keeper), rediscovered=keeper.rediscovered + gained)
    if merge.rest:
        keeper = replace(keeper, rest_until=max(keeper.rest_until, state.totals.tick + merge.rest))
    if not keeper.checks.applied:  # Two records would count the same changes twice.
        keeper = replace(keeper, checks=replace(duplicate.checks, reminds=keeper.checks.reminds))
    _post(state, _with_ids_of(keeper, duplicate), record, "absorbed", other=duplicate.id)


def _unmerge(state: State, merged: Account) -> None:
    """Take the rediscoveries that a merged lesson brought from its survivor, and from any that this went into."""
    lost = merged.rediscovered_in_merge
    keeper = state.follow(merged.successor or "", merges=False)
    while keeper and lost:
        passed_on = min(lost, keeper.rediscovered_in_merge)
        state.accounts[keeper.id] = replace(
            keeper,
            rediscovered=max(0, keeper.rediscovered - lost),
            rediscovered_in_merge=keeper.rediscovered_in_merge - passed_on,
        )
        keeper = state.follow(keeper.successor or "", merges=False)
        lost = passed_on


def _settle_checks(state: State, record: Tick) -> None:
    """Count the accepted changes and apply the rulings. Of two branches' ticks that read a change, the first counts."""
    uncounted = [change for change in record.accepted or () if change.key not in state.judged]
    for change in uncounted:
        state.judged[change.key] = record.id
    rulings_by_lesson = {ruling.lesson: ruling for ruling in record.rulings or ()}
    for lesson, check_record in rulings.records_after(uncounted, state).items():
        before = _charge(state, state.accounts[lesson])
        account = replace(before, checks=check_record)
        # A version that the tick did not know is not what it ruled on.
        if ruling := rulings_by_lesson.get(lesson):
            account = rulings.apply_ruling(account, ruling, state.totals.tick)
            if ruling.rest:
                account = replace(account, last_rested=record.at)
        had_finding = check_record.caught > before.checks.caught or check_record.overruled > before.checks.overruled
        if had_finding or account.status != before.status:
            _post(state, account, record, "checked", account.energy - before.energy)
        else:
            state.accounts[lesson] = account


def _advance_clock(state: State, record: Tick) -> None:
    """Move on to the tick's number, and start a new period if its rates differ from those in force."""
    totals = state.totals
    if record.number <= totals.tick:
        return
    periods = totals.periods
    if not periods or periods[-1].cap != record.cap or periods[-1].upkeep != record.upkeep:
        periods = (*periods, Period(totals.tick + 1, record.cap, record.upkeep))
    state.totals = replace(totals, tick=record.number, tick_id=record.id, tick_at=record.at, periods=periods)


def _note_citation(state: State, citation: Citation, record: Tick) -> None:
    account = state.accounts.get(citation.lesson)
    if account and state.citation(account.id) != citation:
        state.cited[account.id] = citation
        _post(state, _charge(state, account), record, "cited")


def _note_proposal(state: State, proposal: records.Proposal, record: Tick) -> None:
    """Remember what was proposed. Where two branches proposed the same, a decision on either goes to the first."""
    first = None
    for key in proposal.keys:
        first = first or state.follow(state.proposed.get(key, ""))
    for key in proposal.keys:
        if key not in state.proposed:
            state.proposed[key] = proposal.lesson
    account = state.accounts.get(proposal.lesson)
    if account and first and first.id != account.id and account.status == "held":
        _post(state, replace(account, status="superseded", successor=first.id), record, "repeated", other=first.id)


def _activate_merged_version(state: State, lesson: str, record: Tick) -> None:
    """If the tick wrote this version for a merge, put it in its lesson's place, with the account as it stands.

    It yields to whatever another branch has done to the lesson, be it a person's edit or the same merge.
    """
    version = state.accounts.get(lesson)
    if version is None or version.status != "held":
        return
    old = _current(state, version.replaces or "")
    if old is None or old.id == version.id or version.energy:  # What a tick writes has no energy of its own.
        return
    if old.id != version.replaces or not old.is_removable:
        _post(state, replace(version, status="superseded", successor=old.id), record, "repeated", other=old.id)
        return
    emptied = replace(old, status="superseded", successor=version.id, energy=0.0)
    _post(state, emptied, record, "superseded", -old.energy, other=version.id)
    heir = replace(old, id=version.id, replaces=old.id, rule=None)
    _post(state, _with_ids_of(heir, old), record, "edited", old.energy, other=old.id)


def _note_conflict(state: State, lesson: str, other: str, cause: str, record: Tick) -> None:
    """Add the other lesson to those that this one contradicts, or take it out if the two are reconciled."""
    account = state.accounts.get(lesson)
    if account is None:
        return
    known = set(account.conflicts)
    conflicts = known - {other} if cause == "reconciled" else known | {other}
    if conflicts != known:
        account = replace(_charge(state, account), conflicts=tuple(sorted(conflicts)))
        _post(state, account, record, cause, other=other)
