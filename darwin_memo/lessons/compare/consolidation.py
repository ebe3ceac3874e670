"""Finds the lessons that repeat, refine or contradict one another."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.globs import fixed_part, is_within
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.flags import resolved
from darwin_memo.ledger.records import Citation, Lesson
from darwin_memo.ledger.state import State
from darwin_memo.lessons.compare.cures import cure_of, same_cure, same_error
from darwin_memo.lessons.compare.joining import joined
from darwin_memo.lessons.compare.phrasing import Words, canonical
from darwin_memo.lessons.compare.relation import Claim, relate

# The most lessons that one lesson is compared with, and the most contradictions that it is the first to name.
_CANDIDATES, _CONFLICTS = 20, 3
# A word that more lessons than this hold does not lead to a candidate.
_COMMON = 2000
# Many lessons share one.
_situation = lru_cache(maxsize=4096)(canonical)


class Entry(NamedTuple):
    lesson: Lesson
    claim: Claim
    when: Words
    paths: frozenset[str]


class Family(Struct):
    """Lessons that are to become one. `survivor` is the `keeper` with all that it takes from the `duplicates`."""

    keeper: Lesson
    survivor: Lesson
    duplicates: list[Lesson] = []


class Survey:
    """The active lessons' wording, worked out once for any number of ticks. Pairs are (older, newer)."""

    def __init__(self, lessons: Sequence[Lesson], state: State, cited: Mapping[str, Citation]) -> None:
        self._state = state
        oldest_first = sorted(lessons, key=lambda each: (state.accounts[each.id].created, each.seq, each.id))
        self._entries = {each.id: _entry(each, cited.get(each.id)) for each in oldest_first}
        entries = list(self._entries.values())
        self._repeats = _repeats(entries)
        self._refinements: list[tuple[Entry, Entry]] = []
        self._conflicts: list[tuple[Entry, Entry]] = []
        named: defaultdict[str, int] = defaultdict(int)
        for older, newer in _close_pairs(entries):
            if not _same_case(older, newer):
                continue
            relation = relate(older.claim, newer.claim)
            if relation == "refinement" and (older.paths, older.when) == (newer.paths, newer.when):
                self._refinements.append((older, newer))
            elif relation == "contradiction" and named[newer.lesson.id] < _CONFLICTS:
                named[newer.lesson.id] += 1
                self._conflicts.append((older, newer))

    def families(self, economy: Economy, empty: Collection[str]) -> list[Family]:
        """Each duplicate goes into the oldest that can take it, but never into one that is `empty` and about to go."""
        accounts = self._state.accounts
        active = [lesson for lesson in self._repeats if accounts[lesson].status == "active" and lesson not in empty]
        families: dict[str, Family] = {}
        for identifier in sorted(active, key=self._precedence):
            entry = self._entries[identifier]
            lesson = replace(entry.lesson, paths=tuple(sorted(entry.paths)))
            for keeper in sorted(self._repeats[identifier] & families.keys(), key=self._precedence):
                family = families[keeper]
                if survivor := joined(family.survivor, lesson, self._state, economy):
                    family.survivor = survivor
                    family.duplicates.append(lesson)
                    break
            else:
                families[identifier] = Family(lesson, lesson)
        return [family for family in families.values() if family.duplicates]

    def _precedence(self, identifier: str) -> tuple[bool, str, int, str]:
        """The older first, except that a person's wording of a cure outlives an agent's."""
        lesson, account = self._entries[identifier].lesson, self._state.accounts[identifier]
        is_persons_cure = bool(lesson.on_error) and (account.vouched or account.pinned)
        return not is_persons_cure, account.created, lesson.seq, identifier

    def refinements(self, going: Collection[str]) -> Iterator[tuple[Lesson, Lesson]]:
        accounts = self._state.accounts
        standing = self._standing(self._refinements, going)
        return (pair for pair in standing if not resolved(accounts[pair[0].id], accounts[pair[1].id]))

    def conflicts(self, going: Collection[str]) -> list[tuple[str, str]]:
        return [(older.id, newer.id) for older, newer in self._standing(self._conflicts, going)]

    def reconciled(self) -> Iterator[tuple[str, str]]:
        """Recorded contradictions that the lessons' wording no longer bears out."""
        for one, first in self._entries.items():
            for other in self._state.accounts[one].conflicts:
                second = self._entries.get(other) if one < other else None
                if second and not _opposed(first, second):
                    yield one, other

    def _standing(self, pairs: list[tuple[Entry, Entry]], going: Collection[str]) -> Iterator[tuple[Lesson, Lesson]]:
        for older, newer in pairs:
            both = older.lesson, newer.lesson
            if all(each.id not in going and self._state.accounts[each.id].status == "active" for each in both):
                yield both


