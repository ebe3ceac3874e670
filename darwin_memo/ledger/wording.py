"""When two lessons are worded alike."""

import re
import unicodedata

_PLAIN_WORD = re.compile(r"[(\"']?([^\W\d_]+(?:['’][^\W\d_]+)?)[)\"',.;:!?]*")


def plain(text: str | None) -> str:
    """Without differences of spacing, a closing stop, or the capitals of ordinary words.

    Code keeps its case: `-R` is not `-r`, and `userId` is not `userid`.
    """
    words = unicodedata.normalize("NFC", text or "").strip().rstrip(".!。").split()
    return " ".join(word if word.islower() else _fold(word) for word in words)


def _fold(word: str) -> str:
    match = _PLAIN_WORD.fullmatch(word)
    return word.lower() if match and (match[1].isupper() or match[1][1:].islower()) else word


def twin_key(text: str, paths: tuple[str, ...]) -> str:
    return "\n".join((plain(text), *sorted(paths)))
