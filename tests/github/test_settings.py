"""Ordinary settings of a repository: each works, or the cure is named."""

import pytest
import yaml
from click.testing import CliRunner

from darwin_memo import Memory
from darwin_memo.cli.main import cli
from darwin_memo.github.api import SWEEP_BRANCH, WORKFLOW_PATH
from tests.github.hub import FIX, PAID, PROTECT, a_day_later
from tests.repo import SHOP, Repo

SIGNED_ONLY = """while read old new ref; do
  [ "$ref" != refs/heads/main ] || git cat-file commit "$new" | grep -q ^gpgsig && continue
  echo "GH006: Protected branch update failed. Commits must have verified signatures." >&2
  exit 1
done"""


@pytest.mark.slow
def test_a_merge_queue_gets_its_check_and_lands_several_pull_requests_in_one_push(hub):
    with hub.actions_down():
        unevaluated = hub.propose("billing", FIX)
    pulls = [unevaluated, hub.propose("invoices", {"shop/invoices.py": ""})]
    assert "merge_group" in hub.workflow[True]
    queue = "gh-readonly-queue/main/pr-2"
    hub.dev.git("push", "-q", "origin", f"invoices:refs/heads/{queue}")
    run = hub.api.add_run("merge_group", queue, pulls[1]["head"]["sha"])
    hub.runner(hub, run, {"merge_group": {"base_sha": hub.tip}}, f"refs/heads/{queue}")
    assert "merge queue" in hub.summary(run)
    hub.merge_together(pulls, "squash")
    assert [(task.task, task.result) for task in hub.sweep().tasks] == [("#1", "settled"), ("#2", "settled")]
    assert hub.changes() == PAID | {"invoices": [0]}


@pytest.mark.slow
def test_the_sweeps_pull_request_is_left_alone_while_it_is_queued(merged):
    merged.on_push(PROTECT)
    address = merged.sweep().pull_request
    merged.on_push("")
    merged.merge(merged.propose("invoices", {"shop/invoices.py": ""}))
    merged.on_push('echo "GH006: Branches that are queued for merging cannot be updated." >&2; exit 1')
    result = merged.sweep()
    assert (result.result, result.pull_request) == ("deferred", address)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_each_layer_of_githubs_own_stack_is_a_task(hub, method):
    lower = hub.propose("billing", FIX, stacked=True)
    upper = hub.propose("invoices", {"shop/invoices.py": ""}, base="billing", stacked=True)
    assert "0 fixed, 0 broke" in hub.summary(hub.api.runs[-1])
    assert "nothing to evaluate" in hub.summary(hub.merge_together([lower, upper], method))
    assert [(task.task, task.result) for task in hub.sweep().tasks] == [("#1", "settled"), ("#2", "settled")]
    assert hub.changes() == PAID | {"invoices": [0]}


@pytest.mark.slow
def test_required_signatures_get_a_commit_that_github_signs(merged):
    merged.on_push(SIGNED_ONLY)
    assert merged.sweep().result == "pushed"
    assert merged.changes() == PAID


@pytest.mark.slow
def test_a_pull_request_that_releases_the_default_branch_is_no_task(merged):
    merged.dev.git("push", "-q", "origin", "main:refs/heads/release")
    merged.dev.switch("main")
    merged.dev.git("pull", "-q", "origin", "main")
    run = merged.update(merged.api.add_pull("main", "release"))
    assert "had their own" in merged.summary(run)
    assert [task.task for task in merged.sweep().tasks] == ["#1"]


@pytest.mark.slow
def test_the_sweeps_pull_request_is_signed_too(merged):
    merged.on_push(PROTECT)
    merged.sweep()
    assert "gpgsig" in merged.remote.git("cat-file", "commit", SWEEP_BRANCH)


@pytest.mark.slow
def test_a_token_that_github_does_not_sign_for_is_told_the_cure(merged):
    merged.on_push(SIGNED_ONLY)
    merged.api.signs = False
    result = merged.sweep()
    assert result.result == "proposed"
    assert "requires signed commits" in result.advice[0]


@pytest.mark.slow
def test_short_retention_beside_a_protected_branch_waits_no_week_and_the_cure_is_named(merged, monkeypatch):
    hub = merged
    hub.on_push(PROTECT)
    assert not hub.sweep().advice
    hub.on_push("")
    hub.merge(hub.api.pulls[-1], "squash")
    hub.api.retention_days = 3
    hub.dev.git("fetch", "-q")
    hub.merge(hub.propose("invoices", {"shop/invoices.py": ""}, start="origin/main"))
    hub.on_push(PROTECT)
    monkeypatch.setenv("GITHUB_EVENT_NAME", "schedule")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    a_day_later(monkeypatch)
    said = CliRunner().invoke(cli, ["github", "sweep", "--store", str(hub.dev.path)])
    assert "/pull/4" in said.stdout
    assert hub.changes(SWEEP_BRANCH) == PAID | {"invoices": [0]}
    assert "::warning title=darwin-memo::Artifacts are kept for 3 days" in said.stderr
    hub.api.zips.clear()
    assert "close this pull request" in hub.landed(SWEEP_BRANCH).cli("verify", "--base", "origin/main", code=1).stdout


