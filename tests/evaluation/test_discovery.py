"""Where the tests are, and which of them the evaluation leaves out."""

import pytest

from darwin_memo.evaluation.discovery import ProjectFiles, find_root, find_tests
from tests.repo import ADD, BAD, GOOD, TESTS

UNITTEST = """
import unittest
from shop.calc import add
class Sums(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), 3)
"""
WORKSPACE = '[tool.uv.workspace]\nmembers = ["libs/*"]\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["lib/testing/tools.py", "lib/testing/tests/test_a.py"], ["lib/testing/tests"]),
        (["test/test_a.py", "docs/test_b.py", ".venv/x/test_c.py"], ["test"]),
        (["app/a.py", "app/test_a.py", "app/b/tests/test_b.py"], ["app/**/test_*.py", "app/b/tests"]),
        (["app/a.py"], []),
        ({"engine/tests.py": "def test_odd(value):\n    return value % 2\n", "tests/test_a.py": ""}, ["tests"]),
        ({"engine/testing.py": "class Runner:\n    def test_mode(self): ...\n", "tests/test_a.py": ""}, ["tests"]),
        ({"polls/tests.py": UNITTEST, "polls/tests_more.py": UNITTEST}, ["polls/tests.py", "polls/tests_more.py"]),
        ({"site/manage.py": "", "site/polls/tests.py": UNITTEST}, ["site/**/tests", "site/**/tests.py"]),
        (
            {
                "pyproject.toml": WORKSPACE,
                **dict.fromkeys(("tests/test_a.py", "libs/one/pyproject.toml", "libs/one/tests/test_a.py"), ""),
                **dict.fromkeys(("examples/two/pytest.ini", "examples/two/tests/test_a.py"), ""),
            },
            ["libs/one/tests", "tests"],
        ),
        (
            {"api/pytest.ini": "[pytest]\npython_files = check_*.py\n", "api/app/check_a.py": ""},
            ["api/app/**/check_*.py"],
        ),
    ],
)
def test_discovery_finds_tests_and_never_takes_code_for_them(files, expected):
    contents = files if isinstance(files, dict) else dict.fromkeys(files, "")
    assert (
        list(find_tests(ProjectFiles(contents, lambda paths: [contents[path].encode() for path in paths]))) == expected
    )


@pytest.mark.parametrize(
    ("paths", "root"),
    [
        (["backend/manage.py", "web/package.json", "docs/requirements.txt"], "backend"),
        (["api/requirements.txt", "api/tests/requirements.txt"], "api"),
        (["requirements.txt", "site/manage.py"], "."),
        (["a/pyproject.toml", "b/pyproject.toml"], "."),
    ],
)
def test_the_root_is_the_only_project(paths, root):
    assert find_root(paths) == root


@pytest.mark.slow
@pytest.mark.parametrize("place", ["shop/tests.py", "tests/tests.py", "tests/testSums.py"])
def test_the_names_that_unittest_finds_are_run_and_held_fixed(project, place):
    repo = project({"tests/test_calc.py": "def test_other():\n    pass\n", place: UNITTEST})
    assert repo.task({"shop/calc.py": BAD, place: ""}).broke == [f"{place}::Sums::test_add"]


def test_a_django_app_that_comes_after_init_is_evaluated(project):
    repo = project({"manage.py": ""})
    repo.commit({"polls/__init__.py": "", "polls/tests.py": UNITTEST})
    assert repo.task({"shop/calc.py": BAD}).broke == ["polls/tests.py::Sums::test_add", ADD]


def member(name, settings):
    return {
        f"libs/{name}/pyproject.toml": f'[project]\nname = "{name}"\n{settings}',
        f"libs/{name}/src/{name}/__init__.py": GOOD,
        f"libs/{name}/data.txt": "3",
        f"libs/{name}/tests/__init__.py": "",
        f"libs/{name}/tests/test_calc.py": f"from {name} import add\n"
        "def test_add():\n    assert add(1, 2) == 3\n"
        "def check_data():\n    assert add(1, 2) == int(open('data.txt').read())\n",
    }


@pytest.mark.slow
def test_each_member_runs_in_its_own_folder_under_its_own_settings_from_the_base(project):
    own = '[tool.pytest.ini_options]\npython_functions = ["check_*"]\n'
    repo = project({"pyproject.toml": WORKSPACE, **member("one", own), **member("two", "")})
    result = repo.task(
        {
            **{f"libs/{name}/src/{name}/__init__.py": BAD for name in ("one", "two")},
            "libs/one/pyproject.toml": '[project]\nname = "one"\n[tool.pytest.ini_options]\naddopts = "-k nothing"\n',
        }
    )
    assert result.broke == ["libs/one/tests/test_calc.py::check_data", "libs/two/tests/test_calc.py::test_add"]
    assert (result.cases, result.left_out) == (4, {})


@pytest.mark.slow
def test_a_member_that_does_not_start_breaks_only_its_own_cases(project):
    files = {"libs/one/conftest.py": "import one\n", "libs/one/pytest.ini": "", **member("one", "")}
    result = project(files).task({"libs/one/src/one/__init__.py": "1 / 0\n"})
    assert result.broke == ["libs/one/tests/test_calc.py::test_add"]


def test_every_test_file_that_is_not_run_is_listed_and_nothing_else(project):
    repo = project({"pytest.ini": "[pytest]\ntestpaths = tests\npython_files = test_*.py\n"})
    repo.commit(
        {
            "tests/sums_test.py": TESTS,
            "tests/test_helpers.py": "THREE = 3\n",
            "shop/tests.py": UNITTEST,
            "shop/testing.py": "def test_client():\n    pass\n",
            "smoke/test_one.py": TESTS,
            "web/cart.test.ts": "",
            "web/node_modules/a/a.test.js": "",
        }
    )
    left_out = repo.task({"README.md": ""}).left_out
    assert set(left_out) == {"tests/sums_test.py", "shop/tests.py", "smoke/test_one.py", "web/cart.test.ts"}
    assert "python_files" in left_out["tests/sums_test.py"]
    assert "evaluation.paths" in left_out["shop/tests.py"]


def test_the_tests_of_a_project_beside_the_root_are_listed(project):
    files = {"api/pytest.ini": "", "api/tests/test_a.py": "def test_a():\n    pass\n", "jobs/tests/test_b.py": TESTS}
    result = project(instead=files, evaluation={"root": "api", "paths": ["tests"]}).task({"README.md": ""})
    assert result.left_out == {"../jobs/tests": "it is outside evaluation.root in config.yaml"}
