"""Fuses words and meaning into one relevance, scaled so that 1 is the least that is worth serving."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from darwin_memo.search.passages import Passage, passages, typed_part
from darwin_memo.search.terms import EXACT
from darwin_memo.search.words import WordIndex

if TYPE_CHECKING:
    from darwin_memo.search.model import Model

_CANDIDATES = 60
_WORDS_WEIGHT = 0.2
_BEST_SENTENCE = 0.6
_WORDS_FLOOR, _HYBRID_FLOOR = 0.39, 0.245
# Among many texts, some lie near any query by chance. So the floor rises to a margin above the tenth best,
# as far as the number of texts explains.
_BACKGROUND_RANK, _MARGIN = 9, 0.4
_FLOOR_GROWTH, _SMALL_STORE = 0.12, 30
# It also rises with the number of sentences that could match.
_SENTENCE_GROWTH = 0.2


class Explanation(Struct, kw_only=True):
    """`words` is scaled BM25 and `meaning` an adjusted cosine, both for `passage`, the part that matched best."""

    relevance: float
    words: float
    meaning: float | None
    matched: list[str]
    passage: str
    scope: str | None = None


class Meaning(NamedTuple):
    """`seconds` bounds the time that one search spends on vectors that are missing."""

    model: "Model"
    vectors: Path
    seconds: float


class Ranking(NamedTuple):
    found: dict[int, Explanation]
    unembedded: int


def rank(
    index: WordIndex,
    query: str,
    *,
    allowed: Callable[[int], bool],
    text_of: Callable[[int], str],
    meaning: Meaning | None,
    limit: int,
    also: Collection[int] = (),
) -> Ranking:
    """Scores at least the best `limit` texts that are `allowed`, and those in `also`."""
    ranking = _rank(index, passages(query), allowed, text_of, meaning, limit, also)
    if typed := typed_part(query):
        for n, alone in _rank(index, passages(typed), allowed, text_of, meaning, limit, also).found.items():
            if n not in ranking.found or alone.relevance > ranking.found[n].relevance:
                ranking.found[n] = alone
    return ranking


def _rank(
    index: WordIndex,
    parts: Sequence[Passage],
    allowed: Callable[[int], bool],
    text_of: Callable[[int], str],
    meaning: Meaning | None,
    limit: int,
    also: Collection[int],
) -> Ranking:
    wanted = max(_CANDIDATES, 2 * min(limit, index.size))
    chosen = dict.fromkeys([*also, *islice(filter(allowed, index.candidates(parts[0].terms)), wanted)])
    closeness, unembedded = None, 0
    if meaning and index.size and parts[0].terms and meaning.model.reads(parts[0].text):
        from darwin_memo.search.meaning import Closeness, space_of

        space = space_of(index, meaning.model, meaning.vectors)
        if space.missing:
            space.fill(chosen, text_of, meaning.seconds)
        closeness, unembedded = Closeness(space, meaning.model, parts), len(space.missing)
        chosen |= dict.fromkeys(islice(filter(allowed, closeness.candidates()), wanted))
    scorer = _Scorer(index, parts)
    found = {n: scorer.explain(index.terms_of(n), closeness.of(n) if closeness else None) for n in chosen}
    chance = sorted((each.relevance for each in found.values()), reverse=True)[_BACKGROUND_RANK:][:1]
    floor = min(max(1, sum(chance) + _MARGIN), 1 + _FLOOR_GROWTH * math.log(max(1, index.size / _SMALL_STORE)))
    for each in found.values():
        each.relevance = round(each.relevance / floor, 4)
    return Ranking(found, unembedded)


class _Scorer:
    def __init__(self, index: WordIndex, parts: Sequence[Passage]) -> None:
        self._index, self._parts = index, parts
        self._weights = [(weights, math.fsum(weights.values())) for weights in map(index.weights, parts)]
        self._growth = 1 + _SENTENCE_GROWTH * math.log(max(1, len(parts) - 1))

    def explain(self, held: Counter[str], cosines: list[float] | None) -> Explanation:
        words = [self._index.score(weights, mass, held) for weights, mass in self._weights]
        scores = [each / _WORDS_FLOOR for each in words]
        if cosines is not None:
            scores = [(near + _WORDS_WEIGHT * each) / _HYBRID_FLOOR for near, each in zip(cosines, words, strict=True)]
        best = max(range(len(scores) > 1, len(scores)), key=scores.__getitem__)
        weights = self._weights[0][0]
        matched = sorted(weights.keys() & held.keys(), key=lambda term: (-weights[term], term))
        return Explanation(
            relevance=((1 - _BEST_SENTENCE) * scores[0] + _BEST_SENTENCE * scores[best]) / self._growth,
            words=round(words[best], 3),
            meaning=None if cosines is None else round(cosines[best], 3),
            matched=list(dict.fromkeys(term.removeprefix(EXACT) for term in matched))[:12],
            passage=self._parts[best].text[:200],
        )
