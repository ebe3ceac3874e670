"""The signer's and the lessons' keys, which a keyring holds encrypted under a passphrase."""

import json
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

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line, read_text
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import Keyring, keyring_file, locked_keyring, read_keyring, write_keyring

DESTROY_PHRASE = "destroy all keys"
SCRYPT_COST = 17
_SIGNER_VARIABLE = "DARWIN_MEMO_ANCHOR_KEY"
_MAX_SIGNER_FILE_BYTES = 64 << 10
_MIN_PASSPHRASE_LENGTH = 12
_MAX_SHARES = 16
_NONCE_BYTES = 12

# Called only when the passphrase is needed.
AskPassphrase = Callable[[], str]


class Keys(Struct, frozen=True, kw_only=True):
    """A keyring as commands report it. `address` signs and pays, and `lessons` counts the lessons' keys."""

    file: str
    address: str
    lessons: int


class Vault:
    """An unlocked keyring."""

    def __init__(self, keyring: Keyring, passphrase: str) -> None:
        self.keyring = keyring
        self._master_key = _master_key(passphrase, keyring.salt, keyring.cost)
        secret = unseal(self._master_key, "signer", keyring.signer)
        if secret is None:
            raise MemoError("The passphrase is wrong.")
        self.signer = Keypair.from_bytes(secret)

    def key(self, lesson: str) -> bytes:
        """The lesson's key, made if it has none. The caller must write the keyring before it relies on a new key."""
        if lesson not in self.keyring.lessons:
            self.keyring.lessons[lesson] = seal(self._master_key, f"key {lesson}", os.urandom(32))
        key = unseal(self._master_key, f"key {lesson}", self.keyring.lessons[lesson])
        if key is None:
            raise MemoError(f"The key of lesson {lesson[:8]} is damaged, or another lesson's. Restore the keyring.")
        return key


def show(store: Store) -> Keys:
    path = keyring_file(store)
    keyring = read_keyring(path)
    return Keys(file=str(path), address=keyring.address, lessons=len(keyring.lessons))


def create(store: Store, ask: AskPassphrase, signer_file: Path | None = None) -> Keys:
    with locked_keyring(store) as path:
        if path.exists():
            raise MemoError(f"There are keys at {path} already, and they are never overwritten.")
        passphrase = ask()
        signer = given_signer(signer_file) or Keypair()
        write_keyring(path, _new_keyring(passphrase, signer, {}))
    return show(store)


def unlock(store: Store, ask: AskPassphrase) -> Vault:
    return Vault(read_keyring(keyring_file(store)), ask())


def change_passphrase(store: Store, old: str, new: str) -> Keys:
    with locked_keyring(store) as path:
        vault = Vault(read_keyring(path), old)
        lesson_keys = {lesson: vault.key(lesson) for lesson in vault.keyring.lessons}
        write_keyring(path, _new_keyring(new, vault.signer, lesson_keys))
    return show(store)


def split(store: Store, passphrase: str, needed: int, count: int) -> list[str]:
    """Check that the passphrase opens the keyring, and split it into shares."""
    unlock(store, lambda: passphrase)
    return split_into_shares(passphrase, needed, count)


def combine(store: Store, source: str) -> str:
    """The passphrase from its shares, one a line. Warns if there is a keyring that it does not open."""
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
    with locked_keyring(store) as path:
        keys = show(store)
        write_keyring(path, None)
    return keys


def given_signer(file: Path | None) -> Keypair | None:
    """The signer in this file, or else in the environment."""
    if file:
        return parse_signer(read_text(file, _MAX_SIGNER_FILE_BYTES), str(file))
    source = os.environ.get(_SIGNER_VARIABLE)
    if source:
        return parse_signer(source, _SIGNER_VARIABLE)
    return None


def parse_signer(source: str, name: str) -> Keypair:
    """Read a key as solana-keygen writes it, or in base58."""
    source = source.strip()
    try:
        if source.startswith("["):
            return Keypair.from_bytes(bytes(json.loads(source)))
        return Keypair.from_base58_string(source)
    except (ValueError, TypeError, RecursionError):
        raise MemoError(f"{name} is not a Solana key: give a JSON array of 64 numbers, or base58.") from None


def split_into_shares(passphrase: str, needed: int, count: int) -> list[str]:
    """The passphrase as SLIP-39 shares, which are lists of words with a checksum."""
    if not 2 <= needed <= count <= _MAX_SHARES:
        raise MemoError(f"Make at most {_MAX_SHARES} shares, and require from 2 of them up to all.")
    secret = os.fsencode(passphrase)
    # The standard wants 16 bytes or more, and an even number. Whole blocks also hide the length.
    padded = secret + bytes(-len(secret) % 32)
    return list(generate_mnemonics(1, [(needed, count)], padded)[0])


def combine_shares(lines: Iterable[str]) -> str:
    """The passphrase from its shares. They may be numbered, and there may be more than are needed."""
    shares: list[str] = []
    for line in lines:
        share = " ".join(line.lower().lstrip("0123456789.): \t").split())
        if share and share not in shares and len(shares) < _MAX_SHARES:
            shares.append(share)
    problem = "there is no share"
    for count in range(1, len(shares) + 1):
        try:
            return os.fsdecode(combine_mnemonics(shares[:count]).rstrip(b"\0"))
        except MnemonicError as error:
            problem = one_line(str(error), 200).rstrip(".")
    raise MemoError(f"The shares do not combine: {problem}. Give one share a line.")


def seal(key: bytes, name: str, secret: bytes) -> bytes:
    """Encrypt the secret. The ciphertext is bound to `name`, and opens under no other."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, secret, name.encode())


def unseal(key: bytes, name: str, sealed: bytes) -> bytes | None:
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], name.encode())
    except (InvalidTag, ValueError):
        return None


def _new_keyring(passphrase: str, signer: Keypair, lesson_keys: dict[str, bytes]) -> Keyring:
    if len(passphrase) < _MIN_PASSPHRASE_LENGTH:
        raise MemoError(f"The passphrase needs at least {_MIN_PASSPHRASE_LENGTH} characters.")
    salt = os.urandom(16)
    master_key = _master_key(passphrase, salt, SCRYPT_COST)
    sealed_keys = {lesson: seal(master_key, f"key {lesson}", key) for lesson, key in lesson_keys.items()}
    sealed_signer = seal(master_key, "signer", bytes(signer))
    return Keyring(salt=salt, cost=SCRYPT_COST, address=str(signer.pubkey()), signer=sealed_signer, lessons=sealed_keys)


def _master_key(passphrase: str, salt: bytes, cost: int) -> bytes:
    secret = os.fsencode(unicodedata.normalize("NFC", passphrase))
    return Scrypt(salt, length=32, n=2**cost, r=8, p=1).derive(secret)
