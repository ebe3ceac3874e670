"""A decision has the effect that it announces."""

import pytest

from tests.repo import LESSON, QUERY, Repo

RETRY, COPY = "Don't retry a request after a 401.", "After a 401, never retry the request."
ALWAYS, NEVER = (f"{word} retry the upload on 401." for word in ("Always", "Never"))


def flags(repo, lesson):
    return [(flag.kind, flag.other) for flag in repo.memory.why(lesson).flags]


@pytest.mark.parametrize("resting", [False, True])
def test_a_merges_survivor_lasts_exactly_as_long_as_the_better_one_would_have(repo, resting):
    memory = repo.memory
    older = memory.add(RETRY, kind="state").id
    if resting:
        memory.confirm(older)
    memory.tick(11)
    left = memory.confirm(memory.add(COPY, kind="state").id).ticks_left
    energy = repo.energy(older)
    assert [each.into for each in memory.tick().merged] == [older]
    assert memory.why(older).ticks_left == left - 1
    assert repo.energy(older) <= energy
    assert "to last as long" in memory.why(older).history[-1].reason
    assert memory.tick(left - 2).removed == []
    assert memory.tick().removed == [older]


def test_an_approved_refinement_lasts_as_long_as_the_lesson_that_it_absorbs(repo):
    memory = repo.memory
    memory.add("Run the migrations before the deploy.", kind="state")
    memory.tick(11)
    newer = memory.confirm(memory.add("Run the migrations before the deploy, and take a backup first.").id).id
    (proposal,) = memory.tick().proposed
    left = memory.why(newer).ticks_left
    assert memory.approve(proposal).ticks_left == left


@pytest.mark.parametrize("kind", ["fact", "preference"])
def test_a_lesson_that_is_confirmed_at_zero_stays_and_is_no_longer_flagged(repo, kind):
    memory = repo.memory
    lesson = memory.add(RETRY, kind=kind).id
    memory.confirm(lesson)
    memory.refute(lesson)
    assert memory.refute(lesson).energy == 0
    assert memory.confirm(lesson).energy == 1
    assert (memory.tick(3).removed, memory.review()) == ([], [])


@pytest.mark.parametrize("change", [{"kind": "decision"}, {"paths": ["shop/**"]}, {"on_error": ["401"]}])
def test_an_edit_that_leaves_the_text_keeps_its_origin_and_its_warning(repo, change):
    held = repo.memory.add(RETRY, origin="external")
    edited = repo.memory.edit(held.id, **change)
    assert (edited.origin, edited.status, edited.reason) == ("external", "held", held.reason)
    reworded = repo.memory.edit(edited.id, COPY)
    assert (reworded.origin, reworded.status) == ("user", "held")
    assert "external origin" in repo.memory.reject(reworded.id).reason


def test_a_persons_edit_of_an_agents_pinned_lesson_takes_effect_at_once(repo):
    lesson = repo.memory.pin(repo.memory.add(RETRY, origin="agent").id).id
    edited = repo.memory.edit(lesson, kind="decision")
    assert (edited.origin, edited.status, edited.pinned) == ("agent", "active", True)


def test_an_edit_approves_only_a_forbid_that_the_person_wrote(repo):
    lesson = repo.memory.add(RETRY, origin="agent", forbid=["retry"]).id
    lesson = repo.memory.edit(lesson, kind="decision").id
    assert flags(repo, lesson) == [("unapproved", None)]
    lesson = repo.memory.edit(lesson, forbid=[r"retry\("]).id
    assert flags(repo, lesson) == flags(repo, repo.memory.edit(lesson, paths=["shop/**"]).id) == []


def test_a_contradiction_stays_flagged_until_an_edit_ends_it(repo):
    memory = repo.memory
    one, other = memory.add(ALWAYS, paths=["shop/**"]).id, memory.add(NEVER).id
    memory.tick()
    for change in ({"kind": "decision"}, {"text": "Do not retry the upload on 401."}):
        other = memory.edit(other, **change).id
        assert (flags(repo, one), flags(repo, other)) == ([("contradicts", other)], [("contradicts", one)])
    other = memory.edit(other, paths=["tests/**"]).id
    assert flags(repo, one) == flags(repo, other) == []


def test_a_missing_file_stays_flagged_while_the_lesson_cites_it(repo):
    lesson = repo.memory.add("Keep shop/calc.py free of floats.").id
    repo.commit()
    repo.commit({"shop/calc.py": None})
    repo.memory.tick()
    lesson = repo.memory.edit(lesson, kind="decision").id
    assert flags(repo, lesson) == [("stale", None)]
    assert flags(repo, repo.memory.edit(lesson, "Keep the shop free of floats.").id) == []


