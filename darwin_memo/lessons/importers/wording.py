"""Recognises a rule: by a short hash of what its file says, or by its words."""

import re
import zlib

from darwin_memo.ledger.records import Lesson, Mirror
from darwin_memo.lessons.draft import Draft

_BULLET = re.compile(r"(?m)^\s*(?:[-*+]|\d+[.)])[ \t]+")
_WORD = re.compile(r"[\u3041-\u30ff\u3400-\u9fff]|[^\W\u3041-\u30ff\u3400-\u9fff]+")


def key(text: str) -> str:
    """Wrapping, indentation and the marks of a list make no difference."""
    return f"{zlib.crc32(' '.join(_BULLET.sub('', text).split()).encode()):08x}"


def mirror_of(rule: Draft | Lesson, via: str) -> Mirror:
    return Mirror(via=via, text=key(rule.text), when=key(rule.when or ""), paths=key(" ".join(sorted(rule.paths))))


def words(text: str) -> list[str]:
    return _WORD.findall(_BULLET.sub("", text).lower())


def spelled(text: str) -> str:
    return f" {' '.join(words(text))} "


def stands_in(text: str, file: str) -> bool:
    """Whether a `spelled` file has each line of a text, however that was cut from it."""
    return all(line in file for line in map(spelled, text.split("\n")) if line.strip())
