"""Reads back what was anchored: verifies the store, proves one record, and restores lessons from a bundle."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.text import one_line, read_json
from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import FORMAT, Anchor, Decision, Id, Lesson, Network, short
from darwin_memo.optional.anchor import arweave, solana
from darwin_memo.optional.anchor.arweave import Bundle, BundledLesson
from darwin_memo.optional.anchor.endpoints import Endpoint, Unreachable
from darwin_memo.optional.anchor.keys import AskPassphrase, Vault
from darwin_memo.optional.anchor.receipts import Changes, Receipts, receipts_of, record_count
from darwin_memo.optional.anchor.solana import Chain, Signed
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import keyring_file, keyrings_with, public_id, read_keyring
from darwin_memo.store.transaction import Transaction

# Worst first.
Result = Literal["mismatch", "behind", "unreachable", "unconfirmed", "verified"]
_Problem = tuple[Result, str]


class Verification(Changes, kw_only=True):
    """What `verify` found. `problems` give the reasons for any result but `verified`."""

    ok: bool
    result: Result
    network: Network | None
    signer: str | None
    anchors: int
    root: str | None
    problems: list[str]


class Proof(Struct, frozen=True, kw_only=True):
    """Shows that one record was anchored, to someone who has neither the store nor a network.

    `record` is null for a forgotten lesson, whose receipt is proved instead.
    """

    type: Literal["darwin-memo proof"]
    format: int
    id: Id
    record: dict[str, Any] | None
    path: list[hashing.Sibling]
    root: str
    network: Network
    transaction: str


class CheckedProof(Struct, frozen=True, kw_only=True):
    ok: bool
    id: str
    forgotten: bool
    root: str
    signer: str
    signature: str


class Restored(Struct, frozen=True, kw_only=True):
    """`lessons` are all that could be read, and `restored` the ids of those that the store lacked."""

    bundle: str
    lessons: list[Lesson]
    restored: list[str]
    forgotten: list[str]
    unreadable: list[str]
    dry_run: bool


def verify(
    store: Store, *, rpc: str | None = None, signer: str | None = None, since: str | None = None
) -> Verification:
    """Check the store against its receipts, and the receipts of the endpoint's network against the chain.

    With `since`, what happened before that anchor is let pass.
    """
    chain = Chain(rpc)
    receipts = receipts_of(store)
    problems: list[_Problem] = []
    network = None
    try:
        network = chain.network()
    except Unreachable as error:
        problems.append(("unreachable", str(error)))

    anchors = receipts.on(network) if network else receipts.anchors
    start = None
    if since:
        start = _find_anchor(receipts, since)
        anchors = [anchor for anchor in anchors if anchor.seq >= start.seq]
    heads = [head for head in receipts.heads() if head in anchors]
    signer = signer or store.config().anchor.signer or None
    if not signer and anchors:
        signer = anchors[0].signer
    changes = receipts.changes(heads) if heads else Changes()

    mismatches = [f"{path} is damaged: {fault}." for path, fault in receipts.faults.items()]
    for anchor in anchors:
        mismatches += _receipt_mismatches(store, receipts, anchor, signer, start)
    for head in heads:
        mismatches += _leaf_mismatches(receipts, head, start)
    for record_id, verb in changes.tampering().items():
        mismatches.append(f"Record {record_id} was {verb} after it was anchored.")
    for message in mismatches:
        problems.append(("mismatch", message))
    if network:
        problems += _chain_problems(store, chain, receipts, heads, signer, network)
    if not problems and not anchors:
        raise MemoError(f"This store has no anchor on {network}. With --signer, the chain is searched for lost ones.")

    results = [result for result, _ in problems]
    messages = [message for _, message in problems]
    return Verification(
        ok=not problems,
        result=min(results, key=get_args(Result).index, default="verified"),
        network=network,
        signer=signer,
        anchors=len(anchors),
        root=anchors[-1].statement.root if anchors else None,
        problems=messages,
        **asdict(changes),
    )


def prove(store: Store, prefix: str) -> Proof:
    """The proof of a record, by the first anchor that covers it as it is now."""
    with store.transaction() as tx:
        receipts = Receipts(tx)
        matches = [record_id for record_id in receipts.current_tree if record_id.startswith(prefix.strip().lower())]
        if not matches:
            raise Missing(f"No record has the id {prefix[:40]!r}.")
        if len(matches) > 1:
            raise Missing(f"Several records have the id {prefix[:40]!r}.")
        record_id = matches[0]
        body = dict(tx.bodies()).get(record_id)
    for anchor in receipts.anchors:
        if (record_id, receipts.current_tree[record_id]) in receipts.delta(anchor):
            break
    else:
        raise MemoError(f"No anchor covers {short(record_id)} as it is now. Run `darwin-memo anchor` first.")
    proof = Proof(
        type="darwin-memo proof",
        format=FORMAT,
        id=record_id,
        record=msgspec.json.decode(body) if body else None,
        path=hashing.proof_path(receipts.tree(anchor), record_id),
        root=anchor.statement.root,
        network=anchor.network,
        transaction=anchor.transaction,
    )
    _check_proof(proof, signer=None)
    return proof


def check_proof_file(file: Path, signer: str | None = None) -> CheckedProof:
    """Check the proof in a file."""
    source = read_json(file, 2 * codec.RECORD_LIMIT)
    codec.check_format(str(file), source)
    try:
        return _check_proof(msgspec.json.decode(source, type=Proof), signer)
    except ValueError as error:
        raise MemoError(f"{file} is not a valid proof: {one_line(str(error), 200)}.") from None


def restore(
    store: Store, ask: AskPassphrase, bundle_id: str | None = None, *, gateway: str | None = None, dry_run: bool = False
) -> Restored:
    """Read lessons back from a bundle, by default the last one, and add those that the store lacks."""
    bundle_id, bundle = _fetch_bundle(store, bundle_id, gateway)
    vault = Vault(read_keyring(_keyring_file_for(store, bundle)), ask())
    with store.transaction() as tx:
        forgotten = {lesson_id for lesson_id in bundle.lessons if tx.is_void(lesson_id)}
        forgotten.update(bundle.forgotten)
        lessons = []
        lacking = {}
        unreadable = []
        for lesson_id in sorted(bundle.lessons.keys() - forgotten):
            bundled = None
            if lesson_id in vault.keyring.lessons:
                bundled = arweave.open_lesson(bundle, lesson_id, vault.key(lesson_id))
            if bundled is None:
                unreadable.append(lesson_id)
                continue
            record = codec.decode(bundled.file)
            if isinstance(record, Lesson):
                lessons.append(record)
            if tx.find(lesson_id) is None:
                lacking[lesson_id] = bundled
        if not dry_run:
            _add_lessons(tx, lacking)
    return Restored(
        bundle=bundle_id,
        lessons=lessons,
        restored=list(lacking),
        forgotten=sorted(forgotten),
        unreadable=unreadable,
        dry_run=dry_run,
    )


def _find_anchor(receipts: Receipts, prefix: str) -> Anchor:
    matches = []
    for anchor in receipts.anchors:
        if anchor.id.startswith(prefix) or anchor.signature.startswith(prefix):
            matches.append(anchor)
    if not matches:
        raise MemoError(f"No anchor has the id or signature {prefix[:40]!r}.")
    if len(matches) > 1:
        raise MemoError(f"Several anchors have the id or signature {prefix[:40]!r}.")
    return matches[0]


def _receipt_mismatches(
    store: Store, receipts: Receipts, anchor: Anchor, signer: str | None, start: Anchor | None
) -> Iterator[str]:
    """Compare a receipt with its own transaction, the signer, the store, and the receipts before it."""
    name = f"Anchor {short(anchor.id)}"
    claimed = Signed(anchor.transaction, anchor.signature, anchor.signer, anchor.statement)
    try:
        if solana.parse_transaction(anchor.transaction) != claimed:
            raise ValueError("it says something else")
    except ValueError as error:
        yield f"{name} does not match its own transaction: {error}."
    if anchor.signer != signer:
        yield f"{name} was signed by {anchor.signer}, not {signer}. After a change of keys, use --since."
    if anchor.statement.store != public_id(store):
        yield f"{name} is of another store, or `repository` in config.yaml was changed."
    if anchor is start:
        return
    previous = receipts.previous(anchor)
    previous_signature = previous.signature if previous else None
    if anchor.statement.previous != previous_signature:
        yield f"{name} follows the anchor {anchor.statement.previous}, whose receipt is gone."
    signatures = {receipt.signature for receipt in receipts.anchors}
    if not signatures.issuperset(anchor.disowned):
        yield f"{name} passed over anchors that have no receipt. To accept that: --since {short(anchor.id)}"


def _leaf_mismatches(receipts: Receipts, head: Anchor, start: Anchor | None) -> Iterator[str]:
    tree = receipts.tree(head)
    if hashing.root(tree) != head.statement.root or record_count(tree) != head.statement.records:
        yield f"The leaves listed for anchor {short(head.id)} do not give its root."
    for record_id in receipts.rewritten(head, start):
        yield f"Record {record_id} was altered or dropped between two anchors. To accept that: --since {short(head.id)}"


def _chain_problems(
    store: Store, chain: Chain, receipts: Receipts, heads: list[Anchor], signer: str | None, network: Network
) -> Iterator[_Problem]:
    """Compare the receipts with the chain. Only the heads are fetched, since each covers the receipts before it."""
    known = receipts.known_signatures()
    pending = solana.read_pending(solana.pending_file(store.root, network))
    if pending and pending.transaction:
        signature = solana.parse_transaction(pending.transaction).signature
        if signature not in known:
            known.add(signature)
            yield "unconfirmed", f"The anchor {signature} is not confirmed yet. Run `darwin-memo anchor` to go on."
    try:
        for head in heads:
            name = f"Anchor {short(head.id)}"
            landed = chain.landed(head.signature)
            if landed is None:
                yield "unconfirmed", f"{name} is not confirmed yet, or this node has pruned it, or devnet was reset."
            elif landed.meta.err is not None:
                yield "mismatch", f"{name} failed on the chain: {str(landed.meta.err)[:200]}"
            elif landed.transaction[0] != head.transaction:
                yield "mismatch", f"{name} is another transaction on the chain than in its receipt."
        if not signer:
            return
        for signed in chain.unknown_anchors(signer, public_id(store), known):
            yield "behind", f"The anchor {signed.signature} has no receipt here. Pull; if none comes, it was dropped."
    except Unreachable as error:
        yield "unreachable", str(error)


def _check_proof(proof: Proof, signer: str | None) -> CheckedProof:
    try:
        signed = solana.parse_transaction(proof.transaction)
    except ValueError as error:
        raise MemoError(f"The proof's transaction is not an anchor: {error}.") from None
    if proof.record is None:
        leaf = hashing.receipt_leaf(proof.id)
    else:
        leaf = hashing.record_leaf(msgspec.json.encode(proof.record))
    is_another_record = proof.record is not None and proof.record.get("id") != proof.id
    if is_another_record or not (hashing.root_from_proof(leaf, proof.path) == proof.root == signed.statement.root):
        raise MemoError("The proof does not match: its record and path do not give the root that was signed.")
    if signer not in (None, signed.signer):
        raise MemoError(f"The proof was signed by {signed.signer}, not {signer}.")
    return CheckedProof(
        ok=True,
        id=proof.id,
        forgotten=proof.record is None,
        root=proof.root,
        signer=signed.signer,
        signature=signed.signature,
    )


def _fetch_bundle(store: Store, bundle_id: str | None, gateway: str | None) -> tuple[str, Bundle]:
    """Download a bundle, and check it against its anchor if that has a receipt here. Returns its id too."""
    payload_hashes = {}
    for anchor in receipts_of(store).anchors:
        if anchor.statement.bundle:
            payload_hashes[anchor.statement.bundle] = anchor.statement.payload
    if not bundle_id and payload_hashes:
        bundle_id = list(payload_hashes)[-1]
    if not bundle_id or not re.fullmatch(r"[A-Za-z0-9_-]{43}", bundle_id):
        raise MemoError("Name a bundle by its Arweave id, of 43 characters. Each anchor's memo and receipt has it.")
    payload = arweave.download(Endpoint("gateway", gateway), bundle_id)
    if payload_hashes.get(bundle_id) not in (None, arweave.payload_hash(payload)):
        raise MemoError("What the gateway gave does not match the hash in the anchor. Try another gateway.")
    return bundle_id, arweave.parse_bundle(payload)


def _keyring_file_for(store: Store, bundle: Bundle) -> Path:
    """The first keyring, of any store, that has a key for this bundle, or else this store's."""
    own_file = keyring_file(store)
    candidates = keyrings_with(bundle.lessons)
    if candidates:
        return candidates[0]
    if not own_file.exists():
        raise MemoError(f"No keyring in {own_file.parent} has a key for this bundle. Put your backup of it there.")
    return own_file


def _add_lessons(tx: Transaction, lessons: dict[str, BundledLesson]) -> None:
    """Add the lessons' files. Where their events are lost too, decisions give each the status and pin that it had."""
    files = {codec.lesson_path(lesson_id): bundled.file.encode() for lesson_id, bundled in lessons.items()}
    tx.append_files(files)
    note = "as in the bundle that it came from"
    decisions = []
    for lesson_id, bundled in lessons.items():
        account = tx.state.accounts.get(lesson_id)
        if account is None or len(tx.steps(lesson_id)) > 1:
            continue
        if account.status == "held" and bundled.status == "active":
            energy = tx.config.economy.start
            decisions.append(Decision(**tx.stamp(), action="approve", lesson=lesson_id, note=note, energy=energy))
        if bundled.status == "removed":
            decisions.append(Decision(**tx.stamp(), action="remove", lesson=lesson_id, note=note))
        if bundled.pinned:
            decisions.append(Decision(**tx.stamp(), action="pin", lesson=lesson_id, note=note))
    tx.append(*decisions)
