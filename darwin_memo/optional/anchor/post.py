"""Anchors the store as it is: plans the statement, uploads the bundle, posts the memo, and writes the receipt."""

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
from darwin_memo.ledger.records import Anchor, Leaves, Lesson, Network, Statement, short
from darwin_memo.ledger.wording import first_few
from darwin_memo.optional.anchor import arweave, keys, solana
from darwin_memo.optional.anchor.endpoints import Endpoint, Unreachable
from darwin_memo.optional.anchor.keys import AskPassphrase, Vault
from darwin_memo.optional.anchor.receipts import Changes, Receipts, Tree, delta_in_parts, receipts_of, record_count
from darwin_memo.optional.anchor.solana import Chain, Pending, Signed
from darwin_memo.store import keyring
from darwin_memo.store.commits import Snapshot
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.writes import locked

_BUNDLE_TAGS = {"Content-Type": "application/json", "App-Name": "darwin-memo"}

Result = Literal["anchored", "unchanged", "planned", "unconfirmed"]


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
    """What a run did. `lamports` is what it cost or would cost.

    `resumed`: it finished an earlier run, whose root this is. `outdated`: the store has changed since that run.
    """

    result: Result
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


def anchor(store: Store, options: Options, ask: AskPassphrase) -> Anchored:
    if options.dry_run:
        return _dry_run(store, options)
    with locked(store.local() / "anchor.lock", store.config().lock_timeout):
        destroyed = keyring.destroy_keys(receipts_of(store).forgotten)
        if store.git.branch() not in (None, store.default_branch()):
            store.tell("This is not the default branch. Merge it, or `anchor verify` there will miss this receipt.")
        outcome = _Poster(store, options, ask, store.git.commit("HEAD")).run()
        return replace(outcome, keys_destroyed=destroyed)


def anchor_if_due(store: Store, tip: str, may_pay: bool) -> str | None:
    """Anchor for the sweep, if the last anchor is old enough. Returns the signature of a new anchor.

    A sweep keeps no state, so it anchors the records of the commit `tip`, which a later sweep can find again.
    """
    settings = store.config().anchor
    poster = _Poster(store, Options(network=settings.network), lambda: "", tip, committed_tree=_tree_at(store, tip))
    chain, signer = poster.connect()
    poster.recover_receipts(chain, signer)
    # Half a day less, since a schedule is never on time.
    is_recent = any(receipt.at > days_ago(settings.days - 0.5) for receipt in receipts_of(store).on(settings.network))
    if is_recent or not may_pay:
        return None
    outcome = poster.run()
    if outcome.result == "unconfirmed":
        store.tell("The anchor is not confirmed yet. If it lands, the next sweep writes its receipt.")
    return outcome.signature if outcome.result == "anchored" else None


