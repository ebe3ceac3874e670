"""Text as people's editors save it, and as a terminal may safely show it."""

import os
import re
from pathlib import Path

import webencodings

from darwin_memo.base.errors import MemoError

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
