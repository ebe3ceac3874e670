"""A teammate's fix or regression is never this task's."""

import pytest

from darwin_memo import MemoError
from tests.repo import ADD, BAD, GOOD, QUERY, Repo


@pytest.mark.slow
@pytest.mark.parametrize("catch_up", [("rebase", "main"), ("merge", "--no-edit", "main")], ids=["rebase", "merge"])
@pytest.mark.parametrize(("before", "after"), [(BAD, GOOD), (GOOD, BAD)], ids=["fix", "regression"])
def test_the_base_moves_past_a_teammates_change(project, catch_up, before, after):
    repo = project({"shop/calc.py": before})
    repo.branch("work")
    repo.commit({"early.txt": ""})
    repo.memory.query(QUERY)
    repo.commit({"README.md": "Mine"})
    repo.switch("main")
    teammate = repo.commit({"shop/calc.py": after})
    repo.switch("work")
    repo.git(*catch_up)
    result = repo.memory.evaluate()
    assert (result.base, result.moved, result.fixed, result.broke) == (teammate, True, [], [])
    assert "base moved" in result.reason


@pytest.mark.slow
def test_a_branchs_tickets_are_one_task_from_the_earliest_commit_without_inherited_ones(project):
    repo = project({"shop/calc.py": BAD})
    inherited = repo.memory.query(QUERY).ticket
    base = repo.commit({"README.md": "Earlier work"})
    repo.branch("work")
    with pytest.raises(MemoError, match="came from the default branch"):
        repo.memory.evaluate()
    first = repo.memory.query(QUERY, task="first").ticket
    repo.commit({"shop/calc.py": GOOD})
    second = repo.memory.query(QUERY, task="second").ticket
    repo.commit()
    result = repo.memory.evaluate()
    assert (result.tickets, result.base, result.fixed) == ([first, second], base, [ADD])
    assert [change.share for change in result.lessons] == [1]
    assert [ticket.id for ticket in repo.memory.tickets()] == [inherited]


@pytest.mark.slow
def test_a_test_committed_on_the_branch_before_the_query_is_part_of_the_evaluation(project):
    repo = project()
    repo.branch("work")
    repo.commit({"tests/test_new.py": "from shop import calc\ndef test_new():\n    assert calc.NEW\n"})
    assert repo.task({"shop/calc.py": GOOD + "NEW = 1\n"}).fixed == ["tests/test_new.py::test_new"]


@pytest.mark.slow
def test_a_person_can_bind_an_earlier_base(project):
    repo = project({"shop/calc.py": BAD})
    repo.commit({"shop/calc.py": GOOD})
    repo.memory.query(QUERY)
    with pytest.raises(MemoError, match="no file under test"):
        repo.memory.bind(paths=["test"])
    repo.memory.bind(base="HEAD~")
    assert repo.memory.evaluate().fixed == [ADD]


@pytest.mark.slow
def test_the_loop_works_before_the_store_is_committed(tmp_path):
    from darwin_memo import Memory
    from tests.repo import LESSON

    repo = Repo.bare_project(tmp_path / "new")
    Memory.init(repo.path).add(LESSON)
    assert repo.task({"shop/calc.py": BAD}).broke == [ADD]


def with_teammate(repo):
    """Pushes to a new remote, on which a teammate then breaks a test."""
    remote = repo.path.parent / "remote"
    repo.git("clone", "-q", "--bare", ".", remote)
    repo.git("remote", "add", "origin", remote)
    repo.git("clone", "-q", remote, remote.with_name("teammate"))
    teammate = Repo(remote.with_name("teammate"))
    teammate.write({"shop/calc.py": BAD})
    teammate.git("commit", "-qam", "Theirs", GIT_AUTHOR_EMAIL="sam@example.invalid")
    teammate.git("push", "-q")
    return teammate.git("rev-parse", "HEAD")


@pytest.mark.parametrize("how", ["--rebase", "--no-rebase"])
def test_on_the_default_branch_what_was_pulled_is_not_the_tasks(repo, how):
    theirs = with_teammate(repo)
    repo.memory.query(QUERY)
    repo.commit({"README.md": "Mine"})
    repo.git("pull", "-q", "--no-edit", how, "origin", "main")
    result = repo.memory.evaluate()
    assert (result.result, result.base, result.broke, repo.energy()) == ("settled", theirs, [], 1)


def test_what_was_pulled_on_top_of_the_work_must_be_left_out_by_hand(repo):
    repo.memory.query(QUERY)
    mine = repo.commit({"README.md": "Mine"})
    with_teammate(repo)
    repo.git("pull", "-q", "origin", "main")
    with pytest.raises(MemoError, match="--head"):
        repo.memory.evaluate()
    assert repo.memory.evaluate(head=mine).broke == []
