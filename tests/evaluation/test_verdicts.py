"""What counts as fixed, broken, flaky and reproduced."""

import math

import pytest

from darwin_memo.evaluation import changed_tests
from tests.repo import ADD, BAD, DOUBLE, GOOD, QUERY, TESTS

ONE = 0.6 * math.tanh(1)


def marked(mark):
    return "import pytest\n" + TESTS.replace("def test_add", f"{mark}\ndef test_add")


ERRORING = TESTS.replace(
    "def test_add():", "import pytest\n@pytest.fixture\ndef ready():\n    assert add(1, 2) == 3\n\ndef test_add(ready):"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "tests",
    [TESTS, ERRORING, marked("@pytest.mark.xfail"), marked("@pytest.mark.xfail(strict=True)")],
    ids=["failing", "erroring", "xfail", "strict xfail"],
)
def test_making_a_case_pass_is_a_fix(project, tests):
    repo = project({"shop/calc.py": BAD, "tests/test_calc.py": tests})
    result = repo.task({"shop/calc.py": GOOD})
    assert (result.result, result.fixed, result.broke) == ("settled", [ADD], [])
    assert repo.energy() == pytest.approx(1 + ONE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "tests",
    [
        TESTS,
        ERRORING,
        marked("@pytest.mark.skipif(add(1, 2) != 3, reason='no')"),
        marked("@pytest.mark.xfail(add(1, 2) != 3, reason='no')"),
        TESTS + "\nif add(1, 2) != 3:\n    del test_add\n",
    ],
    ids=["fail", "error", "skip", "xfail", "vanish"],
)
def test_making_a_passing_case_do_anything_else_breaks_it(project, tests):
    repo = project({"tests/test_calc.py": tests})
    result = repo.task({"shop/calc.py": BAD})
    assert (result.fixed, result.broke) == ([], [ADD])
    assert repo.energy() == pytest.approx(1 - ONE)


BROKEN_IMPORTS = {
    "syntax": {"shop/calc.py": "def (:\n"},
    "deleted": {"shop/calc.py": None},
    "package gone": {"shop/calc.py": None, "shop/__init__.py": None},
    "own module": {"shop/calc.py": "import shop.nowhere\n"},
}


@pytest.mark.slow
@pytest.mark.parametrize("how", BROKEN_IMPORTS)
def test_breaking_an_import_breaks_the_cases_of_the_modules_that_need_it(project, how):
    repo = project({"tests/test_other.py": "def test_other():\n    pass\n"})
    assert repo.task(BROKEN_IMPORTS[how]).broke == [ADD, DOUBLE]


@pytest.mark.slow
@pytest.mark.parametrize("conftest", ["conftest.py", "tests/conftest.py"])
def test_breaking_and_repairing_an_import_of_a_conftest(project, conftest):
    repo = project({conftest: "import shop.calc\n"})
    assert repo.task({"shop/calc.py": "raise RuntimeError\n"}).broke == [ADD, DOUBLE]
    assert repo.task({"shop/calc.py": GOOD}).fixed == [ADD, DOUBLE]


@pytest.mark.slow
def test_a_conftest_that_does_not_load_breaks_only_its_own_folder(project):
    other = {"api_tests/conftest.py": "import shop.api\n", "api_tests/test_api.py": "def test_api():\n    pass\n"}
    repo = project({"shop/api.py": "", **other})
    assert repo.task({"shop/api.py": "1 / 0\n"}).broke == ["api_tests/test_api.py::test_api"]


@pytest.mark.slow
def test_repairing_an_import_fixes_the_cases_that_now_pass(project):
    repo = project({"shop/calc.py": "import mistyped_name\n"})
    result = repo.task({"shop/calc.py": BAD})
    assert (result.fixed, result.broke) == ([DOUBLE], [])


@pytest.mark.parametrize(
    "change",
    [{"README.md": "Hello"}, {"tests/test_new.py": "def test_new():\n    pass\n"}],
    ids=["green", "added test"],
)
def test_green_to_green_settles_at_zero(project, change):
    repo = project(economy={"credit_reproductions": True})
    result = repo.task(change)
    assert (result.result, result.fixed, result.broke, result.reproduced) == ("settled", [], [], [])
    assert repo.energy() == 1


