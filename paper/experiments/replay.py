"""A hundred ticks of the product's replay over one simulated history, with and without each limiter."""

import math
import random

from darwin_memo.tick.episodes import Episode
from darwin_memo.tick.replay import Limiters, beta_at, draw

TICKS, BATCH, EPISODES = 100, 100, 1000
_OFF = {"floor": {"floor": 0}, "cap": {"cap": 1}, "decay": {"decay": 1}, "weights": {"beta": 0}}
VARIANTS = {
    "all limiters": {},
    **{f"no {name}": off for name, off in _OFF.items()},
    "no limiter": {name: value for off in _OFF.values() for name, value in off.items()},
}


def _episode(number: int, chance: random.Random) -> Episode:
    kind = chance.choices(("clean", "fix", "regression"), (82, 3, 15))[0]
    score = math.tanh(chance.choice((1, 1, 2, 5))) * {"clean": 0, "fix": 1, "regression": -1}[kind]
    return Episode(id=str(number), kind=kind, score=score)


def replay(variant: str, seed: int) -> dict[str, float]:
    """In percent, but for `most_replays`. `error` is that of the regression rate that the last batch suggests."""
    chance = random.Random(seed)
    episodes = [_episode(number, chance) for number in range(EPISODES)]
    for tick in range(1, TICKS + 1):
        batch = draw(episodes, BATCH, Limiters(beta=beta_at(tick))._replace(**VARIANTS[variant]), seed * TICKS + tick)
        for episode in batch.episodes:
            episode.replays += 1
    bad = [each for each in episodes if each.kind == "regression"]
    weighed = sum(
        weight for each, weight in zip(batch.episodes, batch.weights, strict=True) if each.kind == "regression"
    )
    return {
        "regressions": round(
            100 * sum(each.replays for each in bad) / max(1, sum(each.replays for each in episodes)), 2
        ),
        "seen": round(100 * sum(each.replays > 0 for each in episodes) / EPISODES, 2),
        "most_replays": max(each.replays for each in episodes),
        "error": round(100 * abs(weighed / (sum(batch.weights) or 1) - len(bad) / EPISODES), 2),
    }
