"""Check the store against its receipts, and the receipts against the chain."""

import re
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.text import one_line, read_json
from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import FORMAT, Action, Anchor, Decision, Id, Lesson, Network, short
from darwin_memo.optional.anchor import arweave, keys, solana
from darwin_memo.optional.anchor.arweave import Kept, open_lesson, parse_bundle
from darwin_memo.optional.anchor.endpoints import Endpoint, Unreachable
from darwin_memo.optional.anchor.keys import Vault
from darwin_memo.optional.anchor.post import payload_hash
from darwin_memo.optional.anchor.receipts import Changes, Receipts, receipts_of, record_count
from darwin_memo.optional.anchor.solana import Chain
from darwin_memo.store import codec
from darwin_memo.store.codec import RECORD_LIMIT, check_format
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import keyring_file, keyrings_with, public_id, read_keyring
from darwin_memo.store.transaction import Transaction

# JOINED check:
# Check the store against its receipts, and the receipts against the chain.

Result = Literal["mismatch", "behind", "unreachable", "unconfirmed", "verified"]
_WORST_FIRST: tuple[Result, ...] = ("mismatch", "behind", "unreachable", "unconfirmed", "verified")


class Audit(Changes, kw_only=True):
    """`problems` give the reasons for any result but `verified`."""

    ok: bool
    result: Result
    network: Network | None
    signer: str | None
    anchors: int
    root: str | None
    problems: list[str]


def verify(store: Store, *, rpc: str | None = None, signer: str | None = None, since: str | None = None) -> Audit:
    """Checks the anchors of the endpoint's network. With `since`, what happened before that anchor is let pass."""
    chain = Chain(rpc)
    receipts = receipts_of(store)
    found: list[tuple[Result, str]] = []
    try:
        network: Network | None = chain.network()
    except Unreachable as trouble:
        network = None
        found.append(("unreachable", str(trouble)))
    start = _named(receipts, since) if since else None
    anchors = [
        each for each in (receipts.on(network) if network else receipts.anchors) if not start or each.seq >= start.seq
    ]
    heads = [each for each in receipts.heads() if each in anchors]
    signer = signer or store.config().anchor.signer or next((each.signer for each in anchors), None)
    changes = receipts.changes(heads) if heads else Changes()
    found += [("mismatch", problem) for problem in _offline(store, receipts, anchors, heads, signer, start)]
    found += [
        ("mismatch", f"Record {each} was {verb} after it was anchored.")
        for verb in ("altered", "dropped")
        for each in getattr(changes, verb)
    ]
    if network:
        found += _online(store, chain, receipts, heads, signer, network)
    if not found and not anchors:
        raise MemoError(f"This store has no anchor on {network}. With --signer, the chain is searched for lost ones.")
    result = next(each for each in _WORST_FIRST if each == "verified" or each in dict(found))
    return Audit(
        ok=not found,
        result=result,
        network=network,
        signer=signer,
        anchors=len(anchors),
        root=anchors[-1].statement.root if anchors else None,
        problems=[problem for _, problem in found],
        **asdict(changes),
    )


def _named(receipts: Receipts, prefix: str) -> Anchor:
    named = [each for each in receipts.anchors if each.id.startswith(prefix) or each.signature.startswith(prefix)]
    if len(named) != 1:
        raise MemoError(f"{'Several anchors have' if named else 'No anchor has'} the id or signature {prefix[:40]!r}.")
    return named[0]


def _offline(
    store: Store,
    receipts: Receipts,
    anchors: list[Anchor],
    heads: list[Anchor],
    signer: str | None,
    start: Anchor | None,
) -> list[str]:
    problems = [f"{path} is damaged: {fault}." for path, fault in receipts.faults.items()]
    for anchor in anchors:
        name, said = f"Anchor {short(anchor.id)}", anchor.statement
        try:
            if solana.read(anchor.transaction) != (anchor.signature, anchor.signer, said):
                raise ValueError("it says something else")
        except ValueError as error:
            problems.append(f"{name} does not match its own transaction: {error}.")
        if anchor.signer != signer:
            problems.append(f"{name} was signed by {anchor.signer}, not {signer}. After a change of keys, use --since.")
        if said.store != public_id(store):
            problems.append(f"{name} is of another store, or `repository` in config.yaml was changed.")
        line = receipts.lineage(anchor)
        if said.previous != next((each.signature for each in line[-2:-1]), None) and anchor is not start:
            problems.append(f"{name} follows the anchor {said.previous}, whose receipt is gone.")
        if set(anchor.disowned) - {each.signature for each in receipts.anchors} and anchor is not start:
            problems.append(
                f"{name} passed over anchors that have no receipt. To accept that: --since {short(anchor.id)}"
            )
    for head in heads:
        tree = receipts.tree(head)
        if (hashing.root(tree), record_count(tree)) != (head.statement.root, head.statement.records):
            problems.append(f"The leaves listed for anchor {short(head.id)} do not give its root.")
        problems += [
            f"Record {each} was altered or dropped between two anchors. To accept that: --since {short(head.id)}"
            for each in receipts.rewritten(head, start)
        ]
    return problems


