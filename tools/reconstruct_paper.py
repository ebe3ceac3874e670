"""Rebuilds the paper's tables and figures from its observations, with the standard library alone.

python tools/reconstruct_paper.py [--write] [FOLDER]

It fails if an observation was altered, a seed is missing, or the paper says something else. --write updates the paper.
"""

import csv
import hashlib
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev

SEEDS = list(range(30))
# Student's quantile for 95% with 29 degrees of freedom.
T = 2.045
STOCK = {"helpful": 24, "idle": 12, "stray": 12, "harmful": 12}
# By tasks a day: the least of the helpful lessons that we aim to keep, and the most of the harmful, in percent.
TARGETS = {"5": (93, 2), "1": (85, 10)}
SETTING = ("base_rate", "tasks_a_day")
# Each file's columns that name a cell, and how many cells it must have.
FILES = {
    "ordinary.csv": ((*SETTING, "curator"), 44),
    "harder.csv": (("room", "cues", "tasks_a_day", "curator"), 20),
    "corrupted.csv": (("targeted", "lies", "curator"), 60),
    "replay.csv": (("variant",), 6),
}
_FONT = 'font-family="sans-serif" font-size="12"'
_COLOURS = ("#0b7261", "#c2410c", "#6d28d9", "#64748b", "#b45309")

Rows = list[dict[str, str]]
Cells = dict[tuple[str, ...], Rows]


def load(data: Path, name: str) -> Cells:
    columns, wanted = FILES[name]
    cells: Cells = defaultdict(list)
    for row in csv.DictReader((data / name).read_text(encoding="utf-8-sig").splitlines()):
        cells[tuple(row[column] for column in columns)].append(row)
    for cell, rows in cells.items():
        if (seeds := [int(row["seed"]) for row in rows]) != SEEDS:
            sys.exit(
                f"{name}, {' / '.join(cell)}: seeds {sorted({*SEEDS} - {*seeds})} are missing, or some are repeated."
            )
    if len(cells) != wanted:
        sys.exit(f"{name} has {len(cells)} cells, not {wanted}.")
    return cells


def check_sums(data: Path) -> None:
    sums = {name: digest for digest, name in map(str.split, (data / "SHA256SUMS").read_text().splitlines())}
    for name in sorted({*FILES, *sums}):
        if hashlib.sha256((data / name).read_text(encoding="utf-8-sig").encode()).hexdigest() != sums.get(name):
            sys.exit(f"{name} does not match SHA256SUMS: an observation was altered.")


def percent(rows: Rows, measure: str) -> list[float]:
    return [100 * int(row[measure]) / STOCK.get(measure, int(row["tasks"])) for row in rows]


def interval(values: Sequence[float]) -> tuple[float, float]:
    return fmean(values), T * stdev(values) / math.sqrt(len(values))


def difference(one: Rows, other: Rows, measure: str = "broke") -> tuple[float, float]:
    """Paired by seed."""
    return interval([a - b for a, b in zip(percent(one, measure), percent(other, measure), strict=True)])


def signed(found: tuple[float, float]) -> str:
    return f"{found[0]:+.1f} ± {found[1]:.1f}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def named(setting: Sequence[str]) -> str:
    return f"{float(setting[0]):.0%}, {setting[1]} a day"


def kept(rows: Rows, *sorts: str) -> str:
    return " / ".join(f"{fmean(percent(rows, sort)):.0f}" for sort in sorts or STOCK)


