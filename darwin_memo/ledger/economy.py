"""The settings of the economy. They are read when a record is decided, never by the fold."""

import math
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from darwin_memo.ledger.records import KINDS, Action, Count, Energy, Fraction, Kind, Merge
from darwin_memo.ledger.state import Account, State, Step

# JOINED economy:
# The settings of the economy. They are read when a record is decided, never by the fold.

# Lessons of these kinds go when they have run out, even while there is room for them.
PASSING: tuple[Kind, ...] = ("state", "event")

Ticks = Annotated[int, Meta(ge=1, le=1_000_000)]


class Lifetimes(Struct, frozen=True, kw_only=True):
    """Ticks in which one unit of energy runs out. A kind without a lifetime pays no upkeep."""

    fact: Ticks | None = 180
    decision: Ticks | None = 365
    correction: Ticks | None = 365
    state: Ticks | None = 14
    event: Ticks | None = 2
    preference: Ticks | None = None
    identity: Ticks | None = None


class Economy(Struct, frozen=True, kw_only=True):
    start: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    cap: Energy = 5.0
    stake: Energy = 0.6
    served_share: Fraction = 0.25
    clean_tasks: Count = 5
    full_blame: bool = False
    repeat_weight: Annotated[float, Meta(ge=1, le=100)] = 2.0
    spared_after: Count | None = 3
    rest: Annotated[float, Meta(ge=0, le=100)] = 1.0
    refute_cost: Energy = 0.6
    ticket_expiry: Ticks = 30
    credit_reproductions: bool = False
    reproduction_weight: Fraction = 0.5
    lifetimes: Lifetimes = Lifetimes()

    def __post_init__(self) -> None:
        if self.start > self.cap:
            raise ValueError(f"start ({self.start:g}) may not exceed cap ({self.cap:g})")

    def lifetime(self, kind: Kind) -> int | None:
        ticks: int | None = getattr(self.lifetimes, kind)
        return ticks

    def upkeep(self) -> dict[Kind, float]:
        return {kind: 1 / ticks for kind in KINDS if (ticks := self.lifetime(kind))}

    def rest_ticks(self, kind: Kind) -> int:
        return int(self.rest * (self.lifetime(kind) or 0))

    def rest_for_use(self, kind: Kind) -> int:
        """The rest for merely being near the work. What holds only for now gets none, or it would never pass."""
        return 0 if kind in PASSING else self.rest_ticks(kind)

    def terms(self, action: Action, kind: Kind) -> tuple[float, int]:
        """The energy and the rest that go with a person's decision."""
        refills = action in ("confirm", "restore", "approve")
        energy = self.refute_cost if action == "refute" else self.start * refills
        return energy, self.rest_ticks(kind) if action == "confirm" else 0


# JOINED upkeep:
# Upkeep is worked out when a lesson is looked at, so folding a tick costs the same in a store of any size.

# 180 charges of 1/180 must leave nothing.
_DUST = 1e-9


def clamp(energy: float, cap: float = math.inf) -> float:
    return 0.0 if energy < _DUST else min(energy, cap)


def accrue(account: Account, state: State) -> Account:
    """The account after every tick so far."""
    totals = state.totals
    if account.charged >= totals.tick:
        return account
    energy = account.energy
    enrolled = state.enrolled.get(account.cohort)
    if enrolled is not None and account.status == "active":
        first = max(account.charged + 1, enrolled)
        ends = [period.first - 1 for period in totals.periods[1:]] + [totals.tick]
        for period, last in zip(totals.periods, ends, strict=True):
            if last >= first:
                ticks = max(0, last - max(first, period.first, account.rest_until + 1) + 1)
                energy = clamp(min(energy, period.cap) - ticks * period.upkeep.get(account.kind, 0.0))
    return replace(account, energy=energy, charged=totals.tick)


def upkeep_step(before: Account, after: Account, state: State) -> Step | None:
    """What `accrue` took, as one step of the lesson's history."""
    if after.energy == before.energy:
        return None
    totals = state.totals
    first = max(before.charged + 1, before.rest_until + 1, state.enrolled[before.cohort])
    return Step(
        lesson=after.id,
        record=totals.tick_id,
        at=totals.tick_at,
        tick=totals.tick,
        cause="upkeep",
        change=after.energy - before.energy,
        energy=after.energy,
        status=after.status,
        first_tick=min(first, totals.tick),
    )


def ticks_left(account: Account, economy: Economy) -> int | None:
    """Ticks until an accrued account would have neither rest nor energy; None if it pays no upkeep."""
    lifetime = economy.lifetime(account.kind)
    if account.status != "active" or account.pinned or lifetime is None:
        return None
    return max(0, account.rest_until - account.charged) + math.ceil(account.energy * lifetime - 1e-6)


# JOINED merges:
# Decides the rest by which a merge's survivor lasts as long as the better of the two would have.


def rest_to_outlast(keeper: Account, other: Account, economy: Economy) -> int:
    """From now, for two accrued accounts. It is rest and not energy, so a copy cannot make up for blame."""
    own, wanted = ticks_left(keeper, economy), ticks_left(other, economy)
    if own is None or wanted is None or own >= wanted:
        return 0
    return wanted - (ticks_left(replace(keeper, rest_until=0), economy) or 0)


def plan_merges(duplicates: Iterable[Merge], state: State, economy: Economy) -> tuple[Merge, ...]:
    """For the next tick, which charges its upkeep before it merges. A rediscovery earns a full rest."""
    planned = []
    for pair in duplicates:
        duplicate, keeper = (accrue(state.accounts[lesson], state) for lesson in (pair.lesson, pair.into))
        rest = rest_to_outlast(keeper, duplicate, economy) - (keeper.rest_until > keeper.charged)
        earned = economy.rest_ticks(keeper.kind) if pair.rediscovered else 0
        planned.append(replace(pair, rest=max(rest, earned)))
    return tuple(planned)
