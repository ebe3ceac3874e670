"""Standings, as a settlement reads them from real commits."""

import pytest

from tests.agents.chat import Chat, shows
from tests.repo import BAD, GOOD, LESSON, QUERY

FLOAT = "price = float(1)\n"


@pytest.fixture
def repo(project):
    return project()


def started(repo, text, name="work", **fields):
    lesson = repo.memory.add(text, **fields).id
    repo.commit()
    repo.branch(name)
    return lesson


def fate(result, lesson):
    (each,) = (each for each in result.lessons if each.id == lesson)
    assert result.standings[lesson] == each.standing
    return each.standing, each.share, each.rest > 0


@pytest.mark.slow
def test_ranking_first_earns_rest_and_so_does_the_agents_word(repo):
    assert fate(repo.task({"shop/a.py": ""}), repo.lesson) == ("served", 1, True)
    repo.memory.query(QUERY)
    repo.memory.applied(repo.lesson)
    assert fate(repo.task({"shop/b.py": ""}), repo.lesson) == ("applied", 1, True)


def test_a_lesson_about_untouched_files_gets_no_share_and_review_lists_it_in_the_end(repo):
    lesson = started(repo, "Webhooks are signed.", paths=["api/**"])
    for number, code in enumerate((GOOD + "a = 1\n", GOOD + "b = 1\n", BAD)):
        assert repo.memory.review() == []
        repo.branch(f"task{number}")
        assert fate(repo.task({"shop/calc.py": code}, "Webhooks are signed"), lesson) == ("unrelated", 0, False)
    assert repo.energy(lesson) == 1
    assert "unrelated to 3 of its last 3 tasks. Narrow" in repo.cli("review").stdout


@pytest.mark.slow
def test_an_ignored_lesson_is_not_blamed_for_the_test_that_broke(repo):
    repo.memory.query(QUERY)
    repo.cli("task", "applied", "--ignored", repo.lesson)
    result = repo.task({"shop/calc.py": BAD})
    assert result.broke
    assert fate(result, repo.lesson) == ("ignored", 0, False)
    assert repo.energy() == 1


@pytest.mark.slow
def test_a_finding_beside_broken_tests_is_ignored_not_overruled(repo):
    lesson = started(repo, "No floats.", forbid=["float"])
    assert fate(repo.task({"shop/calc.py": BAD + FLOAT}), lesson) == ("ignored", 0, False)


@pytest.mark.slow
def test_a_finding_in_an_earlier_attempt_is_caught_and_that_attempt_is_not_held_against_it(repo):
    lesson = started(repo, "No floats.", forbid=["float"])
    repo.task({"shop/calc.py": BAD + FLOAT}, settle=False)
    result = repo.task({"shop/calc.py": f"{GOOD}price = 1\n"})
    assert result.broke
    assert fate(result, lesson) == ("caught", 1, True)
    assert repo.energy(lesson) == 1 > repo.energy()
    said = "Caught once. Last: work, shop/calc.py:7."
    assert said in repo.cli("why", lesson).stdout
    assert said in repo.cli("report").stdout


@pytest.mark.slow
def test_a_change_can_neither_remove_its_check_nor_bring_its_own(repo):
    lesson = started(repo, "No floats.", forbid=["float"])
    repo.memory.remove(lesson)
    own = repo.memory.add("No halves.", forbid=["half"]).id
    chat = Chat(repo)
    assert "forbids" in chat.append("shop/calc.py", "half = 1")
    result = repo.task({"shop/calc.py": GOOD + FLOAT})
    assert result.standings[lesson] == "overruled"
    assert result.standings[own] == "served"  # A hook brought it, but its check has caught nothing.


@pytest.mark.slow
def test_a_forbid_that_is_overruled_in_four_accepted_tasks_running_is_no_longer_served(repo):
    lesson = started(repo, "No floats.", forbid=["float"])
    for number in range(4):
        assert repo.memory.why(lesson).status == "active"
        assert ("Narrow its pattern" in repo.cli("review").stdout) == (number > 1)
        excuse = "  # darwin-memo: allow a ratio" * (number % 2)
        before, result = repo.energy(lesson), repo.task({f"shop/part{number}.py": f"float(1){excuse}\n"})
        (shown,) = (each for each in result.lessons if each.id == lesson)
        assert (shown.standing, shown.change) == ("overruled", pytest.approx(repo.energy(lesson) - before))
        repo.commit()
        repo.git("branch", "-f", "main")
    assert "4 accepted changes running overruled it" in repo.memory.why(lesson).reason
    assert not shows(Chat(repo).append("shop/calc.py", FLOAT), lesson)


@pytest.mark.slow
def test_what_if_under_the_same_settings_changes_nothing(repo):
    started(repo, "No floats.", forbid=["float"])
    repo.task({"shop/calc.py": GOOD + FLOAT}, LESSON)
    repo.memory.tick(3)
    assert repo.json("report", "--what-if", repo.store / "config.yaml")["lessons"] == []
