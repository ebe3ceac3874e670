"""Text as people's editors save it, and as a terminal may safely show it."""

import os
import re
import time
from collections.abc import Callable
from difflib import SequenceMatcher
from itertools import accumulate, takewhile
from operator import eq
from pathlib import Path

import webencodings

from darwin_memo.base.errors import MemoError

# JOINED text:
# Text as people's editors save it, and as a terminal may safely show it.

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_INVISIBLE = "[\u00ad\u115f\u1160\u200b-\u200f\u2060-\u2064\u3164\ufeff\U000e0000-\U000e01ef]"


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 as Windows saves it, with any line ends. Raises ValueError rather than guess at a code page."""
    try:
        return unix_lines(webencodings.decode(data, "utf-8", errors)[0])
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not valid {error.encoding.upper()}; save the file as UTF-8") from None


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = b"" if os.fstat(file.fileno()).st_size > limit else file.read(limit + 1)
            if len(data) > limit or file.read(1):
                raise MemoError(f"Cannot read {path}: it is larger than the limit of {size(limit)}.")
            return data
    except OSError as error:
        raise MemoError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit: int) -> str:
    try:
        return decode(read_bytes(path, limit))
    except ValueError as error:
        raise MemoError(f"Cannot read {path}: {error}.") from None


def size(limit: int) -> str:
    return f"{limit >> 20} MiB" if limit >= 1 << 20 else f"{limit >> 10} KiB"


def printable(text: str) -> str:
    """Control characters spelled out, so that stored text cannot drive a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def unhidden(text: str) -> str:
    """Invisible characters spelled out too, so that a reviewer sees all that an agent would read."""
    return re.sub(_INVISIBLE, lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def tokens(text: str) -> int:
    """A cautious guess at what a language model would count."""
    return (len(text) + 3) // 4 if text.isascii() else len(text.encode(errors="replace")) // 3


def within(text: str, budget: int) -> str:
    return text if tokens(text) <= budget else text[: max(0, len(text) * budget // tokens(text) - 2)] + "…"


# JOINED dates:
# Days, as people write them and as records hold them.


def calendar_day(written: str | None) -> str | None:
    """A date as records hold it, from YYYY-MM-DD, `today` or `yesterday`. Days are UTC."""
    if written is None:
        return None
    from datetime import UTC, date, datetime, timedelta

    if written in ("today", "yesterday"):
        return str(datetime.now(UTC).date() - timedelta(days=written == "yesterday"))
    try:
        return str(date.fromisoformat(written.strip()))
    except ValueError:
        raise MemoError(
            f"{written[:40]!r} is not a date. Write it like 2026-03-31, or as today or yesterday."
        ) from None


def period(since: str | None, until: str | None) -> tuple[int | None, int | None]:
    """The first second of one day and the last of another, each written as for `calendar_day`."""
    first, last = calendar_day(since), calendar_day(until)
    if first and last and first > last:
        raise MemoError(f"--since {first} is after --until {last}.")
    return _seconds(f"{first}T00:00:00Z") if first else None, _seconds(f"{last}T23:59:59Z") if last else None


def _seconds(moment: str) -> int:
    from datetime import datetime

    return max(0, int(datetime.fromisoformat(moment).timestamp()))


def days_ago(days: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - days * 86400))


# JOINED user_files:
# Edits a text file of the user's, and leaves its encoding and the ends of its other lines as they are.

_LIMIT = 8 << 20
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def edited(path: Path, top: Path, change: Callable[[str], str]) -> bytes | None:
    """The file's new contents; None if they would be the same. `path` must lead to a place under `top`."""
    if not path.resolve().is_relative_to(top):
        raise MemoError(f"{path} leads outside the repository, so it is left alone.")
    data = read_bytes(path, _LIMIT) if path.exists() else b""
    try:
        before = decode(data)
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
    old = list(map(unix_lines, kept))
    usual = "\r\n" if 2 * saved.count("\r\n") > saved.count("\n") else "\n"
    same = sum(takewhile(bool, map(eq, old, new)))
    lines = kept[:same]
    for step, start, end, first, last in SequenceMatcher(None, old[same:], new[same:], False).get_opcodes():
        added = (line.replace("\n", usual) for line in new[same + first : same + last])
        lines += kept[same + start : same + end] if step == "equal" else added
    return "".join(lines)


# JOINED bounds:
# Refuses JSON that would cost much to parse, at a cost that is small and the same for any contents.

NESTING_LIMIT = 100
_CHUNK = 1 << 20
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_OTHERS = bytes(byte for byte in range(256) if byte not in b"[{]}")


def check_json(data: bytes) -> None:
    """`data` is UTF-8. Raises ValueError for deep nesting, and for a string that spans a whole chunk."""
    if len(data) < _CHUNK and data.count(b"[") + data.count(b"{") <= NESTING_LIMIT:
        return
    depth, quoted, escape = 0, False, b""
    for start in range(0, len(data), _CHUNK):
        chunk = (escape + data[start : start + _CHUNK]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.split(b'"')
        if quoted and len(pieces) == 1 and start + _CHUNK <= len(data):
            raise ValueError(f"it holds a text longer than the limit of {size(_CHUNK)}")
        steps = memoryview(b"".join(pieces[quoted::2]).translate(_STEPS, _OTHERS)).cast("b")
        depths = list(accumulate(steps, initial=depth))
        if max(depths) > NESTING_LIMIT:
            raise ValueError(f"it is nested deeper than the limit of {NESTING_LIMIT}")
        depth, quoted = depths[-1], quoted ^ (len(pieces) % 2 == 0)


def decode_json(data: bytes) -> str:
    source = decode(data)
    check_json(source.encode())
    return source


def read_json(path: Path, limit: int) -> str:
    try:
        return decode_json(read_bytes(path, limit))
    except ValueError as error:
        raise MemoError(f"Cannot read {path}: {error}.") from None
