"""The index and the hooks in a store that a team has used for a year, and in one with ten times the records.

tools/dev python -m tools.benchmark_year [TASKS_A_DAY...]

Times are CPU time with child processes, with the wall clock after the slash.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count
from pathlib import Path
from statistics import median

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Binding, Entry, Feedback, Lesson, Record, Settlement, Tick, Ticket, short
from darwin_memo.store import codec
from darwin_memo.store.transaction import Stamp
from tools.benchmark_speed import Cost, run, show, typical
from tools.scratch import commit, scratch_memory, synthetic_lessons

_OURS = Path(sys.executable).with_name("darwin-memo")
_RUNS = 5
_PATIENCE = 300


def year_of_records(tasks_a_day: int) -> Iterator[Record]:
    """A task has a ticket, feedback and a settlement, and one in ten adds a lesson. A tick ends each day."""
    chance, seq = random.Random(0), count(1)
    texts, lessons = iter(synthetic_lessons(37 * tasks_a_day + 3)), []

    def stamp() -> Stamp:
        return Stamp(format=1, id=chance.randbytes(8).hex(), seq=next(seq), at=f"{day}T12:00:00.000Z")

    for number in range(1, 366):
        day, new = date.today() - timedelta(366 - number), []
        for task in range(number * tasks_a_day, (number + 1) * tasks_a_day):
            for _ in range(task % 10 == 0 if lessons else 3):
                yield (lesson := Lesson(**stamp(), **next(texts), salt=chance.randbytes(16).hex()))
                lessons.append(lesson.id)
                new.append(lesson.id)
            served, base = tuple(chance.sample(lessons, 3)), chance.randbytes(20).hex()
            names = {"repository": "benchmark", "task": f"task-{task}"}
            binding = Binding(commit=base, fingerprint=chance.randbytes(32).hex(), paths=("tests",))
            ticket = Ticket(**stamp(), **names, caller=chance.randbytes(8).hex(), binding=binding, served=served)
            new.append(ticket.id)
            yield ticket
            yield Feedback(**stamp(), by="agent", ticket=ticket.id, applied=served[:1])
            yield Settlement(
                **stamp(),
                **names,
                tickets=(ticket.id,),
                by="ci",
                base=base,
                head=chance.randbytes(20).hex(),
                fingerprint=binding.fingerprint,
                accepted=True,
                cap=5,
                entries=tuple(Entry(lesson=each, share=1, change=0, rest=180) for each in served),
                reports=(chance.randbytes(32).hex(),),
                changed=("engine/mesh/loader.py", "tests/test_mesh.py"),
            )
        yield Tick(**stamp(), number=number, day=str(day), cap=5, upkeep=Economy().upkeep(), enrolled=tuple(new))


def used_for_a_year(folder: Path, tasks_a_day: int) -> None:
    root = scratch_memory(folder, synthetic_lessons(1, seed=1)).path
    for record in year_of_records(tasks_a_day):
        path = root / codec.path_of(record)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(codec.encode(record))
    shutil.rmtree(root / "local")


def cued_lessons(folder: Path) -> list[str]:
    """One for each moment of `converse`."""
    added = (
        ("Round every refund half to even, as the ledger does.",),
        ("Start the database before migrating.", "--on-command", "manage.py migrate"),
        ("Parse dates with the helper.", "--on-code", "strptime"),
        ("A stale lock file blocks the build: delete it.", "--on-error", "lock is held"),
    )
    said = (subprocess.check_output([_OURS, "add", *each, "--json"], cwd=folder) for each in added)
    return [short(json.loads(each)["id"]) for each in said]


def converse(folder: Path, lessons: list[str]) -> str:
    """Four moments that each meet a lesson, under the hooks' usual deadline. Then the agent reads on, once a second."""
    session, started, heard = os.urandom(4).hex(), time.monotonic(), []

    def hook(event: str, **fields: object) -> None:
        payload = json.dumps({"session_id": session, "cwd": str(folder), **fields})
        heard.append(subprocess.check_output([_OURS, "hook", event], cwd=folder, input=payload, text=True))

    def missing() -> list[str]:
        return [each for each in lessons if f"[{each}]" not in "".join(heard)]

    file = {"file_path": str(folder / "dates.py")}
    hook("UserPromptSubmit", prompt="The ledger and the refund differ by a cent: round every refund half to even")
    hook("PreToolUse", tool_name="Bash", tool_input={"command": "python manage.py migrate"})
    hook("PostToolUse", tool_name="Write", tool_input=file | {"content": "day = datetime.strptime(text, form)\n"})
    hook("PostToolUseFailure", tool_name="Bash", tool_input={"command": "make"}, error="Exit code 2\nlock is held")
    in_time = sum(f"[{lesson}]" in words for lesson, words in zip(lessons, heard, strict=True))
    while missing() and time.monotonic() - started < _PATIENCE:
        time.sleep(1)
        hook("PostToolUse", tool_name="Read", tool_input=file)
    waited = time.monotonic() - started
    return f"of {len(lessons)} lessons {in_time} came at once and {len(missing())} were lost; {waited:.1f} s in all"


def first_search(place: Path) -> Cost:
    shutil.rmtree(place / ".darwin-memo/local", ignore_errors=True)
    return run(place, _OURS, "search", "mesh loader")


def measure(folder: Path, lessons: list[str], first: Cost) -> None:
    tree = folder.with_name(f"{folder.name}-tree")
    print(f"{folder.name} tasks a day: {sum(1 for _ in folder.glob('.darwin-memo/[le]*s/**/*.json')):,} records")
    show("first index", first)
    print(f"  cache: {(folder / '.darwin-memo/local/cache.sqlite').stat().st_size / 1e6:.0f} MB")
    subprocess.run(["git", "worktree", "add", "--quiet", tree], cwd=folder, check=True)
    show("a new work tree's", typical(first_search(tree) for _ in range(_RUNS)), first, "first index")
    print(f"  hooks with an index: {converse(tree, lessons)}")
    shutil.rmtree(tree / ".darwin-memo/local")
    print(f"  hooks in a new work tree: {converse(tree, lessons)}")
    shutil.rmtree(tree / ".darwin-memo/local")
    shutil.rmtree(folder / ".darwin-memo/local")
    print(f"  hooks in a new clone: {converse(folder, lessons)}")


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["DARWIN_MEMO_MODEL"] = "none"
    with tempfile.TemporaryDirectory() as scratch:
        stores = {}
        for tasks_a_day in sys.argv[1:] or ("20", "200"):
            used_for_a_year(folder := Path(scratch, tasks_a_day), int(tasks_a_day))
            stores[folder] = cued_lessons(folder)
            commit(folder)
        # In turns, since a shared machine's speed drifts.
        rounds = [[first_search(folder) for folder in stores] for _ in range(_RUNS)]
        for (folder, lessons), costs in zip(stores.items(), zip(*rounds, strict=True), strict=True):
            measure(folder, lessons, typical(costs))
    ratios = sorted(round(each[-1].cpu / each[0].cpu, 1) for each in rounds)
    print(f"The last first index took {median(ratios)} times the CPU time of the first, by the median of {ratios}.")


if __name__ == "__main__":
    main()
