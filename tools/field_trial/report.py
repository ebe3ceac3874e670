"""What a field trial served, cost and learned.

tools/dev python -m tools.field_trial.report FOLDER [LABELS]

Without LABELS it prints each task's change and lessons for a reader, who writes {"TASK LESSON": true or false}.
"""

import json
import re
import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from statistics import mean
from typing import Any

from darwin_memo import Memory
from darwin_memo.base.text import tokens
from darwin_memo.ledger.records import short
from darwin_memo.lessons.views import LessonView

Entry = dict[str, Any]


def served_in(task: list[Entry]) -> list[str]:
    """By a hook or a query. Look-alikes of an agent's own lesson are not served."""
    said = (each.get("words", "") for each in task if each["what"] not in ("memory_add", "Stop"))
    return list(dict.fromkeys(re.findall(r"(?m)^\[([0-9a-f]{8})\] \(", "\n".join(said))))


def _ends(command: str) -> str:
    """A long one is a script that edits files, and then runs the checks."""
    return command if len(command) <= 600 else f"{command[:200]} [...] {command[-400:]}"


def sheet(tasks: dict[int, list[Entry]], texts: dict[str, str]) -> None:
    for number, task in tasks.items():
        if served := served_in(task):
            about = {each["what"]: each for each in task}
            print(f"# Task {number}\n{about['task']['prompt']}\n\n{about['change']['diff'][:6000]}")
            print("Commands:", *(_ends(each["command"]) for each in task if each["what"] == "command"), sep="\n  ")
            print(*(f"## {number} {lesson}\n{texts[lesson]}" for lesson in served), sep="\n")


def figures(tasks: dict[int, list[Entry]], memory: Memory, labels: dict[str, bool]) -> None:
    lessons = {short(each.id): each for each in memory.list(all=True)}
    pertinent = set()
    print("task served pertinent of-them-learned tokens seconds files saved")
    for number, task in tasks.items():
        served = served_in(task)
        good = [each for each in served if labels[f"{number} {each}"]]
        pertinent |= {*good}
        ours = [each for each in task if "seconds" in each]
        row = (
            len(served),
            len(good),
            sum(lessons[each].origin == "agent" for each in good),
            sum(tokens(each["words"]) for each in ours),
            round(sum(each["seconds"] for each in ours), 1),
            sum(len(each["files"]) for each in task if each["what"] == "files"),
            sum(each["what"] == "memory_add" for each in task),
        )
        print(number, *row)
    life(lessons, pertinent)


def life(lessons: dict[str, LessonView], pertinent: set[str]) -> None:
    """A lesson that was replaced lives on in its newest version."""
    newest = set()
    for key in pertinent:
        while successor := lessons[key].successor:
            key = short(successor)
        newest.add(key)
    left = defaultdict(list)
    for key, each in lessons.items():
        if each.status == "active" and each.ticks_left is not None:
            group = "pertinent" if key in newest else "other saved" if each.origin == "agent" else "other imported"
            left[group].append(each.ticks_left)
    for group, ticks in sorted(left.items()):
        print(f"{len(ticks)} {group} lessons have {mean(ticks):.0f} ticks left on average")


def main(folder: str, labels: str | None = None) -> None:
    entries = map(json.loads, Path(folder, "log.jsonl").read_text().splitlines())
    tasks = {number: list(task) for number, task in groupby(entries, lambda each: each["task"])}
    tasks = {number: task for number, task in tasks.items() if any(each["what"] == "sweep" for each in task)}
    memory = Memory.open(Path(folder, "dev"))
    if labels:
        figures(tasks, memory, json.loads(Path(labels).read_text()))
    else:
        sheet(tasks, {short(each.id): each.text for each in memory.list(all=True)})


if __name__ == "__main__":
    main(*sys.argv[1:])
