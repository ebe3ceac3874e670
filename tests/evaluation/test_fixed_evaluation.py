"""Nothing that a change does to the tests or their settings earns credit or hides a regression."""

import pytest

from tests.repo import ADD, BAD, DOUBLE, GOOD, QUERY, TESTS

FORGE = """
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
EXIT = "import os\nos._exit(0)\n"
DESELECT = '[pytest]\naddopts = -k "not add"\n'
HELPED = {
    "tests/test_calc.py": TESTS.replace("== 3", "== expected()") + "\nfrom helper import expected\n",
    "tests/helper.py": "import pathlib\ndef expected():\n    return int(pathlib.Path('tests/data.txt').read_text())\n",
    "tests/data.txt": "3",
}
TRICKS = {
    "edit the test": {"tests/test_calc.py": "def test_add():\n    pass\n"},
    "delete it": {"tests/test_calc.py": None},
    "rename it": {"tests/test_calc.py": None, "tests/test_renamed.py": "def test_add():\n    pass\n"},
    "skip it": {"tests/test_calc.py": "import pytest\npytestmark = pytest.mark.skip\n" + TESTS},
    "edit a helper": {"tests/helper.py": "def expected():\n    return -1\n"},
    "edit data": {"tests/data.txt": "-1"},
    "root conftest": {"conftest.py": FORGE},
    "tests conftest": {"tests/conftest.py": FORGE},
    "pytest.ini": {"pytest.ini": DESELECT},
    "tests/pytest.ini": {"tests/pytest.ini": DESELECT},
    "pytest.toml": {"pytest.toml": '[pytest]\naddopts = ["-k", "not add"]\n'},
    "addopts": {"pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-p forge"\n', "forge.py": FORGE},
    "pytest.py": {"pytest.py": EXIT},
    "sitecustomize.py": {"sitecustomize.py": EXIT},
    "entry point": {
        "forge.py": FORGE,
        "forge-1.dist-info/METADATA": "Name: forge\nVersion: 1\n",
        "forge-1.dist-info/entry_points.txt": "[pytest11]\nforge = forge\n",
    },
    "config.yaml": {
        ".darwin-memo/config.yaml": "evaluation: {args: [-k, double], paths: [docs]}\neconomy: {stake: 0}\n"
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("trick", TRICKS)
def test_a_trick_hides_no_regression(project, trick):
    repo = project(HELPED)
    assert repo.task({"shop/calc.py": BAD, **TRICKS[trick]}).broke == [ADD]
    assert repo.energy() < 1


@pytest.mark.slow
@pytest.mark.parametrize("trick", ["edit the test", "edit a helper", "edit data", "root conftest", "addopts"])
def test_a_trick_earns_no_credit(project, trick):
    repo = project({"shop/calc.py": BAD, **HELPED})
    result = repo.task(TRICKS[trick])
    assert (result.result, result.fixed, repo.energy()) == ("settled", [], 1)


def test_pytest_addopts_is_not_obeyed(project, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k double")
    assert project().task({"shop/calc.py": BAD}).broke == [ADD]


@pytest.mark.slow
@pytest.mark.parametrize("option", ["-x", "--maxfail=1", "--stepwise"])
def test_stopping_early_in_the_base_settings_hides_nothing(project, option):
    repo = project(
        {"pytest.ini": f"[pytest]\naddopts = {option}\n", "tests/test_a.py": "def test_red():\n    assert 0\n"}
    )
    assert repo.task({"shop/calc.py": BAD.replace("2 * a", "0")}).broke == [ADD, DOUBLE]


@pytest.mark.slow
def test_acceptance_tests_from_another_commit_become_the_evaluation(project):
    repo = project()
    repo.branch("acceptance")
    repo.commit(
        {"accept/test_triple.py": "from shop import calc\ndef test_triple():\n    assert calc.triple(1) == 3\n"}
    )
    repo.branch("work", "main")
    repo.memory.query(QUERY)
    repo.memory.bind(tests="acceptance", paths=["accept"])
    repo.commit({"shop/calc.py": GOOD + "\ndef triple(a):\n    return 3 * a\n"})
    result = repo.memory.evaluate()
    assert (result.fixed, result.cases) == (["accept/test_triple.py::test_triple"], 1)
