"""Our speed beside the peer's, on Linux. It prints one line for each figure.

tools/dev python -m tools.benchmark_speed [SIZE...] [--history] [--evaluate]

Times are medians of CPU time, child processes included, with the wall clock after the slash.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tools.peer import peer_command, write_peer_store
from tools.scratch import add_history, commit, scratch_memory, synthetic_lessons

_OURS = Path(sys.executable).with_name("darwin-memo")
_MEANING = {"DARWIN_MEMO_MODEL": ""}
# The peer takes minutes to tick beyond this, and embedding takes as long.
_PEER_TICKS = _EMBEDDED = 10_000
_WARM = """
import json, os, resource, sys, time
import darwin_memo
{}
def clocks():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
for query in json.load(sys.stdin):
    before = clocks()
    {}
    print(*(now - then for now, then in zip(clocks(), before)))
"""
_OUR_WARM = _WARM.format(
    "memory = darwin_memo.Memory.open('.')", "assert memory.query(query, task=os.urandom(4).hex()).ticket"
)
_PEER_WARM = _WARM.format(
    "ledger = darwin_memo.Ledger.load('peer.json')", "ledger.decide(query); ledger.save('peer.json')"
)


class Cost(NamedTuple):
    cpu: float
    wall: float
    mebibytes: float = 0


def run(folder: Path, *command: object, feed: str = "", **variables: str) -> Cost:
    """GNU time starts it, since a child of this large process would begin with our peak memory."""
    with tempfile.NamedTemporaryFile("r") as peak:
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        whole = ["time", "--format=%M", f"--output={peak.name}", *map(str, command)]
        subprocess.run(
            whole, cwd=folder, input=feed.encode(), env=os.environ | variables, capture_output=True, check=True
        )
        wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        return Cost(sum(after[:2]) - sum(before[:2]), wall, int(peak.read()) / 1024)


def typical(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))


def warm(folder: Path, python: object, script: str, queries: Sequence[str], **variables: str) -> Cost:
    said = subprocess.check_output(
        [str(python), "-c", script], cwd=folder, input=json.dumps(queries).encode(), env=os.environ | variables
    )
    return typical(Cost(*map(float, line.split())) for line in said.splitlines()[3:])


def show(name: str, ours: Cost, other: Cost | None = None, against: str = "peer") -> None:
    def said(cost: Cost) -> str:
        return f"{cost.cpu:.3f} / {cost.wall:.3f} s" + (f", {cost.mebibytes:.0f} MiB" if cost.mebibytes else "")

    print(
        f"  {name}: {said(ours)}" + (f"; {against} {said(other)}; {ours.cpu / other.cpu:.3f}×" if other else ""),
        flush=True,
    )


def queries(count: int) -> list[str]:
    """Each has the situation and the first words of one of the store's lessons."""
    return [f"{each['when']}: {' '.join(each['text'].split()[:8])}" for each in synthetic_lessons(count)]


