"""Runs a hook for an agent, and exits with 0 in time whatever happens, since a failure would erase the user's prompt.

A hook that needs the store does its work in a child process. The parent prints what the child sends, until the
deadline. A child that is late goes on alone, and leaves its lessons for the next hook to deliver.
"""

import gc
import json
import os
import select
import time
from contextlib import suppress

from darwin_memo.agents import fast_path
from darwin_memo.agents.clients import DEFAULT_CLIENT, read_hook_call
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import COMPACTION, END, STOP, Event

# Leaves time for the interpreter's own start and end.
_HOOK_SECONDS = 1.6
# A stop gets longer, since no later hook could deliver its answer. The clients allow ten seconds.
_STOP_SECONDS = 8.0
# Nobody waits for an answer at these moments, and Claude Code allows the second only 1.5 seconds.
_UNANSWERED_MOMENTS = (COMPACTION, END)
_INPUT_IDLE_SECONDS = 0.7
_MAX_INPUT_BYTES = 16 << 20
_CHUNK_BYTES = 1 << 20
_STDIN = 0
_STDOUT = 1
_STDERR = 2
# The parent sends this to the child once it has printed a reply.
_RECEIPT = b"."
_DID_NOTHING = "hook did nothing"


def run_hook(name: str, arguments: list[str]) -> None:
    if os.environ.get("DARWIN_MEMO_NESTED"):  # The agent is our own llm_command.
        return
    started = time.monotonic()
    gc.disable()
    options = _parse_options(arguments)
    try:
        client, event = read_hook_call(name, _read_payload(), options.get("--client", DEFAULT_CLIENT))
        if not event:
            return
        root = fast_path.store_for(event, options.get("--store"))
        fast_path.mark_before_commands(root, event)
        if fast_path.is_quiet(root, event):
            outcome = fast_path.IN_TIME
        else:
            outcome = _answer_in_child(client, event, root, deadline=started + _seconds_allowed(event))
        fast_path.note_run(root, client.name, outcome)
    except Exception as error:
        with suppress(OSError):
            os.write(_STDERR, _notice_line(f"the {name} {_DID_NOTHING}: {error}"))


def _parse_options(arguments: list[str]) -> dict[str, str]:
    """Maps each word to the next, which reads both `--client codex` and `--client=codex`, and rejects nothing."""
    words = []
    for argument in arguments:
        words += argument.split("=", 1)
    return dict(zip(words, words[1:], strict=False))  # noqa: RUF007


def _read_payload() -> object:
    """Reads JSON from stdin. Some clients leave stdin open, so a pause or a whole object also ends the reading."""
    data = bytearray()
    while _is_readable(_STDIN, _INPUT_IDLE_SECONDS):
        chunk = os.read(_STDIN, _CHUNK_BYTES)
        if not chunk:
            break
        data += chunk
        if len(data) > _MAX_INPUT_BYTES:
            raise ValueError(f"its input is larger than the limit of {_MAX_INPUT_BYTES >> 20} MiB.")
        if chunk.rstrip().endswith(b"}") and not _is_readable(_STDIN, 0):
            with suppress(ValueError, RecursionError):
                return json.loads(data)
    try:
        return json.loads(data or b"{}")
    except RecursionError:
        raise ValueError("its input is nested beyond the limit.") from None
    except ValueError as error:
        raise ValueError(f"its input is not JSON that can be read ({error}).") from None


def _is_readable(descriptor: int, within_seconds: float) -> bool:
    readable, _, _ = select.select([descriptor], [], [], within_seconds)
    return bool(readable)


def _seconds_allowed(event: Event) -> float:
    override = os.environ.get("DARWIN_MEMO_HOOK_SECONDS", "")
    if override.replace(".", "", 1).isdecimal():
        return min(float(override), 9999)
    if event.moment in _UNANSWERED_MOMENTS:
        return 0
    if event.moment == STOP:
        return _STOP_SECONDS
    return _HOOK_SECONDS


def _answer_in_child(client: Client, event: Event, root: str, deadline: float) -> bytes:
    """Returns the outcome: `IN_TIME`, `LATE` or `FAILED`."""
    from_child, to_parent = os.pipe()
    from_parent, to_child = os.pipe()
    if os.fork() == 0:
        os.close(from_child)
        os.close(to_child)
        _run_child(client, event, root, deadline, to_parent, from_parent)
    os.close(to_parent)
    return _relay(event, deadline, from_child, to_child)


def _run_child(client: Client, event: Event, root: str, deadline: float, to_parent: int, from_parent: int) -> None:
    """Answers the hook, and exits. Each reply or notice goes to the parent as one line."""

    def send(line: bytes) -> bool:
        try:
            _write_all(to_parent, line)
        except OSError:
            return False
        return True

    def notify(notice: str) -> None:
        send(_notice_line(notice))

    def deliver(text: str) -> bool:
        reply = json.dumps(client.reply(event, text))
        return send(reply.encode() + b"\n") and os.read(from_parent, 1) == _RECEIPT

    try:
        _detach_from_client()
        from darwin_memo.agents.hooks import respond

        respond(root, client, event, deliver, notify, deadline)
    except BaseException as error:
        notify(f"the {event.name} {_DID_NOTHING}: {error}")
    finally:
        os._exit(0)


def _detach_from_client() -> None:
    """Leaves the client's session and streams, so that the client neither waits for this process nor ends it."""
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (_STDIN, _STDOUT, _STDERR):
        os.dup2(null, descriptor)


def _relay(event: Event, deadline: float, from_child: int, to_child: int) -> bytes:
    """Prints the child's replies and notices until it ends or the deadline passes, and returns the outcome."""
    unfinished_line = b""
    answered = False
    failed = False
    while _is_readable(from_child, max(0, deadline - time.monotonic())):
        chunk = os.read(from_child, _CHUNK_BYTES)
        if not chunk:
            return fast_path.FAILED if failed else fast_path.IN_TIME
        *lines, unfinished_line = (unfinished_line + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"{"):
                _write_all(_STDOUT, line + b"\n")
                os.write(to_child, _RECEIPT)
                answered = True
            else:
                _write_all(_STDERR, line + b"\n")
                if _DID_NOTHING.encode() in line:
                    failed = True
    if answered or event.moment in _UNANSWERED_MOMENTS:
        return fast_path.IN_TIME
    return fast_path.LATE


def _write_all(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(data)


def _notice_line(notice: str) -> bytes:
    return f"darwin-memo: {' '.join(notice.split())}\n".encode(errors="replace")
