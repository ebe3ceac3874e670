"""Text as people's editors save it, and as a terminal may safely show it."""

import codecs
import os
import re
from pathlib import Path

from darwin_memo.base.errors import MemoError

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_INVISIBLE = "[\u00ad\u115f\u1160\u200b-\u200f\u2060-\u2064\u3164\ufeff\U000e0000-\U000e01ef]"


def encoding_of(data: bytes) -> str:
    unmarked = "utf-8"
    if len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        unmarked = "utf-16-le" if data[0] else "utf-16-be"
    return next((name for mark, name in _MARKS if data.startswith(mark)), unmarked)


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ends. Raises ValueError rather than guess at a legacy code page."""
    try:
        return unix_lines(data.decode(encoding_of(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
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
