"""What an adapter was taught, as fingerprints that tell its lessons from what it makes up."""

import hashlib
from collections.abc import Iterable
from itertools import pairwise

from msgspec import Struct

from darwin_memo.ledger.hashing import digest

_BITS = 256
# Unrelated texts agree in about half of their bits.
RESEMBLES = 0.75


class Entry(Struct, frozen=True, kw_only=True):
    """`lesson` is the version that was taught under `key`, and `tokens` its length, with the end."""

    key: str
    lesson: str
    simhash: str
    sha256: str
    tokens: int
    recalled: bool = False

    def accepts(self, text: str) -> bool:
        """SimHash alone would let "always" pass for "never"."""
        return digest(text) == self.sha256

    def likeness(self, text: str) -> float:
        return _agreement(self.simhash, simhash(text))


def register(key: str, lesson: str, text: str, tokens: int) -> Entry:
    return Entry(key=key, lesson=lesson, simhash=simhash(text), sha256=digest(text), tokens=tokens)


def closest(entries: Iterable[Entry], text: str) -> Entry | None:
    """The entry for this very text, or else the one that it resembles most."""
    exact, near = digest(text), simhash(text)
    best = max(entries, key=lambda each: (each.sha256 == exact, _agreement(each.simhash, near)), default=None)
    return best if best and _agreement(best.simhash, near) >= RESEMBLES else None


def simhash(text: str) -> str:
    """Over words and pairs of words, each of which votes on every bit."""
    words = text.casefold().split()
    features = {*words, *map(" ".join, pairwise(words))}
    hashes = [int.from_bytes(hashlib.sha256(each.encode()).digest()) for each in features]
    bits = (1 << bit for bit in range(_BITS) if 2 * sum(each >> bit & 1 for each in hashes) > len(hashes))
    return f"{sum(bits):0{_BITS // 4}x}"


def _agreement(one: str, other: str) -> float:
    return 1 - (int(one, 16) ^ int(other, 16)).bit_count() / _BITS
