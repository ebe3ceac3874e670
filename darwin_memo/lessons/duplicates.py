"""Finds the lessons that repeat, refine or contradict one another, and works out what a merge makes of duplicates.

Two lessons are duplicates if they have the same words, or give the same cure for the same error: they instruct alike,
and explain in their own words.
"""

import re
from collections import Counter, defaultdict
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
from darwin_memo.ledger.flags import are_both_kept
from darwin_memo.ledger.records import CHECKS, CUES, Citation, Lesson, has_check, has_cues
from darwin_memo.ledger.state import Account, State
from darwin_memo.lessons.draft import EVIDENCE_LIMIT, PATHS_LIMIT, PATTERNS_LIMIT
from darwin_memo.lessons.relation import NEGATIONS, OPPOSITES, Claim, Words, count_differences, meaningful_words, relate
from darwin_memo.search.terms import terms

# The most lessons that one lesson is compared with.
_MAX_CANDIDATES = 20
# The most older lessons that one lesson is reported to contradict.
_MAX_CONFLICTS = 3
# A word that more lessons than this hold does not lead to a candidate.
_MAX_LESSONS_PER_WORD = 2000
_FIELD_LIMITS = {"paths": PATHS_LIMIT, "evidence": EVIDENCE_LIMIT} | dict.fromkeys(CUES, PATTERNS_LIMIT)

_QUOTED = re.compile(r"```.*?```|`[^`]*`|\"[^\"\n]*\"", re.DOTALL)
# Stands in the prose for the quotation with this number.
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
_OBLIGATION = re.compile(
    r"\b(?:must|should|needs?|required|(?:has|have|is|are) to|only|unless|except|but|if|always|also|too|instead)\b",
    re.IGNORECASE,
)
_FILLER = frozenset(", with using via run use and file".split())
_SYNONYMS = dict.fromkeys(("regenerate", "regenerating", "rebuild", "refresh", "updating"), "update")
_SYNONYMS["remove"] = "delete"
_PLACEHOLDER = re.compile(r"<[\w-]+>|(?<=[ =])(?:\{[\w-]+\}|NAME|FILE|DIR|APP|MODULE|PACKAGE)(?!\S)")
_PARTICULAR = re.compile(r"(?<=\s)[A-Z]\w*|(?<!\S)-[\w-]+|\w*\d[\w.]*\w|\d")
# A warning must not be lost in a merge, nor be taken for its opposite.
_RISK = re.compile(r"\b(?:(?:un)?safe|harm|danger|risk|wipe|destr|delete|drop|overwrit|los[est]|irrevers|slow)")
# The share of their words that two `when`s must have in common.
_MIN_SITUATION_OVERLAP = 0.6

# Many lessons share one `when`.
_canonical_when = lru_cache(maxsize=4096)(meaningful_words)


def _index_opposite_stems() -> dict[str, tuple[str, int]]:
    stems = {}
    for word, side in OPPOSITES.items():
        if word.isalpha() and (word_stems := terms(word)):
            stems[word_stems[0]] = side
    return stems


_OPPOSITES_AND_STEMS = _index_opposite_stems() | OPPOSITES


class _Entry(NamedTuple):
    """A lesson, prepared for comparing. `paths` follow the renames that ticks have seen."""

    lesson: Lesson
    claim: Claim
    when: Words
    paths: frozenset[str]


class Family(Struct):
    """Lessons that are to become one. `survivor` is the `keeper` with all that it takes from the `duplicates`."""

    keeper: Lesson
    survivor: Lesson
    duplicates: list[Lesson] = []


class Cure(NamedTuple):
    """A lesson about an error, taken apart for comparing.

    `steps` are the words of its instructions, and `remarks` the clauses that explain. The next three fields describe
    the remarks and the `when`: their code, names and numbers, whether they hold a negation, and their words that have
    an opposite. `situation` holds the terms of the `when`, and `wording` the whole lesson.
    """

    steps: Words
    remarks: list[str]
    particulars: frozenset[str]
    denies: bool
    sides: frozenset[tuple[str, int]]
    situation: frozenset[str]
    wording: str


