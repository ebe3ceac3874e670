"""Finds the sentences of a query that say what the task is, and leaves out the instructions wrapped around them."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from darwin_memo.search.terms import ROUTINE_TERMS, terms
from darwin_memo.search.vocabulary import PROCEDURE, STOP

# Each costs one run of the model.
_SENTENCES = 12
# A sentence with no more than this share of specific words is taken for boilerplate.
_BOILERPLATE, _AMONG_BOILERPLATE = 0.4, 0.7
_PROCEDURE_TERMS = frozenset(terms(" ".join(PROCEDURE)))
_PARAGRAPH = re.compile(r"\n\s*\n")
# It tells the agent who or where it is, which is the same for every task.
_ROLE = re.compile(r"(You are|You're|Act as|I am|I'm|We are|We're|I maintain|We maintain) (an?|the|working (in|on))\b")
_COMMENT = re.compile(r"<!--.{0,5000}?-->", re.DOTALL)
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_END = re.compile(r"(?<=[.!?:])\s+(?=[A-Z])|(?<=[。！？])|\n+")
# A task pasted into a template often has no full stop, but the next sentence still opens with a capital.
_OPENING = re.compile(r"(?<=[^\s] )[A-Z][a-z]+\b")
_WORD = re.compile(r"[(\"']?[^\W\d_]+(?:['’-][^\W\d_]+)*[)\"']?[.,:;!?。]*")
_LOGGED = re.compile(r"\s{2}|[\[<>$#=+]|\d+[-:/]\d|(?:E|INFO|DEBUG|WARN|WARNING|ERROR|TRACE|FAILED|Traceback)\b")
_PASTED_LINES = 3


class Passage(NamedTuple):
    text: str
    terms: Counter[str]

    @property
    def specific(self) -> int:
        return len(self.terms.keys() - ROUTINE_TERMS)


def _substance(text: Counter[str]) -> float:
    """The share of its words that are about a subject, and not about working on any."""
    return len(text.keys() - ROUTINE_TERMS - _PROCEDURE_TERMS) / len(text)


def _sentences(paragraph: str) -> list[Passage]:
    prose = _OPENING.sub(lambda word: f"\n{word[0]}" if word[0].lower() in STOP else word[0], paragraph)
    return [Passage(text, held) for text in map(str.strip, _END.split(prose)) if (held := Counter(terms(text)))]


def _telling(paragraphs: list[list[Passage]]) -> list[Passage]:
    """Among instructions, one with a few rare words would pass for the task, so its paragraph must tell as well."""
    telling = []
    for paragraph in paragraphs:
        pooled = Counter(term for sentence in paragraph for term in sentence.terms)
        least = _BOILERPLATE if _substance(pooled) > _BOILERPLATE or len(paragraphs) < 3 else _AMONG_BOILERPLATE
        telling += [each for each in paragraph if _substance(each.terms) > least and not _ROLE.match(each.text)]
    return list({each.text: each for each in telling}.values())


def typed_part(query: str) -> str | None:
    """What stands around a pasted log, whose many rare words would drown it. None if nothing was pasted."""
    lines = [line for line in _CODE.sub("\n", query).splitlines() if line.strip()]
    typed = [line for line in lines if not _LOGGED.match(line) and _is_prose(line)]
    pasted = sum(bool(line.strip()) for line in query.splitlines()) - len(typed)
    return "\n".join(typed) if typed and pasted >= _PASTED_LINES else None


def _is_prose(line: str) -> bool:
    words = line.split()
    return sum(len(word) < 100 and bool(_WORD.fullmatch(word)) for word in words) >= 0.6 * len(words)


@lru_cache(maxsize=2)
def passages(query: str) -> list[Passage]:
    """The query as a whole, then its telling sentences if it has several."""
    source = _COMMENT.sub(" ", query).strip() or query
    paragraphs = list(filter(None, map(_sentences, _PARAGRAPH.split(_CODE.sub("\n", source)))))
    sentences = [sentence for paragraph in paragraphs for sentence in paragraph]
    if len(sentences) < 2:
        return [Passage(source, Counter(terms(source)))]
    telling = _telling(paragraphs) or [max(sentences, key=lambda each: _substance(each.terms))]
    code = _CODE.findall(source)
    whole = " ".join([*(each.text for each in telling), *code])
    if len(telling) == 1 and not code:
        return telling
    chosen = [telling[0], *sorted(telling[1:], key=lambda each: -(each.specific**2) / len(each.terms))]
    return [Passage(whole, Counter(terms(whole))), *chosen[:_SENTENCES]]
