"""A teammate runs a newer release, and this one meets what it wrote."""

import json

import pytest

from darwin_memo import MemoError
from tests.repo import BAD, LESSON, QUERY, Repo

EXTRA = {"audience": ["backend"], "weights": {"review": 0.5}}


def rewrite(repo, lesson, **fields):
    path = repo.store / f"lessons/{lesson}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def saved(repo, lesson):
    return json.loads((repo.store / f"lessons/{lesson}.json").read_text())


def event(repo, **fields):
    record = {"type": "endorsement", "format": 1, "id": "e" * 16, "seq": 50, "at": "2026-01-01T00:00:00Z"} | fields
    repo.write({f".darwin-memo/events/2026-01/{record['id']}.json": json.dumps(record)})
    return record


@pytest.mark.parametrize("format", [2, 3])
def test_every_way_to_a_new_version_keeps_unknown_fields_and_their_format(repo, format):
    rewrite(repo, repo.lesson, **EXTRA, format=format)
    edited = repo.memory.edit(repo.lesson, "Round money half to even.").id
    replaced = repo.memory.add("Round money half up.", replaces=edited).id
    for version in (edited, replaced):
        assert saved(repo, version).items() >= (EXTRA | {"format": format}).items()
        assert "unknown" not in saved(repo, version)
    assert [record["lesson"] for record in repo.json("export")["records"] if record["type"] == "replacement"] == [
        repo.lesson,
        edited,
    ]


def test_a_duplicate_is_merged_only_into_a_lesson_that_has_its_unknown_fields(repo):
    copy = saved(repo, repo.lesson) | {"id": "c" * 16, "seq": 9, "at": "2099-01-01T00:00:00Z"} | EXTRA
    repo.write({f".darwin-memo/lessons/{copy['id']}.json": json.dumps(copy)})
    assert repo.memory.tick().merged == []
    rewrite(repo, repo.lesson, **EXTRA)
    assert [(each.lesson, each.into) for each in repo.memory.tick().merged] == [(copy["id"], repo.lesson)]


def test_an_approved_refinement_has_the_unknown_fields_of_both(repo):
    fuller = repo.memory.add(LESSON.replace("billing code.", "billing code and in the invoice totals.")).id
    rewrite(repo, repo.lesson, audience=["backend"])
    rewrite(repo, fuller, weights={"review": 0.5})
    (proposal,) = repo.memory.tick().proposed
    assert saved(repo, repo.memory.approve(proposal).id).items() >= EXTRA.items()


def test_an_export_keeps_unknown_fields_and_types_through_an_import(repo, tmp_path):
    rewrite(repo, repo.lesson, **EXTRA)
    record = event(repo, by="a colleague")
    repo.cli("export", "--out", tmp_path / "export.json")
    assert record in json.loads((tmp_path / "export.json").read_text())["records"]
    other = Repo.create(tmp_path / "other", lesson=None)
    other.memory.import_files(tmp_path / "export.json")
    assert saved(other, other.memory.list()[0].id).items() >= EXTRA.items()


def test_an_import_cannot_set_a_known_field_or_store_a_secret_as_an_unknown_one(repo, tmp_path):
    def imported(unknown):
        lesson = {"text": "Pin the clock.", "status": "active", "energy": 1, "unknown": unknown}
        (tmp_path / "export.json").write_text(json.dumps({"type": "darwin-memo export", "lessons": [lesson]}))
        repo.memory.import_files(tmp_path / "export.json")

    with pytest.raises(MemoError, match="holds a secret"):
        imported({"key": "ghp_" + "aB3dE6gH9" * 4})
    imported({"replaces": repo.lesson, "text": "Other."})
    assert [each.text for each in repo.memory.list()] == [LESSON, "Pin the clock."]


def test_an_unknown_type_is_newer_and_not_damage(repo):
    before = repo.memory.stats().hash
    doomed = repo.memory.add("Today's deploy failed.", kind="event").id
    repo.commit()
    repo.branch("work")
    event(repo)
    assert "A newer release wrote 1 record" in repo.cli("verify").stderr
    stats = repo.memory.stats()
    assert (stats.faults, stats.records) == ({}, 3) and stats.hash != before
    assert repo.memory.tick(3).removed == [doomed]
    assert saved(repo, repo.memory.add("Later.").id)["seq"] > 50
    (finding,) = (each for each in repo.memory.doctor().findings if each.check == "store")
    assert finding.level == "advice" and "newer release" in finding.message


def test_a_newer_format_is_served_around_but_nothing_is_decided_for_the_team(repo):
    policy = repo.memory.add("Deploy on weekdays only.").id
    rewrite(repo, policy, format=3, kind="policy")
    answer = repo.cli("query", QUERY)
    assert LESSON in answer.stdout and f"lessons/{policy}.json" in answer.stderr and "Skipped" not in answer.stderr
    repo.commit({"shop/calc.py": BAD})
    before = repo.records()
    for command in (["tick"], ["task", "evaluate"]):
        assert "has format 3" in repo.cli(*command, code=1).stderr
    assert repo.records() == before
    assert repo.memory.forget(policy).forgotten == [policy]
    assert repo.memory.tick().ticks == 1


def test_the_same_record_in_a_known_format_is_damage(repo):
    rewrite(repo, repo.lesson, kind="policy", **EXTRA)
    assert "policy" in repo.memory.stats().faults[f"lessons/{repo.lesson}.json"]


def test_verify_does_not_pass_a_settlement_that_it_cannot_read(repo):
    repo.branch("work")
    event(repo, type="settlement", format=3, by="ci")
    assert "cannot be checked" in repo.cli("verify", code=1).stdout


def test_a_newer_file_that_cannot_even_be_placed_is_refused(repo):
    repo.write({f".darwin-memo/lessons/{'b' * 16}.json": '{"format": 3, "type": "hologram"}'})
    with pytest.raises(MemoError, match=r"format 3.*Upgrade"):
        repo.memory.list()


def test_an_unknown_setting_only_warns(repo):
    repo.configure(economy={"stak": 1, "lifetimes": {"policy": 9}}, telemetry={"on": False}, recall={"limit": 1})
    (repo.path / ".git/darwin-memo.yaml").write_text("colour: blue\n")
    done = repo.cli("query", QUERY)
    assert LESSON in done.stdout
    for said in ("economy.stak. Did you mean stake?", "economy.lifetimes.policy", "telemetry", "colour"):
        assert done.stderr.count(f"no setting {said}") == 1
    assert repo.json("export")["config"]["recall"]["limit"] == 1
    assert [each.level for each in repo.memory.doctor().findings if each.check == "config"] == ["advice"] * 3 + ["ok"]
    repo.cli("personal", "capture", "true")
    assert (repo.path / ".git/darwin-memo.yaml").read_text() == "capture: true\ncolour: blue\n"