class Survey:
    """How the active lessons relate, worked out once for any number of ticks. Pairs are (older, newer)."""

    def __init__(self, lessons: Sequence[Lesson], state: State, cited: Mapping[str, Citation]) -> None:
        self._state = state
        oldest_first = sorted(lessons, key=lambda lesson: (state.accounts[lesson.id].created, lesson.seq, lesson.id))
        self._entries = {lesson.id: _entry(lesson, cited) for lesson in oldest_first}
        entries = list(self._entries.values())
        self._duplicates = _find_duplicates(entries)
        self._refinements: list[tuple[Lesson, Lesson]] = []
        self._conflicts: list[tuple[Lesson, Lesson]] = []
        conflict_counts: Counter[str] = Counter()
        for older, newer in _close_pairs(entries):
            if not _may_apply_together(older, newer):
                continue
            relation = relate(older.claim, newer.claim)
            if relation == "refinement" and older.paths == newer.paths and older.when == newer.when:
                self._refinements.append((older.lesson, newer.lesson))
            elif relation == "contradiction" and conflict_counts[newer.lesson.id] < _MAX_CONFLICTS:
                conflict_counts[newer.lesson.id] += 1
                self._conflicts.append((older.lesson, newer.lesson))

    def families(self, economy: Economy, empty: Collection[str]) -> list[Family]:
        """Each duplicate goes into the oldest that can take it, but never into one that is `empty` and about to go."""
        staying = [lesson_id for lesson_id in self._duplicates if self._stays(lesson_id, empty)]
        families: dict[str, Family] = {}
        for lesson_id in sorted(staying, key=self._precedence):
            entry = self._entries[lesson_id]
            lesson = replace(entry.lesson, paths=tuple(sorted(entry.paths)))
            for keeper_id in sorted(self._duplicates[lesson_id] & families.keys(), key=self._precedence):
                family = families[keeper_id]
                if survivor := _merged(family.survivor, lesson, self._state, economy):
                    family.survivor = survivor
                    family.duplicates.append(lesson)
                    break
            else:
                families[lesson_id] = Family(lesson, lesson)
        return [family for family in families.values() if family.duplicates]

    def refinements(self, going: Collection[str]) -> Iterator[tuple[Lesson, Lesson]]:
        """Pairs in which the newer lesson says all that the older does and more, unless a person kept both."""
        accounts = self._state.accounts
        for older, newer in self._refinements:
            both_stay = self._stays(older.id, going) and self._stays(newer.id, going)
            if both_stay and not are_both_kept(accounts[older.id], accounts[newer.id]):
                yield older, newer

    def conflicts(self, going: Collection[str]) -> list[tuple[str, str]]:
        pairs = []
        for older, newer in self._conflicts:
            if self._stays(older.id, going) and self._stays(newer.id, going):
                pairs.append((older.id, newer.id))
        return pairs

    def reconciled(self) -> Iterator[tuple[str, str]]:
        """Recorded contradictions that the lessons' wording no longer bears out."""
        for lesson_id, entry in self._entries.items():
            for other_id in self._state.accounts[lesson_id].conflicts:
                other = self._entries.get(other_id)
                if lesson_id < other_id and other and not _are_opposed(entry, other):
                    yield lesson_id, other_id

    def _stays(self, lesson_id: str, going: Collection[str]) -> bool:
        return lesson_id not in going and self._state.accounts[lesson_id].status == "active"

    def _precedence(self, lesson_id: str) -> tuple[bool, str, int, str]:
        """Sorts the older first, except that a person's wording of a cure outlives an agent's."""
        lesson = self._entries[lesson_id].lesson
        account = self._state.accounts[lesson_id]
        is_persons_cure = bool(lesson.on_error) and (account.vouched or account.pinned)
        return not is_persons_cure, account.created, lesson.seq, lesson_id


def contradicts(older: Lesson, newer: Lesson, cited: Mapping[str, Citation]) -> bool:
    return _are_opposed(_entry(older, cited), _entry(newer, cited))


