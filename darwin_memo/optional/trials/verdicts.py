"""Compares arms, and says no more than the intervals allow."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from statistics import NormalDist, fmean
from typing import Literal

from msgspec import Struct

from darwin_memo.optional.trials.saved import ARMS, Arm, Run

# JOINED intervals:
# 95% intervals in which the task is the unit, however often it was run.

_Z = NormalDist().inv_cdf(0.975)
# Imagined tasks that went each way. Without them, ten tasks that all tie would give an interval of no width.
_DOUBT = 1.5


class Estimate(Struct, frozen=True):
    value: float
    low: float | None
    high: float | None


def _t(freedom: float) -> float:
    """Student's quantile, by its series in the normal one."""
    z = _Z
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return z + sum(term / freedom**power for power, term in enumerate(terms, start=1))


def rate(tasks: Sequence[float]) -> Estimate:
    """Wilson's interval, over each task's mean."""
    size, mean = len(tasks), fmean(tasks)
    spread = _Z * math.sqrt(size * mean * (1 - mean) + _Z**2 / 4)
    low, high = ((size * mean + _Z**2 / 2 + side * spread) / (size + _Z**2) for side in (-1, 1))
    return Estimate(mean, max(0.0, low), min(1.0, high))


def paired_estimate(differences: Sequence[float], times: float = 1) -> Estimate:
    """With `times`, as if there were that many times the tasks, with the same outcomes."""
    size = times * len(differences) + 2 * _DOUBT
    centre = times * math.fsum(differences) / size
    squares = times * math.fsum(each**2 for each in differences) + 2 * _DOUBT - size * centre**2
    spread = _t(size - 1) * math.sqrt(squares / (size - 1) / size)
    return Estimate(fmean(differences), max(-1.0, centre - spread), min(1.0, centre + spread))


def unpaired(one: Sequence[float], other: Sequence[float], times: float = 1) -> Estimate:
    """`one` less `other`, after Agresti and Caffo, with the same doubt added to each."""
    sizes = [times * len(each) + 2 * _DOUBT for each in (one, other)]
    rates = [(times * math.fsum(each) + _DOUBT) / size for each, size in zip((one, other), sizes, strict=True)]
    spread = _Z * math.sqrt(sum(each * (1 - each) / size for each, size in zip(rates, sizes, strict=True)))
    centre = rates[0] - rates[1]
    return Estimate(fmean(one) - fmean(other), max(-1.0, centre - spread), min(1.0, centre + spread))


def ratio(*arms: Sequence[tuple[float, float]]) -> Estimate | None:
    """A sum over a sum or, of two arms' tasks in the same order, the first's less the second's. By the jackknife."""
    totals = [(math.fsum(top for top, _ in arm), math.fsum(bottom for _, bottom in arm)) for arm in arms]
    size = len(arms[0])

    def without(index: int | None) -> float:
        left = [(0.0, 0.0) if index is None else arm[index] for arm in arms]
        ratios = [(top - out[0]) / (bottom - out[1]) for (top, bottom), out in zip(totals, left, strict=True)]
        return ratios[0] - sum(ratios[1:])

    if not all(bottom for _, bottom in totals):
        return None
    value = without(None)
    if any(sum(bottom > 0 for _, bottom in arm) < 4 for arm in arms):
        return Estimate(value, None, None)
    others = list(map(without, range(size)))
    centre = fmean(others)
    spread = _t(size - 1) * math.sqrt((size - 1) * fmean((each - centre) ** 2 for each in others))
    return Estimate(value, value - spread if arms[1:] else max(0.0, value - spread), value + spread)


# JOINED verdicts:
# Compares arms, and says no more than the intervals allow.

MARGIN = -0.05
Verdict = Literal["preserves success", "no memory did better", "inconclusive"]
_Measure = Callable[[Run], float | None]
_resolved, _regressed = attrgetter("resolved"), attrgetter("regressed")
_MOST_TASKS = 100_000


class ArmSummary(Struct, frozen=True, kw_only=True):
    """`served` and `tokens` are means for a run. `tokens` and `cost` are None unless every run gave them."""

    arm: Arm
    tasks: int
    runs: int
    abstained: int
    success: Estimate | None
    regressions: Estimate | None
    served: float
    tokens: float | None
    cost_per_resolved: Estimate | None


class Difference(Struct, frozen=True, kw_only=True):
    """Memory less the arm `against`."""

    against: Arm
    success: Estimate
    regressions: Estimate
    cost_per_resolved: Estimate | None


class Comparison(Struct, frozen=True, kw_only=True):
    """`more_tasks` is about how many it would take for a verdict, if they went like those so far."""

    verdict: Verdict
    summary: str
    more_tasks: int | None
    arms: list[ArmSummary]
    differences: list[Difference]


