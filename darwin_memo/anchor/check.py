"""Check the store against its receipts, and the receipts against the chain."""

from typing import Literal

from msgspec.structs import asdict

from darwin_memo.anchor import memo, send
from darwin_memo.anchor.endpoints import Unreachable
from darwin_memo.anchor.receipts import Changes, Receipts, receipts_of, record_count
from darwin_memo.anchor.solana import Chain
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import Anchor, Network, short
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import public_id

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
            if memo.read(anchor.transaction) != (anchor.signature, anchor.signer, said):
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
    pending = send.read_pending(send.pending_file(store.root, network))
    if pending and pending.transaction and (waiting := memo.read(pending.transaction).signature) not in known:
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