def ordinary_tables(cells: Cells) -> dict[str, str]:
    settings, curators = (list(dict.fromkeys(part)) for part in zip(*((key[:2], key[2]) for key in cells), strict=True))

    def grid(cell: Callable[[Sequence[str], str], str]) -> str:
        return table(
            ["Curator", *map(named, settings)], ([each, *(cell(at, each) for at in settings)] for each in curators)
        )

    def broke(at: Sequence[str], curator: str) -> str:
        rows, none = cells[*at, curator], cells[*at, "no memory"]
        return f"{fmean(percent(rows, 'broke')):.1f}" if rows is none else signed(difference(rows, none))

    losses = [
        (named(at), curator, signed(gap), kept(cells[*at, curator], "helpful"), kept(cells[*at, "ours"], "helpful"))
        for at in settings
        for curator in curators
        if (gap := difference(cells[*at, "ours"], cells[*at, curator]))[0] > gap[1]
    ]
    return {
        "broke": grid(broke),
        "kept": grid(lambda at, curator: kept(cells[*at, curator])),
        "losses": table(("Setting", "Beaten by", "Our extra broken tasks", "Its helpful kept", "Ours"), losses),
        "claims": table(
            ("Setting", "Helpful kept", "Harmful left", "Breaks no more than 0.1.0", "Nor than no memory"),
            (claims(cells, at) for at in settings),
        ),
    }


def claims(cells: Cells, at: Sequence[str]) -> list[str]:
    ours, (least, most) = cells[*at, "ours"], TARGETS[at[1]]
    helpful, harmful = (interval(percent(ours, sort)) for sort in ("helpful", "harmful"))
    gaps = (difference(ours, cells[*at, other]) for other in ("release 0.1.0", "no memory"))
    found = (
        (helpful[0] >= least, f"{helpful[0]:.1f} ± {helpful[1]:.1f}, for {least}"),
        (harmful[0] <= most, f"{harmful[0]:.1f} ± {harmful[1]:.1f}, for {most}"),
        *((gap[0] <= 0, f"{gap[0]:+.2f} ± {gap[1]:.2f}") for gap in gaps),
    )
    return [named(at), *(f"{'yes' if holds else '**no**'}: {figure}" for holds, figure in found)]


def harder_table(cells: Cells) -> str:
    settings, curators = (list(dict.fromkeys(part)) for part in zip(*((key[:3], key[3]) for key in cells), strict=True))

    def cell(at: Sequence[str], curator: str) -> str:
        rows = cells[*at, curator]
        return f"{kept(rows)} ({signed(difference(rows, cells[*at, 'no memory']))})"

    def store(at: Sequence[str]) -> str:
        return f"{'Three times the brief' if int(at[1]) else 'No cues'}, {at[2]} a day"

    return table(["Store", *curators[1:]], ([store(at), *(cell(at, name) for name in curators[1:])] for at in settings))


def corrupted_table(cells: Cells) -> str:
    budgets, curators = (list(dict.fromkeys(part)) for part in zip(*((key[:2], key[2]) for key in cells), strict=True))

    def cell(at: Sequence[str], curator: str) -> str:
        rows = cells[*at, curator]
        fails = fmean(percent(rows, "helpful")) < 50 or fmean(percent(rows, "harmful")) > 50
        return f"{kept(rows, 'helpful', 'harmful')} ({signed(difference(rows, cells[*at, 'no memory']))}){' ✗' * fails}"

    rows = (
        [f"{('random', 'targeted')[int(at[0])]} {float(at[1]):.0%}", *(cell(at, each) for each in curators[1:])]
        for at in budgets
    )
    return table(["False reports", *curators[1:]], rows)


def replay_table(cells: Cells) -> str:
    def cell(rows: Rows, measure: str) -> str:
        own, usual = ([float(row[measure]) for row in each] for each in (rows, cells["all limiters",]))
        gap = signed(interval([a - b for a, b in zip(own, usual, strict=True)]))
        return f"{fmean(own):.1f}" + ("" if rows is cells["all limiters",] else f" ({gap})")

    header = (
        "Variant",
        "Regressions in batches, %",
        "Episodes ever seen, %",
        "Most replays of one",
        "Error of the rate, points",
    )
    return table(
        header,
        (
            [key[0], *(cell(rows, each) for each in ("regressions", "seen", "most_replays", "error"))]
            for key, rows in cells.items()
        ),
    )


