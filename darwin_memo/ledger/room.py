"""What becomes of a lesson without energy. It goes if its record is against it, and else when its room is needed."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from darwin_memo.ledger.checks import ruled
from darwin_memo.ledger.economy import PASSING, Economy, accrue, clamp
from darwin_memo.ledger.records import Charge, Lesson, Ruling, cues_of, has_check
from darwin_memo.ledger.state import Account, State, TicketState, Totals

# JOINED room:
# What becomes of a lesson without energy. It goes if its record is against it, and else when its room is needed.

# What keeps a lesson once its energy is gone: its rule file, its approved check, spare room in the brief, or nothing.
Hold = Literal["file", "check", "room", "nothing"]
# A lesson's tasks may break this much more often than others by chance, and a tenth of a task on top.
_CHANCE_RATE, _CHANCE_TASKS = 0.12, 0.1


class Room(NamedTuple):
    """The `tokens` that the brief has for lessons. By a lesson's id: its record, its size, and whether it is a rule."""

    tokens: int
    lesson: Callable[[str], Lesson]
    size: Callable[[str], int]
    is_rule: Callable[[str], bool]


def hold(lesson: Lesson, account: Account, totals: Totals, *, is_rule: bool) -> Hold:
    if is_rule:
        return "file"
    if account.kind in PASSING or is_discredited(account, totals):
        return "nothing"
    return "check" if has_check(lesson) and account.makes_findings else "room"


def is_discredited(account: Account, totals: Totals) -> bool:
    """Whether it was refuted, repeatedly overruled, or in more broken tasks than chance explains."""
    conduct = account.conduct
    if conduct.refuted or conduct.is_overruled:
        return True
    # As if one of five more tasks had broken, so that a young repository's rate is not zero.
    usual = (totals.broke - account.broke + 1) / (totals.tasks - account.tasks + 5)
    return account.blamed > 0 and conduct.broke > conduct.tasks * (usual + _CHANCE_RATE) + _CHANCE_TASKS


def has_run_out(account: Account) -> bool:
    """Whether an accrued account has neither energy nor rest left, nor a pin."""
    return account.energy == 0 and account.rest_until <= account.charged and not account.pinned


def evidence(account: Account) -> int:
    """How often it has been seen to matter."""
    caught = max(account.standings.get("caught", 0), account.checks.caught)
    return account.paid + caught + account.standings.get("applied", 0) + account.rediscovered


def going(active: Sequence[Account], empty: Collection[str], totals: Totals, room: Room) -> list[str]:
    """Which of the `empty` lessons go. Those that have merely run out do so only until the rest fit the brief."""
    holds = {}
    for account in active:
        if account.id in empty:
            holds[account.id] = hold(room.lesson(account.id), account, totals, is_rule=room.is_rule(account.id))
    gone = [lesson for lesson in holds if holds[lesson] == "nothing"]
    spare = [account for account in active if holds.get(account.id) == "room" and account.rest_until <= totals.tick]
    if not spare:
        return gone
    excess = -room.tokens
    for account in active:
        is_spare_check = holds.get(account.id) == "check" and account.rest_until <= totals.tick
        if not (holds.get(account.id) == "nothing" or is_spare_check or room.is_rule(account.id)):
            excess += room.size(account.id)
    for account in sorted(spare, key=lambda account: (evidence(account), account.rest_until, account.id)):
        if excess > 0:
            gone.append(account.id)
            excess -= room.size(account.id)
    return gone


def place_in_line(lesson: Lesson, account: Account) -> tuple[int, bool, float, int]:
    """Pinned lessons, then those that no path or cue could bring later, then by energy and evidence.

    Those that have run out come after all others, and the very last are those of them that a check speaks for.
    """
    if has_run_out(account):
        rank = 3 if has_check(lesson) and account.makes_findings else 2
    else:
        rank = 0 if account.pinned else 1
    can_come_later = bool(lesson.paths or cues_of(lesson))
    return rank, can_come_later, -account.energy, -evidence(account)


# JOINED plan_tick:
# Decides a tick's expiries, enrolments and removals.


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
