"""Anchors as Solana transactions with one Memo instruction: signing them, sending them, and finding them again."""

import base64
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct
from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.pubkey import Pubkey
from solders.transaction import Transaction

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import read_bytes
from darwin_memo.ledger.records import Network, Statement
from darwin_memo.optional.anchor import endpoints
from darwin_memo.optional.anchor.endpoints import Busy, Endpoint, Unreachable
from darwin_memo.store.writes import refuse_link, replace_file

FEE_LAMPORTS = 5000
MAINNET_GENESIS = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"
_MEMO_PROGRAM = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
# Older deployments of the Memo program ran out of compute on longer memos.
_MAX_MEMO_BYTES = 400
_MAX_PENDING_BYTES = 512 << 20
_MAX_PAGES = 100
_PAGE_SIZE = 1000
_CONFIRMED = {"commitment": "confirmed"}
# Words in a node's refusal of a transaction. The harmless ones are matched without case and spaces.
_NO_FUNDS_WORDS = ("AccountNotFound", "InsufficientFunds", "no record of a prior credit", "nsufficient funds")
_HARMLESS_WORDS = ("blockhashnotfound", "already", "behind")

T = TypeVar("T")


class Rejected(Unreachable):
    """The node answered with an error of its own."""


class Signed(NamedTuple):
    """A transaction, in base64, whose signature has been checked, and what it says."""

    transaction: str
    signature: str
    signer: str
    statement: Statement


class Pending(Struct, kw_only=True):
    """An anchor on its way. It is saved before each step, so that a second run never pays twice.

    `item` is a bundle that has yet to be uploaded, and `last_valid` the last block in which `transaction` can land.
    """

    network: Network
    statement: Statement
    tree: dict[str, bytes]
    disowned: tuple[str, ...] = ()
    item: bytes | None = None
    transaction: str | None = None
    last_valid: int = 0


class Blockhash(Struct, rename="camel"):
    blockhash: Annotated[str, Meta(pattern=r"\A[1-9A-HJ-NP-Za-km-z]{32,44}\Z")]
    last_valid_block_height: int


class Status(Struct, rename="camel"):
    err: Any = None
    confirmation_status: str | None = None


class Landed(Struct):
    """`transaction` holds the transaction and the name of its encoding."""

    transaction: tuple[str, str]
    meta: Status


class _HistoryEntry(Struct):
    signature: str
    err: Any = None
    memo: str | None = None


class _Wrapped(Struct, Generic[T]):
    value: T


class Chain:
    """The few JSON-RPC calls that anchoring makes to a Solana node."""

    def __init__(self, url: str | None) -> None:
        self._endpoint = Endpoint("rpc", url)

    def network(self) -> Network:
        """The node's network. Any chain whose coins are not real counts as devnet."""
        return "mainnet" if self._call(str, "getGenesisHash") == MAINNET_GENESIS else "devnet"

    def blockhash(self) -> Blockhash:
        reply: _Wrapped[Blockhash] = self._call(_Wrapped[Blockhash], "getLatestBlockhash", _CONFIRMED)
        return reply.value

    def final_height(self) -> int:
        return int(self._call(int, "getBlockHeight", {"commitment": "finalized"}))

    def send(self, transaction: str) -> None:
        self._call(str, "sendTransaction", transaction, {"encoding": "base64", "preflightCommitment": "confirmed"})

    def status(self, signature: str) -> Status | None:
        options = {"searchTransactionHistory": True}
        reply = self._call(_Wrapped[tuple[Status | None]], "getSignatureStatuses", [signature], options)
        status: Status | None = reply.value[0]
        return status

    def landed(self, signature: str) -> Landed | None:
        options = {"encoding": "base64", "maxSupportedTransactionVersion": 1, **_CONFIRMED}
        landed: Landed | None = self._call(Landed | None, "getTransaction", signature, options)
        return landed

    def unknown_anchors(self, signer: str, store_id: str, known: Collection[str]) -> list[Signed]:
        """The signer's anchors of this store whose signatures are not `known`, oldest first."""
        anchors = []
        for entry in self._history(signer):
            if entry.err is not None or store_id not in (entry.memo or "") or entry.signature in known:
                continue
            if landed := self.landed(entry.signature):
                # Anyone can post a memo that names an address.
                with suppress(ValueError):
                    signed = parse_transaction(landed.transaction[0])
                    if signed.signer == signer and signed.statement.store == store_id:
                        anchors.append(signed)
        return anchors[::-1]

    def _history(self, address: str) -> Iterator[_HistoryEntry]:
        options = {"limit": _PAGE_SIZE, **_CONFIRMED}
        for _ in range(_MAX_PAGES):
            page = self._call(list[_HistoryEntry], "getSignaturesForAddress", address, options)
            yield from page
            if len(page) < _PAGE_SIZE:
                return
            options["before"] = page[-1].signature
        limit = _MAX_PAGES * _PAGE_SIZE
        raise MemoError(f"{address} has over {limit:,} transactions, too many to search. Use a key of its own.")

    def _call(self, result_type: Any, method: str, *parameters: object) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        status, body = self._endpoint.call(body=msgspec.json.encode(request))
        try:
            reply = msgspec.json.decode(body, type=dict[str, Any])
            error = reply.get("error")
            if isinstance(error, dict) and error.get("code") in (429, -32429):
                raise Busy(f"{self._endpoint.host} is limiting our requests (error 429).")
            if error:
                raise Rejected(f"{self._endpoint.host} refused {method}: {str(error)[:400]}")
            return msgspec.convert(reply["result"], result_type)
        except (ValueError, KeyError, RecursionError):
            raise Unreachable(f"{self._endpoint.host} did not answer as a Solana node does (HTTP {status}).") from None