def _means(runs: Sequence[Run], arm: Arm, measure: _Measure) -> dict[str, float]:
    found = defaultdict(list)
    for run in runs:
        if run.arm == arm and (value := measure(run)) is not None:
            found[run.task].append(value)
    return {task: fmean(values) for task, values in found.items()}


def _cost(runs: Sequence[Run], *arms: Arm) -> Estimate | None:
    judged = [run for run in runs if run.arm in arms and run.resolved is not None]
    costs = [(_means(judged, arm, lambda run: run.cost), _means(judged, arm, _resolved)) for arm in arms]
    shared = sorted(set.intersection(*(set(resolved) for _, resolved in costs)))
    if not shared or any(run.cost is None for run in judged):
        return None
    return ratio(*([(cost[task], resolved[task]) for task in shared] for cost, resolved in costs))


def _summary(runs: Sequence[Run], arm: Arm) -> ArmSummary:
    own = [run for run in runs if run.arm == arm]
    resolved, regressed = (list(_means(own, arm, measure).values()) for measure in (_resolved, _regressed))
    tokens = [run.tokens for run in own if run.tokens is not None]
    return ArmSummary(
        arm=arm,
        tasks=len(resolved),
        runs=len(own),
        abstained=sum(run.resolved is None for run in own),
        success=rate(resolved) if resolved else None,
        regressions=rate(regressed) if regressed else None,
        served=fmean(run.served for run in own),
        tokens=fmean(tokens) if len(tokens) == len(own) else None,
        cost_per_resolved=_cost(own, arm),
    )


def _contrast(
    runs: Sequence[Run], against: Arm, measure: _Measure, paired: bool
) -> tuple[Callable[[float], Estimate], int] | None:
    """The interval for any multiple of the tasks, and their number."""
    ours, theirs = _means(runs, "memory", measure), _means(runs, against, measure)
    if not paired:
        both = list(ours.values()), list(theirs.values())
        return (partial(unpaired, *both), len(ours) + len(theirs)) if all(both) else None
    differences = [ours[task] - theirs[task] for task in sorted(ours.keys() & theirs.keys())]
    return (partial(paired_estimate, differences), len(differences)) if differences else None


def _verdict(found: Estimate) -> Verdict:
    if (found.high or 0) < 0:
        return "no memory did better"
    return "preserves success" if found.low is not None and found.low > MARGIN else "inconclusive"


def compare(runs: Sequence[Run], *, paired: bool) -> Comparison:
    arms = [_summary(runs, arm) for arm in ARMS if any(run.arm == arm for run in runs)]
    differences = []
    for against in (arm for arm in ARMS if arm != "memory"):
        success, regressions = (_contrast(runs, against, measure, paired) for measure in (_resolved, _regressed))
        if success and regressions:
            cost = _cost(runs, "memory", against) if paired else None
            differences.append(
                Difference(
                    against=against, success=success[0](1), regressions=regressions[0](1), cost_per_resolved=cost
                )
            )
    verdict, summary, more = _conclude(runs, paired)
    return Comparison(verdict=verdict, summary=summary, more_tasks=more, arms=arms, differences=differences)


def _conclude(runs: Sequence[Run], paired: bool) -> tuple[Verdict, str, int | None]:
    contrast = _contrast(runs, "none", _resolved, paired)
    if contrast is None:
        return "inconclusive", "Inconclusive: there are no judged tasks both with and without memory yet.", None
    interval, tasks = contrast
    found = interval(1)
    verdict = _verdict(found)
    said = f"with memory, success differs by {points(found)} over {tasks:,} task{'s' * (tasks != 1)}."
    # An agent can cause an abstention itself, such as by making the tests hang.
    worst = _contrast(runs, "none", lambda run: run.arm == "none" if run.resolved is None else run.resolved, paired)
    if verdict == "preserves success" and worst and _verdict(worst[0](1)) != verdict:
        return "inconclusive", f"Inconclusive: {said} The runs that abstained could overturn that.", None
    if verdict != "inconclusive":
        return verdict, f"{verdict.capitalize()}: {said}", None
    more = 1
    while more < _MOST_TASKS and _verdict(interval(1 + more / tasks)) == "inconclusive":
        more = math.ceil(more * 1.1)
    if more >= _MOST_TASKS:
        return verdict, f"Inconclusive: {said} At this rate no number of tasks within reach would settle it.", None
    more = round(more, 2 - len(str(more)))
    return verdict, f"Inconclusive: {said} It would take about {more:,} more, if they go the same way.", more


def points(found: Estimate) -> str:
    return f"{100 * found.value:+.1f} points ({100 * (found.low or 0):+.1f} to {100 * (found.high or 0):+.1f})"
