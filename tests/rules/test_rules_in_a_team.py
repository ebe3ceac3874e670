"""What people gave to a rule, or decided about it, outlasts merges and reverts. What is one person's stays out."""

import re

import pytest

from darwin_memo import MemoError
from tests.agents.chat import Chat
from tests.rules.test_follow import MONDAYS, POETRY, PRINT, active, lesson, page, with_imported_rules

WIDER = PRINT.replace("code", "code or scripts")


@pytest.fixture
def repo(tmp_path):
    return with_imported_rules(tmp_path / "shop")


def come_later(repo):
    """What this branch records next is folded after what the other has."""
    for action in ("pin", "unpin") * 3:
        getattr(repo.memory, action)(lesson(repo, POETRY).id)


@pytest.mark.parametrize("later", ["cues", "words"])
def test_cues_from_one_branch_and_words_from_another_both_hold(repo, later):
    for branch in ("cues", "words"):
        repo.branch(branch, "main")
        if branch == later:
            come_later(repo)
        if branch == "cues":
            repo.memory.edit(lesson(repo, PRINT).id, forbid=[r"print\("], on_code=["logging"])
        else:
            repo.write({"AGENTS.md": page(POETRY, WIDER)})
            repo.memory.tick()
        repo.commit()
    repo.git("merge", "-q", "--no-edit", "cues")
    repo.write({"shop/loud.py": "print(1)\n"})
    for _ in range(2):
        joined = lesson(repo, WIDER)
        assert (active(repo), joined.on_code, joined.flags) == ([POETRY, WIDER], ("logging",), [])
        assert len(repo.json("check", code=1)["findings"]) == 1
        followed = repo.memory.tick().followed
    assert followed == []
    repo.memory.edit(lesson(repo, WIDER).id, on_code=[])
    assert not lesson(repo, WIDER).on_code


@pytest.mark.parametrize("kept", ["one", "two"])
def test_the_file_decides_between_two_rewordings(repo, kept):
    for branch in ("one", "two"):
        repo.branch(branch, "main")
        if branch == "two":
            come_later(repo)
        repo.write({"AGENTS.md": page(POETRY, f"{PRINT} See {branch}.")})
        repo.memory.tick()
        repo.commit()
    repo.git("merge", "-q", "--no-edit", "-X", "ours" if kept == "two" else "theirs", "one")
    assert [(found.text, found.flags) for found in repo.memory.list()] == [(POETRY, []), (f"{PRINT} See {kept}.", [])]


def test_another_branchs_copy_of_a_removed_rule_is_not_served(repo):
    repo.commit({"AGENTS.md": page(POETRY, PRINT, MONDAYS)})
    for branch in ("one", "two"):
        repo.branch(branch, "main")
        repo.memory.import_files()
        if branch == "two":
            removed = repo.memory.remove(lesson(repo, MONDAYS).id)
        repo.commit()
    repo.git("merge", "-q", "--no-edit", "one")
    assert active(repo) == [POETRY, PRINT]
    repo.memory.tick()
    assert (repo.memory.tick().followed, active(repo)) == ([], [POETRY, PRINT])
    repo.memory.restore(removed.id)
    assert active(repo) == [MONDAYS, POETRY, PRINT]


@pytest.mark.parametrize("how", ["revert", "undo"])
def test_a_rule_that_returns_has_its_pin_until_a_person_takes_it(repo, how):
    pinned = repo.memory.pin(lesson(repo, PRINT).id).id
    if how == "undo":
        repo.cli("import", "--undo")
        repo.cli("import")
    else:
        repo.commit({"AGENTS.md": page(POETRY)})
        repo.memory.tick()
        repo.commit({"AGENTS.md": page(POETRY, PRINT)})
    assert [found.id for found in repo.memory.list() if found.pinned] == [pinned]
    repo.memory.unpin(pinned)
    repo.memory.tick()
    assert not lesson(repo, PRINT).pinned


@pytest.mark.parametrize("name", ["AGENTS.override.md", ".cursorrules"])
def test_an_untracked_file_stays_out_until_it_is_named(repo, name):
    repo.write({name: page(MONDAYS)})
    repo.memory.tick()
    if name == "AGENTS.override.md":
        assert "git does not track it" in repo.cli("import").stdout
    assert active(repo) == [POETRY, PRINT]
    repo.cli("import", name)
    repo.memory.tick()
    assert active(repo) == [MONDAYS, POETRY, PRINT]


@pytest.mark.parametrize("later", [WIDER, WIDER.replace("scripts", "tools"), PRINT])
def test_a_rewording_that_was_served_before_any_tick_counts_for_its_rule_in_every_clone(repo, later):
    repo.write({"AGENTS.md": page(POETRY, WIDER)})
    repo.memory.query("print in library code")
    repo.commit({"AGENTS.md": page(POETRY, later)})
    repo.git("clean", "-qfdx")
    repo.memory.tick()
    assert repo.memory.evaluate().standings == {lesson(repo, later).id: "served"}


def test_the_excuse_that_is_offered_for_an_unrecorded_rewording_holds_in_every_clone(repo):
    repo.memory.edit(lesson(repo, PRINT).id, paths=["shop/**"], needs=["news/*"])
    repo.commit({"AGENTS.md": page(POETRY, WIDER)})
    repo.branch("work")
    chat = Chat(repo)
    chat.write("shop/new.py", "x = 1\n")
    (told,) = re.findall("darwin-memo: allow .+? REASON", chat.stop())
    assert told in repo.cli("check", code=1).stdout
    repo.commit(message=told)
    repo.git("clean", "-qfdx")
    repo.cli("check")


def test_a_new_rule_that_was_served_and_never_recorded_is_explained(repo):
    repo.write({"AGENTS.md": page(POETRY, PRINT, MONDAYS)})
    (served,) = repo.memory.query(MONDAYS).lessons
    repo.commit({"AGENTS.md": page(POETRY, PRINT)})
    with pytest.raises(MemoError, match="was served, but has no record"):
        repo.memory.why(served.id)
    assert repo.memory.evaluate().result == "settled"
