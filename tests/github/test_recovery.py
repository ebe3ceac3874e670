"""Merged pull requests that have no usable report."""

import pytest

from darwin_memo import MemoError
from darwin_memo.github.api import WORKFLOW_PATH
from tests.github.hub import BREAK, FIX, PAID
from tests.repo import BAD, SHOP


@pytest.mark.slow
@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_the_push_that_merges_it_evaluates_it_and_its_earlier_attempts_count(hub, method):
    pull = hub.propose("billing", BREAK)
    with hub.actions_down():
        hub.update(pull, FIX)
    assert "1 fixed, 0 broke" in hub.summary(hub.merge(pull, method))
    before = hub.tip
    (task,) = hub.sweep().tasks
    assert (task.task, task.result) == ("#1", "settled")
    assert "1 fixed and 1 broke" in task.reason
    assert hub.landed().json("verify", "--base", before)["ok"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["merge", "squash"])
def test_the_dispatch_that_the_sweep_advises_works_after_the_branch_has_moved_on(hub, method):
    with hub.actions_down():
        hub.merge(hub.propose("billing", FIX), method)
    hub.merge(hub.propose("invoices", {"shop/invoices.py": ""}))
    assert "darwin-memo-evaluate.yml -f pull_request=1`" in hub.sweep().tasks[0].reason
    assert "pull_request" in hub.summary(hub.dispatch())
    assert "1 fixed, 0 broke" in hub.summary(hub.dispatch(pull_request="#1"))
    hub.sweep()
    assert hub.changes() == PAID | {"invoices": [0]}


@pytest.mark.slow
def test_a_dispatch_runs_with_the_setup_that_was_mended_since(new_hub):
    hub = new_hub.found(SHOP | {"shop/calc.py": BAD}, {"evaluation": {"reruns": 1, "setup": "false"}}, install_from=".")
    hub.merge(hub.propose("billing", FIX), "squash")
    assert hub.sweep().tasks[0].result == "abstained"
    hub.dev.switch("main")
    hub.dev.git("pull", "-q", "origin", "main")
    hub.dev.configure(evaluation={"setup": "true"})
    hub.dev.commit()
    hub.push_main()
    hub.dispatch(pull_request="1")
    hub.sweep()
    assert hub.changes() == PAID


@pytest.mark.slow
def test_only_a_dispatch_recovers_one_that_edited_the_workflow(hub):
    edited = (hub.dev.path / WORKFLOW_PATH).read_text() + "# Ours.\n"
    push = hub.merge(hub.propose("billing", FIX | {WORKFLOW_PATH: edited}), "squash")
    assert "edits the evaluate workflow" in hub.summary(push)
    assert hub.sweep().tasks[0].result == "abstained"
    hub.dispatch(pull_request="1")
    before = hub.tip
    hub.sweep()
    assert hub.changes() == PAID
    assert hub.landed().json("verify", "--base", before)["ok"]


@pytest.mark.slow
def test_the_push_says_what_became_of_the_evaluation_and_does_not_repeat_one_that_abstained(hub):
    assert "had its own evaluation" in hub.summary(hub.merge(hub.propose("billing", FIX)))
    slow = hub.propose("exports", {"shop/exports.py": ""})
    hub.api.runs[-1]["status"] = "in_progress"
    assert "still running" in hub.summary(hub.merge(slow))
    said = hub.summary(hub.merge(hub.propose("invoices", {"shop/__init__.py": "import os\nos.kill(os.getpid(), 9)\n"})))
    assert "abstained" in said and "pull_request=3" in said
    assert len(hub.api.artifacts) == 3


@pytest.mark.slow
def test_a_push_that_cannot_ask_github_is_evaluated_whole_and_stands_in(hub):
    pull = hub.propose("billing", BREAK)
    with hub.actions_down():
        hub.update(pull, FIX)
    hub.api.interrupt = lambda request: (503, {})
    hub.merge(pull, "squash")
    hub.api.interrupt = lambda request: None
    assert "1 fixed and 1 broke" in hub.sweep().tasks[0].reason


def test_a_dispatch_runs_no_code_that_was_not_merged(hub):
    with hub.actions_down():
        hub.close(hub.propose("billing", FIX), days=8)
    for given, words in [("1", "no pull request #1 that was merged"), ("7", "no pull request #7"), ("x; y", "number")]:
        with pytest.raises(MemoError, match=words):
            hub.dispatch(pull_request=given)
    assert not hub.api.artifacts


@pytest.mark.slow
def test_a_force_push_to_the_default_branch_is_evaluated_from_what_it_kept(hub):
    hub.dev.commit({"notes.txt": "A slip."})
    hub.push_main()
    before = hub.tip
    hub.work("billing", FIX, start="HEAD^")
    hub.dev.git("push", "-q", "--force", "origin", "HEAD:main")
    hub.pushed(before)
    hub.sweep()
    assert hub.changes() == PAID


@pytest.mark.slow
def test_a_squashed_task_that_was_queried_after_its_first_commit_is_recovered(hub):
    hub.dev.branch("start")
    hub.dev.commit({"notes.txt": "A plan."})
    with hub.actions_down():
        pull = hub.propose("billing", FIX, start="start")
    hub.merge(pull, "squash")
    hub.sweep()
    assert hub.changes() == PAID
