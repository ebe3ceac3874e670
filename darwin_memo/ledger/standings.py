"""A lesson's standing in one task: what the change and the agent's word show of the part that it played."""

from collections.abc import Iterable

from msgspec import Struct

from darwin_memo.ledger.records import Entry, Sight, Standing
from darwin_memo.ledger.state import Account, State, TicketState

# Overruled in this many accepted tasks running, a lesson is removed.
OVERRULED_LIMIT = 4
# To be overruled this often is no fault of a check.
_TOLERATED = 0.2


class Signs(Struct, frozen=True, kw_only=True):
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


def said_of(tickets: Iterable[TicketState], state: State) -> dict[str, Signs]:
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
        lesson: Signs(said=next((word for word in first if word in words[lesson]), None), sights=frozenset(seen))
        for lesson, seen in sights.items()
    }


def signs_in(entry: Entry, share: float) -> Signs:
    """Signs that lead to a stored entry's standing again."""
    if entry.standing == "overruled":
        return Signs(finding=entry.where or "")
    if entry.standing == "caught":
        return Signs(earlier=entry.where, sights=frozenset(["finding"]))
    return Signs(share=share, said=entry.standing, sights=frozenset(["mended"] if entry.rest else []))


def standing(signs: Signs, *, accepted: bool, broke: bool) -> Standing:
    if signs.finding and accepted and not broke:
        return "overruled"
    if signs.finding or signs.said == "ignored":
        return "ignored"
    if accepted and (signs.earlier or "finding" in signs.sights):
        return "caught"
    if signs.said == "applied":
        return "applied"
    if signs.said == "unrelated" or (signs.elsewhere and signs.sights.isdisjoint(("error", "command"))):
        return "unrelated"
    return "served"


def usual_overruling(account: Account) -> float:
    """How usual it is for a lesson to be overruled, this time included. Two heeded findings are taken on trust."""
    if account.overruled_running + 1 >= OVERRULED_LIMIT:
        return 1.0
    overruled = account.standings.get("overruled", 0) + 1
    rate = overruled / (overruled + account.standings.get("caught", 0) + 2)
    return round(max(0.0, (rate - _TOLERATED) / (1 - _TOLERATED)), 9)
