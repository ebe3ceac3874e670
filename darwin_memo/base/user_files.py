"""Edits a text file of the user's, in the encoding and with the line ends that it has."""

from collections.abc import Callable
from pathlib import Path

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError

_LIMIT = 8 << 20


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
    encoding = text.encoding_of(data)
    crlf = "\r\n" in data.decode(encoding)
    return after.replace("\n", "\r\n" if crlf else "\n").encode(encoding)