def at_size(scratch: Path, size: int) -> None:
    print(f"{size:,} lessons")
    lessons, folder, peer = synthetic_lessons(size), scratch / "ours", peer_command()
    memory = scratch_memory(folder, lessons)
    commit(folder, "work")
    shutil.rmtree(memory.path / "local")
    ledger, asked = (peer, "ledger", "peer.json"), queries(40)

    def both(
        name: str, ours: Callable[[str], Sequence[str]], theirs: Callable[[str], Sequence[str]], **variables: str
    ) -> None:
        """In turns, so that a busy moment hits both."""
        write_peer_store(scratch / "peer.json", lessons)
        costs = [
            (run(folder, _OURS, *ours(each), **variables), run(scratch, *ledger, *theirs(each))) for each in asked[:9]
        ]
        show(name, *map(typical, zip(*costs, strict=True)))

    show("first query, which builds the index", run(folder, _OURS, "query", asked[-1]))
    both("query", lambda each: ("query", each), lambda each: ("decide", each))
    peer_warm = warm(scratch, peer.with_name("python"), _PEER_WARM, asked[:10])
    show("warm query with its ticket saved", warm(folder, sys.executable, _OUR_WARM, asked), peer_warm)
    if size <= _EMBEDDED:
        show("embedding every lesson", run(folder, _OURS, "index", **_MEANING))
        show("warm query with meaning", warm(folder, sys.executable, _OUR_WARM, asked, **_MEANING), peer_warm)
        both("query with meaning", lambda each: ("query", each), lambda each: ("decide", each), **_MEANING)
    both("add", lambda each: ("add", each), lambda each: ("add", each, each))
    # One lesson in a hundred gets a twin for the tick to merge, as if from another branch.
    for path in sorted((memory.path / "lessons").iterdir())[::100]:
        twin = json.loads(path.read_bytes()) | {"id": os.urandom(8).hex()}
        path.with_stem(twin["id"]).write_text(json.dumps(twin))
    lessons += lessons[::100]
    write_peer_store(scratch / "peer.json", lessons)
    # The peer merges in every fifth tick.
    fifth = [run(scratch, *ledger, "tick") for _ in range(5)][-1] if size <= _PEER_TICKS else None
    run(folder, _OURS, "stats")
    show("tick with merging", run(folder, _OURS, "tick"), fifth)
    assert memory.stats().merged >= size // 100


def long_history(scratch: Path) -> None:
    print("1,000 lessons and 30,000 events")
    folder, other, asked = scratch / "ours", scratch / "other", queries(10)
    memory = scratch_memory(folder, synthetic_lessons(1000))
    add_history(memory, 30_000)
    commit(folder)
    subprocess.run(["git", "clone", "--quiet", folder, other], check=True)
    show("first query, which builds the index", run(other, _OURS, "query", asked[-1]))
    usual = typical(run(other, _OURS, "query", each) for each in asked[:5])
    show("query", usual)
    pulled = []
    for each in asked[5:]:
        add_history(memory, 20)
        commit(folder)
        subprocess.run(["git", "pull", "--quiet"], cwd=other, check=True)
        pulled.append(run(other, _OURS, "query", each))
    show("first query after a pull of 20 records", typical(pulled), usual, "usual")
    show("tick", run(other, _OURS, "tick"))


def evaluation(scratch: Path) -> None:
    print("tomlkit 0.13.2")
    download = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-deps",
        "--no-binary=tomlkit",
        "tomlkit==0.13.2",
    ]
    subprocess.run(download, cwd=scratch, check=True, capture_output=True)
    with tarfile.open(scratch / "tomlkit-0.13.2.tar.gz") as archive:
        archive.extractall(scratch, filter="data")
    folder = scratch / "tomlkit-0.13.2"
    memory = scratch_memory(folder, [{"text": "Keep whitespace when editing a table."}])
    commit(folder, "work")
    memory.query("editing a table loses whitespace")
    (folder / "NOTES").write_text("A change that no test sees.")
    commit(folder)
    # As in a fresh checkout, nothing is compiled beforehand.
    plain = (
        "sh",
        "-c",
        f"for run in 1 2; do git clean -Xdfq -e __pycache__ tests tomlkit; {sys.executable} -m pytest -q tests; done",
    )
    costs = [
        (run(folder, _OURS, "task", "evaluate", "--no-settle", "--python", sys.executable), run(folder, *plain))
        for _ in range(5)
    ]
    show("task evaluate", *map(typical, zip(*costs, strict=True)), against="two pytest runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int)
    parser.add_argument("--history", action="store_true")
    parser.add_argument("--evaluate", action="store_true")
    given = parser.parse_args()
    if not (given.sizes or given.history or given.evaluate):
        given = parser.parse_args("100 1000 10000 100000 --history --evaluate".split())
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["DARWIN_MEMO_MODEL"] = "none"
    jobs = (
        [(at_size, size) for size in given.sizes] + [(long_history,)] * given.history + [(evaluation,)] * given.evaluate
    )
    for job, *arguments in jobs:
        with tempfile.TemporaryDirectory() as scratch:
            job(Path(scratch), *arguments)


if __name__ == "__main__":
    main()
