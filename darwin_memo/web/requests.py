"""Turns a plain function into a route: typed input, JSON output, and a status for each refusal."""

import hmac
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.text import decode_json, size

# JOINED calls:
# Turns a plain function into a route: typed input, JSON output, and a status for each refusal.

T = TypeVar("T")


class Paging(Struct, frozen=True):
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class Call:
    def __init__(self, request: Request, body: bytes) -> None:
        self.id: str = request.path_params.get("id", "")
        self._query = {name: value for name, value in request.query_params.items() if value}
        self._body = body
        self.as_of = self._query.get("as_of")

    def parameters(self, kind: type[T]) -> T:
        try:
            return msgspec.convert(self._query, kind, strict=False)
        except msgspec.ValidationError as error:
            raise MemoError(f"A parameter is not valid: {error}.") from None

    def body(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(decode_json(self._body).strip() or "{}", type=kind)
        except ValueError as error:
            raise MemoError(f"The body is not valid: {error}.") from None

    def page(self, name: str, items: Sequence[object]) -> dict[str, object]:
        paging = self.parameters(Paging)
        end = paging.offset + paging.limit
        return {name: items[paging.offset : end], "total": len(items), "next": end if end < len(items) else None}


def reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def route(method: str, path: str, handle: Callable[[Call], Any], *, refusal: str | None = None) -> Route:
    async def endpoint(request: Request) -> Response:
        if refusal:
            return reply({"error": refusal}, 403)
        try:
            return reply(await run_in_threadpool(handle, Call(request, await request.body())))
        except MemoError as error:
            return reply({"error": str(error)}, 404 if isinstance(error, Missing) else 400)
        except OSError as error:
            return reply({"error": f"Cannot use {error.filename}: {error.strerror}."}, 503)

    return Route(f"/api{path}", endpoint, methods=[method])


# JOINED guard:
# Stands before every request. Any page in the user's browser can send one to a port on loopback.

BODY_LIMIT = 1 << 20
POLICY = "default-src 'none'; script-src {}; style-src {}; img-src data:; base-uri 'none'; form-action 'none'"
_HEADERS = {
    "Content-Security-Policy": POLICY.format("'self'", "'self'") + "; connect-src 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
PUBLIC = ("/", "/app.js", "/app.css")


def agent_token(token: str) -> str:
    """Opens /mcp alone, so that an agent cannot turn to the API for a person's rights."""
    return hmac.new(token.encode(), b"agent", "sha256").hexdigest()[:32]


class Guard:
    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._hosts = [f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] != "lifespan" and (refusal := self._refusal(scope["path"], Headers(scope=scope))):
            await JSONResponse({"error": refusal[1]}, refusal[0])(scope, receive, with_headers)
        else:
            await self._app(scope, receive, with_headers)

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        if headers.get("host", "").lower() not in self._hosts:
            return 403, f"This server answers only to the host {self._hosts[0]}."
        if headers.get("origin") not in (None, *(f"http://{host}" for host in self._hosts)):
            return 403, "Requests from other origins are refused."
        scheme, _, given = headers.get("authorization", "").partition(" ")
        accepted = (self._token, agent_token(self._token)) if path == "/mcp" else (self._token,)
        known = any(hmac.compare_digest(given.strip().encode(), each.encode()) for each in accepted)
        if path not in PUBLIC and not (known and scheme.lower() == "bearer"):
            return 401, "Send the token that `darwin-memo ui` printed, as `Authorization: Bearer TOKEN`."
        if "transfer-encoding" in headers:
            return 411, f"Send a Content-Length, of at most {size(BODY_LIMIT)}."
        if int(headers.get("content-length", 0)) > BODY_LIMIT:
            return 413, f"The body is larger than the limit of {size(BODY_LIMIT)}."
        return None
