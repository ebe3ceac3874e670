"""A change made on purpose, waived after it was settled."""

import json
import shlex
import shutil

import pytest

from darwin_memo import MemoError
from darwin_memo.ledger.fold import fold
from darwin_memo.store import codec
from tests.repo import ADD, BAD, DOUBLE, QUERY, TESTS, Repo

NEW_TESTS = {"tests/test_calc.py": TESTS.replace("== 3", "== -1")}
ON_PURPOSE = {"shop/calc.py": BAD} | NEW_TESTS


def printed_command(output):
    (line,) = (line for line in output.splitlines() if line.endswith("--waive"))
    return shlex.split(line)[1:]


def standing(repo):
    why = repo.memory.why(repo.lesson)
    return why.energy, why.status, why.ticks_left, why.tasks, why.broke, repo.memory.stats().tasks


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--no-settle",)])
def test_the_printed_command_waives_without_running_the_tests_again(repo, flags):
    repo.memory.query(QUERY)
    repo.commit(ON_PURPOSE)
    said = repo.cli("task", "evaluate", *flags).stdout
    assert "Of 2 cases, 0 fixed and 1 broke. 2 cases could have broken." in said
    repo.commit({"shop/later.py": ""})
    done = repo.cli(*printed_command(said))
    assert "Running" not in done.stderr
    assert "0 fixed and 0 broke" in done.stdout
    assert repo.energy() == 1
    before = repo.records()
    assert "already settled and waived" in repo.cli(*printed_command(said), code=1).stderr
    assert repo.records() == before


@pytest.mark.slow
def test_a_late_waiver_leaves_what_an_early_one_would_have_even_after_a_removal(repo, tmp_path):
    early = Repo(shutil.copytree(repo.path, tmp_path / "early"))
    early.lesson = repo.lesson
    for each in (early, repo):
        each.task(ON_PURPOSE, waive=each is early)
        each.memory.tick(120)
        each.commit({"shop/later.py": ""})
    assert repo.memory.why(repo.lesson).status == "removed"
    result = repo.memory.evaluate(waive=True)
    assert (result.waived, result.broke, result.could_break) == ([ADD], [], 2)
    assert standing(repo) == standing(early)
    (step,) = (step for step in repo.memory.why(repo.lesson).history if step.cause == "settled")
    assert "1 waived afterwards" in step.reason
    assert step.reason.endswith("2 cases could have broken.")
    cold = fold(codec.decode(body) for body in repo.records().values())
    assert (cold.accounts[repo.lesson].status, cold.totals.broke) == ("active", 0)


@pytest.mark.slow
def test_what_was_not_meant_stays_blamed_and_a_reworded_lesson_is_repaid(repo):
    repo.configure(evaluation={"reruns": 1})
    repo.commit()
    first = repo.task(ON_PURPOSE | {"shop/calc.py": BAD.replace("2 * a", "a")})
    reworded = repo.memory.edit(repo.lesson, "Round billing money with Decimal, always.").id
    result = repo.memory.settle(first.report, waive=True)
    assert (result.waived, result.broke, result.amends) == ([ADD], [DOUBLE], first.settlement)
    assert result.lessons[0].energy == repo.energy(reworded) == pytest.approx(0.543, abs=1e-3)


@pytest.mark.slow
def test_two_clones_waive_without_the_report_and_merge_to_one_task(repo, tmp_path):
    repo.branch("work")
    ticket = repo.task(ON_PURPOSE).tickets[0]
    repo.commit()
    repo.switch("main")
    repo.git("merge", "--no-ff", "-m", "Merge", "work")
    repo.git("clone", "-q", ".", tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    for each in (repo, clone):
        assert each.memory.evaluate(ticket=ticket, waive=True).waived == [ADD]
        each.commit()
    repo.git("pull", "--no-rebase", "--no-edit", clone.path, "main")
    assert (repo.energy(), repo.memory.stats().tasks) == (1, 1)
    assert repo.json("verify", "--base", "work")["ok"]


def test_a_plain_regression_is_waived_only_by_a_commit_that_updates_its_test(repo):
    repo.task({"shop/calc.py": BAD})
    later = repo.commit(NEW_TESTS)
    with pytest.raises(MemoError, match=f"nothing to waive.*--head {later[:8]} --waive"):
        repo.memory.evaluate(waive=True)
    assert repo.memory.evaluate(head=later, waive=True).waived == [ADD]
    assert repo.energy() == 1


@pytest.mark.slow
def test_new_work_comes_before_an_old_task_and_a_clean_task_has_nothing_to_waive(repo):
    first = repo.task(ON_PURPOSE)
    assert repo.task({"shop/later.py": ""}, waive=True).amends is None
    with pytest.raises(MemoError, match="nothing to waive"):
        repo.memory.evaluate(waive=True)
    assert repo.memory.evaluate(ticket=first.tickets[0], waive=True).waived == [ADD]


@pytest.mark.slow
def test_ci_overrules_a_waiver_and_is_not_overruled_by_one(repo, tmp_path):
    ticket = repo.task(ON_PURPOSE).tickets[0]
    repo.memory.query(QUERY)  # A ticket without any work yet is not what --waive means.
    repo.memory.evaluate(waive=True)
    for name, child in (("base", ""), ("head", "<failure/>")):
        (tmp_path / name).write_text(f'<testsuite><testcase name="a">{child}</testcase></testsuite>')
    repo.memory.settle_ci(ticket, tmp_path / "base", tmp_path / "head")
    assert (repo.energy(), repo.memory.stats().tasks) == (pytest.approx(0.543, abs=1e-3), 1)
    with pytest.raises(MemoError, match="settled by ci"):
        repo.memory.evaluate(ticket=ticket, waive=True)


@pytest.mark.slow
def test_cases_beyond_those_that_a_settlement_names_are_waived_too(project):
    many = "import pytest\nfrom shop.calc import add\n@pytest.mark.parametrize('n', range(130))\n"
    repo = project({"tests/test_many.py": f"{many}def test_it(n):\n    assert add(n, 1) == n + 1\n"})
    assert len(repo.task(ON_PURPOSE | {"tests/test_many.py": None}).broke) == 131
    assert len(repo.memory.evaluate(waive=True).waived) == 131
    assert repo.energy() == 1


@pytest.mark.slow
def test_what_was_left_out_is_mentioned_and_an_older_settlement_gives_no_count(project):
    repo = project({"tests/test_red.py": "def test_red():\n    assert False\n"})
    result = repo.task({"shop/new.py": ""})
    assert result.reason == "Of 3 cases, 0 fixed and 0 broke. 2 cases could have broken. 1 case or file was left out."
    (path,) = repo.store.glob(f"events/*/{result.settlement}.json")
    record = json.loads(path.read_text())
    assert record.pop("could_break") == 2
    path.write_text(json.dumps(record))
    assert "could have broken" not in repo.cli("why", repo.lesson).stdout
