"""How often `report` makes each claim about scripted agents whose true effect is known.

python tools/benchmark_report.py [SEEDS]
"""

import random
import sys
from collections import Counter

from darwin_memo.optional.trials.saved import Run
from darwin_memo.optional.trials.verdicts import compare


def scripted_runs(effect: float, tasks: int, repeats: int, paired: bool, seed: int, steady: bool = False) -> list[Run]:
    """Tasks differ in difficulty, and in what memory does for them. A `steady` agent fails only through memory."""
    chance, runs = random.Random(seed), []
    for task in range(tasks):
        ease, own_effect = (1, effect) if steady else (chance.uniform(0.3, 0.7), effect + chance.uniform(-0.1, 0.1))
        for arm in ("none", "memory") if paired else [chance.choice(("none", "memory"))]:
            for _ in range(repeats if paired else 1):
                resolved = chance.random() < ease + own_effect * (arm == "memory")
                runs.append(Run(task=str(task), arm=arm, resolved=resolved, regressed=False))
    return runs


def claims(effect: float, tasks: int, repeats: int, paired: bool, seeds: int, steady: bool = False) -> Counter[str]:
    """The share of seeds with each verdict, and with an interval that excludes zero or the true effect."""
    made: Counter[str] = Counter()
    for seed in range(seeds):
        found = compare(scripted_runs(effect, tasks, repeats, paired, seed, steady), paired=paired)
        made[found.verdict] += 1
        for each in found.differences:
            made["an effect"] += not each.success.low <= 0 <= each.success.high
            made["a miss"] += not each.success.low <= effect <= each.success.high
    return Counter({claim: times / seeds for claim, times in made.items()})


def main(seeds: str = "2000") -> None:
    for paired, repeats in ((True, 1), (True, 3), (False, 1)):
        for effect, steady in ((0, False), (-0.05, False), (-0.05, True), (0.2, False)):
            for tasks in (20, 100, 200):
                found = claims(effect, tasks, repeats, paired, int(seeds), steady)
                shares = ", ".join(f"{claim} {share:.1%}" for claim, share in sorted(found.items()))
                design = f"{'trial' if paired else 'holdout'} {tasks}×{repeats}{', steady' * steady}"
                print(f"{design}, effect {effect:+.2f}: {shares}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
