"""Where plain pytest is green on base and red on head, "0 broke" is never the whole answer."""

import subprocess

import pytest

from darwin_memo.github import job
from tests.repo import ADD, DOUBLE, GOOD, QUERY, TESTS

FAILS = "def test_new():\n    assert 0\n"
MODULES = {"pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}
MARKED = "import pytest\nfrom shop import calc\n@pytest.mark.{}\ndef test_new():\n    assert {}\n"
NEW_CODE = {"shop/calc.py": GOOD + "NEW = 1\n"}
LIMIT = "import os\ndef pytest_sessionfinish(session):\n    session.exitstatus = int(os.path.exists('shop/big.py'))\n"
WAYS = {
    "new test": ({}, {"tests/test_new.py": FAILS}, "tests/test_new.py::test_new"),
    "edited test": ({}, {"tests/test_calc.py": TESTS.replace("== 3", "== 4")}, ADD),
    "new file does not load": ({}, {"tests/test_new.py": "1 / 0\n"}, "tests/test_new.py"),
    "new conftest does not load": ({}, {"tests/conftest.py": "1 / 0\n"}, "tests"),
    "new test spoils an old one": ({}, {"tests/test_a.py": "import shop.calc\nshop.calc.double = None\n"}, DOUBLE),
    "helper removed": (
        {"tests/helper.py": "", "tests/test_new.py": "def test_new():\n    import helper\n"},
        {"tests/helper.py": None},
        "tests/test_new.py::test_new",
    ),
    "stricter settings": (
        {"tests/test_new.py": "import warnings\ndef test_new():\n    warnings.warn('old')\n"},
        {"pytest.ini": "[pytest]\nfilterwarnings = error\n"},
        "tests/test_new.py::test_new",
    ),
    "bad option": ({}, {"pytest.ini": "[pytest]\naddopts = --no-such\n"}, "the change's own tests"),
    "all tests removed": ({}, {"tests/test_calc.py": None}, "the test run"),
    "skipped test now runs": (
        {"tests/test_new.py": MARKED.format("skipif(not hasattr(calc, 'NEW'), reason='')", 0)},
        NEW_CODE,
        "tests/test_new.py::test_new",
    ),
    "strict xfail passes": (
        {"tests/test_new.py": MARKED.format("xfail(strict=True)", "calc.NEW")},
        NEW_CODE,
        "the test run",
    ),
    "plugin fails the run": ({"conftest.py": LIMIT}, {"shop/big.py": ""}, "the test run"),
    "new module does not load": (MODULES, {"shop/new.py": "1 / 0\n"}, "shop/new.py"),
}


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_what_fails_on_head_is_named(project, project_venv, way):
    before, change, failing = WAYS[way]
    repo = project(before)

    def is_green():
        return not subprocess.run(
            [project_venv / "bin/python", "-Bm", "pytest", "-pno:cacheprovider"], cwd=repo.path
        ).returncode

    assert is_green()
    result = repo.task(change)
    assert not is_green()
    assert result.broke == []
    assert result.left_out[failing].startswith("it fails on head")
    assert f"Head is not green, though: {failing} failed there" in result.reason


def test_the_command_and_the_job_summary_say_so(project):
    repo = project()
    repo.memory.query(QUERY)
    repo.commit({"tests/test_new.py": FAILS})
    summary = job.attempt_summary(repo.memory.evaluate(settle=False), 1, 1, pull_request=True)
    assert summary.startswith("## darwin-memo: 0 fixed, 0 broke, but head is not green\n")
    assert "### Failing on head, and not counted (1)\n\n- ` tests/test_new.py::test_new: " in summary
    lines = repo.cli("task", "evaluate").stdout.splitlines()
    assert "Head is not green" in lines[0]
    assert lines[1] == "  fails       tests/test_new.py::test_new: it fails on head, and is new"
    assert repo.energy() == 1
    assert "its head was not green: 1 failed there" in repo.cli("why", repo.lesson).stdout


def test_a_new_test_outside_the_paths_is_listed(project):
    result = project().task({"api_tests/test_api.py": FAILS})
    assert result.left_out == {"api_tests": "it is not among evaluation.paths in config.yaml"}


@pytest.mark.slow
def test_a_failure_that_base_had_too_is_not_news(project):
    result = project({"tests/test_new.py": FAILS}).task({"tests/test_calc.py": TESTS + "\n"})
    assert "not green" not in result.reason
