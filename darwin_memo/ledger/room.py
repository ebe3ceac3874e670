"""Plans a tick's upkeep, and what becomes of a lesson without energy.

Such a lesson goes if its record is against it, and else when its room in the brief is needed.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from darwin_memo.ledger.economy import TRANSIENT_KINDS, Economy, accrue, clamp
from darwin_memo.ledger.records import Charge, Lesson, Ruling, cues_of, has_check
from darwin_memo.ledger.rulings import apply_ruling
from darwin_memo.ledger.state import Account, State, TicketState, Totals

# What keeps a lesson once its energy is gone: its rule file, its approved check, spare room in the brief, or nothing.
Hold = Literal["file", "check", "room", "nothing"]
# A lesson's tasks may break this much more often than others by chance, and a tenth of a task on top.
_CHANCE_RATE = 0.12
_CHANCE_TASKS = 0.1


class Room(NamedTuple):
    """The `tokens` that the brief has for lessons. By a lesson's id: its record, its size, and whether it is a rule."""

    tokens: int
    lesson: Callable[[str], Lesson]
    size: Callable[[str], int]
    is_rule: Callable[[str], bool]


class Upkeep(Struct, frozen=True, kw_only=True):
    """What a tick enrols, expires, removes and charges."""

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
    tick = state.totals.tick + 1
    enrolled = dict(state.enrolled.items())
    active = _active_after(state, rulings)
    cohorts = {account.cohort for account in active if account.id not in not_arrived}
    tickets = {ticket.id for ticket in pending if ticket.id not in not_arrived}
    newcomers = (cohorts | tickets) - enrolled.keys()
    enrolled.update(dict.fromkeys(newcomers, tick))

    expired = set()
    still_pending = []
    for ticket in pending:
        if ticket.id in enrolled and tick - enrolled[ticket.id] + 1 >= economy.ticket_expiry:
            expired.add(ticket.id)
        else:
            still_pending.append(ticket)
    awaited = awaited_lessons(still_pending, state)

    rates = economy.upkeep()
    payments = []
    unprotected = set()
    for account in active:
        if account.kind not in rates:
            continue
        energy = accrue(account, state).energy
        due = rates[account.kind] if account.cohort in enrolled and tick > account.rest_until else 0.0
        if energy and due:
            payments.append(min(energy, due))
        if clamp(energy - due) == 0 and not account.pinned and account.id not in awaited:
            unprotected.add(account.id)
    return Upkeep(
        enrolled=tuple(sorted(newcomers)),
        expired=tuple(sorted(expired)),
        removed=tuple(sorted(lessons_to_remove(active, unprotected, state.totals, room))),
        charged=Charge(round(sum(payments), 9), len(payments)),
    )


def awaited_lessons(pending: Collection[TicketState], state: State) -> set[str]:
    """The lessons whose removal a pending ticket holds off."""
    lessons = set()
    for ticket in pending:
        for lesson in ticket.ranks:
            if account := state.follow(lesson):
                lessons.add(account.id)
    return lessons


def lessons_to_remove(active: Sequence[Account], empty: Collection[str], totals: Totals, room: Room) -> list[str]:
    """Which of the `empty` lessons go. Those that have merely run out do so only until the rest fit the brief."""
    leaving = []
    spare = []
    in_brief = []
    for account in active:
        held_by = None
        if account.id in empty:
            held_by = what_holds(room.lesson(account.id), account, totals, is_rule=room.is_rule(account.id))
        is_resting = account.rest_until > totals.tick
        if held_by == "nothing":
            leaving.append(account.id)
        elif held_by != "check" or is_resting:  # One that its check holds takes only room that nobody else needs.
            in_brief.append(account.id)
        if held_by == "room" and not is_resting:
            spare.append(account)
    if not spare:
        return leaving
    needed = sum(room.size(lesson) for lesson in in_brief if not room.is_rule(lesson))
    spare.sort(key=lambda account: (_times_it_mattered(account), account.rest_until, account.id))
    for account in spare:
        if needed > room.tokens:
            leaving.append(account.id)
            needed -= room.size(account.id)
    return leaving


def what_holds(lesson: Lesson, account: Account, totals: Totals, *, is_rule: bool) -> Hold:
    """What would keep the lesson once its energy is gone."""
    if is_rule:
        return "file"
    if account.kind in TRANSIENT_KINDS or is_discredited(account, totals):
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


def place_in_line(lesson: Lesson, account: Account) -> tuple[int, bool, float, int]:
    """The key by which lessons are sorted for the brief.

    Pinned lessons come first, then those that no path or cue could bring later, then the others by energy and evidence.
    Those that have run out come after all others, and the very last are those of them whose check makes findings.
    """
    if has_run_out(account):
        rank = 3 if has_check(lesson) and account.makes_findings else 2
    else:
        rank = 0 if account.pinned else 1
    can_come_later = bool(lesson.paths or cues_of(lesson))
    return rank, can_come_later, -account.energy, -_times_it_mattered(account)


def _active_after(state: State, rulings: Collection[Ruling]) -> list[Account]:
    """The accounts that are active after the rulings, which a tick applies before it charges upkeep."""
    accounts = {account.id: account for account in state.accounts.values() if account.status == "active"}
    for ruling in rulings:
        accounts[ruling.lesson] = apply_ruling(accrue(accounts[ruling.lesson], state), ruling, state.totals.tick)
    return [account for account in accounts.values() if account.status == "active"]


def _times_it_mattered(account: Account) -> int:
    caught = max(account.standings.get("caught", 0), account.checks.caught)
    return account.paid + caught + account.standings.get("applied", 0) + account.rediscovered
