"""Stores that a release wrote. Never regenerate them: every later release must open them as they are."""

import json
import shutil
from pathlib import Path

from darwin_memo import Memory
from tests.repo import Repo

FORMAT_1 = Path(__file__).parent / "format-1"


def test_a_format_1_store_opens_whole_and_goes_on_working(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop")
    shutil.copytree(FORMAT_1 / "store", repo.store)
    expected, before = json.loads((FORMAT_1 / "expected.json").read_text()), repo.records()
    found = repo.json("export")
    assert {name: found["stats"][name] for name in expected["stats"]} == expected["stats"]
    for part in ("lessons", "tickets"):
        assert [{name: each[name] for name in expected[part][0]} for each in found[part]] == expected[part]
    memory = Memory.open(repo.path)
    assert all(memory.why(lesson["id"]).history for lesson in expected["lessons"])
    assert memory.tick().tick == expected["stats"]["ticks"] + 1
    assert before.items() <= repo.records().items()
