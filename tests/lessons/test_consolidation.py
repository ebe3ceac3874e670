import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from darwin_memo import MemoError
from darwin_memo.lessons.relation import Claim, relate
from tests.repo import Repo

PAIRS = [json.loads(line) for line in (Path(__file__).parent / "pairs.jsonl").read_text().splitlines()]
RETRY = "Don't retry a request after a 401."
COPIES = [
    "Do not retry a request after a 401.",
    "After a 401, never retry the request.",
    "Note: never retry a request after a 401",
]


def test_no_labelled_pair_is_falsely_merged():
    merged = [pair for pair in PAIRS if relate(Claim(pair["a"]), Claim(pair["b"])) == "duplicate"]
    assert {pair["label"] for pair in merged} == {"duplicate"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Always retry on 401.", "Never retry on 401."),
        ("Enable the cache in tests.", "Disable the cache in tests."),
        ("Run the migration before the deploy.", "Run the deploy before the migration."),
        ("Set the timeout to 30 s.", "Set the timeout to 3.0 s."),
        ("Set the timeout to 30 s.", "Set the timeout to 30 ms."),
        ("Call get_user first.", "Call get_users first."),
        ("Pass `-r` to the script.", "Pass `-R` to the script."),
    ],
)
def test_near_misses_both_stay(repo, one, other):
    ids = [repo.memory.add(text).id for text in (one, other)]
    assert repo.memory.tick().merged == []
    assert {repo.memory.why(each).status for each in set(ids)} == {"active"}
    assert len(set(ids)) == 2


def test_the_same_words_for_other_paths_both_stay(repo):
    for path in ("shop/**", "tests/**"):
        repo.memory.add(RETRY, paths=[path])
    assert repo.memory.tick().merged == []
    assert sorted(each.paths for each in repo.memory.list() if each.text == RETRY) == [("shop/**",), ("tests/**",)]


def test_copies_merge_without_pooling_energy_and_restore_is_for_good(repo):
    keeper, *copies = (repo.memory.add(text).id for text in (RETRY, *COPIES))
    before = repo.records()
    plan = repo.cli("tick", "--dry-run").stdout
    assert (plan.count("the two say the same"), repo.records()) == (3, before)

    assert {(each.lesson, each.into) for each in repo.memory.tick().merged} == {(each, keeper) for each in copies}
    assert repo.energy(keeper) < 1
    assert [each.id for each in repo.memory.search(COPIES[1])] == [keeper]
    assert all(each[:8] in repo.cli("why", keeper).stdout for each in copies)

    repo.memory.restore(copies[0])
    assert repo.memory.tick(3).merged == []
    assert repo.memory.why(copies[0]).status == "active"


def test_a_contradiction_is_listed_and_flagged_until_both_are_confirmed(repo):
    one, other = (repo.memory.add(f"{word} retry the upload on 401.").id for word in ("Always", "Never"))
    assert sorted(*repo.json("tick")["conflicts"]) == sorted((one, other))
    served = repo.cli("query", "retry the upload on 401").stdout
    assert served.count("seems to contradict") == 2
    assert {each.id for each in repo.memory.review()} == {one, other}
    repo.memory.confirm(one)
    assert repo.memory.tick().conflicts
    repo.memory.confirm(other)
    assert (repo.memory.tick().conflicts, repo.memory.review()) == ([], [])


@pytest.mark.parametrize("verdict", ["approve", "reject"])
def test_a_refinement_is_proposed_as_a_version_once(repo, verdict):
    texts = "Run the migrations before the deploy.", "Run the migrations before the deploy, and take a backup first."
    older, newer = (repo.memory.add(text).id for text in texts)
    repo.memory.refute(older)
    (proposal,) = repo.memory.tick().proposed
    balance = repo.energy(older)
    assert {each.id for each in repo.memory.search("migrations")} == {older, newer}

    getattr(repo.memory, verdict)(proposal)
    left = {each.id for each in repo.memory.search("migrations")}
    assert left == ({proposal} if verdict == "approve" else {older, newer})
    assert repo.energy(proposal if verdict == "approve" else older) == balance
    assert repo.memory.tick(2).proposed == []


def test_an_edited_proposal_still_waits_and_still_replaces_the_older_lesson(repo):
    older = repo.memory.add("Run the migrations before the deploy.").id
    repo.memory.add("Run the migrations before the deploy, and take a backup first.")
    (proposal,) = repo.memory.tick().proposed
    edited = repo.memory.edit(proposal, "Take a backup, then run the migrations, then deploy.")
    assert (edited.status, repo.memory.why(older).status) == ("held", "active")
    repo.memory.approve(edited.id)
    assert repo.memory.why(older).status == "superseded"


def test_a_plan_that_fails_its_check_writes_nothing(repo, monkeypatch):
    for text in (RETRY, COPIES[0]):
        repo.memory.add(text)
    before = repo.records()
    monkeypatch.setattr("darwin_memo.search.words.LessonIndex.leads_to", lambda *_: None)
    with pytest.raises(MemoError, match="Nothing was written"):
        repo.memory.tick()
    assert repo.records() == before


WORDINGS = [RETRY, *COPIES, "Retry a request after a 401.", "Do not retry a request after a 401, and log it."]
LESSONS = st.tuples(
    st.sampled_from(WORDINGS),
    st.sampled_from(["fact", "event", "decision", "preference"]),
    st.sampled_from([None, None, "pin", "refute", "confirm"]),
)


@pytest.mark.slow
def test_no_tick_creates_energy_or_makes_a_merged_lesson_unfindable(tmp_path):
    empty, merges = Repo.create(tmp_path / "empty", lesson=None), []

    @settings(max_examples=40)
    @given(st.lists(st.lists(LESSONS, max_size=4), min_size=1, max_size=4))
    def check(days):
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        memory = Repo(shutil.copytree(empty.path, tmp_path / "copy")).memory
        for day in days:
            for text, kind, action in day:
                if (added := memory.add(text, kind=kind)).status == "active" and action:
                    getattr(memory, action)(added.id)
            before = {each.id: each for each in memory.list(all=True)}
            ticked = memory.tick()
            for each in memory.list(all=True):
                assert each.energy <= (before[each.id].energy if each.id in before else 0)
                assert each.status == "active" or not each.pinned
            for merge in ticked.merged:
                merges.append(merge)
                assert merge.into in {each.id for each in memory.search(before[merge.lesson].text, 20)}

    check()
    assert len(merges) > 10