@pytest.mark.slow
def test_nothing_asks_for_an_api_version_that_will_be_retired(merged):
    merged.api.interrupt = lambda request: (
        (410, {}) if request.headers.get("X-GitHub-Api-Version") == "2022-11-28" else None
    )
    merged.sweep()
    assert merged.changes() == PAID


def remedies(repo):
    return " ".join(each.remedy or "" for each in repo.memory.doctor().findings if each.check == "workflow")


@pytest.mark.parametrize(("python", "runner"), [("3.8", "ubuntu-24.04"), ("3.9", "ubuntu-24.04"), ("3.10", "ubuntu-latest")])  # fmt: skip
def test_an_old_python_gets_a_runner_that_has_it(tmp_path, python, runner):
    repo = Repo.bare_project(tmp_path / "shop", SHOP | {".python-version": python})
    Memory.init(repo.path, profile="github-pytest", install_from="git+https://example.invalid/memo")
    path = repo.path / WORKFLOW_PATH
    assert yaml.safe_load(path.read_text())["jobs"]["evaluate"]["runs-on"] == runner
    assert "ubuntu-24.04" not in remedies(repo)
    path.write_text(path.read_text().replace(runner, "ubuntu-latest"))
    assert ("ubuntu-24.04" in remedies(repo)) == (python != "3.10")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("origin", "named"),
    [
        ("git@git.corp.example:team/shop.git", True),
        ("https://github.corp.example/team/shop", True),
        ("https://github.com/team/shop.git", False),
        ("git@github.com-work:team/shop.git", False),
        ("https://corp.ghe.com/team/shop", False),
    ],
)
def test_init_and_doctor_name_what_enterprise_server_needs(tmp_path, origin, named):
    repo = Repo.bare_project(tmp_path / "shop")
    repo.git("remote", "add", "origin", origin)
    steps = repo.json("init", "--profile", "github-pytest", "--install-from", "./memo.whl")["next_steps"]
    assert ["v3.2.2" in text for text in (" ".join(steps), remedies(repo))] == [named, named]
    if named:
        path, pin = repo.path / WORKFLOW_PATH, remedies(repo).split("upload-artifact@")[1][:40]
        old = path.read_text().split("upload-artifact@")[1][:40]
        path.write_text(path.read_text().replace(old, pin))
        assert "v3.2.2" not in remedies(repo)


@pytest.mark.slow
def test_a_sweep_on_enterprise_server_works_and_names_the_cure_where_no_report_came(merged, monkeypatch):
    merged.api.url += "/api/v3"
    monkeypatch.setenv("GITHUB_API_URL", merged.api.url)
    assert not merged.sweep().advice
    assert merged.changes() == PAID
    merged.merge(merged.propose("invoices", {"shop/invoices.py": ""}))
    merged.api.artifacts.clear()
    assert "v3.2.2" in merged.sweep().advice[0]


def test_python_3_8_gets_its_groups_spelled_out_since_its_last_pip_reads_none(tmp_path):
    groups = (
        '[dependency-groups]\ntest = ["pytest", {include-group = "Base"}]\nbase = ["six", {include-group = "test"}]\n'
    )
    repo = Repo.bare_project(
        tmp_path, SHOP | {".python-version": "3.8", "pyproject.toml": SHOP["pyproject.toml"] + groups}
    )
    Memory.init(repo.path, profile="github-pytest", install_from="./memo.whl")
    assert "pip install --editable . pytest six\n" in (repo.path / WORKFLOW_PATH).read_text()


@pytest.mark.parametrize(("lock", "newer"), [("poetry.lock", True), ("pdm.lock", False), ("uv.lock", False)])
def test_only_poetry_is_installed_with_a_newer_python_than_the_projects(tmp_path, lock, newer):
    repo = Repo.bare_project(tmp_path, SHOP | {".python-version": "3.8", lock: ""})
    Memory.init(repo.path, profile="github-pytest", install_from="./memo.whl")
    (line,) = (each for each in (repo.path / WORKFLOW_PATH).read_text().splitlines() if "venv .venv/tools" in each)
    assert ("python3.12" in line) == newer
