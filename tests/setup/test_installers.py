import os
import subprocess
import sys
from pathlib import Path

import pytest

from darwin_memo.evaluation.installers import detect_install
from tests.repo import Repo

PROJECT = '[project]\nname = "shop"\nversion = "1"\n'
SHOP = {"pyproject.toml": PROJECT, "shop/__init__.py": ""}
EXTRAS = "[project.optional-dependencies]\nxml = []\nyaml = []\n"
GROUPS = "[dependency-groups]\nqa = []\ndocs = []\n"
BUILD = '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
MANAGE = 'os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_.settings")'


def detect(tmp_path, files, folder="."):
    Repo(tmp_path).write(files)
    inside = [os.path.relpath(name, folder) for name in files if Path(name).is_relative_to(folder)]
    return detect_install(tmp_path / folder, tmp_path, inside)


def plain(install):
    return [step.replace("python -m pip install ", "") for step in install.steps]


TOX = """
[tox]
envlist = lint, py3{10-13}-dj{42,52,main}
[base]
deps = freezegun  # for the clock
[testenv]
deps =
    {[base]deps}
    -r{toxinidir}/more.txt
    -c pins.txt
    dj42: Django>=4.2,<5
    dj52,dj60: Django>=5.2,<6
    !py310-!dj42: tomli; python_version < "3.11"
    djmain: https://example.invalid/main.tar.gz
extras = xml, absent
dependency_groups = qa
setenv =
    PYTHONPATH = {toxinidir}/lib
    MODE = {env:MODE:quick}
    COVERAGE_FILE = {toxworkdir}/cov
    SCRATCH = {envtmpdir}
[testenv:lint]
deps = ruff
"""


@pytest.mark.parametrize("place", ["tox.ini", "setup.cfg", "pyproject.toml"])
def test_tox_gives_the_newest_released_environment_for_our_python(tmp_path, place):
    files = SHOP | {"pyproject.toml": PROJECT + EXTRAS + GROUPS, "more.txt": "", "pins.txt": ""}
    forms = {"setup.cfg": TOX.replace("[tox]", "[tox:tox]"), "pyproject.toml": f"{files['pyproject.toml']}[tool.tox]\nlegacy_tox_ini = '''{TOX}'''"}  # fmt: skip
    install = detect(tmp_path, files | {place: forms.get(place, TOX)})
    assert plain(install) == [
        "--upgrade pip",
        "freezegun --requirement more.txt --constraint pins.txt 'Django>=5.2,<6' 'tomli; python_version < \"3.11\"'",
        "--editable '.[xml]' --group qa",
    ]
    assert install.env == {"PYTHONPATH": "./lib", "MODE": "quick"}
    assert [note.split(",")[0] for note in install.unread] == ["tox: the variable SCRATCH"]


def test_tox_gives_the_plain_environment_and_not_a_special_case_of_it(tmp_path):
    tox = "[tox]\nenvlist = py{312,313}, py{312,313}-no-extensions\n[testenv]\nsetenv =\n  A = 1\n  no-extensions: PURE = 1\n"
    assert detect(tmp_path, SHOP | {"tox.ini": tox}).env == {"A": "1"}


NOX = """
import nox
raise SystemExit("never run")
COMMON = ["freezegun"]
def prepare(session, extra):
    session.install("-e", f".[{extra}]")
@nox.session
def lint(session):
    session.install("ruff")
@nox.session(python=["3.10", "3.11"])
def tests(session):
    prepare(session, "xml")
    if session.python == "3.8":
        session.install("backport")
    session.install(*COMMON, f"numpy=={session.posargs[0]}")
    session.run("pytest", env={"MODE": "quick"})
"""
TOX_TOML = 'env_list = ["3.11", "lint"]\n[{0}env_run_base]\ndeps = ["freezegun"]\nextras = ["xml"]\nset_env.MODE = "quick"\n[{0}env.lint]\ndeps = ["ruff"]\n'
HATCH = '[{0}envs.default]\nfeatures = ["xml"]\nenv-vars.MODE = "quick"\n[{0}envs.test]\ndependencies = ["freezegun"]\nscripts.all = "pytest"\nmatrix = [{{python = ["3.11"]}}]\n'


@pytest.mark.parametrize(
    "files",
    [
        {"noxfile.py": NOX},
        {"tox.toml": TOX_TOML.format("")},
        {"pyproject.toml": PROJECT + EXTRAS + "[tool.tox]\n" + TOX_TOML.format("tool.tox.")},
        {"hatch.toml": HATCH.format("")},
        {"pyproject.toml": PROJECT + EXTRAS + HATCH.format("tool.hatch.")},
    ],
)
def test_nox_tox_and_hatch_give_packages_extras_variables_and_python(tmp_path, files):
    install = detect(tmp_path, SHOP | {"pyproject.toml": PROJECT + EXTRAS} | files)
    assert (plain(install), install.env, install.python) == (["freezegun", "--editable '.[xml]'"], {"MODE": "quick"}, "3.11")  # fmt: skip
    assert ("numpy" in str(install.unread)) == ("noxfile.py" in files)


@pytest.mark.parametrize(("name", "content"), [("noxfile.py", "def ("), ("tox.ini", "deps"), ("hatch.toml", "[")])
def test_a_broken_file_of_a_task_runner_is_named_and_the_rest_is_read(tmp_path, name, content):
    install = detect(tmp_path, SHOP | {name: content})
    assert plain(install) == ["--editable ."]
    assert name in install.unread[0]


