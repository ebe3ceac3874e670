"""What a tick's record does to lessons' accounts."""

from msgspec.structs import replace

from darwin_memo.ledger import records as r
from darwin_memo.ledger.checks import records_after, ruled
from darwin_memo.ledger.state import Period, State
from darwin_memo.ledger.steps import charge, current, merge, post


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
