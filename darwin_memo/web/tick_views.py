"""What each tick did, and how the numbers of lessons and tasks went from tick to tick."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from msgspec import Struct

from darwin_memo.impact import counted_changes, findings_in
from darwin_memo.ledger.records import Acceptance, Charge, Fate, Forgetting, Kind, Replay, Settlement, Tick, order
from darwin_memo.ledger.state import Step
from darwin_memo.ledger.wording import count, day
from darwin_memo.lessons.inspect import Mention, mention
from darwin_memo.store.transaction import Transaction

_MAX_POINTS = 60
_NO_CHARGE = Charge(0.0, 0)
_RULE_FATES = {"left": "removed", "changed": "reworded", "returned": "restored"}


class Merged(Struct, frozen=True):
    lesson: Mention
    into: Mention


class Finding(Struct, frozen=True):
    lesson: Mention
    fate: Fate
    where: str | None


class Change(Struct, frozen=True, kw_only=True):
    """An accepted change in which checks applied. `kept` counts those that made none of the `findings`."""

    commit: str
    pull_request: int | None
    day: str
    kept: int
    findings: list[Finding]


class TickView(Struct, frozen=True, kw_only=True):
    """What a tick did. `upkeep` is the energy that it charged to `payers` lessons, at `rates` by kind.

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
    rates: dict[Kind, float]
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


class Point(Struct):
    """The lessons as they stood before the tick after `tick`, which ran on `day`, and the tasks settled since."""

    tick: int
    day: str
    active: int
    held: int
    removed: int
    fixed: int = 0
    clean: int = 0
    broke: int = 0


def ticks(tx: Transaction, steps: Sequence[Step]) -> list[TickView]:
    """All ticks, newest first. Of those that share a number, only the first charged upkeep."""
    records = list(tx.every(Tick))
    effects = {(step.record, step.cause, step.lesson) for step in steps}
    old_charges = {}
    if any(tick.charged is None for tick in records):
        old_charges = _charges_from_steps(tx, records, steps)
    ids_by_number = defaultdict(list)
    for tick in records:
        ids_by_number[tick.number].append(tick.id)
    last_forgetting = max((forgetting.seq for forgetting in tx.whole.every(Forgetting)), default=-1)
    views = []
    highest = 0
    for tick in records:
        charge = None
        if tick.number > highest:
            highest = tick.number
            charge = tick.charged or old_charges.get(tick.number, _NO_CHARGE)
        twins = [tick_id for tick_id in ids_by_number[tick.number] if tick_id != tick.id]
        views.append(_view(tx, tick, charge, twins, effects, last_forgetting))
    return views[::-1]


def chart_points(tx: Transaction, steps: Sequence[Step]) -> list[Point]:
    """The points of the overview's chart. In a long history, each stands for several ticks."""
    days, outcomes = _days_and_outcomes(tx, steps)
    steps_by_tick = defaultdict(list)
    for step in steps:
        steps_by_tick[step.tick].append(step)
    numbers = sorted(days)
    stride = math.ceil(len(numbers) / _MAX_POINTS)
    statuses: dict[str, str] = {}
    points = []
    for start in range(0, len(numbers), stride):
        span = numbers[start : start + stride]
        tasks = Counter[str]()
        for number in span:
            tasks.update(outcomes[number])
            for step in steps_by_tick[number]:
                statuses[step.lesson] = step.status
        lessons = Counter(statuses.values())
        last = span[-1]
        points.append(Point(last, days[last], lessons["active"], lessons["held"], lessons["removed"], **tasks))
    return points


def _charges_from_steps(tx: Transaction, records: list[Tick], steps: Sequence[Step]) -> dict[int, Charge]:
    """What each tick charged, by its number, which release 0.1.0 did not record.

    One step books the upkeep of many ticks at once, so each is spread over those ticks again.
    """
    bookings = Counter[tuple[int, int, Kind, float]]()
    for step in steps:
        if step.cause == "upkeep":
            bookings[step.first_tick or step.tick, step.tick, tx.state.accounts[step.lesson].kind, -step.change] += 1
    rates = {tick.number: tick.upkeep for tick in reversed(records)}
    numbers = sorted(rates)
    charges: dict[int, Charge] = {}
    for (first, last, kind, owed), lessons in bookings.items():
        for number in numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]:
            paid = min(owed, rates[number].get(kind, 0.0))
            if paid > 1e-9:
                so_far = charges.get(number, _NO_CHARGE)
                charges[number] = Charge(so_far.energy + paid * lessons, so_far.lessons + lessons)
                owed -= paid
    return charges


