"""The few JSON-RPC calls that anchoring makes."""

import base64
import json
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

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Network, Statement
from darwin_memo.optional.anchor.endpoints import Busy, Endpoint, Unreachable
from darwin_memo.store.writes import refuse_link, replace_file

# JOINED memo:
# A statement as a signed Solana transaction with one Memo instruction.

MEMO_PROGRAM = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
FEE_LAMPORTS = 5000
# Older deployments of the program ran out of compute on longer ones.
MEMO_LIMIT = 400


class Signed(NamedTuple):
    signature: str
    signer: str
    statement: Statement


def parse_signer(source: str, name: str) -> Keypair:
    """As solana-keygen writes it, or in base58."""
    try:
        written = source.strip()
        return (
            Keypair.from_bytes(bytes(json.loads(written)))
            if written.startswith("[")
            else Keypair.from_base58_string(written)
        )
    except (ValueError, TypeError, RecursionError):
        raise MemoError(f"{name} is not a Solana key: give a JSON array of 64 numbers, or base58.") from None


def sign(signer: Keypair, statement: Statement, blockhash: str) -> str:
    """In base64."""
    memo = msgspec.json.encode(statement)
    if len(memo) > MEMO_LIMIT:
        raise MemoError(f"The memo would have {len(memo)} bytes, and the limit is {MEMO_LIMIT}.")
    instruction = Instruction(MEMO_PROGRAM, memo, [AccountMeta(signer.pubkey(), True, False)])
    transaction = Transaction.new_signed_with_payer(
        [instruction], signer.pubkey(), [signer], Hash.from_string(blockhash)
    )
    return base64.b64encode(bytes(transaction)).decode()


def read(encoded: str) -> Signed:
    """Raises ValueError for anything but a statement that its payer has signed."""
    transaction = Transaction.from_bytes(base64.b64decode(encoded))
    keys, valid = transaction.message.account_keys, transaction.verify_with_results()
    if not keys or not valid or not all(valid):
        raise ValueError("its signature is not valid")
    memos = [
        each.data for each in transaction.message.instructions if keys[each.program_id_index :][:1] == [MEMO_PROGRAM]
    ]
    if len(memos) != 1:
        raise ValueError("it is not one call of the Memo program")
    return Signed(str(transaction.signatures[0]), str(keys[0]), msgspec.json.decode(memos[0], type=Statement))


# JOINED solana:
# The few JSON-RPC calls that anchoring makes.

T = TypeVar("T")
MAINNET_GENESIS = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"
_CONFIRMED = {"commitment": "confirmed"}
_PAGE = 1000


class Rejected(Unreachable):
    """The node answered with an error of its own."""


class _Valued(Struct, Generic[T]):
    value: T


class Blockhash(Struct, rename="camel"):
    blockhash: Annotated[str, Meta(pattern=r"\A[1-9A-HJ-NP-Za-km-z]{32,44}\Z")]
    last_valid_block_height: int


class Status(Struct, rename="camel"):
    err: Any = None
    confirmation_status: str | None = None


class Landed(Struct):
    transaction: tuple[str, str]
    meta: Status


class _Listed(Struct):
    signature: str
    err: Any = None
    memo: str | None = None


