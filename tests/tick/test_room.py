import pytest

from tests.repo import BAD


def briefed(repo):
    return [lesson["id"] for lesson in repo.json("brief")["lessons"]]


def test_a_lesson_that_has_merely_run_out_stays_last_in_line_while_there_is_room(repo):
    assert repo.memory.tick(200).removed == []
    newer = repo.memory.add("Invoices are numbered without gaps.", paths=["shop.py"]).id
    why = repo.memory.why(repo.lesson)
    assert (why.status, why.energy, why.held_by) == ("active", 0, "room")
    assert "stays while the brief has room" in why.reason
    assert briefed(repo) == [newer, repo.lesson]


def test_only_as_many_go_as_the_newcomers_need_room_for(repo):
    old = [repo.memory.add(f"Report {n} is built by `make report{n}`. {'Mind that. ' * 9}").id for n in range(6)]
    repo.configure(recall={"brief_tokens": repo.json("brief")["tokens"]})
    assert repo.memory.tick(181).removed == []
    repo.memory.add(f"Exports are streamed. {'Mind that. ' * 9}")
    removed = repo.memory.tick().removed
    assert 1 <= len(removed) <= 2 and set(removed) <= {*old, repo.lesson}
    assert "the brief needed its room" in repo.memory.why(removed[0]).reason
    assert repo.json("brief")["left_out"] == 0


def test_an_approved_check_and_a_rule_need_no_room_but_an_agents_check_does(repo):
    repo.configure(recall={"brief_tokens": 50})
    repo.commit({"AGENTS.md": "# Rules\n\n- Always name migrations after the table that they change.\n"})
    repo.cli("import", "AGENTS.md")
    (rule,) = (lesson.id for lesson in repo.memory.list() if lesson.source == "AGENTS.md")
    approved = repo.memory.add("Money is Decimal.", forbid=[r"float\("]).id
    unapproved = repo.memory.add("Dates are aware.", forbid=[r"utcnow\("], origin="agent").id
    repo.commit()
    assert set(repo.memory.tick(400).removed) == {repo.lesson, unapproved}
    assert [repo.memory.why(lesson).held_by for lesson in (rule, approved)] == ["file", "check"]
    repo.write({"shop.py": "rate = float(text)\n"})
    assert [finding.lesson for finding in repo.memory.check().findings] == [approved]


@pytest.mark.parametrize("kind", ["state", "event"])
def test_what_holds_only_for_now_goes_although_there_is_room_and_its_check_is_kept(repo, kind):
    lesson = repo.memory.add("The old API is frozen.", kind=kind, forbid=["old_api"]).id
    repo.commit()
    repo.commit({"notes.py": "x = 1\n"})
    assert repo.memory.tick(14).removed == [lesson]


def test_a_refuted_lesson_goes_at_zero_unless_a_person_has_confirmed_it_since(repo):
    confirmed = repo.memory.add("Invoices are numbered without gaps.").id
    for lesson in (repo.lesson, confirmed):
        repo.memory.refute(lesson)
    repo.memory.confirm(confirmed)
    assert repo.memory.tick(400).removed == [repo.lesson]
    assert "refuted it once" in repo.memory.why(repo.lesson).reason
    assert repo.energy(confirmed) == 0


@pytest.mark.slow
def test_a_lesson_that_is_blamed_to_zero_goes_although_there_is_room(repo):
    for number in range(2):
        repo.branch(f"attempt{number}", "main")
        repo.task({"shop/calc.py": f"{BAD}# Attempt {number}.\n"})
        repo.git("switch", "-q", "main")
        repo.git("checkout", f"attempt{number}", "--", ".darwin-memo")
        repo.commit()
    assert repo.memory.tick().removed == [repo.lesson]
