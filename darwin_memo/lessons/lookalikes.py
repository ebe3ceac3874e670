"""Pairs of lessons that may say the same, or the opposite. A person or an agent judges them: nothing here merges."""

import math
import os
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.flags import contradicted, resolved
from darwin_memo.ledger.records import Decision, Lesson, short
from darwin_memo.ledger.state import Account
from darwin_memo.ledger.wording import plain, text_key
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.duplicates import could_meet
from darwin_memo.lessons.relation import Claim, relate
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.search import model_files
from darwin_memo.search.embed import lesson_vectors
from darwin_memo.search.terms import terms
from darwin_memo.search.words import LessonIndex
from darwin_memo.store import codec
from darwin_memo.store.database import vector_cache
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.transaction import Transaction

# JOINED likeness:
# How alike two texts are, by their words and, given a model, their meaning.

if TYPE_CHECKING:
    from darwin_memo.search.meaning import Vectors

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


# JOINED vectors:
# Vectors of lessons' texts without their `when`: under one heading, any two rules would lie close.

if TYPE_CHECKING:
    from darwin_memo.search.meaning import Model, Vectors


class TextVectors:
    """Embeds on demand for at most `seconds`, if the model is on this machine. `late`: the time ran out."""

    def __init__(self, model: str, seconds: float) -> None:
        self._name, self._seconds = model, seconds
        self._stored: dict[int, bytes] = {}
        self.made: dict[int, bytes] = {}
        self.late = False

    @cached_property
    def model(self) -> "Model | None":
        with suppress(MemoError):  # A query and `doctor` say what is wrong with it.
            if (
                self._name != model_files.OFF
                and model_files.is_installed()
                and (files := model_files.find_model(self._name))
            ):
                from darwin_memo.search.meaning import load_model

                return load_model(files)
        return None

    def of(self, text: str) -> "Vectors | None":
        if not self.model or not self.model.reads(text):
            return None
        import numpy as np

        key = text_key(text)
        if key not in self._stored:
            if self._seconds <= 0:
                self.late = True
                return None
            start = time.monotonic()
            self._stored[key] = self.made[key] = self.model.embed(text).tobytes()
            self._seconds -= time.monotonic() - start
        return np.frombuffer(self._stored[key], np.float32)

    # They are filed apart from the vectors that every query loads.
    def load(self, path: Path, model: "Model") -> None:
        with vector_cache(path) as cache:
            self._stored = cache.of_model(~model.key)

    def save(self, path: Path, model: "Model", texts: Iterable[str]) -> None:
        with vector_cache(path) as cache:
            cache.put(~model.key, ((key, self.made[key]) for key in map(text_key, texts) if key in self.made))


# JOINED lookalikes:
# Pairs of lessons that may say the same, or the opposite. A person or an agent judges them: nothing here merges.

Likeness = Literal["alike", "duplicate", "contradiction"]

_SECONDS = 20.0
# Whoever adds a lesson has it in mind, and dismisses a wrong look-alike at a glance.
_ALIKE_WHEN_ADDING = 0.62
_READ, _CANDIDATES, _SHOWN = 200, 12, 3


class Wording(NamedTuple):
    """With the `account` of its lesson, a pair that a person has settled is left out."""

    text: str
    when: str | None = None
    paths: Sequence[str] = ()
    account: Account | None = None


class TextPair(NamedTuple):
    """Positions in the given list."""

    earlier: int
    later: int
    relation: Likeness
    closeness: float


class Pair(Struct, frozen=True):
    """The ids of two active lessons."""

    older: str
    newer: str
    relation: Likeness
    closeness: float


class LookAlike(Struct, frozen=True):
    id: str
    text: str
    when: str | None
    paths: tuple[str, ...]
    relation: Likeness
    closeness: float


def text_pairs(texts: Sequence[Wording], model: str, seconds: float = _SECONDS) -> list[TextPair]:
    """Needs no store, and writes and downloads nothing. `model` is the personal setting of that name."""
    return list(_once(_pairs(texts, TextVectors(model, seconds).of)))


def store_pairs(store: Store, seconds: float = _SECONDS, *, of: str | None = None) -> list[Pair]:
    """Those that no person has decided on, or all such pairs `of` one lesson.

    The lock is free while lessons are embedded, for at most `seconds`.
    """
    vectors = TextVectors(personal(store).model, seconds)
    model = vectors.model
    with store.transaction() as tx:
        active = [each for each in tx.lessons() if each[1].status == "active"]
        active.sort(key=lambda each: (each[1].created, each[0].seq, each[0].id))
        place = {lesson.id: n for n, (lesson, _) in enumerate(active)}
        texts = [_wording(tx, each) for each, _ in active]
        flagged = [(place[other], place[one.id]) for _, one in active for other in contradicted(one, tx.state)]
        with suppress(sqlite3.Error, OSError):
            if model:
                vectors.load(lesson_vectors(store), model)
    pairs = _pairs(texts, vectors.of, {(earlier, later) for earlier, later in flagged if earlier < later})
    if model and vectors.made:
        # A lesson may have been forgotten meanwhile.
        with store.transaction() as tx, suppress(sqlite3.Error, OSError):
            vectors.save(lesson_vectors(store), model, (lesson.text for lesson in tx.every(Lesson)))
    if vectors.late:
        store.tell("Some lessons were compared by words alone, to save time. The next look goes on from there.")
    wanted = [pair for pair in pairs if place.get(of) in (pair.earlier, pair.later)] if of else _once(pairs)
    return [Pair(active[a][0].id, active[b][0].id, relation, close) for a, b, relation, close in wanted]


