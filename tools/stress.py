"""Concurrent writers, hooks, commits and sweeps, and kills, on scratch stores. The tests run each at a smaller size.

python -m tools.stress [--processes 8] [--writes 100] [--kills 200] [--rounds 3] [--seed 0]
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import mcp

from darwin_memo import Memory
from darwin_memo.store.folder import Store
from darwin_memo.tasks.work import record_branch_work
from tools.commented import SWEEP, commented
from tools.scratch import whole_records
from tools.stress_agents import commit_together

_COMMAND = (sys.executable, "-m", "darwin_memo")
_LESSON = "Round money with Decimal."
_EDITS = 12


def _commit(folder: Path) -> None:
    identity = ("-c", "init.defaultBranch=main", "-c", "user.name=stress", "-c", "user.email=stress@example.invalid")
    (folder / "work.txt").write_text(os.urandom(4).hex())
    for command in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Work")):
        subprocess.run(["git", *identity, *command], cwd=folder, check=True)


def _project(folder: Path) -> Memory:
    folder.mkdir()
    _commit(folder)
    memory = Memory.init(folder)
    memory.add(_LESSON)
    _commit(folder)
    return memory


def write_together(folder: Path, processes: int, writes: int) -> int:
    """Half of the writers use the command line and half MCP. Returns how many acknowledged writes were found."""
    memory = _project(folder)

    def plan(writer: int) -> list[tuple[str, dict[str, str]]]:
        names = [f"writer{writer} item{number}" for number in range(writes)]
        return [
            ("query", {"query": _LESSON, "task": name}) if number % 3 == 2 else ("add", {"text": name})
            for number, name in enumerate(names)
        ]

    def by_command(writer: int) -> list[Any]:
        replies = []
        for verb, given in plan(writer):
            words = [given["text"]] if verb == "add" else [given["query"], "--task", given["task"]]
            replies.append(json.loads(subprocess.check_output([*_COMMAND, verb, *words, "--json"], cwd=folder)))
        return replies

    async def by_mcp(writer: int) -> list[Any]:
        server = mcp.StdioServerParameters(
            command=_COMMAND[0], args=[*_COMMAND[1:], "mcp"], cwd=folder, env=dict(os.environ)
        )
        async with mcp.Client(server) as client:
            replies = [await client.call_tool(f"memory_{verb}", given) for verb, given in plan(writer)]
        assert not any(reply.is_error for reply in replies), replies
        return [reply.structured_content for reply in replies]

    with ThreadPoolExecutor(processes) as pool:
        batches = list(pool.map(lambda n: asyncio.run(by_mcp(n)) if n % 2 else by_command(n), range(processes)))
    acknowledged = {reply.get("id") or reply["ticket"] for batch in batches for reply in batch}
    return len(acknowledged & whole_records(memory))


def hook_together(folder: Path, processes: int, edits: int) -> int:
    """Conversations whose tools run in parallel. Each edit meets a lesson of its own, under the hooks' usual deadline.

    Returns how many lessons reached their agent exactly once and are on a ticket.
    """
    memory = _project(folder)
    lessons = [memory.add(f"Rule {n}.", on_code=[rf"\bname{n}\b"]).id for n in range(processes * edits)]
    settings = memory.path / "config.yaml"  # With no room in the brief, each lesson has to come with its edit.
    settings.write_text(settings.read_text().replace("brief_tokens: 2000", "brief_tokens: 50"))
    _commit(folder)
    heard: list[str] = []

    def edit(number: int, line: str) -> None:
        given = {"file_path": str(folder / f"{number}.py"), "content": line}
        payload = {"session_id": str(number % processes), "tool_name": "Write", "tool_input": given}
        command = [*_COMMAND, "hook", "PostToolUse"]
        heard.append(subprocess.check_output(command, cwd=folder, input=json.dumps(payload), text=True))

    def times(lesson: str) -> int:
        return "".join(heard).count(f"[{lesson[:8]}]")

    with ThreadPoolExecutor(2 * processes) as pool:
        list(pool.map(lambda number: edit(number, f"name{number} = 1"), range(len(lessons))))
    for number in range(10 * len(lessons)):  # What was late comes with a later event.
        if not all(map(times, lessons)):
            edit(number, "pass")
    whole_records(memory)
    store = Store(memory.path)
    with store.transaction() as tx:
        record_branch_work(store, tx)
        served = {lesson for ticket in tx.pending() for lesson in ticket.ranks}
    return sum(times(each) == 1 and each in served for each in lessons)


def sweep_together(folder: Path, processes: int, comments: int) -> int:
    """Sweeps from several clones race for the same `/lesson` comments. Returns how many became exactly one lesson."""
    texts = [f"Reviewed item{number}." for number in range(comments)]
    with commented(folder, (f"/lesson {text}" for text in texts)) as hub:
        clones = [folder / f"clone{number}" for number in range(processes)]
        for clone in clones:
            hub.dev.git("clone", "-q", hub.remote.path, clone)
        with ThreadPoolExecutor(processes) as pool:
            list(pool.map(lambda clone: subprocess.run(SWEEP, cwd=clone, check=True, capture_output=True), clones))
        memory = hub.landed().memory
    whole_records(memory)
    stored = Counter(lesson.text for lesson in memory.list(all=True))
    return sum(stored[text] == 1 for text in texts)


def _run(work: Callable[[], object], fatal_call: int | None) -> int:
    """In a child, which gets SIGKILL as it makes its nth call to the system or SQLite. Returns the calls made."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        calls = 0

        def watch(frame: object, event: str, function: Any) -> None:
            nonlocal calls
            owner = type(getattr(function, "__self__", None)).__module__
            if event == "c_call" and (function.__module__ == "posix" or owner in ("_io", "sqlite3")):
                calls += function.__name__ not in ("fspath", "stat", "lstat")
                if calls == fatal_call:
                    os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.setprofile(watch)
            work()
            sys.setprofile(None)
            os.write(writing, str(calls).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        made = pipe.read()
    killed = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert made or killed, "the operation failed"
    return int(made or 0)


def kill_at_random(folder: Path, kills: int, seed: int) -> Counter[tuple[str, str]]:
    """Counts, by operation, the kills that left the old state and those that left the new. Fails on any other."""
    memory, chance = _project(folder), random.Random(seed)
    ticket = memory.query(_LESSON).ticket or ""
    _commit(folder)
    (base := folder / "base.xml").write_text('<testsuite><testcase name="a"/></testsuite>')
    (head := folder / "head.xml").write_text('<testsuite><testcase name="a"><failure/></testcase></testsuite>')
    operations: dict[str, Callable[[], object]] = {
        "add": lambda: memory.add("Invoices have no gaps."),
        "settle": lambda: memory.settle_ci(ticket, base, head),
        "tick": lambda: memory.tick(3),
    }
    before = whole_records(memory)

    def written() -> int:
        after = whole_records(memory)
        assert before <= after
        for path in list(memory.path.rglob("*.json")):
            if path.stem in after - before:
                path.unlink()
        if chance.random() < 0.2:  # So that some kills hit a rebuild of the cache.
            shutil.rmtree(memory.path / "local")
        return len(after - before)

    calls, full = {}, {}
    for name, work in operations.items():
        work()  # Its imports would otherwise take most of the kills.
        written()
        calls[name], full[name] = _run(work, None), written()
    outcomes: Counter[tuple[str, str]] = Counter()
    while outcomes.total() < kills:
        name = list(operations)[outcomes.total() % len(operations)]
        # Every other kill falls among the last calls, where the records are written.
        survived = _run(
            operations[name], chance.randint(chance.choice((1, max(1, calls[name] - 60))), calls[name] + 20)
        )
        landed = written()
        assert landed == full[name] or (landed == 0 and not survived), f"{name} left {landed} of {full[name]} records"
        if not survived:
            outcomes[name, "new" if landed else "old"] += 1
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("processes", 8), ("writes", 100), ("kills", 200), ("rounds", 3), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    os.environ["DARWIN_MEMO_MODEL"] = "none"
    with tempfile.TemporaryDirectory() as scratch:
        for (name, state), times in sorted(kill_at_random(Path(scratch, "kills"), given.kills, given.seed).items()):
            print(f"{name}: {times} kills left the {state} state")
        found, wanted = (
            write_together(Path(scratch, "writers"), given.processes, given.writes),
            given.processes * given.writes,
        )
        print(f"{found} of {wanted} acknowledged writes are in the store")
        served, met = hook_together(Path(scratch, "hooks"), given.processes, _EDITS), given.processes * _EDITS
        print(f"{served} of {met} lessons that parallel hooks met came once and are on a ticket")
        taken = sweep_together(Path(scratch, "sweeps"), given.processes, given.writes)
        print(f"{taken} of {given.writes} comments that parallel sweeps met became one lesson each")
        faults = []
        for work_trees in sorted({1, min(3, given.processes), given.processes}):
            outcome = commit_together(Path(scratch, f"agents{work_trees}"), given.processes, given.rounds, work_trees)
            print(
                f"{outcome.conversations} conversations in {work_trees} work trees had {len(outcome.faults)} faults, "
                f"and tried again {outcome.retries} times while git was busy",
                *outcome.faults,
                sep="\n  ",
            )
            faults += outcome.faults
        sys.exit(bool(faults) or (found, served, taken) != (wanted, met, given.writes))


if __name__ == "__main__":
    main()
