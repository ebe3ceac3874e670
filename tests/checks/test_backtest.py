"""Replaying accepted changes through lessons' checks."""

import pytest

from darwin_memo import Memory
from darwin_memo.checks.backtest import backtest
from darwin_memo.checks.recent import try_cues
from darwin_memo.lessons.draft import make_draft
from darwin_memo.store.folder import Store
from tests.checks.forge import DAY, NEWS, Forge

NEEDS_NEWS = make_draft("A change to the shop needs a news file.", **NEWS)
NO_PRINT = make_draft("Never print.", forbid=[r"print\("])


@pytest.fixture
def forge(tmp_path):
    return Forge(tmp_path / "forge")


def counts(result):
    return [(lesson.applied, lesson.caught, lesson.overruled) for lesson in result.lessons]


@pytest.mark.parametrize("how", ["squash", "merge", "rebase"])
def test_drafts_are_compared_with_what_was_accepted_before_there_is_a_store(forge, how):
    forge.propose(1, {"shop/a.py": "print(1)\n"}, {"shop/a.py": "log(1)\n"}, "shop/b.py", "shop/c.py", "news/1")
    forge.accept(1, how)
    forge.propose(2, {"shop/d.py": "d = 1\n", "news/2": "Two\n"})
    forge.accept(2, how)
    forge.propose(3, "docs/e", {"shop/e.py": "print(2)  # darwin-memo: allow a demo\n"})
    forge.accept(3, how)
    clone = forge.clone()
    result = backtest(clone.opened, [NEEDS_NEWS, NO_PRINT])
    assert counts(result) == [(3, 1, 1), (3, 1, 1)]
    assert [(found.fate, found.change, found.path, found.line) for found in result.lessons[1].findings] == [
        ("caught", "#1", "shop/a.py", 1),
        ("overruled", "#3", "shop/e.py", 1),
    ]
    assert not clone.store.exists()


def test_other_work_that_a_branch_started_from_is_not_its_draft(forge):
    forge.propose(1, {"shop/a.py": "print(1)\n"})
    forge.propose(2, "docs/b", start="work-1")
    forge.accept(1)
    forge.accept(2)
    assert counts(backtest(forge.clone().opened, [NO_PRINT], since=forge.now)) == [(1, 0, 0)]


def test_a_bot_or_a_release_overrules_nothing(forge):
    forge.push("shop/lock.py", author="dependabot[bot]")
    forge.push("shop/version.py", message="Release 1.2.0")
    forge.push("shop/cart.py", author="claude[bot]")
    result = backtest(forge.clone().opened, [NEEDS_NEWS])
    assert (counts(result), result.changes, result.routine) == ([(1, 0, 1)], 1, 2)


def test_a_project_in_a_subfolder_is_judged_by_its_own_files(forge):
    forge.push({"shop/other.py": "print(1)\n"})
    forge.propose(1, {"app/shop/a.py": "a = 1\n", "news/1": "Not the app's\n"}, "app/news/1")
    forge.accept(1)
    result = backtest(Store(forge.clone().path / "app/.darwin-memo"), [NEEDS_NEWS, NO_PRINT])
    assert (counts(result), result.changes) == ([(1, 1, 0), (1, 0, 0)], 1)
    assert result.lessons[0].findings[0].path == "shop/a.py"


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_a_partial_clone_says_what_it_hid_and_how_to_get_it(forge, left_out):
    forge.push({"shop/a.py": "print(1)\n"})
    forge.propose(1, {"shop/a.py": "print(2)\n"}, {"shop/a.py": "log(2)\n"})
    forge.accept(1)
    forge.push({"shop/a.py": "log(3)\n"})
    clone = forge.clone(f"--filter={left_out}")
    clone.commit({"shop/b.py": "print(4)\n"})
    assert counts(backtest(clone.opened, [NO_PRINT])) == [(2, 0, 1)]
    assert "git log --first-parent --patch" in clone.notices[-1]
    clone.git("log", "--first-parent", "--patch")
    assert counts(backtest(clone.opened, [NO_PRINT])) == [(4, 1, 2)]


def test_the_command_gives_a_sentence_and_a_verdict_and_records_nothing(forge):
    forge.propose(1, "shop/a.py", "news/1")
    forge.accept(1)
    for number in range(4):
        forge.push({f"shop/{number}.py": "print(1)\n", f"news/n{number}": "News\n"}, after=DAY)
    clone = forge.clone()
    memory = Memory.init(clone.path)
    news = memory.add("A change to the shop needs a news file.", **NEWS).id
    printing = memory.add("Never print.", forbid=[r"print\("], origin="agent").id
    run = memory.add("Run the formatter.", needs_run=["black"]).id
    plain = memory.add("Money is Decimal.").id
    records = clone.records()
    done = clone.cli("backtest")
    assert "Fetching 1 pull request from origin" in done.stderr
    assert "Kept in 5 of 5 changes. Caught 1 draft; last: #1." in done.stdout
    assert "caught    #1       shop/a.py: needs a change to news/*" in done.stdout
    assert "the tick removes" in done.stdout
    assert "leaves no trace in git" in done.stdout
    verdicts = {lesson["id"]: lesson["verdict"] for lesson in clone.json("backtest")["lessons"]}
    assert verdicts == {news: "stays", printing: "goes", run: "untested"}
    (lesson,) = clone.json("backtest", printing[:8], "--since", "2026-06-03", "--until", "2026-06-04")["lessons"]
    assert (lesson["applied"], lesson["caught"], lesson["overruled"]) == (2, 0, 2)
    assert clone.records() == records
    assert "has no check" in clone.cli("backtest", plain, code=1).stderr
    assert "is not a date" in clone.cli("backtest", "--since", "June", code=1).stderr
    assert "is after" in clone.cli("backtest", "--since", "today", "--until", "yesterday", code=1).stderr


def test_work_on_the_current_branch_has_not_been_accepted(forge):
    clone = forge.clone()
    clone.branch("mine")
    clone.commit({"shop/a.py": "print(1)\n"})
    assert counts(backtest(clone.opened, [NO_PRINT])) == [(0, 0, 0)]


def test_review_the_try_and_audit_cover_obligations_and_fetch_nothing(forge):
    forge.propose(1, "shop/a.py", "news/1")
    forge.accept(1, "merge")
    forge.propose(2, "shop/b.py", "shop/c.py")
    forge.accept(2)
    clone = forge.clone()
    memory = Memory.init(clone.path)
    clone.commit()
    lesson = memory.add("A change to the shop needs a news file.", origin="agent", **NEWS).id
    clone.commit(message="Only the store")
    objects = clone.git("count-objects", "-v")
    (waiting,) = memory.review()
    assert (waiting.past.met, waiting.past.caught, waiting.past.faulted) == (2, 1, 1)
    assert try_cues(clone.opened, **NEWS) == waiting.past
    assert "shop/b.py: needs a change to news/*" in clone.cli("review").stdout
    memory.approve(lesson)
    assert "Its check has 1 finding, such as shop/b.py in" in clone.cli("audit").stdout
    assert clone.json("audit", "--commits", "2")["commits"] == 2
    assert clone.git("count-objects", "-v") == objects
