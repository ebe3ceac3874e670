"""What the receipts in a store say was anchored, and how the store differs from that."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import Anchor, Leaves, Lesson, Network
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# JOINED receipts:
# What the receipts in a store say was anchored, and how the store differs from that.

Tree = dict[str, bytes]
# Keeps a part well below a record's limit.
PART = 40_000


class Changes(Struct, kw_only=True):
    """Ids, by what has happened since they were anchored. Only `altered` and `dropped` are tampering."""

    added: int = 0
    forgotten: list[str] = []
    edited: list[str] = []
    altered: list[str] = []
    dropped: list[str] = []


def record_count(tree: Tree) -> int:
    return sum(leaf != hashing.receipt_leaf(identifier) for identifier, leaf in tree.items())


class Receipts:
    """A copy of what is needed from a transaction, so that no lock is held while a network answers."""

    def __init__(self, tx: Transaction) -> None:
        self.anchors = list(tx.every(Anchor))
        self.now = tx.leaves()
        self.faults = tx.faults()
        self.erased = tx.forgotten() | set(tx.resurrected())
        self._by_id = {anchor.id: anchor for anchor in self.anchors}
        self._parts = {part.id: part.leaves for part in tx.every(Leaves)}
        self._lessons = {lesson.id for lesson in tx.every(Lesson)}
        self._damaged = set(map(codec.id_of, self.faults))

    def on(self, network: Network) -> list[Anchor]:
        return [anchor for anchor in self.anchors if anchor.network == network]

    def heads(self) -> list[Anchor]:
        """Those that no later anchor follows: one for each network, and more where branches anchored in parallel."""
        followed = {before.id for before in map(self._before, self.anchors) if before}
        return [anchor for anchor in self.anchors if anchor.id not in followed]

    def _before(self, anchor: Anchor) -> Anchor | None:
        before = self._by_id.get(anchor.after or "")
        return before if before and before.seq < anchor.seq and before.network == anchor.network else None

    def lineage(self, anchor: Anchor) -> list[Anchor]:
        """Oldest first."""
        line = [anchor]
        while before := self._before(line[-1]):
            line.append(before)
        return line[::-1]

    def accounted_for(self) -> set[str]:
        """The signatures that have a receipt, or that a receipt disowns."""
        return {signature for each in self.anchors for signature in (each.signature, *each.disowned)}

    def delta(self, anchor: Anchor) -> Iterator[tuple[str, bytes | None]]:
        for part in anchor.parts:
            for identifier, leaf in self._parts.get(part, {}).items():
                yield identifier, None if leaf is None else bytes.fromhex(leaf)

    def tree(self, anchor: Anchor) -> Tree:
        merged = {identifier: leaf for each in self.lineage(anchor) for identifier, leaf in self.delta(each)}
        return {identifier: leaf for identifier, leaf in merged.items() if leaf}

    def changes(self, anchors: Sequence[Anchor], now: Tree | None = None) -> Changes:
        """Since these anchors. An anchor's own receipt always comes after it, and is not counted."""
        now, found = self.now if now is None else now, Changes()
        trees = list(map(self.tree, anchors))
        for identifier in sorted({each for tree in trees for each, leaf in tree.items() if now.get(each) != leaf}):
            self._sort(identifier, now, found).append(identifier)
        found.added = len(now.keys() - {each for tree in trees for each in tree} - {*self._by_id, *self._parts})
        return found

    def _sort(self, identifier: str, now: Tree, found: Changes) -> list[str]:
        if identifier in self.erased:
            return found.forgotten
        if identifier not in now:
            return found.altered if identifier in self._damaged else found.dropped
        return found.edited if identifier in self._lessons else found.altered

    def rewritten(self, head: Anchor, since: Anchor | None) -> list[str]:
        """Records that changed or went between one anchor and the next, other than lessons edited or forgotten."""
        seen: dict[str, bytes | None] = {}
        changed = set()
        for anchor in self.lineage(head):
            for identifier, leaf in self.delta(anchor):
                if seen.get(identifier) and seen[identifier] != leaf and (since is None or anchor.seq > since.seq):
                    changed.add(identifier)
                seen[identifier] = leaf
        return sorted(changed - self._lessons - self.erased)


def receipts_of(store: Store) -> Receipts:
    with store.transaction() as tx:
        return Receipts(tx)


def parts(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> list[dict[str, str | None]]:
    differing = sorted(each for each in {*before, *after} if before.get(each) != after.get(each))
    chunks = (differing[start : start + PART] for start in range(0, len(differing), PART))
    return [{each: after[each].hex() if each in after else None for each in chunk} for chunk in chunks]


# JOINED latest:
# The last anchor and what has changed since, by the store's own receipts. No chain is asked.


class Standing(Struct, frozen=True, kw_only=True):
    id: str
    at: str
    network: Network
    signer: str
    signature: str
    root: str
    records: int
    bundle: str | None
    since: Changes


def standing(tx: Transaction) -> Standing | None:
    """On a past day, only `added` is of that day. Whether a record is as anchored can be told only of today's files."""
    anchors = list(tx.every(Anchor))
    if not anchors:
        return None
    last, said = anchors[-1], anchors[-1].statement
    receipts = Receipts(tx)
    heads = [head for head in receipts.heads() if head.network == last.network]
    since = receipts.changes(heads)
    if tx.whole is not tx:
        since = replace(Receipts(tx.whole).changes(heads), added=since.added)
    return Standing(
        id=last.id,
        at=last.at,
        network=last.network,
        signer=last.signer,
        signature=last.signature,
        root=said.root,
        records=said.records,
        bundle=said.bundle,
        since=since,
    )