def _view(
    tx: Transaction,
    tick: Tick,
    charge: Charge | None,
    twins: list[str],
    effects: set[tuple[str, str, str]],
    last_forgetting: int,
) -> TickView:
    """Shows what took effect, which after a merge of branches can be less than the tick decided.

    `effects` holds the record, cause and lesson of every step.
    """

    def took_effect(cause: str, lesson: str) -> bool:
        is_forgotten = lesson not in tx.state.accounts  # Its steps went with it.
        return (tick.id, cause, lesson) in effects or is_forgotten

    def affected(cause: str, lessons: Iterable[str]) -> list[str]:
        return [lesson for lesson in lessons if took_effect(cause, lesson)]

    def mentions(lessons: Iterable[str]) -> list[Mention]:
        return [mention(tx, lesson) for lesson in dict.fromkeys(lessons)]

    rulings = tick.rulings or ()
    abandoned = [ruling.lesson for ruling in rulings if ruling.goes]
    reminding = [ruling.lesson for ruling in rulings if ruling.reminds and not ruling.goes]
    stale = [citation.lesson for citation in tick.cited if citation.gone]
    moved = [citation.lesson for citation in tick.cited if citation.moved and not citation.gone]
    merges = [merge for merge in tick.merged if took_effect("merged", merge.lesson)]
    changes = [_change(tx, change) for change in counted_changes(tx, tick)]
    return TickView(
        id=tick.id,
        number=tick.number,
        day=tick.day,
        at=tick.at,
        upkeep=round((charge or _NO_CHARGE).energy, 6),
        payers=(charge or _NO_CHARGE).lessons,
        summary=_summary(tick, charge, twins, changes, last_forgetting),
        twins=twins,
        rates=tick.upkeep,
        expired=len(tick.expired),
        removed=mentions(affected("checked", abandoned) + affected("starved", tick.removed)),
        merged=[Merged(mention(tx, merge.lesson), mention(tx, merge.into)) for merge in merges],
        proposed=mentions(proposal.lesson for proposal in tick.proposed),
        flagged=mentions(affected("contradicts", chain.from_iterable(tick.conflicts)) + affected("cited", stale)),
        moved=mentions(affected("cited", moved)),
        changes=changes,
        abandoned=mentions(affected("checked", abandoned)),
        reminding=mentions(affected("checked", reminding)),
        rules={_RULE_FATES.get(fate, fate): mentions(rules) for fate, rules in (tick.followed or {}).items()},
        replay=tick.replay,
    )


def _change(tx: Transaction, change: Acceptance) -> Change:
    findings = [Finding(mention(tx, finding.lesson), finding.fate, finding.where) for finding in findings_in(change)]
    kept = len(change.kept) + len(change.met)
    return Change(commit=change.commit, pull_request=change.pull_request, day=change.day, kept=kept, findings=findings)


def _summary(tick: Tick, charge: Charge | None, twins: list[str], changes: list[Change], last_forgetting: int) -> str:
    """`last_forgetting` is the `seq` of the last forgetting, which took its lessons' steps along."""
    sentences = []
    if tick.day != tick.at[:10]:
        sentences.append(f"It caught up for {day(tick.day)}.")
    if twins:
        sentences.append(f"{len(twins) + 1} branches each ran a tick {tick.number}, whose upkeep is charged once.")
    if tick.followed:
        parts = [f"{count(len(rules), 'rule')} {_RULE_FATES.get(fate, fate)}" for fate, rules in tick.followed.items()]
        sentences.append(f"Followed the rule files: {', '.join(parts)}.")
    if changes:
        sentences.append(_checks_sentence(changes))
    if charge:
        sentences.append(f"Charged {charge.energy:.3f} energy of upkeep to {count(charge.lessons, 'lesson')}.")
        if not tick.charged and tick.seq < last_forgetting:
            sentences.append("Any that were forgotten since are left out.")
    else:
        sentences.append("This one charged nothing.")
    if tick.expired:
        sentences.append(f"Expired {count(len(tick.expired), 'ticket')}.")
    return " ".join(sentences)


def _checks_sentence(changes: list[Change]) -> str:
    fates = Counter[Fate]()
    for change in changes:
        fates["kept"] += change.kept
        fates.update(finding.fate for finding in change.findings)
    return (
        f"Settled checks on {count(len(changes), 'accepted change')}: {fates['kept']:,} kept, "
        f"{fates['caught']:,} caught, {fates['overruled']:,} overruled."
    )


def _days_and_outcomes(tx: Transaction, steps: Sequence[Step]) -> tuple[dict[int, str], defaultdict[int, list[str]]]:
    """By each tick's number: the day when it ran, and the outcomes of the tasks settled until the next tick."""
    first_moment = min((step.at for step in steps), default="")
    days = {0: first_moment[:10]}
    outcomes = defaultdict(list)
    number = 0
    records: list[Tick | Settlement] = [*tx.every(Tick), *tx.every(Settlement)]
    for record in sorted(records, key=order):
        if isinstance(record, Tick):
            number = max(number, record.number)
            days.setdefault(number, record.at[:10])
        elif record.broke.count:
            outcomes[number].append("broke")
        else:
            outcomes[number].append("fixed" if record.fixed.count else "clean")
    return days, outcomes
