import pytest

from darwin_memo import MemoError
from darwin_memo.base.text import days_ago
from darwin_memo.github.api import SWEEP_BRANCH, WORKFLOW_PATH
from tests.github.api import FORK
from tests.github.hub import BREAK, FIX, PAID, PROTECT, a_day_later
from tests.repo import BAD, QUERY, SHOP, TESTS


def test_a_regression_that_a_force_push_hid_still_counts(hub):
    pull = hub.propose("billing", BREAK)
    hub.dev.write(FIX)
    hub.dev.git("commit", "-q", "--amend", "-am", "Mended")
    hub.update(pull)
    hub.merge(pull)
    assert "1 fixed and 1 broke" in hub.sweep().tasks[0].reason


@pytest.mark.slow
def test_a_stacked_pull_request_finishes_with_its_target_and_its_fix_is_paid_once(hub):
    lower = hub.propose("invoices", {"shop/invoices.py": ""})
    hub.merge(hub.propose("billing", FIX, base="invoices"))
    assert not hub.sweep().tasks
    hub.dev.switch("invoices")
    hub.dev.git("pull", "-q", "origin", "invoices")
    hub.update(lower)
    hub.merge(lower)
    hub.sweep()
    assert hub.changes() == PAID | {"invoices": [0]}


@pytest.mark.slow
def test_a_closed_pull_request_counts_after_a_week_without_its_lessons_and_never_from_a_fork(hub):
    own = hub.propose("billing", BREAK)
    hub.dev.memory.add("A lesson that nobody merged.")
    hub.update(own, {"notes.txt": ""})
    hub.close(hub.propose("invoices", BREAK, source=FORK), days=8)
    hub.close(own, days=6)
    assert not hub.sweep().tasks
    hub.close(own, days=8)
    hub.sweep()
    assert hub.changes() == {"billing": [-0.457]}
    assert hub.landed().memory.stats().lessons == len(hub.lessons)


@pytest.mark.slow
def test_a_merged_fork_counts_and_a_draft_is_not_evaluated(hub):
    hub.propose("invoices", FIX, draft=True)
    assert not hub.api.artifacts
    hub.merge(hub.propose("billing", FIX, source=FORK))
    hub.sweep()
    assert hub.changes() == PAID


@pytest.mark.slow
def test_each_direct_push_is_one_task(hub):
    hub.work("billing", {"shop/first.py": ""})
    hub.dev.commit(FIX)
    hub.push_main()
    hub.work("invoices", {"shop/second.py": ""}, start="HEAD")
    hub.push_main()
    hub.dev.commit({"shop/third.py": ""})
    assert "holds no ticket" in hub.summary_file(hub.push_main()).read_text()
    hub.sweep()
    assert hub.changes() == PAID | {"invoices": [0]}
    assert hub.sweep().result == "unchanged"


@pytest.mark.slow
def test_a_dispatch_stands_in_for_a_run_that_was_lost(hub):
    pull = hub.propose("billing", FIX)
    hub.api.artifacts.clear()
    hub.runner(hub, hub.api.add_run("workflow_dispatch", "billing", pull["head"]["sha"]), {}, "refs/heads/billing")
    hub.merge(pull)
    hub.sweep()
    assert hub.changes() == PAID


@pytest.mark.slow
def test_merging_waives_what_was_changed_on_purpose(hub):
    hub.merge(hub.propose("billing", BREAK | {"tests/test_calc.py": TESTS.replace("== 4", "== 6")}))
    hub.sweep()
    assert hub.changes() == {"billing": [0]}


@pytest.mark.slow
def test_a_push_to_the_default_branch_is_waived_like_a_merge(hub):
    hub.work("billing", BREAK | {"tests/test_calc.py": TESTS.replace("== 4", "== 6")})
    said = hub.summary_file(hub.push_main()).read_text()
    assert "0 broke. 1 case could have broken." in said
    assert "### Waived, since" in said and "### Broke" not in said
    assert "| +0.00 |" in said
    hub.sweep()
    assert hub.changes() == {"billing": [0]}


@pytest.mark.slow
@pytest.mark.parametrize("swept_first", [True, False])
def test_a_reverted_push_counts_once_even_if_it_comes_back(hub, swept_first):
    hub.work("billing", BREAK)
    hub.push_main()
    commit = hub.tip
    if swept_first:
        hub.sweep()
    for _ in range(2):
        hub.dev.git("pull", "-q", "--ff-only", "origin", "main")
        hub.dev.git("revert", "--no-edit", commit)
        hub.push_main()
        commit = hub.tip
        assert [task.result for task in hub.sweep().tasks] == ([] if swept_first else ["settled"])
        assert hub.changes() == {"billing": [-0.457]}
        swept_first = True


