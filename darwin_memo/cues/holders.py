"""Counts the committed files that hold each of many names. Git's own search slows down with every name."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from darwin_memo.base.git import Git

_WORDS_ONLY = bytes(byte if re.match(rb"\w", bytes([byte])) else ord(" ") for byte in range(256))
_AT_ONCE = 200


def holders(git: Git, blobs: Sequence[str], names: Collection[str], enough: float) -> Counter[str]:
    """A name is no longer counted once more than `enough` files hold it."""
    counts, wanted = Counter[str](), {name.encode() for name in names}
    for start in range(0, len(blobs), _AT_ONCE):
        for content in git.read(*blobs[start : start + _AT_ONCE]) if wanted else ():
            if content and b"\0" not in content[:8000]:
                counts.update(among(wanted, content))
        wanted = {name for name in wanted if counts[name.decode()] <= enough}
    return counts


def among(wanted: set[bytes], content: bytes) -> list[str]:
    return [name.decode() for name in wanted.intersection(content.translate(_WORDS_ONLY).split())]
