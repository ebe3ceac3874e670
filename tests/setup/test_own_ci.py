import json

import pytest
import yaml

from darwin_memo import Memory
from darwin_memo.base.errors import MemoError
from darwin_memo.github.api import WORKFLOW_PATH
from darwin_memo.setup.init import Choices, init
from tests.repo import SHOP, Repo

SOURCE = "git+https://example.invalid/memo@0123abc"
CI = """
on: [push, pull_request]
env: {FORCE_COLOR: 1, REGION: north, SOURCE: theirs}
jobs:
  a-lint:
    runs-on: ubuntu-latest
    steps: [{run: pip install linter}, {run: tox -e lint}]
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        python: ["3.10", "3.11", "pypy3.11"]
        django: ["4.2", "5.1", "5.2", main]
        exclude: [{django: "5.2", python: "3.11"}]
        include: [{os: ubuntu-latest, postgres: 16}]
    services:
      db:
        image: postgres:${{ matrix.postgres }}
        env: {POSTGRES_PASSWORD: postgres}
        ports: [5432/tcp]
        options: --health-cmd "pg_isready"
      private: {image: "registry.invalid/x", credentials: {password: "${{ secrets.PULL }}"}}
    steps:
      - uses: actions/setup-python@v5
        with: {python-version: "${{ matrix.python }}"}
      - uses: browser-actions/setup-chrome@v1
      - if: runner.os == 'Windows'
        run: pip install pywin32
      - if: startsWith(matrix.os, 'ubuntu')
        run: sudo apt-get update && sudo apt-get install -y gettext libpq-dev
      - run: |
          python -m pip install --upgrade pip  # it's old
          if [ -f absent.txt ]; then pip install -r absent.txt; fi
          if [ "$NIGHTLY" ]; then pip install numpy; fi
          pip install -e ".[xml]" \\
            "Django~=${{ matrix.django }}.0"
          pip install "${{ secrets.PRIVATE_WHEEL }}"
          echo "MODE=quick" >> $GITHUB_ENV
          ./make-fixtures
      - run: PYTHONPATH=lib python manage.py test --settings=tests.ci
        env:
          DATABASE_URL: postgres://postgres:postgres@localhost:${{ job.services.db.ports[5432] }}/shop
          API_KEY: ${{ secrets.API_KEY || 'none' }}
          AREA: ${{ env.REGION }}-1
      - run: pip install uploader
"""


def set_up(tmp_path, files, profile="github-pytest"):
    repo = Repo.bare_project(tmp_path / "shop", files)
    result = init(repo.path, profile, Choices(), install_from=SOURCE)
    job = yaml.safe_load((repo.path / WORKFLOW_PATH).read_text())["jobs"]["evaluate"]
    script = next(step["run"] for step in job["steps"] if step.get("name") == "Install the project")
    return result, job, script, yaml.safe_load((repo.store / "config.yaml").read_text())["evaluation"]


def test_the_job_that_runs_the_tests_is_carried_over_and_the_rest_is_named(tmp_path):
    extras = SHOP["pyproject.toml"] + "[project.optional-dependencies]\nxml = []\n"
    result, job, script, evaluation = set_up(
        tmp_path, SHOP | {".github/workflows/ci.yml": CI, "pyproject.toml": extras}
    )
    assert job["steps"][3]["with"]["python-version"] == "3.11"
    assert script.splitlines()[1] == "sudo apt-get install --yes gettext libpq-dev"
    installs = [line.partition("pip install ")[2] for line in script.splitlines()[4:]]
    assert installs == ["'Django~=5.1.0'", "--editable '.[xml]'", "pytest-django", "pytest"]
    database = {"image": "postgres:16", "env": {"POSTGRES_PASSWORD": "postgres"}, "ports": ["5432:5432"]}
    assert job["services"] == {"db": database | {"options": '--health-cmd "pg_isready"'}}
    address = "postgres://postgres:postgres@localhost:5432/shop"
    assert job["env"] == {"REGION": "north", "AREA": "north-1", "MODE": "quick", "DATABASE_URL": address}
    assert evaluation["env"] == {"DJANGO_SETTINGS_MODULE": "tests.ci", "PYTHONPATH": "lib"}
    assert "secrets" not in json.dumps(job)
    missed = ["setup-chrome", "numpy", "PRIVATE_WHEEL", "make-fixtures", "service private", "SOURCE", "API_KEY"]
    assert [word in note for word, note in zip(missed, result.not_carried_over, strict=True)] == [True] * 7


