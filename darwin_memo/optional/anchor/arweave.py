"""Bundles of encrypted lessons: their format, their upload to Arweave through Turbo, and their download."""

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
from darwin_memo.optional.anchor import endpoints
from darwin_memo.optional.anchor.endpoints import Endpoint, Unreachable
from darwin_memo.optional.anchor.keys import seal, unseal
from darwin_memo.store.codec import check_format
from darwin_memo.store.transaction import Transaction

# The largest free upload, in bytes: a little under Turbo's 105 KiB.
MAX_FREE_BYTES = 100 << 10
# A lesson is padded to a multiple of this, so that its length says little about its text.
_BLOCK_BYTES = 64
_SOLANA_SIGNATURE_TYPE = 4


class BundledLesson(Struct, frozen=True):
    """`file` is the lesson's file as it is, so that restoring it changes no hash and causes no conflict."""

    file: str
    status: str
    pinned: bool


class Sealed(Struct, frozen=True):
    """An encrypted `BundledLesson`, and the day on which the lesson was saved."""

    day: str
    ciphertext: bytes


class Bundle(Struct, frozen=True, kw_only=True):
    """What goes to Arweave. `forgotten` gives the day on which each forgotten lesson was forgotten."""

    type: Literal["darwin-memo bundle"]
    format: int
    lessons: dict[Id, Sealed]
    forgotten: dict[Id, str]


class _UploadStatus(Struct):
    status: Literal["CONFIRMED", "FINALIZED", "FAILED"]


def pack(tx: Transaction, key_of: Callable[[str], bytes]) -> bytes:
    """The store's bundle as JSON, with every lesson encrypted under its own key."""
    files = dict(tx.bodies())
    with tx.only(lambda record: record.id in files) as recorded:
        accounts = sorted(recorded.lessons(), key=lambda pair: pair[0].id)
    lessons = {}
    for lesson, account in accounts:
        if account.status in ("active", "held", "removed"):
            plain = msgspec.json.encode(BundledLesson(files[lesson.id].decode(), account.status, account.pinned))
            padded = plain + b" " * (-len(plain) % _BLOCK_BYTES)
            lessons[lesson.id] = Sealed(lesson.at[:10], seal(key_of(lesson.id), f"lesson {lesson.id}", padded))
    forgotten: list[tuple[str, str]] = []
    for forgetting in tx.every(Forgetting):
        for lesson_id in forgetting.lessons:
            forgotten.append((lesson_id, forgetting.at[:10]))
    bundle = Bundle(type="darwin-memo bundle", format=FORMAT, lessons=lessons, forgotten=dict(sorted(forgotten)))
    return msgspec.json.encode(bundle)


def payload_hash(payload: bytes) -> str:
    """The hash by which an anchor names a bundle's JSON."""
    return hashlib.sha256(payload).hexdigest()[:32]


def parse_bundle(payload: bytes) -> Bundle:
    try:
        source = decode_json(payload)
        check_format("The bundle", source)
        return msgspec.json.decode(source, type=Bundle)
    except ValueError as error:
        raise MemoError(f"What the gateway gave is not a bundle: {error}.") from None


def open_lesson(bundle: Bundle, lesson: str, key: bytes) -> BundledLesson | None:
    """Decrypt one lesson. Returns None if the key does not open it."""
    plain = unseal(key, f"lesson {lesson}", bundle.lessons[lesson].ciphertext)
    if plain is None:
        return None
    return msgspec.json.decode(plain, type=BundledLesson)


def data_item(signer: Keypair, data: bytes, tags: Mapping[str, str]) -> bytes:
    """A signed Arweave data item (ANS-104) with at least one tag, and without the optional target and anchor."""
    owner = bytes(signer.pubkey())
    encoded_tags = _avro_tags(tags)
    digest = _deep_hash([b"dataitem", b"1", b"%d" % _SOLANA_SIGNATURE_TYPE, owner, b"", b"", encoded_tags, data])
    signature = signer.sign_message(digest.hex().encode())
    header = _SOLANA_SIGNATURE_TYPE.to_bytes(2, "little") + bytes(signature) + owner + b"\0\0"
    sizes = len(tags).to_bytes(8, "little") + len(encoded_tags).to_bytes(8, "little")
    return header + sizes + encoded_tags + data


def item_id(item: bytes) -> str:
    signature = item[2:66]
    return base64.urlsafe_b64encode(hashlib.sha256(signature).digest()).rstrip(b"=").decode()


def upload(turbo: Endpoint, item: bytes, seconds: float) -> None:
    """Upload the item unless Turbo has it, since Turbo charges again for an item that it has finished with."""
    if _is_stored(turbo, item):
        return
    status, body = turbo.call("/v1/tx/solana", item, "application/octet-stream")
    if status == 200:
        return
    if status == 402:
        raise MemoError(
            "Turbo asks for payment (402). Small items are free only until the lifetime allowance of a wallet or a "
            "network is used up. Buy Turbo credits for the signer's address, or anchor without --bundle."
        )
    if status != 202:
        reason = one_line(body[:400].decode(errors="replace"), 200)
        raise MemoError(f"Turbo refused the bundle (HTTP {status}): {reason}")
    # 202 means that an earlier upload is still in flight.
    deadline = time.monotonic() + seconds
    while not _is_stored(turbo, item):
        if time.monotonic() >= deadline:
            raise Unreachable(f"{turbo.host} has not finished with an earlier upload of the bundle.")
        time.sleep(endpoints.POLL_SECONDS)


def download(gateway: Endpoint, bundle_id: str) -> bytes:
    status, body = gateway.call(f"/raw/{bundle_id}")
    if status == 404:
        raise MemoError(f"{gateway.host} does not have the bundle {bundle_id}. A new one can take some minutes.")
    if status != 200:
        raise MemoError(f"{gateway.host} refused to give the bundle (HTTP {status}).")
    return body


def _avro_tags(tags: Mapping[str, str]) -> bytes:
    encoded = _zigzag_varint(len(tags))
    for name, value in tags.items():
        for field in (name.encode(), value.encode()):
            encoded += _zigzag_varint(len(field)) + field
    return encoded + b"\0"


def _zigzag_varint(number: int) -> bytes:
    rest = number << 1
    encoded = []
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _deep_hash(blobs: list[bytes]) -> bytes:
    def sha384(data: bytes) -> bytes:
        return hashlib.sha384(data).digest()

    digest = sha384(b"list%d" % len(blobs))
    for blob in blobs:
        digest = sha384(digest + sha384(sha384(b"blob%d" % len(blob)) + sha384(blob)))
    return digest


def _is_stored(turbo: Endpoint, item: bytes) -> bool:
    status, body = turbo.call(f"/v1/tx/{item_id(item)}/status")
    if status == 404:
        return False
    if status == 200:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(body, type=_UploadStatus).status != "FAILED"
    raise Unreachable(f"{turbo.host} did not say whether it has the bundle (HTTP {status}).")
