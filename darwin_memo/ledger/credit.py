"""Decides what a task's outcome does to the lessons that it was served."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Entry, Settlement, Sight, Standing
from darwin_memo.ledger.state import Account, State, TicketState

# JOINED standings:
# A lesson's standing in one task: what the change and the agent's word show of the part that it played.

# Overruled in this many accepted tasks running, a lesson is removed.
OVERRULED_LIMIT = 4
# To be overruled this often is no fault of a check.
_TOLERATED = 0.2


class Evidence(Struct, frozen=True, kw_only=True):
    """`share` is what its rank and the agent's word alone would give it."""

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


def said_of(tickets: Iterable[TicketState], state: State) -> dict[str, Evidence]:
    """What a task's tickets hold on each lesson, under the id that stands for it now."""
    words: dict[str, set[Standing]] = {}
    sights: dict[str, set[Sight]] = {}
    for ticket in tickets:
        said: dict[Standing, tuple[str, ...]]
        said = {"applied": ticket.applied or (), "ignored": ticket.ignored, "unrelated": ticket.unrelated}
        for lesson in ticket.ranks:
            if account := state.follow(lesson):
                words.setdefault(account.id, set()).update(word for word in said if lesson in said[word])
                sights.setdefault(account.id, set()).update(ticket.sights.get(lesson, ()))
    first: tuple[Standing, ...] = ("ignored", "applied", "unrelated")
    return {
        lesson: Evidence(said=next((word for word in first if word in words[lesson]), None), sights=frozenset(seen))
        for lesson, seen in sights.items()
    }


def evidence_in(entry: Entry, share: float) -> Evidence:
    """Signs that lead to a stored entry's standing again."""
    if entry.standing == "overruled":
        return Evidence(finding=entry.where or "")
    if entry.standing == "caught":
        return Evidence(earlier=entry.where, sights=frozenset(["finding"]))
    return Evidence(share=share, said=entry.standing, sights=frozenset(["mended"] if entry.rest else []))


def standing(evidence: Evidence, *, accepted: bool, broke: bool) -> Standing:
    if evidence.finding and accepted and not broke:
        return "overruled"
    if evidence.finding or evidence.said == "ignored":
        return "ignored"
    if accepted and (evidence.earlier or "finding" in evidence.sights):
        return "caught"
    if evidence.said == "applied":
        return "applied"
    if evidence.said == "unrelated" or (evidence.elsewhere and evidence.sights.isdisjoint(("error", "command"))):
        return "unrelated"
    return "served"


def usual_overruling(account: Account) -> float:
    """How usual it is for a lesson to be overruled, this time included. Two heeded findings are taken on trust."""
    if account.overruled_running + 1 >= OVERRULED_LIMIT:
        return 1.0
    overruled = account.standings.get("overruled", 0) + 1
    rate = overruled / (overruled + account.standings.get("caught", 0) + 2)
    return round(max(0.0, (rate - _TOLERATED) / (1 - _TOLERATED)), 9)


# JOINED credit:
# Decides what a task's outcome does to the lessons that it was served.

_DEVIATIONS = 1.5


class Outcome(Struct, frozen=True, kw_only=True):
    accepted: bool
    fixed: int = 0
    broke: int = 0
    reproduced: int = 0
    # Of `broke`, those that the lesson had warned against with a finding, or that came from outside its paths.
    warned: int = 0
    # The task broke something, even if another settlement has counted it.
    regressed: bool = False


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


def judged(settlement: Settlement, state: State) -> dict[str, Entry]:
    """A settlement's entries by the lesson that takes them now. Lessons that have merged since take one."""
    entries: dict[str, Entry] = {}
    for entry in sorted(settlement.entries, key=lambda entry: -entry.share):
        if (entry.share > 0 or entry.standing not in (None, "served")) and (account := state.follow(entry.lesson)):
            entries.setdefault(account.id, entry)
    return entries


def sharers(settlement: Settlement, state: State) -> dict[str, Entry]:
    return {lesson: entry for lesson, entry in judged(settlement, state).items() if entry.share > 0}


class _TrackRecord(NamedTuple):
    """A lesson's settled tasks and those of them that broke something, and the same for all other tasks."""

    tasks: int
    broke: int
    other_tasks: int
    other_broke: int


