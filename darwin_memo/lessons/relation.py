"""How two lessons that are close in wording stand to each other."""

import re
import unicodedata
from typing import Literal

from darwin_memo.ledger.wording import EMPHATIC

# JOINED phrasing:
# Reduces a lesson to the words that carry its meaning. Every rule here must keep the meaning, whatever the text.

Words = tuple[str, ...]

STOP = "."
_PIECE = re.compile(r"(```.*?```|`[^`]*`|\"[^\"\n]*\")", re.DOTALL)
_HAN = "\u3041-\u30ff\u3400-\u9fff"
# Symbols stay with their word, so that `-r`, `<=` and `1,000` are whole.
_WORD = re.compile(rf"[{_HAN}]|[^\s{_HAN}]*[^\s{_HAN},.;:!]|[,;:]|[.!]+")
_LEAD = re.compile(
    r"(?:(?:note|important|tip|remember):|please|(?:remember|make sure|be sure) to|you must|always)\s+", re.IGNORECASE
)
_SHOUT = re.compile(r"(?<!\S)[A-Z']+(?=[,.;:!]*(?:\s|$))")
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
_FRONTED = frozenset("if when whenever before after because unless until while once in during to by".split())


def canonical(text: str) -> Words:
    """Two lessons with the same result say the same."""
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("。", ". ").replace("、", ", ").strip()
    # Lines and their indentation can carry meaning, as in a list or a snippet.
    if "\n  " in text or "\n\t" in text:
        return tuple(text.splitlines())
    if lead := _LEAD.match(text):
        text = text[lead.end() :]
    shouted = text.isupper() and text.count(" ") > 2
    words: list[str] = []
    for number, piece in enumerate(_PIECE.split(text)):
        if number % 2:
            words += piece[1:-1].split() if re.fullmatch(r"`[^`\"']*`", piece) else [piece]
        else:
            _read_prose(
                _SHOUT.sub(lambda word: word[0].lower(), piece) if shouted else piece,
                words,
                closes=text.endswith(piece),
            )
    if words[-1:] == [STOP] and not text.endswith(("`", " .")):
        words.pop()
    return _without_commas(_rotated(words))


def _read_prose(piece: str, words: list[str], closes: bool) -> None:
    found = _WORD.findall(piece)
    for word, following in zip(found, [*found[1:], STOP if closes else "code"], strict=False):
        opens = not words or words[-1] == STOP
        if not word.islower():
            lower = word.lower()
            if lower in EMPHATIC or (opens and word[1:] == lower[1:] and word.replace("'", "").isalpha()):
                word = lower
        if word in _ARTICLES and following not in _NEEDS_ARTICLE and following[0] not in ".,;:!":
            continue
        if word in _SPELLINGS:
            words += _SPELLINGS[word]
        elif word.endswith("n't"):
            words += (word[:-3], "not")
        elif word == "never" and (opens or words[-1] == ","):
            words += ("do", "not")
        else:
            words.append(STOP if word == "!" else word)


def _rotated(words: list[str]) -> list[str]:
    """ "After X, do Y" is "do Y after X", in a sentence with no other condition that the clause could attach to."""
    if words and words[0] in _FRONTED and words.count(",") == 1 and not {STOP, ";", ":"} & {*words}:
        comma = words.index(",")
        clause, rest = words[:comma], words[comma + 1 :]
        if not {*rest} & (_FRONTED - {"in", "to", "by"} | {"only", "and", "or"}):
            return [*rest, *clause]
    return words


def _without_commas(words: list[str]) -> Words:
    """A comma before a conjunction is a matter of style. Elsewhere it may not be: "if not, retry"."""
    return tuple(
        word
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if word != "," or following not in ("and", "or", "but", "so")
    )


# JOINED relation:
# How two lessons that are close in wording stand to each other.

Relation = Literal["duplicate", "refinement", "contradiction", "coexist"]

