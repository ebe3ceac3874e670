"""What goes to Arweave: every lesson as ciphertext, and which lessons were forgotten."""

from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec import Struct

from darwin_memo.anchor.vault import seal, unseal
from darwin_memo.base.bounds import decode_json
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import FORMAT, Forgetting, Id
from darwin_memo.store.codec import check_format
from darwin_memo.store.transaction import Transaction

# Lengths are rounded up to this, so that they say little about the text.
_BLOCK = 64


class Kept(Struct, frozen=True):
    """A lesson's file as it is, so that restoring it changes no hash and causes no conflict."""

    file: str
    status: str
    pinned: bool


class Sealed(Struct, frozen=True):
    day: str
    ciphertext: bytes


class Bundle(Struct, frozen=True, kw_only=True):
    """`forgotten` gives the day of each forget receipt."""

    type: Literal["darwin-memo bundle"]
    format: int
    lessons: dict[Id, Sealed]
    forgotten: dict[Id, str]


def pack(tx: Transaction, key_of: Callable[[str], bytes]) -> bytes:
    files, lessons = dict(tx.bodies()), {}
    with tx.only(lambda record: record.id in files) as recorded:
        accounts = sorted(recorded.lessons(), key=lambda pair: pair[0].id)
    for lesson, account in accounts:
        if account.status in ("active", "held", "removed"):
            plain = msgspec.json.encode(Kept(files[lesson.id].decode(), account.status, account.pinned))
            padded = plain + b" " * (-len(plain) % _BLOCK)
            lessons[lesson.id] = Sealed(lesson.at[:10], seal(key_of(lesson.id), f"lesson {lesson.id}", padded))
    forgotten = dict(sorted((lesson, each.at[:10]) for each in tx.every(Forgetting) for lesson in each.lessons))
    return msgspec.json.encode(Bundle(type="darwin-memo bundle", format=FORMAT, lessons=lessons, forgotten=forgotten))


def parse_bundle(payload: bytes) -> Bundle:
    try:
        source = decode_json(payload)
        check_format("The bundle", source)
        return msgspec.json.decode(source, type=Bundle)
    except ValueError as error:
        raise MemoError(f"What the gateway gave is not a bundle: {error}.") from None


def open_lesson(bundle: Bundle, lesson: str, key: bytes) -> Kept | None:
    plain = unseal(key, f"lesson {lesson}", bundle.lessons[lesson].ciphertext)
    return None if plain is None else msgspec.json.decode(plain, type=Kept)