def contradicts(older: Lesson, newer: Lesson, cited: Mapping[str, Citation]) -> bool:
    return _opposed(_entry(older, cited.get(older.id)), _entry(newer, cited.get(newer.id)))


def _opposed(one: Entry, other: Entry) -> bool:
    return _same_case(one, other) and relate(one.claim, other.claim) == "contradiction"


def _entry(lesson: Lesson, citation: Citation | None) -> Entry:
    when = _situation(lesson.when) if lesson.when else ()
    moved = citation.moved if citation else {}
    return Entry(lesson, Claim(lesson.text), when, frozenset(moved.get(path, path) for path in lesson.paths))


def _repeats(entries: Sequence[Entry]) -> dict[str, set[str]]:
    """For each lesson that has any, those with the same words, or with the same cure for the same error."""
    copies: defaultdict[tuple[Words, Words, frozenset[str]], set[str]] = defaultdict(set)
    for entry in entries:
        copies[entry.claim.words, entry.when, entry.paths].add(entry.lesson.id)
    repeats = {lesson: group for group in copies.values() if len(group) > 1 for lesson in group}
    cures = {entry.lesson.id: cure_of(entry.lesson) for entry in entries if entry.lesson.on_error}
    by_steps: defaultdict[Words, list[Lesson]] = defaultdict(list)
    for lesson in (entry.lesson for entry in entries if entry.lesson.on_error):
        alike = by_steps[cures[lesson.id].steps]
        for older in alike[:_CANDIDATES]:
            if same_error(older, lesson) and same_cure(cures[older.id], cures[lesson.id]):
                repeats[lesson.id] = repeats.get(lesson.id, set()) | {older.id}
                repeats[older.id] = repeats.get(older.id, set()) | {lesson.id}
        alike.append(lesson)
    return repeats


def _close_pairs(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Pairs in which one topic holds all the words of the other, by way of an inverted index."""
    holders: defaultdict[str, set[int]] = defaultdict(set)
    for number, entry in enumerate(entries):
        for word in entry.claim.topic:
            holders[word].add(number)
    pairs: set[tuple[int, int]] = set()
    for number, entry in enumerate(entries):
        postings = sorted(map(holders.__getitem__, entry.claim.topic), key=len)
        if len(postings) > 1 and 1 < len(postings[0]) <= _COMMON:
            others = sorted(postings[0].intersection(*postings[1:]) - {number})[:_CANDIDATES]
            pairs.update((min(number, other), max(number, other)) for other in others)
    return ((entries[older], entries[newer]) for older, newer in sorted(pairs))


def _same_case(one: Entry, other: Entry) -> bool:
    """Whether both could apply to one task. Opposite rules for different folders or situations are no conflict."""
    if one.when and other.when and one.when != other.when:
        return False
    return could_meet(one.paths, other.paths)


def could_meet(one: Collection[str], other: Collection[str]) -> bool:
    """Whether two lessons' paths may have a file in common."""
    mine, theirs = ([fixed_part(path) for path in each] for each in (one, other))
    return not (mine and theirs) or any(is_within(a, b) or is_within(b, a) for a in mine for b in theirs)
