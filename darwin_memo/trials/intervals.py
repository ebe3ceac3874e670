"""95% intervals in which the task is the unit, however often it was run."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from msgspec import Struct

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


def paired(differences: Sequence[float], times: float = 1) -> Estimate:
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