def paths_may_overlap(paths: Collection[str], other_paths: Collection[str]) -> bool:
    """Whether two lessons' paths may have a file in common. A lesson without paths is about every file."""
    if not paths or not other_paths:
        return True
    prefixes = [fixed_part(path) for path in paths]
    other_prefixes = [fixed_part(path) for path in other_paths]
    return any(is_within(one, other) or is_within(other, one) for one, other in product(prefixes, other_prefixes))


def cure_of(lesson: Lesson) -> Cure:
    steps, remarks = _steps_and_remarks(lesson)
    when = lesson.when or ""
    words: set[str] = set()
    stems: set[str] = set()
    particulars: set[str] = set()
    for text in (when, *remarks):
        words.update(meaningful_words(text))
        stems.update(terms(text))
        particulars.update(_particulars(text))
    sides = {_OPPOSITES_AND_STEMS[word] for word in words | stems if word in _OPPOSITES_AND_STEMS}
    situation = " ".join(_SYNONYMS.get(word, word) for word in meaningful_words(when))
    return Cure(
        steps=steps,
        remarks=remarks,
        particulars=frozenset(particulars),
        denies=not NEGATIONS.isdisjoint(words),
        sides=frozenset(sides),
        situation=frozenset(terms(situation)),
        wording=_plain_code(f"{when} {lesson.text}"),
    )


def same_cure(one: Cure, other: Cure) -> bool:
    """Whether two lessons give the same steps, and neither explains anything that the other lacks or denies."""
    if not one.steps or one.steps != other.steps or one.denies != other.denies:
        return False
    if set(_RISK.findall(one.wording)) != set(_RISK.findall(other.wording)):
        return False
    if any((pair, 1 - side) in other.sides for pair, side in one.sides):
        return False
    if one.situation and other.situation:
        overlap = 2 * len(one.situation & other.situation) / (len(one.situation) + len(other.situation))
        if overlap < _MIN_SITUATION_OVERLAP:
            return False
    return _covers(one, other) and _covers(other, one) and not _is_correction(one.remarks, other.remarks)


# Finding the pairs.


def _entry(lesson: Lesson, cited: Mapping[str, Citation]) -> _Entry:
    when = _canonical_when(lesson.when) if lesson.when else ()
    paths = frozenset(lesson.paths)
    if citation := cited.get(lesson.id):
        paths = frozenset(citation.moved.get(path, path) for path in paths)
    return _Entry(lesson, Claim(lesson.text), when, paths)


def _find_duplicates(entries: Sequence[_Entry]) -> dict[str, set[str]]:
    """Maps each lesson that has duplicates to their ids. Its own id may be among them."""
    by_wording: defaultdict[tuple[Words, Words, frozenset[str]], set[str]] = defaultdict(set)
    for entry in entries:
        by_wording[entry.claim.words, entry.when, entry.paths].add(entry.lesson.id)
    duplicates: dict[str, set[str]] = {}
    for group in by_wording.values():
        if len(group) > 1:
            duplicates.update(dict.fromkeys(group, group))
    for older_id, newer_id in _pairs_with_same_cure(entries):
        # The members of a group share one set, which must not be changed in place.
        duplicates[newer_id] = duplicates.get(newer_id, set()) | {older_id}
        duplicates[older_id] = duplicates.get(older_id, set()) | {newer_id}
    return duplicates


def _pairs_with_same_cure(entries: Sequence[_Entry]) -> Iterator[tuple[str, str]]:
    by_steps: defaultdict[Words, list[tuple[Lesson, Cure]]] = defaultdict(list)
    for entry in entries:
        lesson = entry.lesson
        if not lesson.on_error:
            continue
        cure = cure_of(lesson)
        for older, older_cure in by_steps[cure.steps][:_MAX_CANDIDATES]:
            if _same_error(older, lesson) and same_cure(older_cure, cure):
                yield older.id, lesson.id
        by_steps[cure.steps].append((lesson, cure))


