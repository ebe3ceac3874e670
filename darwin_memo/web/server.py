"""Serves the dashboard on loopback."""

import errno
import os
import re
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from msgspec import Struct
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from darwin_memo.base.errors import MemoError
from darwin_memo.mcp.server import build_server
from darwin_memo.web.exports import BUNDLE, Place
from darwin_memo.web.requests import PUBLIC, Guard, agent_token, reply
from darwin_memo.web.routes import reading_routes, writing_routes


class Address(Struct, frozen=True, kw_only=True):
    """`url` holds the token in its fragment, which a browser never sends. An export has no `mcp`."""

    url: str
    api: str
    token: str
    mcp: str | None
    agent_token: str | None


def serve(place: Place, port: int, ready: Callable[[Address], None]) -> None:
    """Until it is interrupted."""
    token = os.environ.get("DARWIN_MEMO_UI_TOKEN") or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", token):
        raise MemoError("DARWIN_MEMO_UI_TOKEN needs at least 16 letters, digits, hyphens or underscores.")
    place.store.config()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = (
            "it is in use, perhaps by another dashboard"
            if error.errno == errno.EADDRINUSE
            else os.strerror(error.errno or 0)
        )
        raise MemoError(
            f"Cannot listen on port {port}: {why}. Choose another with --port, or any with --port 0."
        ) from None
    with listener:
        port = listener.getsockname()[1]
        home, live = f"http://127.0.0.1:{port}", not place.read_only
        app = Guard(_application(place), token, port)
        ready(
            Address(
                url=f"{home}/#token={token}",
                api=f"{home}/api",
                token=token,
                mcp=f"{home}/mcp" if live else None,
                agent_token=agent_token(token) if live else None,
            )
        )
        settings = uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False, timeout_graceful_shutdown=1)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(settings).run([listener])


def _application(place: Place) -> Starlette:
    app = Starlette()
    if not place.read_only:
        # The guard checks Host and Origin for every route.
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        app = build_server(place.store.project).streamable_http_app(json_response=True, transport_security=unchecked)
    app.router.routes += [*(Route(path, _file) for path in PUBLIC), *reading_routes(place), *writing_routes(place)]
    app.add_exception_handler(HTTPException, _no_route)
    return app


def _file(request: Request) -> Response:
    return FileResponse(BUNDLE / (request.url.path[1:] or "index.html"))


def _no_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 500
    return reply({"error": f"There is no route {request.method} {request.url.path[:100]}."}, status)
