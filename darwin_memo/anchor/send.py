"""Gets one anchor onto the chain. Each step is saved before it is taken, so that a second run never pays twice."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct
from solders.keypair import Keypair

from darwin_memo.anchor import memo
from darwin_memo.anchor.endpoints import Unreachable
from darwin_memo.anchor.solana import Chain, Rejected
from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Network, Statement
from darwin_memo.store.writes import refuse_link, replace_file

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
            memo.read(pending.transaction)
        return pending
    except (ValueError, RecursionError) as error:
        raise MemoError(f"{path} is damaged ({error}). Wait two minutes for its transaction, then delete it.") from None


def save_pending(path: Path, pending: Pending) -> None:
    replace_file(path, msgspec.json.encode(pending), private=True)


def may_land(chain: Chain, pending: Pending) -> bool:
    if pending.transaction is None:
        return False
    return chain.final_height() <= pending.last_valid or bool(chain.status(memo.read(pending.transaction).signature))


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
        status = chain.status(memo.read(pending.transaction).signature)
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
        pending.transaction = memo.sign(signer, pending.statement, recent.blockhash)
        pending.last_valid = recent.last_valid_block_height
        save()
    try:
        chain.send(pending.transaction)
    except Rejected as refusal:
        if any(sign in str(refusal) for sign in _POOR):
            faucet = " On devnet, `solana airdrop` gives some." if pending.network == "devnet" else ""
            raise MemoError(
                f"{signer.pubkey()} has too few funds for the fee of {memo.FEE_LAMPORTS:,} lamports and the least "
                f"balance that an account must keep. Send it 0.002 SOL, and run this again.{faucet}"
            ) from None
        if not any(
            sign in str(refusal).lower().replace(" ", "") for sign in ("blockhashnotfound", "already", "behind")
        ):
            raise MemoError(str(refusal)) from None
    return False
