"""A decision does what it says, and no more."""

import pytest

from darwin_memo import MemoError
from darwin_memo.checks.check import checks_at
from darwin_memo.ledger.records import Acceptance, Decision, Ruling, Tick
from darwin_memo.lessons import decide
from darwin_memo.lessons.lookalikes import Wording, text_pairs
from tests.lessons.test_effects import ALWAYS, COPY, NEVER, RETRY, flags
from tests.lessons.test_forget import WORD, holders
from tests.lessons.test_rediscovery import active, import_cures
from tests.mcp.test_server import call, talk

CHECKS = [{"forbid": ["retry"]}, {"needs": ["docs/**"]}, {"needs_run": ["make docs"]}]
UNAPPROVED = ("unapproved", None)


def overrule(repo, lesson, place="shop/calc.py:1"):
    """A tick that read three accepted changes with the lesson's finding."""
    with repo.memory._store.transaction() as tx:
        changes = [
            Acceptance(key=f"{number:016x}", commit="a" * 40, day="2026-01-01", overruled={lesson: place})
            for number in range(3)
        ]
        fields = {"number": 1, "day": "2026-01-01", "cap": 5.0, "upkeep": {}, "accepted": tuple(changes)}
        tick = Tick(**tx.stamp(), **fields, rulings=(Ruling(lesson=lesson, reminds=True),))
        tx.append(tick)
    return tick.id


@pytest.mark.parametrize("check", CHECKS)
def test_rewording_an_agents_lesson_does_not_approve_its_check(repo, check):
    memory = repo.memory
    lesson = memory.edit(memory.add("Never retyr a refund.", origin="agent", **check).id, "Never retry a refund.").id
    assert flags(repo, lesson) == [UNAPPROVED]
    lesson = memory.edit(lesson, kind="decision", paths=["shop/**"]).id
    lesson = memory.add("Never retry refunds.", replaces=lesson).id
    assert flags(repo, lesson) == [UNAPPROVED]
    memory.approve(lesson)
    assert flags(repo, memory.edit(lesson, "Never, ever retry refunds.").id) == []


def test_a_check_is_a_persons_once_they_have_written_all_of_it(repo):
    lesson = repo.memory.add(RETRY, origin="agent", forbid=["retry"]).id
    lesson = repo.memory.edit(lesson, ALWAYS, forbid=["retry", "again"]).id
    assert flags(repo, lesson) == [UNAPPROVED]
    assert flags(repo, repo.memory.edit(lesson, forbid=[r"retry\("]).id) == []


@pytest.mark.parametrize("keep", ["both", "first"])
@pytest.mark.parametrize("check", CHECKS)
def test_choosing_between_two_lessons_approves_no_check(repo, check, keep):
    one, other = repo.memory.add(ALWAYS, origin="agent", **check).id, repo.memory.add(NEVER).id
    repo.memory.resolve(one, other, keep="both" if keep == "both" else one)
    assert flags(repo, one) == [UNAPPROVED]


def test_a_check_that_only_reminds_does_so_until_it_is_changed(repo):
    memory = repo.memory
    lesson, other = memory.add(ALWAYS, forbid=["retry"]).id, memory.add(NEVER).id
    overrule(repo, lesson)
    lesson = memory.edit(memory.edit(lesson, f"Note: {ALWAYS}").id, kind="decision").id
    memory.resolve(lesson, other, keep="both")
    assert flags(repo, lesson) == [("overruled", None)]
    assert flags(repo, memory.edit(lesson, paths=["shop/**"]).id) == []


def test_keeping_both_of_two_pairs_leaves_the_third(repo):
    memory = repo.memory
    short, middle, long = (memory.add(f"The request timeout is {seconds} seconds.").id for seconds in (30, 60, 90))
    memory.tick()
    memory.resolve(short, middle, keep="both")
    memory.resolve(short, long, keep="both")
    assert [(pair.older, pair.newer) for pair in memory.look_alikes()] == [(middle, long)]
    assert (flags(repo, short), flags(repo, long)) == ([], [("contradicts", middle)])
    with memory._store.transaction() as tx:
        texts = [Wording(tx.find(lesson).text, account=tx.account(lesson)) for lesson in (short, middle, long)]
    assert [(pair.earlier, pair.later) for pair in text_pairs(texts, "none")] == [(1, 2)]


def test_keeping_both_leaves_a_missing_file_flagged(repo):
    one, other = repo.memory.add(ALWAYS, paths=["shop/calc.py"]).id, repo.memory.add(NEVER).id
    repo.commit({"shop/calc.py": None})
    repo.memory.tick()
    repo.memory.resolve(one, other, keep="both")
    assert flags(repo, one) == [("stale", None)]


def test_an_older_releases_keep_both_still_means_what_it_did(repo):
    one, other = repo.memory.add(ALWAYS, origin="agent", forbid=["retry"]).id, repo.memory.add(NEVER).id
    with repo.memory._store.transaction() as tx:
        tx.append(Decision(**tx.stamp(), action="confirm", lesson=one, apart=other))
    assert flags(repo, one) == []


