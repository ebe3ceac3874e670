"""Runs one command as a whole process, measures it, and says whether it did what it had to."""

import ctypes
import json
import os
import re
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PROGRAM = (sys.executable, "-m", "darwin_memo")
_MAX_SECONDS = 180
_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER


class Step(NamedTuple):
    """A command that must end with `code`, and print something that `says` matches and of which `holds` is true."""

    name: str
    command: Sequence[str]
    says: str = ""
    code: int = 0
    holds: Callable[[str], bool] = lambda output: True
    feed: Path | str = os.devnull


class Measurement(NamedTuple):
    """`seconds` are of CPU, with all child processes. `fault` is empty if the step did what it had to."""

    name: str
    seconds: float
    mebibytes: float
    fault: str

    def __str__(self) -> str:
        return f"{self.name:<58}{self.seconds:6.2f} s {self.mebibytes:4.0f} MiB  {self.fault}"


def measure(step: Step, folder: Path) -> Measurement:
    """A child inherits its parent's peak memory. So a small process, which runs this file, starts the command."""
    with open(step.feed) as feed:
        report = subprocess.check_output([sys.executable, "-P", __file__, *step.command], cwd=folder, stdin=feed)
    seconds, mebibytes, code, output, complaints = json.loads(report)
    return Measurement(step.name, seconds, mebibytes, _fault(step, code, output, complaints))


def _run_and_report(command: Sequence[str]) -> None:
    if sys.platform == "linux":  # A hook works in a child for which it does not wait, and whose memory must count.
        ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_MAX_SECONDS)
    except subprocess.TimeoutExpired:
        done = subprocess.CompletedProcess(command, -signal.SIGKILL, "", "It took too long.")
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = usage.ru_utime + usage.ru_stime
    mebibytes = usage.ru_maxrss / 1024
    print(json.dumps([seconds, mebibytes, done.returncode, done.stdout, done.stderr]))


def _fault(step: Step, code: int, output: str, complaints: str) -> str:
    if code != step.code or "Traceback" in complaints:
        return f"FAULT: it ended with {code}: {(complaints or output)[-600:]}"
    if not re.search(step.says, output + complaints):
        return f"FAULT: it did not say {step.says!r}, but: {(output + complaints)[-400:]}"
    if not step.holds(output):
        return f"FAULT: its output of {len(output):,} characters is wrong: {output[:400]}"
    return ""


if __name__ == "__main__":
    _run_and_report(sys.argv[1:])
