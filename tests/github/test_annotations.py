"""What a pull request without a ticket is told of its findings."""

import json

import pytest
import yaml

from darwin_memo.ledger.records import Acceptance, Ruling, Tick
from darwin_memo.store.folder import Store
from tests.github.runners import Job
from tests.repo import GOOD, ROOT, SHOP

CLEAN = f"{GOOD}price = 1\n"


@pytest.fixture
def hub(new_hub):
    hub = new_hub.found(SHOP, install_from="./vendor/memo.whl")
    hub.dev.configure(gate=True)
    hub.news = hub.dev.memory.add("Announce each change.", needs=["news/*"], paths=["shop/**"]).id
    hub.dev.commit()
    hub.push_main()
    return hub


def annotated(hub, files, code, message="Work"):
    hub.dev.branch("work")
    hub.dev.commit(files, message)
    hub.dev.git("push", "-q", "origin", "work")
    pull = hub.api.add_pull("work", "main")
    run = hub.update(pull)
    job = Job(hub, run, {"pull_request": pull}, f"refs/pull/{pull['number']}/merge")
    job.check_out()
    result = json.loads(job.workspace.cli("github", "check", "--json", code=code, **job.variables).stdout)
    return result["commands"], hub.summary_file(run).read_text()


def test_an_open_obligation_is_annotated_without_a_line(hub):
    (annotation,), summary = annotated(hub, {"shop/calc.py": CLEAN}, code=1)
    assert annotation.startswith("::error file=shop/calc.py,title=")
    for words in ("needs a change to news/*", f"darwin-memo: allow {hub.news[:8]} REASON"):
        assert words in annotation
        assert words in summary


def test_a_commit_message_excuses_it(hub):
    commands, summary = annotated(hub, {"shop/calc.py": CLEAN}, 0, f"darwin-memo: allow {hub.news[:8]} a | typo")
    assert commands == []
    assert "Excused: ` a ¦ typo `" in summary


def overrule(repo, lesson):
    """A tick that finds the check overruled too often."""
    change = Acceptance(
        key="0" * 16,
        commit=repo.git("rev-parse", "HEAD"),
        day="2026-01-01",
        pull_request=7,
        overruled={lesson: "shop/a.py"},
    )
    with Store.above(repo.path).transaction() as tx:
        rates = {"cap": tx.config.economy.cap, "upkeep": {}}
        rulings = (Ruling(lesson=lesson, reminds=True),)
        tx.append(Tick(**tx.stamp(), number=1, day="2026-01-01", **rates, accepted=(change,), rulings=rulings))


def test_a_check_that_only_reminds_fails_no_gate_and_shows_its_record(hub):
    overrule(hub.dev, hub.news)
    hub.dev.commit()
    hub.push_main()
    (annotation,), summary = annotated(hub, {"shop/calc.py": CLEAN}, code=0)
    assert annotation.startswith("::notice ")
    record = "Kept in 0 of 1 change. Overruled once; last: #7."
    assert record in summary
    said = hub.dev.cli("check").stdout
    assert "only a reminder" in said
    assert record in said


def test_a_change_cannot_make_its_own_check_a_reminder(hub):
    overrule(hub.dev, hub.news)
    (annotation,), _ = annotated(hub, {"shop/calc.py": CLEAN}, code=1)
    assert annotation.startswith("::error ")


def test_the_workflow_checks_every_pull_request():
    template = (ROOT / "profiles/github/evaluate.yml").read_text()
    plan = yaml.safe_load(template.partition("\n  evaluate:")[0].replace("{{", "").replace("}}", ""))["jobs"]["plan"]
    (step,) = (step for step in plan["steps"] if "github check" in step.get("run", ""))
    assert step["if"] == "github.event_name == 'pull_request'"
