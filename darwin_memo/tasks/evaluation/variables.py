"""Masks the values of secret environment variables, which have no form that would give them away."""

import os
import re

from darwin_memo.base.secrets import MASK, is_secret_name

_SHORTEST = 6
_SHORTEST_PIECE = 10
# A password such as "postgres" is also a word in the names of files and tests.
_WORD = re.compile(r"[a-z_]{1,11}")


def mask_variables(text: str) -> str:
    """Each value becomes its variable's name, so a case keeps its id when the secret is changed."""
    for value, name in _secrets():
        if value in text:
            text = _replace(text, value, name)
    return text


def mask_pieces(text: str) -> str:
    """Also masks a value's start or end, which pytest leaves in a log where it shortens one."""
    text = mask_variables(text)
    for value, name in _secrets():
        if value[:_SHORTEST_PIECE] not in text and value[-_SHORTEST_PIECE:] not in text:
            continue
        for length in range(len(value) - 1, _SHORTEST_PIECE - 1, -1):
            for piece in (value[:length], value[-length:]):
                if piece in text:
                    text = _replace(text, piece, name)
    return text


def _replace(text: str, value: str, name: str) -> str:
    pattern = re.escape(value)
    if _WORD.fullmatch(value):
        pattern = rf"(?<![\w/.]){pattern}(?![\w/.])"
    earlier_mask = rf"{re.escape(MASK)}[\w ]*\]"
    return re.sub(f"({earlier_mask})|{pattern}", lambda found: found[1] or f"{MASK}{name}]", text)


def _secrets() -> list[tuple[str, str]]:
    """Every spelling of every value with its variable's name, the longest first, since one may hold another."""
    names: dict[str, str] = {}
    for name, value in sorted(os.environ.items()):
        if is_secret_name(name):
            # pytest escapes what is not ASCII, in one way for text and in another for bytes.
            spellings = (value.strip(), value.strip().encode("unicode_escape").decode(), repr(os.fsencode(value))[2:-1])
            for spelling in (*spellings, *value.split(",")):
                if len(spelling) >= _SHORTEST:
                    names.setdefault(spelling, name)
    return sorted(names.items(), key=lambda pair: -len(pair[0]))
