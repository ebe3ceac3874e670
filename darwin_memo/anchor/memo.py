"""A statement as a signed Solana transaction with one Memo instruction."""

import base64
import json
from typing import NamedTuple

import msgspec
from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.pubkey import Pubkey
from solders.transaction import Transaction

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Statement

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
