"""The store hash: a Merkle root over records, blind to line ends, key order and merge order."""

import hashlib
from collections.abc import Mapping

import msgspec

_RECORD, _RECEIPT, _NODE = b"\x00", b"\x01", b"\x02"


def canonical(value: object) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def record_leaf(body: bytes) -> bytes:
    """Fields that this release does not know are hashed too."""
    return hashlib.sha256(_RECORD + canonical(msgspec.json.decode(body))).digest()


def receipt_leaf(lesson: str) -> bytes:
    return hashlib.sha256(_RECEIPT + lesson.encode()).digest()


def root(leaves: Mapping[str, bytes]) -> str:
    """Leaves are paired in the order of their ids; one left over moves up a level as it is."""
    level = [leaves[identifier] for identifier in sorted(leaves)] or [hashlib.sha256(_NODE).digest()]
    while len(level) > 1:
        pairs = (level[index : index + 2] for index in range(0, len(level), 2))
        level = [hashlib.sha256(_NODE + b"".join(pair)).digest() if pair[1:] else pair[0] for pair in pairs]
    return level[0].hex()
