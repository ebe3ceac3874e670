"""Make, unlock and destroy the keys."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from solders.keypair import Keypair

from darwin_memo.anchor import shares
from darwin_memo.anchor.memo import parse_signer
from darwin_memo.anchor.vault import Vault, new_keyring
from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import held, keyring_file, read_keyring, write_keyring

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
    return shares.split(passphrase, needed, count)


def combine(store: Store, source: str) -> str:
    passphrase = shares.combine(source.splitlines())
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
