"""Decisions in bulk, taken back, and between two lessons."""

import pytest

from darwin_memo import MemoError
from tests.lessons.test_effects import ALWAYS, COPY, NEVER, RETRY, flags
from tests.repo import BAD, LESSON


def held(repo, number):
    return [repo.memory.add(f"Rule number {each}.", origin="external").id for each in range(number)]


def test_several_ids_are_decided_together_and_one_keeps_its_json(repo):
    one, *rest = held(repo, 3)
    assert repo.json("approve", one).items() >= {"id": one, "status": "active"}.items()
    before = repo.records()
    assert f"Cannot approve lesson {one[:8]}" in repo.json("approve", *rest, one, code=1)["error"]
    assert repo.records() == before
    assert [(each["id"], each["status"]) for each in repo.json("approve", *rest)["lessons"]] == [
        (each, "active") for each in rest
    ]


def test_a_lesson_that_is_named_twice_is_refuted_once(repo):
    assert repo.memory.decide("refute", repo.lesson, repo.lesson[:6]).lessons[0].energy == pytest.approx(0.4)


def test_two_replacements_of_one_lesson_cannot_both_be_approved(repo):
    rivals = [repo.memory.add(text, origin="agent", replaces=repo.lesson).id for text in (ALWAYS, RETRY)]
    with pytest.raises(MemoError, match="versions of one lesson"):
        repo.memory.decide("approve", *rivals)


@pytest.mark.parametrize("action", ["pin", "unpin", "confirm", "refute", "remove", "restore", "approve", "reject"])
def test_undo_leaves_every_lesson_as_it_was(repo, action):
    memory, lesson = repo.memory, repo.lesson
    memory.tick(2)
    if action in ("unpin", "approve", "reject", "restore"):
        memory.pin(lesson)
    if action in ("approve", "reject", "restore"):
        lesson = memory.add(RETRY, origin="agent", replaces=lesson).id
    if action == "restore":
        memory.reject(lesson)
    before = memory.list(all=True)
    memory.decide(action, lesson)
    assert memory.list(all=True) != before
    assert memory.undo().undone == {lesson: action}
    assert memory.list(all=True) == before
    assert f"`{action}` was undone" in memory.why(lesson).history[-1].reason
    (repo.store / "local/cache.sqlite").unlink()
    assert memory.list(all=True) == before


def test_a_decision_on_several_lessons_prints_one_short_line_for_each(repo):
    first, *others = held(repo, 4)
    assert "energy" in repo.cli("approve", first).stdout
    *lines, last = repo.cli("approve", *others).stdout.splitlines()
    assert [line.partition(":")[0] for line in lines] == [f"Approved {lesson[:8]}" for lesson in others]
    assert last.endswith("darwin-memo undo")


def test_undo_takes_back_one_command_at_a_time_or_one_lesson(repo):
    lessons = held(repo, 3)
    repo.cli("reject", lessons[0])
    repo.cli("approve", *lessons[1:])
    assert repo.json("undo", lessons[2][:8])["undone"] == {lessons[2]: "approve"}
    assert f"Undid the approve of {lessons[1][:8]}" in repo.cli("undo").stdout
    assert repo.memory.undo().undone == {lessons[0]: "reject"}
    assert "no decision to undo" in repo.cli("undo", code=1).stderr


@pytest.mark.parametrize(
    ("since", "refusal"),
    [
        (lambda repo: repo.memory.tick(), "a tick has run since. You can still run `darwin-memo confirm"),
        (lambda repo: repo.task({"shop/calc.py": BAD}), "it has changed since"),
        (lambda repo: repo.memory.edit(repo.lesson, RETRY), "`undo` cannot take back"),
    ],
)
def test_what_has_been_built_on_is_not_undone(repo, since, refusal):
    repo.memory.refute(repo.lesson)
    since(repo)
    before = repo.records()
    with pytest.raises(MemoError, match=refusal):
        repo.memory.undo()
    assert repo.records() == before


def test_undo_does_not_reach_past_an_import_that_was_taken_back(repo):
    repo.write({"AGENTS.md": "- Never edit generated files.\n"})
    repo.cli("import")
    repo.memory.refute(repo.lesson)
    repo.cli("import", "--undo")
    assert "cannot take back" in repo.cli("undo", code=1).stderr


def test_an_undo_holds_when_a_tick_from_another_branch_falls_before_it(repo):
    repo.branch("work")
    repo.memory.remove(repo.lesson)
    repo.memory.undo()
    repo.commit()
    repo.switch("main")
    repo.memory.tick()
    repo.commit()
    repo.git("merge", "-m", "Merge", "work")
    assert [each.text for each in repo.memory.list()] == [LESSON]


@pytest.mark.parametrize("texts", [(ALWAYS, NEVER), (RETRY, COPY)])
def test_two_that_are_both_kept_are_left_alone_until_one_is_reworded(repo, texts):
    memory = repo.memory
    one, other = (memory.add(text).id for text in texts)
    repo.cli("resolve", one, other, "--keep", "both")
    other = memory.edit(other, kind="state").id
    ticked = memory.tick()
    assert (ticked.merged, ticked.conflicts) == ([], [])
    memory.edit(other, f"Note: {texts[1]}")
    ticked = memory.tick()
    assert ticked.merged or ticked.conflicts


def test_keeping_one_removes_the_other_and_can_be_undone(repo):
    memory = repo.memory
    kept, going = memory.add(ALWAYS, kind="state").id, memory.add(NEVER).id
    memory.tick()
    left = memory.why(going).ticks_left
    first, second = memory.resolve(going, kept, keep=kept[:8]).lessons
    assert (first.status, second.flags, second.ticks_left) == ("removed", [], left)
    assert f"in favour of {kept[:8]}" in memory.why(going).history[-1].reason
    memory.undo()
    assert flags(repo, kept) == [("contradicts", going)]
    memory.pin(going)
    for keep, refusal in ((kept, "is pinned"), (repo.lesson, "is neither")):
        with pytest.raises(MemoError, match=refusal):
            memory.resolve(kept, going, keep=keep)


def test_patterns_are_tried_on_past_commits_without_being_saved(repo):
    repo.commit({"shop/money.py": "price = float(text)\n", "tests/test_money.py": "assert float(1)\n"})
    before = repo.records()
    found = repo.memory.try_cues(paths=["shop/**"], forbid=[r"float\("])
    assert (found.findings, found.samples[0].path, repo.records()) == (1, "shop/money.py", before)
    with pytest.raises(MemoError, match="not valid RE2"):
        repo.memory.try_cues(on_code=["float("])