NEGATIONS = frozenset("not never no avoid without nicht kein keine pas nunca 不".split())
_HELPERS = frozenset("do does always must should may can will is are with longer ever eine ein ne , ; : .".split())
_LIMITS = frozenset("if when unless except until only but some".split())
_ORDERING = frozenset("before after then over than from not instead overrides first".split())
_OPPOSED = """
    before/after enable/disable enabled/disabled on/off true/false safe/unsafe allow/deny allow/forbid allowed/forbidden
    include/exclude inclusive/exclusive ascending/descending min/max minimum/maximum least/most first/last up/down
    increase/decrease above/below sync/async synchronous/asynchronous required/optional public/private tabs/spaces
    mutable/immutable possible/impossible lowercase/uppercase absolute/relative accept/reject accepts/rejects
    oldest/newest case-sensitive/case-insensitive supported/unsupported valid/invalid 有/無 antes/después vor/nach
"""
# Each word maps to the side that it is not on, under the name of its pair.
POLES = {word: (pair.split("/")[0], side) for pair in _OPPOSED.split() for side, word in enumerate(pair.split("/"))}
_SETS_VALUE = frozenset("to is are at under over after every within returns of = most least use uses".split())
_UNITS = frozenset(
    """ms s sec second seconds min minute minutes h hour hours day days week weeks month months year years
    b kb mb gb tb kib mib gib bytes kb/s mb/s gb/s px %""".split()
)
_NUMBER = re.compile(r"\d[\d.,_]*(\D{0,7})")
# Stands for a value in a topic. No word can equal it.
VALUE = "\n"


class Claim:
    """`topic` is the wording without negations, sides and values: lessons that share it are worth comparing."""

    __slots__ = ("denials", "sides", "topic", "values", "words")

    def __init__(self, text: str) -> None:
        self.words = words = canonical(text)
        topic: list[str] = []
        self.values: list[str] = []
        self.sides: list[int] = []
        # The place in `topic` of each negation.
        self.denials: list[int] = []
        for index, word in enumerate(words):
            if word in NEGATIONS:
                self.denials.append(len(topic))
            elif topic[-1:] == [VALUE] and word.lower() in _UNITS:
                self.values[-1] += word
            elif word[:1].isdigit() and _is_value(words, index):
                topic.append(VALUE)
                self.values.append(word)
            elif word in POLES:
                topic.append(POLES[word][0])
                self.sides.append(POLES[word][1])
            elif word not in _HELPERS:
                topic.append(word[:-1] if word[-1:] == "s" and word.isalpha() and len(word) > 3 else word)
        self.topic = tuple(topic)


def _is_value(words: Words, index: int) -> bool:
    """A number that is set ("to 20", "30 s"), unlike one that names ("HTTP 404", "port 8080")."""
    number = _NUMBER.fullmatch(words[index])
    if not number or (number[1] and number[1].lower() not in _UNITS):
        return False
    unit = "".join(words[index + 1 : index + 2]).lower()
    return bool(number[1]) or unit in _UNITS or (index > 0 and words[index - 1] in _SETS_VALUE)


def relate(older: Claim, newer: Claim) -> Relation:
    if older.words == newer.words:
        return "duplicate"
    if _contradicts(older, newer) or _contradicts(newer, older):
        return "contradiction"
    return "refinement" if _refines(older, newer) else "coexist"


def _contradicts(one: Claim, other: Claim) -> bool:
    """`other` may say more than `one`, as long as it does not narrow the case."""
    size = len(one.topic)
    if size < 2 or "some" in one.words:
        return False
    if other.topic[:size] == one.topic and not _LIMITS & {*other.topic[size:]}:
        denials = [place for place in other.denials if place < size]
        flips = len(one.denials) + len(denials) + sum(a != b for a, b in zip(one.sides, other.sides, strict=False))
        differing = sum(a != b for a, b in zip(one.values, other.values, strict=False))
        return not differing if flips % 2 else differing == 1 and not denials
    reordered = sorted(one.words) == sorted(other.words) and STOP not in one.words
    return reordered and bool(_ORDERING & {*one.words}) and not {"and", "or"} & {*one.words} and _swapped(one, other)


def _swapped(one: Claim, other: Claim) -> bool:
    """Whether some word has crossed a word of order, such as "before", in each direction."""
    pivot = next(word for word in one.words if word in _ORDERING)
    if pivot == "from":
        pivot = "to" if "to" in one.words else pivot
    first, second = ({*claim.words[: claim.words.index(pivot)]} for claim in (one, other))
    return bool(first - second and second - first)


def _refines(older: Claim, newer: Claim) -> bool:
    """The newer lesson is the older one, word for word, with more said before or after it."""
    size = len(older.words)
    if len(older.topic) < 2 or newer.words[:size] == older.words:
        return len(older.topic) >= 2 and not {"unless", "except", "but"} & {*newer.words[size:]}
    return newer.words[-size:] == older.words and newer.words[-size - 1] in (STOP, ",", "so", ":")
