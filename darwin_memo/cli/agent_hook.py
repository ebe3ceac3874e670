"""Runs a hook for an agent: exit 0 within its time, whatever happens. A failure would erase the user's prompt."""

import gc
import json
import os
import select
import time
from contextlib import suppress

from darwin_memo.agents import fast_path
from darwin_memo.agents.clients import DEFAULT, received
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import COMPACTION, END, STOP, Event

# Leaves time for the interpreter's own start and end.
_SECONDS = 1.6
# Nothing follows a stop that could make up for it. The clients allow ten.
_LAST_SECONDS = 8.0
_DID_NOTHING = "hook did nothing"
_IDLE_SECONDS = 0.7
_INPUT_LIMIT = 16 << 20


def run_hook(name: str, options: list[str]) -> None:
    if os.environ.get("DARWIN_MEMO_NESTED"):  # The agent is our own llm_command.
        return
    started = time.monotonic()
    gc.disable()
    words = [word for option in options for word in option.split("=", 1)]
    given = dict(zip(words, words[1:], strict=False))  # noqa: RUF007
    try:
        client, event = received(name, _payload(), given.get("--client", DEFAULT))
        if event:
            root = fast_path.store_for(event, given.get("--store"))
            fast_path.mark_before_commands(root, event)
            outcome = fast_path.IN_TIME
            if not fast_path.is_quiet(root, event):
                outcome = _answer(client, event, root, started + _patience(event))
            fast_path.note_run(root, client.name, outcome)
    except Exception as error:
        with suppress(OSError):
            os.write(2, _notice(f"the {name} {_DID_NOTHING}: {error}"))


def _patience(event: Event) -> float:
    given = os.environ.get("DARWIN_MEMO_HOOK_SECONDS", "")
    if given.replace(".", "", 1).isdecimal():
        return min(float(given), 9999)
    if event.moment in (COMPACTION, END):  # No answer is awaited, and Claude Code allows the second only 1.5 seconds.
        return 0
    return _LAST_SECONDS if event.moment == STOP else _SECONDS


def _payload() -> object:
    """Some clients leave stdin open, so whole JSON ends the reading too."""
    data = bytearray()
    while select.select([0], [], [], _IDLE_SECONDS)[0] and (chunk := os.read(0, 1 << 20)):
        data += chunk
        if len(data) > _INPUT_LIMIT:
            raise ValueError(f"its input is larger than the limit of {_INPUT_LIMIT >> 20} MiB.")
        if chunk.rstrip().endswith(b"}") and not select.select([0], [], [], 0)[0]:
            with suppress(ValueError, RecursionError):
                return json.loads(data)
    try:
        return json.loads(data or b"{}")
    except RecursionError:
        raise ValueError("its input is nested beyond the limit.") from None
    except ValueError as error:
        raise ValueError(f"its input is not JSON that can be read ({error}).") from None


def _notice(words: str) -> bytes:
    return f"darwin-memo: {' '.join(words.split())}\n".encode(errors="replace")


def _answer(client: Client, event: Event, root: str, deadline: float) -> bytes:
    """Returns how it went. The work is done in a child, which if late goes on and leaves its answer for later."""
    (reading, writing), (hearing, confirming) = os.pipe(), os.pipe()
    if os.fork() == 0:
        os.close(reading)
        os.close(confirming)
        _work(client, event, root, deadline, (writing, hearing))
    os.close(writing)
    data, answered, failed = b"", event.moment in (COMPACTION, END), False
    while select.select([reading], [], [], max(0, deadline - time.monotonic()))[0]:
        if not (chunk := os.read(reading, 1 << 20)):
            return fast_path.FAILED if failed else fast_path.IN_TIME
        *lines, data = (data + chunk).split(b"\n")
        for line in lines:
            with open(1 if line.startswith(b"{") else 2, "wb", closefd=False) as stream:
                stream.write(line + b"\n")
            if line.startswith(b"{"):
                os.write(confirming, b".")
                answered = True
            failed |= _DID_NOTHING.encode() in line and not line.startswith(b"{")
    return fast_path.IN_TIME if answered else fast_path.LATE


def _work(client: Client, event: Event, root: str, deadline: float, pipes: tuple[int, int]) -> None:
    def send(line: bytes) -> bool:
        with suppress(OSError), open(pipes[0], "wb", closefd=False) as file:
            file.write(line)
            file.flush()
            return True
        return False

    def notify(notice: str) -> None:
        send(_notice(notice))

    def deliver(words: str) -> bool:
        return send(json.dumps(client.reply(event, words)).encode() + b"\n") and os.read(pipes[1], 1) == b"."

    try:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in range(3):
            os.dup2(nowhere, descriptor)

        from darwin_memo.agents.hooks import respond

        respond(root, client, event, deliver, notify, deadline)
    except BaseException as error:
        notify(f"the {event.name} {_DID_NOTHING}: {error}")
    finally:
        os._exit(0)
