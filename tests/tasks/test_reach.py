import pytest

from darwin_memo.tasks.evidence import ImportGraph
from tests.repo import Repo

FILES = {
    "shop/__init__.py": "",
    "shop/billing.py": "def total():\n    return 1\n",
    "shop/ship.py": "def ship():\n    return 1\n",
    "tests/test_ship.py": "from shop.ship import ship\n\n\ndef test_ship():\n    assert ship() == 1\n",
    "tests/test_total.py": "from shop import billing\n\n\ndef test_total():\n    assert billing.total() == 1\n",
}
CASE, CHANGED = "tests/test_ship.py::test_ship", ["shop/billing.py", "shop/ship.py"]


@pytest.mark.parametrize(
    ("more", "changed", "is_outside"),
    [
        ({}, CHANGED, True),
        ({"shop/ship.py": "from . import billing\n"}, CHANGED, False),
        ({"shop/__init__.py": "from .billing import total\n"}, CHANGED, False),
        ({"tests/conftest.py": "import shop.billing\n"}, CHANGED, False),
        ({"shop/ship.py": "import importlib\n"}, CHANGED, False),
        ({"shop/ship.py": "def ("}, CHANGED, False),
        ({"shop/billing.json": "{}"}, [*CHANGED, "shop/billing.json"], False),
        ({"other.py": ""}, ["shop/billing.py", "other.py"], False),
    ],
)
def test_a_break_is_outside_only_if_the_imports_show_it(tmp_path, more, changed, is_outside):
    repo = Repo.create(tmp_path / "shop", FILES | more)
    reach = ImportGraph(repo.memory._store, "HEAD")
    assert bool(reach.breaks_outside([CASE], changed, lambda path: "billing" in path)) == is_outside


@pytest.mark.slow
@pytest.mark.parametrize(("total", "is_blamed"), [("1  # Whole.", False), ("2", True)])
def test_a_lesson_is_blamed_only_for_what_broke_under_its_paths(tmp_path, total, is_blamed):
    repo = Repo.create(tmp_path / "shop", FILES)
    lesson = repo.memory.add("Round an invoice total once.", paths=["shop/billing.py"]).id
    repo.commit()
    edits = {"shop/billing.py": f"def total():\n    return {total}\n", "shop/ship.py": "def ship():\n    return 2\n"}
    repo.task(edits, "Round an invoice total")
    why = repo.memory.why(lesson)
    assert (why.energy < 1, why.broke, "outside its paths" in why.history[-1].reason) == (
        is_blamed,
        is_blamed,
        not is_blamed,
    )
