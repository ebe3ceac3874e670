"""Runs a project's command so that nothing of it outlives the call."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from darwin_memo.base.errors import Abstain
from darwin_memo.base.secrets import mask

_PIP_BOILERPLATE = ("note:", "hint:", "error: subprocess-exited", "error: metadata-generation", "× ", "╰─>")
# A command that prints for ever would fill the disk long before its time is up.
_MAX_LOG_BYTES = 256 << 20
_WATCH_SECONDS = 0.1

TIMEOUT_ADVICE = "Raise evaluation.timeout, or pass --timeout."


def run_logged(
    what: str,
    command: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    log: Path,
    limit: float,
    remedy: str = TIMEOUT_ADVICE,
    feed: Path | None = None,
) -> int:
    """Run a command, append its output to `log`, and return its exit code. Its process group ends, even on Ctrl-C."""
    with log.open("ab") as output, open(feed or os.devnull, "rb") as stdin:
        try:
            process = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=stdin, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            raise Abstain(f"{what} could not be started.", f"{command[0]}: {error.strerror}.") from None
    has_ended = threading.Event()
    complaints = []

    def end_group() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    def watch() -> None:
        deadline = time.monotonic() + limit
        while not has_ended.wait(min(_WATCH_SECONDS, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                complaints.append(f"{what} timed out after {limit:g} seconds. {remedy}")
            elif _size(log) > _MAX_LOG_BYTES:
                complaints.append(f"{what} printed more than the limit of {_MAX_LOG_BYTES >> 20} MiB. Make it quieter.")
            if complaints:
                end_group()
                return

    try:
        threading.Thread(target=watch).start()
        code = process.wait()
    finally:
        has_ended.set()
        end_group()
        process.wait()
    if complaints:
        raise Abstain(complaints[0])
    if code < 0:
        raise Abstain(f"{what} was killed by signal {-code} ({signal.strsignal(-code)}). Look at its log, and retry.")
    return code


def _size(log: Path) -> int:
    """Zero if the command has deleted its log."""
    try:
        return log.stat().st_size
    except OSError:
        return 0


def quote_log(log: Path) -> str:
    """Quote a log's last error, or else its last line, as a reason that a person can act on."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4000))
        lines = [line.strip(" =!") for line in file.read().decode(errors="replace").splitlines()]
    lines = [line for line in lines if line and not line.startswith(_PIP_BOILERPLATE)]
    if not lines:
        return ""
    errors = [line for line in lines if "error" in line.lower()]
    last_line = (errors or lines)[-1]
    return f"The log says: {mask(last_line)[:300]}"
