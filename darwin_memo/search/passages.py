"""Finds what a query asks, among the instructions wrapped around it and the output pasted into it."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from darwin_memo.search.terms import ROUTINE_TERMS, terms
from darwin_memo.search.vocabulary import PROCEDURE, STOP

# A sentence with no more than this share of specific words is boilerplate.
_BOILERPLATE = 0.4
# A line with a smaller share of plain words is code or output.
_PROSE = 0.7
_GENERIC = ROUTINE_TERMS | frozenset(terms(" ".join(PROCEDURE)))
_END = re.compile(r"(?<=[.!?:])\s+(?=[A-Z])|(?<=[。！？])|\n+")
# A task pasted into a template often has no full stop, but the next sentence still opens with a capital.
_OPENING = re.compile(r"(?<=[^\s] )[A-Z][a-z]+\b")
# It tells the agent who or where it is, which is the same for every task.
_ROLE = re.compile(r"(You are|You're|Act as|I am|I'm|We are|We're|I maintain|We maintain) (an?|the|working (in|on))\b")
_PLAIN_WORD = re.compile(r"[^\W\d_]+(['’-]\w+)?[,.;:!?。！？]*")


class Passage(NamedTuple):
    """`text` is searched by meaning, and `terms` by words."""

    text: str
    terms: Counter[str]
    sentences: int = 1

    @property
    def specific(self) -> int:
        return len(self.terms.keys() - ROUTINE_TERMS)


def _substance(text: str) -> float:
    """The share of its words that are about a subject, and not about working on any."""
    held = set(terms(text))
    return len(held - _GENERIC) / max(1, len(held))


def _telling(query: str) -> list[str]:
    broken = _OPENING.sub(lambda word: f"\n{word[0]}" if word[0].lower() in STOP else word[0], query)
    sentences = list(dict.fromkeys(map(str.strip, _END.split(broken))))
    telling = [each for each in sentences if _substance(each) > _BOILERPLATE and not _ROLE.match(each)]
    return telling or [max(sentences, key=lambda each: (_substance(each), len(each)))]


def _is_prose(line: str) -> bool:
    words = line.split()
    return sum(bool(_PLAIN_WORD.fullmatch(word)) for word in words) >= _PROSE * len(words)


@lru_cache(maxsize=1)
def passages(query: str) -> list[Passage]:
    """The query without its boilerplate. Then, if it has several sentences, the one most like a person's question.

    The model reads only the prose, since a pasted log would drown it. The log's names still match as words.
    """
    telling = _telling(query)
    prose = list(filter(_is_prose, telling)) or telling
    whole = Passage(" ".join(prose), Counter(terms(" ".join(telling))), len(telling))
    question = max(telling, key=lambda each: sum(word in STOP for word in each.lower().split()))
    return [whole, Passage(question, Counter(terms(question)))] if telling[1:] else [whole]
