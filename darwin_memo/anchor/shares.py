"""The passphrase as SLIP-39 shares, which are lists of words with a checksum."""

import os
from collections.abc import Iterable

from shamir_mnemonic import MnemonicError, combine_mnemonics, generate_mnemonics

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line

MOST_SHARES = 16


def split(passphrase: str, needed: int, shares: int) -> list[str]:
    if not 2 <= needed <= shares <= MOST_SHARES:
        raise MemoError(f"Make at most {MOST_SHARES} shares, and require from 2 of them up to all.")
    secret = os.fsencode(passphrase)
    # The standard wants 16 bytes or more, and an even number. Whole blocks also hide the length.
    found: list[str] = generate_mnemonics(1, [(needed, shares)], secret + bytes(-len(secret) % 32))[0]
    return found


def combine(lines: Iterable[str]) -> str:
    """More shares than are needed are fine, and so is numbering before each."""
    given = list(
        dict.fromkeys(filter(None, (" ".join(line.lower().lstrip("0123456789.): \t").split()) for line in lines)))
    )
    trouble = "there is no share"
    for number in range(1, min(len(given), MOST_SHARES) + 1):
        try:
            return os.fsdecode(combine_mnemonics(given[:number]).rstrip(b"\0"))
        except MnemonicError as error:
            trouble = one_line(str(error), 200).rstrip(".")
    raise MemoError(f"The shares do not combine: {trouble}. Give one share a line.")
