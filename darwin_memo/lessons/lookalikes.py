"""Finds pairs of lessons that may say the same, or the opposite, for a person or an agent to judge."""

import math
import os
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.flags import are_both_kept, contradicted
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.state import Account
from darwin_memo.ledger.wording import plain, text_key
from darwin_memo.lessons.duplicates import paths_may_overlap
from darwin_memo.lessons.relation import Claim, relate
from darwin_memo.search import model_files
from darwin_memo.search.embed import lesson_vectors
from darwin_memo.search.terms import terms
from darwin_memo.search.words import LessonIndex
from darwin_memo.store.database import vector_cache
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.transaction import Transaction

if TYPE_CHECKING:
    from darwin_memo.search.meaning import Model, Vectors

Likeness = Literal["alike", "duplicate", "contradiction"]
# Gives a text's vector, or None for a text that has to be compared by its words alone.
Embed = Callable[[str], "Vectors | None"]

# The closeness from which two lessons look alike.
ALIKE = 0.7
# Whoever adds a lesson has it in mind, and quickly dismisses a wrong look-alike.
_ALIKE_WHEN_ADDING = 0.62
_WORDS_WEIGHT = 0.2
# Shared words are stronger evidence than the same cosine, so without vectors fewer of them are enough.
_WORDS_ALONE_EXPONENT = 0.85
_MIN_OVERLAP_TO_EMBED = 0.15
_MAX_EMBEDDING_SECONDS = 20.0
# Each text is compared with so many others, found through its rarest words until these have led to so many texts.
_MAX_NEIGHBOURS = 5
_MAX_POSTINGS = 400
# For the look-alikes of one lesson: how many others are read, how many of those are compared, and how many shown.
_MAX_READ = 200
_MAX_COMPARED = 12
_MAX_SHOWN = 3


class Wording(NamedTuple):
    """A text to compare. With the `account` of its lesson, a pair that a person has settled is left out."""

    text: str
    when: str | None = None
    paths: Sequence[str] = ()
    account: Account | None = None


class TextPair(NamedTuple):
    """Two texts, by their positions in the list that was compared."""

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


class TextVectors:
    """Embeds texts on demand for at most `seconds` in all, if the model is on this machine.

    A lesson's `when` is no part of its text here: under one heading, any two rules would lie close.
    """

    def __init__(self, model: str, seconds: float) -> None:
        self._model_name = model
        self._seconds_left = seconds
        self._vectors: dict[int, bytes] = {}
        self.new_vectors: dict[int, bytes] = {}
        self.ran_out_of_time = False

    @cached_property
    def model(self) -> "Model | None":
        with suppress(MemoError):  # A query and `doctor` say what is wrong with it.
            if self._model_name == model_files.OFF or not model_files.is_installed():
                return None
            if files := model_files.find_model(self._model_name):
                from darwin_memo.search.meaning import load_model

                return load_model(files)
        return None

    def vector_of(self, text: str) -> "Vectors | None":
        if not self.model or not self.model.reads(text):
            return None
        import numpy as np

        key = text_key(text)
        if key not in self._vectors:
            if self._seconds_left <= 0:
                self.ran_out_of_time = True
                return None
            start = time.monotonic()
            self._vectors[key] = self.model.embed(text).tobytes()
            self.new_vectors[key] = self._vectors[key]
            self._seconds_left -= time.monotonic() - start
        return np.frombuffer(self._vectors[key], np.float32)

    def load(self, path: Path, model: "Model") -> None:
        """Reads the saved vectors. The inverted key files them apart from those that every query loads."""
        with vector_cache(path) as cache:
            self._vectors = cache.of_model(~model.key)

    def save(self, path: Path, model: "Model", texts: Iterable[str]) -> None:
        """Saves the new vectors of these texts, and of no others."""
        keys = [text_key(text) for text in texts]
        rows = [(key, self.new_vectors[key]) for key in keys if key in self.new_vectors]
        with vector_cache(path) as cache:
            cache.put(~model.key, rows)


class _Judge:
    """Says how two texts are alike, and how closely."""

    def __init__(self, embed: Embed, min_closeness: float) -> None:
        self._embed = embed
        self._min_closeness = min_closeness
        self._claim = cache(Claim)

    def compare(self, older: Wording, newer: Wording) -> tuple[Likeness, float] | None:
        """Lessons about different folders are no pair, and opposite ones for different situations only look alike."""
        if not paths_may_overlap(older.paths, newer.paths):
            return None
        relation = relate(self._claim(older.text), self._claim(newer.text))
        if relation == "duplicate":
            return "duplicate", 1.0
        score = closeness(older.text, newer.text, self._embed)
        if relation == "contradiction":
            if older.when and newer.when and plain(older.when) != plain(newer.when):
                return "alike", score
            return "contradiction", score
        if score >= self._min_closeness:
            return "alike", score
        return None


