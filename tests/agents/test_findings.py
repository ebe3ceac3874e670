"""A stop is blocked only for a finding in the conversation's own changes."""

import pytest

from tests.agents.chat import Chat, shows, taught


@pytest.fixture
def lesson(repo):
    return taught(repo, "Money is Decimal, never float.", paths=["shop/**"], forbid=[r"\bfloat\("])


def test_a_finding_is_told_after_the_edit_and_once_at_the_stop_even_if_committed(repo, lesson):
    chat = Chat(repo)
    chat.start()
    assert "forbids this line of shop/calc.py: x = float(1)" in chat.append("shop/calc.py", "x = float(1)")
    assert not chat.append("shop/calc.py", "y = 1")
    chat.commit()
    assert not chat.stop(permission_mode="plan")
    assert "shop/calc.py:7" in chat.stop()
    assert not chat.stop()


def test_a_finding_that_was_mended_blocks_nothing(repo, lesson):
    chat = Chat(repo)
    chat.write("shop/new.py", "x = float(1)\n")
    chat.write("shop/new.py", "x = 1\n")
    assert not chat.stop()


def test_a_persons_unfinished_lines_are_not_the_agents_even_in_a_file_that_it_edits(repo, lesson):
    repo.write({"shop/mine.py": "trial = float(q)\n"})
    chat = Chat(repo)
    chat.start()
    repo.write({"shop/meanwhile.py": "trial = float(q)\n"})
    assert not chat.run("echo 'x = 1' >> shop/mine.py") + chat.append("shop/mine.py", "y = 1") + chat.stop()
    assert shows(chat.run("echo 'z = float(2)' >> shop/mine.py"), lesson)
    blocked = chat.stop()
    assert "shop/mine.py:4" in blocked and "mine.py:1" not in blocked and "meanwhile" not in blocked


def test_a_finding_that_had_no_room_comes_with_the_next_hook(repo, lesson):
    other = taught(repo, "Never round by hand, " + "not even once, " * 9, forbid=[r"round\("])
    repo.configure(recall={"tokens": 50})
    chat = Chat(repo)
    chat.start()
    first, second = chat.write("shop/new.py", "x = float(1)\ny = round(x)\n"), chat.read("pyproject.toml")
    assert [shows(first, lesson), shows(first, other), shows(second, other)] == [True, False, True]
