"""Tells from their words whether two lessons say the same, say the opposite, or one says more than the other.

A text is first reduced to the words that carry its meaning. Every such rule must keep the meaning, whatever the text.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from darwin_memo.ledger.wording import EMPHATIC

Words = tuple[str, ...]
Relation = Literal["duplicate", "refinement", "contradiction", "coexist"]

_STOP = "."
_QUOTATION = re.compile(r"(```.*?```|`[^`]*`|\"[^\"\n]*\")", re.DOTALL)
_HAN = "\u3041-\u30ff\u3400-\u9fff"
# Symbols stay with their word, so that `-r`, `<=` and `1,000` are whole.
_WORD = re.compile(rf"[{_HAN}]|[^\s{_HAN}]*[^\s{_HAN},.;:!]|[,;:]|[.!]+")
_LEAD_IN = re.compile(
    r"(?:(?:note|important|tip|remember):|please|(?:remember|make sure|be sure) to|you must|always)\s+", re.IGNORECASE
)
_WORD_IN_CAPITALS = re.compile(r"(?<!\S)[A-Z']+(?=[,.;:!]*(?:\s|$))")
_SPELLINGS = {
    "can't": ("can", "not"),
    "cannot": ("can", "not"),
    "won't": ("will", "not"),
    "it's": ("it", "is"),
    "directory": ("folder",),
    "directories": ("folders",),
    "requires": ("needs",),
    "e-mail": ("email",),
}
_ARTICLES = frozenset(("a", "an", "the"))
# "Few" is not "a few", and "the most" is not "most".
_NEEDS_ARTICLE = frozenset("few little most least number last next first same other only and or is to in".split())
_CLAUSE_OPENERS = frozenset("if when whenever before after because unless until while once in during to by".split())
_ATTACHING_WORDS = (_CLAUSE_OPENERS - {"in", "to", "by"}) | {"only", "and", "or"}

NEGATIONS = frozenset("not never no avoid without nicht kein keine pas nunca 不".split())
_HELPER_WORDS = frozenset("do does always must should may can will is are with longer ever eine ein ne , ; : .".split())
_LIMITING_WORDS = frozenset("if when unless except until only but some".split())
_ORDERING_WORDS = frozenset("before after then over than from not instead overrides first".split())
_OPPOSITE_PAIRS = """
    before/after enable/disable enabled/disabled on/off true/false safe/unsafe allow/deny allow/forbid allowed/forbidden
    include/exclude inclusive/exclusive ascending/descending min/max minimum/maximum least/most first/last up/down
    increase/decrease above/below sync/async synchronous/asynchronous required/optional public/private tabs/spaces
    mutable/immutable possible/impossible lowercase/uppercase absolute/relative accept/reject accepts/rejects
    oldest/newest case-sensitive/case-insensitive supported/unsupported valid/invalid 有/無 antes/después vor/nach
"""
_SETS_VALUE = frozenset("to is are at under over after every within returns of = most least use uses".split())
_UNITS = frozenset(
    """ms s sec second seconds min minute minutes h hour hours day days week weeks month months year years
    b kb mb gb tb kib mib gib bytes kb/s mb/s gb/s px %""".split()
)
_NUMBER = re.compile(r"\d[\d.,_]*(\D{0,7})")
# Stands for a value in a topic. No word can equal it.
_VALUE = "\n"


def _index_opposites() -> dict[str, tuple[str, int]]:
    opposites = {}
    for pair in _OPPOSITE_PAIRS.split():
        first, second = pair.split("/")
        opposites[first] = (first, 0)
        opposites[second] = (first, 1)
    return opposites


# Maps a word that has an opposite to the first word of its pair, and to its side of the pair: 0 or 1.
OPPOSITES = _index_opposites()


class Claim:
    """A lesson's text, taken apart for comparing.

    `topic` is its `words` without negations, and with one stand-in for both sides of a pair of opposites and one for
    all values: lessons that share it are worth comparing. `sides` and `values` hold what was there, and `denials` the
    place in `topic` of each negation.
    """

    __slots__ = ("denials", "sides", "topic", "values", "words")

    def __init__(self, text: str) -> None:
        self.words = meaningful_words(text)
        self.values: list[str] = []
        self.sides: list[int] = []
        self.denials: list[int] = []
        topic: list[str] = []
        for index, word in enumerate(self.words):
            if word in NEGATIONS:
                self.denials.append(len(topic))
            elif topic and topic[-1] == _VALUE and word.lower() in _UNITS:
                self.values[-1] += word
            elif word[:1].isdigit() and _is_value(self.words, index):
                topic.append(_VALUE)
                self.values.append(word)
            elif word in OPPOSITES:
                pair, side = OPPOSITES[word]
                topic.append(pair)
                self.sides.append(side)
            elif word not in _HELPER_WORDS:
                seems_plural = word.endswith("s") and word.isalpha() and len(word) > 3
                topic.append(word[:-1] if seems_plural else word)
        self.topic = tuple(topic)


def relate(older: Claim, newer: Claim) -> Relation:
    if older.words == newer.words:
        return "duplicate"
    if _contradicts(older, newer) or _contradicts(newer, older):
        return "contradiction"
    if _refines(older, newer):
        return "refinement"
    return "coexist"


def meaningful_words(text: str) -> Words:
    """The words that carry a text's meaning. Two lessons with the same result say the same."""
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("。", ". ").replace("、", ", ").strip()
    # Lines and their indentation can carry meaning, as in a list or a snippet.
    if "\n  " in text or "\n\t" in text:
        return tuple(text.splitlines())
    if lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    is_shouted = text.isupper() and text.count(" ") > 2
    words: list[str] = []
    for number, piece in enumerate(_QUOTATION.split(text)):
        is_quotation = number % 2 == 1
        if not is_quotation:
            ends_text = text.endswith(piece)
            if is_shouted:
                piece = _WORD_IN_CAPITALS.sub(lambda word: word[0].lower(), piece)
            _append_prose(words, piece, ends_text)
        elif re.fullmatch(r"`[^`\"']*`", piece):
            words += piece[1:-1].split()
        else:
            words.append(piece)
    if words and words[-1] == _STOP and not text.endswith(("`", " .")):
        words.pop()
    return _without_optional_commas(_with_main_clause_first(words))


