"""Serves the dashboard on loopback, behind a guard that checks every request."""

import errno
import hmac
import os
import re
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from msgspec import Struct
from msgspec.structs import replace
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import size_in_words
from darwin_memo.mcp.server import build_server
from darwin_memo.web.exports import BUNDLE, POLICY, ShownStore
from darwin_memo.web.routes import error_response, reading_routes, writing_routes

_MAX_BODY_BYTES = 1 << 20
_PUBLIC_PATHS = ("/", "/app.js", "/app.css")
_SECURITY_HEADERS = {
    "Content-Security-Policy": POLICY.format("'self'", "'self'") + "; connect-src 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Address(Struct, frozen=True, kw_only=True):
    """`url` holds the token in its fragment, which a browser never sends. An export has no `mcp`."""

    url: str
    api: str
    token: str
    mcp: str | None = None
    agent_token: str | None = None


def serve(place: ShownStore, port: int, ready: Callable[[Address], None]) -> None:
    """Calls `ready` once the port is open, and serves until it is interrupted."""
    token = os.environ.get("DARWIN_MEMO_UI_TOKEN") or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", token):
        raise MemoError("DARWIN_MEMO_UI_TOKEN needs at least 16 letters, digits, hyphens or underscores.")
    place.store.config()  # Bad settings are reported now, and not at the first request.
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        app = _Guard(_application(place), token, port)
        home = f"http://127.0.0.1:{port}"
        address = Address(url=f"{home}/#token={token}", api=f"{home}/api", token=token)
        if not place.read_only:
            address = replace(address, mcp=f"{home}/mcp", agent_token=_agent_token(token))
        ready(address)
        settings = uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False, timeout_graceful_shutdown=1)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(settings).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        if error.errno == errno.EADDRINUSE:
            why = "it is in use, perhaps by another dashboard"
        raise MemoError(
            f"Cannot listen on port {port}: {why}. Choose another with --port, or any with --port 0."
        ) from None


def _application(place: ShownStore) -> Starlette:
    app = Starlette()
    if not place.read_only:
        # The guard checks Host and Origin for every route.
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        app = build_server(place.store.project).streamable_http_app(json_response=True, transport_security=unchecked)
    app.router.routes += [Route(path, _bundled_file) for path in _PUBLIC_PATHS]
    app.router.routes += reading_routes(place) + writing_routes(place)
    app.add_exception_handler(HTTPException, _no_route)
    return app


def _bundled_file(request: Request) -> Response:
    return FileResponse(BUNDLE / (request.url.path[1:] or "index.html"))


def _no_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 500
    return error_response(status, f"There is no route {request.method} {request.url.path[:100]}.")


def _agent_token(token: str) -> str:
    """A token that opens /mcp alone, so that an agent cannot turn to the API for a person's rights."""
    return hmac.new(token.encode(), b"agent", "sha256").hexdigest()[:32]


class _Guard:
    """Checks every request's host, origin, token and size. Any page in the user's browser can send one to loopback."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._hosts = [f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")]
        self._origins = [f"http://{host}" for host in self._hosts]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] != "lifespan":
            app = self._refusal(scope["path"], Headers(scope=scope)) or self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        if headers.get("host", "").lower() not in self._hosts:
            return error_response(403, f"This server answers only to the host {self._hosts[0]}.")
        if "origin" in headers and headers["origin"] not in self._origins:
            return error_response(403, "Requests from other origins are refused.")
        if path not in _PUBLIC_PATHS and not self._is_authorized(path, headers.get("authorization", "")):
            return error_response(
                401, "Send the token that `darwin-memo ui` printed, as `Authorization: Bearer TOKEN`."
            )
        if "transfer-encoding" in headers:
            return error_response(411, f"Send a Content-Length, of at most {size_in_words(_MAX_BODY_BYTES)}.")
        if int(headers.get("content-length", 0)) > _MAX_BODY_BYTES:
            return error_response(413, f"The body is larger than the limit of {size_in_words(_MAX_BODY_BYTES)}.")
        return None

    def _is_authorized(self, path: str, authorization: str) -> bool:
        scheme, _, sent_token = authorization.partition(" ")
        accepted = [self._token]
        if path == "/mcp":
            accepted.append(_agent_token(self._token))
        is_known = any(hmac.compare_digest(sent_token.strip().encode(), token.encode()) for token in accepted)
        return is_known and scheme.lower() == "bearer"
