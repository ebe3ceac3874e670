"""Decides the rest by which a merge's survivor lasts as long as the better of the two would have."""

from collections.abc import Iterable

from msgspec.structs import replace

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Merge
from darwin_memo.ledger.state import Account, State
from darwin_memo.ledger.upkeep import accrue, ticks_left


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
