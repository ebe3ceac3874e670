"""Finds the sentences of a query that say what the task is, and leaves out the instructions wrapped around them."""

import re
from collections import Counter
from typing import NamedTuple

from darwin_memo.recall.terms import ROUTINE_TERMS, terms
from darwin_memo.recall.vocabulary import STOP

# Each costs one run of the model.
_SENTENCES = 12
# A sentence with no more than this share of specific words is taken for boilerplate.
_BOILERPLATE = 0.4
_COMMENT = re.compile(r"<!--.{0,5000}?-->", re.DOTALL)
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_END = re.compile(r"(?<=[.!?:])\s+(?=[A-Z])|(?<=[。！？])|\n+")
# A task pasted into a template often has no full stop, but the next sentence still opens with a capital.
_OPENING = re.compile(r"(?<=[^\s] )[A-Z][a-z]+\b")


class Passage(NamedTuple):
    text: str
    terms: Counter[str]

    @property
    def specific(self) -> int:
        return len(self.terms.keys() - ROUTINE_TERMS)


def passages(query: str) -> list[Passage]:
    """The query as a whole, then its telling sentences if it has several."""
    source = _COMMENT.sub(" ", query).strip() or query
    prose = _OPENING.sub(lambda word: f"\n{word[0]}" if word[0].lower() in STOP else word[0], _CODE.sub("\n", source))
    sentences = [Passage(text, Counter(terms(text))) for text in dict.fromkeys(map(str.strip, _END.split(prose)))]
    sentences = [sentence for sentence in sentences if sentence.terms]
    if len(sentences) < 2:
        return [Passage(source, Counter(terms(source)))]
    telling = [each for each in sentences if each.specific > _BOILERPLATE * len(each.terms)]
    telling = telling or [max(sentences, key=lambda each: each.specific / len(each.terms))]
    code = _CODE.findall(source)
    whole = " ".join([*(each.text for each in telling), *code])
    if len(telling) == 1 and not code:
        return telling
    chosen = [telling[0], *sorted(telling[1:], key=lambda each: -(each.specific**2) / len(each.terms))]
    return [Passage(whole, Counter(terms(whole))), *chosen[:_SENTENCES]]
