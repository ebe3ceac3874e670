"""The store hash: a Merkle root over records, blind to line ends, key order and merge order."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from darwin_memo.ledger.records import Hash

Side = Literal["left", "right"]
Sibling = tuple[Side, Hash]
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


def _levels(leaves: Mapping[str, bytes]) -> Iterator[list[bytes]]:
    """Leaves are paired in the order of their ids; one left over moves up a level as it is."""
    level = [leaves[identifier] for identifier in sorted(leaves)] or [_node()]
    yield level
    while len(level) > 1:
        pairs = (level[index : index + 2] for index in range(0, len(level), 2))
        level = [_node(*pair) if pair[1:] else pair[0] for pair in pairs]
        yield level


def _node(*children: bytes) -> bytes:
    return hashlib.sha256(_NODE + b"".join(children)).digest()


def root(leaves: Mapping[str, bytes]) -> str:
    return list(_levels(leaves))[-1][0].hex()


def path(leaves: Mapping[str, bytes], identifier: str) -> list[Sibling]:
    """From the leaf upward."""
    index, siblings = sorted(leaves).index(identifier), []
    for level in _levels(leaves):
        if index ^ 1 < len(level):
            side: Side = "left" if index % 2 else "right"
            siblings.append((side, level[index ^ 1].hex()))
        index //= 2
    return siblings


def root_by(leaf: bytes, siblings: Iterable[Sibling]) -> str:
    for side, other in siblings:
        leaf = _node(bytes.fromhex(other), leaf) if side == "left" else _node(leaf, bytes.fromhex(other))
    return leaf.hex()
