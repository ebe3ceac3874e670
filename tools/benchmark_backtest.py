"""Times a backtest of 50 checks over a repository's last 500 pull requests, against git printing the same diffs.

    python tools/benchmark_backtest.py CLONE

The checks are made from the clone's own folders and names. Pull requests are fetched first, and that is not timed.
"""

import argparse
import re
import resource
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from darwin_memo.base.git import Git
from darwin_memo.checks.accepted import AcceptedChange, accepted_changes
from darwin_memo.checks.backtest import backtest, replay
from darwin_memo.checks.commits import default_tip
from darwin_memo.lessons.draft import Draft, make_draft
from darwin_memo.store.folder import NAME, Store

PULL_REQUESTS, FORBIDS, OBLIGATIONS, RUNS = 500, 30, 20, 7


def latest_changes(store: Store) -> list[AcceptedChange]:
    """The last pull requests, with the direct pushes between them."""
    changes = accepted_changes(store, default_tip(store), last=4 * PULL_REQUESTS)
    start = [change for change in changes if change.pull_request][-PULL_REQUESTS:][0].at
    return [change for change in changes if change.at >= start]


def make_checks(store: Store, changes: Sequence[AcceptedChange]) -> list[Draft]:
    """About the ten busiest folders, and about calls that one change in fifty adds, or fewer."""
    folders, calls = Counter[str](), Counter[str]()
    for replayed in replay(store, [], changes):
        folders.update(sorted({f"{Path(file.path).parent}/**" for file in replayed.files if "/" in file.path}))
        added = "\n".join(line for file in replayed.files for line in file.added.values())
        calls.update(sorted(set(re.findall(r"\b([a-z_]{4,})\(", added))))
    busy = [folder for folder, _ in folders.most_common(10)]
    patterns = [rf"\b{call}\(" for call, times in calls.most_common() if times <= len(changes) / 50]
    checks = []
    for number in range(FORBIDS):
        paths = [busy[number % len(busy)]] if number % 2 else []
        checks.append(make_draft("A forbidden call.", paths=paths, forbid=[patterns[number]]))
    for number in range(OBLIGATIONS):
        on_code = [patterns[FORBIDS + number]] if number % 2 else None
        paths, needs = [busy[number // 2 % len(busy)]], [busy[(number // 2 + 1) % len(busy)]]
        checks.append(make_draft("An obligation.", paths=paths, on_code=on_code, needs=needs))
    return checks


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], object]) -> tuple[float, float]:
    cpu, wall = cpu_seconds(), time.perf_counter()
    work()
    return cpu_seconds() - cpu, time.perf_counter() - wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    store = Store(Git(parser.parse_args().clone).top / NAME, print)
    changes = latest_changes(store)
    checks = make_checks(store, changes)
    spans = [span for change in changes for span in (change.span, change.draft) if span]
    feed = "".join(f"{span.head} {span.base}\n" for span in spans).encode()

    def print_at_once() -> None:
        command = ["git", "diff-tree", "--stdin", "--patch", "--find-renames"]
        subprocess.run(command, cwd=store.project, input=feed, stdout=subprocess.DEVNULL, check=True)

    def print_one_by_one() -> None:
        for span in spans:
            subprocess.run(["git", "diff", *span], cwd=store.project, stdout=subprocess.DEVNULL, check=True)

    works = {
        "backtest": lambda: backtest(store, checks, since=changes[0].at),
        "git, in one process": print_at_once,
        "git diff for each": print_one_by_one,
    }
    found = sum(len(lesson.findings) for lesson in backtest(store, checks, since=changes[0].at).lessons)
    pulls = sum(change.pull_request is not None for change in changes)
    print(f"{len(checks)} checks, {len(changes)} changes, {pulls} pull requests, {len(spans)} diffs, {found} findings")
    runs = [{name: timed(work) for name, work in works.items()} for _ in range(RUNS)]
    for name in works:
        cpu, wall = (median(seconds) for seconds in zip(*(run[name] for run in runs), strict=True))
        print(f"{name:<20} {cpu:6.2f} s of CPU {wall:6.2f} s on the clock (median of {RUNS})")


if __name__ == "__main__":
    main()
