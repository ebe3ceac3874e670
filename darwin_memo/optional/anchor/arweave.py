"""Uploads to Arweave through Turbo, and downloads from a gateway."""

import base64
import hashlib
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct
from solders.keypair import Keypair

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import decode_json, one_line
from darwin_memo.ledger.records import FORMAT, Forgetting, Id
from darwin_memo.optional.anchor import solana
from darwin_memo.optional.anchor.endpoints import Endpoint, Unreachable
from darwin_memo.optional.anchor.keys import seal, unseal
from darwin_memo.store.codec import check_format
from darwin_memo.store.transaction import Transaction

# JOINED ans104:
# Signed Arweave data items (ANS-104), without a target or an anchor.

ED25519, SOLANA = 2, 4


def data_item(signer: Keypair, data: bytes, tags: Mapping[str, str], kind: int = SOLANA) -> bytes:
    owner, listed = bytes(signer.pubkey()), _avro(tags)
    digest = _deep_hash([b"dataitem", b"1", b"%d" % kind, owner, b"", b"", listed, data])
    signature = signer.sign_message(digest.hex().encode() if kind == SOLANA else digest)
    sizes = len(tags).to_bytes(8, "little") + len(listed).to_bytes(8, "little")
    return b"".join((kind.to_bytes(2, "little"), bytes(signature), owner, b"\0\0", sizes, listed, data))


def item_id(item: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(item[2:66]).digest()).rstrip(b"=").decode()


def _deep_hash(blobs: list[bytes]) -> bytes:
    def sha384(data: bytes) -> bytes:
        return hashlib.sha384(data).digest()

    digest = sha384(b"list%d" % len(blobs))
    for blob in blobs:
        digest = sha384(digest + sha384(sha384(b"blob%d" % len(blob)) + sha384(blob)))
    return digest


def _avro(tags: Mapping[str, str]) -> bytes:
    fields = [text.encode() for tag in tags.items() for text in tag]
    return _length(len(tags)) + b"".join(_length(len(field)) + field for field in fields) + b"\0" if tags else b""


def _length(number: int) -> bytes:
    """As a zigzag varint."""
    rest, encoded = number << 1, bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


# JOINED turbo:
# Uploads to Arweave through Turbo, and downloads from a gateway.

# A little under Turbo's 105 KiB.
FREE_SIZE = 100 << 10


class _Status(msgspec.Struct):
    status: Literal["CONFIRMED", "FINALIZED", "FAILED"]


def upload(turbo: Endpoint, item: bytes, seconds: float) -> None:
    """Turbo charges again for an item that it has finished with, so it is asked first. 202 means still in flight."""
    if _is_stored(turbo, item):
        return
    status, body = turbo.call("/v1/tx/solana", item, "application/octet-stream")
    if status == 402:
        raise MemoError(
            "Turbo asks for payment (402). Small items are free only until the lifetime allowance of a wallet or a "
            "network is used up. Buy Turbo credits for the signer's address, or anchor without --bundle."
        )
    if status not in (200, 202):
        raise MemoError(
            f"Turbo refused the bundle (HTTP {status}): {one_line(body[:400].decode(errors='replace'), 200)}"
        )
    deadline = time.monotonic() + seconds
    while status == 202 and not _is_stored(turbo, item):
        if time.monotonic() >= deadline:
            raise Unreachable(f"{turbo.host} has not finished with an earlier upload of the bundle.")
        time.sleep(solana.PAUSE_SECONDS)


def _is_stored(turbo: Endpoint, item: bytes) -> bool:
    status, body = turbo.call(f"/v1/tx/{item_id(item)}/status")
    if status == 404:
        return False
    with suppress(msgspec.DecodeError):
        if status == 200:
            return msgspec.json.decode(body, type=_Status).status != "FAILED"
    raise Unreachable(f"{turbo.host} did not say whether it has the bundle (HTTP {status}).")


def download(gateway: Endpoint, item: str) -> bytes:
    status, body = gateway.call(f"/raw/{item}")
    if status == 404:
        raise MemoError(f"{gateway.host} does not have the bundle {item}. A new one can take some minutes.")
    if status != 200:
        raise MemoError(f"{gateway.host} refused to give the bundle (HTTP {status}).")
    return body


# JOINED bundle:
# What goes to Arweave: every lesson as ciphertext, and which lessons were forgotten.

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