class Chain:
    def __init__(self, url: str | None) -> None:
        self._endpoint = Endpoint("rpc", url)

    def _ask(self, kind: Any, method: str, *parameters: object) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        status, body = self._endpoint.call(body=msgspec.json.encode(request))
        try:
            reply = msgspec.json.decode(body, type=dict[str, Any])
            if isinstance(error := reply.get("error"), dict) and error.get("code") in (429, -32429):
                raise Busy(f"{self._endpoint.host} is limiting our requests (error 429).")
            if error:
                raise Rejected(f"{self._endpoint.host} refused {method}: {str(error)[:400]}")
            return msgspec.convert(reply["result"], kind)
        except (ValueError, KeyError, RecursionError):
            raise Unreachable(f"{self._endpoint.host} did not answer as a Solana node does (HTTP {status}).") from None

    def network(self) -> Network:
        """Any chain whose coins are not real counts as devnet."""
        return "mainnet" if self._ask(str, "getGenesisHash") == MAINNET_GENESIS else "devnet"

    def blockhash(self) -> Blockhash:
        found: Blockhash = self._ask(_Valued[Blockhash], "getLatestBlockhash", _CONFIRMED).value
        return found

    def final_height(self) -> int:
        return int(self._ask(int, "getBlockHeight", {"commitment": "finalized"}))

    def send(self, transaction: str) -> None:
        self._ask(str, "sendTransaction", transaction, {"encoding": "base64", "preflightCommitment": "confirmed"})

    def status(self, signature: str) -> Status | None:
        options = {"searchTransactionHistory": True}
        found: Status | None = self._ask(
            _Valued[tuple[Status | None]], "getSignatureStatuses", [signature], options
        ).value[0]
        return found

    def landed(self, signature: str) -> Landed | None:
        options = {"encoding": "base64", "maxSupportedTransactionVersion": 1, **_CONFIRMED}
        found: Landed | None = self._ask(Landed | None, "getTransaction", signature, options)
        return found

    def strays(self, signer: str, store: str, known: Collection[str]) -> list[tuple[Signed, str]]:
        """The signer's anchors of this store that are not `known`, oldest first, each with its transaction."""
        found = []
        for listed in self._history(signer):
            if listed.err is None and store in (listed.memo or "") and listed.signature not in known:
                landed = self.landed(listed.signature)
                # Anyone can post a memo that names an address.
                with suppress(ValueError):
                    signed = landed and read(landed.transaction[0])
                    if landed and signed and (signed.signer, signed.statement.store) == (signer, store):
                        found.append((signed, landed.transaction[0]))
        return found[::-1]

    def _history(self, address: str) -> Iterator[_Listed]:
        before: dict[str, str] = {}
        for _ in range(100):
            page = self._ask(
                list[_Listed], "getSignaturesForAddress", address, {"limit": _PAGE, **_CONFIRMED, **before}
            )
            yield from page
            if len(page) < _PAGE:
                return
            before = {"before": page[-1].signature}
        raise MemoError(f"{address} has over {100 * _PAGE:,} transactions, too many to search. Use a key of its own.")


# JOINED send:
# Gets one anchor onto the chain. Each step is saved before it is taken, so that a second run never pays twice.

PAUSE_SECONDS = 1.0
_LIMIT = 512 << 20
_POOR = ("AccountNotFound", "InsufficientFunds", "no record of a prior credit", "nsufficient funds")


class Pending(Struct, kw_only=True):
    """`item` is a bundle that has yet to be uploaded."""

    network: Network
    statement: Statement
    tree: dict[str, bytes]
    disowned: tuple[str, ...] = ()
    item: bytes | None = None
    transaction: str | None = None
    last_valid: int = 0


def pending_file(root: Path, network: Network) -> Path:
    return root / f"local/anchor-{network}.json"


def read_pending(path: Path) -> Pending | None:
    refuse_link(path)
    try:
        pending = msgspec.json.decode(text.read_bytes(path, _LIMIT), type=Pending) if path.exists() else None
        if pending and pending.transaction:
            read(pending.transaction)
        return pending
    except (ValueError, RecursionError) as error:
        raise MemoError(f"{path} is damaged ({error}). Wait two minutes for its transaction, then delete it.") from None


def save_pending(path: Path, pending: Pending) -> None:
    replace_file(path, msgspec.json.encode(pending), private=True)


def may_land(chain: Chain, pending: Pending) -> bool:
    if pending.transaction is None:
        return False
    return chain.final_height() <= pending.last_valid or bool(chain.status(read(pending.transaction).signature))


def confirm(chain: Chain, signer: Keypair, pending: Pending, save: Callable[[], None], seconds: float) -> bool:
    """Whether it was confirmed in time. The same bytes are sent again until they can no longer land."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if _advance(chain, signer, pending, save):
                return True
        except Unreachable:
            if time.monotonic() >= deadline and pending.transaction is None:
                raise
        if time.monotonic() >= deadline:
            return False
        time.sleep(PAUSE_SECONDS)


def _advance(chain: Chain, signer: Keypair, pending: Pending, save: Callable[[], None]) -> bool:
    if pending.transaction:
        # In this order: a transaction that is absent after its last block has passed will never land.
        expired = chain.final_height() > pending.last_valid
        status = chain.status(read(pending.transaction).signature)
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
        if any(sign in str(refusal) for sign in _POOR):
            faucet = " On devnet, `solana airdrop` gives some." if pending.network == "devnet" else ""
            raise MemoError(
                f"{signer.pubkey()} has too few funds for the fee of {FEE_LAMPORTS:,} lamports and the least "
                f"balance that an account must keep. Send it 0.002 SOL, and run this again.{faucet}"
            ) from None
        if not any(
            sign in str(refusal).lower().replace(" ", "") for sign in ("blockhashnotfound", "already", "behind")
        ):
            raise MemoError(str(refusal)) from None
    return False
