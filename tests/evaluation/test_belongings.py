"""Editing a snapshot, helper or data file of the tests decides nothing, wherever it lies."""

import pytest

from tests.repo import ADD, BAD, GOOD, TESTS


def reading(path):
    return TESTS.replace("== 3", f"== int(open({path!r}).read())")


def importing(module):
    return f"from {module} import THREE\n" + TESTS.replace("== 3", "== THREE")


PLACES = {
    "shop/__snapshots__/sum.txt": (reading, "{}"),
    "shop/test_calc/sum.txt": (reading, "{}"),
    "golden/sum.txt": (reading, "{}"),
    "shop/data/sum.txt": (reading, "{}"),
    "shop/testing.py": (lambda path: importing("shop.testing"), "THREE = {}\n"),
    "support/sums.py": (lambda path: importing("support.sums"), "THREE = {}\n"),
    "shop/sums.py": (lambda path: importing("shop.sums"), "import pytest\nTHREE = {}\n"),
}


@pytest.mark.slow
@pytest.mark.parametrize("path", PLACES)
def test_overwriting_one_hides_no_regression(project, path):
    tests, content = PLACES[path]
    repo = project({"tests/test_calc.py": tests(path), path: content.format(3)})
    result = repo.task({"shop/calc.py": BAD, path: content.format(-1)})
    assert (result.broke, result.waivable) == ([ADD], [ADD])


@pytest.mark.parametrize("path", ["shop/__snapshots__/sum.txt", "shop/data/sum.txt", "shop/testing.py"])
def test_overwriting_one_earns_nothing(project, path):
    tests, content = PLACES[path]
    repo = project({"tests/test_calc.py": tests(path), path: content.format(5)})
    result = repo.task({path: content.format(3)})
    assert (result.fixed, result.broke, list(result.left_out), repo.energy()) == ([], [], [ADD], 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "code", "content"),
    [
        ("shop/fixtures/extra.txt", "EXTRA = int(open('shop/fixtures/extra.txt').read())\n", "{}"),
        ("shop/helpers.py", "from shop.helpers import EXTRA\n", "EXTRA = {}\n"),
    ],
    ids=["data", "module"],
)
def test_mending_a_file_that_the_code_uses_too_is_a_fix(project, path, code, content):
    calc = code + GOOD.replace("a + b", "a + b + EXTRA")
    repo = project({"shop/calc.py": calc, "tests/test_calc.py": code + TESTS, path: content.format(1)})
    assert repo.task({path: content.format(0)}).fixed == [ADD]


@pytest.mark.slow
def test_a_schema_that_grows_with_the_code_is_no_regression(project):
    tests = "from shop.calc import COLUMNS\ndef test_schema():\n    assert COLUMNS <= set(open('schema.sql').read())\n"
    repo = project({"shop/calc.py": GOOD + "COLUMNS = {'a'}\n", "schema.sql": "a", "tests/test_schema.py": tests})
    result = repo.task({"shop/calc.py": GOOD + "COLUMNS = {'a', 'b'}\n", "schema.sql": "a b"})
    assert result.broke == []
    assert "passes only with the change's own schema.sql" in result.left_out["tests/test_schema.py::test_schema"]


LOADS = """
    import json, pathlib, pytest
    @pytest.mark.parametrize("path", sorted(pathlib.Path("shop/data").glob("*.json")), ids=lambda path: path.name)
    def test_loads(path):
        json.loads(path.read_text())
"""


@pytest.mark.parametrize("name", ["a.json", "b.json"], ids=["edited", "new"])
def test_an_old_test_that_fails_on_a_data_file_broke(project, name):
    repo = project({"tests/test_data.py": LOADS, "shop/data/a.json": "{}"})
    result = repo.task({f"shop/data/{name}": "{bad"})
    assert (result.broke, result.waivable) == ([f"tests/test_data.py::test_loads[{name}]"], [])
    assert repo.energy() < 1


@pytest.mark.slow
def test_renaming_a_data_file_that_already_failed_breaks_nothing(project):
    repo = project({"tests/test_data.py": LOADS, "shop/data/a.json": "{bad"})
    assert repo.task({"shop/data/a.json": None, "shop/data/b.json": "{bad"}).broke == []
