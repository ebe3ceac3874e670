"""The last anchor and what has changed since, by the store's own receipts. No chain is asked."""

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.anchor.receipts import Changes, Receipts
from darwin_memo.ledger.records import Anchor, Network
from darwin_memo.store.transaction import Transaction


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
