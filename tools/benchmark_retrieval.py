"""Measures retrieval through the real `search` and `query`, beside plain baselines and the peer.

    tools/dev python -m tools.benchmark_retrieval tools/data [MORE FOLDERS OR FILES] [--peer] [--distractors N]

`retrieval_sets.py` has the forms that a set may take. The baselines have no floor, so they only rank. The plain hybrid
is the cosine plus half of FTS5's score, scaled so that the best is 1.
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from darwin_memo.search.meaning import Model
from tools.peer import ask_peer
from tools.retrieval_baselines import baselines
from tools.retrieval_sets import MODEL, Set, model_named, sets_in
from tools.scratch import scratch_memory, synthetic_lessons

Lessons = list[dict[str, Any]]
# Takes queries and whether to apply the floor. Gives, for each, the positions of the lessons that came back.
Ask = Callable[[list[str], bool], list[list[int]]]
_TOPS = (1, 3, 5)


@contextmanager
def ours(lessons: Lessons, words_only: bool) -> Iterator[Ask]:
    os.environ["DARWIN_MEMO_MODEL"] = "none" if words_only else MODEL
    with tempfile.TemporaryDirectory() as folder:
        memory = scratch_memory(Path(folder), [each | {"source": str(n)} for n, each in enumerate(lessons)])
        memory.index()

        def ask(queries: list[str], floor: bool) -> list[list[int]]:
            answers = (memory.query(text).lessons if floor else memory.search(text, max(_TOPS)) for text in queries)
            return [[int(lesson.source or -1) for lesson in answer] for answer in answers]

        yield ask


def systems(lessons: Lessons, with_peer: bool) -> Iterator[tuple[str, Ask]]:
    for name, words_only in (("ours", False), ("ours, words only", True)):
        with ours(lessons, words_only) as ask:
            yield name, ask
    if with_peer:
        yield "peer", lambda queries, _: ask_peer(lessons, queries)


def measure(data: Set, with_peer: bool) -> None:
    def forms(queries: list[str]) -> list[list[str]]:
        return [queries, [data.prompt.replace("{}", each) for each in queries]] if data.prompt else [queries]

    def hits(answers: list[list[list[int]]], top: int) -> str:
        right = ([not needed.isdisjoint(each[n][:top]) for n, (_, needed) in enumerate(data.tasks)] for each in answers)
        return " / ".join(str(sum(each)) for each in right)

    def row(name: str, ranked: list[list[list[int]]], served: str = "", answered: str = "") -> None:
        print("|", " | ".join((name, *(hits(ranked, top) for top in _TOPS), served, answered)), "|", flush=True)

    tasks = forms([task for task, _ in data.tasks])
    sizes = f"{len(data.lessons):,} lessons, {len(data.tasks):,} tasks, {len(data.unrelated)} unrelated queries"
    print(f"\n{data.name}: {sizes}{'; bare / inside a prompt' if data.prompt else ''}\n")
    print("| | first | top 3 | top 5 | served | unrelated answered |\n" + "|---" * 6 + "|")
    plain = [baselines(data.texts(), each, model_named(MODEL).embed) for each in tasks]
    for name in plain[0]:
        row(name, [(-each[name]).argsort(axis=1, kind="stable")[:, : max(_TOPS)].tolist() for each in plain])
    for name, ask in systems(data.lessons, with_peer):
        ranked = [ask(each, False) for each in tasks]
        if data.unrelated:
            answered = (str(sum(map(bool, ask(each, True)))) for each in forms(list(data.unrelated)))
            row(name, ranked, hits([ask(each, True) for each in tasks], 3), " / ".join(answered))
        else:
            row(name, ranked)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("places", type=Path, nargs="+")
    parser.add_argument("--peer", action="store_true", help="also run the peer, in an environment of its own")
    parser.add_argument("--distractors", type=int, default=0, help="add this many synthetic lessons to each store")
    options = parser.parse_args()
    with patch.object(Model, "embed", cache(Model.embed)):
        for data in [each for place in options.places for each in sets_in(place)]:
            measure(data._replace(lessons=data.lessons + synthetic_lessons(options.distractors)), options.peer)


if __name__ == "__main__":
    main()