def test_undo_passes_over_decisions_that_were_undone_already(repo):
    lessons = [repo.memory.add(text, origin="external").id for text in (ALWAYS, RETRY)]
    decisions, store = repo.memory.decide("approve", *lessons).decisions, repo.memory._store
    repo.memory.undo(lessons[0])
    with pytest.raises(MemoError, match="No decision"):
        decide.undo(store, decisions=[*decisions, "0" * 16])
    assert decide.undo(store, decisions=decisions).undone == {lessons[1]: "approve"}
    with pytest.raises(MemoError, match="undone already"):
        decide.undo(store, decisions=decisions)


def test_a_merged_copy_that_forget_leaves_is_not_served(repo):
    kept, copy = repo.memory.add(RETRY).id, repo.memory.add(COPY).id
    repo.memory.tick()
    assert repo.json("forget", kept, "--only", "--yes")["forgotten"] == [kept]
    assert [lesson.id for lesson in repo.memory.list()] == [repo.lesson]
    assert "merged into was forgotten" in repo.memory.why(copy).history[-1].reason
    assert repo.memory.restore(copy).status == "active"


def test_forget_names_the_ticks_that_hold_its_names_and_they_can_be_erased(repo):
    repo.commit({f"shop/{WORD}.py": "x = 1\n", "shop/old.py": "y = 2\n"})
    lesson = repo.memory.add(RETRY, paths=[f"shop/{WORD}.py"], forbid=["retry"]).id
    other = repo.memory.add(ALWAYS, paths=["shop/old.py"]).id
    findings = overrule(repo, lesson, f"shop/{WORD}.py:1")
    repo.commit({f"shop/{WORD}.py": None, "shop/old.py": None})
    repo.memory.tick()
    repo.commit()
    repo.branch("work")
    ticks = [left.id for left in repo.memory.forget(lesson).derived if left.kind == "tick"]
    assert (len(ticks), ticks[0]) == (2, findings)
    repo.cli("forget", *ticks, "--yes")
    assert holders(repo) == []
    repo.commit()
    assert repo.json("verify", "--base", "main")["ok"]
    repo.memory.tick()
    assert flags(repo, other) == [("stale", None)]


@pytest.mark.parametrize(
    ("option", "glob", "better"),
    [
        ("--path", "*.py", "**/*.py"),
        ("--needs", "test_*.py", "**/test_*.py"),
        ("--path", "calc.py", "**/calc.py"),
        ("--path", "docs/*.md", "docs/**/*.md"),
        ("--path", "*.toml", None),
        ("--path", "shop/*.py", None),
        ("--path", "**/*.py", None),
    ],
)
def test_a_glob_that_misses_nested_files_is_explained(repo, option, glob, better):
    repo.commit({"setup.py": "", "docs/api/index.md": "", "shop/deep/more.py": ""})
    for said in (repo.cli("add", RETRY, option, glob).stdout, repo.cli("edit", repo.lesson, option, glob).stderr):
        assert f"write `{better}`" in said if better else "folders" not in said


def test_an_agent_is_told_of_such_a_glob_and_can_correct_it(repo):
    async def conversation(client):
        added = await call(client, "memory_add", text=RETRY, paths=["*.py"])
        assert "write `**/*.py`" in added["reason"]
        await call(client, "memory_add", text=RETRY, paths=["**/*.py"], replaces=added["id"])

    talk(repo.path, conversation)
    assert [lesson.paths for lesson in repo.memory.list() if lesson.text == RETRY] == [("**/*.py",)]


def test_restoring_a_merged_lesson_takes_its_rediscovery_back(repo, tmp_path):
    import_cures(repo, tmp_path)
    merged = [merge.lesson for merge in repo.memory.tick().merged]
    (survivor,) = active(repo)
    for lesson, left in zip(merged, (1, 0), strict=True):
        repo.memory.restore(lesson)
        assert repo.memory.why(survivor.id).rediscovered == left
    repo.memory.undo()
    assert repo.memory.why(survivor.id).rediscovered == 1


def test_only_approve_approves_a_check_and_a_settlement_reads_it_so(repo):
    memory = repo.memory

    def approved():
        head = repo.commit()
        with memory._store.transaction() as tx:
            return [lesson.id for lesson in checks_at(memory._store, tx, head)]

    lesson = memory.edit(memory.add(ALWAYS, origin="agent", forbid=["retry"]).id, RETRY).id
    for action in ("confirm", "remove", "restore"):
        memory.decide(action, lesson)
    assert (flags(repo, lesson), approved(), memory.why(lesson).vouched) == ([UNAPPROVED], [], True)
    memory.approve(lesson)
    assert approved() == [lesson]


def test_the_audit_does_not_offer_a_settled_pair(repo):
    one, other = repo.memory.add(ALWAYS).id, repo.memory.add(NEVER).id
    assert len(repo.json("audit")["pairs"]) == 1
    repo.memory.resolve(one, other, keep="both")
    assert repo.json("audit")["pairs"] == []
