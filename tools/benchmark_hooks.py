"""How long the hooks and `check` take at 1,000 lessons, each in turns with what it is compared with.

tools/dev python -m tools.benchmark_hooks

Half of the lessons forbid a pattern, and one in ten has a cue for a command or for an error. Times are
medians by the wall clock, which is what an agent waits for.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from tools.benchmark_speed import queries
from tools.scratch import commit, scratch_memory, synthetic_lessons

_OURS = Path(sys.executable).with_name("darwin-memo")
_TURNS = 21
_CODE = "".join(f"def step_{n}(scene):\n    return scene.advance({n}, seconds=0.016)\n" for n in range(2500))


def run(folder: Path, *command: str | Path, feed: str = "") -> float:
    data, started = feed.encode(), time.perf_counter()
    subprocess.run(command, cwd=folder, input=data, capture_output=True, check=True)
    return time.perf_counter() - started


def cued_lessons() -> list[dict[str, Any]]:
    lessons = synthetic_lessons(1000)
    for n, lesson in enumerate(lessons):
        if n % 2:
            lesson["forbid"] = [rf"\blegacy_{n}\(.*unsafe=True"]
        elif n % 20 == 0:
            lesson["on_command"] = [rf"\bmake bake-{n}\b"]
        elif n % 20 == 10:
            lesson["on_error"] = [rf"BakeError: slot {n}\b"]
    return lessons


def measure(folder: Path) -> None:
    memory, asked = scratch_memory(folder, cued_lessons()), queries(_TURNS)
    (folder / "engine").mkdir()
    (folder / "engine/scene.py").write_text(_CODE[:2000])
    commit(folder, "work")

    def payload(turn: int, tool: str, given: dict[str, str], **more: object) -> str:
        return json.dumps({"session_id": f"{turn}", "cwd": str(folder), "tool_name": tool, "tool_input": given, **more})

    def hook(event: str, sent: Callable[[int], str]) -> Callable[[int], float]:
        return lambda turn: run(folder, _OURS, "hook", event, feed=sent(turn))

    def bare(_: int) -> float:
        return run(folder, sys.executable, "-c", "pass")

    def query(turn: int) -> float:
        return run(folder, _OURS, "query", asked[turn])

    def compare(name: str, ours: Callable[[int], float], other: Callable[[int], float]) -> None:
        own, theirs = map(median, zip(*((ours(turn), other(turn)) for turn in range(_TURNS)), strict=True))
        print(f"{name}: {own:.3f} s; {other.__name__} {theirs:.3f} s; {own / theirs:.2f}×", flush=True)

    def command(turn: int) -> str:
        return payload(turn, "Bash", {"command": "make test"}, tool_response={"stdout": "12 passed\n"})

    def edit(turn: int) -> str:
        patch = {"structuredPatch": [{"lines": [f"+    legacy_{2 * turn + 1}(scene, unsafe=True)"]}]}
        return payload(turn, "Edit", {"file_path": str(folder / "engine/scene.py")}, tool_response=patch)

    def flood(turn: int) -> str:
        output = "compiling engine/scene.py ... still at work on it\n" * 100_000 + "BakeError: slot 10 is empty"
        return payload(turn, "Bash", {"command": "make test"}, error=output)

    for event, sent in (("PostToolUse", edit), ("PostToolUseFailure", flood)):
        said = subprocess.check_output([_OURS, "hook", event], cwd=folder, input=sent(_TURNS), text=True)
        assert "Shown because" in said, f"{event} served nothing"
    compare("before a command, with nothing to say", hook("PreToolUse", command), bare)
    compare("after a command, with nothing to say", hook("PostToolUse", command), bare)
    compare("after an edit that brings a lesson", hook("PostToolUse", edit), query)
    compare("after a failure with 5 MB of output", hook("PostToolUseFailure", flood), query)
    (folder / "engine/steps.py").write_text(_CODE)
    assert memory.check().lessons == 500
    compare("check of 5,000 lines with 500 patterns", lambda _: run(folder, _OURS, "check"), query)


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["DARWIN_MEMO_MODEL"] = "none"
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch).resolve())


if __name__ == "__main__":
    main()
