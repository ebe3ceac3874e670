"""That nothing broke is said only of cases that ran and could have failed."""

import pytest

from tests.repo import ADD, BAD, GOOD, TESTS, assert_abstains

NEEDS_A_VARIABLE = (
    "import os, pytest\n@pytest.fixture(autouse=True)\ndef database():\n    os.environ['SHOP_DATABASE']\n"
)


@pytest.mark.slow
def test_where_nothing_passes_it_abstains_names_the_error_and_its_remedy_works(project):
    repo = project({"tests/conftest.py": NEEDS_A_VARIABLE})
    result = repo.task({"shop/calc.py": BAD}, may_abstain=True)
    assert_abstains(repo, result, "No case passes")
    assert "KeyError: 'SHOP_DATABASE'" in result.reason
    assert b"SHOP_DATABASE" not in b"".join(repo.records().values())
    repo.memory.abandon()
    repo.configure(evaluation={"env": {"SHOP_DATABASE": "sqlite://"}})
    repo.commit({"shop/calc.py": GOOD})
    assert repo.task({"shop/calc.py": BAD}).broke == [ADD]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tests", "words"),
    [
        ("import left_pad\n", "the module left_pad"),
        ("def test_it():\n    import left_pad\n", "the module left_pad"),
        ("import packaging.left_pad\n", "the module packaging.left_pad"),
        ("def test_it(mocker):\n    pass\n", "a plugin for the fixture mocker"),
        ("async def test_it():\n    pass\n", "a plugin for async tests"),
        ("class AppRegistryNotReady(Exception): ...\nraise AppRegistryNotReady\n", "pytest-django"),
    ],
    ids=["import", "import in a case", "part of a namespace", "fixture", "async", "django"],
)
def test_where_both_sides_lack_something_only_a_seen_change_settles(project, tests, words):
    repo = project({"tests/test_more.py": tests})
    assert_abstains(repo, repo.task({"README.md": ""}, may_abstain=True), words)
    repo.commit({"shop/calc.py": BAD})
    assert repo.memory.evaluate().broke == [ADD]


@pytest.mark.slow
def test_a_regression_in_an_earlier_attempt_settles_though_a_module_is_lacking(project):
    repo = project({"tests/test_more.py": "import left_pad\n"})
    repo.task({"shop/calc.py": BAD}, settle=False)
    repo.commit({"shop/calc.py": GOOD + "# Mended\n"})
    assert repo.memory.evaluate().broke == [ADD]


def test_cases_that_skip_without_a_module_or_fail_by_themselves_are_listed_and_not_counted(project):
    repo = project(
        {
            "tests/test_optional.py": "import pytest\npytest.importorskip('left_pad')\n" + TESTS,
            "tests/test_red.py": "def test_red():\n    assert 0\n",
            "tests/test_planned.py": "import shop.refunds\n",
        }
    )
    result = repo.task({"README.md": ""})
    assert (result.result, result.cases, result.could_break) == ("settled", 3, 2)
    assert result.left_out == {
        "tests/test_optional.py": "both sides lack the module left_pad",
        "tests/test_red.py::test_red": "it fails on both sides",
        "tests/test_planned.py": "it does not load on either side",
    }
