"""How long the hooks and `check` take, on Linux: in CPU time, with the wall clock after the slash.

tools/dev python -m tools.benchmark_hooks [--files N]

Four repositories are made. Two have 20 lessons, so that the brief is complete, and in one of them ten are obligations.
One has 1,000, of which half forbid a pattern and one in ten has a cue for a command or an error. The last has
those and 50,000 files.
"""

import argparse
import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tools.benchmark_speed import Cost, queries, show, typical
from tools.scratch import commit, scratch_memory, synthetic_lessons

_OURS = Path(sys.executable).with_name("darwin-memo")
_TURNS, _CONVERSATIONS = 21, 5
_PR_SET_CHILD_SUBREAPER = 36
_SCENE = "engine/scene.py"
_GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "gc.auto=0")
_COMMAND = {"tool_name": "Bash", "tool_input": {"command": "make test"}}
_PASSED = {"tool_response": {"stdout": "12 passed\n"}}


def code(functions: int, name: str = "step") -> str:
    return "".join(f"def {name}_{n}(scene):\n    return scene.advance({n}, seconds=0.016)\n" for n in range(functions))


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


def cpu_of_children() -> float:
    """Waits for them all, since a hook works in a child that may outlive it."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Project:
    """A repository on a branch of its own. `said` is the output of what ran last."""

    def __init__(self, folder: Path, lessons: list[dict[str, Any]], files: int = 0) -> None:
        self.folder, self.said = folder, ""
        self.memory = scratch_memory(folder, lessons)
        self.write(_SCENE, code(30))
        for n in range(files):
            self.write(f"parts/part{n // 100}/module{n}.py", code(60, f"step{n}"))
        commit(folder, "work")

    def write(self, path: str, text: str) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / path).open("a") as file:
            file.write(text)

    def run(self, *command: str | Path, feed: str = "", **variables: str) -> Cost:
        data, before, started = feed.encode(), cpu_of_children(), time.perf_counter()
        done = subprocess.run(
            command, cwd=self.folder, input=data, env=os.environ | variables, capture_output=True, check=True
        )
        wall = time.perf_counter() - started
        self.said = (done.stdout + done.stderr).decode()
        assert "did nothing" not in self.said, self.said
        return Cost(cpu_of_children() - before, wall)

    def payload(self, conversation: object, **fields: object) -> str:
        return json.dumps({"session_id": f"{conversation}", "cwd": str(self.folder), **fields})

    def hook(self, event: str, conversation: object, saying: str = "", **fields: object) -> Cost:
        cost = self.run(_OURS, "hook", event, feed=self.payload(conversation, **fields))
        assert saying in self.said, f"{event} did not say {saying!r}, but: {self.said}"
        return cost

    def start(self, conversation: object) -> Cost:
        return self.hook("SessionStart", conversation, "The brief", source="startup")

    def edit(self, conversation: object, lines: list[str], saying: str) -> Cost:
        self.write(_SCENE, "".join(f"{line}\n" for line in lines))
        tool = {"tool_name": "Edit", "tool_input": {"file_path": str(self.folder / _SCENE)}}
        patch = {"structuredPatch": [{"lines": [f"+{line}" for line in lines]}]}
        return self.hook("PostToolUse", conversation, saying, **tool, tool_response=patch)

    def bare_start(self, _: int) -> Cost:
        return self.run(sys.executable, "-c", "pass")

    def query(self, turn: int) -> Cost:
        return self.run(_OURS, "query", queries(turn + 1)[turn])


def compare(name: str, ours: Callable[[int], Cost], other: Callable[[int], Cost]) -> None:
    """In turns, so that a busy moment hits both."""
    own, theirs = zip(*((ours(turn), other(turn)) for turn in range(_TURNS)), strict=True)
    show(name, typical(own), typical(theirs), other.__name__)


def with_a_complete_brief(folder: Path) -> None:
    print("20 lessons, with the model")
    project, prompt = Project(folder, synthetic_lessons(20)), queries(1)[0]
    project.memory.index()
    project.hook("SessionStart", "one", "The brief is complete", source="startup")
    feed = project.payload("one", prompt=prompt)
    project.run(_OURS, "hook", "UserPromptSubmit", feed=feed, PYTHONPROFILEIMPORTTIME="1")
    assert "agents.fast_path" in project.said
    assert "darwin_memo.search" not in project.said, "the prompt hook loads the search"
    compare("prompt", lambda _: project.hook("UserPromptSubmit", "one", prompt=prompt), project.bare_start)
    compare("before a command", lambda _: project.hook("PreToolUse", "one", **_COMMAND), project.bare_start)
    compare("after a command", lambda _: project.hook("PostToolUse", "one", **_COMMAND, **_PASSED), project.bare_start)


def with_obligations(folder: Path) -> None:
    print("20 lessons, of which five need a file and five a command")
    lessons = synthetic_lessons(20)
    for n in range(5):
        lessons[n] |= {"paths": ["engine/**"], "needs": [f"news/{n}/*"]}
        lessons[5 + n] |= {"paths": ["tools/**"], "needs_run": [f"make bake-{n}"]}
    project = Project(folder, lessons)

    def tests_pass(turn: int) -> Cost:
        project.start(turn)
        project.edit(turn, [f"speed = {turn}"], "")
        project.hook("PreToolUse", turn, **_COMMAND)
        return project.hook("PostToolUse", turn, "still needs", **_COMMAND, **_PASSED)

    def tests_pass_again(turn: int) -> Cost:
        project.hook("PreToolUse", turn, **_COMMAND)
        return project.hook("PostToolUse", turn, **_COMMAND, **_PASSED)

    compare("tests pass, with open obligations", tests_pass, project.bare_start)
    for turn in range(_TURNS):
        tests_pass_again(turn)  # What had no room is told now.
    compare("tests pass again", tests_pass_again, project.bare_start)


def with_many_lessons(folder: Path) -> None:
    print("1,000 lessons, by words")
    project = Project(folder, cued_lessons())
    output = "compiling engine/scene.py ... still at work on it\n" * 100_000 + "BakeError: slot 10 is empty"

    def edit(turn: int) -> Cost:
        return project.edit(turn, [f"legacy_{2 * turn + 1}(scene, unsafe=True)"], "it forbids")

    def flood(turn: int) -> Cost:
        return project.hook("PostToolUseFailure", turn, "about this error", **_COMMAND, error=output)

    compare("start", project.start, project.query)
    compare("after an edit with a finding", edit, project.query)
    project.run(*_GIT, "restore", _SCENE)
    compare("after a failure with 5 MB of output", flood, project.query)
    project.write("engine/steps.py", code(2500))
    assert project.memory.check().lessons == 500
    compare("check of 5,000 lines with 500 patterns", lambda _: project.run(_OURS, "check"), project.query)


def with_many_files(folder: Path, files: int) -> None:
    print(f"1,000 lessons and {files:,} files, with the model")
    # Those that a path can bring come last in line for the brief, so it leaves these out.
    quoting = [
        {"text": f"`settle_part{n}` must come before `advance` in stage {n}.", "paths": ["engine/"]} for n in range(200)
    ]
    project = Project(folder, cued_lessons()[:800] + quoting, files)
    project.memory.index()
    project.run(*_GIT, "repack", "-adq", "--window=0")
    project.run(*_GIT, "status")
    times = defaultdict(list)
    for number in range(_CONVERSATIONS):
        for name, cost in conversation(project, number).items():
            times[name].append(cost)
    for name, taken in times.items():
        show(name, typical(taken), Cost(*map(max, zip(*taken, strict=True))), "slowest")


def conversation(project: Project, number: int) -> dict[str, Cost]:
    """The edits have names that no earlier one had, so that their rarity is not remembered."""
    calls = [f"settle_part{100 + 10 * number + n}(scene)" for n in range(10)]
    read = {"tool_name": "Read", "tool_input": {"file_path": str(project.folder / _SCENE)}}
    times = {"start": project.start(number)}
    times["prompt"] = project.hook("UserPromptSubmit", number, "fits the prompt", prompt=queries(500 + number)[-1])
    times["read"] = project.hook("PostToolUse", number, "it is about", **read, tool_response={})
    times["edit with one quoted name"] = project.edit(number, calls[:1], "")
    times["edit with nine and a finding"] = project.edit(
        number, [*calls[1:], f"legacy_{2 * number + 1}(scene, unsafe=True)"], "it forbids"
    )
    times["before a command"] = project.hook("PreToolUse", number, **_COMMAND)
    times["after a command that wrote nothing"] = project.hook("PostToolUse", number, **_COMMAND, **_PASSED)
    project.hook("PreToolUse", number, **_COMMAND)
    project.write("engine/baked.py", f"settle_part{number}(scene)\nlegacy_{2 * number + 101}(scene, unsafe=True)\n")
    times["after a command that wrote"] = project.hook("PostToolUse", number, "it forbids", **_COMMAND, **_PASSED)
    times["stop"] = project.hook("Stop", number, "it forbids")
    project.run(*_GIT, "add", "engine")
    times["git's pre-commit"] = project.run(_OURS, "hook", "pre-commit")
    times["the commit itself"] = project.run(*_GIT, "commit", "--quiet", "--message=Work")
    times["git's post-commit"] = project.run(_OURS, "hook", "post-commit")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=50_000, help="the size of the last repository; 0 skips it")
    files = parser.parse_args().files
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # A hook that passes its deadline would otherwise return at it, and hide by how much.
    os.environ["DARWIN_MEMO_HOOK_SECONDS"] = "60"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        os.environ["DARWIN_MEMO_MODEL"] = "none"
        with_many_lessons(folder / "lessons")
        with_obligations(folder / "obligations")
        os.environ["DARWIN_MEMO_MODEL"] = ""
        with_a_complete_brief(folder / "brief")
        if files:
            with_many_files(folder / "files", files)


if __name__ == "__main__":
    main()
