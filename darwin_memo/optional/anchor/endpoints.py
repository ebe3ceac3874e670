"""HTTP calls to outside services. None has a default address, so nothing is contacted that a person did not name."""

import os
import time
from contextlib import suppress
from urllib.parse import urlsplit

import requests

from darwin_memo.base.errors import MemoError

# The pause before a service is asked again whether it has finished.
POLL_SECONDS = 1.0
# The pauses after a service has limited our rate. Solana's public endpoints count requests over ten seconds.
RETRY_SECONDS = (2.0, 10.0)
_TIMEOUT_SECONDS = 30
_MAX_REPLY_BYTES = 256 << 20
_EXAMPLE_URLS = {
    "rpc": "https://api.devnet.solana.com or https://api.mainnet-beta.solana.com",
    "turbo": "https://upload.ardrive.io",
    "gateway": "https://turbo-gateway.com",
}


class Unreachable(MemoError):
    """No usable answer came. The request may have had its effect all the same."""


class Busy(Unreachable):
    """The service is limiting our rate, as public ones often do."""


class Endpoint:
    """A service at `url`, or else at the URL in its environment variable. `name` is that of the command's option."""

    def __init__(self, name: str, url: str | None) -> None:
        variable = f"DARWIN_MEMO_{name.upper()}"
        self._url = (url or os.environ.get(variable, "")).strip()
        if not self._url.startswith(("https://", "http://")):
            raise MemoError(f"Name the service's URL with --{name} or {variable}, such as {_EXAMPLE_URLS[name]}.")
        try:
            # Messages show only the host, since the rest of a provider's URL often holds a key.
            self.host = urlsplit(self._url).hostname
        except ValueError as error:
            raise MemoError(f"The URL of --{name} is not valid: {error}.") from None

    def call(self, path: str = "", body: bytes | None = None, media: str = "application/json") -> tuple[int, bytes]:
        """POST the body, or GET if there is none. Returns the reply's status and body."""
        for pause in RETRY_SECONDS:
            with suppress(Busy):
                return self._call_once(path, body, media)
            time.sleep(pause)
        return self._call_once(path, body, media)

    def _call_once(self, path: str, body: bytes | None, media: str) -> tuple[int, bytes]:
        url = self._url
        if path:
            url = url.rstrip("/") + path
        method = "GET" if body is None else "POST"
        content = bytearray()
        try:
            with requests.request(
                method, url, data=body, headers={"Content-Type": media}, timeout=_TIMEOUT_SECONDS, stream=True
            ) as reply:
                for chunk in reply.iter_content(1 << 20):
                    content += chunk
                    if len(content) > _MAX_REPLY_BYTES:
                        raise MemoError(f"{self.host} sent more than the limit of {_MAX_REPLY_BYTES >> 20} MiB.")
        except requests.RequestException as error:
            raise Unreachable(f"{self.host} is unreachable ({type(error).__name__}).") from None
        if reply.status_code == 429:
            raise Busy(f"{self.host} is limiting our requests (HTTP 429).")
        if reply.status_code >= 500:
            raise Unreachable(f"{self.host} is unavailable (HTTP {reply.status_code}).")
        return reply.status_code, bytes(content)
