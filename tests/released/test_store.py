"""A store that a release wrote, with every type of record, and what the release said of it."""

import json
import shutil

import pytest

from tests.released import shop as shops
from tests.released.facts import HERE, RECORDING, RELEASES, record, recorded
from tests.released.terminal import answer, run
from tests.repo import Repo

RECORD_TYPES = """lesson ticket consultation rebinding feedback abandonment abstention settlement tick decision
    replacement forgetting leaves anchor""".split()


def plain(value):
    """Without the sentences, which may be reworded."""
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items() if name != "reason"}
    return [plain(each) for each in value] if isinstance(value, list) else value


def account(folder):
    export = answer(folder, "export")
    steps = {each["id"]: answer(folder, "why", each["id"])["history"] for each in export["lessons"]}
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
    repo = Repo.bare_project(path, shops.FILES)
    shutil.copytree(store, repo.store)
    return repo


def keep_what_is_never_committed(repo, folder):
    for note in shops.NOTES:
        repo.memory.history.note(note)
    repo.memory.tick()
    repo.memory.history.ingest(shops.transcript(repo))
    for name in ("notes", "drafts"):
        shutil.copytree(repo.store / "local" / name, folder / name)
    shutil.copy(repo.store / "local/history.sqlite", folder)


def test_a_store_that_is_written_today_holds_every_type_of_record(shop, node, tmp_path):
    ticket = shop.memory.query(shops.QUERY, task="mend the rate").ticket
    shop.commit({"shop/rate.txt": "good\n"})
    shop.memory.evaluate(ticket=ticket)
    answer(shop.path, "anchor")
    shop.memory.query(shops.QUERY, task="still open")
    assert {each["type"] for each in answer(shop.path, "export")["records"]} >= set(RECORD_TYPES)
    if RECORDING:
        kept = shutil.copytree(shop.store, HERE / RECORDING / "store", ignore=shutil.ignore_patterns("local", ".git*"))
        record("store", account(opened(kept, tmp_path / "copy").path))
        keep_what_is_never_committed(Repo.create(tmp_path / "writer"), HERE / RECORDING / "uncommitted")


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_store_opens_whole_and_goes_on_working(release, node, tmp_path):
    repo, said = opened(release / "store", tmp_path / "shop"), recorded(release, "store")
    before = repo.records()
    written = {(each := json.loads(content))["id"]: each for content in before.values() if content}
    assert {each["type"] for each in written.values()} >= set(RECORD_TYPES)
    assert (said["stats"]["forgotten"], said["stats"]["faults"]) == (1, {})

    assert cut_to(said, account(repo.path)) == said
    assert cut_to(written, {each["id"]: each for each in answer(repo.path, "export")["records"]}) == written
    assert (run(repo.path, "stats")[2], answer(repo.path, "stats")["faults"]) == ("", {})
    node.down = True
    audit = answer(repo.path, "anchor", "verify", code=3)
    assert (audit["result"], audit["anchors"], audit["altered"], audit["dropped"]) == ("unreachable", 1, [], [])
    assert repo.records() == before

    served = repo.memory.query(shops.QUERY).lessons[0].id
    answer(repo.path, "anchor", "prove", served, "--out", "proof.json")
    assert answer(repo.path, "anchor", "check", "proof.json")["root"] == audit["root"]
    assert repo.memory.tick().tick == said["stats"]["ticks"] + 1
    assert before.items() <= repo.records().items()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_the_notes_drafts_and_conversations_of_a_release_are_kept(release, tmp_path):
    repo = opened(release / "store", tmp_path / "shop")
    shutil.copytree(release / "uncommitted", repo.store / "local")

    (draft,) = [each for each in answer(repo.path, "review")["lessons"] if each["draft"]]
    assert draft["text"] in shops.NOTES
    assert {note["text"] for note in answer(repo.path, "why", draft["id"])["notes"]} == set(shops.NOTES)
    (sitting,) = repo.memory.history.day(shops.DAY).sittings
    spoken = ["How do we deploy the shop?", "We deploy with the release script."]
    assert [each.text for each in repo.memory.history.show(sitting.conversation).messages] == spoken
    assert [each.text for each in repo.memory.history.search("release script")] == spoken[1:]
    assert repo.memory.approve(draft["id"]).status == "active"
