"""Decides a tick's expiries, enrolments and removals."""

from collections.abc import Collection

from msgspec import Struct

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Charge
from darwin_memo.ledger.state import Account, State, TicketState
from darwin_memo.ledger.upkeep import accrue, clamp


class Upkeep(Struct, frozen=True, kw_only=True):
    """`empty` are the active lessons that the tick leaves at zero; `removed` those of them that nothing protects."""

    enrolled: tuple[str, ...]
    expired: tuple[str, ...]
    empty: frozenset[str]
    removed: tuple[str, ...]
    charged: Charge


def plan_upkeep(
    state: State, pending: Collection[TicketState], economy: Economy, not_arrived: Collection[str] = ()
) -> Upkeep:
    """Plan the next tick. `not_arrived` are lessons and tickets that came after the day it stands for."""
    number = state.totals.tick + 1
    enrolled = dict(state.enrolled.items())
    active = [account for account in state.accounts.values() if account.status == "active"]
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
    paid = [min(energy, rate) for _, energy, rate in bills if energy and rate]
    return Upkeep(
        enrolled=tuple(sorted(newcomers)),
        expired=tuple(sorted(expired)),
        empty=frozenset(account.id for account in empty),
        removed=tuple(sorted(a.id for a in empty if a.kind in rates and not a.pinned and a.id not in awaited)),
        charged=Charge(round(sum(paid), 9), len(paid)),
    )


def awaiting(pending: Collection[TicketState], state: State) -> set[str]:
    """The lessons whose removal a pending ticket holds off."""
    return {account.id for ticket in pending for lesson in ticket.ranks if (account := state.follow(lesson))}
