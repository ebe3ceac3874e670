"""Show that one record was anchored, to someone who has neither the store nor a network."""

from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from darwin_memo.anchor import memo
from darwin_memo.anchor.receipts import Receipts
from darwin_memo.base.bounds import read_json
from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.text import one_line
from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import FORMAT, Id, Network, short
from darwin_memo.store.codec import RECORD_LIMIT, check_format
from darwin_memo.store.folder import Store


class Proof(Struct, frozen=True, kw_only=True):
    """`record` is null for a forgotten lesson, whose receipt is proved instead."""

    type: Literal["darwin-memo proof"]
    format: int
    id: Id
    record: dict[str, Any] | None
    path: list[hashing.Sibling]
    root: str
    network: Network
    transaction: str


class Checked(Struct, frozen=True, kw_only=True):
    ok: bool
    id: str
    forgotten: bool
    root: str
    signer: str
    signature: str


def prove(store: Store, prefix: str) -> Proof:
    """By the first anchor that covers the record as it is now."""
    with store.transaction() as tx:
        receipts = Receipts(tx)
        named = [each for each in receipts.now if each.startswith(prefix.strip().lower())]
        if len(named) != 1:
            raise Missing(f"{'Several records have' if named else 'No record has'} the id {prefix[:40]!r}.")
        identifier, body = named[0], dict(tx.bodies()).get(named[0])
    wanted = identifier, receipts.now[identifier]
    anchor = next((each for each in receipts.anchors if wanted in receipts.delta(each)), None)
    if anchor is None:
        raise MemoError(f"No anchor covers {short(identifier)} as it is now. Run `darwin-memo anchor` first.")
    proof = Proof(
        type="darwin-memo proof",
        format=FORMAT,
        id=identifier,
        record=msgspec.json.decode(body) if body else None,
        path=hashing.path(receipts.tree(anchor), identifier),
        root=anchor.statement.root,
        network=anchor.network,
        transaction=anchor.transaction,
    )
    _checked(proof, None)
    return proof


def check(file: Path, signer: str | None = None) -> Checked:
    source = read_json(file, 2 * RECORD_LIMIT)
    check_format(str(file), source)
    try:
        return _checked(msgspec.json.decode(source, type=Proof), signer)
    except ValueError as error:
        raise MemoError(f"{file} is not a valid proof: {one_line(str(error), 200)}.") from None


def _checked(proof: Proof, signer: str | None) -> Checked:
    try:
        signed = memo.read(proof.transaction)
    except ValueError as error:
        raise MemoError(f"The proof's transaction is not an anchor: {error}.") from None
    record = proof.record
    leaf = hashing.receipt_leaf(proof.id) if record is None else hashing.record_leaf(msgspec.json.encode(record))
    other = record is not None and record.get("id") != proof.id
    if other or {hashing.root_by(leaf, proof.path), proof.root} != {signed.statement.root}:
        raise MemoError("The proof does not match: its record and path do not give the root that was signed.")
    if signer not in (None, signed.signer):
        raise MemoError(f"The proof was signed by {signed.signer}, not {signer}.")
    return Checked(
        ok=True,
        id=proof.id,
        forgotten=record is None,
        root=proof.root,
        signer=signed.signer,
        signature=signed.signature,
    )
