"""Compares arms, and says no more than the intervals allow.

The intervals are 95% ones in which the task is the unit, however often it was run.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from darwin_memo.ledger.wording import count
from darwin_memo.optional.trials.saved import Arm, Run

_Z = NormalDist().inv_cdf(0.975)
# Imagined tasks that went each way. Without them, ten tasks that all tie would give an interval of no width.
_PRIOR_TASKS = 1.5
# Memory preserves success if the interval of the difference lies above this.
_MARGIN = -0.05
_MAX_MORE_TASKS = 100_000
_MIN_RESOLVED_FOR_COST_INTERVAL = 4

Verdict = Literal["preserves success", "no memory did better", "inconclusive"]
_Measure = Callable[[Run], float | None]
_RESOLVED: _Measure = attrgetter("resolved")
_REGRESSED: _Measure = attrgetter("regressed")
_COST: _Measure = attrgetter("cost")
_TOOL_CALLS: _Measure = attrgetter("tool_calls")
_REPEATED_FAILURES: _Measure = attrgetter("repeated_failures")


def _findings(run: Run) -> int | None:
    return None if run.findings is None else len(run.findings)


_COUNTS: dict[str, _Measure] = {
    "successes": lambda run: bool(run.resolved),
    "tool calls": _TOOL_CALLS,
    "findings left": _findings,
    "repeated failures": _REPEATED_FAILURES,
}


class Estimate(Struct, frozen=True):
    value: float
    low: float | None
    high: float | None


class ArmSummary(Struct, frozen=True, kw_only=True):
    """`served` and `tokens` are means for a run, and the last three are totals. What any run left unknown is None."""

    arm: Arm
    tasks: int
    runs: int
    abstained: int
    success: Estimate | None
    regressions: Estimate | None
    served: float
    tokens: float | None
    cost_per_resolved: Estimate | None
    tool_calls: int | None = None
    findings: int | None = None
    repeated_failures: int | None = None


class Difference(Struct, frozen=True, kw_only=True):
    """Memory less the arm `against`."""

    against: Arm
    success: Estimate
    regressions: Estimate
    cost_per_resolved: Estimate | None


class Comparison(Struct, frozen=True, kw_only=True):
    """`more_tasks` is about how many it would take for a verdict, if they went like those so far.

    `verdict` is on memory against no lessons. `against_file` sets its counts beside those of the plain file.
    """

    verdict: Verdict
    summary: str
    more_tasks: int | None
    arms: list[ArmSummary]
    differences: list[Difference]
    against_file: str | None = None


class _Ratio(NamedTuple):
    """`without_one_task` has the ratio with each task left out in turn. It is empty where too few were resolved."""

    value: float
    without_one_task: list[float]


class _Contrast:
    """Memory less another arm, in one measure. `tasks` is 0 where there is nothing to compare."""

    def __init__(self, runs: Sequence[Run], against: Arm, measure: _Measure, paired: bool) -> None:
        self._paired = paired
        self._memory = _task_means(runs, "memory", measure)
        self._other = _task_means(runs, against, measure)
        self.shared_tasks = sorted(self._memory.keys() & self._other.keys())
        self.tasks = len(self.shared_tasks)
        if not paired and self._memory and self._other:
            self.tasks = len(self._memory) + len(self._other)

    def estimate(self, scale: float = 1) -> Estimate:
        """The difference, with the interval that `scale` times as many tasks with the same outcomes would give."""
        if self._paired:
            differences = [self._memory[task] - self._other[task] for task in self.shared_tasks]
            return _paired_difference(differences, scale)
        return _unpaired_difference(list(self._memory.values()), list(self._other.values()), scale)


def compare(runs: Sequence[Run], *, paired: bool) -> Comparison:
    """`paired` says that the arms worked on the same tasks."""
    arms_run = {run.arm for run in runs}
    arms = [_summarise_arm(runs, arm) for arm in get_args(Arm) if arm in arms_run]
    differences = []
    for against in ("none", "file", "irrelevant"):
        success = _Contrast(runs, against, _RESOLVED, paired)
        regressions = _Contrast(runs, against, _REGRESSED, paired)
        if success.tasks and regressions.tasks:
            cost = _cost_difference(runs, against, success.shared_tasks) if paired else None
            difference = Difference(
                against=against, success=success.estimate(), regressions=regressions.estimate(), cost_per_resolved=cost
            )
            differences.append(difference)
    verdict, summary, more_tasks = _conclude(runs, paired)
    return Comparison(
        verdict=verdict,
        summary=summary,
        more_tasks=more_tasks,
        arms=arms,
        differences=differences,
        against_file=_counts_against_file(runs),
    )


def _counts_against_file(runs: Sequence[Run]) -> str | None:
    """A sentence on the runs that were made both with memory and with the file."""
    with_file = {(run.task, run.repeat): run for run in runs if run.arm == "file"}
    ours = [run for run in runs if run.arm == "memory" and (run.task, run.repeat) in with_file]
    if not ours:
        return None
    theirs = [with_file[run.task, run.repeat] for run in ours]
    figures = []
    for name, measure in _COUNTS.items():
        our_total = _total(ours, measure)
        their_total = _total(theirs, measure)
        if our_total is not None and their_total is not None:
            figures.append(f"{name} {our_total:,} against {their_total:,}")
    return f"Beside the plain file, in {count(len(ours), 'run')} each: {', '.join(figures)}."


def _total(runs: Sequence[Run], measure: _Measure) -> int | None:
    values = [measure(run) for run in runs]
    known = [value for value in values if value is not None]
    return int(sum(known)) if len(known) == len(values) else None


def in_percentage_points(estimate: Estimate) -> str:
    """A difference of rates and its interval, in percentage points."""
    interval = f"{100 * (estimate.low or 0):+.1f} to {100 * (estimate.high or 0):+.1f}"
    return f"{100 * estimate.value:+.1f} points ({interval})"


def _summarise_arm(all_runs: Sequence[Run], arm: Arm) -> ArmSummary:
    runs = [run for run in all_runs if run.arm == arm]
    resolved = _task_means(runs, arm, _RESOLVED)
    regressed = _task_means(runs, arm, _REGRESSED)
    tokens = [run.tokens for run in runs if run.tokens is not None]
    cost = _cost_ratio(runs, arm, sorted(resolved))
    return ArmSummary(
        arm=arm,
        tasks=len(resolved),
        runs=len(runs),
        abstained=sum(run.resolved is None for run in runs),
        success=_wilson_rate(list(resolved.values())),
        regressions=_wilson_rate(list(regressed.values())),
        served=fmean(run.served for run in runs),
        tokens=fmean(tokens) if len(tokens) == len(runs) else None,
        cost_per_resolved=_jackknife(cost, floor=0.0) if cost else None,
        tool_calls=_total(runs, _TOOL_CALLS),
        findings=_total(runs, _findings),
        repeated_failures=_total(runs, _REPEATED_FAILURES),
    )


def _task_means(runs: Sequence[Run], arm: Arm, measure: _Measure) -> dict[str, float]:
    values_by_task = defaultdict(list)
    for run in runs:
        value = measure(run)
        if run.arm == arm and value is not None:
            values_by_task[run.task].append(value)
    return {task: fmean(values) for task, values in values_by_task.items()}


def _cost_ratio(runs: Sequence[Run], arm: Arm, tasks: list[str]) -> _Ratio | None:
    """An arm's cost per resolved task. None if it resolved none, or if a judged run gave no cost."""
    judged = [run for run in runs if run.arm == arm and run.resolved is not None]
    resolved = _task_means(judged, arm, _RESOLVED)
    total_resolved = math.fsum(resolved[task] for task in tasks)
    if not total_resolved or any(run.cost is None for run in judged):
        return None
    costs = _task_means(judged, arm, _COST)
    total_cost = math.fsum(costs[task] for task in tasks)
    without_one_task = []
    if sum(resolved[task] > 0 for task in tasks) >= _MIN_RESOLVED_FOR_COST_INTERVAL:
        without_one_task = [(total_cost - costs[task]) / (total_resolved - resolved[task]) for task in tasks]
    return _Ratio(total_cost / total_resolved, without_one_task)


