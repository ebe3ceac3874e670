"""Text in and out: reading and editing people's files within limits, showing text safely, and reading dates."""

import os
import re
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate
from pathlib import Path

import webencodings

from darwin_memo.base.errors import MemoError

NESTING_LIMIT = 100
_MAX_EDITED_BYTES = 8 << 20
_JSON_CHUNK_BYTES = 1 << 20
# As signed bytes, an opening bracket becomes 1 and a closing one -1.
_BRACKETS_TO_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[{]}")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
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
            is_too_large = os.fstat(file.fileno()).st_size > limit  # A pipe or a device gives no size.
            data = b"" if is_too_large else file.read(limit + 1)
            if len(data) > limit or file.read(1):
                raise MemoError(f"Cannot read {path}: it is larger than the limit of {size_in_words(limit)}.")
            return data
    except OSError as error:
        raise MemoError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit: int) -> str:
    try:
        return decode(read_bytes(path, limit))
    except ValueError as error:
        raise MemoError(f"Cannot read {path}: {error}.") from None


def decode_json(data: bytes) -> str:
    source = decode(data)
    check_json(source.encode())
    return source


def read_json(path: Path, limit: int) -> str:
    try:
        return decode_json(read_bytes(path, limit))
    except ValueError as error:
        raise MemoError(f"Cannot read {path}: {error}.") from None


def check_json(data: bytes) -> None:
    """Refuse UTF-8 JSON that would cost much to parse, at a cost that is small and the same for any contents.

    Raises ValueError for deep nesting, and for a string that spans a whole chunk.
    """
    if len(data) < _JSON_CHUNK_BYTES and data.count(b"[") + data.count(b"{") <= NESTING_LIMIT:
        return
    depth = 0
    in_string = False
    open_escape = b""
    for start in range(0, len(data), _JSON_CHUNK_BYTES):
        end = start + _JSON_CHUNK_BYTES
        chunk = (open_escape + data[start:end]).replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.split(b'"')
        if in_string and len(pieces) == 1 and end <= len(data):
            raise ValueError(f"it holds a text longer than the limit of {size_in_words(_JSON_CHUNK_BYTES)}")
        outside_strings = b"".join(pieces[int(in_string) :: 2])
        steps = memoryview(outside_strings.translate(_BRACKETS_TO_STEPS, _NOT_BRACKETS)).cast("b")
        depths = list(accumulate(steps, initial=depth))
        if max(depths) > NESTING_LIMIT:
            raise ValueError(f"it is nested deeper than the limit of {NESTING_LIMIT}")
        depth = depths[-1]
        if len(pieces) % 2 == 0:  # The chunk has an odd number of quotes.
            in_string = not in_string


def edited_contents(path: Path, top: Path, change: Callable[[str], str]) -> bytes | None:
    """The contents of a user's file under `top` after `change`, or None if they would be the same.

    Its encoding and the ends of its other lines stay as they are.
    """
    if not path.resolve().is_relative_to(top):
        raise MemoError(f"{path} leads outside the repository, so it is left alone.")
    data = read_bytes(path, _MAX_EDITED_BYTES) if path.exists() else b""
    try:
        before = decode(data)
        after = change(before)
    except (ValueError, RecursionError) as error:
        raise MemoError(f"{path} was left as it is, because it cannot be read: {error}.") from None
    if after == before:
        return None
    original, encoding = webencodings.decode(data, "utf-8")
    byte_order_mark = data.removesuffix(original.encode(encoding.name))
    return byte_order_mark + _with_line_ends(original, after).encode(encoding.name)


def _with_line_ends(original: str, changed: str) -> str:
    """Give the lines of `changed` the ends that they had in `original`, and new lines the file's usual end."""
    from difflib import SequenceMatcher

    original_lines = _LINE.findall(original)
    old = [unix_lines(line) for line in original_lines]
    new = _LINE.findall(changed)
    usual_end = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
    same = 0
    while same < min(len(old), len(new)) and old[same] == new[same]:
        same += 1
    lines = original_lines[:same]
    matcher = SequenceMatcher(None, old[same:], new[same:], autojunk=False)
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if operation == "equal":
            lines += original_lines[same + old_start : same + old_end]
        else:
            lines += [line.replace("\n", usual_end) for line in new[same + new_start : same + new_end]]
    return "".join(lines)


def size_in_words(limit: int) -> str:
    return f"{limit >> 20} MiB" if limit >= 1 << 20 else f"{limit >> 10} KiB"


def printable(text: str) -> str:
    """Spell out control characters, so that stored text cannot drive a terminal."""
    return _UNPRINTABLE.sub(_escaped, text)


def reveal_invisible(text: str) -> str:
    """Spell out invisible characters, so that a reviewer sees all that an agent would read."""
    return re.sub(_INVISIBLE, _escaped, text)


def _escaped(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def contains_any(text: str, words: Iterable[str]) -> bool:
    for word in words:  # noqa: SIM110 (`any` with a generator takes twice as long, and masking calls this for each rule)
        if word in text:
            return True
    return False


def one_line(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def estimate_tokens(text: str) -> int:
    """A cautious guess at what a language model would count."""
    ascii_bytes = len(text.encode("ascii", errors="ignore"))
    other_bytes = len(text.encode(errors="replace")) - ascii_bytes
    return (ascii_bytes + 3) // 4 + (other_bytes + 2) // 3


def cut_to_tokens(text: str, budget: int) -> str:
    """Cut the text to a budget of tokens."""
    if estimate_tokens(text) <= budget:
        return text
    lengths = range(1, len(text))
    length = bisect_right(lengths, budget, key=lambda length: estimate_tokens(f"{text[:length]}…"))
    return f"{text[:length]}…"


def calendar_day(written: str | None) -> str | None:
    """A date as records hold it, from YYYY-MM-DD, `today` or `yesterday`. Days are UTC."""
    if written is None:
        return None
    from datetime import UTC, date, datetime, timedelta

    if written == "today":
        return str(datetime.now(UTC).date())
    if written == "yesterday":
        return str(datetime.now(UTC).date() - timedelta(days=1))
    try:
        return str(date.fromisoformat(written.strip()))
    except ValueError:
        raise MemoError(
            f"{written[:40]!r} is not a date. Write it like 2026-03-31, or as today or yesterday."
        ) from None


def period_bounds(since: str | None, until: str | None) -> tuple[int | None, int | None]:
    """The first second of one day and the last of another, each written as for `calendar_day`."""
    first = calendar_day(since)
    last = calendar_day(until)
    if first and last and first > last:
        raise MemoError(f"--since {first} is after --until {last}.")
    return _timestamp(first, "00:00:00"), _timestamp(last, "23:59:59")


def _timestamp(day: str | None, time_of_day: str) -> int | None:
    if not day:
        return None
    from datetime import datetime

    return max(0, int(datetime.fromisoformat(f"{day}T{time_of_day}Z").timestamp()))


def days_ago(days: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - days * 86400))


def utc_day(seconds: float) -> str:
    """The day of a time in seconds since 1970, as YYYY-MM-DD."""
    return time.strftime("%Y-%m-%d", time.gmtime(seconds))
