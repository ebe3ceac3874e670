"""Draws a batch of episodes by surprise, without letting disasters take it over."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import MARK, Origin, Settlement, Tick
from darwin_memo.optional.history.archive import all_notes, corrections
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir
from darwin_memo.store.transaction import Transaction

# JOINED recurring:
# Failures that were repaired in several conversations on this machine. Only their cues are kept, never output.

_KEPT = 20


class Recurring(Struct):
    """`repairs` maps each conversation to the files that it edited before the error went away."""

    cue: str
    repairs: dict[str, tuple[str, ...]] = {}

    def paths(self) -> tuple[str, ...]:
        """Those that most of the repairs touched."""
        every = [path for paths in self.repairs.values() for path in paths]
        return tuple(path for path in dict.fromkeys(every) if 2 * every.count(path) > len(self.repairs))

    def text(self) -> str:
        error = re.sub(r"\\b$|^\^\(FAILED\|ERROR\) |\\(?=\W)", "", self.cue).replace(".*", "…")
        cure = f" It went away after changes to {', '.join(self.paths())}." if self.paths() else ""
        return f"The failure `{error}` came up in {len(self.repairs)} conversations.{cure}"


def _shelf(store: Store) -> JsonDir[Recurring]:
    return JsonDir(store.kept, "failures", Recurring, store.tell)


def note_repair(store: Store, conversation: str, cue: str, paths: tuple[str, ...]) -> None:
    name = digest(("failure", cue))[:16]
    known = _shelf(store).get(name) or Recurring(cue)
    known.repairs = dict([*known.repairs.items(), (conversation, paths)][-_KEPT:])
    _shelf(store).put(name, known)


def recurring(store: Store) -> dict[str, Recurring]:
    return {name: each for name, each in _shelf(store).items() if len(each.repairs) > 1}


# JOINED episodes:
# What a tick can replay: settled tasks, and this machine's notes, corrections and recurring failures.


class Episode(Struct, kw_only=True):
    """A task has a `score`, the files that it `changed` and the cases that it `broke`. A note has `text`.

    A batch is spread evenly over the kinds, which at a tick are regression, fix, clean, note, correction and failure.
    """

    id: str
    kind: str
    replays: int = 0
    score: float | None = None
    changed: tuple[str, ...] = ()
    broke: tuple[str, ...] = ()
    text: str = ""
    origin: Origin = "user"


def gather(store: Store, tx: Transaction) -> list[Episode]:
    episodes = [_of_task(settlement) for settlement in tx.every(Settlement)]
    episodes += [Episode(id=note.id, kind="note", text=note.text, origin=note.origin) for note in all_notes(store)]
    episodes += [Episode(id=identifier, kind="correction", text=text) for identifier, text in corrections(store)]
    episodes += [Episode(id=identifier, kind="failure") for identifier in recurring(store)]
    if episodes:
        marks = "".join(tick.replay.replayed for tick in tx.every(Tick) if tick.replay)
        replays = Counter(marks[start : start + MARK] for start in range(0, len(marks), MARK))
        for episode in episodes:
            episode.replays = replays[episode.id[:MARK]]
    return episodes


def _of_task(task: Settlement) -> Episode:
    fixed = task.fixed.count if task.accepted else 0
    return Episode(
        id=task.id,
        kind="regression" if task.broke.count else "fix" if fixed else "clean",
        score=math.tanh(fixed) - math.tanh(task.broke.count),
        changed=task.changed,
        broke=task.broke.ids,
    )


# JOINED replay:
# Draws a batch of episodes by surprise, without letting disasters take it over.

Floats = NDArray[np.float64]
_ALPHA = 0.6
_SHARP = 2.0
_OVER_REPLAYED = 5


class Limiters(NamedTuple):
    """A `floor` of 0, a `cap` of 1, a `decay` of 1 and a `beta` of 0 each turn one off."""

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
    replays = np.array([each.replays for each in episodes])
    priority = np.maximum(surprise * limiters.decay**replays, limiters.floor * _typical(surprise))
    appeal = priority**_ALPHA
    kinds = np.array([each.kind for each in episodes])
    drawable = appeal > 0
    size = min(size, int(drawable.sum()))

    calm = int((drawable & ~sharp).sum())
    slots = min(math.ceil(_chances(appeal, size)[sharp].sum() - 1e-9), int(limiters.cap * size + 1e-9))
    if limiters.cap < 1:
        slots = min(slots, int(calm * limiters.cap / (1 - limiters.cap) + 1e-9))
    strata = [drawable & ~sharp & (kinds == kind) for kind in sorted(set(kinds))]
    quotas = _evenly([int(stratum.sum()) for stratum in strata], size - slots)

    random = np.random.default_rng(seed)
    chances = np.zeros(len(episodes))
    drawn: list[int] = []
    for stratum, quota in ((sharp, slots), *zip(strata, quotas, strict=True)):
        members = random.permutation(np.flatnonzero(stratum))
        chances[members] = _chances(appeal[members], quota)
        # Evenly spaced marks along the summed chances draw each member with exactly its chance.
        marks = np.searchsorted(np.cumsum(chances[members]), random.random() + np.arange(quota), side="right")
        drawn += members[np.unique(np.minimum(marks, len(members) - 1))].tolist()
    if not drawn:
        return Batch([], [], 0.0, 0.0, 0.0)
    weights = (len(episodes) * chances[drawn] / len(drawn)) ** -limiters.beta
    return Batch(
        episodes=[episodes[index] for index in drawn],
        weights=(weights / weights.max()).tolist(),
        sharp=float(sharp[drawn].mean()),
        diversity=_evenness(Counter(kinds[drawn].tolist()), len(strata)),
        over_replayed=float((replays[drawn] >= _OVER_REPLAYED).mean()),
    )


def _surprise(episodes: Sequence[Episode], floor: float) -> tuple[Floats, NDArray[np.bool_]]:
    """Each episode's distance from the usual score, and whether that makes it sharp. A note has the usual surprise.

    The usual score is the median. Disasters drag a mean toward themselves until they no longer stand out.
    """
    scores = np.array([np.nan if each.score is None else each.score for each in episodes])
    scored = ~np.isnan(scores)
    if not scored.any():
        return np.ones(len(episodes)), scored
    surprise = np.abs(scores - np.quantile(scores[scored], 0.5, method="higher"))
    usual = float(np.quantile(surprise[scored], 0.5, method="lower"))
    surprise[~scored] = max(usual, floor * _typical(surprise[scored]))
    return surprise, scored & (surprise > 0) & (surprise >= _SHARP * usual)


def _typical(surprise: Floats) -> float:
    """The median of those above zero: on a green main most tasks surprise nobody."""
    felt = surprise[surprise > 0]
    return float(np.median(felt)) if felt.size else 1.0


def _chances(appeal: Floats, count: int) -> Floats:
    """Each one's chance of being among `count`: in proportion to its appeal, and at most 1."""
    chances = np.zeros(len(appeal))
    open_ = appeal > 0
    while count > 0 and open_.any():
        chances[open_] = appeal[open_] * count / appeal[open_].sum()
        certain = open_ & (chances >= 1 - 1e-12)
        if not certain.any():
            break
        chances[certain] = 1
        open_ &= ~certain
        count -= int(certain.sum())
        chances[open_] = 0
    return chances


def _evenly(sizes: list[int], total: int) -> list[int]:
    quotas = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        quotas[index] = min(sizes[index], total // (len(sizes) - done))
        total -= quotas[index]
    return quotas


def _evenness(counts: Counter[str], kinds: int) -> float:
    """Entropy, scaled so that 1 is an even spread over the kinds that exist. 0 where only one does."""
    shares = [count / counts.total() for count in counts.values()]
    return min(1.0, abs(sum(share * math.log(share) for share in shares)) / math.log(kinds)) if kinds > 1 else 0.0