def _cost_difference(runs: Sequence[Run], against: Arm, tasks: list[str]) -> Estimate | None:
    memory = _cost_ratio(runs, "memory", tasks)
    other = _cost_ratio(runs, against, tasks)
    if memory is None or other is None:
        return None
    pairs = zip(memory.without_one_task, other.without_one_task, strict=False)  # Either may be empty.
    differences = [ours - theirs for ours, theirs in pairs]
    return _jackknife(_Ratio(memory.value - other.value, differences), floor=-math.inf)


def _conclude(runs: Sequence[Run], paired: bool) -> tuple[Verdict, str, int | None]:
    """The verdict on memory against none, a sentence that says it, and how many more tasks a verdict would take."""
    contrast = _Contrast(runs, "none", _RESOLVED, paired)
    if not contrast.tasks:
        return "inconclusive", "Inconclusive: there are no judged tasks both with and without memory yet.", None
    estimate = contrast.estimate()
    verdict = _verdict(estimate)
    result = f"with memory, success differs by {in_percentage_points(estimate)} over {count(contrast.tasks, 'task')}."
    if verdict == "preserves success":
        worst_case = _Contrast(runs, "none", _resolved_in_worst_case, paired)
        if _verdict(worst_case.estimate()) != verdict:
            return "inconclusive", f"Inconclusive: {result} The runs that abstained could overturn that.", None
    if verdict != "inconclusive":
        return verdict, f"{verdict.capitalize()}: {result}", None
    more = 1
    while more < _MAX_MORE_TASKS and _verdict(contrast.estimate(1 + more / contrast.tasks)) == "inconclusive":
        more = math.ceil(more * 1.1)
    if more >= _MAX_MORE_TASKS:
        return verdict, f"Inconclusive: {result} At this rate no number of tasks within reach would settle it.", None
    more = round(more, 2 - len(str(more)))  # To two significant digits.
    return verdict, f"Inconclusive: {result} It would take about {more:,} more, if they go the same way.", more