@pytest.mark.parametrize(
    ("files", "steps"),
    [
        ({"pyproject.toml": PROJECT + '[tool.hatch.envs.hatch-test]\nextra-dependencies = ["six"]\n'}, ["pytest pytest-mock pytest-rerunfailures pytest-xdist six", "--editable ."]),
        ({"pyproject.toml": '[tool.poetry]\nname = "app"\n[tool.poetry.dev-dependencies]\npytest = "*"\n'}, ["poetry install --no-root"]),
        ({"poetry.lock": "", "pyproject.toml": PROJECT + '[dependency-groups]\nqa = ["pytest"]\n[tool.poetry.group.qa]\noptional = true\n'}, ["poetry install --with qa"]),
        ({"pdm.lock": '[metadata]\ngroups = ["default", "qa"]\n', "pyproject.toml": PROJECT + 'optional-dependencies.test = ["six"]\n[tool.pdm.dev-dependencies]\nqa = ["pytest"]\n'}, ['PDM_PYTHON="$VIRTUAL_ENV/bin/python" pdm install --group qa', "six"]),
        ({"pyproject.toml": PROJECT + 'dependencies = ["flask"]\n', "templates/a.html": ""}, ["flask"]),
        ({"pyproject.toml": 'build-system.build-backend = "hatchling.build"\n[project]\nname = "site"\ndependencies = ["flask"]\n'}, ["flask"]),
        ({"pyproject.toml": 'build-system.build-backend = "hatchling.build"\n[project]\nname = "Shop"\n'}, ["--editable ."]),
        ({"pyproject.toml": "", "requirements/base.txt": "", "requirements/docs.txt": "", "requirements/local.txt": ""}, ["--requirement requirements/base.txt", "--requirement requirements/local.txt"]),
        ({"examples/one/setup.py": "", "examples/one/test_a.py": "", "tests/data/setup.py": ""}, ["--editable ."]),
    ],
)  # fmt: skip
def test_each_tool_is_asked_for_what_the_tests_need(tmp_path, files, steps):
    assert plain(detect(tmp_path, SHOP | files)) == steps


def test_a_lock_above_counts_only_for_a_member_of_its_workspace(tmp_path):
    files = {"uv.lock": "", "pyproject.toml": '[tool.uv.workspace]\nmembers = ["apps/*"]\nexclude = ["apps/old"]\n'}
    files |= {"apps/new/pyproject.toml": PROJECT, "apps/old/pyproject.toml": PROJECT}
    assert [detect(tmp_path, files, f"apps/{name}").tool for name in ("new", "old")] == ["uv", "pip"]


def test_requirements_above_the_project_are_found(tmp_path):
    install = detect(tmp_path, {"requirements.txt": "", "backend/pytest.ini": ""}, "backend")
    assert plain(install) == ["(cd ./.. && --requirement requirements.txt)"]


@pytest.mark.parametrize(
    ("files", "env"),
    [
        ({"manage.py": MANAGE}, {"DJANGO_SETTINGS_MODULE": "site_.settings"}),
        ({"web/manage.py": MANAGE, "web/site_/settings.py": ""}, {"DJANGO_SETTINGS_MODULE": "site_.settings", "PYTHONPATH": "web"}),
        ({"manage.py": MANAGE, "runtests.py": "os.environ['DJANGO_SETTINGS_MODULE'] = 'tests.own'"}, {"DJANGO_SETTINGS_MODULE": "tests.own"}),
        ({"manage.py": MANAGE, "tox.ini": "[testenv]\ncommands = python -m django test --settings=tests.own"}, {"DJANGO_SETTINGS_MODULE": "tests.own"}),
        ({"tox.ini": "[testenv]\nsetenv = DJANGO_SETTINGS_MODULE=tests.own"}, {"DJANGO_SETTINGS_MODULE": "tests.own"}),
        ({"tests/settings.py": "INSTALLED_APPS = []"}, {"DJANGO_SETTINGS_MODULE": "tests.settings"}),
        ({"manage.py": MANAGE, "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = tests.own"}, {}),
        ({"manage.py": MANAGE, "setup.cfg": "[tool:pytest]\naddopts = --ds=tests.own\n[flake8]"}, {}),
    ],
)  # fmt: skip
def test_django_gets_its_plugin_and_the_settings_meant_for_tests(tmp_path, files, env):
    install = detect(tmp_path, SHOP | files)
    assert (plain(install)[-1], install.env) == ("pytest-django", env)


def test_an_example_site_does_not_make_a_library_a_django_project(tmp_path):
    assert plain(detect(tmp_path, SHOP | {"examples/site/manage.py": MANAGE})) == ["--editable ."]


@pytest.mark.parametrize("root", [{}, {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\n[tool.uv.sources]\nshop-tax.workspace = true\n'}], ids=["pip", "uv"])  # fmt: skip
def test_siblings_are_installed_editable_into_the_active_environment(tmp_path, installer_environment, root):
    def member(name, more=""):
        project = f'[project]\nname = "{name.replace("_", "-")}"\nversion = "1"\ndescription = ""\n'
        return {f"libs/{name}/pyproject.toml": project + more + BUILD, f"libs/{name}/{name}.py": ""}

    needs = 'dependencies = ["shop-tax"]\noptional-dependencies.test = ["six"]\n'
    install = detect(tmp_path / "a shop", root | member("shop_cart", needs) | member("shop_tax"))
    script = ['"$0" -m venv ../elsewhere', ". ../elsewhere/bin/activate", *install.steps]
    script += ["python -c 'import pip, six, shop_cart, shop_tax; print(shop_tax.__file__)'"]
    variables = installer_environment | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", "\n".join(script), sys.executable], cwd=tmp_path / "a shop", env=variables, capture_output=True, text=True)  # fmt: skip
    assert done.stdout.endswith("a shop/libs/shop_tax/shop_tax.py\n"), done.stderr
