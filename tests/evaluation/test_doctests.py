"""Doctests that the project's settings run are judged, with the base's examples."""

import subprocess
import sys

import pytest

from tests.repo import GOOD, make_venv

MODULES = "[pytest]\naddopts = --doctest-modules\n"
VAT = 'def vat(x):\n    """\n    >>> vat(100)\n    21\n    """\n    return x * 21 // 100\n'
WRONG = VAT.replace("x * 21", "x * 12")
CASE = "shop/vat.py::shop.vat.vat"
TEXT = ">>> from shop.vat import vat\n>>> vat(100)\n21\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "waivable"),
    [
        (WRONG, []),
        (WRONG.replace("    21\n", "    12\n"), [CASE]),
        ("def vat(x):\n    return 0\n", [CASE]),
        ("def tax(x):\n    return 0\n", [CASE]),
        ("import shop.nowhere\n" + VAT, []),
    ],
    ids=["as it was", "example rewritten", "docstring dropped", "function dropped", "module does not load"],
)
def test_a_broken_doctest_counts_whatever_became_of_its_example(project, code, waivable):
    result = project({"pytest.ini": MODULES, "shop/vat.py": VAT}).task({"shop/vat.py": code})
    assert (result.broke, result.waivable, result.left_out) == ([CASE], waivable, {})


def test_only_mending_the_code_fixes_a_doctest(project):
    repo = project({"pytest.ini": MODULES, "shop/vat.py": WRONG})
    assert repo.task({"shop/vat.py": WRONG.replace("    21\n", "    12\n")}, settle=False).fixed == []
    repo.commit({"shop/vat.py": VAT})
    assert repo.memory.evaluate().fixed == [CASE]


@pytest.mark.slow
def test_dropping_a_docstring_from_working_code_breaks_nothing(project):
    method = 'class Tax:\n    def vat(self):\n        """\n        >>> Tax().vat()\n        21\n        """\n        return 21\n'
    repo = project({"pytest.ini": MODULES, "shop/vat.py": method})
    result = repo.task({"shop/vat.py": "class Tax:\n    def vat(self):\n        return 21\n"})
    assert (result.broke, result.left_out, result.could_break) == ([], {}, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "path"),
    [
        ("addopts = --doctest-glob='*.md'", "README.md"),
        ("addopts = --doctest-glob *.rst\ntestpaths = docs tests", "docs/vat.rst"),
        ("testpaths = tests README.rst", "README.rst"),
        ("addopts = README.rst", "README.rst"),
        ("", "docs/test_vat.txt"),
    ],
)
def test_a_doctest_in_a_text_file_is_the_bases(project, settings, path):
    repo = project({"pytest.ini": f"[pytest]\n{settings}\n", "shop/vat.py": VAT, path: TEXT})
    result = repo.task({"shop/vat.py": WRONG, path: TEXT.replace("21", "12")})
    assert result.broke == result.waivable == [f"{path}::{path.rpartition('/')[2]}"]


@pytest.mark.slow
@pytest.mark.parametrize("settings", ["[pytest]\n", MODULES + "testpaths = tests\n"], ids=["off", "elsewhere"])
def test_doctests_that_plain_pytest_does_not_run_stay_out(project, settings):
    result = project({"pytest.ini": settings, "shop/vat.py": VAT}).task({"shop/vat.py": WRONG})
    assert (result.broke, result.cases) == ([], 2)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["built at run time", "module removed"])
def test_where_the_bases_examples_cannot_be_had_the_doctest_is_left_out(project, change):
    built = "RATE = 21\ndef vat():\n    return RATE\nvat.__doc__ = f'>> vat()\\n{RATE}'.replace('>', '>>', 1)\n"
    repo = project({"pytest.ini": MODULES, "shop/vat.py": built})
    result = repo.task({"shop/vat.py": built.replace("21", "12") if change == "built at run time" else None})
    assert (result.broke, list(result.left_out)) == ([], [CASE])
    assert "base's version could not be run" in result.left_out[CASE]


@pytest.mark.slow
@pytest.mark.parametrize(("examples", "result"), [("", "settled"), (VAT, "abstained")], ids=["none", "some"])
def test_a_module_that_lacks_a_package_holds_up_the_verdict_only_if_it_has_examples(project, examples, result):
    repo = project({"pytest.ini": MODULES, "docs/conf.py": "import left_pad\n" + examples})
    assert repo.task({"README.md": ""}, may_abstain=True).result == result


