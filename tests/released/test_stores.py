"""A store that a release wrote, with every type of record, and what the release said of it."""

import json
import shutil
from pathlib import Path
from typing import get_args

import pytest
import yaml

from darwin_memo.ledger.records import Known
from tests.released import shop as shops
from tests.repo import Repo

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("[0-9]*"))
FORMAT_1 = HERE.parent / "store/format-1"


def plain(value):
    """Without the sentences, which may be reworded."""
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items() if name != "reason"}
    return [plain(each) for each in value] if isinstance(value, list) else value


def account(repo):
    export = repo.json("export")
    steps = {each["id"]: repo.json("why", each["id"])["history"] for each in export["lessons"]}
    line = "tick {tick}: {cause} by {record}, {change:+.6f} to {energy:.6f}, {status}"
    return {
        "stats": export["stats"],
        **{part: {each["id"]: plain(each) for each in export[part]} for part in ("lessons", "tickets")},
        "history": {lesson: [line.format(**step) for step in each] for lesson, each in steps.items()},
    }


def cut_to(released, now):
    """Leaves out the fields that were added since."""
    if isinstance(released, dict) and isinstance(now, dict):
        return {name: cut_to(each, now[name]) for name, each in released.items() if name in now}
    if isinstance(released, list) and isinstance(now, list) and len(released) == len(now):
        return list(map(cut_to, released, now))
    return now


def opened(store, path):
    repo = Repo.bare_project(path, shops.FILES | shops.RULES)
    shutil.copytree(store, repo.store)
    return repo


def written_records(store):
    records = (json.loads(path.read_bytes() or "{}") for path in store.rglob("*.json"))
    return {record["id"]: record for record in records if record}


NOT_YET_RELEASED = {"learning"}


def test_the_newest_stored_store_holds_every_type_of_record():
    types = {record["type"] for record in written_records(RELEASES[-1] / "store").values()}
    assert types == {kind.__name__.lower() for kind in get_args(Known)} - NOT_YET_RELEASED


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_store_opens_whole_and_goes_on_working(release, node, tmp_path):
    repo, said = opened(release / "store", tmp_path / "shop"), yaml.safe_load((release / "store.yaml").read_text())
    before, written = repo.records(), written_records(release / "store")

    assert cut_to(said, account(repo)) == said
    assert cut_to(written, {each["id"]: each for each in repo.json("export")["records"]}) == written
    assert (repo.cli("stats").stderr, repo.json("stats")["faults"]) == ("", {})
    node.down = True
    audit = repo.json("anchor", "verify", code=3)
    assert (audit["result"], audit["anchors"], audit["altered"], audit["dropped"]) == ("unreachable", 1, [], [])
    assert repo.records() == before

    served = repo.memory.query(shops.QUERY).lessons[0].id
    repo.json("anchor", "prove", served, "--out", "proof.json")
    assert repo.json("anchor", "check", "proof.json")["root"] == audit["root"]
    ticked = repo.memory.tick()
    assert (ticked.tick, ticked.followed) == (said["stats"]["ticks"] + 1, [])
    assert before.items() <= repo.records().items()


def test_a_second_store_of_format_1_opens_whole_and_goes_on_working(tmp_path):
    repo = opened(FORMAT_1 / "store", tmp_path / "shop")
    expected, before = json.loads((FORMAT_1 / "expected.json").read_text()), repo.records()
    assert cut_to(expected, repo.json("export")) == expected
    assert all(repo.memory.why(lesson["id"]).history for lesson in expected["lessons"])
    assert repo.memory.tick().tick == expected["stats"]["ticks"] + 1
    assert before.items() <= repo.records().items()


def test_the_notes_drafts_and_conversations_of_the_first_release_are_kept(tmp_path):
    release = HERE / "0.1.0"
    repo = opened(release / "store", tmp_path / "shop")
    shutil.copytree(release / "uncommitted", repo.store / "local")

    (draft,) = [each for each in repo.json("review")["lessons"] if each["draft"]]
    assert draft["text"] in shops.NOTES
    assert {note["text"] for note in repo.json("why", draft["id"])["notes"]} == set(shops.NOTES)
    (sitting,) = repo.memory.history.day(shops.DAY).sittings
    spoken = ["How do we deploy the shop?", "We deploy with the release script."]
    assert [each.text for each in repo.memory.history.show(sitting.conversation).messages] == spoken
    assert [each.text for each in repo.memory.history.search("release script")] == spoken[1:]
    assert repo.memory.approve(draft["id"]).status == "active"
