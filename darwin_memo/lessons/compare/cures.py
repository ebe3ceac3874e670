"""Whether two lessons give the same cure for the same error: they instruct alike, and explain in their own words."""

import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from darwin_memo.base.patterns import matching_lines
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.compare.phrasing import Words, canonical
from darwin_memo.lessons.compare.relation import NEGATIONS, POLES
from darwin_memo.search.terms import terms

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
