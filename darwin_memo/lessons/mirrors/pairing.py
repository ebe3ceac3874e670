"""Tells which rule of today's files each imported lesson has become."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import dropwhile
from typing import NamedTuple

from darwin_memo.ledger.wording import plain, same_capitals, twin_key
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.importers.wording import words
from darwin_memo.lessons.lineage import Lineage
from darwin_memo.lessons.mirrors.sources import Rule

# The share of their words that two wordings of one rule have in common: under one heading, and anywhere.
_NEARBY, _ANYWHERE = 0.5, 0.6
# Or one has nearly all of the other, in runs of words.
_WITHIN, _FEW_WORDS = 0.8, 4
_CANDIDATES, _COMMON = 8, 200


class Pairing(NamedTuple):
    pairs: list[tuple[Lineage, Rule]]
    orphans: list[Lineage]
    new: list[Rule]


class Likeness(NamedTuple):
    """`share` is of both texts' words. The others are the parts of each that the other has."""

    share: float
    of_old: float
    of_new: float

    @property
    def nested(self) -> bool:
        return max(self.of_old, self.of_new) >= _WITHIN

    @property
    def same_rule(self) -> bool:
        return self.nested or self.share >= _ANYWHERE


class Twins:
    """The drafts seen so far. One without a `when` repeats any with its text and paths."""

    def __init__(self) -> None:
        self._seen: dict[str, list[Draft]] = {}

    def has(self, draft: Draft) -> bool:
        twins = self._seen.get(twin_key(draft.text, draft.paths), [])[-100:]
        taken = {plain(twin.when) for twin in twins if same_capitals(twin.text, draft.text)}
        return plain(draft.when) in taken or bool(taken and not draft.when)

    def admit(self, draft: Draft) -> bool:
        """Whether it is news."""
        if is_new := not self.has(draft):
            self._seen.setdefault(twin_key(draft.text, draft.paths), []).append(draft)
        return is_new


def pair(lessons: Sequence[Lineage], rules: Sequence[Rule]) -> Pairing:
    """First what is as it was, then the same words in another place, then what was reworded."""
    pairs: dict[str, tuple[Lineage, Rule]] = {}
    taken = Twins()

    def take(candidates: Iterable[tuple[Lineage, Rule]], shared: bool = False) -> None:
        for lesson, rule in candidates:
            if lesson.head.id not in pairs and (taken.admit(rule.draft) or shared):
                pairs[lesson.head.id] = lesson, rule

    alike: defaultdict[str, list[Rule]] = defaultdict(list)
    for rule in rules:
        alike[rule.mirror.text].append(rule)
    same = [(lesson, rule) for lesson in lessons for rule in alike[lesson.mirror.text]]
    take(((lesson, rule) for lesson, rule in same if not lesson.away and not any(moves(lesson, rule))), shared=True)
    take(sorted(same, key=lambda each: (each[0].away, moves(*each))))
    left = [each for each in lessons if each.head.id not in pairs and not each.away]
    free = [rule for rule in rules if not taken.has(rule.draft)]
    take(_reworded(left, free, lead_ins([each.as_written.text for each in lessons], rules) if left and free else set()))
    orphans = [each for each in lessons if each.head.id not in pairs]
    return Pairing(list(pairs.values()), orphans, [rule for rule in free if taken.admit(rule.draft)])


def moves(lesson: Lineage, rule: Rule) -> tuple[bool, bool, bool]:
    old, new = lesson.mirror, rule.mirror
    return lesson.file != rule.file, old.paths != new.paths, old.when != new.when


def _reworded(lessons: Sequence[Lineage], rules: Sequence[Rule], ignored: set[str]) -> list[tuple[Lineage, Rule]]:
    """Likeliest first. Of several rules that were joined into one, the one that a person has worked on lives on."""
    ranked = []
    for old, new, like in close([each.as_written.text for each in lessons], rules, ignored):
        lesson, rule = lessons[old], rules[new]
        moved = moves(lesson, rule)
        if like.same_rule or (like.share >= _NEARBY and not any(moved)):
            cared_for = like.nested and (lesson.account.pinned or lesson.head != lesson.base)
            ranked.append((not cared_for, -round(like.share, 2), moved, old, new))
    return [(lessons[old], rules[new]) for *_, old, new in sorted(ranked)]


def lead_ins(texts: Sequence[str], rules: Sequence[Rule]) -> set[str]:
    """The lines that open several rules, and would make all the items of a list look alike."""
    found: set[str] = set()
    for side in (texts, [rule.draft.text for rule in rules]):
        openings = Counter(line for text in set(side) for line in set(text.split("\n")[:-1]))
        found |= {line for line, times in openings.items() if times > 1}
    return found


def close(texts: Sequence[str], rules: Sequence[Rule], ignored: set[str]) -> Iterator[tuple[int, int, Likeness]]:
    """Each text, by its number, with the few rules that share most words with it."""
    own = [_own_words(rule.draft.text, ignored) for rule in rules]
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for number, each in enumerate(own):
        for word in set(each):
            holders[word].append(number)
    for old, before in enumerate(_own_words(text, ignored) for text in texts):
        shared: defaultdict[int, float] = defaultdict(float)
        for held in (holders[word] for word in sorted(set(before)) if len(holders[word]) <= _COMMON):
            for number in held:
                shared[number] += 1 / len(held)
        for new in sorted(shared, key=lambda number: -shared[number])[: max(_CANDIDATES, len(before) // 4)]:
            yield old, new, _likeness(before, own[new])


def _own_words(text: str, ignored: set[str]) -> list[str]:
    *above, last = text.split("\n")
    return words("\n".join([*(line for line in above if line not in ignored), last]))


def without_lead_in(text: str, shared: set[str]) -> str:
    """What tells a rule from its neighbours, for a list that shows only how each begins."""
    *above, last = text.split("\n")
    own = dropwhile(lambda line: line in shared and not line.startswith(("```", "- ", "* ", "1. ")), above)
    return "\n".join([*own, last]).removeprefix("- ")


def _likeness(old: list[str], new: list[str]) -> Likeness:
    runs = [block.size for block in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()]
    in_runs = sum(size for size in runs if size > 1)
    parts = (in_runs / max(len(each), _FEW_WORDS) for each in (old, new))
    return Likeness(2 * sum(runs) / (len(old) + len(new)), *parts)
