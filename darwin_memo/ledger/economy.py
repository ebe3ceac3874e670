"""The settings of the economy. They are read when a record is decided, never by the fold."""

from typing import Annotated

from msgspec import Meta, Struct

from darwin_memo.ledger.records import KINDS, Action, Count, Energy, Fraction, Kind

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