def svg(width: int, height: int, parts: Iterable[str]) -> str:
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {_FONT}>'
    return "\n".join((opening, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"))


def label(x: float, y: float, words: str, anchor: str = "middle", colour: str = "black") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def kept_figure(cells: Cells) -> str:
    chosen = [(key[2], rows) for key, rows in cells.items() if key[:2] == ("0.15", "5")]
    parts = [
        label(170 + 200 * column, 20, f"{sort.capitalize()} lessons left, %", "start")
        for column, sort in enumerate(STOCK)
    ]
    for row, (curator, rows) in enumerate(chosen):
        parts.append(label(160, 46 + 24 * row, curator, "end"))
        for column, sort in enumerate(STOCK):
            share, left, colour = fmean(percent(rows, sort)), 170 + 200 * column, _COLOURS[(0, 3, 3, 1)[column]]
            parts.append(
                f'<rect x="{left}" y="{34 + 24 * row}" width="{1.6 * share:.0f}" height="16" fill="{colour}"/>'
            )
            parts.append(label(left + 1.6 * share + 5, 46 + 24 * row, f"{share:.0f}", "start"))
    return svg(980, 44 + 24 * len(chosen), parts)


def lies_figure(cells: Cells) -> str:
    curators, parts = ("ours", "tuned strikes", "evict on first failure"), []
    for panel, (aimed, sort) in enumerate((aimed, sort) for aimed in "01" for sort in ("helpful", "harmful")):
        left = 40 + 205 * panel
        parts.append(label(left + 80, 20, f"{('Random', 'Targeted')[int(aimed)]}: {sort} left, %"))
        parts.append(f'<path d="M{left} 35v150h160" fill="none" stroke="#999"/>')
        parts += [label(left - 4, 189 - 1.5 * share, str(share), "end") for share in (0, 50, 100)]
        parts += [label(left + 3.2 * lies, 202, f"{lies}%") for lies in (0, 25, 50)]
        for curator, colour in zip(curators, _COLOURS, strict=False):
            line = (
                (float(key[1]), fmean(percent(rows, sort)))
                for key, rows in cells.items()
                if key[::2] == (aimed, curator)
            )
            points = " ".join(f"{left + 320 * lies:.0f},{185 - 1.5 * share:.0f}" for lies, share in line)
            parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
    parts += [label(40 + 130 * n, 228, f"━ {curator}", "start", _COLOURS[n]) for n, curator in enumerate(curators)]
    return svg(840, 240, [*parts, label(815, 228, "Across: the share of reports that may be false", "end")])


def main(arguments: list[str]) -> None:
    folder = next((Path(each) for each in arguments if each != "--write"), Path(__file__).parents[1] / "paper")
    try:
        ordinary, harder, corrupted, replay = (load(folder / "data", name) for name in FILES)
        check_sums(folder / "data")
    except (OSError, KeyError, TypeError, ValueError) as error:
        sys.exit(f"The observations cannot be read: {error!r}")
    tables = ordinary_tables(ordinary) | {"harder": harder_table(harder)}
    tables |= {"corrupted": corrupted_table(corrupted), "replay": replay_table(replay)}
    paper = (folder / "README.md").read_text(encoding="utf-8")
    for name, content in tables.items():
        paper, found = re.subn(
            rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{content}\n\2", paper, count=1, flags=re.DOTALL
        )
        if not found:
            sys.exit(f"The paper has no place for the table {name}.")
        print(f"{name}\n{content}\n")
    for name, content in {
        "README.md": paper,
        "kept.svg": kept_figure(ordinary),
        "lies.svg": lies_figure(corrupted),
    }.items():
        if "--write" in arguments:
            (folder / name).write_text(content, encoding="utf-8")
        elif not (folder / name).is_file() or (folder / name).read_text(encoding="utf-8") != content:
            sys.exit(f"{name} does not match the observations. If they were rerun, pass --write.")
    print("The paper matches its observations.")


if __name__ == "__main__":
    main(sys.argv[1:])
