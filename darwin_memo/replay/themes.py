"""Finds what notes and corrections keep saying."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from darwin_memo.lessons.compare.relation import Claim, relate
from darwin_memo.replay.episodes import Episode
from darwin_memo.search.terms import terms

_OVERLAP = 0.5
_COMMON = 500
_REJECTS = re.compile(r",? (?:instead of|rather than)\b")


class Theme(NamedTuple):
    """`episodes` begin with the one whose wording is taken."""

    episodes: list[Episode]

    @property
    def text(self) -> str:
        return self.episodes[0].text


def alike(one: str, other: str) -> bool:
    """Most of their terms are shared, and they do not say opposite things with them."""
    one, other = _REJECTS.sub(", not", one), _REJECTS.sub(", not", other)
    first, second = set(terms(one)), set(terms(other))
    shared = len(first & second)
    if shared < min(2, len(first | second)) or shared < max(1, _OVERLAP * len(first | second)):
        return False
    claims = Claim(one), Claim(other)
    return bool(claims[0].denials) == bool(claims[1].denials) and relate(*claims) != "contradiction"


def themes(episodes: Sequence[Episode], batch: Sequence[Episode]) -> Iterator[Theme]:
    """Each gathers around an episode of the batch. No episode is in two."""
    written = {each.id: each for each in episodes if each.text}
    holders: defaultdict[str, list[str]] = defaultdict(list)
    for episode in written.values():
        for term in set(terms(episode.text)):
            holders[term].append(episode.id)
    for seed in sorted(batch, key=lambda each: each.id):
        if seed.id not in written:
            continue
        postings = (holders[term][-_COMMON:] for term in sorted(set(terms(seed.text))))
        near = (written.get(other) for other, _ in Counter(chain.from_iterable(postings)).most_common(50))
        members = [each for each in near if each and alike(seed.text, each.text)]
        if members[1:]:
            for member in members:
                del written[member.id]
            yield Theme(sorted(members, key=lambda each: (each.origin != "user", -len(each.text), each.id)))
