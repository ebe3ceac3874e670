import pytest

from tests.agents.test_hooks import hook
from tests.repo import LESSON, QUERY

CASE = '<testsuite><testcase name="a">{}</testcase></testsuite>'


def settle(repo, ticket, broke):
    repo.commit({"base.xml": CASE.format(""), "head.xml": CASE.format("<failure/>" * broke), "work": ticket})
    return repo.memory.settle_ci(ticket, repo.path / "base.xml", repo.path / "head.xml")


def test_a_held_out_ticket_gets_only_pinned_lessons_and_moves_no_other(repo):
    pinned = repo.memory.pin(repo.memory.add("Billing money is rounded once, at the end.").id).id
    repo.configure(holdout={"share": 1})
    answer = repo.memory.query(QUERY)
    assert ([each.id for each in answer.lessons], answer.holdout) == ([pinned], True)
    before = repo.records()
    assert LESSON not in repo.cli("query", QUERY, "--explain").stdout
    assert (repo.records(), repo.memory.tickets()[0].withheld) == (before, (repo.lesson,))
    assert [each.id for each in settle(repo, answer.ticket, True).lessons] == [pinned]
    assert (repo.energy(), repo.memory.why(repo.lesson).last_seen) == (1, None)


def test_the_draw_is_seeded_and_near_its_share(repo):
    def draw(seed):
        repo.configure(holdout={"share": 0.3, "seed": seed})
        arms = [repo.memory.query(QUERY, task=f"task {n}").holdout for n in range(30)]
        repo.git("clean", "-fdq", ".darwin-memo/events")
        return arms

    first = draw(1)
    assert first == draw(1) != draw(2)
    assert 3 <= sum(first) <= 15


def test_a_prompt_hook_withholds_too_and_the_task_stays_in_its_arm(repo):
    repo.configure(holdout={"share": 1})
    assert not hook(repo, "UserPromptSubmit", prompt=QUERY)
    repo.configure(holdout={"share": 1e-9})
    assert repo.memory.query(QUERY).holdout


def test_the_report_compares_the_arms(repo):
    assert repo.memory.report().studies == []
    for share, broke in ((1, True), (1, False), (1e-9, False)):
        repo.configure(holdout={"share": share})
        settle(repo, repo.memory.query(QUERY).ticket, broke)
    (study,) = repo.json("report")["studies"]
    arms = [(each["arm"], each["success"]["value"], each["cost_per_resolved"]) for each in study["comparison"]["arms"]]
    assert (arms, study["comparison"]["verdict"]) == ([("none", 0.5, None), ("memory", 1, None)], "inconclusive")
    without, with_memory = study["comparison"]["arms"]
    assert without["served"] < with_memory["served"]


def test_a_replay_of_the_same_policy_changes_nothing_and_another_is_labelled(repo, tmp_path):
    repo.configure(economy={"lifetimes": {"state": 12}}, recall={"brief_tokens": 50})
    state = repo.memory.add("Staging is frozen.", kind="state").id
    for broke in (False, True, False):
        settle(repo, repo.memory.query(QUERY).ticket, broke)
        repo.memory.tick(6)
    before = repo.records()
    assert repo.memory.what_if(repo.store / "config.yaml").lessons == []
    (tmp_path / "same.yaml").write_text("economy: {stake: 0.6}")
    assert repo.memory.what_if(tmp_path / "same.yaml").lessons == []
    (tmp_path / "other.yaml").write_text("economy: {rest: 0, lifetimes: {fact: 5, state: 36}}")
    found = repo.memory.what_if(tmp_path / "other.yaml")
    assert {each.id: (each.replayed_status, each.replayed_energy) for each in found.lessons} == {
        repo.lesson: ("removed", 0),
        state: ("active", pytest.approx(0.5)),
    }
    assert found.missed == 2
    assert repo.cli("report", "--what-if", tmp_path / "other.yaml").stdout.startswith("A replay, not a measurement")
    assert repo.records() == before
