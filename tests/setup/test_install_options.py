"""An installer's options, and what uv, tox, nox and Poetry can declare, reach the install step or are named."""

import os
import subprocess
import sys

import pytest

from darwin_memo.evaluation.installers import detect_install
from darwin_memo.evaluation.installers.manifest import Manifest
from darwin_memo.setup.existing_ci import take_over_from_ci
from tests.repo import Repo
from tests.setup.test_installers import EXTRAS, GROUPS, PROJECT, SHOP, detect, plain
from tests.setup.test_own_ci import set_up

FULL = SHOP | {"pyproject.toml": PROJECT + EXTRAS + GROUPS, "pins.txt": "", "more.txt": ""}


def workflow(*commands):
    lines = "".join(f"          {command}\n" for command in commands)
    return {".github/workflows/ci.yml": f"on: push\njobs:\n  test:\n    steps:\n      - run: |\n{lines}          pytest\n"}  # fmt: skip


def from_ci(tmp_path, *commands, files=FULL):
    Repo(tmp_path).write(files | workflow(*commands))
    needs = take_over_from_ci(Manifest(tmp_path, tmp_path, files), python=True).needs
    return detect_install(tmp_path, tmp_path, files, needs)


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        ("pip install --default-timeout=100 --trusted-host mirror.invalid -e . pytest", ["--default-timeout=100 --trusted-host mirror.invalid pytest --editable ."]),
        ("pip install --root-user-action ignore .[xml]", ["--root-user-action ignore --editable '.[xml]'"]),
        ("pip install --not-invented-yet wheel six", ["--not-invented-yet wheel six", "--editable ."]),
        ("pip install --prefer-binary six", ["--prefer-binary six", "--editable ."]),
        ("pip install --prefer-binary .[xml]", ["--prefer-binary --editable '.[xml]'"]),
        ("pip install --exists-action w -U tox", ["--exists-action w -U pip", "--editable ."]),
        ("pip install --default-timeout 100 -U pip wheel", ["--editable ."]),
        ("pip install --user -Ur more.txt", ["-U --requirement more.txt", "--editable ."]),
        ("pip install -f shop/ -C a=b six", ["-f shop/ -C a=b six", "--editable ."]),
        ("cd shop && pip install --find-links=../shop six", ["--find-links=./shop six", "--editable ."]),
        ("pip install -c pins.txt -e .", ["--constraint pins.txt --editable ."]),
        ("pip install -c https://example.invalid/pins.txt --group qa", ["--upgrade pip", "--constraint https://example.invalid/pins.txt --editable . --group qa"]),
        ("pip install --no-deps --no-build-isolation .", ["--no-deps --no-build-isolation --editable .", "--editable ."]),
        ("pip install --no-index --find-links dist shop[xml]", ["--editable '.[xml]'"]),
        ("pip install -e git+https://example.invalid/a#egg=a > log", ["-e 'git+https://example.invalid/a#egg=a'", "--editable ."]),
        ("uv pip install --system --python 3.12 six", ["six", "--editable ."]),
        ("uv pip install --torch-backend cpu --index-strategy unsafe-best-match -e .", ["uv", "uv pip install --torch-backend cpu --index-strategy unsafe-best-match --editable ."]),
    ],
)  # fmt: skip
def test_options_stay_with_their_values_and_their_installer(tmp_path, command, steps):
    install = from_ci(tmp_path, command)
    assert (plain(install), install.unread) == (steps, ())


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("pip install -r made-later.txt", "made-later.txt"),
        ("pip install --target out six", "--target out six"),
        ("pip install --dry-run .", "--dry-run"),
        ("pip install ../elsewhere", "../elsewhere"),
        ("pip install `cat names`", "cat names"),
        ("CFLAGS=-O0 pip install .", "CFLAGS"),
        ("export PIP_CONSTRAINT=pins.txt", "PIP_CONSTRAINT"),
        ("uv sync --extra $WHICH", "$WHICH"),
        ("uv sync --resolution lowest", "--resolution lowest"),
        ("uv run --env-file .env pytest", "--env-file .env"),
    ],
)
def test_what_is_not_carried_over_is_named(tmp_path, command, named):
    install = from_ci(tmp_path, command)
    assert plain(install) == ["--editable ."]
    assert [named in note for note in install.unread] == [True]


def test_the_value_of_an_option_of_apt_is_no_package(tmp_path):
    result, _, script, _ = set_up(tmp_path, FULL | workflow("sudo apt-get install -y -t backports gettext"))
    assert "sudo apt-get install --yes gettext" in script.splitlines()
    assert "-t backports" in result.not_carried_over[0]