def _online(
    store: Store, chain: Chain, receipts: Receipts, heads: list[Anchor], signer: str | None, network: Network
) -> list[tuple[Result, str]]:
    """An anchor covers the receipts before it, so only the last of each line is fetched."""
    found: list[tuple[Result, str]] = []
    known = receipts.accounted_for()
    pending = solana.read_pending(solana.pending_file(store.root, network))
    if pending and pending.transaction and (waiting := solana.read(pending.transaction).signature) not in known:
        known.add(waiting)
        found.append(("unconfirmed", f"The anchor {waiting} is not confirmed yet. Run `darwin-memo anchor` to go on."))
    try:
        for head in heads:
            name, landed = f"Anchor {short(head.id)}", chain.landed(head.signature)
            if landed is None:
                found.append(
                    ("unconfirmed", f"{name} is not confirmed yet, or this node has pruned it, or devnet was reset.")
                )
            elif landed.meta.err is not None:
                found.append(("mismatch", f"{name} failed on the chain: {str(landed.meta.err)[:200]}"))
            elif landed.transaction[0] != head.transaction:
                found.append(("mismatch", f"{name} is another transaction on the chain than in its receipt."))
        for stray, _ in chain.strays(signer, public_id(store), known) if signer else ():
            found.append(
                ("behind", f"The anchor {stray.signature} has no receipt here. Pull; if none comes, it was dropped.")
            )
    except Unreachable as trouble:
        found.append(("unreachable", str(trouble)))
    return found


# JOINED proofs:
# Show that one record was anchored, to someone who has neither the store nor a network.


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
        signed = solana.read(proof.transaction)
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


# JOINED restore:
# Read lessons back from a bundle, and add those that the store lacks.


class Restored(Struct, frozen=True, kw_only=True):
    """`lessons` are all that could be read, and `restored` the ids of those that the store lacked."""

    bundle: str
    lessons: list[Lesson]
    restored: list[str]
    forgotten: list[str]
    unreadable: list[str]
    dry_run: bool


def restore(
    store: Store, ask: keys.Ask, item: str | None = None, *, gateway: str | None = None, dry_run: bool = False
) -> Restored:
    hashes = {
        each.statement.bundle: each.statement.payload for each in receipts_of(store).anchors if each.statement.bundle
    }
    item = item or next(reversed(hashes), None)
    if item is None or not re.fullmatch(r"[A-Za-z0-9_-]{43}", item):
        raise MemoError("Name a bundle by its Arweave id, of 43 characters. Each anchor's memo and receipt has it.")
    payload = arweave.download(Endpoint("gateway", gateway), item)
    if hashes.get(item) not in (None, payload_hash(payload)):
        raise MemoError("What the gateway gave does not match the hash in the anchor. Try another gateway.")
    bundle = parse_bundle(payload)
    path = next(iter(keyrings_with(bundle.lessons)), keyring_file(store))
    if not path.exists():
        raise MemoError(f"No keyring in {path.parent} has a key for this bundle. Put your backup of it there.")
    vault = Vault(read_keyring(path), ask())
    with store.transaction() as tx:
        gone = bundle.forgotten.keys() | {each for each in bundle.lessons if tx.is_void(each)}
        keyed = sorted((bundle.lessons.keys() & vault.keyring.lessons.keys()) - gone)
        opened = {each: kept for each in keyed if (kept := open_lesson(bundle, each, vault.key(each)))}
        lessons = [record for kept in opened.values() if isinstance(record := codec.decode(kept.file), Lesson)]
        lacking = {each: kept for each, kept in opened.items() if tx.find(each) is None}
        if not dry_run:
            _add(tx, lacking)
    unreadable = sorted(bundle.lessons.keys() - opened.keys() - gone)
    return Restored(
        bundle=item,
        lessons=lessons,
        restored=list(lacking),
        forgotten=sorted(gone),
        unreadable=unreadable,
        dry_run=dry_run,
    )


def _add(tx: Transaction, lessons: dict[str, Kept]) -> None:
    """Where the events are lost too, decisions give each lesson the standing that it had."""
    tx.append_files({codec.lesson_path(lesson): kept.file.encode() for lesson, kept in lessons.items()})
    decisions = []
    for lesson, kept in lessons.items():
        account = tx.state.accounts.get(lesson)
        if account is None or len(tx.steps(lesson)) > 1:
            continue
        wanted: dict[Action, bool] = {
            "approve": (account.status, kept.status) == ("held", "active"),
            "remove": kept.status == "removed",
            "pin": kept.pinned,
        }
        note, start = "as in the bundle that it came from", tx.config.economy.start
        decisions += [
            Decision(**tx.stamp(), action=action, lesson=lesson, note=note, energy=start * (action == "approve"))
            for action, needed in wanted.items()
            if needed
        ]
    tx.append(*decisions)
