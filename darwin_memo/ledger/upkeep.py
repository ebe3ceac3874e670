"""Upkeep is worked out when a lesson is looked at, so folding a tick costs the same in a store of any size."""

import math

from msgspec.structs import replace

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.state import Account, State, Step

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
