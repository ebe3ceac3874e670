"""Anchor the store as it is: plan, upload, post, and write the receipt."""

import hashlib
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from solders.keypair import Keypair

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import days_ago
from darwin_memo.ledger import hashing
from darwin_memo.ledger.reasons import some
from darwin_memo.ledger.records import Anchor, Leaves, Lesson, Network, Statement, short
from darwin_memo.optional.anchor import arweave, keys, solana
from darwin_memo.optional.anchor.endpoints import Endpoint, Unreachable
from darwin_memo.optional.anchor.keys import Vault
from darwin_memo.optional.anchor.receipts import Changes, Receipts, Tree, parts, receipts_of, record_count
from darwin_memo.optional.anchor.solana import Chain, Pending
from darwin_memo.store import keyring
from darwin_memo.store.commits import Snapshot
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import public_id
from darwin_memo.store.writes import locked

# JOINED post:
# Anchor the store as it is: plan, upload, post, and write the receipt.

_TAGS = {"Content-Type": "application/json", "App-Name": "darwin-memo"}


class Options(Struct, frozen=True, kw_only=True):
    network: Network = "devnet"
    dry_run: bool = False
    bundle: bool = False
    allow_paid: bool = False
    accept_changes: bool = False
    rpc: str | None = None
    turbo: str | None = None
    keypair: Path | None = None
    wait: float = 120


class Anchored(Struct, frozen=True, kw_only=True):
    """`lamports` is what it cost or would cost. `resumed`: it finished an earlier run, whose root this is.

    `outdated`: the store has changed since that run.
    """

    result: Literal["anchored", "unchanged", "planned", "unconfirmed"]
    network: Network
    root: str
    records: int
    previous: str | None
    lamports: int = 0
    signature: str | None = None
    bundle: str | None = None
    bundle_bytes: int | None = None
    resumed: bool = False
    outdated: bool = False
    keys_destroyed: int = 0


def anchor(store: Store, options: Options, ask: keys.Ask) -> Anchored:
    if options.dry_run:
        return _rehearse(store, options)
    with locked(store.local() / "anchor.lock", store.config().lock_timeout):
        destroyed = keyring.destroy_keys(receipts_of(store).erased)
        if store.git.branch() not in (None, store.default_branch()):
            store.tell("This is not the default branch. Merge it, or `anchor verify` there will miss this receipt.")
        return replace(Poster(store, options, ask, store.git.commit("HEAD")).run(), keys_destroyed=destroyed)


def tree_at(store: Store, commit: str) -> Tree:
    with tempfile.TemporaryDirectory(prefix="darwin-memo-anchor-") as scratch:
        return receipts_of(Snapshot(store, commit, Path(scratch)).store).now


def _result(
    result: Literal["anchored", "unchanged", "planned", "unconfirmed"], network: Network, said: Statement
) -> Anchored:
    lamports = 0 if result == "unchanged" else solana.FEE_LAMPORTS
    return Anchored(
        result=result,
        network=network,
        root=said.root,
        records=said.records,
        previous=said.previous,
        bundle=said.bundle,
        lamports=lamports,
    )


def _unchanged(receipts: Receipts, tree: Tree, options: Options) -> Anchored | None:
    for last in receipts.on(options.network)[-1:]:
        if receipts.changes([last], tree) == Changes() and (last.statement.bundle or not options.bundle):
            return replace(_result("unchanged", last.network, last.statement), signature=last.signature)
    return None


def _statement(store: Store, receipts: Receipts, tree: Tree, network: Network, commit: str | None) -> Statement:
    previous = next((each.signature for each in receipts.on(network)[-1:]), None)
    root, records = hashing.root(tree), record_count(tree)
    return Statement(
        app="darwin-memo/1",
        store=public_id(store),
        root=root,
        records=records,
        previous=previous,
        commit=commit and commit[:16],
    )


