"""Uploads to Arweave through Turbo, and downloads from a gateway."""

from darwin_memo.anchor.endpoints import Endpoint
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line

# A little under Turbo's 105 KiB.
FREE_SIZE = 100 << 10


def upload(turbo: Endpoint, item: bytes) -> None:
    """Sending an item again is harmless: Turbo knows it by its id, and answers 202."""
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


def download(gateway: Endpoint, item: str) -> bytes:
    status, body = gateway.call(f"/raw/{item}")
    if status == 404:
        raise MemoError(f"{gateway.host} does not have the bundle {item}. A new one can take some minutes.")
    if status != 200:
        raise MemoError(f"{gateway.host} refused to give the bundle (HTTP {status}).")
    return body
