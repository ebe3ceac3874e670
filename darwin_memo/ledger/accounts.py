"""What each record does to lessons' accounts.

Records from parallel branches meet here, so each rule checks the state that it finds rather than the one
that its writer saw.
"""

from msgspec.structs import replace

from darwin_memo.ledger import records as r
from darwin_memo.ledger.checks import afresh
from darwin_memo.ledger.credit import judged
from darwin_memo.ledger.state import Account, Conduct, State
from darwin_memo.ledger.steps import charge, current, merge, post, revived, unmerge
from darwin_memo.ledger.upkeep import clamp
from darwin_memo.ledger.versions import inheriting_flags, supersede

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
