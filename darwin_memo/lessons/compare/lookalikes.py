"""Pairs of lessons that may say the same, or the opposite. A person or an agent judges them: nothing here merges."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from msgspec import Struct

from darwin_memo.ledger.flags import contradicted, resolved
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.state import Account
from darwin_memo.ledger.wording import plain
from darwin_memo.lessons.compare.consolidation import could_meet
from darwin_memo.lessons.compare.likeness import ALIKE, Embed, closeness, neighbours
from darwin_memo.lessons.compare.relation import Claim, relate
from darwin_memo.lessons.compare.vectors import TextVectors
from darwin_memo.search.embed import lesson_vectors
from darwin_memo.search.index import LessonIndex
from darwin_memo.search.terms import terms
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.transaction import Transaction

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
