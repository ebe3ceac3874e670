"""Runs a hook for an agent: exit 0 within two seconds, whatever happens. A failure would erase the user's prompt."""

import json
import os
import select
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

# Leaves time for the interpreter's own start and end.
_SECONDS = 1.6
# These two have no answer to wait for, and Claude Code allows the second only 1.5 seconds.
_PATIENCE = {"PreCompact": 0.0, "SessionEnd": 0.0}
_INPUT_SECONDS = 0.7
_INPUT_LIMIT = 8 << 20


def run_hook(name: str, options: list[str]) -> None:
    """The work is done in a child. If that is late, it finishes warming the cache with nobody waiting."""
    if os.environ.get("DARWIN_MEMO_NESTED"):  # The agent is our own llm_command.
        return
    given = os.environ.get("DARWIN_MEMO_HOOK_SECONDS", "")
    deadline = time.monotonic() + (int(given[:4]) if given.isdecimal() else _PATIENCE.get(name, _SECONDS))
    with suppress(OSError):
        event = _read(0, time.monotonic() + _INPUT_SECONDS)
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.close(reading)
            _work(name, options, event, writing)
        os.close(writing)
        reply = _read(reading, deadline, until_end=True)
        os.close(reading)
        for line in reply.split(b"\n")[:-1]:
            os.write(1 if line.startswith(b"{") else 2, line + b"\n")


def _read(descriptor: int, deadline: float, until_end: bool = False) -> bytes:
    data = b""
    with suppress(OSError):
        while len(data) < _INPUT_LIMIT and select.select([descriptor], [], [], max(0, deadline - time.monotonic()))[0]:
            chunk = os.read(descriptor, 1 << 20)
            data += chunk
            if not chunk or time.monotonic() > deadline or (not until_end and _is_whole(data)):
                break
    return data


def _is_whole(data: bytes) -> bool:
    try:
        return data.rstrip().endswith(b"}") and json.loads(data) is not None
    except (ValueError, RecursionError):
        return False


def _work(name: str, options: list[str], data: bytes, pipe: int) -> None:
    def send(line: str) -> None:
        with open(pipe, "wb", closefd=False) as file:
            file.write(line.encode(errors="replace") + b"\n")

    def notify(notice: str) -> None:
        with suppress(OSError):
            send(f"darwin-memo: {' '.join(notice.split())}")

    try:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in range(3):
            os.dup2(nowhere, descriptor)

        from darwin_memo.agents.clients import DEFAULT, received
        from darwin_memo.agents.hooks import EVENTS
        from darwin_memo.store.folder import Store

        words = [word for option in options for word in option.split("=", 1)]
        given = dict(pairwise(words))
        client, event = received(name, json.loads(data or b"{}"), given.get("--client", DEFAULT))
        if event and name in EVENTS:
            store = (
                Store.at(Path(given["--store"]), notify) if "--store" in given else Store.above(Path(event.cwd), notify)
            )
            EVENTS[name](store, event, lambda text: send(json.dumps(client.reply(event, text))))
    except BaseException as error:
        notify(f"the {name} hook did nothing: {error}")
    finally:
        os._exit(0)
