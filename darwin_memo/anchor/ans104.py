"""Signed Arweave data items (ANS-104), without a target or an anchor."""

import base64
import hashlib
from collections.abc import Mapping

from solders.keypair import Keypair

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