def sign(signer: Keypair, statement: Statement, blockhash: str) -> str:
    """The transaction that posts this statement, in base64."""
    memo = msgspec.json.encode(statement)
    if len(memo) > _MAX_MEMO_BYTES:
        raise MemoError(f"The memo would have {len(memo)} bytes, and the limit is {_MAX_MEMO_BYTES}.")
    payer = signer.pubkey()
    instruction = Instruction(_MEMO_PROGRAM, memo, [AccountMeta(payer, is_signer=True, is_writable=False)])
    transaction = Transaction.new_signed_with_payer([instruction], payer, [signer], Hash.from_string(blockhash))
    return base64.b64encode(bytes(transaction)).decode()


def parse_transaction(encoded: str) -> Signed:
    """Read a transaction in base64. Raises ValueError for anything but a statement that its payer has signed."""
    transaction = Transaction.from_bytes(base64.b64decode(encoded))
    accounts = transaction.message.account_keys
    verified = transaction.verify_with_results()
    if not accounts or not verified or not all(verified):
        raise ValueError("its signature is not valid")
    memos = []
    for instruction in transaction.message.instructions:
        index = instruction.program_id_index
        if index < len(accounts) and accounts[index] == _MEMO_PROGRAM:
            memos.append(instruction.data)
    if len(memos) != 1:
        raise ValueError("it is not one call of the Memo program")
    statement = msgspec.json.decode(memos[0], type=Statement)
    return Signed(encoded, str(transaction.signatures[0]), str(accounts[0]), statement)


def pending_file(root: Path, network: Network) -> Path:
    return root / f"local/anchor-{network}.json"


def read_pending(path: Path) -> Pending | None:
    refuse_link(path)
    if not path.exists():
        return None
    try:
        pending = msgspec.json.decode(read_bytes(path, _MAX_PENDING_BYTES), type=Pending)
        if pending.transaction:
            parse_transaction(pending.transaction)
        return pending
    except (ValueError, RecursionError) as error:
        raise MemoError(f"{path} is damaged ({error}). Wait two minutes for its transaction, then delete it.") from None


def save_pending(path: Path, pending: Pending) -> None:
    replace_file(path, msgspec.json.encode(pending), private=True)


def may_land(chain: Chain, pending: Pending) -> bool:
    """Whether the pending transaction has landed, or still can."""
    if pending.transaction is None:
        return False
    if chain.final_height() <= pending.last_valid:
        return True
    return chain.status(parse_transaction(pending.transaction).signature) is not None


def confirm(chain: Chain, signer: Keypair, pending: Pending, save: Callable[[], None], seconds: float) -> bool:
    """Send the anchor until it is confirmed. Returns whether that happened in time."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if _check_or_send(chain, signer, pending, save):
                return True
        except Unreachable:
            if time.monotonic() >= deadline and pending.transaction is None:
                raise
        if time.monotonic() >= deadline:
            return False
        time.sleep(endpoints.POLL_SECONDS)


def _check_or_send(chain: Chain, signer: Keypair, pending: Pending, save: Callable[[], None]) -> bool:
    """Whether the anchor is confirmed. While it is absent, the same bytes are sent until they can no longer land."""
    if pending.transaction:
        # In this order: a transaction that is absent after its last block has passed will never land.
        expired = chain.final_height() > pending.last_valid
        status = chain.status(parse_transaction(pending.transaction).signature)
        if status and status.confirmation_status not in ("confirmed", "finalized"):
            return False
        if status and status.err is None:
            return True
        if status or expired:
            pending.transaction = None
            save()
        if status:
            raise MemoError(f"The transaction failed on the chain ({str(status.err)[:200]}). Run it again to retry.")
    if pending.transaction is None:
        recent = chain.blockhash()
        pending.transaction = sign(signer, pending.statement, recent.blockhash)
        pending.last_valid = recent.last_valid_block_height
        save()
    try:
        chain.send(pending.transaction)
    except Rejected as refusal:
        _raise_unless_harmless(str(refusal), signer, pending.network)
    return False


def _raise_unless_harmless(refusal: str, signer: Keypair, network: Network) -> None:
    if any(words in refusal for words in _NO_FUNDS_WORDS):
        faucet = " On devnet, `solana airdrop` gives some." if network == "devnet" else ""
        raise MemoError(
            f"{signer.pubkey()} has too few funds for the fee of {FEE_LAMPORTS:,} lamports and the least "
            f"balance that an account must keep. Send it 0.002 SOL, and run this again.{faucet}"
        ) from None
    normalized = refusal.lower().replace(" ", "")
    if not any(words in normalized for words in _HARMLESS_WORDS):
        raise MemoError(refusal) from None
