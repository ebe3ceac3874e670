"""Stores into which releases 0.1.0 and 0.2.0 imported rules, and on which a person then worked.

The rule of CLAUDE.md ran out of energy. `erased` holds the forgotten lesson as it was first committed.
"""

import shutil
from pathlib import Path

import pytest

from tests.repo import Repo

STORES = Path(__file__).parent / "old_rules"
RULES = (STORES / "AGENTS.md.txt").read_text()
POETRY, UV = "Install dependencies with poetry install.", "Install dependencies with uv sync."
PRINT = "Never call `print(` in library code."
PINNED = {
    POETRY: True,
    "Must not:\nPush to the main branch with force.": True,
    PRINT: False,
    "Keep all prices in whole cents, as integers.": False,
    "Sign every request to the gateway.": False,
    "The gateway no longer wants every request signed, whatever AGENTS.md says.": False,
    "Write each migration by hand.": False,
}


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_it_opens_whole_and_keeps_what_a_person_did(release, tmp_path):
    files = {"AGENTS.md": RULES, "CLAUDE.md": "# Database\n\n- Write each migration by hand.\n"}
    repo = Repo.bare_project(tmp_path / "shop", files)
    shutil.copytree(STORES / release / "store", repo.store)
    for folder in ("erased", "store/lessons"):
        shutil.copytree(
            STORES / release / folder, repo.store / "lessons", dirs_exist_ok=True, copy_function=shutil.copy
        )
        repo.commit()
    before = repo.records()

    def pinned():
        return sorted((lesson["text"], lesson["pinned"]) for lesson in repo.json("brief")["lessons"])

    assert (pinned(), repo.records()) == (sorted(PINNED.items()), before)
    repo.memory.tick()
    assert (pinned(), repo.memory.import_files().followed) == (sorted(PINNED.items()), [])
    assert before.items() <= repo.records().items()

    repo.commit({"AGENTS.md": RULES.replace(POETRY, UV).replace("library code", "library code or tests")})
    assert (UV, True) in pinned() and len(pinned()) == len(PINNED)
    printing = next(lesson for lesson in repo.memory.list() if "or tests" in lesson.text)
    assert release == "0.1.0" or (printing.forbid, printing.on_command) == ((r"print\(",), ("ruff check",))
