"""Decides a tick's expiries, enrolments and removals."""

from collections.abc import Collection

from msgspec import Struct

from darwin_memo.ledger.checks import ruled
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Charge, Ruling
from darwin_memo.ledger.room import Room, going
from darwin_memo.ledger.state import Account, State, TicketState
from darwin_memo.ledger.upkeep import accrue, clamp


class Upkeep(Struct, frozen=True, kw_only=True):
    """`removed` are those of the lessons that the tick leaves at zero which nothing protects."""

    enrolled: tuple[str, ...]
    expired: tuple[str, ...]
    removed: tuple[str, ...]
    charged: Charge


def plan_upkeep(
    state: State,
    pending: Collection[TicketState],
    economy: Economy,
    room: Room,
    not_arrived: Collection[str] = (),
    rulings: Collection[Ruling] = (),
) -> Upkeep:
    """Plan the next tick. `not_arrived` are lessons and tickets that came after the day it stands for."""
    number = state.totals.tick + 1
    enrolled = dict(state.enrolled.items())
    active = _active_after(state, rulings)
    present = {account.cohort for account in active if account.id not in not_arrived}
    present.update(ticket.id for ticket in pending if ticket.id not in not_arrived)
    newcomers = present - enrolled.keys()
    enrolled.update(dict.fromkeys(newcomers, number))

    expired = {t.id for t in pending if number - enrolled.get(t.id, number + 1) + 1 >= economy.ticket_expiry}
    awaited = awaiting([ticket for ticket in pending if ticket.id not in expired], state)
    rates = economy.upkeep()

    def due(account: Account) -> float:
        return rates.get(account.kind, 0.0) if account.cohort in enrolled and number > account.rest_until else 0.0

    bills = [(account, accrue(account, state).energy, due(account)) for account in active]
    empty = [account for account, energy, rate in bills if clamp(energy - rate) == 0]
    unprotected = {
        account.id for account in empty if account.kind in rates and not account.pinned and account.id not in awaited
    }
    paid = [min(energy, rate) for _, energy, rate in bills if energy and rate]
    return Upkeep(
        enrolled=tuple(sorted(newcomers)),
        expired=tuple(sorted(expired)),
        removed=tuple(sorted(going(active, unprotected, state.totals, room))),
        charged=Charge(round(sum(paid), 9), len(paid)),
    )


def _active_after(state: State, rulings: Collection[Ruling]) -> list[Account]:
    """The tick settles checks before it charges upkeep."""
    accounts = {account.id: account for account in state.accounts.values() if account.status == "active"}
    for ruling in rulings:
        accounts[ruling.lesson] = ruled(accrue(accounts[ruling.lesson], state), ruling, state.totals.tick)
    return [account for account in accounts.values() if account.status == "active"]


def awaiting(pending: Collection[TicketState], state: State) -> set[str]:
    """The lessons whose removal a pending ticket holds off."""
    return {account.id for ticket in pending for lesson in ticket.ranks if (account := state.follow(lesson))}
