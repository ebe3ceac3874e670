"""Fuses words and meaning into one relevance, scaled so that 1 is the least that is worth serving."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import fixed_part, is_within, matcher
from darwin_memo.search.terms import EXACT, PROCEDURE, ROUTINE_TERMS, STOP, terms
from darwin_memo.search.words import WordIndex
from darwin_memo.store.folder import Store

# JOINED passages:
# Finds what a query asks, among the instructions wrapped around it and the output pasted into it.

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


# JOINED ranking:
# Fuses words and meaning into one relevance, scaled so that 1 is the least that is worth serving.

if TYPE_CHECKING:
    from darwin_memo.search.meaning import Model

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
    for n, counts in held.items():
        bm25, near = index.score(weights, counts), cosines.get(n)
        words, cover = bm25 / math.sqrt(weight), bm25 / math.sqrt(weight * min(weight, _LONG))
        relevance = words / _WORDS_FLOOR if near is None else (near + max(0, cover - _CHANCE)) / _HYBRID_FLOOR
        matched = sorted(weights.keys() & counts.keys(), key=lambda term: (-weights[term], term))
        found[n] = Explanation(
            relevance=round(relevance / floor, 4),
            words=round(words, 3),
            meaning=None if near is None else round(near, 3),
            matched=list(dict.fromkeys(term.removeprefix(EXACT) for term in matched))[:12],
            passage=part.text[:200],
        )
    return found


# JOINED scope:
# Weighs a lesson's `paths` against the files that a task names or is changing.

_PATH_IN_TEXT = re.compile(r"(?<![\w./-])/?[\w.-]+(?:/[\w.-]+)*(?:/|\.[A-Za-z]\w{0,5}\b)")
_FILES = 200
# In units of the floor. A named file alone serves its lessons, if few are about it.
_DECISIVE, _NAMED, _CHANGED, _BROAD, _ELSEWHERE = 1.0, 0.4, 0.25, 0.1, 0.5


class Scope:
    """`given` files were passed as such, and `named` ones include those in the query's text."""

    def __init__(self, store: Store, given: Sequence[str], text: str) -> None:
        self._store = store
        self.given = [self._relative(path) for path in given if path.strip()]
        mentioned = map(self._relative, _PATH_IN_TEXT.findall(text)[:_FILES])
        self.named = list(dict.fromkeys([*self.given, *mentioned]))

    def _relative(self, path: str) -> str:
        path = os.path.normpath(path.replace("\0", "").replace("\\", "/"))
        return os.path.relpath(os.path.realpath(path), self._store.project) if os.path.isabs(path) else path

    @cached_property
    def _changed(self) -> list[str]:
        outside = ("--", ".", f":(exclude){self._store.root.name}")
        tracked = self._store.git.ask("diff", "-z", "--name-only", "--relative", "HEAD", *outside) or ""
        new = self._store.git.ask("ls-files", "-z", "--others", "--exclude-standard", *outside) or ""
        return list(filter(None, (tracked + new).split("\0")))[:_FILES]

    def names(self, patterns: Sequence[str]) -> str | None:
        """The named file that these patterns are specifically about."""
        return _first(self.named, _narrow(patterns))

    def meets(self, patterns: Sequence[str]) -> bool:
        return _first(self.named, patterns) is not None

    def weigh(self, found: Explanation, patterns: Sequence[str], decisive: bool) -> None:
        narrow = _narrow(patterns)
        if path := _first(self.named, narrow):
            bonus, found.scope = _DECISIVE if decisive else _NAMED, f"it is about {path}"
        elif path := _first(self.named, patterns):
            bonus, found.scope = _BROAD, f"it covers {path}"
        elif path := _first(self._changed, patterns):
            bonus, found.scope = _CHANGED if _first(self._changed, narrow) else _BROAD, f"{path} is being changed"
        elif self.given:
            bonus, found.scope = -_ELSEWHERE * max(0, found.relevance), "it is about other files"
        else:
            return
        found.relevance = round(max(0, found.relevance) + bonus, 4)


def _narrow(patterns: Sequence[str]) -> list[str]:
    return [each for each in patterns if fixed_part(each) != "."]


def _first(files: Sequence[str], patterns: Sequence[str]) -> str | None:
    """Comparing the fixed parts first spares most patterns their compilation."""
    folders = [fixed_part(pattern).strip("/") for pattern in patterns]
    for path in files:
        if any(is_within(folder, path) for folder in folders if "." not in (folder, path)):
            return path
        if any(is_within(path, folder) for folder in folders) and matcher(patterns)(path):
            return path
    return None


# JOINED limits:
# How large a query may be.

QUERY_LIMIT = 100_000
PATHS_LIMIT = 1_000


def check_query(text: str, paths: Sequence[str] = (), limit: int | None = None) -> None:
    length = len(text) + sum(map(len, paths))
    if not text.strip():
        raise MemoError("The query is empty. Describe the task in a few words.")
    if length > QUERY_LIMIT:
        raise MemoError(f"The query has {length:,} characters, and the limit is {QUERY_LIMIT:,}. Shorten it.")
    if len(paths) > PATHS_LIMIT:
        raise MemoError(f"The query names {len(paths):,} paths, and the limit is {PATHS_LIMIT:,}. Name their folders.")
    if limit is not None and limit < 1:
        raise MemoError(f"The limit must be 1 or more, not {limit}.")