def test_a_wording_that_was_edited_away_can_be_added_again(repo):
    edited = repo.memory.edit(repo.lesson, "Invoices have no gaps.").id
    again = repo.memory.add(LESSON)
    assert (again.duplicate, again.status, again.text) == (False, "active", LESSON)
    assert {each.id for each in repo.memory.list()} == {edited, again.id}
    assert repo.memory.add(LESSON).id == again.id


def test_an_earlier_wording_can_replace_the_later_and_waits_if_an_agent_brings_it(tmp_path):
    memory = Repo.create(tmp_path / "shop", lesson=None).memory
    edited = memory.edit(memory.add(RETRY).id, "Invoices have no gaps.").id
    held = memory.add(RETRY, origin="agent")
    assert "edited since" in held.reason
    memory.forget(held.id, only=True)
    assert memory.add(RETRY, replaces=edited).text == RETRY
    assert [each.text for each in memory.list()] == [RETRY]


def test_restoring_a_rejected_replacement_replaces(repo):
    memory = repo.memory
    memory.pin(repo.lesson)
    version = memory.reject(memory.add("Round money down in billing.", origin="agent", replaces=repo.lesson).id)
    assert version.would_replace == repo.lesson
    assert f"with the pin, of {repo.lesson[:8]} (superseded): {LESSON}" in repo.cli("restore", version.id).stdout
    assert [(each.id, each.pinned) for each in memory.query(QUERY).lessons] == [(version.id, True)]


def merged_with_ticks(repo, decide, ticks, records):
    """The decision is made on a branch, after some other `records`, which put it later in the order."""
    repo.commit()
    repo.branch("work")
    for number in range(records):
        repo.memory.add(f"Invoice {number} is a sample.")
    decide()
    repo.commit()
    repo.switch("main")
    removed = repo.memory.tick(ticks).removed
    repo.commit()
    repo.git("merge", "-m", "Merge", "work")
    return removed


@pytest.mark.parametrize("records", [0, 6])
def test_a_confirm_outlives_another_branchs_removing_tick_in_either_order(repo, records):
    lesson = repo.memory.add(RETRY, kind="state").id
    repo.memory.tick(11)
    energy = repo.energy(lesson)
    assert merged_with_ticks(repo, lambda: repo.memory.confirm(lesson), 3, records) == [lesson]
    assert lesson not in repo.memory.tick(10).removed
    why = repo.memory.why(lesson)
    assert why.status == "active" and 0 < why.energy <= energy
    repo.cli("verify")


def test_a_confirm_does_not_overrule_another_branchs_person_and_says_so(repo):
    lesson = repo.memory.add(RETRY, kind="state").id
    repo.commit()
    repo.branch("work")
    repo.memory.add(ALWAYS)
    repo.memory.confirm(lesson)
    repo.commit()
    repo.switch("main")
    repo.memory.remove(lesson)
    repo.commit()
    repo.git("merge", "-m", "Merge", "work")
    why = repo.memory.why(lesson)
    assert (why.status, "had not seen it removed" in why.history[-1].reason) == ("removed", True)


@pytest.mark.parametrize("first", ["confirm", "pin"])
def test_a_refuted_lesson_that_stays_says_that_it_was_refuted(repo, first):
    repo.cli(first, repo.lesson)
    assert "A person refuted it once." in repo.cli("refute", repo.lesson).stdout


def test_removing_an_imported_rule_says_that_its_file_still_has_it(repo):
    repo.commit({"AGENTS.md": f"- {RETRY}\n"})
    repo.cli("import")
    (rule,) = (each.id for each in repo.memory.list() if each.text == RETRY)
    assert "does not take it out of AGENTS.md" in repo.cli("remove", rule).stdout
    assert "take it out" not in repo.cli("remove", repo.lesson).stdout


def test_forget_names_a_pinned_version_that_would_go_too(repo):
    newer = repo.memory.pin(repo.memory.edit(repo.lesson, RETRY).id).id
    assert f"{newer[:8]} (active, pinned" in repo.cli("forget", repo.lesson, code=1).stderr


def test_forget_does_not_call_a_reworded_version_a_copy(repo):
    rejected = repo.memory.reject(repo.memory.add(RETRY, origin="external", paths=["docs/**"]).id).id
    copy = repo.memory.add(RETRY, paths=["shop/**"]).id
    repo.memory.edit(copy, "Invoices have no gaps.")
    assert [each["id"] for each in repo.json("forget", rejected, "--only", "--yes")["derived"]] == [copy]


def test_a_replacement_that_is_too_old_to_undo_is_taken_back_by_an_edit(repo):
    newer = repo.memory.approve(repo.memory.add(RETRY, origin="external", replaces=repo.lesson).id).id
    repo.memory.tick()
    assert f"darwin-memo edit {newer[:8]}" in repo.cli("undo", newer, code=1).stderr
