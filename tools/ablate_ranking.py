"""Ranks the retrieval benchmark's sets with each part of the ranker switched off in turn.

    tools/dev python -m tools.ablate_ranking FOLDERS OR FILES --prompts tools/data/held-out-prompts

A cell gives the tasks whose lesson is in the top 3, those for which it is also above the floor, and the unrelated
queries that got an answer. A set without unrelated queries borrows the others'. Each prompt is a column too:
every task and unrelated query of the `*-lessons.json` sets, put in the place of its `{}`.
"""

import argparse
import math
import re
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from darwin_memo.search import terms
from darwin_memo.search.meaning import Model
from darwin_memo.search.ranking import Meaning, passages, rank
from darwin_memo.search.words import WordIndex
from tools.retrieval_sets import MODEL, Set, model_named, sets_in

_NEVER = re.compile("(?!)")
WITHOUT: dict[str, dict[str, Any]] = {
    "nothing": {},
    "stop words": {"terms.STOP": frozenset()},
    "identifiers": {"terms._TOKEN": re.compile(r"[^\W_]+"), "terms._PART": re.compile(".+")},
    "routine words": {"words._ROUTINE_WEIGHT": 1},
    "chance": {"ranking._CHANCE_COVERAGE": 0},
    "long queries": {"ranking._LONG_QUERY": math.inf},
    "centring": {"meaning._CENTRING": 0},
    "rising floor": {"ranking._FLOOR_GROWTH": 0},
    "boilerplate": {"ranking._BOILERPLATE_SHARE": -1},
    "procedure words": {"ranking._GENERIC_TERMS": terms.ROUTINE_TERMS},
    "role": {"ranking._ROLE": _NEVER},
    "openings": {"ranking._OPENING": _NEVER},
    "prose": {"ranking._PROSE_SHARE": 0},
    "question": {"ranking.passages": lambda query: passages(query)[:1]},
}


def counts(data: Set, prompt: str, meaning: Meaning | None) -> Counter[str]:
    texts, index = data.texts(), WordIndex(sqlite3.connect(":memory:"))
    index.update((n, str(n), text) for n, text in enumerate(texts))

    def best(query: str) -> list[tuple[float, int]]:
        text = prompt.replace("{}", query)
        found = rank(index, text, allowed=lambda _: True, text_of=texts.__getitem__, meaning=meaning, limit=3).found
        return sorted(((why.relevance, n) for n, why in found.items()), reverse=True)[:3]

    right = [[relevance for relevance, n in best(task) if n in needed] for task, needed in data.tasks]
    return Counter(
        top=sum(map(bool, right)),
        served=sum(max(each, default=0) >= 1 for each in right),
        unrelated=sum(any(relevance >= 1 for relevance, _ in best(query)) for query in data.unrelated),
    )


def row(sets: list[Set], prompts: list[Path], meaning: Meaning | None) -> Iterator[Counter[str]]:
    terms._token_terms.cache_clear()
    passages.cache_clear()
    borrowed = tuple(query for each in sets for query in each.unrelated)
    for each in sets:
        yield counts(each._replace(unrelated=each.unrelated or borrowed), "{}", meaning)
    for prompt in prompts:
        yield sum((counts(each, prompt.read_text(), meaning) for each in sets if each.unrelated), Counter())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("places", type=Path, nargs="+")
    parser.add_argument("--prompts", type=Path, help="a folder of *.txt files")
    parser.add_argument("--words", action="store_true", help="rank by words alone")
    options = parser.parse_args()
    sets = [each for place in options.places for each in sets_in(place)]
    prompts = sorted(options.prompts.glob("*.txt")) if options.prompts else []
    names = [*(each.name for each in sets), *(each.stem for each in prompts)]
    print("| Without |", " | ".join(names), "|\n" + "|---" * (len(names) + 1) + "|")
    with tempfile.TemporaryDirectory() as folder, patch.object(Model, "embed", cache(Model.embed)):
        meaning = None if options.words else Meaning(model_named(MODEL), Path(folder, "vectors.sqlite"), 3600)
        for name, changes in WITHOUT.items():
            with ExitStack() as stack:
                for target, value in changes.items():
                    stack.enter_context(patch(f"darwin_memo.search.{target}", value))
                cells = ("{top} / {served} / {unrelated}".format_map(each) for each in row(sets, prompts, meaning))
                print("|", " | ".join((name, *cells)), "|", flush=True)


if __name__ == "__main__":
    main()
