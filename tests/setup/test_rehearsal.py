import os
import shlex

import pytest
import yaml

from darwin_memo import Memory
from darwin_memo.github.api import WORKFLOW_PATH
from tests.repo import SHOP, Repo

SOURCE = "git+https://example.invalid/memo@0123abc"


@pytest.fixture
def rehearse(tmp_path, project_venv):
    """Right after `init`, with an install step that was edited by hand and needs no index."""

    def run(files=None, script="", code=0, **job):
        repo = Repo.bare_project(tmp_path / "shop", SHOP | (files or {}))
        Memory.init(repo.path, profile="github-pytest", install_from=SOURCE)
        workflow = yaml.safe_load((repo.path / WORKFLOW_PATH).read_text())
        steps = workflow["jobs"]["evaluate"]["steps"]
        steps[3]["with"]["python-version"] = "3.99"
        steps[4]["run"] = f"{script}\nln -s {shlex.quote(str(project_venv))} .venv"
        workflow["jobs"]["evaluate"] |= job
        repo.write({WORKFLOW_PATH: yaml.safe_dump(workflow), "shop/calc.py": "not committed"})
        before = repo.git("status", "--porcelain")
        findings = repo.json("doctor", "--evaluate", code=code)["findings"]
        assert repo.git("status", "--porcelain") == before
        return [f"{each['level']}: {each['message']} {each['remedy']}" for each in findings if each["check"] in ("install", "evaluation")]  # fmt: skip

    return run


@pytest.mark.slow
def test_it_counts_what_could_break_and_names_what_it_skipped_or_left_out(rehearse, tmp_path):
    tests = "import os\ndef test_set(): assert os.environ['A'] + os.environ['B'] == '12'\ndef test_red(): assert 0\n"
    script = f'sudo touch {tmp_path}/touched\necho B=2 >> "$GITHUB_ENV"\n[[ $(command -v pip) == "$RUNNER_TEMP"/* && -z $VIRTUAL_ENV ]]'
    python, skipped, installed, counted, left = rehearse({"tests/test_more.py": tests}, script, env={"A": 1}, services={"db": {}})  # fmt: skip
    assert python.startswith("advice: Python 3.99 was not found here, so 3.")
    assert all(part in skipped for part in ("`sudo touch", "the service db")) and "variable" not in skipped
    assert not (tmp_path / "touched").exists()
    assert installed.startswith("ok")
    assert counted.startswith("ok: 3 of 4 cases could break")
    assert "test_red" in left
    assert "test_red" in (tmp_path / "shop/.darwin-memo/local/rehearsal/head.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "script", "cause"),
    [
        ({}, "echo 'error: no such wheel'; exit 7", "exit code 7. The log says: error: no such wheel"),
        ({"tests/test_calc.py": "def test_red(): assert 0"}, "", "would abstain"),
        ({"tests/test_calc.py": "import freezegun"}, "", "freezegun"),
    ],
)
def test_it_fails_where_a_task_would_abstain(rehearse, files, script, cause):
    assert any(each.startswith("problem") and cause in each for each in rehearse(files, script, code=1))


def test_without_a_workflow_the_detected_install_really_runs(tmp_path, installer_environment):
    files = {"tox.ini": "[testenv]\ndeps = six\n", "tests/test_six.py": "import six\ndef test_six(): pass\n"}
    repo = Repo.bare_project(tmp_path / "shop", SHOP | files)
    Memory.init(repo.path)
    shown = repo.cli("doctor", "--evaluate", **installer_environment | {"DARWIN_MEMO_MODEL": "none"}).stdout
    assert "3 of 3 cases could break" in shown
    assert not os.path.lexists(repo.path / ".venv")
