"""When two lessons are worded alike."""

import hashlib
import re
import unicodedata

from darwin_memo.ledger.records import Lesson

# In capitals, these are still words rather than names.
EMPHATIC = frozenset("always never not no do don must should only all before after important note".split())
_PLAIN_WORD = re.compile(r"[(\"']?([^\W\d_]+(?:['’][^\W\d_]+)?)[)\"',.;:!?]*")


def plain(text: str | None) -> str:
    """Without differences of spacing, a closing stop, or the capitals of ordinary words.

    Code and units keep their case: `-R` is not `-r`, `userId` is not `userid`, and 8 MB are not 8 Mb.
    """
    words = unicodedata.normalize("NFC", text or "").strip().rstrip(".!。").split()
    return " ".join(
        word if word.islower() or (before[-1:].isdigit() and len(word.strip(".,;:)")) <= 4) else _fold(word)
        for before, word in zip(["", *words], words, strict=False)
    )


def _fold(word: str) -> str:
    match = _PLAIN_WORD.fullmatch(word)
    return word.lower() if match and (match[1].isupper() or match[1][1:].islower()) else word


def twin_key(text: str, paths: tuple[str, ...]) -> str:
    return "\n".join((plain(text), *sorted(paths)))


def same_capitals(one: str, other: str) -> bool:
    """Of two texts with one `twin_key`: whether neither has a name such as PATH where the other has a plain word."""
    if any(text.isupper() or text.islower() for text in (one, other)):
        return True
    return _capitalised(one) == _capitalised(other)


def _capitalised(text: str) -> list[str]:
    return [word for word in re.findall(r"\b[A-Z]{2,}\b", text) if word.lower() not in EMPHATIC]


def indexed_text(lesson: Lesson) -> str:
    return f"{lesson.when}\n{lesson.text}" if lesson.when else lesson.text


def text_key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8], signed=True)
