"""Anchor the store's hash in public, and check it. All but `standing` need the extra `anchor`."""

from importlib.util import find_spec

from darwin_memo.errors import MemoError


def require_extra() -> None:
    if not all(map(find_spec, ("cryptography", "shamir_mnemonic", "solders"))):
        raise MemoError("Anchoring needs the extra `anchor`: install darwin-memo from its source with [anchor].")