def _close_pairs(entries: Sequence[_Entry]) -> Iterator[tuple[_Entry, _Entry]]:
    """Pairs in which one topic holds all the words of the other, by way of an inverted index."""
    positions_by_word: defaultdict[str, set[int]] = defaultdict(set)
    for position, entry in enumerate(entries):
        for word in entry.claim.topic:
            positions_by_word[word].add(position)
    pairs: set[tuple[int, int]] = set()
    for position, entry in enumerate(entries):
        postings = [positions_by_word[word] for word in entry.claim.topic]
        postings.sort(key=len)
        if len(postings) > 1 and 1 < len(postings[0]) <= _MAX_LESSONS_PER_WORD:
            others = set.intersection(*postings) - {position}
            for other in sorted(others)[:_MAX_CANDIDATES]:
                pairs.add((min(position, other), max(position, other)))
    for older, newer in sorted(pairs):
        yield entries[older], entries[newer]


def _are_opposed(one: _Entry, other: _Entry) -> bool:
    return _may_apply_together(one, other) and relate(one.claim, other.claim) == "contradiction"


def _may_apply_together(one: _Entry, other: _Entry) -> bool:
    """Whether both could apply to one task. Opposite rules for different folders or situations are no conflict."""
    if one.when and other.when and one.when != other.when:
        return False
    return paths_may_overlap(one.paths, other.paths)


# Merging two duplicates.


def _merged(keeper: Lesson, duplicate: Lesson, state: State, economy: Economy) -> Lesson | None:
    """The keeper with the paths, cues, checks and evidence of both. None if the two must stay apart."""
    keeper_account = state.accounts[keeper.id]
    duplicate_account = state.accounts[duplicate.id]
    if _person_keeps_apart(keeper_account, duplicate_account) or not _can_stand_in(keeper, duplicate, economy):
        return None
    extended = _extended_fields(keeper, duplicate)
    if any(len(items) > _FIELD_LIMITS[field] for field, items in extended.items()):
        return None
    # A pin, a contradiction and a person's choice between two lessons each hold for one version.
    if extended and (keeper_account.pinned or keeper_account.conflicts or keeper_account.apart):
        return None
    merged = replace(keeper, **extended)
    if not _keeps_checks(merged, keeper) or not _keeps_checks(merged, duplicate):
        return None
    if has_check(duplicate) and duplicate_account.makes_findings and not keeper_account.makes_findings:
        return None
    gains_check = not extended.keys().isdisjoint(CHECKS)
    if gains_check and _approval(keeper_account) != _approval(duplicate_account):
        return None
    return merged


def _person_keeps_apart(keeper: Account, duplicate: Account) -> bool:
    was_parted = keeper.kept_apart and duplicate.created <= keeper.changed
    return duplicate.pinned or duplicate.kept_apart or was_parted or are_both_kept(keeper, duplicate)


def _can_stand_in(keeper: Lesson, duplicate: Lesson, economy: Economy) -> bool:
    """Whether the keeper lasts as long as the duplicate, has its unknown fields, and is cued by the same things."""
    # A decision must not become a passing event.
    if (economy.lifetime(keeper.kind) or inf) < (economy.lifetime(duplicate.kind) or inf):
        return False
    if not (duplicate.unknown or {}).items() <= (keeper.unknown or {}).items():
        return False
    return has_cues(keeper, duplicate) or _same_error(keeper, duplicate)


def _extended_fields(keeper: Lesson, duplicate: Lesson) -> dict[str, Any]:
    """The keeper's fields to which the duplicate adds something, with what it adds."""
    extended = {}
    for field in _FIELD_LIMITS:
        own = getattr(keeper, field) or ()
        new = [item for item in getattr(duplicate, field) or () if item not in own]
        if new:
            extended[field] = (*own, *new)
    return extended


def _keeps_checks(merged: Lesson, lesson: Lesson) -> bool:
    """Whether a lesson's checks and code cues would find in the merged lesson what they find now."""
    must_stay = []
    if has_check(lesson) or lesson.on_code:
        must_stay.append("paths")
    # Any one of an obligation's patterns meets it, and `on_code` says when it holds: more would change it.
    if lesson.needs:
        must_stay += ["needs", "on_code"]
    if lesson.needs_run:
        must_stay += ["needs_run", "on_code"]
    return all(set(getattr(merged, field) or ()) == set(getattr(lesson, field) or ()) for field in must_stay)


