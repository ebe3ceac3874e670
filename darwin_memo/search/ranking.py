"""Fuses words and meaning into one relevance, scaled so that 1 is the least that is worth serving."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from darwin_memo.search.passages import Passage, passages
from darwin_memo.search.terms import EXACT
from darwin_memo.search.words import WordIndex

if TYPE_CHECKING:
    from darwin_memo.search.model import Model

_CANDIDATES = 60
_WORDS_FLOOR, _HYBRID_FLOOR = 0.468, 0.225
# The share of a query's words that some text covers by chance. Up to there, meaning alone decides.
_CHANCE = 0.25
# In rare words. Of a longer query, even the right text covers an ever smaller share.
_LONG = 9
# Each sentence is another chance to match, so the floor rises with this power of their number.
_GROWTH = 0.05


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
    parts, wanted = passages(query), max(_CANDIDATES, 2 * min(limit, index.size))
    chosen = dict.fromkeys(also)
    chosen |= {n: None for part in parts for n in islice(filter(allowed, index.candidates(part.terms)), wanted)}
    cosines: list[Mapping[int, float]] = [{} for _ in parts]
    unembedded = 0
    if meaning and index.size and parts[0].terms and meaning.model.reads(parts[0].text):
        from darwin_memo.search.meaning import Closeness, space_of

        space = space_of(index, meaning.model, meaning.vectors)
        if space.missing:
            space.fill(chosen, text_of, meaning.seconds)
        closeness = [Closeness(space, meaning.model.embed(part.text)) for part in parts]
        chosen |= {n: None for each in closeness for n in islice(filter(allowed, each.candidates()), wanted)}
        cosines, unembedded = [each.of(chosen) for each in closeness], len(space.missing)
    held, floor = {n: index.terms_of(n) for n in chosen}, parts[0].sentences ** _GROWTH
    scored = [_explain(index, part, held, near, floor) for part, near in zip(parts, cosines, strict=True)]
    return Ranking({n: max((each[n] for each in scored), key=lambda why: why.relevance) for n in chosen}, unembedded)


def _explain(
    index: WordIndex, part: Passage, held: Mapping[int, Counter[str]], cosines: Mapping[int, float], floor: float
) -> dict[int, Explanation]:
    """The cosine, plus the share of the query's words that a text covers beyond chance."""
    weights = index.weights(part.terms)
    weight = math.fsum(weights.values()) or 1
    found = {}
    for n, terms in held.items():
        bm25, near = index.score(weights, terms), cosines.get(n)
        words, cover = bm25 / math.sqrt(weight), bm25 / math.sqrt(weight * min(weight, _LONG))
        relevance = words / _WORDS_FLOOR if near is None else (near + max(0, cover - _CHANCE)) / _HYBRID_FLOOR
        matched = sorted(weights.keys() & terms.keys(), key=lambda term: (-weights[term], term))
        found[n] = Explanation(
            relevance=round(relevance / floor, 4),
            words=round(words, 3),
            meaning=None if near is None else round(near, 3),
            matched=list(dict.fromkeys(term.removeprefix(EXACT) for term in matched))[:12],
            passage=part.text[:200],
        )
    return found
