"""What each tick did, and the store's course from tick to tick."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct

from darwin_memo.impact import counted_changes, findings_in
from darwin_memo.ledger.reasons import count, day
from darwin_memo.ledger.records import Acceptance, Charge, Fate, Forgetting, Replay, Settlement, Tick, order
from darwin_memo.ledger.state import Step
from darwin_memo.lessons.inspect import Mention, mention
from darwin_memo.store.transaction import Transaction

_POINTS = 60
_RULE_FATES = {"left": "removed", "changed": "reworded", "returned": "restored"}


class Merged(Struct, frozen=True):
    lesson: Mention
    into: Mention


class Fated(Struct, frozen=True):
    lesson: Mention
    fate: Fate
    where: str | None


class Change(Struct, frozen=True, kw_only=True):
    """An accepted change in which checks applied. So many of them were `kept`, and the others had `findings`."""

    commit: str
    pull_request: int | None
    day: str
    kept: int
    findings: list[Fated]


class TickView(Struct, frozen=True, kw_only=True):
    """`upkeep` is the energy that it charged to `payers` lessons, at `rates` by kind.

    It ran `at` one moment, for a `day` that may lie further back. `twins` have its number, from other branches.
    `moved` lessons followed a renamed file. It settled checks on the accepted `changes`, after which some lessons were
    `abandoned`, which are among the `removed`, and the checks of others are `reminding` only. `rules` are those that
    followed their files, by what became of them.
    """

    id: str
    number: int
    day: str
    at: str
    upkeep: float
    payers: int
    summary: str
    twins: list[str]
    rates: dict[str, float]
    expired: int
    removed: list[Mention]
    merged: list[Merged]
    proposed: list[Mention]
    flagged: list[Mention]
    moved: list[Mention]
    changes: list[Change]
    abandoned: list[Mention]
    reminding: list[Mention]
    rules: dict[str, list[Mention]]
    replay: Replay | None


class Point(Struct, kw_only=True):
    """The lessons as they stood before the tick after `tick`, which ran on `day`, and the tasks settled since."""

    tick: int
    day: str
    active: int = 0
    held: int = 0
    removed: int = 0
    fixed: int = 0
    clean: int = 0
    broke: int = 0


def ticks(tx: Transaction, steps: Sequence[Step]) -> list[TickView]:
    """Newest first."""
    taken = {(step.record, step.cause, step.lesson) for step in steps}
    records = list(tx.every(Tick))
    charges = _charges(tx, steps) if any(tick.charged is None for tick in records) else {}
    numbered: defaultdict[int, list[str]] = defaultdict(list)
    for tick in records:
        numbered[tick.number].append(tick.id)
    forgot = max((each.seq for each in tx.whole.every(Forgetting)), default=-1)
    views, highest = [], 0
    for tick in records:
        repeated, highest = tick.number <= highest, max(highest, tick.number)
        charge = Charge(0.0, 0) if repeated else tick.charged or Charge(*charges.get(tick.number, (0.0, 0)))
        changes = [_change(tx, change) for change in counted_changes(tx, tick)]
        views.append(
            TickView(
                id=tick.id,
                number=tick.number,
                day=tick.day,
                at=tick.at,
                upkeep=round(charge.energy, 6),
                payers=charge.lessons,
                summary=_summary(tick, None if repeated else charge, len(numbered[tick.number]), forgot, changes),
                changes=changes,
                twins=[each for each in numbered[tick.number] if each != tick.id],
                rates={str(kind): rate for kind, rate in tick.upkeep.items()},
                expired=len(tick.expired),
                replay=tick.replay,
                **_deeds(tx, tick, taken),
            )
        )
    return views[::-1]


def _change(tx: Transaction, change: Acceptance) -> Change:
    return Change(
        commit=change.commit,
        pull_request=change.pull_request,
        day=change.day,
        kept=len(change.kept) + len(change.met),
        findings=[Fated(mention(tx, finding.lesson), finding.fate, finding.where) for finding in findings_in(change)],
    )


def _followed_rules(followed: Mapping[str, Sequence[str]]) -> str:
    done = (f"{count(len(rules), 'rule')} {_RULE_FATES.get(what, what)}" for what, rules in followed.items())
    return f"Followed the rule files: {', '.join(done)}."


def _settled_checks(changes: Sequence[Change]) -> str:
    fates = Counter(finding.fate for change in changes for finding in change.findings)
    return (
        f"Settled checks on {count(len(changes), 'accepted change')}: {sum(change.kept for change in changes):,} kept, "
        f"{fates['caught']:,} caught, {fates['overruled']:,} overruled."
    )


def _summary(tick: Tick, charge: Charge | None, namesakes: int, forgot: int, changes: Sequence[Change]) -> str:
    """`forgot` is the place in the order of the last forgetting, which took its lessons' steps along."""
    sentences = (
        tick.day != tick.at[:10] and f"It caught up for {day(tick.day)}.",
        namesakes > 1 and f"{namesakes} branches each ran a tick {tick.number}, whose upkeep is charged once.",
        tick.followed and _followed_rules(tick.followed),
        changes and _settled_checks(changes),
        f"Charged {charge.energy:.3f} energy of upkeep to {count(charge.lessons, 'lesson')}."
        if charge
        else "This one charged nothing.",
        charge and not tick.charged and tick.seq < forgot and "Any that were forgotten since are left out.",
        tick.expired and f"Expired {count(len(tick.expired), 'ticket')}.",
    )
    return " ".join(each for each in sentences if isinstance(each, str))


def _deeds(tx: Transaction, tick: Tick, taken: set[tuple[str, str, str]]) -> dict[str, Any]:
    """What took effect, which after a merge can be less than was decided. A forgotten lesson has no steps to ask."""

    def befell(cause: str, lessons: Iterable[str]) -> list[str]:
        return [each for each in lessons if (tick.id, cause, each) in taken or each not in tx.state.accounts]

    def named(lessons: Iterable[str]) -> list[Mention]:
        return [mention(tx, lesson) for lesson in dict.fromkeys(lessons)]

    stale = befell("cited", (each.lesson for each in tick.cited if each.gone))
    contradicting = befell("contradicts", (lesson for pair in tick.conflicts for lesson in pair))
    rulings = tick.rulings or ()
    abandoned = befell("checked", (ruling.lesson for ruling in rulings if ruling.goes))
    reminding = befell("checked", (ruling.lesson for ruling in rulings if ruling.reminds and not ruling.goes))
    return {
        "removed": named([*abandoned, *befell("starved", tick.removed)]),
        "rules": {_RULE_FATES.get(what, what): named(rules) for what, rules in (tick.followed or {}).items()},
        "abandoned": named(abandoned),
        "reminding": named(reminding),
        "merged": [
            Merged(mention(tx, pair.lesson), mention(tx, pair.into))
            for pair in tick.merged
            if befell("merged", [pair.lesson])
        ],
        "proposed": named(each.lesson for each in tick.proposed),
        "flagged": named([*contradicting, *stale]),
        "moved": named(befell("cited", (each.lesson for each in tick.cited if each.moved and not each.gone))),
    }


def _charges(tx: Transaction, steps: Sequence[Step]) -> dict[int, tuple[float, int]]:
    """For ticks by release 0.1.0. Upkeep is booked for many at once, so each booking is spread over them again."""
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
            days.setdefault(now, record.at[:10])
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
