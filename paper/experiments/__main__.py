"""Reruns every experiment and rewrites paper/data. Then run: python tools/reconstruct_paper.py --write"""

import csv
import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from darwin_memo.ledger.economy import Economy, Lifetimes
from paper.experiments.curators import Ledger, Strikes, TimeToLive
from paper.experiments.replay import VARIANTS, replay
from paper.experiments.world import DAYS, Curator, Setting, live

DATA = Path(__file__).parents[1] / "data"
SEEDS, TUNING_SEEDS = range(30), range(1000, 1012)
ORDINARY = [Setting(*cell) for cell in product((0.15, 0.3), (5, 1), (True, False))]
CORRUPTED = [
    ORDINARY[0]._replace(lies=lies, targeted=aimed)
    for aimed in (False, True)
    for lies in (0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
]
STRIKES = list(product((1.5, 2, 3, 4, 6), (0, 0.1, 0.25, 0.5, 1)))
Strike = tuple[float, float]

CURATORS: dict[str, Callable[[Strike], Curator]] = {
    "no memory": lambda _: TimeToLive(0),
    "keep everything": lambda _: TimeToLive(DAYS + 1),
    "time to live": lambda _: TimeToLive(90),
    "evict on first failure": lambda _: Strikes(1),
    "tuned strikes": lambda tuned: Strikes(*tuned),
    "the peer's rule": lambda _: Ledger(
        Economy(full_blame=True, repeat_weight=1, rest=0, lifetimes=Lifetimes(fact=20))
    ),
    "ours": lambda _: Ledger(Economy()),
    "ours, mild": lambda _: Ledger(Economy(repeat_weight=1, spared_after=None, rest=0.5)),
    "ours, full blame": lambda _: Ledger(Economy(full_blame=True, repeat_weight=1)),
    "ours, no rest": lambda _: Ledger(Economy(rest=0)),
    "ours, neither": lambda _: Ledger(Economy(full_blame=True, repeat_weight=1, rest=0)),
}
UNDER_ATTACK = ("no memory", "keep everything", "evict on first failure", "tuned strikes", "the peer's rule", "ours")


def tune(setting: Setting) -> Strike:
    """The counter that breaks the fewest tasks in this very setting, on seeds that are not reported."""
    return min(STRIKES, key=lambda each: sum(live(Strikes(*each), setting, seed)["broke"] for seed in TUNING_SEEDS))


def observe(setting: Setting, curator: str, tuned: Strike, seed: int) -> dict[str, object]:
    cell = {name: int(value) if isinstance(value, bool) else value for name, value in setting._asdict().items()}
    return cell | {"curator": curator, "seed": seed} | live(CURATORS[curator](tuned), setting, seed)


def write(name: str, rows: Iterable[dict[str, object]]) -> None:
    listed = list(rows)
    with (DATA / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(listed[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(listed)
    print(f"Wrote {len(listed):,} rows to {name}", flush=True)


def main() -> None:
    DATA.mkdir(exist_ok=True)
    with ProcessPoolExecutor() as pool:
        tuned = dict(zip(ORDINARY, pool.map(tune, ORDINARY), strict=True))
        write(
            "strikes.csv",
            (cell._asdict() | {"limit": limit, "forgives": forgives} for cell, (limit, forgives) in tuned.items()),
        )
        for name, settings, curators in (
            ("ordinary.csv", ORDINARY, CURATORS),
            ("corrupted.csv", CORRUPTED, UNDER_ATTACK),
        ):
            runs = [
                (cell, curator, tuned.get(cell, tuned[ORDINARY[0]]), seed)
                for cell, curator, seed in product(settings, curators, SEEDS)
            ]
            write(name, pool.map(observe, *zip(*runs, strict=True), chunksize=10))
    write(
        "replay.csv", ({"variant": name, "seed": seed} | replay(name, seed) for name, seed in product(VARIANTS, SEEDS))
    )
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(DATA.glob("*.csv")))
    (DATA / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    main()
