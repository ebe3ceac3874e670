"""Measures consolidation on labelled pairs of lessons, and the cap on replay."""

import argparse
import json
import math
import random
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean
from typing import Any

from darwin_memo.lessons.lookalikes import store_pairs
from darwin_memo.store.folder import Store
from darwin_memo.tick.episodes import Episode
from darwin_memo.tick.replay import Limiters, draw
from tools.scratch import scratch_memory


def verdict(pair: dict[str, Any]) -> str:
    """What `add`, a tick and `review` make of two lessons, in a store of their own."""
    cues = [pair["on_error"]] if "on_error" in pair else None
    first_when, second_when = pair.get("when", (None, None))
    with tempfile.TemporaryDirectory() as folder:
        memory = scratch_memory(Path(folder), [{"text": pair["a"], "when": first_when, "on_error": cues}])
        if memory.add(pair["b"], when=second_when, on_error=cues).duplicate:
            return "duplicate"
        ticked = memory.tick()
        found: dict[str, object]
        found = {"duplicate": ticked.merged, "refinement": ticked.proposed, "contradiction": ticked.conflicts}
        found["look-alikes"] = store_pairs(Store(memory.path))
        return next((name for name, cases in found.items() if cases), "coexist")


def pairs(path: Path) -> None:
    labelled = [json.loads(line) for line in path.read_text().splitlines()]
    outcomes = Counter((pair["label"], verdict(pair)) for pair in labelled)
    print(f"{path.name}: {len(labelled)} pairs")
    for (label, taken), count in sorted(outcomes.items()):
        print(f"  {label}, taken for {taken}: {count}")


def replay() -> None:
    chance = random.Random(0)
    episodes = [Episode(id=f"o{n}", kind="clean", score=chance.gauss(0, 0.02)) for n in range(1000)]
    episodes += [Episode(id=f"c{n}", kind="regression", score=-math.tanh(5)) for n in range(612)]
    for name, limiters in (("no limiter", Limiters(floor=0, cap=1, decay=1, beta=0)), ("ours", Limiters())):
        batches = (draw(episodes, 200, limiters, seed).episodes for seed in range(100))
        counts = [sum(each.kind == "regression" for each in batch) for batch in batches]
        print(f"Catastrophes in a batch of 200, {name}: mean {mean(counts):.1f}, most {max(counts)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, help="JSON Lines of {a, b, label}, and optionally on_error and when"
    )
    for file in parser.parse_args().files:
        pairs(file)
    replay()
