"""Refuses JSON that would cost much to parse, at a cost that is small and the same for any contents."""

from itertools import accumulate
from pathlib import Path

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError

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
            raise ValueError(f"it holds a text longer than the limit of {text.size(_CHUNK)}")
        steps = memoryview(b"".join(pieces[quoted::2]).translate(_STEPS, _OTHERS)).cast("b")
        depths = list(accumulate(steps, initial=depth))
        if max(depths) > NESTING_LIMIT:
            raise ValueError(f"it is nested deeper than the limit of {NESTING_LIMIT}")
        depth, quoted = depths[-1], quoted ^ (len(pieces) % 2 == 0)


def decode_json(data: bytes) -> str:
    source = text.decode(data)
    check_json(source.encode())
    return source


def read_json(path: Path, limit: int) -> str:
    try:
        return decode_json(text.read_bytes(path, limit))
    except ValueError as error:
        raise MemoError(f"Cannot read {path}: {error}.") from None