def _resolved_in_worst_case(run: Run) -> bool:
    """Counts each abstention against memory: an agent can cause one itself, such as by making the tests hang."""
    if run.resolved is None:
        return run.arm == "none"
    return run.resolved


def _verdict(difference: Estimate) -> Verdict:
    if difference.high is not None and difference.high < 0:
        return "no memory did better"
    if difference.low is not None and difference.low > _MARGIN:
        return "preserves success"
    return "inconclusive"


def _wilson_rate(task_means: Sequence[float]) -> Estimate | None:
    if not task_means:
        return None
    size = len(task_means)
    mean = fmean(task_means)
    centre = size * mean + _Z**2 / 2
    spread = _Z * math.sqrt(size * mean * (1 - mean) + _Z**2 / 4)
    divisor = size + _Z**2
    return Estimate(mean, max(0.0, (centre - spread) / divisor), min(1.0, (centre + spread) / divisor))


def _paired_difference(differences: Sequence[float], scale: float) -> Estimate:
    size = scale * len(differences) + 2 * _PRIOR_TASKS
    centre = scale * math.fsum(differences) / size
    squares = scale * math.fsum(difference**2 for difference in differences) + 2 * _PRIOR_TASKS - size * centre**2
    spread = _student_quantile(size - 1) * math.sqrt(squares / (size - 1) / size)
    return Estimate(fmean(differences), max(-1.0, centre - spread), min(1.0, centre + spread))


def _unpaired_difference(one: Sequence[float], other: Sequence[float], scale: float) -> Estimate:
    """`one` less `other`, after Agresti and Caffo, with the same prior tasks added to each."""
    rates = []
    variance = 0.0
    for task_means in (one, other):
        size = scale * len(task_means) + 2 * _PRIOR_TASKS
        rate = (scale * math.fsum(task_means) + _PRIOR_TASKS) / size
        rates.append(rate)
        variance += rate * (1 - rate) / size
    centre = rates[0] - rates[1]
    spread = _Z * math.sqrt(variance)
    return Estimate(fmean(one) - fmean(other), max(-1.0, centre - spread), min(1.0, centre + spread))


def _jackknife(ratio: _Ratio, floor: float) -> Estimate:
    if not ratio.without_one_task:
        return Estimate(ratio.value, None, None)
    freedom = len(ratio.without_one_task) - 1
    centre = fmean(ratio.without_one_task)
    variance = freedom * fmean((value - centre) ** 2 for value in ratio.without_one_task)
    spread = _student_quantile(freedom) * math.sqrt(variance)
    return Estimate(ratio.value, max(floor, ratio.value - spread), ratio.value + spread)


def _student_quantile(freedom: float) -> float:
    """Student's quantile for these degrees of freedom, by its series in the normal one."""
    z = _Z
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return z + sum(term / freedom**power for power, term in enumerate(terms, start=1))