@pytest.mark.slow
def test_doctests_run_in_the_order_of_the_testpaths(project):
    fixture = """
        import pytest, shop.vat
        @pytest.fixture(autouse=True)
        def names(doctest_namespace):
            doctest_namespace["vat"] = shop.vat.vat
    """
    files = {"pytest.ini": "[pytest]\ntestpaths = tests docs\n", "tests/conftest.py": fixture, "shop/vat.py": VAT}
    repo = project(files | {"docs/test_vat.txt": ">>> vat(100)\n21\n"})
    assert repo.task({"shop/vat.py": WRONG}).broke == ["docs/test_vat.txt::test_vat.txt"]


def test_a_project_that_has_only_doctests(project):
    repo = project({"pytest.ini": MODULES, "shop/vat.py": VAT, "tests/test_calc.py": None})
    assert repo.task({"shop/vat.py": WRONG}).broke == [CASE]


@pytest.mark.slow
def test_a_new_example_is_reproduced_or_listed_as_failing(project):
    repo = project({"pytest.ini": MODULES, "shop/vat.py": "def vat(x):\n    return 0\n"})
    assert repo.task({"shop/vat.py": VAT}, settle=False).reproduced == [CASE]
    repo.commit({"shop/vat.py": WRONG})
    assert repo.memory.evaluate().left_out == {CASE: "it fails on head, and is new"}


@pytest.mark.slow
def test_tests_that_the_paths_leave_out_do_not_come_in_with_the_doctests(project):
    files = {
        "pytest.ini": MODULES,
        "shop/vat.py": VAT,
        "live_tests/test_live.py": "import os\nos._exit(1)\ndef test_it(): ...\n",
    }
    result = project(files, evaluation={"paths": ["tests"]}).task({"shop/vat.py": WRONG})
    assert (result.broke, list(result.left_out)) == ([CASE], ["live_tests"])


@pytest.mark.slow
def test_cases_that_a_plugin_makes_from_other_files_count(project):
    plugin = """
        import pytest
        from shop.vat import vat
        class Sum(pytest.Item):
            def runtest(self):
                assert vat(100) == int(self.path.read_text())
        class Sums(pytest.File):
            def collect(self):
                yield Sum.from_parent(self, name="sum")
        def pytest_collect_file(file_path, parent):
            if file_path.suffix == ".sum":
                return Sums.from_parent(parent, path=file_path)
    """
    repo = project({"docs/conftest.py": plugin, "shop/vat.py": VAT, "docs/a.sum": "21", "docs/b.sum": "21"})
    result = repo.task({"shop/vat.py": WRONG, "docs/b.sum": "12"})
    assert (result.broke, list(result.left_out)) == (["docs/a.sum::sum", "docs/b.sum::sum"], [])


@pytest.mark.slow
def test_a_plugins_case_for_the_whole_project_counts(project):
    plugin = """
        import pytest
        class Check(pytest.Item):
            def runtest(self):
                assert "TODO" not in open("shop/calc.py").read()
        def pytest_collect_file(file_path, parent):
            if file_path.name == "pyproject.toml":
                return Check.from_parent(parent, name="project")
    """
    assert project({"conftest.py": plugin}).task({"shop/calc.py": GOOD + "# TODO\n"}).broke == [".::project"]


@pytest.mark.slow
def test_the_bases_examples_reach_xdists_workers(project):
    repo = project({"pytest.ini": MODULES.replace("modules", "modules -n 2"), "shop/vat.py": VAT})
    result = repo.task({"shop/vat.py": WRONG.replace("    21\n", "    12\n")}, python=sys.executable)
    assert result.broke == [CASE]


@pytest.mark.parametrize("version", ["7.0.1", "8.3.5"])
def test_older_releases_of_pytest(project, tmp_path, installer_environment, version):
    site = make_venv(tmp_path / "old", modules=())
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", site, f"pytest=={version}"]
    subprocess.run(install, check=True, env=installer_environment)
    repo = project({"pytest.ini": MODULES, "shop/vat.py": VAT, "docs/test_vat.txt": TEXT})
    result = repo.task({"shop/vat.py": WRONG.replace("    21\n", "    12\n")}, python=str(tmp_path / "old/bin/python"))
    assert (result.broke, result.cases) == (["docs/test_vat.txt::test_vat.txt", CASE], 4)
