"""Decides what a task's outcome does to the lessons that it was served: their standings, shares, credit and blame."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Entry, Settlement, Sight, Standing
from darwin_memo.ledger.state import Account, State, TicketState

# Overruled in this many accepted tasks running, a lesson is removed.
OVERRULED_LIMIT = 4
# To be overruled in this share of its findings is no fault of a check.
_TOLERATED_OVERRULING = 0.2
# Regressions that are this many standard deviations above the usual count are not chance.
_CLEAR_DEVIATIONS = 1.5


class Evidence(Struct, frozen=True, kw_only=True):
    """What the change and the agent's feedback show of the part that a lesson played in one task."""

    # What its rank and the agent's feedback alone would give it.
    share: float = 0.0
    said: Standing | None = None
    sights: frozenset[Sight] = frozenset()
    # Its finding at the final head and in an earlier attempt, as PATH:LINE.
    finding: str | None = None
    earlier: str | None = None
    # The cases that broke only in attempts in which it had a finding.
    warned: frozenset[str] = frozenset()
    # The cases that a file outside its paths broke.
    outside: frozenset[str] = frozenset()
    # It has paths, and the change touched none of them.
    elsewhere: bool = False


class Outcome(Struct, frozen=True, kw_only=True):
    accepted: bool
    fixed: int = 0
    broke: int = 0
    reproduced: int = 0
    # Of `broke`, those that the lesson had warned against with a finding, or that came from outside its paths.
    warned: int = 0
    # The task broke something, even if another settlement has counted it.
    regressed: bool = False


class _TrackRecord(NamedTuple):
    """A lesson's settled tasks and those of them that broke something, and the same for all other tasks."""

    tasks: int
    broke: int
    other_tasks: int
    other_broke: int


def evidence_from_tickets(tickets: Iterable[TicketState], state: State) -> dict[str, Evidence]:
    """What a task's tickets hold on each lesson, under the id that stands for it now."""
    evidence: dict[str, Evidence] = {}
    for ticket in tickets:
        for lesson in ticket.ranks:
            if account := state.follow(lesson):
                known = evidence.get(account.id, Evidence())
                sights = known.sights.union(ticket.sights.get(lesson, ()))
                evidence[account.id] = Evidence(said=_weightiest_feedback(ticket, lesson, known.said), sights=sights)
    return evidence


def shares(tickets: Iterable[TicketState], state: State, economy: Economy) -> dict[str, float]:
    """Each lesson's largest share in any ticket of the task, under the id that stands for it now."""
    largest: dict[str, float] = {}
    for ticket in tickets:
        for lesson, rank in ticket.ranks.items():
            if ticket.applied is not None:
                share = float(lesson in ticket.applied)
            else:
                share = 1.0 if rank == 1 else economy.served_share
            if account := state.follow(lesson):
                largest[account.id] = max(share, largest.get(account.id, 0.0))
    return largest


def current_entries(settlement: Settlement, state: State) -> dict[str, Entry]:
    """A settlement's entries by the lesson that takes them now. Of lessons merged since, the largest share counts."""
    entries: dict[str, Entry] = {}
    for entry in sorted(settlement.entries, key=lambda entry: -entry.share):
        has_effect = entry.share > 0 or entry.standing not in (None, "served")
        account = state.follow(entry.lesson) if has_effect else None
        if account:
            entries.setdefault(account.id, entry)
    return entries


def entries_with_share(settlement: Settlement, state: State) -> dict[str, Entry]:
    """Those of a settlement's entries that have a share, by the lesson that takes them now."""
    return {lesson: entry for lesson, entry in current_entries(settlement, state).items() if entry.share > 0}


def evidence_from_entry(entry: Entry, share: float) -> Evidence:
    """Evidence that leads to a stored entry's standing again."""
    if entry.standing == "overruled":
        return Evidence(finding=entry.where or "")
    if entry.standing == "caught":
        return Evidence(earlier=entry.where, sights=frozenset(["finding"]))
    if entry.rest:
        return Evidence(share=share, said=entry.standing, sights=frozenset(["mended"]))
    return Evidence(share=share, said=entry.standing)


def entry_by_standing(
    account: Account,
    evidence: Evidence,
    outcome: Outcome,
    state: State,
    economy: Economy,
    earlier: Sequence[Settlement] = (),
) -> Entry:
    """What a task does to a lesson. Its standing decides the share, and whether a clean task earns rest.

    `earlier` are settlements of this very task that the new one takes the place of. They must not weigh twice.
    """
    standing = _standing(evidence, outcome)
    where = evidence.finding or evidence.earlier
    if standing == "overruled":
        usual = _usual_overruling(account, state, earlier)
        loss = economy.cap if usual == 1 else round(economy.stake * usual, 9)
        change = -loss or 0.0  # Never a negative zero.
        return Entry(lesson=account.id, share=0.0, change=change, standing=standing, where=where, usual=usual)
    share = {"caught": 1.0, "applied": 1.0, "served": evidence.share}.get(standing, 0.0)
    outcome = replace(outcome, broke=outcome.broke - outcome.warned)
    rest = 0
    if share > 0 and outcome.accepted and not outcome.broke:
        if standing != "served" or "mended" in evidence.sights:
            rest = economy.rest_ticks(account.kind)
        elif share == 1:
            rest = economy.rest_for_use(account.kind)
    by_share = entry(account, share, outcome, state, economy, earlier)
    return replace(by_share, rest=rest, standing=standing, where=where)