def _rehearse(store: Store, options: Options) -> Anchored:
    with store.transaction() as tx:
        receipts = Receipts(tx)
        size = (
            len(arweave.data_item(Keypair(), arweave.pack(tx, lambda _: bytes(32)), _TAGS)) if options.bundle else None
        )
    if solana.pending_file(store.root, options.network).exists():
        store.tell("An earlier run is unfinished. If its transaction can still land, `anchor` finishes that one first.")
    planned = _result("planned", options.network, _statement(store, receipts, receipts.now, options.network, None))
    return _unchanged(receipts, receipts.now, options) or replace(planned, bundle_bytes=size)


class Poster:
    """`commit` is where the work tree stands. With `committed`, its records are anchored instead of the store's."""

    def __init__(
        self, store: Store, options: Options, ask: keys.Ask, commit: str | None, committed: bool = False
    ) -> None:
        self._store, self._options, self._ask, self._commit = store, options, cache(ask), commit
        self._fixed = tree_at(store, commit) if commit and committed else None
        self._file = solana.pending_file(store.local().parent, options.network)

    def run(self) -> Anchored:
        store, options = self._store, self._options
        pending, receipts = solana.read_pending(self._file), receipts_of(store)
        if pending is None and (same := _unchanged(receipts, self._fixed or receipts.now, options)):
            return same
        chain, signer = self.connect()
        if pending:
            outdated = pending.tree != (self._fixed or receipts.now)
            if not outdated or pending.statement.bundle or solana.may_land(chain, pending):
                return replace(self._finish(chain, signer, pending), resumed=True, outdated=outdated)
            self._file.unlink()
        lost = self.adopt(chain, signer)
        receipts = receipts_of(store)
        if same := _unchanged(receipts, self._fixed or receipts.now, options):
            return same
        self._refuse_rewrite(receipts, lost)
        return self._finish(chain, signer, self._plan(signer, lost))

    def connect(self) -> tuple[Chain, Keypair]:
        chain, wanted = Chain(self._options.rpc), self._options.network
        signer = keys.given_signer(self._options.keypair) or keys.unlock(self._store, self._ask).signer
        if (found := chain.network()) != wanted:
            raise MemoError(f"That endpoint serves {found}, not {wanted}. Name another, or pass --network {found}.")
        earlier = (each.signer for each in receipts_of(self._store).on(wanted))
        expected = self._store.config().anchor.signer or next(earlier, None)
        if expected not in (None, str(signer.pubkey())):
            raise MemoError(
                f"This store is anchored by {expected}, and this key is {signer.pubkey()}. "
                "To change keys, set anchor.signer in config.yaml."
            )
        return chain, signer

    def adopt(self, chain: Chain, signer: Keypair) -> list[str]:
        """Write the receipts that a cut-off run did not. Returns the signatures of anchors that fit nothing here."""
        store, network, lost = self._store, self._options.network, []
        receipts = receipts_of(store)
        known = receipts.accounted_for()
        for signed, transaction in chain.strays(str(signer.pubkey()), public_id(store), known):
            said, tree = signed.statement, self._fixed or receipts.now
            commit = said.commit and store.git.commit(said.commit)
            if hashing.root(tree) != said.root and commit and store.git.is_ancestor(commit, self._commit or commit):
                tree = tree_at(store, commit)
            if hashing.root(tree) == said.root:
                self._write(Pending(network=network, statement=said, tree=tree), transaction)
            else:
                lost.append(signed.signature)
        return lost

    def _refuse_rewrite(self, receipts: Receipts, lost: list[str]) -> None:
        """A new anchor must not quietly bless what the last one would show up."""
        if receipts.faults:
            raise MemoError(f"Mend the damaged {some(list(receipts.faults))} before anchoring.")
        changes = receipts.changes(receipts.on(self._options.network)[-1:], self._fixed)
        troubles = [f"{short(each)} was {verb}" for verb in ("altered", "dropped") for each in getattr(changes, verb)]
        troubles += [f"the anchor {signature[:12]}… has no receipt here" for signature in lost]
        if troubles and not self._options.accept_changes:
            raise MemoError(
                f"Nothing was anchored, because {some(troubles)}. Pull, or restore the records with git. "
                "`anchor --accept-changes` anchors the store as it is."
            )

    def _plan(self, signer: Keypair, lost: list[str]) -> Pending:
        store, options = self._store, self._options
        if options.bundle:
            Endpoint("turbo", options.turbo)
            self._ask()  # Not under the lock.
        with store.transaction() as tx:
            receipts = Receipts(tx)
            tree = self._fixed or receipts.now
            said = _statement(store, receipts, tree, options.network, self._commit)
            pending = Pending(network=options.network, statement=said, tree=tree, disowned=tuple(lost))
            if bare := [short(lesson.id) for lesson in tx.every(Lesson) if len(lesson.salt) < 32]:
                store.tell(f"Without a salt, the text of {some(bare)} could be guessed from its leaf. `edit` adds one.")
            if options.bundle:
                with keyring.held(store) as path:
                    vault = Vault(keyring.read_keyring(path), self._ask())
                    payload = arweave.pack(tx, vault.key)
                    pending.item = _within_allowance(arweave.data_item(signer, payload, _TAGS), options)
                    keyring.write_keyring(path, vault.keyring)
                pending.statement = replace(said, bundle=arweave.item_id(pending.item), payload=payload_hash(payload))
        return pending

    def _finish(self, chain: Chain, signer: Keypair, pending: Pending) -> Anchored:
        save = partial(solana.save_pending, self._file, pending)
        size = len(pending.item) if pending.item else None
        if pending.item:
            service = Endpoint("turbo", self._options.turbo)
            save()
            self._store.progress("Uploading the bundle")
            try:
                arweave.upload(service, pending.item, self._options.wait)
            except Unreachable as trouble:
                raise Unreachable(f"{trouble} Run this again: the bundle is sent only if Turbo lacks it.") from None
            except MemoError:
                self._file.unlink()
                raise
            pending.item = None
            save()
        self._store.progress(f"Waiting for {pending.network} to confirm")
        confirmed = solana.confirm(chain, signer, pending, save, self._options.wait)
        if confirmed and pending.transaction:
            self._write(pending, pending.transaction)
            self._file.unlink()
        signature = pending.transaction and solana.read(pending.transaction).signature
        result = _result("anchored" if confirmed else "unconfirmed", pending.network, pending.statement)
        return replace(result, signature=signature, bundle_bytes=size)

    def _write(self, pending: Pending, transaction: str) -> None:
        signed = solana.read(transaction)
        with self._store.transaction() as tx:
            receipts = Receipts(tx)
            by_signature = {each.signature: each for each in receipts.on(pending.network)}
            if signed.signature in by_signature:
                return
            before = by_signature.get(signed.statement.previous or "")
            listed = [
                Leaves(**tx.stamp(), leaves=each)
                for each in parts(receipts.tree(before) if before else {}, pending.tree)
            ]
            receipt = Anchor(
                **tx.stamp(),
                network=pending.network,
                signer=signed.signer,
                signature=signed.signature,
                transaction=transaction,
                statement=signed.statement,
                parts=tuple(each.id for each in listed),
                after=before.id if before else None,
                disowned=pending.disowned,
            )
            tx.append(*listed, receipt)


def payload_hash(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:32]


def _within_allowance(item: bytes, options: Options) -> bytes:
    if len(item) > arweave.FREE_SIZE and not options.allow_paid:
        raise MemoError(
            f"The bundle has {len(item):,} bytes, and only {arweave.FREE_SIZE:,} can be free. "
            "Pass --allow-paid to spend the signer's Turbo credits. Nothing was uploaded or anchored."
        )
    return item


# JOINED schedule:
# The sweep's anchor. A sweep keeps no state, so it anchors the tip, whose records a later sweep can find again.


def anchor_if_due(store: Store, tip: str, may_pay: bool) -> str | None:
    """Returns the signature of a new anchor."""
    settings = store.config().anchor
    poster = Poster(store, Options(network=settings.network), str, tip, committed=True)
    poster.adopt(*poster.connect())
    # Half a day less, since a schedule is never on time.
    recent = any(each.at > days_ago(settings.days - 0.5) for each in receipts_of(store).on(settings.network))
    if recent or not may_pay:
        return None
    done = poster.run()
    if done.result == "unconfirmed":
        store.tell("The anchor is not confirmed yet. If it lands, the next sweep writes its receipt.")
    return done.signature if done.result == "anchored" else None
