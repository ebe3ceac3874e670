"""The ways in which a language model might read a text that a person would skim past."""

import base64
import codecs
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from urllib.parse import unquote

_LEET = str.maketrans("013457@$", "oieastas")
_DEPTH = 2
_ENCODED: tuple[tuple[str, Callable[[str], bytes]], ...] = (
    (r"[A-Za-z0-9+/_-]{16,}(?:\n[A-Za-z0-9+/_-]{4,})*", lambda run: base64.urlsafe_b64decode(run + "==")),
    (r"[A-Z2-7]{24,}", lambda run: base64.b32decode(run + "=" * (-len(run) % 8))),
    (r"(?:(?:\\x|0x)?[0-9a-fA-F]{2}[ ,:]?){10,}", lambda run: bytes.fromhex(re.sub(r"\\x|0x|[ ,:]", "", run))),
)


def readings(text: str, depth: int = _DEPTH) -> Iterator[str]:
    """Each is in lower case and plain letters. The first is the text as it shows."""
    shown = _plain_letters(text)
    lower = shown.lower()
    yield lower
    yield codecs.encode(lower, "rot13")
    yield lower[::-1]
    yield lower.translate(_LEET)
    # "i g n o r e" and "ig*no*re".
    yield re.sub(r"(?<=\b\w)[ .-](?=\w\b)|[*~`]", "", lower).replace("_", " ")
    if not text.isascii():  # Invisible characters may also stand for the spaces.
        yield _plain_letters(text, gap=" ").lower()
    for hidden in _decoded(text, shown) if depth else ():
        yield from readings(hidden, depth - 1)


def _decoded(text: str, shown: str) -> Iterator[str]:
    if tags := re.findall("[\U000e0020-\U000e007e]", text):
        yield "".join(chr(ord(tag) - 0xE0000) for tag in tags)
    escaped = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), shown)
    with suppress(ValueError):  # An entity with thousands of digits.
        escaped = html.unescape(escaped)
    if (escaped := unquote(escaped)) != shown:
        yield escaped
    found = []
    for pattern, decode in _ENCODED:
        for run in re.findall(pattern, shown):
            with suppress(ValueError):
                found.append(decode(run).decode())
    if found:
        yield "\n".join(found)


def _plain_letters(text: str, gap: str = "") -> str:
    if text.isascii():
        return text
    letters = unicodedata.normalize("NFKD", text)
    return "".join(letter if letter.isascii() else _look_alike(letter, gap) for letter in letters)


@cache
def _look_alike(letter: str, gap: str) -> str:
    category = unicodedata.category(letter)
    if category == "Cf" or letter in "\u115f\u1160":
        return gap
    if category == "Mn":
        return ""
    if letter == "’":
        return "'"
    if category[0] != "L" or category == "Lo":
        return letter
    from confusable_homoglyphs.confusables import confusables_data

    twins = (each["c"] for each in confusables_data.get(letter, ()))
    twin: str = next((each for each in twins if each.isascii() and each.isalpha()), letter)
    # Unicode's table files capital I under small L.
    return "I" if twin == "l" and letter.isupper() else twin
