import pytest

from darwin_memo import MemoError
from darwin_memo.store.folder import Store
from darwin_memo.web.board import board
from tests.repo import BAD, GOOD, QUERY


def work(repo):
    """A ticket with a consultation and feedback, in one commit with its change."""
    repo.memory.add("Invoices are numbered without gaps.")
    repo.commit()
    repo.branch("work")
    ticket = repo.memory.query(QUERY).ticket
    repo.git("add", "-A")  # A ticket that git has seen is not rewritten.
    repo.memory.query("invoices numbered without gaps")
    repo.memory.applied(repo.lesson)
    repo.commit({"shop/calc.py": BAD})
    return ticket


@pytest.mark.parametrize("how", ["--ff-only", "--no-ff", "--squash"])
@pytest.mark.parametrize("message", ["kept", "lost"])
def test_a_revert_takes_its_ticket_along_and_so_does_each_revert_of_that(repo, how, message):
    work(repo)
    repo.switch("main")
    repo.git("merge", "--no-edit", how, "work")
    landed = repo.commit() if how == "--squash" else repo.git("rev-parse", "HEAD")
    repo.commit({"shop/calc.py": f"{BAD}\n\nLATER = 1\n"})
    for gone in (3, 0, 3):
        before = repo.git("rev-parse", "HEAD")
        repo.git("revert", "--no-edit", "-m", "1", landed)
        if message == "lost":
            repo.git("commit", "--amend", "-m", "Undo it (#7)")
        assert repo.json("verify", "--base", before)["reverted"] == gone
        landed = repo.git("rev-parse", "HEAD")


def test_a_revert_whose_conflict_was_resolved_by_hand_passes(repo):
    work(repo)
    before = repo.commit({"shop/calc.py": BAD.replace("a - b", "b - a")})
    repo.git("revert", "--no-edit", "HEAD~", check=False)
    repo.write({"shop/calc.py": GOOD.replace("a + b", "b + a")})
    repo.git("commit", "-a", "--no-edit")
    assert repo.json("verify", "--base", before)["reverted"] == 3


@pytest.mark.parametrize("message", ["Tidy", "This reverts commit {}."])
def test_deleting_a_ticket_and_keeping_its_work_fails(repo, message):
    work(repo)
    before = repo.git("rev-parse", "HEAD")
    repo.git("rm", "-rq", ".darwin-memo/events")
    repo.commit({"README": "Other work."}, message.format(before))
    assert len(repo.json("verify", "--base", before, code=1)["problems"]) == 3


@pytest.mark.slow
def test_a_revert_may_not_take_what_moved_energy(repo):
    work(repo)
    repo.memory.evaluate()
    repo.memory.tick()
    repo.memory.pin(repo.lesson)
    repo.memory.forget(repo.memory.add("Coupons expire at midnight UTC.").id)
    repo.git("add", "-A")
    repo.git("commit", "--amend", "--no-edit")
    repo.git("revert", "--no-edit", "HEAD")
    found = repo.json("verify", "--base", "HEAD~", code=1)
    assert (len(found["problems"]), found["reverted"]) == (4, 3)


@pytest.mark.slow
def test_a_settled_ticket_may_be_reverted_and_still_counts_once(repo):
    ticket = work(repo)
    change = repo.git("rev-parse", "HEAD")
    result = repo.memory.evaluate()
    before, energy = repo.commit(), repo.energy()
    repo.git("revert", "--no-edit", change)
    assert repo.json("verify", "--base", before)["ok"]
    for command in (("why", repo.lesson), ("list",), ("task", "list", "--all"), ("report",), ("export",)):
        repo.cli(*command)
    store = Store.at(repo.path)
    with store.transaction() as tx:
        assert [task.tickets for task in board(store, tx, drafts=False).tasks] == [(ticket,)]
    with pytest.raises(MemoError, match="already settled"):
        repo.memory.settle(result.report)
    assert (repo.git("status", "--porcelain"), repo.energy()) == ("", energy)
    repo.git("revert", "--no-edit", "HEAD")
    with pytest.raises(MemoError, match="already settled"):
        repo.memory.evaluate(ticket=ticket)
    assert repo.memory.tick()
