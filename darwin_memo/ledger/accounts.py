"""What each record does to lessons' accounts.

Records from parallel branches meet here, so each rule checks the state that it finds rather than the one
that its writer saw.
"""

from msgspec.structs import replace

from darwin_memo.ledger import records as r
from darwin_memo.ledger.checks import afresh, records_after, ruled
from darwin_memo.ledger.credit import judged
from darwin_memo.ledger.economy import accrue, clamp, upkeep_step
from darwin_memo.ledger.flags import resolved
from darwin_memo.ledger.state import Account, Conduct, Period, State, Step

# JOINED steps:
# Changes an account together with the step that explains the change.


def current(state: State, lesson: str) -> Account | None:
    account = state.follow(lesson, merges=False)
    return account and charge(state, account)


def charge(state: State, account: Account) -> Account:
    """Book the upkeep that is owed, so that the next step starts from today's balance."""
    charged = accrue(account, state)
    if step := upkeep_step(account, charged, state):
        state.steps.append(step)
    state.accounts[account.id] = charged
    return charged


def post(
    state: State, account: Account, record: r.Record, cause: str, change: float = 0.0, other: str | None = None
) -> None:
    previous = state.accounts.get(account.id)
    if previous and previous.status != account.status:
        account = replace(account, changed=record.at)
    state.accounts[account.id] = account
    state.steps.append(
        Step(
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
    )


def merge(state: State, pair: r.Merge, record: r.Tick | r.Decision) -> None:
    if isinstance(record, r.Tick) and (version := state.accounts.get(pair.into)) and version.status == "held":
        _let_in(state, version, record)
    duplicate, keeper = state.accounts.get(pair.lesson), state.accounts.get(pair.into)
    if not duplicate or not keeper or duplicate.id == keeper.id or duplicate.pinned or duplicate.kept_apart:
        return
    if duplicate.status == keeper.status == "active" and not resolved(duplicate, keeper):
        if pair.rediscovered:
            gained = duplicate.rediscovered + 1
        else:  # Copies may have counted the same rediscoveries.
            gained = max(0, duplicate.rediscovered - keeper.rediscovered)
        merged = replace(charge(state, duplicate), status="merged", successor=keeper.id, rediscovered_in_merge=gained)
        post(state, merged, record, "merged", other=keeper.id)
        keeper = charge(state, keeper)
        if pair.rest:
            keeper = replace(keeper, rest_until=max(keeper.rest_until, state.totals.tick + pair.rest))
        if not keeper.checks.applied:  # Two records would count the same changes twice.
            keeper = replace(keeper, checks=replace(duplicate.checks, reminds=keeper.checks.reminds))
        post(state, replace(keeper, rediscovered=keeper.rediscovered + gained), record, "absorbed", other=duplicate.id)


def unmerge(state: State, merged: Account) -> None:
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
        keeper, lost = state.follow(keeper.successor or "", merges=False), passed_on


def _let_in(state: State, version: Account, record: r.Tick) -> None:
    """Put the version that a tick wrote for a merge in its lesson's place, with the account as it stands.

    It yields to whatever another branch has done to the lesson, be it a person's edit or the same merge.
    """
    old = current(state, version.replaces or "")
    if old is None or old.id == version.id or version.energy:  # What a tick writes has no energy of its own.
        return
    if old.id != version.replaces or old.status != "active" or old.pinned:
        post(state, replace(version, status="superseded", successor=old.id), record, "repeated", other=old.id)
        return
    emptied = replace(old, status="superseded", successor=version.id, energy=0.0)
    post(state, emptied, record, "superseded", -old.energy, other=version.id)
    post(state, replace(old, id=version.id, replaces=old.id, rule=None), record, "edited", old.energy, other=old.id)


def revived(account: Account) -> Account:
    return replace(account, status="active", removed_by=None, successor=None)


# JOINED versions:
# What a new version takes over from the one that it replaces.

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


# JOINED accounts:
# What each record does to lessons' accounts.
#
# Records from parallel branches meet here, so each rule checks the state that it finds rather than the one
# that its writer saw.

_RECENT = 10


def open_account(state: State, lesson: r.Lesson) -> None:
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
    account = inheriting_flags(state, account, lesson)
    if account.status == "held" or not supersede(state, account, lesson):
        post(state, account, lesson, "added", account.energy)


def see(state: State, record: r.Ticket | r.Consultation) -> None:
    for account in filter(None, map(state.follow, record.served)):
        state.accounts[account.id] = replace(account, last_seen=record.at)


def dispute(state: State, record: r.Feedback) -> None:
    for lesson in record.disputed:
        if account := current(state, lesson):
            post(state, replace(account, disputed=account.disputed + 1), record, "disputed")


def settle(state: State, record: r.Settlement) -> None:
    regressed = record.broke.count > 0
    totals = state.totals
    for lesson, entry in judged(record, state).items():
        before = charge(state, state.accounts[lesson])
        account = replace(before, energy=clamp(before.energy + entry.change, record.cap))
        if entry.share > 0:
            # A lesson is not held to account for an attempt that it warned against, nor for other files.
            broke = regressed and not (entry.rest or entry.outside)
            conduct = before.conduct
            account = replace(
                account,
                conduct=replace(conduct, tasks=conduct.tasks + entry.share, broke=conduct.broke + entry.share * broke),
                rest_until=max(before.rest_until, totals.tick + entry.rest),
                last_rested=record.at if entry.rest else before.last_rested,
                tasks=before.tasks + 1,
                paid=before.paid + (entry.change > 0),
                broke=before.broke + broke,
                blamed=before.blamed + (entry.change < 0),
                last_break=", ".join((record.task, *record.broke.ids[:1])) if broke else before.last_break,
            )
        account = _with_standing(account, entry, record.task, totals.tick)
        if account.removed_by == "tick" and account.energy > 0:
            account = revived(account)
        post(state, account, record, "settled", account.energy - before.energy, other=entry.lesson)
    state.totals = replace(totals, tasks=totals.tasks + 1, broke=totals.broke + regressed)


def _with_standing(account: Account, entry: r.Entry, task: str, now: int) -> Account:
    stands = entry.standing
    if stands is None:
        return account
    standings = account.standings | {stands: account.standings.get(stands, 0) + 1}
    account = replace(account, standings=standings, recent=(*account.recent, stands)[-_RECENT:])
    if stands not in ("caught", "overruled"):
        return account
    running = account.overruled_running + 1 if stands == "overruled" else 0
    rest_until = account.rest_until - round(entry.usual * max(0, account.rest_until - now))
    last = ", ".join(filter(None, (task, entry.where)))
    conduct = replace(account.conduct, overruled=account.conduct.overruled + (1 if stands == "overruled" else -1))
    account = replace(account, overruled_running=running, rest_until=rest_until, last_finding=last, conduct=conduct)
    goes = entry.usual == 1 and account.status == "active" and not account.pinned
    return replace(account, status="removed", removed_by="overruled") if goes else account


def decide(state: State, record: r.Decision) -> None:
    before = current(state, record.lesson)
    if before is None:
        return
    if record.action == "restore" and record.absorbs:  # It only joins two copies.
        merge(state, r.Merge(record.absorbs, before.id), record)
        return
    account = _decided(before, record, state.totals.tick)
    if account is None:
        return
    if record.action in ("approve", "confirm", "restore") and not record.by:
        account = _vouched_for(state, account, record)
    if before.status == "merged" and account.status == "active":
        unmerge(state, before)
    approved_version = (before.status == "held" or record.supersedes) and account.status == "active"
    if not (approved_version and supersede(state, account, record)):
        post(state, account, record, record.action, account.energy - before.energy)
    if record.absorbs:
        merge(state, r.Merge(record.absorbs, account.id, record.rest), record)


def _vouched_for(state: State, account: Account, record: r.Decision) -> Account:
    """A person's word for a lesson answers what stood against it. A choice between two answers only their pair."""
    # The decision may be on an earlier version, whose patterns an agent has changed since.
    if account.id == record.lesson and not record.check_waits:
        account = replace(account, vouched=True)
    if record.apart:
        account = replace(account, apart=(*account.apart, record.apart))
    if record.pair_only:
        return account
    if record.action == "confirm":
        gone = state.cited.get(account.id, r.Citation(account.id)).gone
        account = replace(account, excused=(*account.conflicts, *gone), disputed=0, overwrote=None)
    return replace(account, recent=(), overruled_running=0, checks=afresh(account.checks), conduct=Conduct())


def note_retraction(state: State, record: r.Retraction) -> None:
    """It has its effect through `void`. This is its line in the lesson's history."""
    if account := current(state, record.lesson):
        post(state, account, record, "undone")


def retire(state: State, record: r.Replacement) -> None:
    account = state.accounts.get(record.lesson)
    if account and account.status in ("active", "held"):
        post(
            state,
            replace(charge(state, account), status="removed", removed_by="remove", pinned=False),
            record,
            "retired",
        )


def _decided(account: Account, record: r.Decision, now: int) -> Account | None:
    """None where the decision no longer applies."""
    match record.action:
        case "pin" if account.status != "held":
            return replace(revived(account), pinned=True, checks=afresh(account.checks))
        case "unpin":
            return replace(account, pinned=False)
        case "confirm":
            account = revived(account) if record.energy and account.removed_by == "tick" else account
            account = replace(account, energy=account.energy or record.energy)
            rest_until = max(account.rest_until, now + record.rest)
            return replace(account, rest_until=rest_until, last_rested=record.at, confirmed=record.at)
        case "refute":
            energy = clamp(account.energy - record.energy)
            account = replace(account, conduct=replace(account.conduct, refuted=True))
            return replace(account, energy=energy, rest_until=0, refuted=account.refuted + 1, disputed=0)
        case "remove" if record.by:
            stays = account.pinned or account.status == "removed"
            return None if stays else replace(account, status="removed", removed_by=record.by, successor=None)
        case "restore" if record.by:
            return revived(account) if account.is_away or account.status == "merged" else None
        case "remove" if not account.pinned:
            return replace(account, status="removed", removed_by="remove", successor=None, disputed=0)
        case "restore" if account.status != "active":
            kept_apart = account.kept_apart or account.status == "merged"
            return replace(revived(account), energy=account.energy or record.energy, kept_apart=kept_apart)
        case "approve" if account.status == "held":
            return replace(revived(account), energy=account.energy or record.energy)
        case "approve" if account.status == "active" and not account.vouched:
            return account
        case "reject" if account.status == "held":
            return replace(account, status="removed", removed_by="reject")
    return None


# JOINED apply_tick:
# What a tick's record does to lessons' accounts.


def apply_tick(state: State, record: r.Tick) -> None:
    _settle_checks(state, record)
    totals = state.totals
    if record.number > totals.tick:
        periods = totals.periods
        if not periods or (periods[-1].cap, periods[-1].upkeep) != (record.cap, record.upkeep):
            periods = (*periods, Period(totals.tick + 1, record.cap, record.upkeep))
        state.totals = replace(totals, tick=record.number, tick_id=record.id, tick_at=record.at, periods=periods)
    for newcomer in record.enrolled:
        if newcomer not in state.enrolled:
            state.enrolled[newcomer] = max(1, state.totals.tick)
    for citation in record.cited:
        _cite(state, citation, record)
    for proposal in record.proposed:
        _propose(state, proposal, record)
    for pair in record.merged:
        merge(state, pair, record)
    for cause, pairs in (("reconciled", record.reconciled), ("contradicts", record.conflicts)):
        for one, other in pairs:
            _relate(state, one, other, cause, record)
            _relate(state, other, one, cause, record)
    for lesson in record.removed:
        account = current(state, lesson)
        if account and account.status == "active" and not account.pinned and account.energy == 0:
            post(state, replace(account, status="removed", removed_by="tick"), record, "starved")


def _settle_checks(state: State, record: r.Tick) -> None:
    """Where ticks on two branches read the same change, the first counts it."""
    fresh = [change for change in record.accepted or () if change.key not in state.judged]
    for change in fresh:
        state.judged[change.key] = record.id
    rulings = {ruling.lesson: ruling for ruling in record.rulings or ()}
    for lesson, checks in records_after(fresh, state).items():
        before = charge(state, state.accounts[lesson])
        account = replace(before, checks=checks)
        # A version that the tick did not know is not what it ruled on.
        if lesson in rulings:
            account = ruled(account, rulings[lesson], state.totals.tick)
            account = replace(account, last_rested=record.at) if rulings[lesson].rest else account
        if checks.applied - checks.kept > before.checks.applied - before.checks.kept or account.status != before.status:
            post(state, account, record, "checked", account.energy - before.energy)
        else:
            state.accounts[lesson] = account


def _cite(state: State, citation: r.Citation, record: r.Tick) -> None:
    account = state.accounts.get(citation.lesson)
    if account and state.cited.get(account.id, r.Citation(account.id)) != citation:
        state.cited[account.id] = citation
        post(state, charge(state, account), record, "cited")


def _propose(state: State, proposal: r.Proposal, record: r.Tick) -> None:
    """Where ticks on two branches proposed the same, a decision on either goes to the first."""
    account = state.accounts.get(proposal.lesson)
    first = next(filter(None, (state.follow(state.proposed.get(key, "")) for key in proposal.keys)), None)
    for key in proposal.keys:
        if key not in state.proposed:
            state.proposed[key] = proposal.lesson
    if account and first and first.id != account.id and account.status == "held":
        post(state, replace(account, status="superseded", successor=first.id), record, "repeated", other=first.id)


def _relate(state: State, lesson: str, other: str, cause: str, record: r.Tick) -> None:
    account = state.accounts.get(lesson)
    if account and (other in account.conflicts) == (cause == "reconciled"):
        conflicts = tuple(sorted({*account.conflicts} ^ {other}))
        post(state, replace(charge(state, account), conflicts=conflicts), record, cause, other=other)
