"""From an agent's hooks through a pull request to a settlement, and on to a teammate."""

import json

import pytest

from darwin_memo import Memory
from tests.agents.chat import Chat, call, shows
from tests.agents.test_cures import REGIONS, repair
from tests.github.runners import Job
from tests.repo import BAD, GOOD, SHOP, Repo

FLOAT = "price = float(1)"


@pytest.fixture
def hub(new_hub):
    return new_hub.found(SHOP | REGIONS, install_from="./vendor/memo.whl")


def at_work(hub, branch):
    hub.dev.cli("hook", "install")
    hub.dev.branch(branch)
    return Chat(hub.dev)


def taught(hub, text, **fields):
    lesson = hub.dev.memory.add(text, **fields).id
    hub.dev.commit()
    hub.push_main()
    return lesson


def proposed(hub, branch):
    hub.dev.git("push", "-q", "origin", branch)
    pull = hub.api.add_pull(branch, "main")
    return pull, hub.update(pull)


@pytest.mark.slow
def test_what_one_clone_learned_from_an_error_is_served_to_another_at_that_error(hub, tmp_path):
    chat = at_work(hub, "france")
    assert "memory_add" in repair(chat)[1]
    cure = "Whoever opens a country must also extend RATES."
    lesson = hub.dev.json("add", cure, "--origin", "agent", "--on-error", "has no tax rate")["id"]
    chat.commit()
    hub.merge(proposed(hub, "france")[0], "squash")

    hub.dev.git("clone", "-q", hub.remote.path, tmp_path / "second")
    hub.dev = Repo(tmp_path / "second")
    chat = at_work(hub, "italy")
    told, _ = repair(chat, "it")
    assert shows(told, lesson)
    assert "it is about this error" in told
    chat.commit()
    hub.merge(proposed(hub, "italy")[0])
    hub.sweep()
    assert "no upkeep for" in hub.landed().memory.why(lesson).history[1].reason


@pytest.mark.slow
def test_a_forbidden_line_is_flagged_removed_and_settled_as_caught(hub):
    lesson = taught(hub, "Money is never a float.", forbid=[r"float\("])
    chat = at_work(hub, "prices")
    assert "it forbids this line" in chat.append("shop/calc.py", FLOAT)
    chat.write("shop/calc.py", f"{GOOD}price = 1\n")
    assert not chat.stop()
    chat.commit()
    pull, run = proposed(hub, "prices")
    assert "| caught at ` shop/calc.py:7 ` |" in hub.summary_file(run).read_text()
    hub.merge(pull)
    before = hub.tip
    hub.sweep()
    why = hub.landed().memory.why(lesson)
    assert f"Kept in 1 of 1 change. Caught 1 draft; last: {before[:8]}." in why.reason
    assert "resting" in why.reason
    assert hub.landed().json("verify", "--base", before)["ok"]


@pytest.mark.slow
def test_neither_an_ignored_lesson_nor_one_about_other_files_pays_for_a_broken_test(hub):
    elsewhere = taught(hub, "Rates are whole numbers.", paths=["shop/regions.py"])
    chat = at_work(hub, "sums")
    assert shows(chat.start(), elsewhere)
    call(hub.dev, "memory_query", query="Rates are whole numbers")
    chat.write("shop/calc.py", BAD)
    hub.dev.cli("task", "applied", "--ignored", hub.lessons["billing"])
    chat.commit()
    hub.merge(proposed(hub, "sums")[0])
    hub.sweep()
    memory = hub.landed().memory
    assert memory.stats().regressions == 1
    for lesson, standing in ((hub.lessons["billing"], "ignored"), (elsewhere, "unrelated")):
        why = memory.why(lesson)
        assert (why.standings, why.tasks, why.last_confirmed, why.history[1].change) == ({standing: 1}, 0, None, 0)


@pytest.mark.slow
def test_verify_refuses_a_standing_that_the_change_does_not_show(hub):
    lesson = taught(hub, "Money is never a float.", forbid=[r"float\("])
    hub.merge(hub.propose("billing", {"shop/calc.py": f"{GOOD}{FLOAT}\n"}))
    before = hub.tip
    hub.sweep()
    landed = hub.landed()
    assert landed.memory.why(lesson).standings == {"overruled": 1}
    assert landed.json("verify", "--base", before)["ok"]
    (path,) = (path for path, content in landed.records().items() if b'"standing": "overruled"' in content)
    assert json.loads(path.read_text())["format"] == 2
    path.write_text(path.read_text().replace('"overruled"', '"caught"'))
    assert "does not show that lesson" in landed.cli("verify", "--base", before, code=1).stdout


@pytest.mark.parametrize(("gate", "level", "code"), [(False, "warning", 0), (True, "error", 1)])
def test_findings_are_annotated_by_the_targets_lessons_and_settings(hub, gate, level, code):
    hub.dev.configure(gate=gate)
    lesson = taught(hub, "100% no floats.\n::stop-commands::x", forbid=[r"float\("])
    hub.dev.branch("prices")
    Memory.open(hub.dev.path).remove(lesson)
    hub.dev.configure(gate=not gate)
    hub.dev.commit({"shop/a,b.py": f"\n{FLOAT}\n{FLOAT}  # darwin-memo: allow a ratio\n"})
    pull, run = proposed(hub, "prices")
    job = Job(hub, run, {"pull_request": pull}, f"refs/pull/{pull['number']}/merge")
    job.check_out()
    annotation, closing = job.workspace.cli("github", "check", code=code, **job.variables).stdout.splitlines()
    assert annotation.startswith(
        f"::{level} file=shop/a%2Cb.py,line=2,title=darwin-memo lesson {lesson[:8]}::100%25 no"
    )
    assert closing == "darwin-memo: 1 finding."
    assert "a ratio" in hub.summary_file(run).read_text()


def test_the_summary_counts_the_lessons_that_a_change_adds(hub):
    hub.dev.commit({"NOTES.md": "Nothing yet."})
    summary = hub.summary(hub.push_main())
    assert "adds" not in summary and "disputes" not in summary
    hub.dev.memory.add("Refunds need the order id.")
    hub.dev.commit()
    assert "This change adds 1 lesson in" in hub.summary(hub.push_main())


@pytest.mark.slow
def test_the_summary_names_the_lessons_that_a_change_disputes(hub):
    lesson = taught(hub, "Refunds need the order id.")
    hub.dev.branch("refunds")
    hub.dev.memory.query("Refunds need the order id.")
    call(hub.dev, "memory_feedback", disputed=[lesson])
    hub.dev.commit({"NOTES.md": "Refunds."})
    assert f"This change disputes 1 lesson: `{lesson[:8]}`." in hub.summary(proposed(hub, "refunds")[1])


@pytest.mark.slow
def test_the_summary_names_the_version_that_the_agent_was_shown(hub):
    shown = taught(hub, "Refunds need the order id.")
    hub.dev.branch("refunds")
    hub.dev.memory.query("Refunds need the order id.")
    now = hub.dev.memory.add("Refunds need the invoice number.", replaces=shown).id
    hub.dev.commit({"NOTES.md": "Refunds."})
    summary = hub.summary(proposed(hub, "refunds")[1])
    assert f"| `{now[:8]}` |" in summary
    assert f"The agent was shown `{shown[:8]}`, which `{now[:8]}` has replaced since." in summary