def _approval(account: Account) -> tuple[bool, bool]:
    return account.vouched, account.makes_findings


# Comparing cures.


def _same_error(one: Lesson, other: Lesson) -> bool:
    """Whether they share an error cue, or one's cue matches the words of the other's."""
    for first, second in product(one.on_error or (), other.on_error or ()):
        if first == second or _matches(first, second.replace("\\", "")) or _matches(second, first.replace("\\", "")):
            return True
    return False


def _matches(pattern: str, text: str) -> bool:
    return next(matching_lines(pattern, text.encode()), None) is not None


def _steps_and_remarks(lesson: Lesson) -> tuple[Words, list[str]]:
    """Splits a lesson's text into the words of its instructions and the clauses that explain."""
    quotations: list[str] = []

    def mark(quotation: re.Match[str]) -> str:
        quotations.append(_plain_code(quotation[0]))
        return f"⟦{len(quotations) - 1}⟧"

    def unmark(prose: str) -> str:
        return _MARK.sub(lambda match: f"`{quotations[int(match[1])]}`", prose)

    prose = _QUOTED.sub(mark, lesson.text.replace("⟦", "["))
    steps: list[str] = []
    remarks = []
    for clause in _CLAUSE_END.split(prose):
        if not clause:
            continue
        # A condition that only names the error adds nothing to the cue.
        condition = _CONDITION.match(clause)
        if condition and any(_matches(cue, unmark(condition[0])) for cue in lesson.on_error or ()):
            clause = clause[condition.end() :]
        # Only a plain statement of fact is a remark. Whatever is in doubt counts as an instruction.
        if _STATEMENT.match(clause) and not _OBLIGATION.search(clause):
            remarks.append(unmark(clause))
        else:
            steps += _step_words(clause, quotations)
    return tuple(steps), remarks


def _step_words(clause: str, quotations: list[str]) -> Iterator[str]:
    for pattern, wording in _REWORDINGS:
        clause = re.sub(pattern, wording, clause, flags=re.IGNORECASE)
    for word in meaningful_words(clause):
        if _MARK.search(word):
            yield _MARK.sub(lambda match: quotations[int(match[1])], word)
            continue
        if word.isalpha() and word.islower() and len(word) > 3:
            word = word.removesuffix("s")
        if word not in _FILLER:
            yield _SYNONYMS.get(word, word)


def _plain_code(code: str) -> str:
    """Code with one spelling for a placeholder, and for a program that Python can also run as a module."""
    command = re.sub(r"\bpython3? -m ", "", code.strip('`"'))
    return _PLACEHOLDER.sub("<>", command)


def _particulars(remark: str) -> list[str]:
    """The code, names, options and numbers in a remark."""
    quoted = [_plain_code(quotation) for quotation in _QUOTED.findall(remark)]
    return quoted + _PARTICULAR.findall(_QUOTED.sub("", remark))


def _covers(cure: Cure, other: Cure) -> bool:
    """Whether a cure has the other's particulars, and most words of each of its remarks that is more than a reason."""
    for name in other.particulars:
        if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", cure.wording):
            return False
    own_terms = set(terms(cure.wording))
    for remark in other.remarks:
        remark_terms = set(terms(remark))
        has_most = 2 * len(remark_terms & own_terms) > len(remark_terms)
        if not has_most and not remark.startswith(("because", "since")):
            return False
    return True


def _is_correction(remarks: list[str], other_remarks: list[str]) -> bool:
    """Whether they are the same but for a word or two. That is how a lesson is corrected, not how it is found anew."""
    words = meaningful_words(" ".join(remarks))
    other_words = meaningful_words(" ".join(other_remarks))
    return len(words) == len(other_words) and count_differences(words, other_words) in (1, 2)
