"""What a pull request without a ticket is told of its findings."""

import json

import pytest
import yaml

from darwin_memo.ledger.records import Ruling, Tick
from darwin_memo.store.folder import Store
from tests.ci.runners import Job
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


def test_the_workflow_checks_every_pull_request():
    template = (ROOT / "profiles/github/evaluate.yml").read_text()
    plan = yaml.safe_load(template.partition("\n  evaluate:")[0].replace("{{", "").replace("}}", ""))["jobs"]["plan"]
    (step,) = (step for step in plan["steps"] if "github check" in step.get("run", ""))
    assert step["if"] == "github.event_name == 'pull_request'"
