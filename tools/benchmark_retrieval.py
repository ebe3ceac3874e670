"""Measures retrieval through the real `query` and `search`, with meaning, by words alone, and for the peer.

    tools/dev python -m tools.benchmark_retrieval tools/data [MORE FOLDERS] [--peer] [--distractors N]

A folder may hold `*-lessons.json` (lessons, each with a task; unrelated queries; a prompt template) and pairs of
`*-past.jsonl` and `*-tasks.jsonl` (past tasks as lessons; new tasks that name their related ones).
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tools.peer import ask_peer
from tools.scratch import scratch_memory, synthetic_lessons

Lessons = list[dict[str, Any]]
# Takes queries and whether to apply the floor. Gives, for each, the positions of the lessons that came back.
Ask = Callable[[list[str], bool], list[list[int]]]


@contextmanager
def ours(lessons: Lessons, words_only: bool) -> Iterator[Ask]:
    os.environ["DARWIN_MEMO_MODEL"] = "none" if words_only else ""
    with tempfile.TemporaryDirectory() as folder:
        numbered = [
            {"text": each["text"], "when": each.get("when"), "source": str(n)} for n, each in enumerate(lessons)
        ]
        memory = scratch_memory(Path(folder), numbered)
        memory.index()

        def ask(queries: list[str], floor: bool) -> list[list[int]]:
            answers = (memory.query(text).lessons if floor else memory.search(text, 3) for text in queries)
            return [[int(lesson.source or -1) for lesson in answer] for answer in answers]

        yield ask


def systems(lessons: Lessons, with_peer: bool) -> Iterator[tuple[str, Ask]]:
    for name, words_only in (("ours", False), ("ours, words only", True)):
        with ours(lessons, words_only) as ask:
            yield name, ask
    if with_peer:
        yield "peer", lambda queries, _: ask_peer(lessons, queries)


def measure_lessons(path: Path, with_peer: bool, distractors: int) -> None:
    data = json.loads(path.read_text(encoding="utf-8"))
    lessons, unrelated, wrap = data["lessons"], data["unrelated"], data["prompt_template"].format
    tasks = [lesson["task"] for lesson in lessons]
    print(f"\n{path.name}: {len(lessons)} lessons, {distractors} distractors, {len(unrelated)} unrelated queries\n")
    print(
        "| | keywords | tasks | in the prompt | served a task | unrelated | unrelated, in the prompt |\n"
        + "|---" * 7
        + "|"
    )
    for name, ask in systems([*lessons, *synthetic_lessons(distractors)], with_peer):
        answers = [ask(each, True) for each in ([one["keywords"] for one in lessons], tasks, list(map(wrap, tasks)))]
        found = [sum(n in served[:3] for n, served in enumerate(each)) for each in answers]
        answered = [sum(map(bool, ask(each, True))) for each in (unrelated, list(map(wrap, unrelated)))]
        print(
            "|", " | ".join(map(str, (name, *found, f"{sum(map(len, answers[1])) / len(tasks):.1f}", *answered))), "|"
        )


def measure_links(past_file: Path, with_peer: bool) -> None:
    past, tasks = (
        [json.loads(line) for line in path.read_bytes().splitlines()]
        for path in (past_file, past_file.with_name(past_file.name.replace("-past", "-tasks")))
    )
    print(f"\n{past_file.name}: {len(past)} past tasks, {len(tasks)} new ones, without paths\n")
    print("| | search, rank 1 | search, top 3 | query |\n" + "|---" * 4 + "|")
    for name, ask in systems(past, with_peer):
        searched, served = (ask([task["query"] for task in tasks], floor) for floor in (False, True))
        hits = (
            sum(
                any(past[n]["id"] in task["related"] for n in found[:top])
                for task, found in zip(tasks, answers, strict=True)
            )
            for answers, top in ((searched, 1), (searched, 3), (served, 3))
        )
        print("|", " | ".join(map(str, (name, *hits))), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--peer", action="store_true", help="also run the peer, in an environment of its own")
    parser.add_argument("--distractors", type=int, default=0, help="add this many synthetic lessons to each store")
    options = parser.parse_args()
    for folder in options.folders:
        for path in sorted(folder.rglob("*-lessons.json")):
            measure_lessons(path, options.peer, options.distractors)
        for path in sorted(folder.rglob("*-past.jsonl")):
            measure_links(path, options.peer)


if __name__ == "__main__":
    main()
