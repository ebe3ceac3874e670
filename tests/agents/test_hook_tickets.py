"""Work that goes through hooks alone gets its ticket."""

import pytest

from tests.agents.chat import Chat
from tests.repo import QUERY


@pytest.fixture
def chat(repo):
    repo.branch("work")
    return Chat(repo)


def test_a_chat_that_edits_nothing_leaves_the_tree_clean(repo, chat):
    assert chat.prompt(QUERY)
    chat.read("shop/calc.py")
    chat.run("python -m pytest -q")
    assert not chat.stop()
    assert repo.git("status", "--porcelain") == ""


def test_the_first_edit_opens_the_ticket_and_a_task_adds_at_most_two_files(repo, chat):
    later = [repo.memory.add(f"Advice {n}.", on_code=[f"mark{n}"]).id for n in range(3)]
    base = repo.commit()
    chat.prompt(QUERY)
    for number in range(3):
        chat.append("shop/calc.py", f"mark{number} = 1")
        assert "memory_feedback" in chat.stop()
        repo.memory.applied(later[number])
    assert len(chat.commit()) == 2
    (ticket,) = repo.memory.tickets()
    assert (ticket.base, set(ticket.lessons), set(ticket.applied)) == (base, {repo.lesson, *later}, set(later))
    assert repo.git("status", "--porcelain") == ""


def test_a_committed_ticket_is_never_rewritten(repo, chat):
    later = repo.memory.add("Advice.", on_code=["mark"]).id
    repo.commit()
    chat.prompt(QUERY)
    chat.append("shop/calc.py", "first = 1")
    chat.commit()
    before = repo.records()
    chat.append("shop/calc.py", "mark = 1")
    assert before.items() < repo.records().items()
    assert repo.memory.tickets()[0].lessons == (repo.lesson, later)


def test_an_edit_through_the_shell_gets_its_ticket_at_the_commit(repo, chat):
    chat.prompt(QUERY)
    chat.run("echo 'x = 1' >> shop/calc.py")
    assert len(chat.commit()) == 1


def test_what_was_served_survives_a_rebase(repo, chat):
    repo.commit({"shop/early.py": ""})
    chat.prompt(QUERY)
    repo.switch("main")
    moved = repo.commit({"shop/other.py": ""})
    repo.switch("work")
    repo.git("rebase", "main")
    chat.append("shop/calc.py", "x = 1")
    (ticket,) = repo.memory.tickets()
    assert (ticket.lessons, ticket.base) == ((repo.lesson,), moved)


def test_lessons_follow_their_chat_to_a_branch_that_it_makes(repo):
    chat = Chat(repo)
    chat.prompt(QUERY)
    chat.run("git switch -qc fresh")
    chat.append("shop/calc.py", "x = 1")
    assert [(each.task, each.lessons) for each in repo.memory.tickets()] == [("fresh", (repo.lesson,))]


def test_one_chats_lessons_do_not_land_on_another_branchs_ticket(repo, chat):
    other = repo.memory.add("Coupons expire at midnight UTC.").id
    repo.commit()
    chat.prompt(QUERY)
    repo.branch("coupons")
    second = Chat(repo, "two")
    second.prompt("When do coupons expire?")
    second.append("shop/calc.py", "x = 1")
    second.commit()
    repo.memory.query("coupons expire")
    assert [each.lessons for each in repo.memory.tickets()] == [(other,)]


def test_the_stop_asks_once_and_a_setting_turns_the_questions_off(repo, chat):
    chat.prompt(QUERY)
    chat.append("shop/calc.py", "x = 1")
    assert repo.lesson[:8] in chat.stop()
    assert not chat.stop()
    repo.configure(recall={"questions": False})
    quiet = Chat(repo, "two")
    assert quiet.prompt(QUERY)
    quiet.append("shop/calc.py", "y = 1")
    assert not quiet.stop()
