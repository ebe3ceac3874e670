"""A finding that `check` showed counts as caught, for the change in which it was mended and for no other."""

import pytest

from darwin_memo.checks.accepted import AcceptedChange, Span
from darwin_memo.checks.backtest import Replayed
from darwin_memo.checks.catches import early_catches, note_files
from darwin_memo.cues.changes import between
from darwin_memo.store.folder import Store
from tests.agents.chat import Chat
from tests.repo import GOOD, Repo

FLOAT, CLEAN = f"{GOOD}price = float(1)\n", f"{GOOD}price = 1\n"


@pytest.fixture
def money(repo):
    lesson = repo.memory.add("Money is never a float.", forbid=[r"\bfloat\("], paths=["shop/**"]).id
    repo.commit()
    return lesson


def caught(repo, commit="main"):
    store = Store.above(repo.path)
    span = Span(*repo.git("rev-parse", f"{commit}^", commit).split())
    with store.transaction() as tx:
        return early_catches(store, tx, Replayed(AcceptedChange(span, 0, "Work"), between(store, *span), {}))


def find_and_mend(repo):
    repo.write({"shop/calc.py": FLOAT})
    repo.cli("check", code=1)
    repo.commit({"shop/calc.py": CLEAN})


def squash(repo, branch="work"):
    repo.switch("main")
    repo.git("merge", "--squash", branch)
    repo.git("commit", "-q", "--no-verify", "-m", "Squashed")
    repo.git("branch", "-D", branch)


def elsewhere(repo):
    """A clone, which has no notes."""
    repo.git("clone", "-q", repo.path, repo.path.parent / "clone")
    return Repo(repo.path.parent / "clone")


def test_it_counts_without_a_hook_for_its_own_change_alone(repo, money):
    repo.branch("work")
    find_and_mend(repo)
    repo.switch("main")
    other = repo.commit({"shop/calc.py": f"import os\n{GOOD}"})
    squash(repo)
    own = repo.git("rev-parse", "HEAD")
    repo.commit({"shop/calc.py": f"{CLEAN}price = 1\n"})
    assert [caught(repo, commit) for commit in (other, own, "main", own)] == [set(), {money}, set(), {money}]


@pytest.mark.parametrize("moves", [False, True])
def test_work_that_began_on_the_default_branch_counts_there_or_on_its_new_branch(repo, money, moves):
    earlier = repo.commit({"shop/calc.py": CLEAN})
    repo.commit({"shop/calc.py": GOOD})
    repo.write({"shop/calc.py": FLOAT})
    repo.cli("check", code=1)
    if moves:
        repo.branch("work")
    repo.commit({"shop/calc.py": CLEAN})
    if moves:
        squash(repo)
    assert (caught(repo, earlier), caught(repo)) == (set(), {money})


@pytest.mark.parametrize("has_hook", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_finding_of_abandoned_work_counts_for_no_other(repo, money, has_hook):
    if has_hook:
        repo.cli("hook", "install")
    repo.branch("abandoned")
    repo.write({"shop/calc.py": FLOAT})
    repo.cli("check", code=1)
    repo.git("checkout", ".")
    repo.branch("work", "main")
    repo.commit({"shop/calc.py": CLEAN})
    squash(repo)
    assert caught(repo) == set()


def test_it_outlasts_its_work_tree_if_check_saw_the_mended_work(repo, money):
    side = Repo(repo.path.parent / "side")
    repo.git("worktree", "add", "-q", "-b", "work", side.path)
    find_and_mend(side)
    side.cli("check")
    repo.git("worktree", "remove", "--force", side.path)
    squash(repo)
    assert caught(repo) == {money}


def test_a_met_obligation_counts_but_an_unapproved_or_excused_finding_does_not(repo, money):
    news = repo.memory.add("Announce each change.", needs=["news/*"], paths=["shop/**"]).id
    repo.memory.add("Never name a price.", forbid=["price"], origin="agent")
    repo.commit()
    repo.branch("work")
    repo.commit({"shop/calc.py": f"{GOOD}price = float(1)  # darwin-memo: allow a ratio\n"})
    repo.cli("check", code=1)
    repo.commit({"news/new.md": "Prices.\n"})
    squash(repo)
    assert caught(repo) == {news}


@pytest.mark.slow
@pytest.mark.parametrize("has_ticket", [False, True])
def test_the_git_hook_takes_it_to_other_clones_on_the_works_one_ticket(repo, money, has_ticket):
    repo.cli("hook", "install")
    repo.branch("work")
    if has_ticket:
        Chat(repo).write("shop/tax.py", "rate = 1\n")
        repo.memory.query("billing money rounding")
        repo.commit()
    find_and_mend(repo)
    records = repo.records()
    repo.commit({"shop/calc.py": f"{CLEAN}tax = 2\n"})
    assert repo.records() == records
    assert len(repo.memory.tickets()) == 1
    squash(repo)
    assert caught(elsewhere(repo)) == caught(repo) == {money}


def test_a_settlement_counts_it_without_a_hook(repo, money):
    repo.branch("work")
    find_and_mend(repo)
    result = repo.memory.evaluate()
    assert [(lesson.id, lesson.standing) for lesson in result.lessons] == [(money, "caught")]


def test_a_clean_check_notes_nothing(repo, money):
    repo.write({"shop/calc.py": CLEAN})
    repo.cli("check")
    assert list(note_files(Store.above(repo.path))) == []


def test_the_tick_counts_it_once_and_check_then_tells_of_it(repo, money):
    repo.cli("tick")
    repo.commit()
    repo.branch("work")
    find_and_mend(repo)
    squash(repo)
    repo.cli("tick", "--dry-run")
    repo.cli("tick", "--count", 1)
    repo.commit({"shop/calc.py": f"{CLEAN}tax = 2\n"})
    repo.cli("tick", "--count", 1)
    repo.write({"shop/calc.py": FLOAT})
    assert "Kept in 2 of 2 changes. Caught 1 draft;" in repo.cli("check", code=1).stdout


@pytest.mark.parametrize("has_hook", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_catch_names_the_line_that_check_showed(repo, money, has_hook):
    if has_hook:
        repo.cli("hook", "install")
    repo.branch("work")
    find_and_mend(repo)
    squash(repo)
    judge = elsewhere(repo) if has_hook else repo
    judge.memory.tick()
    assert "caught at shop/calc.py:7" in judge.cli("impact").stdout


def test_a_finding_that_a_hook_showed_after_the_first_commit_counts(repo, money):
    repo.cli("hook", "install")
    repo.branch("work")
    chat = Chat(repo)
    chat.write("shop/tax.py", "rate = 1\n")
    repo.commit()
    chat.write("shop/calc.py", FLOAT)
    chat.write("shop/calc.py", CLEAN)
    repo.commit()
    assert len(repo.memory.tickets()) == 1
    squash(repo)
    assert caught(elsewhere(repo)) == {money}
