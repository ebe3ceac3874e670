"""Reduces a lesson to the words that carry its meaning. Every rule here must keep the meaning, whatever the text."""

import re
import unicodedata

from darwin_memo.ledger.wording import EMPHATIC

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