@pytest.mark.slow
def test_a_change_is_judged_by_its_targets_settings(hub):
    hub.work("billing", FIX)
    hub.dev.configure(economy={"stake": 4}, evaluation={"paths": ["shop"], "shards": 3})
    hub.dev.commit()
    run = hub.push_main()
    assert "+0.46" in hub.summary_file(run).read_text()
    assert len(hub.api.artifacts) == 1
    hub.sweep()
    assert hub.changes() == PAID


@pytest.mark.slow
def test_shards_add_up_and_a_missing_one_abstains(new_hub):
    files = SHOP | {"shop/calc.py": BAD, "tests/test_more.py": TESTS}
    hub = new_hub.found(files, {"evaluation": {"reruns": 1, "shards": 3}}, install_from="./memo.whl")
    hub.merge(hub.propose("billing", FIX))
    lost = hub.api.artifacts.pop(1)
    assert "Shard 2 of 3 has no report" in hub.sweep().tasks[0].reason
    assert not hub.changes()
    hub.api.artifacts.append(lost)
    hub.api.rerun(hub.api.runs[0])
    assert "Of 4 cases, 2 fixed" in hub.sweep().tasks[0].reason


@pytest.mark.slow
def test_only_our_own_unexpired_and_finished_run_is_believed(merged):
    api, run = merged.api, merged.api.runs[0]
    for target, field, value, words in [
        (run, "path", ".github/workflows/other.yml", "No run left a report"),
        (run, "repository", FORK, "No run left a report"),
        (run, "head_repository", FORK, "No run left a report"),
        (run, "head_sha", merged.tip, "No run left a report"),
        (run, "status", "in_progress", "still running"),
        (api.artifacts[0], "expired", True, "has expired"),
        (api.artifacts[0], "size_in_bytes", 1 << 40, "larger than the limit"),
        (api.zips, 1, b"not a zip", "not a readable zip"),
    ]:
        kept, target[field] = target.get(field, False), value
        (task,) = merged.sweep(dry_run=True).tasks
        assert task.result != "settled"
        assert words in task.reason
        target[field] = kept
    api.zips.clear()
    merged.sweep()
    assert "has expired" in merged.landed().memory.tickets()[0].abstained
    assert merged.sweep().result == "unchanged"


@pytest.mark.slow
def test_a_change_to_the_workflow_is_not_believed(hub):
    hub.merge(hub.propose("billing", FIX | {WORKFLOW_PATH: "name: mine\n"}))
    assert "edits the evaluate workflow" in hub.sweep().tasks[0].reason
    assert not hub.changes()


@pytest.mark.slow
def test_server_errors_and_a_short_rate_limit_are_waited_out(merged):
    troubles = [(502, {}), (403, {"message": "secondary rate limit"}, {"Retry-After": 1}), (500, {})]
    merged.api.interrupt = lambda request: troubles.pop() if troubles and "artifacts" in request.path else None
    merged.sweep()
    assert (troubles, merged.changes()) == ([], PAID)


@pytest.mark.slow
@pytest.mark.parametrize(
    "trouble",
    [
        (503, {}),
        (403, {}, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1 << 33}),
        (200, {"artifacts": []}, {"Link": '<STORAGE/1>; rel="next"'}),
    ],
    ids=["down", "rate limit", "next page elsewhere"],
)
def test_an_outage_writes_nothing_and_the_next_sweep_catches_up(merged, trouble):
    tip, api = merged.tip, merged.api
    api.downloads.clear()
    headers = {name: str(value).replace("STORAGE", api.storage_url) for name, value in (*trouble, {})[2].items()}
    api.interrupt = lambda request: (*trouble[:2], headers) if "artifacts" in request.path else None
    assert merged.sweep().incomplete
    assert (merged.tip, api.downloads) == (tip, [])
    api.interrupt = lambda request: None
    merged.sweep()
    assert merged.changes() == PAID


@pytest.mark.slow
def test_a_sweep_that_another_overtakes_counts_nothing_twice(merged):
    def rival(request):
        if request.path.endswith("/zip"):
            merged.api.interrupt = lambda request: None
            results.append(merged.sweep().result)

    results = []
    merged.api.interrupt = rival
    results.append(merged.sweep().result)
    assert results == ["pushed", "unchanged"]
    assert (merged.changes(), merged.landed().memory.stats().ticks) == (PAID, 1)


@pytest.mark.slow
def test_a_rejected_push_says_why_and_loses_nothing(merged):
    merged.on_push("echo 'the disk is full' >&2; exit 1")
    with pytest.raises(MemoError, match="disk is full"):
        merged.sweep()
    merged.on_push("")
    merged.sweep()
    assert merged.changes() == PAID


