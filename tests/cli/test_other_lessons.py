"""What a command says of the lessons that it did not show in full."""

from tests.repo import LESSON, QUERY


def test_search_says_that_it_left_out_removed_lessons(repo):
    assert "Left out" not in repo.cli("search", QUERY).stdout
    repo.memory.remove(repo.lesson)
    assert "Left out 1 removed lesson" in repo.cli("search", QUERY).stdout
    assert [repo.json("search", QUERY, "--status", each)["left_out"] for each in ("active", "all")] == [1, 0]


def test_review_and_why_give_the_words_and_pin_of_the_lesson_that_would_be_replaced(repo):
    repo.memory.pin(repo.lesson)
    version = repo.memory.add("Round money down.", origin="agent", replaces=repo.lesson).id
    for command in (["review"], ["why", version]):
        assert f"{repo.lesson[:8]} (pinned): {LESSON}" in repo.cli(*command).stdout
