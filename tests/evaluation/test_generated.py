"""A generated module that git ignores is each side's own, or the task abstains."""

import os

import pytest

from tests.repo import ADD, BAD, QUERY, assert_abstains

RATE = "tests/test_rate.py::test_rate"
GENERATE = 'echo "RATE = $(cat input.txt)" > shop/rates.py'
FILES = {
    ".gitignore": "__pycache__/\nshop/rates.py\nshop/built/\n",
    "input.txt": "21",
    "shop/rates.py": "RATE = 21\n",
    "tests/test_rate.py": "def test_rate():\n    from shop import rates\n    assert rates.RATE == 21\n",
}


def generated_long_ago(repo):
    os.utime(repo.path / "shop/rates.py", (0, 0))
    return repo


@pytest.mark.parametrize("source", ["input.txt", "shop/spec.py"])
def test_a_module_that_was_generated_anew_is_not_given_to_both_sides(project, source):
    repo = project(FILES)
    result = repo.task({source: "12", "shop/rates.py": "RATE = 12\n"}, may_abstain=True)
    assert_abstains(
        repo, result, f"shop/rates.py, which git ignores and which may be generated from the changed {source}"
    )


@pytest.mark.parametrize(
    "link", [{"generate.sh": GENERATE}, {"shop/rates.py": "# From input.txt.\nRATE = 21\n"}], ids=["script", "header"]
)
def test_nor_is_one_that_is_out_of_date(project, link):
    repo = generated_long_ago(project(FILES | link))
    assert_abstains(repo, repo.task({"input.txt": "12"}, may_abstain=True), "Set evaluation.setup")


@pytest.mark.slow
def test_setup_generates_it_for_each_side(project):
    repo = project(FILES, evaluation={"setup": f"test -e shop/rates.py || {GENERATE}"})
    assert repo.task({"input.txt": "12", "shop/rates.py": "RATE = 12\n"}).broke == [RATE]


@pytest.mark.slow
def test_a_change_that_has_nothing_to_do_with_it_settles(project):
    repo = generated_long_ago(project(FILES | {"generate.sh": GENERATE}))
    result = repo.task({"shop/calc.py": BAD, "logo.svg": ""})
    assert (result.broke, result.could_break) == ([ADD], 3)


@pytest.mark.slow
def test_a_whole_generated_package_is_copied(project):
    tests = "from shop.built.rates import RATE\nfrom shop.calc import add\ndef test_rate():\n    assert add(RATE, 1) == 22\n"
    repo = project(FILES | {"shop/built/rates.py": "RATE = 21\n", "tests/test_rate.py": tests})
    repo.memory.query(QUERY)
    repo.commit({"shop/calc.py": BAD})
    assert repo.memory.evaluate().broke == [ADD, RATE]