def looking_like(store: Store, identifier: str) -> list[LookAlike]:
    """The few active lessons that are most like this one, apart from one that it is to replace or to stay beside."""
    with store.transaction() as tx:
        index, lesson, accounts = LessonIndex(tx), tx.get(Lesson, identifier), tx.state.accounts
        near = map(index.id_of, index.words.candidates(set(terms(lesson.text))))
        others = (each for each in near if each not in (lesson.id, lesson.replaces))
        active = islice((each for each in others if accounts[each].status == "active"), _READ)
        own, worded = _wording(tx, lesson), ((each, _wording(tx, tx.get(Lesson, each))) for each in active)
        texts = dict(islice(((each, text) for each, text in worded if could_meet(text.paths, own.paths)), _CANDIDATES))
    judge = _Judge(TextVectors(personal(store).model, _SECONDS).of, _ALIKE_WHEN_ADDING)
    found = [
        LookAlike(other, text.text, text.when, tuple(text.paths), *verdict)
        for other, text in texts.items()
        if (verdict := judge(text, own)) and not _decided(text.account, own.account, verdict[0])
    ]
    return sorted(found, key=lambda each: (each.relation == "alike", -each.closeness))[:_SHOWN]


def _wording(tx: Transaction, lesson: Lesson) -> Wording:
    return Wording(lesson.text, lesson.when, tx.state.paths(lesson.id, lesson.paths), tx.state.accounts[lesson.id])


def _decided(one: Account | None, other: Account | None, relation: Likeness) -> bool:
    """A person kept both: side by side, by confirming each, or by restoring the one that a tick had merged."""
    if one is None or other is None:
        return False
    confirmed = other.id in one.excused and one.id in other.excused
    return resolved(one, other) or confirmed or (other.kept_apart and relation == "duplicate")


class _Judge:
    def __init__(self, embed: Embed, least: float) -> None:
        self._embed, self._least, self._claim = embed, least, cache(Claim)

    def __call__(self, older: Wording, newer: Wording) -> tuple[Likeness, float] | None:
        """Lessons about different folders are no pair, and opposite ones for different situations only look alike."""
        if not could_meet(older.paths, newer.paths):
            return None
        relation = relate(self._claim(older.text), self._claim(newer.text))
        if relation == "duplicate":
            return "duplicate", 1.0
        close = closeness(older.text, newer.text, self._embed)
        if relation == "contradiction" and (not older.when or not newer.when or plain(older.when) == plain(newer.when)):
            return "contradiction", close
        return ("alike", close) if close >= self._least or relation == "contradiction" else None


def _pairs(texts: Sequence[Wording], embed: Embed, flagged: Collection[tuple[int, int]] = ()) -> list[TextPair]:
    """Those that no person has decided on: contradictions first, then the closest."""
    judge = _Judge(embed, ALIKE)
    found = [TextPair(a, b, "contradiction", closeness(texts[a].text, texts[b].text, embed)) for a, b in flagged]
    candidates = (pair for pair in neighbours([each.text for each in texts]) if pair not in flagged)
    found += [TextPair(a, b, *verdict) for a, b in candidates if (verdict := judge(texts[a], texts[b]))]
    found = [
        pair for pair in found if not _decided(texts[pair.earlier].account, texts[pair.later].account, pair.relation)
    ]
    return sorted(found, key=lambda each: (each.relation != "contradiction", -each.closeness, each[:2]))


def _once(pairs: Sequence[TextPair]) -> Iterator[TextPair]:
    """Five lessons that say the same make four pairs, not ten."""
    seen: set[int] = set()
    for pair in pairs:
        if pair.relation == "contradiction":
            yield pair
        elif pair.later not in seen:
            seen.add(pair.later)
            yield pair


# JOINED dropping:
# An agent that is shown a look-alike may take back the lesson that it has just added, and no other.

_CANDIDATES_DROPPING = 50


def just_added(store: Store, tx: Transaction, draft: Draft) -> Lesson | None:
    """An agent's new lesson with this text for these files, in no commit, to which nothing has happened."""
    index = LessonIndex(tx)
    near = map(index.lesson, list(islice(index.words.candidates(set(terms(draft.text))), _CANDIDATES_DROPPING)))
    same = (each for each in near if plain(each.text) == plain(draft.text) and could_meet(each.paths, draft.paths))
    for lesson in sorted(same, key=lambda each: (set(each.paths) != set(draft.paths), -each.seq)):
        untouched = tx.state.accounts[lesson.id].status in ("active", "held") and not tx.steps(lesson.id)[1:]
        if lesson.origin == "agent" and not lesson.replaces and untouched and not _is_committed(store, lesson):
            return lesson
    return None


def _is_committed(store: Store, lesson: Lesson) -> bool:
    return bool(store.git.ask("ls-tree", "HEAD", "--", str(store.root / codec.lesson_path(lesson.id))))


def take_back(tx: Transaction, lesson: Lesson, instead: str | None = None) -> None:
    note = "taken back by the agent that added it" + (f", to replace {short(instead)} instead." if instead else ".")
    tx.append(Decision(**tx.stamp(), action="remove", lesson=lesson.id, note=note, by="agent"))


def drop(store: Store, draft: Draft) -> LessonView:
    with store.transaction() as tx:
        lesson = just_added(store, tx, draft)
        if lesson is None:
            raise MemoError(
                "Nothing was dropped. `drop` needs the text of a lesson that you have just added and not committed. "
                "To object to another, dispute it with memory_feedback."
            )
        take_back(tx, lesson)
        return Viewer(tx).lesson(lesson.id)