def entry(
    account: Account, share: float, outcome: Outcome, state: State, economy: Economy, earlier: Sequence[Settlement] = ()
) -> Entry:
    """The credit, blame and rest that a task gives a lesson with this share, whatever its standing."""
    fixed = float(outcome.fixed)
    if economy.credit_reproductions:
        fixed += economy.reproduction_weight * outcome.reproduced
    gain = math.tanh(fixed) if outcome.accepted else 0.0
    record = _track_record(account, state, earlier)
    blame = _blame(record, economy) if outcome.broke and share else 0.0
    weight = _weight(record, share, economy) if blame else 1.0
    change = share * economy.stake * (gain - weight * blame * math.tanh(outcome.broke))
    change = round(change, 9) or 0.0  # Never a negative zero.
    rest = 0
    if share == 1 and outcome.accepted and not outcome.broke:
        rest = economy.rest_ticks(account.kind)
    return Entry(lesson=account.id, share=share, change=change, blame=round(blame, 9), weight=weight, rest=rest)


def _weightiest_feedback(ticket: TicketState, lesson: str, so_far: Standing | None) -> Standing | None:
    """Where a task's tickets differ on a lesson, "ignored" counts before "applied", and that before "unrelated"."""
    if so_far == "ignored" or lesson in ticket.ignored:
        return "ignored"
    if lesson in (ticket.applied or ()):
        return "applied"
    if so_far is None and lesson in ticket.unrelated:
        return "unrelated"
    return so_far


def _standing(evidence: Evidence, outcome: Outcome) -> Standing:
    broke = outcome.regressed or outcome.broke > 0
    if evidence.finding and outcome.accepted and not broke:
        return "overruled"
    if evidence.finding or evidence.said == "ignored":
        return "ignored"
    if outcome.accepted and (evidence.earlier or "finding" in evidence.sights):
        return "caught"
    if evidence.said == "applied":
        return "applied"
    if evidence.said == "unrelated" or (evidence.elsewhere and evidence.sights.isdisjoint(("error", "command"))):
        return "unrelated"
    return "served"


def _usual_overruling(account: Account, state: State, earlier: Sequence[Settlement]) -> float:
    """How usual it is for a lesson to be overruled, this time included. Two heeded findings are taken on trust."""
    for settlement in earlier:
        counted = current_entries(settlement, state).get(account.id)
        if counted and counted.standing == "overruled":
            return counted.usual
    if account.overruled_running + 1 >= OVERRULED_LIMIT:
        return 1.0
    overruled = account.standings.get("overruled", 0) + 1
    rate = overruled / (overruled + account.standings.get("caught", 0) + 2)
    return round(max(0.0, (rate - _TOLERATED_OVERRULING) / (1 - _TOLERATED_OVERRULING)), 9)


def _track_record(account: Account, state: State, earlier: Sequence[Settlement]) -> _TrackRecord:
    """The lesson's track record without the `earlier` settlements."""
    tasks = account.tasks
    broke = account.broke
    other_tasks = state.totals.tasks - tasks
    other_broke = state.totals.broke - broke
    for settlement in earlier:
        regressed = int(settlement.broke.count > 0)
        if account.id in entries_with_share(settlement, state):
            tasks = max(0, tasks - 1)
            broke = max(0, broke - regressed)
        else:
            other_tasks -= 1
            other_broke -= regressed
    return _TrackRecord(tasks, broke, other_tasks, other_broke)


def _blame(record: _TrackRecord, economy: Economy) -> float:
    """How much of a new regression lies beyond the repository's usual rate."""
    if economy.full_blame:
        return 1.0
    rate = (record.broke + 1) / (record.tasks + 1)
    usual = record.other_broke / max(1, record.other_tasks + economy.clean_tasks)
    return max(0.0, 1 - usual / rate)


def _weight(record: _TrackRecord, share: float, economy: Economy) -> float:
    """How many times the blame counts: more for a full share that is clearly worse, none for a lesser that is not."""
    if _is_clearly_worse(record):
        return economy.repeat_weight if share == 1 else 1.0
    is_proven = economy.spared_after is not None and record.tasks >= economy.spared_after
    if share != 1 and is_proven and not economy.full_blame:
        return 0.0
    return 1.0


def _is_clearly_worse(record: _TrackRecord) -> bool:
    """Whether a new regression is not its first, and leaves it further above the usual count than chance explains."""
    tasks = record.tasks + 1
    # As if one of five more tasks had broken, so that a young repository's rate is not zero.
    usual = min(1.0, max(1, record.other_broke + 1) / max(5, record.other_tasks + 5))
    excess = record.broke + 1 - tasks * usual
    return record.broke > 0 and excess >= _CLEAR_DEVIATIONS * math.sqrt(tasks * usual * (1 - usual))
