"""Reads the client's messages from stdin, and never holds more of one than the limit."""

import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable

from anyio import to_thread
from mcp.shared.message import SessionMessage
from mcp.types import INVALID_REQUEST, ErrorData, JSONRPCError

from darwin_memo.base.text import size

MESSAGE_LIMIT = 2 << 20
_ID = re.compile(rb'(?<!\\)"id"\s*:\s*(?:(-?\d{1,18})|"([\w.:-]{1,100})")')
_EDGE = 400


async def bounded_lines(reply: Callable[[SessionMessage], Awaitable[None]]) -> AsyncIterator[str]:
    while line := await _read():
        if len(line) < MESSAGE_LIMIT or line.endswith(b"\n"):
            yield line.decode(errors="replace")
            continue
        # Clients put the id before the arguments or after them.
        opening, closing = line[:_EDGE], line[-_EDGE:]
        while not closing.endswith(b"\n") and (more := await _read()):
            closing = (closing + more)[-_EDGE:]
        if found := _ID.search(opening) or _ID.search(closing):
            said = f"The message is larger than the limit of {size(MESSAGE_LIMIT)}. Shorten it."
            identifier = int(found[1]) if found[1] else found[2].decode()
            error = ErrorData(code=INVALID_REQUEST, message=said)
            await reply(SessionMessage(JSONRPCError(jsonrpc="2.0", id=identifier, error=error)))


async def _read() -> bytes:
    return await to_thread.run_sync(sys.stdin.buffer.readline, MESSAGE_LIMIT)
