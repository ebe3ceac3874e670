"""How long `learn` takes to gather and to count, and what it counts.

tools/dev python -m tools.benchmark_learn [REPOSITORY...] [--commits N]

Each repository is cloned afresh, so the time includes fetching its pull requests. Without one, a history of N commits
is made, in which every tenth change is a clean-up and every fiftieth a forgotten command.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from darwin_memo.learn.counted import counted_drafts
from darwin_memo.learn.gather import gather
from darwin_memo.store.folder import NAME, Store

_WORKFLOW = "on: [push]\njobs:\n  check:\n    steps:\n      - run: black --check .\n"


def changes(commits: int) -> Iterator[tuple[str, dict[str, str]]]:
    """Subjects, each with the files that it writes."""
    yield "Start", {".github/workflows/ci.yml": _WORKFLOW}
    for number in range(1, commits):
        part = number - 1 if number % 10 == 0 else number
        name = f"area{part % 53}/part{part % 97}.py"
        code = "".join(f"value_{line} = {number if line < 5 else line}\n" for line in range(50))
        if number % 10 == 0:
            yield "Tidy up" if number % 50 else "Ran black", {f"shop/{name}": code}
        else:
            yield f"Improve {name}", {f"shop/{name}": code, f"tests/{name}": code}


def make_history(folder: Path, commits: int) -> None:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
    with tempfile.TemporaryFile("w+") as script:
        for number, (subject, files) in enumerate(changes(commits)):
            script.write(f"commit refs/heads/main\ncommitter a <a@example.invalid> {10**9 + number * 7200} +0000\n")
            script.write(f"data {len(subject)}\n{subject}\n")
            script.writelines(f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
        script.seek(0)
        subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, stdin=script, check=True)


def measure(name: str, folder: Path) -> None:
    store = Store(folder / NAME)
    started, used = time.monotonic(), sum(os.times()[:4])
    evidence = gather(store)
    lessons = counted_drafts(evidence)
    wall, cpu = time.monotonic() - started, sum(os.times()[:4]) - used
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{name}: {cpu:.1f} s of CPU, {wall:.1f} s by the clock, {memory} MiB so far")
    print(f"  {len(evidence.changes)} changes: {dict(Counter(piece.sort for piece in evidence.pieces))}")
    for lesson in lessons:
        print(f"  {lesson.text}\n    {lesson.source}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="*", metavar="REPOSITORY")
    parser.add_argument("--commits", type=int, default=100_000)
    options = parser.parse_args()
    for repository in options.repositories or [None]:
        with tempfile.TemporaryDirectory() as scratch:
            if repository:
                subprocess.run(["git", "clone", "--quiet", "--no-local", "--", repository, scratch], check=True)
            else:
                make_history(Path(scratch), options.commits)
            measure(repository or f"{options.commits:,} commits", Path(scratch))


if __name__ == "__main__":
    main()