def _append_prose(words: list[str], prose: str, ends_text: bool) -> None:
    """Appends the words of unquoted text, in one spelling each and without needless articles."""
    tokens = _WORD.findall(prose)
    after_last = _STOP if ends_text else "code"
    for word, following in zip(tokens, [*tokens[1:], after_last], strict=False):
        opens_sentence = not words or words[-1] == _STOP
        if not word.islower() and _has_needless_capitals(word, opens_sentence):
            word = word.lower()
        if word in _ARTICLES and following not in _NEEDS_ARTICLE and following[0] not in ".,;:!":
            continue
        if word in _SPELLINGS:
            words += _SPELLINGS[word]
        elif word.endswith("n't"):
            words += (word[:-3], "not")
        elif word == "never" and (opens_sentence or words[-1] == ","):
            words += ("do", "not")
        elif word == "!":
            words.append(_STOP)
        else:
            words.append(word)


def _has_needless_capitals(word: str, opens_sentence: bool) -> bool:
    """Whether they only stress a word or begin a sentence, and do not make it a name."""
    lower = word.lower()
    if lower in EMPHATIC:
        return True
    return opens_sentence and word[1:] == lower[1:] and word.replace("'", "").isalpha()


def _with_main_clause_first(words: list[str]) -> list[str]:
    """Turns "After X, do Y" into "do Y after X", if there is no other condition that the clause could attach to."""
    if not words or words[0] not in _CLAUSE_OPENERS:
        return words
    if words.count(",") != 1 or not {_STOP, ";", ":"}.isdisjoint(words):
        return words
    comma = words.index(",")
    main_clause = words[comma + 1 :]
    if _ATTACHING_WORDS.intersection(main_clause):
        return words
    return main_clause + words[:comma]


def _without_optional_commas(words: list[str]) -> Words:
    """A comma before a conjunction is a matter of style. Elsewhere it may not be: "if not, retry"."""
    remaining: list[str] = []
    for word in words:
        if word in ("and", "or", "but", "so") and remaining and remaining[-1] == ",":
            remaining.pop()
        remaining.append(word)
    return tuple(remaining)


def _is_value(words: Words, index: int) -> bool:
    """Whether a word is a number that is set ("to 20", "30 s"), unlike one that names ("HTTP 404", "port 8080")."""
    number = _NUMBER.fullmatch(words[index])
    if not number:
        return False
    if suffix := number[1]:
        return suffix.lower() in _UNITS
    if index + 1 < len(words) and words[index + 1].lower() in _UNITS:
        return True
    return index > 0 and words[index - 1] in _SETS_VALUE


def _contradicts(one: Claim, other: Claim) -> bool:
    """`other` may say more than `one`, as long as it does not narrow the case."""
    size = len(one.topic)
    if size < 2 or "some" in one.words:
        return False
    if other.topic[:size] == one.topic and _LIMITING_WORDS.isdisjoint(other.topic[size:]):
        return _disagrees_on_topic(one, other)
    return _reverses_order(one, other)


def _disagrees_on_topic(one: Claim, other: Claim) -> bool:
    """Whether one says the opposite about the same values, or the same with a single value changed."""
    other_denials = [place for place in other.denials if place < len(one.topic)]
    reversals = len(one.denials) + len(other_denials) + count_differences(one.sides, other.sides)
    changed_values = count_differences(one.values, other.values)
    if reversals % 2 == 1:
        return changed_values == 0
    return changed_values == 1 and not other_denials


def count_differences(one: Sequence[object], other: Sequence[object]) -> int:
    """At how many positions two sequences differ, as far as the shorter one goes."""
    return sum(left != right for left, right in zip(one, other, strict=False))


def _reverses_order(one: Claim, other: Claim) -> bool:
    """Whether they have the same words, and some have crossed a word such as "before" in each direction."""
    if sorted(one.words) != sorted(other.words) or not {_STOP, "and", "or"}.isdisjoint(one.words):
        return False
    ordering_words = [word for word in one.words if word in _ORDERING_WORDS]
    if not ordering_words:
        return False
    pivot = ordering_words[0]
    if pivot == "from" and "to" in one.words:
        pivot = "to"
    before_in_one = set(one.words[: one.words.index(pivot)])
    before_in_other = set(other.words[: other.words.index(pivot)])
    return bool(before_in_one - before_in_other and before_in_other - before_in_one)


def _refines(older: Claim, newer: Claim) -> bool:
    """Whether the newer lesson is the older one, word for word, with more said before or after it."""
    if len(older.topic) < 2:
        return False
    size = len(older.words)
    if newer.words[:size] == older.words:
        return {"unless", "except", "but"}.isdisjoint(newer.words[size:])
    return newer.words[-size:] == older.words and newer.words[-size - 1] in (_STOP, ",", "so", ":")