@pytest.mark.slow
def test_the_schedule_commits_once_a_day(merged, monkeypatch):
    monkeypatch.setenv("GITHUB_EVENT_NAME", "schedule")
    assert merged.sweep().result == "pushed"
    merged.merge(merged.propose("invoices", {"shop/invoices.py": ""}))
    assert merged.sweep().result == "deferred"


@pytest.mark.slow
def test_a_protected_branch_gets_one_pull_request_that_verifies(merged, monkeypatch):
    hub = merged
    hub.on_push(PROTECT)
    address = hub.sweep().pull_request
    assert (hub.changes(), hub.changes(SWEEP_BRANCH)) == ({}, PAID)
    assert hub.sweep().result == "unchanged"

    hub.on_push("")
    hub.merge(hub.propose("invoices", {"shop/invoices.py": ""}))
    hub.on_push(PROTECT)
    monkeypatch.setenv("GITHUB_EVENT_NAME", "schedule")
    assert hub.sweep().result == "deferred"
    a_day_later(monkeypatch)
    assert hub.sweep().pull_request == address
    assert hub.changes(SWEEP_BRANCH) == PAID | {"invoices": [0]}
    assert hub.landed(SWEEP_BRANCH).json("verify", "--base", "origin/main")["ok"]

    hub.on_push("")
    monkeypatch.delenv("GITHUB_EVENT_NAME")
    hub.merge(hub.propose("exports", {"shop/exports.py": ""}))
    assert (hub.sweep().result, hub.remote.git("branch", "--list", SWEEP_BRANCH)) == ("pushed", "")
    assert hub.changes() == PAID | {"invoices": [0], "exports": [0]}


@pytest.mark.slow
def test_between_weekly_pull_requests_each_days_work_is_kept_and_not_read_again(merged, monkeypatch):
    hub = merged
    hub.on_push(PROTECT)
    hub.sweep()
    hub.on_push("")
    hub.merge(last := hub.api.pulls[-1], "squash")
    hub.dev.git("fetch", "-q")
    hub.merge(hub.propose("invoices", {"shop/invoices.py": ""}, start="origin/main"))
    hub.on_push(PROTECT)
    monkeypatch.setenv("GITHUB_EVENT_NAME", "schedule")
    a_day_later(monkeypatch)
    assert (hub.sweep().result, hub.sweep().result) == ("staged", "unchanged")
    hub.api.downloads.clear()
    last["closed_at"] = days_ago(7)
    assert (hub.sweep().result, hub.api.downloads) == ("proposed", [])
    assert hub.changes(SWEEP_BRANCH) == PAID | {"invoices": [0]}


@pytest.mark.slow
def test_a_sweep_from_a_laptop_leaves_the_work_tree_alone(merged):
    dev = merged.dev
    dev.memory.add("Not committed yet.")
    before = dev.records(), dev.git("status", "--porcelain"), dev.git("rev-parse", "HEAD")
    assert "needs a GitHub token" in dev.cli("github", "sweep", code=1, GITHUB_TOKEN="").stderr
    assert "Bad credentials" in dev.cli("github", "sweep", code=1, GITHUB_TOKEN="wrong").stderr
    assert "Settled 1 task" in dev.cli("github", "sweep").stdout
    assert (dev.records(), dev.git("status", "--porcelain"), dev.git("rev-parse", "HEAD")) == before
    assert merged.changes() == PAID


@pytest.mark.slow
def test_a_downloaded_artifact_settles_by_hand_and_ci_then_takes_its_place(merged, tmp_path):
    (tmp_path / "artifact.zip").write_bytes(merged.api.zips[1])
    dev = merged.dev
    dev.switch("main")
    dev.git("pull", "-q", "origin", "main")
    assert dev.json("settle", tmp_path / "artifact.zip")["result"] == "settled"
    dev.commit()
    merged.push_main()
    merged.sweep()
    assert merged.changes() == PAID
    assert "reported by ci" in merged.landed().memory.why(merged.lessons["billing"]).history[1].reason
    assert dev.memory.query(QUERY).ticket


def test_a_sweep_settles_checks_on_changes_without_a_ticket_and_sums_them_up(hub, tmp_path, monkeypatch):
    lesson = hub.dev.memory.add("Give a change a news file.", paths=["shop/**"], needs=["news/*"]).id
    hub.dev.commit()
    with hub.actions_down():
        hub.push_main()
        for number in range(30):
            hub.dev.commit({f"shop/part{number}.py": "", f"news/{number}.md": "New.\n"})
        hub.push_main()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    before = len(hub.dev.records())
    hub.sweep()
    hub.sweep()
    landed = hub.landed()
    assert "Kept in 30 of 30 changes." in landed.memory.why(lesson).reason
    assert len(landed.records()) == before + 1
    summary = (tmp_path / "summary.md").read_text()
    assert "Settled the checks on 30 accepted changes." in summary and "darwin-memo learn" in summary