class _Poster:
    """One run. `commit` is where the work tree stands. A `committed_tree` is anchored instead of the store's own."""

    def __init__(
        self, store: Store, options: Options, ask: AskPassphrase, commit: str | None, committed_tree: Tree | None = None
    ) -> None:
        self._store = store
        self._options = options
        self._passphrase = cache(ask)
        self._commit = commit
        self._committed_tree = committed_tree
        self._pending_file = solana.pending_file(store.local().parent, options.network)

    def run(self) -> Anchored:
        """Finish an earlier run if that is still worth doing, or else post a new anchor if anything has changed."""
        pending = solana.read_pending(self._pending_file)
        receipts = receipts_of(self._store)
        if pending is None:
            unchanged = _outcome_if_unchanged(receipts, self._tree(receipts), self._options)
            if unchanged:
                return unchanged
        chain, signer = self.connect()
        if pending:
            outdated = pending.tree != self._tree(receipts)
            if not outdated or pending.statement.bundle or solana.may_land(chain, pending):
                return replace(self._finish(chain, signer, pending), resumed=True, outdated=outdated)
            self._pending_file.unlink()
        unmatched = self.recover_receipts(chain, signer)
        receipts = receipts_of(self._store)
        if unchanged := _outcome_if_unchanged(receipts, self._tree(receipts), self._options):
            return unchanged
        self._refuse_rewrite(receipts, unmatched)
        return self._finish(chain, signer, self._plan(signer, unmatched))

    def connect(self) -> tuple[Chain, Keypair]:
        """The chain and the signer, once it is checked that both are the ones for this store."""
        chain = Chain(self._options.rpc)
        signer = keys.given_signer(self._options.keypair) or keys.unlock(self._store, self._passphrase).signer
        wanted = self._options.network
        served = chain.network()
        if served != wanted:
            raise MemoError(f"That endpoint serves {served}, not {wanted}. Name another, or pass --network {served}.")
        earlier = receipts_of(self._store).on(wanted)
        expected = self._store.config().anchor.signer or None
        if not expected and earlier:
            expected = earlier[0].signer
        if expected not in (None, str(signer.pubkey())):
            raise MemoError(
                f"This store is anchored by {expected}, and this key is {signer.pubkey()}. "
                "To change keys, set anchor.signer in config.yaml."
            )
        return chain, signer

    def recover_receipts(self, chain: Chain, signer: Keypair) -> list[str]:
        """Write the receipts that a cut-off run did not. Returns the signatures of anchors that match no tree here."""
        store = self._store
        receipts = receipts_of(store)
        known = receipts.known_signatures()
        unmatched = []
        for signed in chain.unknown_anchors(str(signer.pubkey()), keyring.public_id(store), known):
            statement = signed.statement
            tree = self._tree(receipts)
            commit = statement.commit and store.git.commit(statement.commit)
            matches = hashing.root(tree) == statement.root
            if not matches and commit and store.git.is_ancestor(commit, self._commit or commit):
                tree = _tree_at(store, commit)
            if hashing.root(tree) == statement.root:
                self._write_receipt(Pending(network=self._options.network, statement=statement, tree=tree), signed)
            else:
                unmatched.append(signed.signature)
        return unmatched

    def _tree(self, receipts: Receipts) -> Tree:
        return self._committed_tree or receipts.current_tree

    def _refuse_rewrite(self, receipts: Receipts, unmatched: list[str]) -> None:
        """Refuse tampering that the last anchor would show, since a new anchor must not quietly accept it."""
        if receipts.faults:
            raise MemoError(f"Mend the damaged {first_few(list(receipts.faults))} before anchoring.")
        changes = receipts.changes(receipts.on(self._options.network)[-1:], self._committed_tree)
        problems = [f"{short(record_id)} was {verb}" for record_id, verb in changes.tampering().items()]
        for signature in unmatched:
            problems.append(f"the anchor {signature[:12]}… has no receipt here")
        if problems and not self._options.accept_changes:
            raise MemoError(
                f"Nothing was anchored, because {first_few(problems)}. Pull, or restore the records with git. "
                "`anchor --accept-changes` anchors the store as it is."
            )

    def _plan(self, signer: Keypair, unmatched: list[str]) -> Pending:
        store = self._store
        network = self._options.network
        if self._options.bundle:
            # Check the URL and ask for the passphrase before the store is locked.
            Endpoint("turbo", self._options.turbo)
            self._passphrase()
        with store.transaction() as tx:
            receipts = Receipts(tx)
            tree = self._tree(receipts)
            statement = _statement(store, receipts.on(network), tree, self._commit)
            pending = Pending(network=network, statement=statement, tree=tree, disowned=tuple(unmatched))
            unsalted = [short(lesson.id) for lesson in tx.every(Lesson) if len(lesson.salt) < 32]
            if unsalted:
                names = first_few(unsalted)
                store.tell(f"Without a salt, the text of {names} could be guessed from its leaf. `edit` adds one.")
            if self._options.bundle:
                self._add_bundle(tx, signer, pending)
        return pending

    def _add_bundle(self, tx: Transaction, signer: Keypair, pending: Pending) -> None:
        with keyring.locked_keyring(self._store) as path:
            vault = Vault(keyring.read_keyring(path), self._passphrase())
            payload = arweave.pack(tx, vault.key)
            item = arweave.data_item(signer, payload, _BUNDLE_TAGS)
            if len(item) > arweave.MAX_FREE_BYTES and not self._options.allow_paid:
                raise MemoError(
                    f"The bundle has {len(item):,} bytes, and only {arweave.MAX_FREE_BYTES:,} can be free. "
                    "Pass --allow-paid to spend the signer's Turbo credits. Nothing was uploaded or anchored."
                )
            keyring.write_keyring(path, vault.keyring)
        pending.item = item
        bundle_id = arweave.item_id(item)
        pending.statement = replace(pending.statement, bundle=bundle_id, payload=arweave.payload_hash(payload))

    def _finish(self, chain: Chain, signer: Keypair, pending: Pending) -> Anchored:
        """Take the steps that are left: upload the bundle, confirm the transaction, and write the receipt."""
        save = partial(solana.save_pending, self._pending_file, pending)
        bundle_bytes = None
        if pending.item:
            bundle_bytes = len(pending.item)
            turbo = Endpoint("turbo", self._options.turbo)
            save()
            self._upload(turbo, pending.item)
            pending.item = None
            save()
        self._store.progress(f"Waiting for {pending.network} to confirm")
        confirmed = solana.confirm(chain, signer, pending, save, self._options.wait)
        result: Result = "anchored" if confirmed else "unconfirmed"
        outcome = _outcome(result, pending.network, pending.statement)
        if pending.transaction:
            signed = solana.parse_transaction(pending.transaction)
            outcome = replace(outcome, signature=signed.signature)
            if confirmed:
                self._write_receipt(pending, signed)
                self._pending_file.unlink()
        return replace(outcome, bundle_bytes=bundle_bytes)

    def _upload(self, turbo: Endpoint, item: bytes) -> None:
        self._store.progress("Uploading the bundle")
        try:
            arweave.upload(turbo, item, self._options.wait)
        except Unreachable as error:
            raise Unreachable(f"{error} Run this again: the bundle is sent only if Turbo lacks it.") from None
        except MemoError:
            self._pending_file.unlink()
            raise

    def _write_receipt(self, pending: Pending, signed: Signed) -> None:
        with self._store.transaction() as tx:
            receipts = Receipts(tx)
            by_signature = {receipt.signature: receipt for receipt in receipts.on(pending.network)}
            if signed.signature in by_signature:
                return
            previous = by_signature.get(signed.statement.previous or "")
            previous_tree = receipts.tree(previous) if previous else {}
            parts = [Leaves(**tx.stamp(), leaves=leaves) for leaves in delta_in_parts(previous_tree, pending.tree)]
            receipt = Anchor(
                **tx.stamp(),
                network=pending.network,
                signer=signed.signer,
                signature=signed.signature,
                transaction=signed.transaction,
                statement=signed.statement,
                parts=tuple(part.id for part in parts),
                after=previous.id if previous else None,
                disowned=pending.disowned,
            )
            tx.append(*parts, receipt)


