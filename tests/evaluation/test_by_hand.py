"""Which tickets and commits make up a task that a person evaluates."""

import pytest

from darwin_memo import MemoError
from tests.repo import ADD, BAD, GOOD, QUERY, TESTS


@pytest.mark.slow
@pytest.mark.parametrize("how", ["rebase", "merge"])
def test_a_fix_is_paid_once_when_its_branch_catches_up_and_queries_again(project, how):
    repo = project({"shop/calc.py": BAD})
    repo.branch("work")
    repo.task({"shop/calc.py": GOOD})
    repo.commit()
    repo.switch("main")
    repo.commit({"shop/other.py": ""})
    repo.switch("work")
    repo.memory.query(QUERY)
    repo.commit()
    repo.git(how, "main")
    assert repo.memory.evaluate().fixed == [ADD]
    assert repo.energy() == pytest.approx(1.457, abs=1e-3)


@pytest.mark.slow
def test_a_fix_is_paid_once_across_tickets_of_successive_commits(project):
    repo = project({"shop/calc.py": BAD})
    first = repo.memory.query(QUERY).ticket
    repo.commit({"shop/other.py": ""})
    second = repo.memory.query(QUERY).ticket
    repo.commit({"shop/calc.py": GOOD})
    for ticket in (first, second):
        repo.memory.evaluate(ticket=ticket)
    assert repo.energy() == pytest.approx(1.457, abs=1e-3)


def test_a_committed_ticket_without_its_work_is_refused(repo):
    repo.memory.query(QUERY)
    repo.commit()
    repo.write({"shop/calc.py": BAD})
    with pytest.raises(MemoError, match="not committed yet"):
        repo.memory.evaluate()


def test_tasks_that_were_merged_apart_are_evaluated_apart(repo):
    tickets = {}
    for name, files in (("harmless", {"shop/other.py": ""}), ("harmful", {"shop/calc.py": BAD})):
        repo.branch(name, "main")
        tickets[name] = repo.memory.query(QUERY).ticket
        repo.commit(files)
    repo.switch("main")
    for name in tickets:
        repo.git("merge", "--no-ff", "-m", "Merge", name)
    with pytest.raises(
        MemoError, match=f"--ticket {tickets['harmless'][:8]} --head {repo.git('rev-parse', 'harmless')[:8]}"
    ):
        repo.memory.evaluate()
    assert repo.memory.evaluate(ticket=tickets["harmless"], head="harmless").broke == []


def test_a_named_ticket_is_evaluated_after_a_fast_forward(repo):
    repo.branch("work")
    ticket = repo.memory.query(QUERY).ticket
    repo.commit({"shop/calc.py": BAD})
    repo.git("branch", "-f", "main")
    assert repo.memory.evaluate(ticket=ticket).broke == [ADD]


def test_a_base_behind_the_merge_base_is_warned_of(repo):
    repo.commit({"shop/other.py": ""})
    repo.branch("work")
    assert "will be the base" in repo.cli("task", "bind", "--base", "HEAD~").stderr


@pytest.mark.slow
def test_a_library_named_testing_is_code_and_a_later_test_folder_is_named(project):
    repo = project(
        {
            "shop/testing/__init__.py": "from shop.calc import add\n",
            "shop/testing/test_utils.py": "",
            "tests/test_library.py": "from shop.testing import add\ndef test_it():\n    assert add(1, 1) == 2\n",
        }
    )
    repo.commit({"integration_tests/test_more.py": TESTS})
    result = repo.task({"shop/testing/__init__.py": "add = max\n"})
    assert result.broke == ["tests/test_library.py::test_it"]
    assert "evaluation.paths" in result.left_out["integration_tests"]
