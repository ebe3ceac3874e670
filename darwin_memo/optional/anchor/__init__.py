"""Posts the store's hash on Solana, optionally with an encrypted bundle of its lessons on Arweave, and checks both.

Only `receipts` and `endpoints` can be imported without the `anchor` extra.
"""

from importlib.util import find_spec

from darwin_memo.base.errors import MemoError, needs_extra


def require_extra() -> None:
    if not all(find_spec(package) for package in ("cryptography", "shamir_mnemonic", "solders")):
        raise MemoError(needs_extra("Anchoring", "anchor"))
