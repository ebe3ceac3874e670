"""How alike two texts are, by their words and, given a model, their meaning."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from darwin_memo.search.terms import terms

if TYPE_CHECKING:
    from darwin_memo.search.model import Vectors

# None for a text that has to go by its words.
Embed = Callable[[str], "Vectors | None"]

ALIKE = 0.7
_WORDS_WEIGHT = 0.2
# Shared words are stronger evidence than the same cosine, so without vectors fewer of them are enough.
_WORDS_ALONE = 0.85
# With less overlap than this, two texts are not worth embedding.
_LEAST_OVERLAP = 0.15
# Each text is compared with so many others, found through its rarest words until these have led to so many texts.
_NEIGHBOURS, _POSTINGS = 5, 400


@lru_cache(maxsize=20_000)
def _words(text: str) -> frozenset[str]:
    return frozenset(terms(text))


def _overlap(one: str, other: str) -> float:
    mine, theirs = _words(one), _words(other)
    return 2 * len(mine & theirs) / max(1, len(mine) + len(theirs))


def closeness(one: str, other: str, embed: Embed) -> float:
    """From 0 to 1. The items of one list share its lead-in, so only the lines after it count."""
    lead_in = os.path.commonprefix([one, other]).rfind("\n") + 1  # noqa: RUF071
    overlap = _overlap(one[lead_in:], other[lead_in:])
    if lead_in or overlap < _LEAST_OVERLAP or (mine := embed(one)) is None or (theirs := embed(other)) is None:
        return round(math.pow(overlap, _WORDS_ALONE), 3)
    return round(max(0, (1 - _WORDS_WEIGHT) * float(mine @ theirs) + _WORDS_WEIGHT * overlap), 3)


def neighbours(texts: Sequence[str]) -> list[tuple[int, int]]:
    """Positions of each text's nearest earlier ones and its own, the pairs that share most words first."""
    holders: defaultdict[str, list[int]] = defaultdict(list)
    sizes: list[int] = []
    pairs: list[tuple[float, int, int]] = []
    for later, words in enumerate(map(_words, texts)):
        shared: Counter[int] = Counter()
        room = _POSTINGS
        for word in sorted(words, key=lambda each: (len(holders[each]), each)):
            shared.update(holders[word][-room:] if room > 0 else ())
            room -= len(holders[word])
            holders[word].append(later)
        sizes.append(len(words))
        nearest = sorted((-count / (sizes[n] + len(words)), n, later) for n, count in shared.items())
        pairs += nearest[:_NEIGHBOURS]
    return [(earlier, later) for _, earlier, later in sorted(pairs)]