@pytest.mark.slow
@pytest.mark.parametrize(("opted_in", "energy"), [(False, 1), (True, 1 + 0.6 * math.tanh(0.5))])
def test_a_new_test_that_fails_on_base_is_reproduced(project, opted_in, energy):
    repo = project(economy={"credit_reproductions": opted_in})
    new = "\ndef test_text():\n    assert double('2') == 4\n\ndef test_zero():\n    assert double(0) == 0\n"
    result = repo.task({"shop/calc.py": GOOD.replace("2 * a", "2 * int(a)"), "tests/test_calc.py": TESTS + new})
    assert (result.reproduced, result.fixed) == (["tests/test_calc.py::test_text"], [])
    assert repo.energy() == pytest.approx(energy)


def test_a_case_broken_and_then_repaired_broke_once(project):
    repo = project()
    assert repo.task({"shop/calc.py": BAD}, settle=False).result == "evaluated"
    repo.commit({"README.md": "Still broken"})
    repo.memory.evaluate(settle=False)
    assert repo.energy() == 1
    repo.commit({"shop/calc.py": GOOD})
    assert repo.memory.evaluate().broke == [ADD]
    assert repo.energy() == pytest.approx(1 - ONE)


@pytest.mark.slow
def test_a_fix_that_is_undone_before_the_final_head_earns_nothing(project):
    repo = project({"shop/calc.py": BAD})
    assert repo.task({"shop/calc.py": GOOD}, settle=False).fixed == [ADD]
    repo.commit({"shop/calc.py": BAD})
    assert repo.memory.evaluate().fixed == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own_tests", "waived"),
    [
        (TESTS.replace("== 3", "== -1"), [ADD]),
        (TESTS.replace("test_add", "gone"), [ADD]),
        (marked("@pytest.mark.skip"), []),
        (TESTS, []),
    ],
    ids=["updated", "gone", "skipped", "untouched"],
)
def test_a_change_on_purpose_is_waived_in_every_attempt_once_a_person_accepts_it(project, own_tests, waived):
    repo = project()
    assert repo.task({"shop/calc.py": BAD}, settle=False).broke == [ADD]
    repo.commit({"tests/test_calc.py": own_tests, "README.md": "Now subtracts"})
    attempt = repo.memory.evaluate(settle=False)
    assert (attempt.broke, attempt.waivable, attempt.waived) == ([ADD], waived, [])
    result = repo.memory.settle(attempt.report, waive=True)
    assert (result.waived, result.broke) == (waived, [] if waived else [ADD])
    assert repo.energy() == pytest.approx(1 if waived else 1 - ONE)


@pytest.mark.slow
@pytest.mark.parametrize("failing_runs", ["(2,)", "(1,)", "(2, 4, 6)"], ids=["head once", "base once", "alternating"])
def test_a_case_that_differs_between_reruns_is_flaky(project, tmp_path, failing_runs):
    flaky = f"""
        import pathlib
        def test_flaky():
            counter = pathlib.Path({str(tmp_path / "runs")!r})
            with counter.open("a") as file:
                file.write("x")
            assert len(counter.read_text()) not in {failing_runs}
    """
    repo = project({"tests/test_flaky.py": flaky}, evaluation={"reruns": 2})
    result = repo.task({"README.md": ""})
    assert (result.flaky, result.fixed, result.broke) == (["tests/test_flaky.py::test_flaky"], [], [])
    assert repo.energy() == 1


@pytest.mark.slow
def test_a_regression_that_shows_only_after_other_cases_is_not_taken_for_flaky(project):
    tests = "from shop import calc\ndef test_first():\n    calc.add(1, 1)\ndef test_second():\n    assert not hasattr(calc, 'leak')\n"
    repo = project({"tests/test_calc.py": tests})
    result = repo.task({"shop/calc.py": "def add(a, b):\n    globals()['leak'] = 1\n"})
    assert (result.broke, result.flaky) == (["tests/test_calc.py::test_second"], [])


