"""Anchoring needs libraries that only its extra installs."""

from importlib.util import find_spec

from darwin_memo.base.errors import MemoError


def require_extra() -> None:
    if not all(map(find_spec, ("cryptography", "shamir_mnemonic", "solders"))):
        raise MemoError("Anchoring needs the extra `anchor`: install darwin-memo from its source with [anchor].")