def _dry_run(store: Store, options: Options) -> Anchored:
    bundle_bytes = None
    with store.transaction() as tx:
        receipts = Receipts(tx)
        if options.bundle:
            # Any keys give the same size.
            payload = arweave.pack(tx, lambda _: bytes(32))
            bundle_bytes = len(arweave.data_item(Keypair(), payload, _BUNDLE_TAGS))
    if solana.pending_file(store.root, options.network).exists():
        store.tell("An earlier run is unfinished. If its transaction can still land, `anchor` finishes that one first.")
    statement = _statement(store, receipts.on(options.network), receipts.current_tree, commit=None)
    planned = replace(_outcome("planned", options.network, statement), bundle_bytes=bundle_bytes)
    return _outcome_if_unchanged(receipts, receipts.current_tree, options) or planned


def _tree_at(store: Store, commit: str) -> Tree:
    with tempfile.TemporaryDirectory(prefix="darwin-memo-anchor-") as scratch:
        return receipts_of(Snapshot(store, commit, Path(scratch)).store).current_tree


def _statement(store: Store, earlier: list[Anchor], tree: Tree, commit: str | None) -> Statement:
    return Statement(
        app="darwin-memo/1",
        store=keyring.public_id(store),
        root=hashing.root(tree),
        records=record_count(tree),
        previous=earlier[-1].signature if earlier else None,
        commit=commit and commit[:16],
    )


def _outcome_if_unchanged(receipts: Receipts, tree: Tree, options: Options) -> Anchored | None:
    """The last anchor, if it covers this tree and has a bundle where one is wanted."""
    anchors = receipts.on(options.network)
    if not anchors:
        return None
    last = anchors[-1]
    if receipts.changes([last], tree) != Changes() or (options.bundle and not last.statement.bundle):
        return None
    return replace(_outcome("unchanged", last.network, last.statement), signature=last.signature, lamports=0)


def _outcome(result: Result, network: Network, statement: Statement) -> Anchored:
    return Anchored(
        result=result,
        network=network,
        root=statement.root,
        records=statement.records,
        previous=statement.previous,
        bundle=statement.bundle,
        lamports=solana.FEE_LAMPORTS,
    )
