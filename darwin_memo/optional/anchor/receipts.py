"""What the receipts in a store say was anchored, and how the store differs from that. No chain is asked.

An anchor's receipt is an `Anchor` record. Its `Leaves` records list the leaves that differ from the anchor before.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import Anchor, Leaves, Lesson, Network
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# Keeps a `Leaves` record well below a record's limit.
MAX_LEAVES_PER_PART = 40_000

# The leaves of a Merkle tree: each record's hash, by its id.
Tree = dict[str, bytes]


class Changes(Struct, kw_only=True):
    """Ids of records, by what has happened to them since they were anchored."""

    added: int = 0
    forgotten: list[str] = []
    edited: list[str] = []
    altered: list[str] = []
    dropped: list[str] = []

    def tampering(self) -> dict[str, str]:
        """The changes that a store should never see, as the verb for each record's id."""
        return dict.fromkeys(self.altered, "altered") | dict.fromkeys(self.dropped, "dropped")


class LastAnchor(Struct, frozen=True, kw_only=True):
    """The last anchor, and what has changed since."""

    id: str
    at: str
    network: Network
    signer: str
    signature: str
    root: str
    records: int
    bundle: str | None
    since: Changes


class Receipts:
    """A copy of what anchoring needs from a transaction, so that no lock is held while a network answers."""

    def __init__(self, tx: Transaction) -> None:
        self.anchors = list(tx.every(Anchor))
        self.current_tree = tx.leaves()
        self.faults = tx.faults()
        self.forgotten = tx.forgotten() | set(tx.resurrected())
        self._anchors_by_id = {anchor.id: anchor for anchor in self.anchors}
        self._parts = {part.id: part.leaves for part in tx.every(Leaves)}
        self._lessons = {lesson.id for lesson in tx.every(Lesson)}
        self._damaged = {codec.id_of(path) for path in self.faults}

    def on(self, network: Network) -> list[Anchor]:
        return [anchor for anchor in self.anchors if anchor.network == network]

    def previous(self, anchor: Anchor) -> Anchor | None:
        """The anchor that this one follows, if its receipt is here, is earlier and is of the same network."""
        previous = self._anchors_by_id.get(anchor.after or "")
        if previous and previous.seq < anchor.seq and previous.network == anchor.network:
            return previous
        return None

    def heads(self) -> list[Anchor]:
        """The anchors that no other follows: one for each network, and more where branches anchored in parallel."""
        followed = set()
        for anchor in self.anchors:
            if previous := self.previous(anchor):
                followed.add(previous.id)
        return [anchor for anchor in self.anchors if anchor.id not in followed]

    def known_signatures(self) -> set[str]:
        """The signatures that have a receipt, or that a receipt disowns."""
        signatures = set()
        for anchor in self.anchors:
            signatures.add(anchor.signature)
            signatures.update(anchor.disowned)
        return signatures

    def delta(self, anchor: Anchor) -> Iterator[tuple[str, bytes | None]]:
        """The ids and leaves that differ from the anchor before. None stands for a record that went."""
        for part in anchor.parts:
            for record_id, leaf in self._parts.get(part, {}).items():
                yield record_id, None if leaf is None else bytes.fromhex(leaf)

    def tree(self, head: Anchor) -> Tree:
        """All the leaves that this anchor covers."""
        leaves: dict[str, bytes | None] = {}
        for anchor in self._lineage(head):
            leaves.update(self.delta(anchor))
        return {record_id: leaf for record_id, leaf in leaves.items() if leaf}

    def changes(self, anchors: Sequence[Anchor], tree: Tree | None = None) -> Changes:
        """How `tree`, by default the store's own, differs from these anchors."""
        if tree is None:
            tree = self.current_tree
        anchored = set()
        differing = set()
        for anchor in anchors:
            for record_id, leaf in self.tree(anchor).items():
                anchored.add(record_id)
                if tree.get(record_id) != leaf:
                    differing.add(record_id)
        # An anchor's own receipt always comes after it, so receipts do not count as added.
        changes = Changes(added=len(tree.keys() - anchored - self._anchors_by_id.keys() - self._parts.keys()))
        for record_id in sorted(differing):
            if record_id in self.forgotten:
                changes.forgotten.append(record_id)
            elif record_id in tree and record_id in self._lessons:
                changes.edited.append(record_id)
            elif record_id in tree or record_id in self._damaged:
                changes.altered.append(record_id)
            else:
                changes.dropped.append(record_id)
        return changes

    def rewritten(self, head: Anchor, since: Anchor | None) -> list[str]:
        """Records that changed or went between one anchor and the next, other than lessons edited or forgotten."""
        leaves: dict[str, bytes | None] = {}
        changed = set()
        for anchor in self._lineage(head):
            is_checked = since is None or anchor.seq > since.seq
            for record_id, leaf in self.delta(anchor):
                if is_checked and leaves.get(record_id) and leaves[record_id] != leaf:
                    changed.add(record_id)
                leaves[record_id] = leaf
        return sorted(changed - self._lessons - self.forgotten)

    def _lineage(self, head: Anchor) -> list[Anchor]:
        """This anchor and all that it follows, oldest first."""
        lineage = [head]
        while previous := self.previous(lineage[-1]):
            lineage.append(previous)
        return lineage[::-1]


def receipts_of(store: Store) -> Receipts:
    with store.transaction() as tx:
        return Receipts(tx)


def last_anchor_of(tx: Transaction) -> LastAnchor | None:
    anchors = list(tx.every(Anchor))
    if not anchors:
        return None
    last = anchors[-1]
    receipts = Receipts(tx)
    heads = [head for head in receipts.heads() if head.network == last.network]
    changes = receipts.changes(heads)
    if tx.whole is not tx:
        # On a past day, only `added` is of that day. Only today's files can tell whether a record is as anchored.
        added = changes.added
        changes = Receipts(tx.whole).changes(heads)
        changes.added = added
    return LastAnchor(
        id=last.id,
        at=last.at,
        network=last.network,
        signer=last.signer,
        signature=last.signature,
        root=last.statement.root,
        records=last.statement.records,
        bundle=last.statement.bundle,
        since=changes,
    )


def record_count(tree: Tree) -> int:
    """How many leaves stand for a record, and not for a forgotten lesson."""
    return sum(leaf != hashing.receipt_leaf(record_id) for record_id, leaf in tree.items())


def delta_in_parts(before: Tree, after: Tree) -> Iterator[dict[str, str | None]]:
    """The leaves that differ between two trees, in parts that each fit a `Leaves` record."""
    record_ids = sorted(before.keys() | after.keys())
    differing = [record_id for record_id in record_ids if before.get(record_id) != after.get(record_id)]
    for start in range(0, len(differing), MAX_LEAVES_PER_PART):
        part = {}
        for record_id in differing[start : start + MAX_LEAVES_PER_PART]:
            part[record_id] = after[record_id].hex() if record_id in after else None
        yield part
