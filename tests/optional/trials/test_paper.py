import csv
import shutil
import subprocess
import sys

import pytest

from paper.experiments.__main__ import HARDER, ORDINARY, observe
from paper.experiments.replay import replay
from tests.repo import ROOT


def reconstruct(folder):
    """Without site-packages, so with the standard library alone."""
    return subprocess.run(
        [sys.executable, "-IS", ROOT / "tools/reconstruct_paper.py", folder], capture_output=True, text=True
    )


def test_the_paper_matches_its_observations():
    assert reconstruct(ROOT / "paper").returncode == 0


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("data/ordinary.csv", lambda lines: [*lines[:-1], lines[-1].replace(",730,", ",731,")], "was altered"),
        ("data/replay.csv", lambda lines: lines[:-1], "seeds [29] are missing"),
        (
            "README.md",
            lambda lines: [line.replace("**no**", "yes") for line in lines],
            "does not match the observations",
        ),
    ],
)
def test_an_altered_observation_a_missing_seed_or_an_edited_table_fails(tmp_path, name, change, complaint):
    path = shutil.copytree(ROOT / "paper", tmp_path / "paper") / name
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))
    done = reconstruct(tmp_path / "paper")
    assert (done.returncode, complaint in done.stderr) == (1, True)


def test_todays_ledger_still_gives_the_committed_observations():
    def committed(name):
        return list(csv.DictReader((ROOT / "paper/data" / name).read_text().splitlines()))

    def as_written(row):
        return {name: str(value) for name, value in row.items()}

    for setting in ORDINARY[:2]:
        assert as_written(observe(setting, "ours", None, 7)) in committed("ordinary.csv")
    assert as_written(observe(HARDER[1], "ours", None, 7)) in committed("harder.csv")
    assert as_written({"variant": "no cap", "seed": 7} | replay("no cap", 7)) in committed("replay.csv")
