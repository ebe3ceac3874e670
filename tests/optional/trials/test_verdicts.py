import pytest

from darwin_memo.optional.trials.saved import Run
from darwin_memo.optional.trials.verdicts import compare
from tools.benchmark_report import claims


def tied(tasks, repeats=1):
    return [
        Run(task=str(n), arm=arm, resolved=True, regressed=False) for n in range(tasks) for arm in ("none", "memory")
    ] * repeats


@pytest.mark.slow
@pytest.mark.parametrize("paired", [True, False])
def test_a_claim_is_false_at_most_one_time_in_twenty(paired):
    assert claims(0, 60, 3, paired, 300)["an effect"] <= 0.05
    assert claims(-0.05, 150, 1, paired, 300)["preserves success"] <= 0.05


@pytest.mark.parametrize(("effect", "verdict"), [(0.2, "preserves success"), (-0.2, "no memory did better")])
def test_a_known_effect_is_recovered(effect, verdict):
    found = claims(effect, 200, 2, True, 100)
    assert found[verdict] >= 0.95
    assert found["a miss"] <= 0.1


def test_repeats_are_not_more_tasks_and_the_estimate_of_more_tasks_holds():
    few = compare(tied(10), paired=True)
    assert compare(tied(10, repeats=50), paired=True).differences == few.differences
    assert (few.verdict, compare(tied(10 + few.more_tasks), paired=True).verdict) == (
        "inconclusive",
        "preserves success",
    )
    assert compare(tied(10 + few.more_tasks * 4 // 5), paired=True).verdict == "inconclusive"


def test_abstentions_that_could_hide_failures_forbid_the_claim():
    lost = [
        Run(task=f"x{n}", arm=arm, resolved=arm == "none" or None, regressed=arm == "memory" and None)
        for n in range(20)
        for arm in ("none", "memory")
    ]
    assert "could overturn" in compare(tied(100) + lost, paired=True).summary


def test_cost_is_per_resolved_task_and_unknown_if_one_run_lacks_it():
    runs = [
        Run(task=str(n), arm=arm, resolved=n % 2 == 0 or arm == "memory", regressed=False, cost=1 + n % 3 / 10)
        for n in range(30)
        for arm in ("none", "memory")
    ]
    cost = compare(runs, paired=True).differences[0].cost_per_resolved
    assert cost.low < cost.value == pytest.approx(1.1 - 2.2)
    assert cost.value < cost.high < 0
    unknown = compare([*runs, Run(task="0", arm="none", resolved=True, regressed=False)], paired=True)
    assert (unknown.arms[0].cost_per_resolved, unknown.differences[0].cost_per_resolved) == (None, None)