def test_an_option_goes_with_a_value_that_nox_works_out(tmp_path):
    nox = '@nox.session(venv_backend="uv")\ndef tests(session):\n    session.install("--index", find(), "--torch-backend", "cpu", "six")\n'
    install = detect(tmp_path, SHOP | {"noxfile.py": nox})
    assert plain(install) == ["uv", "uv pip install --torch-backend cpu six", "--editable ."]
    assert "find()" in install.unread[0]


def test_the_shell_gets_a_value_as_the_text_that_it_is(tmp_path):
    value = "a b; touch made $(touch made) `touch made` \"'\n*"
    nox = f'@nox.session\ndef tests(session):\n    session.install("--config-settings", {value!r}, "six")\n'
    _, _, script, _ = set_up(tmp_path, SHOP | {"noxfile.py": nox})
    Repo(tmp_path).write({".venv/bin/activate": ""})
    echoing = 'python() { printf "<%s>" "$@"; }\n'
    shown = subprocess.run(["sh", "-ec", echoing + script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"<--config-settings><{value}><six>" in shown.stdout
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("lock", "commands", "expected"),
    [
        ("uv.lock", ["uv sync --locked --all-extras --no-extra yaml"], "uv sync --inexact --extra xml --python"),
        ("uv.lock", ["uv run --all-extras --no-extra=yaml pytest -E yaml"], "uv sync --inexact --extra xml --python"),
        ("uv.lock", ["uv sync --all-groups --no-group docs"], "uv sync --inexact --group qa --no-group docs --python"),
        ("uv.lock", ["uv sync --no-group qa", "uv run --group qa pytest"], "uv sync --inexact --group qa --python"),
        ("uv.lock", ["uv sync -p 3.12 --no-install-package torch"], "uv sync --inexact --no-install-package torch --python"),
        ("uv.lock", ["uv run --with six,'a[b,c]' --with-requirements more.txt pytest"], "uv pip install six 'a[b,c]' --requirement more.txt"),
        ("uv.lock", ["pip install --root-user-action=ignore six"], "python -m pip install --root-user-action=ignore six"),
        ("poetry.lock", ["poetry install --all-groups --without docs --no-root --compile"], "poetry install --with qa --without docs --compile"),
        ("pdm.lock", ["pdm install -G :all --without yaml,docs --no-isolation"], "pdm install --group xml --group qa --without docs --no-isolation"),
    ],
)  # fmt: skip
def test_a_sync_keeps_what_it_leaves_out_and_its_other_options(tmp_path, lock, commands, expected):
    install = from_ci(tmp_path, *commands, files=FULL | {lock: ""})
    assert expected in "\n".join(install.steps)
    assert not install.unread


@pytest.mark.parametrize(
    ("files", "package"),
    [
        ({"pyproject.toml": PROJECT + '[tool.uv]\nrequired-version = ">=0.8,<0.9"\n'}, "uv>=0.8,<0.9"),
        ({"uv.lock": "", "uv.toml": 'required-version = "0.8.4"\n'}, "uv==0.8.4"),
        ({"pyproject.toml": PROJECT + '[tool.poetry]\nrequires-poetry = ">=2.0, <2.2"\n'}, "poetry>=2.0, <2.2"),
    ],
)
def test_the_installer_has_the_version_that_the_project_requires(tmp_path, files, package):
    assert detect(tmp_path, SHOP | files).program_packages == [package]


@pytest.mark.parametrize(
    ("files", "steps"),
    [
        ({"tox.ini": "[testenv]\ndeps = six\nconstraints = {toxinidir}/pins.txt\n"}, ["--constraint pins.txt six", "--constraint pins.txt --editable ."]),
        ({"tox.toml": '[env_run_base]\nconstraints = ["-c pins.txt"]\n'}, ["--constraint pins.txt --editable ."]),
        ({"tox.ini": "[testenv]\ndeps = -cpins.txt\n"}, ["--constraint pins.txt --editable ."]),
        ({"tox.ini": "[testenv]\ndeps = six\npip_pre = True\n"}, ["--pre six", "--pre --editable ."]),
    ],
)  # fmt: skip
def test_the_constraints_of_tox_hold_for_the_project_too(tmp_path, files, steps):
    assert plain(detect(tmp_path, FULL | files)) == steps


@pytest.mark.parametrize(
    "tox",
    [
        {"tox.ini": "[testenv]\nset_env =\n  file|{toxinidir}/test.env\n  file|private.env\n  A = 1; sys_platform == 'linux'\n  B = 1; sys_platform == 'win32'\n"},
        {"tox.toml": "[env_run_base]\nset_env = [{file = 'test.env'}, {file = 'private.env'}, {A = {value = '1', marker = 'os_name == \"posix\"'}}]\n"},
    ],
)  # fmt: skip
def test_variables_come_from_a_file_of_the_repository_and_never_from_an_ignored_one(tmp_path, tox):
    Repo(tmp_path).write({"private.env": "HOME_TOWN=private\n"})
    variables = "# note\nexport MODE = quick\nDB_PASSWORD=" + "k8Zr2mQx91Lp\n"
    install = detect(tmp_path, SHOP | tox | {"test.env": variables})
    assert install.env == {"MODE": "quick", "A": "1"}
    assert install.unread == (
        "tox: the variable DB_PASSWORD in test.env, which is a secret",
        "tox: the variables in private.env, which is not in the repository",
    )


def test_the_conditions_of_tox_are_worked_out_for_the_chosen_environment(tmp_path):
    tox = """env_list = ["3.12-dj52"]
[env_run_base]
deps = [
  {replace = "if", condition = "factor.dj52 and not env.OLD", then = ["Django>=5.2", "six"], else = [], extend = true},
  {replace = "if", condition = "factor['3.9'] or env_name == 'lint'", then = "backport", else = "modern"},
  {replace = "if", condition = "factor.win32", then = "pywin32"},
  {replace = "if", condition = "len(env.X)", then = "odd"},
]
set_env.MODE = {replace = "if", condition = "env.CI != ''", then = "thorough", else = "quick"}
"""
    install = detect(tmp_path, SHOP | {"tox.toml": tox})
    assert (plain(install), install.env) == (["'Django>=5.2' six modern", "--editable ."], {"MODE": "thorough"})
    assert install.unread == ("tox: the dependency {if len(env.X)}",)


@pytest.mark.parametrize("given", ['uv_extras=["xml"], uv_groups=QA', 'uv_all_extras=True, uv_no_extras=["yaml"], uv_only_groups=QA, uv_all_groups=False'])  # fmt: skip
def test_the_decorator_of_nox_uv_selects_extras_and_groups(tmp_path, given):
    nox = f'QA = ["qa"]\n@session({given})\ndef test(s):\n    s.run("pytest")\n'
    assert "--inexact --extra xml --group qa --python" in detect(tmp_path, FULL | {"uv.lock": "", "noxfile.py": nox}).steps[0]  # fmt: skip


@pytest.mark.parametrize(
    ("bound", "version"),
    [
        ("~3.9 || ~3.10", "3.10"),
        ("~2.7 || ^3.13", "3.13"),
        ("3.9.* | 3.11.*", "3.11"),
        (">=3.8 <3.11", "3.10"),
        (">= 3.8, < 3.12", "3.11"),
        ("^3.8,!=3.12.*", "3.13"),
        (">=3.15", "3.15"),
        ("~=3.16.0", "3.16"),
        (">=3.6,<3.8", "3.7"),
        ("*", "3.12"),
    ],
)
def test_python_is_one_that_the_project_allows(tmp_path, bound, version):
    install = detect(tmp_path, {"pyproject.toml": f'[tool.poetry.dependencies]\npython = "{bound}"\n'})
    assert (install.python, install.unread) == (version, ())


@pytest.mark.parametrize("bound", ["newest", "^2.7"])
def test_a_bound_that_no_python_meets_is_named(tmp_path, bound):
    install = detect(tmp_path, {"pyproject.toml": f'{PROJECT}requires-python = "{bound}"\n'})
    assert install.unread == (f"Python 3.12 does not meet the project's `{bound}`",)


@pytest.mark.parametrize(
    ("command", "more"),
    [
        ("pip install --root-user-action=ignore --default-timeout 100 -c pins.txt -e .[xml]", ""),
        ("uv pip install --system --index-strategy unsafe-best-match -c pins.txt .[xml]", ""),
        ("uv sync --all-extras --no-extra yaml", '[tool.uv]\nconflicts = [[{extra = "xml"}, {extra = "yaml"}]]\nconstraint-dependencies = ["six<1.17"]\n'),
    ],
)  # fmt: skip
def test_the_real_installer_takes_the_step(tmp_path, installer_environment, command, more):
    extras = '[project.optional-dependencies]\nxml = ["six>1.15"]\nyaml = ["six==1.15.0"]\n'
    files = SHOP | {"pyproject.toml": PROJECT + extras + more, "pins.txt": "six==1.16.0\n"}
    _, _, script, _ = set_up(tmp_path, files | workflow(command))
    variables = installer_environment | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    script += "\npython -c 'import six; print(six.__version__)'"
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path / "shop", env=variables, capture_output=True, text=True)
    assert done.stdout.endswith("1.16.0\n"), done.stderr
