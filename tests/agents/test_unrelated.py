"""What an agent says of a lesson, and what that does to the lesson's next tasks."""

import pytest

from tests.agents.chat import Chat, shows
from tests.agents.test_reminder import call

TEXT = "Coupons expire at midnight UTC, so compare their dates in UTC."
OTHER_WORK, ITS_WORK = "Rename the helper that doubles", "Coupons expire too early at midnight"


@pytest.fixture
def lesson(repo):
    added = repo.memory.add(TEXT, paths=["shop/calc.py"], origin="agent").id
    repo.commit()
    repo.branch("work")
    return added


def settle(repo, lesson, words, changed="shop/calc.py", **said):
    answer = repo.memory.query(words, paths=["shop/calc.py"])
    assert lesson in [each.id for each in answer.lessons]
    if said:
        repo.memory.applied(*said.pop("applied", ()), ticket=answer.ticket, **said)
    file = repo.path / changed
    repo.commit({changed: f"{file.read_text() if file.exists() else ''}# More.\n"})
    standing = repo.memory.evaluate().standings[lesson]
    repo.commit()
    return standing


def comes(repo, lesson, words, name):
    """By the hooks, and by a query."""
    chat = Chat(repo, name)
    hooked = shows(chat.prompt(words) + chat.read("shop/calc.py"), lesson)
    chat.hook("SessionEnd")
    found = repo.memory.search(words, paths=["shop/calc.py"])
    return hooked, any(each.id == lesson and each.relevance >= 1 for each in found)


def test_it_must_then_fit_the_task_until_it_has_been_of_use(repo, lesson):
    assert settle(repo, lesson, OTHER_WORK, unrelated=[lesson]) == "unrelated"
    assert comes(repo, lesson, OTHER_WORK, "second") == (False, False)
    assert comes(repo, lesson, ITS_WORK, "third") == (True, True)
    assert settle(repo, lesson, ITS_WORK, applied=[lesson]) == "applied"
    assert comes(repo, lesson, OTHER_WORK, "fourth") == (True, True)


def test_a_person_can_take_that_back(repo, lesson):
    settle(repo, lesson, OTHER_WORK, unrelated=[lesson])
    repo.memory.confirm(lesson)
    assert comes(repo, lesson, OTHER_WORK, "second") == (True, True)


def test_a_change_that_only_missed_its_file_does_nothing(repo, lesson):
    assert settle(repo, lesson, OTHER_WORK, changed="NOTES.md") == "unrelated"
    assert comes(repo, lesson, OTHER_WORK, "second") == (True, True)


def test_it_fits_less_by_its_words_too(repo, lesson):
    before = repo.memory.search(ITS_WORK)[0].relevance
    settle(repo, lesson, OTHER_WORK, unrelated=[lesson])
    assert repo.memory.search(ITS_WORK)[0].relevance == pytest.approx(before / 1.5, abs=0.001)


@pytest.mark.parametrize(
    ("change", "disputed"), [({"text": "Coupons expire at noon."}, False), ({"when": "Always"}, True)]
)
def test_a_dispute_of_old_words_does_not_fall_on_their_correction(repo, lesson, change, disputed):
    version = repo.memory.edit(lesson, **change).id
    assert ("replaces=" if disputed else "replaced already") in call(repo, "memory_feedback", disputed=[lesson])
    assert repo.memory.why(version).disputed == disputed


@pytest.mark.parametrize(
    ("origin", "decision", "comes"),
    [("agent", None, False), ("agent", "pin", True), ("agent", "confirm", True), ("user", None, True)],
)
def test_a_disputed_lesson_is_held_back_unless_a_person_stands_behind_it(repo, origin, decision, comes):
    lesson = repo.memory.add(TEXT, paths=["shop/calc.py"], origin=origin).id
    if decision:
        repo.cli(decision, lesson)
    repo.commit()
    assert shows(Chat(repo, "before").read("shop/calc.py"), lesson)
    call(repo, "memory_feedback", disputed=[lesson])
    assert shows(Chat(repo, "after").read("shop/calc.py"), lesson) == comes
    Chat(repo, "asking").prompt(OTHER_WORK)
    assert (lesson[:8] in call(repo, "memory_query", query=TEXT)) == comes
    assert "An agent disputed it." in repo.memory.query(TEXT).text()
    repo.cli("confirm", lesson)
    assert shows(Chat(repo, "confirmed").read("shop/calc.py"), lesson)


def test_a_disputed_rule_from_a_file_still_comes_with_a_caution(repo):
    repo.commit({"GEMINI.md": "- Never call `round_half_even` on a total.\n"})
    repo.memory.import_files()
    (rule,) = (each.id for each in repo.memory.list() if each.source)
    call(repo, "memory_feedback", disputed=[rule])
    told = Chat(repo).append("shop/calc.py", "total = round_half_even(1)")
    assert shows(told, rule) and "An agent disputed it." in told


def test_a_lesson_that_is_held_back_takes_no_others_place_at_an_error_or_a_prompt(repo):
    error = "KeyError for VAT_REGION means that the regions fixture was not loaded"
    wrong = repo.memory.add(f"{error}, or so.", on_error=["VAT_REGION"], origin="agent").id
    right = repo.memory.add("Load the regions fixture, or VAT_REGION gives a KeyError.").id
    repo.configure(recall={"limit": 1})
    repo.commit()
    assert shows(Chat(repo, "before").prompt(error), wrong)
    call(repo, "memory_feedback", disputed=[wrong])
    assert shows(Chat(repo, "prompt").prompt(error), right)
    assert shows(Chat(repo, "error").run("python -c 'exit(\"KeyError: VAT_REGION in the regions fixture\")'"), right)


def test_a_dispute_goes_into_the_agents_commit(repo, lesson):
    chat = Chat(repo)
    chat.append("shop/calc.py", "RATE = 1")
    call(repo, "memory_feedback", disputed=[lesson])
    chat.run("git commit -qam Rate")
    assert not repo.git("status", "--porcelain")
