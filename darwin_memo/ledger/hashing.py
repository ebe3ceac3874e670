"""The store hash: a Merkle root over records, blind to line ends, key order and merge order."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from darwin_memo.ledger.records import Hash

Side = Literal["left", "right"]
Sibling = tuple[Side, Hash]
# What is hashed starts with one of these, so that nothing can pass for something of another sort.
_RECORD = b"\x00"
_RECEIPT = b"\x01"
_NODE = b"\x02"


def canonical(value: object) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def record_leaf(body: bytes) -> bytes:
    """The hash of a record's file. Fields that this release does not know are hashed too."""
    return hashlib.sha256(_RECORD + canonical(msgspec.json.decode(body))).digest()


def receipt_leaf(lesson: str) -> bytes:
    """The hash that stands in for a forgotten lesson."""
    return hashlib.sha256(_RECEIPT + lesson.encode()).digest()


def root(leaves: Mapping[str, bytes]) -> str:
    top_level = list(_levels(leaves))[-1]
    return top_level[0].hex()


def proof_path(leaves: Mapping[str, bytes], identifier: str) -> list[Sibling]:
    """The siblings that prove that a leaf is in the tree, from the leaf upward."""
    index = sorted(leaves).index(identifier)
    siblings: list[Sibling] = []
    for level in _levels(leaves):
        if index % 2:
            siblings.append(("left", level[index - 1].hex()))
        elif index + 1 < len(level):
            siblings.append(("right", level[index + 1].hex()))
        index //= 2
    return siblings


def root_from_proof(leaf: bytes, siblings: Iterable[Sibling]) -> str:
    """The root to which a leaf and its `path` lead."""
    node = leaf
    for side, sibling_hex in siblings:
        sibling = bytes.fromhex(sibling_hex)
        node = _node(sibling + node) if side == "left" else _node(node + sibling)
    return node.hex()


def _levels(leaves: Mapping[str, bytes]) -> Iterator[list[bytes]]:
    """The tree from the bottom up. Leaves are paired in the order of their ids; one left over moves up as it is."""
    level = [leaves[identifier] for identifier in sorted(leaves)]
    yield level or [_node(b"")]
    while len(level) > 1:
        parents = [_node(left + right) for left, right in zip(level[::2], level[1::2], strict=False)]
        if len(level) % 2:
            parents.append(level[-1])
        level = parents
        yield level


def _node(children: bytes) -> bytes:
    return hashlib.sha256(_NODE + children).digest()
