"""The settings of the economy, and the arithmetic of upkeep and rest.

Settings are read when a record is decided, never by the fold. Upkeep is worked out when a lesson is looked at, so
folding a tick costs the same in a store of any size.
"""

import math
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from darwin_memo.ledger.records import KINDS, Action, Count, Energy, Fraction, Kind, Merge
from darwin_memo.ledger.state import Account, State, Step

# Lessons of these kinds go when they have run out, even while there is room for them.
TRANSIENT_KINDS: tuple[Kind, ...] = ("state", "event")
# Less energy than this is a rounding error: 180 charges of 1/180 must leave nothing.
_MIN_ENERGY = 1e-9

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
        """The energy that a tick takes, for each kind that pays any."""
        lifetimes = {kind: self.lifetime(kind) for kind in KINDS}
        return {kind: 1 / ticks for kind, ticks in lifetimes.items() if ticks}

    def rest_ticks(self, kind: Kind) -> int:
        return int(self.rest * (self.lifetime(kind) or 0))

    def rest_for_use(self, kind: Kind) -> int:
        """The rest for merely being near the work. What holds only for now gets none, or it would never pass."""
        return 0 if kind in TRANSIENT_KINDS else self.rest_ticks(kind)

    def terms(self, action: Action, kind: Kind) -> tuple[float, int]:
        """The energy and the rest that go with a person's decision."""
        if action == "refute":
            return self.refute_cost, 0
        if action == "confirm":
            return self.start, self.rest_ticks(kind)
        if action in ("restore", "approve"):
            return self.start, 0
        return 0.0, 0


def clamp(energy: float, cap: float = math.inf) -> float:
    return 0.0 if energy < _MIN_ENERGY else min(energy, cap)


def accrue(account: Account, state: State) -> Account:
    """The account after the upkeep of every tick so far."""
    totals = state.totals
    if account.charged >= totals.tick:
        return account
    energy = account.energy
    enrolled = state.enrolled.get(account.cohort)
    if enrolled is not None and account.status == "active":
        first_owed = max(account.charged + 1, enrolled)
        last_ticks = [period.first - 1 for period in totals.periods[1:]]
        last_ticks.append(totals.tick)
        for period, last_tick in zip(totals.periods, last_ticks, strict=True):
            if last_tick >= first_owed:
                first_paid = max(first_owed, period.first, account.rest_until + 1)
                ticks = max(0, last_tick - first_paid + 1)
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
    if not account.is_removable or lifetime is None:
        return None
    resting = max(0, account.rest_until - account.charged)
    return resting + math.ceil(account.energy * lifetime - 1e-6)


def rest_to_outlast(keeper: Account, other: Account, economy: Economy) -> int:
    """The rest from now with which a merge's survivor lasts as long as the other would have. Both are accrued.

    It is rest and not energy, so that a copy cannot make up for blame.
    """
    own = ticks_left(keeper, economy)
    wanted = ticks_left(other, economy)
    if own is None or wanted is None or own >= wanted:
        return 0
    on_energy_alone = ticks_left(replace(keeper, rest_until=0), economy) or 0
    return wanted - on_energy_alone


def plan_merges(duplicates: Iterable[Merge], state: State, economy: Economy) -> tuple[Merge, ...]:
    """The next tick's merges, each with its survivor's rest. A rediscovery earns a full rest."""
    planned = []
    for merge in duplicates:
        duplicate = accrue(state.accounts[merge.lesson], state)
        keeper = accrue(state.accounts[merge.into], state)
        rest = rest_to_outlast(keeper, duplicate, economy)
        if keeper.rest_until > keeper.charged:  # The tick charges upkeep before it merges, which uses a tick of rest.
            rest -= 1
        earned = economy.rest_ticks(keeper.kind) if merge.rediscovered else 0
        planned.append(replace(merge, rest=max(rest, earned)))
    return tuple(planned)
