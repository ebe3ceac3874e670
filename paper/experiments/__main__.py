"""Reruns every experiment and rewrites paper/data. Then run: python tools/reconstruct_paper.py --write"""

import csv
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from darwin_memo.ledger.economy import Economy, Lifetimes
from paper.experiments.curators import Strikes, TimeToLive
from paper.experiments.replay import VARIANTS, replay
from paper.experiments.today import FullBlame, Today
from paper.experiments.world import DAYS, LESSONS, Curator, Setting, live

DATA = Path(__file__).parents[1] / "data"
RELEASES = {"0.1.0": "fa3a58d", "0.2.0": "6be74ca"}
SEEDS, TUNING_SEEDS = range(30), range(1000, 1012)
ORDINARY = [Setting(*cell) for cell in product((0.15, 0.3), (5, 1))]
# A store three times the size of the brief, and one in which no lesson has a cue.
HARDER = [
    Setting(0.15, pace, room, cues)
    for room, cues in ((len(LESSONS) // 3, True), (len(LESSONS), False))
    for pace in (5, 1)
]
CORRUPTED = [
    ORDINARY[0]._replace(lies=lies, targeted=aimed)
    for aimed in (False, True)
    for lies in (0, 0.02, 0.05, 0.1, 0.2, 0.5)
]
STRIKES = list(product((1.5, 2, 3, 4, 6), (0, 0.1, 0.25, 0.5, 1)))
Strike = tuple[float, float]

CURATORS: dict[str, Callable[[Setting, int, Strike], Curator]] = {
    "no memory": lambda *_: TimeToLive(0),
    "keep everything": lambda *_: TimeToLive(DAYS + 1),
    "time to live": lambda *_: TimeToLive(90),
    "evict on first failure": lambda *_: Strikes(1),
    "tuned strikes": lambda _, __, tuned: Strikes(*tuned),
    "the peer's rule": lambda *_: FullBlame(
        Economy(full_blame=True, repeat_weight=1, rest=0, lifetimes=Lifetimes(fact=20))
    ),
    "ours": lambda setting, seed, _: Today(Economy(), setting, seed),
    "ours, no room": lambda setting, seed, _: Today(Economy(), setting, seed, spares=False),
    "ours, no rest": lambda setting, seed, _: Today(Economy(rest=0), setting, seed),
}
WHEN_HARDER = ("no memory", "keep everything", "ours", "ours, no room", "ours, no rest")
UNDER_ATTACK = ("no memory", "keep everything", "evict on first failure", "tuned strikes", "ours")


def tune(setting: Setting) -> Strike:
    """The counter that breaks the fewest tasks in this very setting, on seeds that are not reported."""
    broke = [[live(Strikes(*each), setting, seed)["broke"] for each in STRIKES] for seed in TUNING_SEEDS]
    return min(zip(map(sum, zip(*broke, strict=True)), STRIKES, strict=True))[1]


def row(setting: Setting, curator: str, seed: int, counts: dict[str, int]) -> dict[str, object]:
    cell = {name: int(value) if isinstance(value, bool) else value for name, value in setting._asdict().items()}
    return cell | {"curator": curator, "seed": seed} | counts


def observe(setting: Setting, curator: str, tuned: Strike, seed: int) -> dict[str, object]:
    return row(setting, curator, seed, live(CURATORS[curator](setting, seed, tuned), setting, seed))


def observe_release(release: str) -> list[dict[str, object]]:
    """Its code is taken from git's history."""
    runs = list(product(ORDINARY, SEEDS))
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASES[release], "darwin_memo"], cwd=DATA.parents[1])
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        shutil.copytree(DATA.parent, Path(folder, "paper"))
        command = [sys.executable, "-m", "paper.experiments.released", release]
        counted = json.loads(subprocess.check_output(command, input=json.dumps(runs).encode(), cwd=folder))
    name = f"release {release}"
    return [row(setting, name, seed, counts) for (setting, seed), counts in zip(runs, counted, strict=True)]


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
        released = [row for rows in pool.map(observe_release, RELEASES) for row in rows]
        for name, settings, curators, more in (
            ("ordinary.csv", ORDINARY, CURATORS, released),
            ("harder.csv", HARDER, WHEN_HARDER, []),
            ("corrupted.csv", CORRUPTED, UNDER_ATTACK, []),
        ):
            runs = [
                (cell, curator, tuned.get(cell, tuned[ORDINARY[0]]), seed)
                for cell, seed, curator in product(settings, SEEDS, curators)
            ]
            write(name, [*pool.map(observe, *zip(*runs, strict=True), chunksize=len(curators)), *more])
    write(
        "replay.csv", ({"variant": name, "seed": seed} | replay(name, seed) for name, seed in product(VARIANTS, SEEDS))
    )
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(DATA.glob("*.csv")))
    (DATA / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    main()