def text_pairs(texts: Sequence[Wording], model: str) -> list[TextPair]:
    """The look-alikes among some texts. `model` is the personal setting of that name.

    It needs no store, and writes and downloads nothing.
    """
    vectors = TextVectors(model, _MAX_EMBEDDING_SECONDS)
    return _without_redundant_pairs(_open_pairs(texts, vectors.vector_of))


def store_pairs(store: Store, seconds: float = _MAX_EMBEDDING_SECONDS, *, of: str | None = None) -> list[Pair]:
    """The look-alikes among the active lessons that no person has decided on, or all such pairs `of` one lesson.

    The lock is free while lessons are embedded, for at most `seconds`.
    """
    vectors = TextVectors(personal(store).model, seconds)
    model = vectors.model
    with store.transaction() as tx:
        lessons = _active_oldest_first(tx)
        texts = [_wording(tx, lesson) for lesson in lessons]
        flagged = _flagged_pairs(tx, lessons)
        if model:
            with suppress(sqlite3.Error, OSError):
                vectors.load(lesson_vectors(store), model)
    pairs = _open_pairs(texts, vectors.vector_of, flagged)
    if model and vectors.new_vectors:
        # The lessons are read again, since one may have been forgotten meanwhile.
        with store.transaction() as tx, suppress(sqlite3.Error, OSError):
            vectors.save(lesson_vectors(store), model, (lesson.text for lesson in tx.every(Lesson)))
    if vectors.ran_out_of_time:
        store.tell("Some lessons were compared by words alone, to save time. The next look goes on from there.")
    if of:
        pairs = [pair for pair in pairs if of in (lessons[pair.earlier].id, lessons[pair.later].id)]
    else:
        pairs = _without_redundant_pairs(pairs)
    return [Pair(lessons[pair.earlier].id, lessons[pair.later].id, pair.relation, pair.closeness) for pair in pairs]


def find_look_alikes(store: Store, identifier: str) -> list[LookAlike]:
    """The few active lessons that are most like this one, apart from one that it is to replace or to stay beside."""
    with store.transaction() as tx:
        lesson = tx.get(Lesson, identifier)
        own = _wording(tx, lesson)
        others = _nearest_active(tx, lesson, own.paths)
    vectors = TextVectors(personal(store).model, _MAX_EMBEDDING_SECONDS)
    judge = _Judge(vectors.vector_of, _ALIKE_WHEN_ADDING)
    look_alikes = []
    for other_id, other in others.items():
        verdict = judge.compare(other, own)
        if verdict is None:
            continue
        relation, score = verdict
        if not _person_kept_both(other.account, own.account, relation):
            look_alikes.append(LookAlike(other_id, other.text, other.when, tuple(other.paths), relation, score))
    look_alikes.sort(key=lambda look_alike: (look_alike.relation == "alike", -look_alike.closeness))
    return look_alikes[:_MAX_SHOWN]


def closeness(one: str, other: str, embed: Embed) -> float:
    """How alike two texts are, from 0 to 1, by their words and, given vectors, their meaning.

    The items of one list share its lead-in, so only the words of the lines after it count.
    """
    lead_in_length = os.path.commonprefix([one, other]).rfind("\n") + 1  # noqa: RUF071
    overlap = _overlap(one[lead_in_length:], other[lead_in_length:])
    if not lead_in_length and overlap >= _MIN_OVERLAP_TO_EMBED:
        cosine = _cosine(one, other, embed)
        if cosine is not None:
            return round(max(0, (1 - _WORDS_WEIGHT) * cosine + _WORDS_WEIGHT * overlap), 3)
    return round(math.pow(overlap, _WORDS_ALONE_EXPONENT), 3)


def _active_oldest_first(tx: Transaction) -> list[Lesson]:
    active = [lesson for lesson, account in tx.lessons() if account.status == "active"]
    accounts = tx.state.accounts
    return sorted(active, key=lambda lesson: (accounts[lesson.id].created, lesson.seq, lesson.id))


def _wording(tx: Transaction, lesson: Lesson) -> Wording:
    return Wording(lesson.text, lesson.when, tx.state.paths(lesson.id, lesson.paths), tx.state.accounts[lesson.id])


