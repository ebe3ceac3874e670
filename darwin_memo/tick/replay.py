"""Draws a batch of episodes by surprise, without letting disasters take it over.

An episode is sharp if it is far more surprising than usual, and calm otherwise. Sharp ones fill a capped share of the
batch. The calm ones fill the rest, evenly by kind.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from darwin_memo.tick.episodes import Episode

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
_PRIORITY_EXPONENT = 0.6
_SHARP_FACTOR = 2.0
_OVER_REPLAYED_AT = 5


class Limiters(NamedTuple):
    """What keeps a batch balanced. A `floor` of 0, a `cap` of 1, a `decay` of 1 and a `beta` of 0 each turn one off.

    `floor` is the least priority, as a share of the typical surprise. `cap` is the sharp episodes' largest share.
    Each replay multiplies a priority by `decay`. `beta` is how fully the weights make up for unequal chances.
    """

    floor: float = 0.01
    cap: float = 0.25
    decay: float = 0.85
    beta: float = 0.4


class Batch(NamedTuple):
    """`weights` are the episodes' importance weights, of which the largest is 1. The rest are shares of the batch."""

    episodes: list[Episode]
    weights: list[float]
    sharp: float
    diversity: float
    over_replayed: float


def beta_at(tick: int) -> float:
    """Rises from 0.4 to 1 over the first hundred ticks."""
    return min(1.0, 0.4 + 0.006 * (tick - 1))


def draw(episodes: Sequence[Episode], size: int, limiters: Limiters, seed: int) -> Batch:
    """No episode is drawn twice. The batch is smaller than `size` where too few episodes are not sharp."""
    surprise, sharp = _surprise(episodes, limiters.floor)
    replays = np.array([episode.replays for episode in episodes])
    kinds = np.array([episode.kind for episode in episodes])
    priority = np.maximum(surprise * limiters.decay**replays, limiters.floor * _typical(surprise))
    appeal = priority**_PRIORITY_EXPONENT
    drawable = appeal > 0
    calm = drawable & ~sharp
    size = min(size, int(drawable.sum()))

    sharp_quota = _sharp_quota(_chances(appeal, size)[sharp].sum(), size, int(calm.sum()), limiters.cap)
    calm_groups = [calm & (kinds == kind) for kind in sorted(set(kinds))]
    group_sizes = [int(group.sum()) for group in calm_groups]
    calm_quotas = _even_quotas(group_sizes, size - sharp_quota)
    drawn, chances = _sample([sharp, *calm_groups], [sharp_quota, *calm_quotas], appeal, seed)
    if not drawn:
        return Batch([], [], 0.0, 0.0, 0.0)
    weights = (len(episodes) * chances[drawn] / len(drawn)) ** -limiters.beta
    return Batch(
        episodes=[episodes[index] for index in drawn],
        weights=(weights / weights.max()).tolist(),
        sharp=float(sharp[drawn].mean()),
        diversity=_evenness(Counter(kinds[drawn].tolist()), len(calm_groups)),
        over_replayed=float((replays[drawn] >= _OVER_REPLAYED_AT).mean()),
    )


def _surprise(episodes: Sequence[Episode], floor: float) -> tuple[Floats, Mask]:
    """Each episode's distance from the usual score, and whether that makes it sharp. A note has the usual surprise.

    The usual score is the median. Disasters drag a mean toward themselves until they no longer stand out.
    """
    scores = np.array([episode.score for episode in episodes], dtype=float)  # None becomes NaN.
    scored = ~np.isnan(scores)
    if not scored.any():
        return np.ones(len(episodes)), scored
    surprise = np.abs(scores - np.quantile(scores[scored], 0.5, method="higher"))
    usual = float(np.quantile(surprise[scored], 0.5, method="lower"))
    surprise[~scored] = max(usual, floor * _typical(surprise[scored]))
    sharp = scored & (surprise > 0) & (surprise >= _SHARP_FACTOR * usual)
    return surprise, sharp


def _typical(surprise: Floats) -> float:
    """The median of the surprises above zero: on a green main most tasks surprise nobody."""
    positive = surprise[surprise > 0]
    return float(np.median(positive)) if positive.size else 1.0


def _chances(appeal: Floats, count: int) -> Floats:
    """Each episode's chance of being among `count`: in proportion to its appeal, and at most 1."""
    chances = np.zeros(len(appeal))
    uncertain = appeal > 0
    while count > 0 and uncertain.any():
        chances[uncertain] = appeal[uncertain] * count / appeal[uncertain].sum()
        certain = uncertain & (chances >= 1 - 1e-12)
        if not certain.any():
            break
        chances[certain] = 1
        uncertain &= ~certain
        count -= int(certain.sum())
        chances[uncertain] = 0
    return chances


def _sharp_quota(expected: float, size: int, calm_count: int, cap: float) -> int:
    """The `expected` number of sharp episodes, but at most `cap` of the batch, which few calm ones may keep small."""
    quota = min(math.ceil(expected - 1e-9), int(cap * size + 1e-9))
    if cap < 1:
        quota = min(quota, int(calm_count * cap / (1 - cap) + 1e-9))
    return quota


def _even_quotas(sizes: list[int], total: int) -> list[int]:
    """Shares `total` evenly among groups of these sizes. What a small group cannot take goes to the larger ones."""
    quotas = [0] * len(sizes)
    smallest_first = sorted(range(len(sizes)), key=lambda index: sizes[index])
    for done, index in enumerate(smallest_first):
        quotas[index] = min(sizes[index], total // (len(sizes) - done))
        total -= quotas[index]
    return quotas


def _sample(groups: list[Mask], quotas: list[int], appeal: Floats, seed: int) -> tuple[list[int], Floats]:
    """Draws each group's quota. Returns the indexes that were drawn, and the chance that each episode had."""
    random = np.random.default_rng(seed)
    chances = np.zeros(len(appeal))
    drawn: list[int] = []
    for group, quota in zip(groups, quotas, strict=True):
        members = random.permutation(np.flatnonzero(group))
        chances[members] = _chances(appeal[members], quota)
        # Evenly spaced marks along the summed chances draw each member with exactly its chance.
        marks = np.searchsorted(np.cumsum(chances[members]), random.random() + np.arange(quota), side="right")
        drawn += members[np.unique(np.minimum(marks, len(members) - 1))].tolist()
    return drawn, chances


def _evenness(counts: Counter[str], kinds: int) -> float:
    """Entropy, scaled so that 1 is an even spread over the kinds that exist. 0 where only one does."""
    if kinds <= 1:
        return 0.0
    shares = [count / counts.total() for count in counts.values()]
    entropy = abs(sum(share * math.log(share) for share in shares))
    return min(1.0, entropy / math.log(kinds))
