import pytest
import yaml

from darwin_memo import MemoError, Memory
from darwin_memo.github.api import WORKFLOW_PATH
from tests.repo import SHOP, Repo

PROJECT = SHOP["pyproject.toml"]
SOURCE = "git+https://example.invalid/memo@0123abc"


def steps(repo):
    return yaml.safe_load((repo.path / WORKFLOW_PATH).read_text())["jobs"]["evaluate"]["steps"]


@pytest.mark.parametrize(
    ("files", "command", "python"),
    [
        ({"uv.lock": "", ".python-version": "3.10.4\n"}, "uv sync", "3.10"),
        ({"uv.lock": "", "pyproject.toml": PROJECT + '[dependency-groups]\nci = ["pytest"]\n'}, "uv sync --inexact --group ci", "3.12"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.13"\n[tool.poetry.group.test.dependencies]\n'}, "poetry install --no-root --with test", "3.13"),
        ({"pyproject.toml": PROJECT + 'requires-python = "<3.12"\n[project.optional-dependencies]\ndev = ["pytest"]\ndocs = []\n'}, "--editable '.[dev]'", "3.11"),
        ({"pdm.lock": ""}, "--quiet pdm 'hishel<2'", "3.12"),
        ({"pyproject.toml": PROJECT + "[dependency-groups]\ntests = []\n"}, "--editable . --group tests", "3.12"),
        ({"pyproject.toml": None, "requirements.txt": "", "requirements-dev.txt": "pytest"}, "requirements.txt\npython -m pip install --requirement requirements-dev.txt", "3.12"),
        ({"pyproject.toml": None, "setup.py": 'setup(extras_require={"test": ["pytest"]})'}, "'.[test]'", "3.12"),
    ],
)  # fmt: skip
def test_the_install_and_the_python_version_are_detected(tmp_path, files, command, python):
    repo = Repo.bare_project(tmp_path / "shop", SHOP | files)
    Memory.init(repo.path, profile="github-pytest", install_from=SOURCE)
    setup, install = steps(repo)[3:5]
    assert setup["with"]["python-version"] == python
    assert command in install["run"]


def test_a_dry_run_writes_nothing_and_a_second_init_overwrites_nothing(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop")
    repo.git("branch", "-m", 'trunk"$(x)')
    command = ("init", "--profile", "github-pytest", "--credit-reproductions")
    planned = repo.json(*command, "--dry-run")["files"]
    assert repo.git("status", "--porcelain") == ""
    assert 'Default branch: trunk"$(x)' in repo.cli(*command).stdout
    assert sorted(planned) == repo.git("ls-files", "--others", "--exclude-standard").splitlines()
    assert repo.memory.export().config.economy.credit_reproductions
    document = yaml.safe_load((repo.path / WORKFLOW_PATH).read_text())
    assert document[True]["push"]["branches"] == ['trunk"$(x)']
    assert (repo.path / document["env"]["SOURCE"]).is_file()
    repo.commit()
    assert "never overwrites" in repo.cli(*command, code=1).stderr
    assert repo.git("status", "--porcelain") == ""


def test_a_local_store_gains_the_workflows_and_keeps_its_settings(repo):
    Memory.init(repo.path, profile="github-pytest", install_from=SOURCE)
    assert repo.git("diff", "--name-only") == ""
    assert steps(repo)


@pytest.mark.parametrize("spec", ["darwin-memo", "darwin_memo==0.7.1", "darwin-memo[semantic]", "git+https://u:p@example.invalid/x", "./${{ secrets.X }}"])  # fmt: skip
def test_the_bare_name_credentials_and_expressions_are_refused_as_a_source(tmp_path, spec):
    repo = Repo.bare_project(tmp_path / "shop")
    with pytest.raises(MemoError, match=r"another project|credentials|expression"):
        Memory.init(repo.path, profile="github-pytest", install_from=spec)
    assert repo.git("status", "--porcelain") == ""