def _track_record(account: Account, state: State, overruled: Sequence[Settlement]) -> _TrackRecord:
    """`overruled` are earlier settlements of this very task, which must not weigh twice."""
    tasks, broke = account.tasks, account.broke
    other_tasks, other_broke = state.totals.tasks - tasks, state.totals.broke - broke
    for settlement in overruled:
        regressed = int(settlement.broke.count > 0)
        if account.id in sharers(settlement, state):
            tasks, broke = max(0, tasks - 1), max(0, broke - regressed)
        else:
            other_tasks, other_broke = other_tasks - 1, other_broke - regressed
    return _TrackRecord(tasks, broke, other_tasks, other_broke)


def _blame(record: _TrackRecord, economy: Economy) -> float:
    """How much of a new regression lies beyond the repository's usual rate."""
    rate = (record.broke + 1) / (record.tasks + 1)
    usual = record.other_broke / max(1, record.other_tasks + economy.clean_tasks)
    return 1.0 if economy.full_blame else max(0.0, 1 - usual / rate)


def _clearly_worse(record: _TrackRecord) -> bool:
    """Whether a new regression is not its first, and leaves it further above the usual count than chance explains."""
    tasks = record.tasks + 1
    # As if one of five more tasks had broken, so that a young repository's rate is not zero.
    usual = min(1.0, max(1, record.other_broke + 1) / max(5, record.other_tasks + 5))
    return record.broke > 0 and record.broke + 1 - tasks * usual >= _DEVIATIONS * math.sqrt(tasks * usual * (1 - usual))


def _weight(record: _TrackRecord, share: float, economy: Economy) -> float:
    if share == 1:
        return economy.repeat_weight if _clearly_worse(record) else 1.0
    spared = economy.spared_after is not None and record.tasks >= economy.spared_after and not economy.full_blame
    return 0.0 if spared and not _clearly_worse(record) else 1.0


def entry(
    account: Account,
    share: float,
    outcome: Outcome,
    state: State,
    economy: Economy,
    overruled: Sequence[Settlement] = (),
) -> Entry:
    fixed = float(outcome.fixed)
    if economy.credit_reproductions:
        fixed += economy.reproduction_weight * outcome.reproduced
    gain = math.tanh(fixed) if outcome.accepted else 0.0
    record = _track_record(account, state, overruled)
    fault = _blame(record, economy) if outcome.broke and share else 0.0
    weight = _weight(record, share, economy) if fault else 1.0
    rested = share == 1 and outcome.accepted and not outcome.broke
    return Entry(
        lesson=account.id,
        share=share,
        change=round(share * economy.stake * (gain - weight * fault * math.tanh(outcome.broke)), 9) or 0.0,
        blame=round(fault, 9),
        weight=weight,
        rest=economy.rest_ticks(account.kind) if rested else 0,
    )


def entry_by_standing(
    account: Account,
    evidence: Evidence,
    outcome: Outcome,
    state: State,
    economy: Economy,
    overruled: Sequence[Settlement] = (),
) -> Entry:
    """The standing decides the share, and whether a clean task earns rest."""
    stands = standing(evidence, accepted=outcome.accepted, broke=outcome.regressed or outcome.broke > 0)
    where = evidence.finding or evidence.earlier
    if stands == "overruled":
        before = (each for task in overruled if (each := judged(task, state).get(account.id)))
        usual = next((each.usual for each in before if each.standing == stands), usual_overruling(account))
        loss = economy.cap if usual == 1 else round(economy.stake * usual, 9)
        return Entry(lesson=account.id, share=0.0, change=-loss or 0.0, standing=stands, where=where, usual=usual)
    share = {"caught": 1.0, "applied": 1.0, "served": evidence.share}.get(stands, 0.0)
    outcome = replace(outcome, broke=outcome.broke - outcome.warned)
    rest = 0
    if share > 0 and outcome.accepted and not outcome.broke:
        if stands != "served" or "mended" in evidence.sights:
            rest = economy.rest_ticks(account.kind)
        elif share == 1:
            rest = economy.rest_for_use(account.kind)
    made = entry(account, share, outcome, state, economy, overruled)
    return replace(made, rest=rest, standing=stands, where=where)