@pytest.mark.slow
def test_node_ids_built_from_chance_are_left_out_and_the_rest_counts(project):
    random = "import uuid, pytest\n@pytest.mark.parametrize('x', [uuid.uuid4().hex])\ndef test_x(x):\n    pass\n"
    result = project({"tests/test_random.py": random}).task({"shop/calc.py": BAD})
    assert (result.broke, result.flaky) == ([ADD], [])
    assert list(result.left_out.values()) == ["its node id differs from run to run"] * 2


@pytest.mark.slow
def test_the_same_regression_in_two_tasks_broke_both_times(project):
    repo = project()
    for name in ("one", "two"):
        repo.branch(name, "main")
        result = repo.task({"shop/calc.py": BAD}, rejected=True)
        assert (result.broke, result.flaky) == ([ADD], [])
        repo.commit()
    repo.git("merge", "--no-edit", "one")
    assert repo.energy() == pytest.approx(1 - 2 * ONE)


@pytest.mark.slow
def test_what_fails_on_both_sides_is_listed_and_the_rest_counts(project):
    repo = project(
        {"tests/test_red.py": "def test_red():\n    assert 0\n", "tests/test_lost.py": "import not_installed\n"}
    )
    result = repo.task({"shop/calc.py": BAD})
    assert result.broke == [ADD]
    assert set(result.left_out) == {"tests/test_red.py::test_red", "tests/test_lost.py"}


@pytest.mark.slow
def test_two_tickets_settled_one_by_one_do_not_pay_twice_for_one_fix(project):
    repo = project({"shop/calc.py": BAD})
    tickets = [repo.memory.query(QUERY, task=name).ticket for name in ("one", "two")]
    repo.commit({"shop/calc.py": GOOD})
    for ticket in tickets:
        repo.memory.evaluate(ticket=ticket)
        repo.commit()
    assert repo.energy() == pytest.approx(1 + ONE)


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["", "from shop.calc import NEW\n"], ids=["loads on base", "does not load on base"])
def test_an_assertion_added_to_an_old_test_is_reproduced_and_its_neighbours_are_not(project, imports):
    mended = GOOD.replace("2 * a", "2 * int(a)") + "NEW = 1\n"
    tests = imports + TESTS + "    assert double('2') == 4\n"
    assert project().task({"shop/calc.py": mended, "tests/test_calc.py": tests}).reproduced == [DOUBLE]


@pytest.mark.slow
def test_an_expectation_that_follows_the_code_is_no_reproduction(project):
    result = project().task({"shop/calc.py": BAD, "tests/test_calc.py": TESTS.replace("== 3", "== -1")}, settle=False)
    assert (result.waivable, result.reproduced) == ([ADD], [])


@pytest.mark.slow
def test_a_new_test_that_hangs_on_base_is_stopped_early_and_the_verdict_stands(project, monkeypatch):
    monkeypatch.setattr(changed_tests, "_GRACE_SECONDS", 1)
    halve = "def halve(a):\n    while a {} 1:\n        a //= 2\n    return a\n"
    repo = project({"shop/calc.py": BAD + halve.format("!=")}, evaluation={"timeout": 300})
    tests = "from shop.calc import halve\ndef test_zero():\n    assert halve(0) == 0\n"
    result = repo.task({"shop/calc.py": GOOD + halve.format(">"), "tests/test_halve.py": tests})
    assert (result.fixed, result.broke, result.reproduced) == ([ADD], [], [])
    assert "seems to hang without this change" in result.left_out["the change's own tests"]


@pytest.mark.slow
def test_an_old_test_that_only_gains_a_mark_is_no_reproduction(project):
    tests = "from shop.calc import MAC\n" + marked("@pytest.mark.skipif(MAC, reason='flaky')")
    tests += "@pytest.mark.parametrize('a', [1])\ndef test_new(a):\n    assert not MAC\n"
    result = project().task({"shop/calc.py": GOOD + "MAC = False\n", "tests/test_calc.py": tests})
    assert result.reproduced == ["tests/test_calc.py::test_new[1]"]
