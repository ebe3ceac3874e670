import json

import pytest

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