def test_an_expression_over_several_lines_is_named_as_one_command(tmp_path):
    ci = """
    jobs:
      test:
        runs-on: ubuntu-latest
        steps:
          - run: |
              ./prepare ${{ secrets.FIRST
                || secrets.SECOND }}
          - run: pytest
    """
    result, *_ = set_up(tmp_path, SHOP | {".github/workflows/ci.yml": ci})
    (note,) = result.not_carried_over
    assert "`./prepare ${{ secrets.FIRST ... }}`" in note


def test_a_job_in_a_container_reaches_its_services_on_localhost(tmp_path):
    ci = "on: push\njobs:\n  t:\n    container: python\n    services: {cache: {image: redis}}\n    env: {URL: 'redis://cache/0'}\n    steps: [{run: pytest}]\n"
    result, job, _, _ = set_up(tmp_path, SHOP | {".github/workflows/ci.yaml": ci})
    assert (job["services"]["cache"]["ports"], job["env"]) == (["6379:6379"], {"URL": "redis://localhost/0"})
    assert "container" in result.not_carried_over[0]


def test_the_extras_of_a_sync_in_a_subfolder_are_taken(tmp_path):
    ci = "on: push\ndefaults: {run: {working-directory: backend}}\njobs:\n  t:\n    steps: [{run: uv sync --all-extras}, {run: uv run --with six pytest}]\n"
    files = SHOP | {"uv.lock": "", "pyproject.toml": SHOP["pyproject.toml"] + "optional-dependencies.xml = []\n"}
    _, _, script, _ = set_up(tmp_path, {f"backend/{k}": v for k, v in files.items()} | {".github/workflows/ci.yml": ci})
    assert "uv sync --inexact --extra xml" in script
    assert "uv pip install six" in script


@pytest.mark.parametrize("content", ["jobs: [", "- 1", "jobs: {a: 1, b: {steps: 2, strategy: {matrix: '${{ x }}'}}}"])
def test_a_workflow_that_makes_no_sense_adds_nothing(tmp_path, content):
    result, job, _, evaluation = set_up(tmp_path, SHOP | {".github/workflows/ci.yml": content})
    assert not {"env", "services"} & set(job) and not evaluation["env"]
    assert ("not valid YAML" in str(result.not_carried_over)) == (content == "jobs: [")


def test_a_kept_config_is_told_which_variable_it_lacks(repo):
    repo.commit({"manage.py": 'setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")'})
    shown = repo.cli("init", "--profile", "github-pytest", "--install-from", SOURCE).stdout
    assert "lacks DJANGO_SETTINGS_MODULE: shop.settings" in shown.partition("Not carried over")[2]
    assert "doctor --evaluate" in shown.partition("Next:")[2]
    assert Memory.open(repo.path).export().config.evaluation.env == {}


@pytest.mark.parametrize(
    ("files", "manager", "setup"),
    [
        ({}, None, "npm install"),
        ({"package-lock.json": "{}"}, None, "npm ci"),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, None, "npx --yes pnpm@8 install --frozen-lockfile"),
        ({"package-lock.json": "{}"}, "pnpm@9.1.0+sha512.ab", "npx --yes pnpm@9.1.0 install"),
        ({"yarn.lock": "# yarn lockfile v1"}, None, "npx --yes yarn@1 install --frozen-lockfile"),
        ({"yarn.lock": "__metadata:\n  version: 8"}, None, "npx --yes --package @yarnpkg/cli-dist@4 yarn install --immutable"),
    ],
)  # fmt: skip
def test_the_package_manager_is_the_projects_own_and_the_workflow_has_node(tmp_path, files, manager, setup):
    package = json.dumps({"devDependencies": {"vitest": "*"}, "packageManager": manager})
    _, job, _, evaluation = set_up(tmp_path, files | {"package.json": package, ".nvmrc": "v22\n"}, "github-junit")
    assert evaluation["setup"] == setup
    assert job["steps"][4]["with"]["node-version"] == "22"


def test_broken_packaging_stops_the_workflows_but_not_a_local_store(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop", SHOP | {"pyproject.toml": "[project"})
    with pytest.raises(MemoError, match=r"pyproject\.toml is not valid TOML"):
        init(repo.path, "github-pytest", Choices(), install_from=SOURCE)
    assert "Tests: tests" in init(repo.path, "local", Choices()).assumed
