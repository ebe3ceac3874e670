"""Ranks texts for a query, by a relevance that is scaled so that 1 is the least that is worth serving.

`passages` finds what the query asks, among the instructions wrapped around it and the output pasted into it. `rank`
scores texts for that, by words and by meaning.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.search.terms import EXACT, PROCEDURE, ROUTINE_TERMS, STOP, terms
from darwin_memo.search.words import WordIndex

if TYPE_CHECKING:
    from darwin_memo.search.meaning import Model

QUERY_LIMIT = 100_000
_MAX_PATHS = 1_000

# A sentence with no more than this share of specific words is boilerplate.
_BOILERPLATE_SHARE = 0.4
# A line with a smaller share of plain words is code or output.
_PROSE_SHARE = 0.7
_GENERIC_TERMS = ROUTINE_TERMS | frozenset(terms(" ".join(PROCEDURE)))
_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+(?=[A-Z])|(?<=[。！？])|\n+")
# A task pasted into a template often has no full stop, but the next sentence still opens with a capital.
_OPENING = re.compile(r"(?<=[^\s] )[A-Z][a-z]+\b")
# It tells the agent who or where it is, which is the same for every task.
_ROLE = re.compile(r"(You are|You're|Act as|I am|I'm|We are|We're|I maintain|We maintain) (an?|the|working (in|on))\b")
_PLAIN_WORD = re.compile(r"[^\W\d_]+(['’-]\w+)?[,.;:!?。！？]*")

_MIN_CANDIDATES = 60
# The scores that make a relevance of 1: by words alone, and by words and meaning.
_WORDS_FLOOR = 0.468
_HYBRID_FLOOR = 0.225
# The share of a query's words that some text covers by chance. Up to there, meaning alone decides.
_CHANCE_COVERAGE = 0.25
# In rare words. Of a longer query, even the right text covers an ever smaller share.
_LONG_QUERY = 9
# Each sentence is another chance to match, so the floor rises with this power of their number.
_FLOOR_GROWTH = 0.05


class Passage(NamedTuple):
    """A part of a query. `text` is searched by meaning, and `terms` by words."""

    text: str
    terms: Counter[str]
    sentences: int = 1

    @property
    def specific_terms(self) -> int:
        """How many of its terms are not routine."""
        return len(self.terms.keys() - ROUTINE_TERMS)


class Explanation(Struct, kw_only=True):
    """`words` is scaled BM25 and `meaning` an adjusted cosine, both for `passage`, the part that matched best."""

    relevance: float
    words: float
    meaning: float | None
    matched: list[str]
    passage: str
    scope: str | None = None


class Meaning(NamedTuple):
    """What a search by meaning needs. `seconds` bounds the time that one search spends on vectors that are missing."""

    model: "Model"
    vectors: Path
    seconds: float


class Ranking(NamedTuple):
    """The explanation of each text that was scored, by its number, and how many texts still lack a vector."""

    found: dict[int, Explanation]
    unembedded: int


def check_query(text: str, paths: Sequence[str] = (), limit: int | None = None) -> None:
    """Refuse a query that is empty or too large."""
    length = len(text) + sum(len(path) for path in paths)
    if not text.strip():
        raise MemoError("The query is empty. Describe the task in a few words.")
    if length > QUERY_LIMIT:
        raise MemoError(f"The query has {length:,} characters, and the limit is {QUERY_LIMIT:,}. Shorten it.")
    if len(paths) > _MAX_PATHS:
        raise MemoError(f"The query names {len(paths):,} paths, and the limit is {_MAX_PATHS:,}. Name their folders.")
    if limit is not None and limit < 1:
        raise MemoError(f"The limit must be 1 or more, not {limit}.")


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
    """Score at least the best `limit` texts that are `allowed`, and those in `also`."""
    query_passages = passages(query)
    whole = query_passages[0]
    wanted = max(_MIN_CANDIDATES, 2 * min(limit, index.size))
    chosen = dict.fromkeys(also)

    def choose(candidates: Iterable[int]) -> None:
        allowed_candidates = (number for number in candidates if allowed(number))
        chosen.update(dict.fromkeys(islice(allowed_candidates, wanted)))

    for passage in query_passages:
        choose(index.candidates(passage.terms))
    cosines: list[dict[int, float]] = [{} for _ in query_passages]
    unembedded = 0
    if meaning and index.size and whole.terms and meaning.model.reads(whole.text):
        from darwin_memo.search.meaning import Closeness, space_of

        space = space_of(index, meaning.model, meaning.vectors)
        if space.missing:
            space.fill(chosen, text_of, meaning.seconds)
        closenesses = [Closeness(space, meaning.model.embed(passage.text)) for passage in query_passages]
        for closeness in closenesses:
            choose(closeness.candidates())
        cosines = [closeness.cosines(chosen) for closeness in closenesses]
        unembedded = len(space.missing)

    texts = {number: index.terms_of(number) for number in chosen}
    floor = whole.sentences**_FLOOR_GROWTH
    best: dict[int, Explanation] = {}
    for passage, passage_cosines in zip(query_passages, cosines, strict=True):
        for number, explanation in _score(index, passage, texts, passage_cosines, floor).items():
            if number not in best or explanation.relevance > best[number].relevance:
                best[number] = explanation
    return Ranking(best, unembedded)


@lru_cache(maxsize=1)
def passages(query: str) -> list[Passage]:
    """The query without its boilerplate. Then, if it has several sentences, the one most like a person's question.

    The model reads only the prose, since a pasted log would drown it. The log's names still match as words.
    """
    sentences = _specific_sentences(query)
    prose = [sentence for sentence in sentences if _is_prose(sentence)]
    whole = Passage(" ".join(prose or sentences), Counter(terms(" ".join(sentences))), len(sentences))
    if len(sentences) == 1:
        return [whole]
    question = max(sentences, key=_count_stop_words)
    return [whole, Passage(question, Counter(terms(question)))]


def _specific_sentences(query: str) -> list[str]:
    """The sentences that are not boilerplate, without repeats. If all are, the one that is least so."""
    with_breaks = _OPENING.sub(_break_before_stop_word, query)
    sentences = dict.fromkeys(sentence.strip() for sentence in _SENTENCE_END.split(with_breaks))
    specific = []
    for sentence in sentences:
        if _specific_share(sentence) > _BOILERPLATE_SHARE and not _ROLE.match(sentence):
            specific.append(sentence)
    return specific or [max(sentences, key=lambda sentence: (_specific_share(sentence), len(sentence)))]


def _break_before_stop_word(match: re.Match[str]) -> str:
    word = match[0]
    return f"\n{word}" if word.lower() in STOP else word


def _specific_share(text: str) -> float:
    """The share of its words that are about a subject, and not about working on any."""
    distinct = set(terms(text))
    return len(distinct - _GENERIC_TERMS) / max(1, len(distinct))


def _is_prose(line: str) -> bool:
    words = line.split()
    plain_words = [word for word in words if _PLAIN_WORD.fullmatch(word)]
    return len(plain_words) >= _PROSE_SHARE * len(words)


def _count_stop_words(sentence: str) -> int:
    return sum(word in STOP for word in sentence.lower().split())


def _score(
    index: WordIndex, passage: Passage, texts: Mapping[int, Counter[str]], cosines: Mapping[int, float], floor: float
) -> dict[int, Explanation]:
    """Score texts by their cosine, plus the share of the passage's words that they cover beyond chance.

    A text without a cosine is scored by words alone.
    """
    weights = index.weights(passage.terms)
    total_weight = math.fsum(weights.values()) or 1
    explanations = {}
    for number, counts in texts.items():
        bm25 = index.score(weights, counts)
        by_words = bm25 / math.sqrt(total_weight)
        cosine = cosines.get(number)
        if cosine is None:
            relevance = by_words / _WORDS_FLOOR
        else:
            coverage = bm25 / math.sqrt(total_weight * min(total_weight, _LONG_QUERY))
            relevance = (cosine + max(0, coverage - _CHANCE_COVERAGE)) / _HYBRID_FLOOR
        shared = sorted(weights.keys() & counts.keys(), key=lambda term: (-weights[term], term))
        matched = dict.fromkeys(term.removeprefix(EXACT) for term in shared)
        explanations[number] = Explanation(
            relevance=round(relevance / floor, 4),
            words=round(by_words, 3),
            meaning=None if cosine is None else round(cosine, 3),
            matched=list(matched)[:12],
            passage=passage.text[:200],
        )
    return explanations
