import pytest

from darwin_memo.base.git import Git
from darwin_memo.learn.ci_steps import ci_steps, read_targets
from darwin_memo.learn.evidence import TrackedFiles
from tests.repo import Repo

WORKFLOW = ".github/workflows/ci.yml"
HOOKS = "repos:\n- hooks:\n  - id: black\n  - {id: slow, entry: pyright, stages: [manual]}\n"


def running(*scripts, on="[pull_request]", job=""):
    steps = "".join(f"    - run: |\n        {script}\n" for script in scripts)
    return f"on: {on}\njobs:\n  check:\n    runs-on: ubuntu-latest\n{job}    steps:\n{steps}"


def steps_of(folder, files, notes=None):
    repo = Repo.bare_project(folder, files)
    tracked = TrackedFiles.of_repository(Git(repo.path), "HEAD")
    return ci_steps(tracked, read_targets(tracked), [] if notes is None else notes)


def test_a_command_is_kept_as_written_without_tests_and_chores(tmp_path):
    cog = 'cog --check \\\n          -p "import os; os.x = 1" docs/*.md'
    scripts = ("pip install -e . && pytest", 'echo "a\n        b" >> $GITHUB_ENV', cog, "cd ui && npx eslint .")
    steps = steps_of(tmp_path, {WORKFLOW: running(*scripts)})
    assert {step.command: step.place for step in steps} == {
        'cog --check -p "import os; os.x = 1" docs/*.md': f"{WORKFLOW}:12",
        "cd ui && npx eslint .": f"{WORKFLOW}:15",
    }


@pytest.mark.parametrize(
    ("script", "files", "command"),
    [
        ("make check", {"Makefile": "check: style test check\nstyle:\n\t@black .\ntest:\n\tpytest\n"}, "make style"),
        ("just lint", {"justfile": "@lint:\n  echo Linting\n  black .\n"}, "just lint"),
        ("tox -e py,style", {"tox.ini": "[testenv:style]\ncommands =\n  black .\n"}, "tox -e py,style"),
        ("tox run -e x", {"pyproject.toml": '[tool.tox.env.x]\ncommands = [["black", "."]]\n'}, "tox run -e x"),
        ("nox -s lint", {"noxfile.py": 'def lint(session):\n    session.run("black", ".")\n'}, "nox -s lint"),
        ("pnpm test:style", {"package.json": '{"scripts": {"test:style": "black ."}}'}, "pnpm test:style"),
    ],
)
def test_targets_are_followed(tmp_path, script, files, command):
    (step,) = steps_of(tmp_path, files | {WORKFLOW: running(script)})
    assert (step.command, step.expanded) == (command, ["black ."])


@pytest.mark.parametrize(
    ("files", "is_in_ci"),
    [
        ({".pre-commit-config.yaml": HOOKS}, False),
        ({".pre-commit-config.yaml": HOOKS + "ci: {}\n"}, True),
        ({".pre-commit-config.yaml": HOOKS, WORKFLOW: running() + "    - uses: pre-commit/action@v3\n"}, True),
    ],
)
def test_the_hooks_of_pre_commit(tmp_path, files, is_in_ci):
    (step,) = steps_of(tmp_path, files)
    assert (step.command, step.is_in_ci) == ("pre-commit run --all-files", is_in_ci)
    assert step.expanded == ["pre-commit", "black"]


def test_a_matrix_and_other_services(tmp_path):
    matrix = "    strategy: {matrix: {tool: [mypy, flake8]}}\n"
    gitlab = "lint:\n  script: [pip install ruff, ruff check]\ndeploy:\n  script: twine upload\n"
    files = {WORKFLOW: running("${{ matrix.tool }} shop", job=matrix), ".gitlab-ci.yml": gitlab}
    assert {step.command for step in steps_of(tmp_path, files)} == {"mypy shop", "flake8 shop", "ruff check"}


def test_what_checks_no_change_or_cannot_be_parsed_gives_nothing(tmp_path):
    files = {
        ".github/workflows/nightly.yml": running("mypy", on="[schedule]"),
        ".github/workflows/wheels.yml": running("mypy", on="{push: {tags: ['*']}}"),
        WORKFLOW: "jobs: [",
        "package.json": "{",
        "tox.ini": "no section",
    }
    notes = []
    assert steps_of(tmp_path, files, notes) == []
    assert WORKFLOW in notes[0]
