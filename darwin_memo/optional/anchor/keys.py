"""Make, unlock and destroy the keys."""

import os
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from msgspec import Struct
from shamir_mnemonic import MnemonicError, combine_mnemonics, generate_mnemonics
from solders.keypair import Keypair

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line
from darwin_memo.optional.anchor.solana import parse_signer
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import Keyring, held, keyring_file, read_keyring, write_keyring

# JOINED shares:
# The passphrase as SLIP-39 shares, which are lists of words with a checksum.

MOST_SHARES = 16


def split_into_shares(passphrase: str, needed: int, shares: int) -> list[str]:
    if not 2 <= needed <= shares <= MOST_SHARES:
        raise MemoError(f"Make at most {MOST_SHARES} shares, and require from 2 of them up to all.")
    secret = os.fsencode(passphrase)
    # The standard wants 16 bytes or more, and an even number. Whole blocks also hide the length.
    found: list[str] = generate_mnemonics(1, [(needed, shares)], secret + bytes(-len(secret) % 32))[0]
    return found


def combine_shares(lines: Iterable[str]) -> str:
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


# JOINED vault:
# Encryption: keys under the passphrase, lessons under their keys. Each ciphertext is bound to its name.

COST = 17
SHORTEST_PASSPHRASE = 12
_NONCE = 12


def seal(key: bytes, name: str, secret: bytes) -> bytes:
    nonce = os.urandom(_NONCE)
    return nonce + AESGCM(key).encrypt(nonce, secret, name.encode())


def unseal(key: bytes, name: str, sealed: bytes) -> bytes | None:
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE], sealed[_NONCE:], name.encode())
    except (InvalidTag, ValueError):
        return None


def _derived(passphrase: str, salt: bytes, cost: int) -> bytes:
    return Scrypt(salt, 32, 2**cost, 8, 1).derive(os.fsencode(unicodedata.normalize("NFC", passphrase)))


def new_keyring(passphrase: str, signer: Keypair, lessons: dict[str, bytes]) -> Keyring:
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise MemoError(f"The passphrase needs at least {SHORTEST_PASSPHRASE} characters.")
    salt = os.urandom(16)
    key = _derived(passphrase, salt, COST)
    wrapped = {lesson: seal(key, f"key {lesson}", secret) for lesson, secret in lessons.items()}
    return Keyring(
        salt=salt, cost=COST, address=str(signer.pubkey()), signer=seal(key, "signer", bytes(signer)), lessons=wrapped
    )


class Vault:
    """An unlocked keyring. Whoever adds a key writes the keyring before using it."""

    def __init__(self, keyring: Keyring, passphrase: str) -> None:
        self.keyring = keyring
        self._key = _derived(passphrase, keyring.salt, keyring.cost)
        secret = unseal(self._key, "signer", keyring.signer)
        if secret is None:
            raise MemoError("The passphrase is wrong.")
        self.signer = Keypair.from_bytes(secret)

    def key(self, lesson: str) -> bytes:
        if lesson not in self.keyring.lessons:
            self.keyring.lessons[lesson] = seal(self._key, f"key {lesson}", os.urandom(32))
        key = unseal(self._key, f"key {lesson}", self.keyring.lessons[lesson])
        if key is None:
            raise MemoError(f"The key of lesson {lesson[:8]} is damaged, or another lesson's. Restore the keyring.")
        return key


# JOINED keys:
# Make, unlock and destroy the keys.

# Called only when the passphrase is needed.
Ask = Callable[[], str]
KEY_VARIABLE = "DARWIN_MEMO_ANCHOR_KEY"
DESTROY_PHRASE = "destroy all keys"
_FILE_LIMIT = 64 << 10


class Keys(Struct, frozen=True, kw_only=True):
    """`address` signs and pays, and `lessons` counts the lessons' keys."""

    file: str
    address: str
    lessons: int


def show(store: Store) -> Keys:
    path = keyring_file(store)
    keyring = read_keyring(path)
    return Keys(file=str(path), address=keyring.address, lessons=len(keyring.lessons))


def given_signer(file: Path | None) -> Keypair | None:
    if file:
        return parse_signer(text.read_text(file, _FILE_LIMIT), str(file))
    return parse_signer(written, KEY_VARIABLE) if (written := os.environ.get(KEY_VARIABLE)) else None


def create(store: Store, ask: Ask, signer_file: Path | None = None) -> Keys:
    with held(store) as path:
        if path.exists():
            raise MemoError(f"There are keys at {path} already, and they are never overwritten.")
        write_keyring(path, new_keyring(ask(), given_signer(signer_file) or Keypair(), {}))
    return show(store)


def unlock(store: Store, ask: Ask) -> Vault:
    return Vault(read_keyring(keyring_file(store)), ask())


def change_passphrase(store: Store, old: str, new: str) -> Keys:
    with held(store) as path:
        vault = Vault(read_keyring(path), old)
        write_keyring(path, new_keyring(new, vault.signer, {each: vault.key(each) for each in vault.keyring.lessons}))
    return show(store)


def split(store: Store, passphrase: str, needed: int, count: int) -> list[str]:
    unlock(store, lambda: passphrase)
    return split_into_shares(passphrase, needed, count)


def combine(store: Store, source: str) -> str:
    passphrase = combine_shares(source.splitlines())
    try:
        if keyring_file(store).exists():
            unlock(store, lambda: passphrase)
    except MemoError:
        store.tell("These shares give a passphrase that does not open the keys. It may have been changed since.")
    return passphrase


def destroy(store: Store, phrase: str) -> Keys:
    if phrase.strip() != DESTROY_PHRASE:
        raise MemoError(f"Nothing was destroyed. The phrase is: {DESTROY_PHRASE}")
    with held(store) as path:
        keys = show(store)
        write_keyring(path, None)
    return keys