def _flagged_pairs(tx: Transaction, lessons: Sequence[Lesson]) -> set[tuple[int, int]]:
    """The positions of the lessons that are flagged as contradicting each other, the earlier first."""
    positions = {lesson.id: position for position, lesson in enumerate(lessons)}
    pairs = set()
    for position, lesson in enumerate(lessons):
        for other_id in contradicted(tx.state.accounts[lesson.id], tx.state):
            if positions[other_id] < position:
                pairs.add((positions[other_id], position))
    return pairs


def _open_pairs(texts: Sequence[Wording], embed: Embed, flagged: Collection[tuple[int, int]] = ()) -> list[TextPair]:
    """The pairs that no person has decided on: contradictions first, then the closest."""
    pairs = []
    for earlier, later in flagged:
        score = closeness(texts[earlier].text, texts[later].text, embed)
        pairs.append(TextPair(earlier, later, "contradiction", score))
    judge = _Judge(embed, ALIKE)
    for earlier, later in _neighbours(texts):
        if (earlier, later) in flagged:
            continue
        if verdict := judge.compare(texts[earlier], texts[later]):
            pairs.append(TextPair(earlier, later, *verdict))
    undecided = []
    for pair in pairs:
        if not _person_kept_both(texts[pair.earlier].account, texts[pair.later].account, pair.relation):
            undecided.append(pair)
    undecided.sort(key=lambda pair: (pair.relation != "contradiction", -pair.closeness, pair.earlier, pair.later))
    return undecided


def _neighbours(texts: Sequence[Wording]) -> list[tuple[int, int]]:
    """Pairs each text with its nearest earlier ones, by position. The pairs that share most words come first."""
    positions_by_word: defaultdict[str, list[int]] = defaultdict(list)
    sizes: list[int] = []
    pairs: list[tuple[float, int, int]] = []
    for later, wording in enumerate(texts):
        words = _words(wording.text)
        sizes.append(len(words))
        shared_words: Counter[int] = Counter()
        postings_left = _MAX_POSTINGS
        for word in sorted(words, key=lambda word: (len(positions_by_word[word]), word)):
            positions = positions_by_word[word]
            if postings_left > 0:
                shared_words.update(positions[-postings_left:])
            postings_left -= len(positions)
            positions.append(later)
        scored = [(-count / (sizes[earlier] + len(words)), earlier, later) for earlier, count in shared_words.items()]
        pairs += sorted(scored)[:_MAX_NEIGHBOURS]
    return [(earlier, later) for _, earlier, later in sorted(pairs)]


def _person_kept_both(one: Account | None, other: Account | None, relation: Likeness) -> bool:
    """Whether a person did so: side by side, by confirming each, or by restoring the one that a tick had merged."""
    if one is None or other is None:
        return False
    both_confirmed = other.id in one.excused and one.id in other.excused
    return are_both_kept(one, other) or both_confirmed or (other.kept_apart and relation == "duplicate")


def _without_redundant_pairs(pairs: Sequence[TextPair]) -> list[TextPair]:
    """Keeps every contradiction, and one other pair for each later text: five alike make four pairs, not ten."""
    paired: set[int] = set()
    remaining = []
    for pair in pairs:
        if pair.relation == "contradiction":
            remaining.append(pair)
        elif pair.later not in paired:
            paired.add(pair.later)
            remaining.append(pair)
    return remaining


def _nearest_active(tx: Transaction, lesson: Lesson, paths: Sequence[str]) -> dict[str, Wording]:
    """The active lessons that share most words with a lesson and may be about the same files, by id."""
    index = LessonIndex(tx)
    nearest = {}
    read = 0
    for number in index.words.candidates(set(terms(lesson.text))):
        other_id = index.id_of(number)
        if other_id in (lesson.id, lesson.replaces) or tx.state.accounts[other_id].status != "active":
            continue
        other = _wording(tx, tx.get(Lesson, other_id))
        read += 1
        if paths_may_overlap(other.paths, paths):
            nearest[other_id] = other
        if len(nearest) == _MAX_COMPARED or read == _MAX_READ:
            break
    return nearest


def _overlap(one: str, other: str) -> float:
    """The share of their words that two texts have in common."""
    words = _words(one)
    other_words = _words(other)
    return 2 * len(words & other_words) / max(1, len(words) + len(other_words))


@lru_cache(maxsize=20_000)
def _words(text: str) -> frozenset[str]:
    return frozenset(terms(text))


def _cosine(one: str, other: str, embed: Embed) -> float | None:
    vector = embed(one)
    if vector is None:
        return None
    other_vector = embed(other)
    if other_vector is None:
        return None
    return float(vector @ other_vector)
