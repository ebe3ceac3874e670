"""A settlement is for good, so it waits for all that can be known. What cannot be is not asked for again."""

import pytest

from darwin_memo.base.text import days_ago
from tests.github.hub import BREAK, FIX, PAID


def replace_a_push_that_broke_a_test(hub):
    pull = hub.propose("billing", BREAK)
    hub.dev.write(FIX)
    hub.dev.git("commit", "-q", "--amend", "-am", "Mended")
    hub.update(pull)
    hub.merge(pull, "squash")


@pytest.fixture
def mended(hub, played):
    return played(replace_a_push_that_broke_a_test, hub)


@pytest.mark.slow
def test_a_run_that_a_filtered_listing_omits_is_counted(mended):
    mended.api.unindexed = {1}
    assert "1 fixed and 1 broke" in mended.sweep().tasks[0].reason


@pytest.mark.slow
def test_attempts_under_an_earlier_name_of_the_branch_are_counted(hub):
    hub.close(hub.propose("billing", BREAK))
    hub.dev.branch("renamed")
    hub.dev.commit(FIX)
    hub.dev.git("push", "-q", "origin", "renamed")
    hub.update(pull := hub.api.add_pull("renamed", "main"))
    hub.merge(pull)
    assert "1 fixed and 1 broke" in hub.sweep().tasks[0].reason


@pytest.mark.slow
def test_a_pull_request_that_was_closed_for_another_is_not_settled_while_that_is_open(hub):
    hub.close(hub.propose("billing", BREAK), days=8)
    hub.dev.branch("again")
    hub.dev.git("commit", "-q", "--amend", "-m", "Again")
    hub.dev.commit(FIX)
    hub.dev.git("push", "-q", "origin", "again")
    hub.update(pull := hub.api.add_pull("again", "main"))
    assert not hub.sweep().tasks
    hub.merge(pull, "squash")
    (task,) = hub.sweep().tasks
    assert (task.task, "1 fixed and 1 broke" in task.reason) == ("#2", True)


@pytest.mark.slow
def test_a_listing_that_breaks_off_settles_nothing(mended):
    mended.api.interrupt = lambda request: (404, {}) if "/runs" in request.path and "page" in request.query else None
    result = mended.sweep()
    assert ("broke off" in result.incomplete, result.result) == (True, "unchanged")


@pytest.mark.slow
def test_a_backlog_that_outlasts_the_rate_limit_keeps_what_was_read(hub):
    hub.merge(hub.propose("invoices", {"shop/invoices.py": ""}))
    hub.merge(hub.propose("billing", FIX))
    hub.api.zips[1] = b"damaged"

    def busy_hour(request):
        if request.path.endswith("artifacts/1/zip"):
            hub.api.requests += [request] * 920

    hub.api.interrupt = busy_hour
    result = hub.sweep()
    assert (result.result, [task.result for task in result.tasks], result.tick) == ("pushed", ["abstained"], None)
    hub.api.requests.clear()
    result = hub.sweep()
    assert ([task.task for task in result.tasks], result.tick.ticks, hub.changes()) == (["#2"], 1, PAID)


def test_a_fetch_that_fails_is_not_taken_for_a_commit_that_is_gone(mended):
    def cut_off(request):
        if request.path.endswith("/runs"):
            mended.api.interrupt = lambda request: None
            mended.remote.git("config", "uploadpack.allowFilter", "neither")

    mended.api.interrupt = cut_off
    result = mended.sweep()
    assert "could not be fetched" in result.incomplete
    assert [task.result for task in result.tasks] == ["waiting"]
    config = mended.remote.path / "config"
    config.write_text(config.read_text().replace("neither", "false"))
    assert "1 fixed and 1 broke" in mended.sweep().tasks[0].reason


def test_an_artifact_that_is_listed_and_not_found_is_not_taken_for_expired(mended):
    mended.api.interrupt = lambda request: (404, {}) if request.path.endswith("artifacts/1/zip") else None
    assert [task.result for task in mended.sweep().tasks] == ["waiting"]


def test_an_earlier_attempt_that_is_lost_for_good_is_named(mended):
    mended.api.artifacts[0]["expired"] = True
    (task,) = mended.sweep().tasks
    assert task.result == "settled"
    assert "An earlier attempt is not counted" in task.reason


@pytest.mark.slow
def test_a_pull_request_waits_for_one_that_it_carries(hub):
    lower = hub.propose("invoices", {"shop/invoices.py": ""})
    hub.merge(hub.propose("billing", FIX, base="invoices"))
    hub.api.runs[-1]["status"] = "in_progress"
    hub.dev.switch("invoices")
    hub.dev.git("pull", "-q", "origin", "invoices")
    hub.update(lower)
    hub.merge(lower)
    assert [task.result for task in hub.sweep().tasks] == ["waiting", "waiting"]


@pytest.mark.slow
@pytest.mark.parametrize("end", ["merged", "closed", "pushed"])
def test_a_task_that_abstained_is_read_again_only_after_a_new_run(hub, end):
    if end == "pushed":
        hub.work("billing", FIX)
        hub.push_main()
    else:
        pull = hub.propose("billing", FIX)
        hub.merge(pull) if end == "merged" else hub.close(pull, days=8)
    good, hub.api.zips[1] = hub.api.zips[1], b"damaged"
    assert [task.result for task in hub.sweep().tasks] == ["abstained"]
    hub.api.requests.clear()
    assert hub.sweep().result == "unchanged"
    assert not [request for request in hub.api.requests if "artifacts" in request.path]
    hub.api.zips[1] = good
    hub.api.rerun(hub.api.runs[0])
    assert [task.result for task in hub.sweep().tasks] == ["settled"]


@pytest.mark.slow
def test_an_artifact_that_github_keeps_failing_on_holds_up_no_other_task_and_the_tick_for_three_days(hub):
    stuck = hub.propose("invoices", {"shop/invoices.py": ""})
    hub.merge(stuck)
    hub.merge(hub.propose("billing", FIX))
    hub.api.interrupt = lambda request: (500, {}) if request.path.endswith("artifacts/1/zip") else None
    result = hub.sweep()
    assert (bool(result.incomplete), result.tick, hub.changes()) == (True, None, PAID)
    stuck["merged_at"] = stuck["closed_at"] = days_ago(4)
    result = hub.sweep()
    assert (bool(result.incomplete), result.tick.ticks) == (True, 1)


@pytest.mark.slow
@pytest.mark.parametrize("through", ["push", "pull request"])
def test_a_git_pull_merge_strands_no_teammates_ticket(hub, through):
    if through == "push":
        hub.work("billing", FIX)
        hub.push_main()
    else:
        hub.merge(hub.propose("invoices", {"shop/invoices.py": ""}))
        hub.dev.git("fetch", "-q")
        hub.merge(hub.propose("billing", FIX, start="origin/main"))
    hub.work("exports", {"shop/exports.py": ""})
    hub.dev.git("pull", "-q", "--no-rebase", "--no-edit", "origin", "main")
    hub.push_main()
    assert {task.result for task in hub.sweep().tasks} == {"settled"}
    assert hub.changes() == PAID | {"exports": [0]} | ({} if through == "push" else {"invoices": [0]})
