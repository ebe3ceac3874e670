"""Calls to outside services. None has a default address, so nothing is contacted that a person did not name."""

import os
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import requests

from darwin_memo.base.errors import MemoError

_SECONDS = 30
# Solana's public endpoints count requests over ten seconds.
PAUSES = (2.0, 10.0)
_REPLY_LIMIT = 256 << 20
_PUBLIC = {
    "rpc": "https://api.devnet.solana.com or https://api.mainnet-beta.solana.com",
    "turbo": "https://upload.ardrive.io",
    "gateway": "https://turbo-gateway.com",
}


class Unreachable(MemoError):
    """No usable answer came. The request may have had its effect all the same."""


class Busy(Unreachable):
    """The service is limiting our rate, as public ones often do."""


class Reply(NamedTuple):
    status: int
    body: bytes


class Endpoint:
    def __init__(self, name: str, given: str | None) -> None:
        variable = f"DARWIN_MEMO_{name.upper()}"
        self._url = (given or os.environ.get(variable) or "").strip()
        if not self._url.startswith(("https://", "http://")):
            raise MemoError(f"Name the service's URL with --{name} or {variable}, such as {_PUBLIC[name]}.")
        try:
            # The rest of a provider's URL often holds a key.
            self.host = urlsplit(self._url).hostname
        except ValueError as error:
            raise MemoError(f"The URL of --{name} is not valid: {error}.") from None

    def call(self, path: str = "", body: bytes | None = None, media: str = "application/json") -> Reply:
        for pause in PAUSES:
            with suppress(Busy):
                return self._call(path, body, media)
            time.sleep(pause)
        return self._call(path, body, media)

    def _call(self, path: str, body: bytes | None, media: str) -> Reply:
        url, method = self._url.rstrip("/") + path if path else self._url, "GET" if body is None else "POST"
        content = bytearray()
        try:
            with requests.request(
                method, url, data=body, headers={"Content-Type": media}, timeout=_SECONDS, stream=True
            ) as reply:
                for chunk in reply.iter_content(1 << 20):
                    content += chunk
                    if len(content) > _REPLY_LIMIT:
                        raise MemoError(f"{self.host} sent more than the limit of {_REPLY_LIMIT >> 20} MiB.")
        except requests.RequestException as error:
            raise Unreachable(f"{self.host} is unreachable ({type(error).__name__}).") from None
        if reply.status_code == 429:
            raise Busy(f"{self.host} is limiting our requests (HTTP 429).")
        if reply.status_code >= 500:
            raise Unreachable(f"{self.host} is unavailable (HTTP {reply.status_code}).")
        return Reply(reply.status_code, bytes(content))
