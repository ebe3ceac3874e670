"""Anchoring the store's hash in public, and checking it. `receipts` and `latest` need no extra."""

from importlib.util import find_spec

from darwin_memo.base.errors import MemoError, needs_extra

# JOINED extra:
# Anchoring needs libraries that only its extra installs.


def require_extra() -> None:
    if not all(map(find_spec, ("cryptography", "shamir_mnemonic", "solders"))):
        raise MemoError(needs_extra("Anchoring", "anchor"))
