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
    duplicate, keeper = state.accounts.get(pair.lesson), state.accounts.get(pair.into)
    if not duplicate or not keeper or duplicate.id == keeper.id or duplicate.pinned or duplicate.kept_apart:
        return
    if duplicate.status == keeper.status == "active" and not resolved(duplicate, keeper):
        merged = replace(charge(state, duplicate), status="merged", successor=keeper.id)
        post(state, merged, record, "merged", other=keeper.id)
        keeper = charge(state, keeper)
        if pair.rest:
            keeper = replace(keeper, rest_until=max(keeper.rest_until, state.totals.tick + pair.rest))
        post(state, keeper, record, "absorbed", other=duplicate.id)


def revived(account: Account) -> Account:
    return replace(account, status="active", removed_by=None, successor=None)
