import json

import pytest

from darwin_memo.github.api import SWEEP_BRANCH, WORKFLOW_PATH
from tests.github.hub import FIX, PROTECT
from tests.github.runners import Job
from tests.repo import GOOD, QUERY


def test_added_events_and_new_line_ends_pass_but_an_edit_or_a_deletion_fails(repo):
    repo.memory.query(QUERY)
    repo.memory.tick()
    repo.commit()
    one, other = sorted(repo.store.glob("events/*/*.json"))
    repo.branch("work")
    repo.memory.pin(repo.lesson)
    one.write_bytes(one.read_bytes().replace(b"\n", b"\r\n"))
    assert repo.json("verify")["added"] == 1

    one.write_text(json.dumps(json.loads(one.read_text()) | {"seq": 99}))
    other.unlink()
    repo.commit()
    problems = repo.json("verify", "--base", "main", code=1)["problems"]
    assert list(problems.values()) == ["the event was deleted", "the event was edited"]


def test_a_ci_settlement_needs_a_run_that_shows_it(hub):
    hub.merge(hub.propose("billing", {"shop/calc.py": GOOD}))
    before = hub.tip
    hub.sweep()
    repo = hub.landed()
    assert repo.json("verify", "--base", before)["ok"]
    (path,) = (path for path, content in repo.records().items() if b'"settlement"' in content)
    honest = json.loads(path.read_text())
    entry = honest["entries"][0]
    for forged, words in [
        ({"run": None}, "names no run"),
        ({"run": honest["run"] + "99"}, "has no run"),
        ({"head": before}, "another workflow or commit"),
        ({"reports": ["0" * 64]}, "holds no report"),
        ({"entries": [entry | {"change": 3}]}, "more credit"),
        ({"entries": [entry, entry | {"lesson": hub.lessons["coupons"]}]}, "were not served"),
    ]:
        path.write_text(json.dumps(honest | forged))
        assert words in repo.cli("verify", "--base", before, code=1).stdout


@pytest.mark.parametrize("step", [("plan",), ("evaluate", "--output", "out")])
def test_the_workflows_steps_say_where_they_belong(repo, step):
    assert "inside GitHub Actions" in repo.cli("github", *step, code=1).stderr


@pytest.fixture
def forged(merged, monkeypatch):
    """The sweep's pull request on a runner, with a settlement from a squashed head that edited the workflow."""
    hub = merged
    hub.merge(hub.propose("invoices", {WORKFLOW_PATH: "name: mine\n"}), "squash")
    hub.on_push(PROTECT)
    with monkeypatch.context() as gullible:
        gullible.setattr("darwin_memo.github.runs.edits_workflow", lambda *_: False)
        hub.sweep()
    job = Job(hub, {"id": 99, "event": "pull_request"}, {}, f"refs/heads/{SWEEP_BRANCH}")
    job.check_out()
    return job


@pytest.mark.slow
def test_in_a_private_repository_the_workflow_check_runs(forged):
    (problem,) = forged.workspace.json("verify", code=1, **forged.variables)["problems"].values()
    assert "edits the evaluate workflow" in problem


@pytest.mark.slow
def test_a_check_that_could_not_run_does_not_pass(forged):
    said = forged.workspace.cli("verify", code=1, **forged.variables | {"GITHUB_ACTIONS": ""}).stdout
    assert (said.count("settlement could not be checked"), "do not drop it" in said) == (2, True)


@pytest.mark.slow
def test_a_run_that_a_filtered_listing_omits_still_backs_its_settlement(merged):
    before = merged.tip
    merged.sweep()
    merged.api.unindexed = {1}
    assert merged.landed().json("verify", "--base", before)["ok"]


@pytest.mark.slow
def test_settlements_that_the_default_branch_holds_need_no_run_in_a_change_for_another_branch(hub):
    hub.dev.git("push", "-q", "origin", "main:refs/heads/other")
    hub.work("billing", FIX)
    hub.push_main()
    hub.sweep()
    hub.api.zips.clear()
    job = Job(hub, {"id": 99, "event": "pull_request"}, {"pull_request": {"base": {"ref": "other"}}}, "refs/heads/main")
    job.check_out()
    assert job.workspace.json("verify", **job.variables)["ok"]
    (path,) = (path for path, content in job.workspace.records().items() if b'"settlement"' in content)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"seq": 99}))
    assert job.workspace.json("verify", code=1, **job.variables)["problems"]
