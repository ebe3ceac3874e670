"""Puts numbers, lists and dates into words, and normalises lessons' texts to tell when two are worded alike."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence

from darwin_memo.ledger.records import Lesson

_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
# In capitals, these are still words rather than names.
EMPHATIC = frozenset("always never not no do don must should only all before after important note".split())
_PLAIN_WORD = re.compile(r"[(\"']?([^\W\d_]+(?:['’][^\W\d_]+)?)[)\"',.;:!?]*")


def count(number: int, noun: str) -> str:
    """Such as "1 task" or "1,200 tasks"."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def first_few(names: Sequence[str]) -> str:
    """The first three names, and how many more there are."""
    listed = ", ".join(names[:3])
    return f"{listed} and {len(names) - 3:,} more" if len(names) > 3 else listed


def day(moment: str) -> str:
    """A timestamp's day, such as "3 March 2026"."""
    month = _MONTHS[int(moment[5:7]) - 1]
    return f"{int(moment[8:10])} {month} {moment[:4]}"


def plain(text: str | None) -> str:
    """The text without differences of spacing, a closing stop, or the capitals of ordinary words.

    Code and units keep their case: `-R` is not `-r`, `userId` is not `userid`, and 8 MB are not 8 Mb.
    """
    words = unicodedata.normalize("NFC", text or "").strip().rstrip(".!。").split()
    plain_words = []
    previous = ""
    for word in words:
        is_unit = previous[-1:].isdigit() and len(word.strip(".,;:)")) <= 4
        if not word.islower() and not is_unit and _is_ordinary(word):
            plain_words.append(word.lower())
        else:
            plain_words.append(word)
        previous = word
    return " ".join(plain_words)


def duplicate_key(text: str, paths: tuple[str, ...]) -> str:
    """A key that lessons share if they have the same plain text and the same paths."""
    return "\n".join((plain(text), *sorted(paths)))


def same_capitals(one: str, other: str) -> bool:
    """Of two texts with one `twin_key`: whether neither has a name such as PATH where the other has a plain word."""
    if any(text.isupper() or text.islower() for text in (one, other)):
        return True
    return _names_in_capitals(one) == _names_in_capitals(other)


def indexed_text(lesson: Lesson) -> str:
    return f"{lesson.when}\n{lesson.text}" if lesson.when else lesson.text


def text_key(text: str) -> int:
    """A hash of the text that fits one of SQLite's integers."""
    digest = hashlib.sha256(text.encode(errors="replace")).digest()
    return int.from_bytes(digest[:8], signed=True)


def _is_ordinary(word: str) -> bool:
    """Whether it consists of letters, of which all or only the first are capitals."""
    match = _PLAIN_WORD.fullmatch(word)
    return match is not None and (match[1].isupper() or match[1][1:].islower())


def _names_in_capitals(text: str) -> list[str]:
    return [word for word in re.findall(r"\b[A-Z]{2,}\b", text) if word.lower() not in EMPHATIC]
