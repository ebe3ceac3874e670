"""What each tick did, and the store's course from tick to tick."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from darwin_memo.ledger.records import Replay, Settlement, Tick, order
from darwin_memo.ledger.state import Step
from darwin_memo.store.transaction import Transaction
from darwin_memo.web.views.lessons import Mention, mention

_POINTS = 60


class Merged(Struct, frozen=True):
    lesson: Mention
    into: Mention


class TickView(Struct, frozen=True, kw_only=True):
    """`upkeep` is the energy that it charged to `payers` lessons, at `rates` by kind."""

    id: str
    number: int
    day: str
    upkeep: float
    payers: int
    rates: dict[str, float]
    expired: int
    removed: list[Mention]
    merged: list[Merged]
    proposed: list[Mention]
    flagged: list[Mention]
    replay: Replay | None


class Point(Struct, kw_only=True):
    """The lessons as they stood before the tick after `tick`, and the tasks settled since the last point."""

    tick: int
    day: str
    active: int = 0
    held: int = 0
    removed: int = 0
    fixed: int = 0
    clean: int = 0
    broke: int = 0


def ticks(tx: Transaction, steps: Sequence[Step]) -> list[TickView]:
    """Newest first. They show what took effect, which after a merge can be less than what was decided."""
    caused: defaultdict[tuple[str, str], list[Step]] = defaultdict(list)
    for step in steps:
        caused[step.record, step.cause].append(step)
    charges, views = _charges(tx, steps), []
    for tick in tx.every(Tick):
        # Of two ticks with one number, the first charges.
        upkeep, payers = charges.pop(tick.number, (0.0, 0))
        flagged = dict.fromkeys(step.lesson for cause in ("contradicts", "cited") for step in caused[tick.id, cause])
        views.append(
            TickView(
                id=tick.id,
                number=tick.number,
                day=tick.day,
                upkeep=round(upkeep, 6),
                payers=payers,
                rates={str(kind): rate for kind, rate in tick.upkeep.items()},
                expired=len(tick.expired),
                removed=[mention(tx, step.lesson) for step in caused[tick.id, "starved"]],
                merged=[
                    Merged(mention(tx, step.lesson), mention(tx, step.other or ""))
                    for step in caused[tick.id, "merged"]
                ],
                proposed=[mention(tx, each.lesson) for each in tick.proposed],
                flagged=[mention(tx, lesson) for lesson in flagged],
                replay=tick.replay,
            )
        )
    return views[::-1]


def _charges(tx: Transaction, steps: Sequence[Step]) -> dict[int, tuple[float, int]]:
    """Upkeep is booked for many ticks at once, so each booking is spread over its ticks again."""
    state = tx.state
    bookings = Counter(
        (step.first_tick or step.tick, step.tick, state.accounts[step.lesson].kind, -step.change)
        for step in steps
        if step.cause == "upkeep"
    )
    rates = {tick.number: tick.upkeep for tick in reversed(list(tx.every(Tick)))}
    numbers = sorted(rates)
    charges: dict[int, tuple[float, int]] = {}
    for (first, last, kind, owed), lessons in bookings.items():
        for number in numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]:
            if (paid := min(owed, rates[number].get(kind, 0.0))) > 1e-9:
                energy, payers = charges.get(number, (0.0, 0))
                charges[number], owed = (energy + paid * lessons, payers + lessons), owed - paid
    return charges


def course(tx: Transaction, steps: Sequence[Step]) -> list[Point]:
    days, settled, now = {0: min((step.at for step in steps), default="")[:10]}, [], 0
    events: list[Tick | Settlement] = [*tx.every(Tick), *tx.every(Settlement)]
    for record in sorted(events, key=order):
        if isinstance(record, Tick):
            now = max(now, record.number)
            days.setdefault(now, record.day)
        else:
            settled.append((now, "broke" if record.broke.count else "fixed" if record.fixed.count else "clean"))
    changes = {tick: list(found) for tick, found in groupby(sorted(steps, key=lambda s: s.tick), lambda s: s.tick)}
    outcomes = {tick: [outcome for _, outcome in found] for tick, found in groupby(settled, lambda each: each[0])}
    statuses: dict[str, str] = {}
    numbers, points = sorted(days), []
    stride = math.ceil(len(numbers) / _POINTS)
    for span in (numbers[start : start + stride] for start in range(0, len(numbers), stride)):
        statuses.update((step.lesson, step.status) for tick in span for step in changes.get(tick, ()))
        counts = Counter(statuses.values()) + Counter(outcome for tick in span for outcome in outcomes.get(tick, ()))
        points.append(
            Point(tick=span[-1], day=days[span[-1]], **{name: counts[name] for name in Point.__struct_fields__[2:]})
        )
    return points
