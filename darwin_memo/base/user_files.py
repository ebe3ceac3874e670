"""Edits a text file of the user's, and leaves its encoding and the ends of its other lines as they are."""

import re
from collections.abc import Callable
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from pathlib import Path

import webencodings

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError

_LIMIT = 8 << 20
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def edited(path: Path, top: Path, change: Callable[[str], str]) -> bytes | None:
    """The file's new contents; None if they would be the same. `path` must lead to a place under `top`."""
    if not path.resolve().is_relative_to(top):
        raise MemoError(f"{path} leads outside the repository, so it is left alone.")
    data = text.read_bytes(path, _LIMIT) if path.exists() else b""
    try:
        before = text.decode(data)
        after = change(before)
    except (ValueError, RecursionError) as error:
        raise MemoError(f"{path} was left as it is, because it cannot be read: {error}.") from None
    if after == before:
        return None
    saved, encoding = webencodings.decode(data, "utf-8")
    mark = data.removesuffix(saved.encode(encoding.name))
    return mark + _with_line_ends(saved, after).encode(encoding.name)


def _with_line_ends(saved: str, after: str) -> str:
    """A line that stays keeps its end, and a new one gets the file's usual end."""
    kept, new = _LINE.findall(saved), _LINE.findall(after)
    old = list(map(text.unix_lines, kept))
    usual = "\r\n" if 2 * saved.count("\r\n") > saved.count("\n") else "\n"
    same = sum(takewhile(bool, map(eq, old, new)))
    lines = kept[:same]
    for step, start, end, first, last in SequenceMatcher(None, old[same:], new[same:], False).get_opcodes():
        added = (line.replace("\n", usual) for line in new[same + first : same + last])
        lines += kept[same + start : same + end] if step == "equal" else added
    return "".join(lines)
