"""Encryption: keys under the passphrase, lessons under their keys. Each ciphertext is bound to its name."""

import os
import unicodedata

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from solders.keypair import Keypair

from darwin_memo.base.errors import MemoError
from darwin_memo.store.keyring import Keyring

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
