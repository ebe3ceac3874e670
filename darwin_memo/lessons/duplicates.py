"""Finds the lessons that repeat, refine or contradict one another."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from math import inf
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.globs import fixed_part, is_within
from darwin_memo.base.patterns import matching_lines
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.flags import resolved
from darwin_memo.ledger.records import CHECKS, CUES, Citation, Lesson, has_check, has_cues
from darwin_memo.ledger.state import Account, State
from darwin_memo.lessons.draft import EVIDENCE_LIMIT, PATHS_LIMIT, PATTERNS_LIMIT
from darwin_memo.lessons.relation import NEGATIONS, POLES, Claim, Words, canonical, relate
from darwin_memo.search.terms import terms

# JOINED cures:
# Whether two lessons give the same cure for the same error: they instruct alike, and explain in their own words.

_QUOTED = re.compile(r"```.*?```|`[^`]*`|\"[^\"\n]*\"", re.DOTALL)
# A quotation's place in the prose, by its number.
_MARK = re.compile(r"⟦(\d+)⟧")
_CLAUSE_END = re.compile(r"[.!;:](?:\s+|$)|\n|,? (?=because )|, (?=since |so |and )")
_CONDITION = re.compile(r"(?:if|when|on) [^,]+, ", re.IGNORECASE)
# Ways to say one thing, each with the way in which it is compared.
_REWORDINGS = (
    (r"^(?:run|use) (⟦\d+⟧) to (.+)", r"\2 with \1"),
    (r"^to ([^,]+), (?:run|use) (⟦\d+⟧)$", r"\1 with \2"),
    (r"\b(?:instead of|rather than)\b", "not"),
    (r"\bby running\b", "with"),
    (r"^you (?:need|have) to ", ""),
)
_STATEMENT = re.compile(
    r"(?:(?:so|and) )?(?:(?:the|an?|this|that|these|it|its|they|their|there|each|every|because|since)\b"
    r"|⟦\d+⟧ \w+s\b|\S+ (?:itself )?(?:is|are|has|\w+s (?:it|them|the|this))\b)",
    re.IGNORECASE,
)
# With one of these, a statement obliges, or limits what is to be done.
_BINDING = re.compile(
    r"\b(?:must|should|needs?|required|(?:has|have|is|are) to|only|unless|except|but|if|always|also|too|instead)\b",
    re.IGNORECASE,
)
_FILLER = frozenset(", with using via run use and file".split())
_SYNONYMS = dict.fromkeys(("regenerate", "regenerating", "rebuild", "refresh", "updating"), "update")
_SYNONYMS["remove"] = "delete"
_SIDES = {stem: side for word, side in POLES.items() for stem in terms(word)[:1] if word.isalpha()} | POLES
_PLACEHOLDER = re.compile(r"<[\w-]+>|(?<=[ =])(?:\{[\w-]+\}|NAME|FILE|DIR|APP|MODULE|PACKAGE)(?!\S)")
_PARTICULAR = re.compile(r"(?<=\s)[A-Z]\w*|(?<!\S)-[\w-]+|\w*\d[\w.]*\w|\d")
# A warning must not be lost in a merge, nor be taken for its opposite.
_RISK = re.compile(r"\b(?:(?:un)?safe|harm|danger|risk|wipe|destr|delete|drop|overwrit|los[est]|irrevers|slow)")
_SAME_SITUATION = 0.6


class Cure(NamedTuple):
    """`steps` are the words of the instructions, and `remarks` the clauses that explain.

    `particulars` are the code, names and numbers of the remarks and the `when`, and `sides` their words that have an
    opposite.
    """

    steps: Words
    remarks: list[str]
    particulars: frozenset[str]
    denies: bool
    sides: frozenset[tuple[str, int]]
    situation: frozenset[str]
    wording: str


def cure_of(lesson: Lesson) -> Cure:
    quotations: list[str] = []

    def set_aside(quotation: re.Match[str]) -> str:
        quotations.append(_plain_code(quotation[0]))
        return f"⟦{len(quotations) - 1}⟧"

    def put_back(prose: str) -> str:
        return _MARK.sub(lambda mark: f"`{quotations[int(mark[1])]}`", prose)

    text = lesson.text.replace("⟦", "[")
    steps: list[str] = []
    remarks: list[str] = []
    for clause in filter(None, _CLAUSE_END.split(_QUOTED.sub(set_aside, text))):
        condition = _CONDITION.match(clause)
        if condition and _is_cued(lesson, put_back(condition[0])):
            clause = clause[condition.end() :]
        if _explains(clause):
            remarks.append(put_back(clause))
        else:
            steps += _step_words(clause, quotations)
    asides = [lesson.when or "", *remarks]
    remarked = {word for aside in asides for word in canonical(aside)}
    return Cure(
        steps=tuple(steps),
        particulars=frozenset(particular for aside in asides for particular in _particulars(aside)),
        remarks=remarks,
        denies=not NEGATIONS.isdisjoint(remarked),
        sides=frozenset(_SIDES[word] for word in remarked.union(*map(terms, asides)) if word in _SIDES),
        situation=frozenset(terms(" ".join(_SYNONYMS.get(word, word) for word in canonical(lesson.when or "")))),
        wording=_plain_code(f"{lesson.when or ''} {lesson.text}"),
    )


def same_cure(one: Cure, other: Cure) -> bool:
    if not one.steps or one.steps != other.steps or one.denies != other.denies:
        return False
    if set(_RISK.findall(one.wording)) != set(_RISK.findall(other.wording)):
        return False
    if any((pair, 1 - side) in other.sides for pair, side in one.sides):
        return False
    if one.situation and other.situation:
        shared = 2 * len(one.situation & other.situation) / (len(one.situation) + len(other.situation))
        if shared < _SAME_SITUATION:
            return False
    return _bears_out(one, other) and _bears_out(other, one) and not _is_amended(one.remarks, other.remarks)


def same_error(one: Lesson, other: Lesson) -> bool:
    """Whether they share an error cue, or one's cue matches the words of the other's."""
    for mine, theirs in product(one.on_error or (), other.on_error or ()):
        if mine == theirs or _matches(mine, theirs.replace("\\", "")) or _matches(theirs, mine.replace("\\", "")):
            return True
    return False


def _is_cued(lesson: Lesson, text: str) -> bool:
    return any(_matches(pattern, text) for pattern in lesson.on_error or ())


def _matches(pattern: str, text: str) -> bool:
    return next(matching_lines(pattern, text.encode()), None) is not None


def _explains(clause: str) -> bool:
    """Whether it plainly states a fact. Whatever is in doubt counts as an instruction."""
    return bool(_STATEMENT.match(clause)) and not _BINDING.search(clause)


def _step_words(clause: str, quotations: list[str]) -> Iterator[str]:
    for pattern, wording in _REWORDINGS:
        clause = re.sub(pattern, wording, clause, flags=re.IGNORECASE)
    for word in canonical(clause):
        if _MARK.search(word):
            yield _MARK.sub(lambda mark: quotations[int(mark[1])], word)
            continue
        if word.isalpha() and word.islower() and len(word) > 3:
            word = word.removesuffix("s")
        if word not in _FILLER:
            yield _SYNONYMS.get(word, word)


def _plain_code(code: str) -> str:
    """With one spelling for a placeholder, and for a program that Python can also run as a module."""
    return _PLACEHOLDER.sub("<>", re.sub(r"\bpython3? -m ", "", code.strip('`"')))


def _particulars(remark: str) -> list[str]:
    quoted = [_plain_code(quotation) for quotation in _QUOTED.findall(remark)]
    return quoted + _PARTICULAR.findall(_QUOTED.sub("", remark))


def _bears_out(cure: Cure, other: Cure) -> bool:
    """Whether it has the other's particulars, and says most of each of its remarks that is more than a reason."""
    if not all(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", cure.wording) for name in other.particulars):
        return False
    said = set(terms(cure.wording))
    for remark in other.remarks:
        words = set(terms(remark))
        if not remark.startswith(("because", "since")) and 2 * len(words & said) <= len(words):
            return False
    return True


def _is_amended(remarks: list[str], others: list[str]) -> bool:
    """Whether they are the same but for a word or two. That is how a lesson is corrected, not how it is found anew."""
    mine, theirs = canonical(" ".join(remarks)), canonical(" ".join(others))
    return len(mine) == len(theirs) and sum(a != b for a, b in zip(mine, theirs, strict=True)) in (1, 2)


# JOINED joining:
# What a lesson takes over from its duplicate, and when it may not.

_LIMITS = {"paths": PATHS_LIMIT, "evidence": EVIDENCE_LIMIT} | dict.fromkeys(CUES, PATTERNS_LIMIT)


def joined(keeper: Lesson, duplicate: Lesson, state: State, economy: Economy) -> Lesson | None:
    """The keeper with the paths, cues, checks and evidence of both. None if the two must stay apart."""
    ours, theirs = state.accounts[keeper.id], state.accounts[duplicate.id]
    was_parted = ours.kept_apart and theirs.created <= ours.changed
    if theirs.pinned or theirs.kept_apart or was_parted or resolved(ours, theirs):
        return None
    # A decision must not become a passing event.
    if (economy.lifetime(keeper.kind) or inf) < (economy.lifetime(duplicate.kind) or inf):
        return None
    if not (duplicate.unknown or {}).items() <= (keeper.unknown or {}).items():
        return None
    if not has_cues(keeper, duplicate) and not same_error(keeper, duplicate):
        return None
    gains: dict[str, Any] = {}
    for field, limit in _LIMITS.items():
        own = getattr(keeper, field) or ()
        if new := [item for item in getattr(duplicate, field) or () if item not in own]:
            if len(own) + len(new) > limit:
                return None
            gains[field] = (*own, *new)
    # A pin, a contradiction and a person's choice between two lessons each hold for one version.
    if gains and (ours.pinned or ours.conflicts or ours.apart):
        return None
    both = replace(keeper, **gains)
    if _keeps_checks(both, ours, keeper, ours) and _keeps_checks(both, ours, duplicate, theirs):
        gains_check = not gains.keys().isdisjoint(CHECKS)
        return None if gains_check and _approval(ours) != _approval(theirs) else both
    return None


def _keeps_checks(both: Lesson, survivor: Account, lesson: Lesson, account: Account) -> bool:
    """Whether a lesson's checks and code cues would find in the survivor what they find now."""
    if (has_check(lesson) or lesson.on_code) and set(both.paths) != set(lesson.paths):
        return False
    if lesson.needs or lesson.needs_run:
        # Any one of an obligation's patterns meets it, and `on_code` says when it holds: more would change it.
        changed = {cue for cue in CUES if set(getattr(both, cue) or ()) != set(getattr(lesson, cue) or ())}
        if "on_code" in changed or any(getattr(lesson, cue) for cue in changed & {"needs", "needs_run"}):
            return False
    return survivor.makes_findings or not (has_check(lesson) and account.makes_findings)


def _approval(account: Account) -> tuple[bool, bool]:
    return account.vouched, account.makes_findings


# JOINED consolidation:
# Finds the lessons that repeat, refine or contradict one another.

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
