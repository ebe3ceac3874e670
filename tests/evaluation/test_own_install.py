"""Each side is its own code. These build with the real compiler and pip."""

import subprocess

import pytest

from darwin_memo.evaluation.packaging import Rebuild
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.store.folder import Store
from tests.repo import ADD, BAD, DOUBLE, GOOD, SHOP, Repo, assert_abstains, make_venv

C_SOURCE = """
#include <Python.h>
static PyObject *answer(PyObject *self, PyObject *unused) { return PyLong_FromLong(42); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, 0}, {0}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", 0, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""
EXTENSION = {
    ".gitignore": "__pycache__/\n.venv/\n*.so\n*.egg-info\nbuild/\n",
    "pyproject.toml": None,
    "setup.py": "from setuptools import Extension, setup\n"
    'setup(name="shop", packages=["shop"], ext_modules=[Extension("shop._fast", ["shop/_fast.c"], optional=True)])\n',
    "shop/_fast.c": C_SOURCE,
    "tests/test_fast.py": "import pytest\ndef test_answer():\n    assert pytest.importorskip('shop._fast').answer() == 42\n",
}
PACKAGE = '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n[project]\nname = "shop"\ndescription = ""\n'


@pytest.fixture
def lender(tmp_path_factory, monkeypatch):
    """The project's environment, with pip."""
    folder = tmp_path_factory.mktemp("lender")
    make_venv(folder, ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py", "pip"))
    monkeypatch.setenv("VIRTUAL_ENV", str(folder))
    return folder


def install_work_tree(lender, repo):
    subprocess.run([lender / "bin/python", "-m", "pip", "install", "-q", "-e", repo.path], check=True)


@pytest.mark.slow
def test_a_change_to_compiled_code_is_judged_by_each_sides_own_build(project, lender):
    repo = project(EXTENSION)
    install_work_tree(lender, repo)
    assert repo.task({"shop/_fast.c": C_SOURCE.replace("42", "41")}).broke == ["tests/test_fast.py::test_answer"]


@pytest.mark.slow
def test_a_build_that_leaves_out_its_extension_abstains(project, lender, monkeypatch):
    monkeypatch.setenv("CC", "false")
    repo = project(EXTENSION)
    result = repo.task({"shop/_fast.c": C_SOURCE.replace("42", "41")}, may_abstain=True)
    assert_abstains(repo, result, "installing base built no extension")


@pytest.mark.slow
def test_an_extension_that_is_built_and_turned_off_abstains(project, lender, monkeypatch):
    fallback = "import os\nif os.getenv('PURE'):\n    answer = lambda: 42\nelse:\n    from shop._fast import answer\n"
    tests = "from shop.either import answer\ndef test_answer():\n    assert answer() == 42\n"
    repo = project(EXTENSION | {"shop/either.py": fallback, "tests/test_fast.py": tests})
    monkeypatch.setenv("PURE", "1")
    result = repo.task({"shop/_fast.c": C_SOURCE + "/* A remark. */\n"}, may_abstain=True)
    assert_abstains(repo, result, "no test on head imported an extension")
    monkeypatch.delenv("PURE")
    assert repo.memory.evaluate().broke == []


@pytest.mark.slow
def test_a_version_bump_earns_nothing(project, lender):
    tests = (
        "import importlib.metadata as m, shop\ndef test_version():\n    assert m.version('shop') == shop.__version__\n"
    )
    repo = project(
        {
            "pyproject.toml": PACKAGE + 'dynamic = ["version"]\n',
            "shop/__init__.py": '__version__ = "1.0"\n',
            "tests/test_version.py": tests,
        }
    )
    repo.memory.query("billing money rounding")
    repo.commit({"shop/__init__.py": '__version__ = "1.1"\n'})
    install_work_tree(lender, repo)
    result = repo.memory.evaluate()
    assert (result.result, result.fixed, result.broke, result.could_break) == ("settled", [], [], 3)


@pytest.mark.slow
def test_each_side_gets_its_own_dependencies_and_loses_those_that_it_drops(project, lender):
    def needing(*packages):
        return {"pyproject.toml": f'{PACKAGE}version = "1"\ndependencies = {list(packages)}\n'}

    tests = "import six\ndef test_six():\n    assert six.__version__ == '1.16.0'\n"
    repo = project(
        {**needing("six==1.16.0", "idna"), "shop/calc.py": "import idna\n" + GOOD, "tests/test_six.py": tests}
    )
    install_work_tree(lender, repo)
    before = sorted(lender.glob("lib/*/site-packages/*"))
    assert repo.task(needing("six==1.15.0")).broke == [ADD, DOUBLE, "tests/test_six.py::test_six"]
    assert sorted(lender.glob("lib/*/site-packages/*")) == before


@pytest.mark.slow
def test_a_dropped_dependency_breaks_its_cases_even_if_the_users_environment_never_had_it(project, lender):
    metadata = f'{PACKAGE}version = "1"\n'
    repo = project({"pyproject.toml": f'{metadata}dependencies = ["idna"]\n', "shop/calc.py": "import idna\n" + GOOD})
    assert repo.task({"pyproject.toml": metadata}).broke == [ADD, DOUBLE]


@pytest.mark.slow
def test_an_install_that_fails_abstains_and_setup_takes_its_place(project, lender):
    repo = project({"requirements.txt": ""})
    result = repo.task({"requirements.txt": "./nowhere\n", "shop/calc.py": BAD}, may_abstain=True)
    assert_abstains(
        repo, result, "touches requirements.txt, so each side is installed for itself, and that failed on head"
    )
    assert repo.memory.evaluate(setup="true").broke == [ADD]


@pytest.mark.slow
def test_setup_has_pip_where_the_projects_environment_has_none(project):
    assert project(evaluation={"setup": "pip --version; python -m pip --version"}).task({"shop/calc.py": BAD}).broke


@pytest.mark.parametrize(
    ("base", "change", "needed"),
    [
        ({}, {"shop/calc.py": BAD}, False),
        ({}, {"pyproject.toml": SHOP["pyproject.toml"] + "# Lint\n[tool.ruff]\nline-length = 99\n"}, False),
        ({}, {"docs/requirements.txt": "sphinx\n"}, False),
        ({}, {"shop/sample.c": ""}, False),
        (EXTENSION, {"tests/data/sample.c": ""}, False),
        (EXTENSION, {"include/fast.h": ""}, True),
        ({"pyproject.toml": "[tool.maturin]\n"}, {"rust/lib.rs": ""}, True),
        ({}, {"pyproject.toml": SHOP["pyproject.toml"].replace('"1"', '"2"')}, True),
        ({}, {"uv.lock": ""}, True),
        ({}, {"requirements/base.txt": "six\n"}, True),
        ({"shop/VERSION": "1"}, {"shop/VERSION": "2"}, True),
        ({"libs/a/pyproject.toml": ""}, {"libs/a/pyproject.toml": "[project]\nname = 'a'\n"}, True),
    ],
)
def test_only_what_an_install_reads_calls_for_one(tmp_path, base, change, needed):
    repo = Repo.create(tmp_path / "shop", SHOP | base)
    before, after = repo.git("rev-parse", "HEAD"), repo.commit(change)
    store = Store.at(repo.path)
    project = Project(store, store.config().evaluation)
    assert Rebuild(project, Suite(project, before), before, after).cause == (next(iter(change)) if needed else None)
    repo.write({".git/info/exclude": "*.so\n", "shop/calc.abi3.so": ""})
    project = Project(store, store.config().evaluation)
    assert Rebuild(project, Suite(project, before), before, repo.commit({"shop/calc.py": "#"})).compiled
