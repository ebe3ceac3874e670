"""A lesson that an agent gave a pattern waits for that pattern."""

import pytest

from tests.agents.chat import Chat, shows
from tests.agents.test_reminder import call
from tests.agents.test_unrelated import ITS_WORK, TEXT


def test_a_lesson_that_it_gave_a_code_pattern_waits_for_that_unless_the_prompt_names_it(repo):
    lesson = repo.memory.add(f"{TEXT} Use `utc_today`.", on_code=[r"\.expires\b"], origin="agent").id
    chat = Chat(repo)
    assert not shows(chat.prompt(ITS_WORK), lesson)
    assert shows(chat.append("shop/calc.py", "late = coupon.expires < now"), lesson)
    for name in ("utc_today", "coupon.expires"):
        assert shows(Chat(repo, name).prompt(f"{ITS_WORK}, see {name}"), lesson)


@pytest.mark.parametrize("cue", ["on_command", "on_error"])
def test_a_lesson_that_it_gave_a_command_or_an_error_waits_for_that_unless_the_prompt_fits_well(repo, cue):
    text = "Run ruff format only on src: it also reformats the code blocks in the docs."
    repo.configure(recall={"floor": 2})
    lesson = repo.memory.add(text, origin="agent", **{cue: ["ruff format"]}).id
    loosely = "Fix the format of blocks in the docs"
    assert [each.id for each in repo.memory.query(loosely).lessons] == [lesson]
    chat = Chat(repo)
    assert not shows(chat.prompt(loosely), lesson)
    assert shows(chat.run("python -c 'exit(\"ruff format\")'"), lesson)
    assert shows(Chat(repo, "two").prompt("Run ruff format on src and on the code blocks in the docs"), lesson)


@pytest.mark.parametrize("on_code", [None, [r"\.expires\b"]])
def test_with_a_code_pattern_of_its_own_a_lesson_comes_for_no_name_loose_query_or_loose_error(repo, on_code):
    lesson = repo.memory.add(f"{TEXT} Use `utc_today`.", on_code=on_code, origin="agent").id
    repo.commit()
    assert shows(Chat(repo, "name").append("shop/calc.py", "day = utc_today()"), lesson) == (not on_code)
    words = "ValueError: coupons expire"
    (hit,) = repo.memory.query(words).lessons
    repo.configure(recall={"floor": hit.relevance / 1.8})
    assert shows(Chat(repo, "error").run(f"python -c 'exit(\"{words}\")'"), lesson) == (not on_code)
    Chat(repo, "query").prompt("Tidy the imports in the shop")
    assert (TEXT in call(repo, "memory_query", query=words)) == (not on_code)
    assert lesson[:8] in call(repo, "memory_query", query=TEXT)
