"""Anchoring needs libraries that only its extra installs."""

from importlib.util import find_spec

from darwin_memo.base.errors import MemoError
from darwin_memo.base.version import needs_extra


def require_extra() -> None:
    if not all(map(find_spec, ("cryptography", "shamir_mnemonic", "solders"))):
        raise MemoError(needs_extra("Anchoring", "anchor"))
