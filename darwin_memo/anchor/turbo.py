"""Uploads to Arweave through Turbo, and downloads from a gateway."""

import time
from contextlib import suppress
from typing import Literal

import msgspec

from darwin_memo.anchor import ans104, send
from darwin_memo.anchor.endpoints import Endpoint, Unreachable
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line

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
        time.sleep(send.PAUSE_SECONDS)


def _is_stored(turbo: Endpoint, item: bytes) -> bool:
    status, body = turbo.call(f"/v1/tx/{ans104.item_id(item)}/status")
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
