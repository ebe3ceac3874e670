"""Changes an account together with the step that explains the change."""

from msgspec.structs import replace

from darwin_memo.ledger import records as r
from darwin_memo.ledger.flags import resolved
from darwin_memo.ledger.state import Account, State, Step
from darwin_memo.ledger.upkeep import accrue, upkeep_step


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
