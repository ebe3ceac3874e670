"""Turns a plain function into a route: typed input, JSON output, and a status for each refusal."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from darwin_memo.base.bounds import decode_json
from darwin_memo.base.errors import MemoError, Missing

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
