import json

import pytest

from darwin_memo import MemoError
from tests.repo import LESSON, QUERY


def test_a_duplicate_returns_the_existing_lesson_and_code_keeps_its_case(repo):
    again = repo.memory.add(f"  {LESSON.upper().rstrip('.')} ")
    assert (again.id, again.duplicate, len(repo.records())) == (repo.lesson, True, 1)
    assert repo.memory.add("Copy with cp -r").id != repo.memory.add("Copy with cp -R").id
    assert not repo.memory.add(LESSON, paths=["billing/**"]).duplicate


def test_a_duplicate_of_a_removed_lesson_is_held_until_approved(repo):
    repo.memory.remove(repo.lesson)
    held = repo.memory.add(LESSON)
    assert held.status == "held"
    assert repo.memory.add(LESSON).id == held.id
    assert repo.memory.query(QUERY).lessons == []
    assert [lesson.id for lesson in repo.memory.review()] == [held.id]
    repo.memory.approve(held.id)
    assert repo.memory.query(QUERY).lessons[0].id == held.id


def test_an_edit_is_a_new_version_with_the_balance_clocks_and_pin(repo):
    memory = repo.memory
    memory.refute(repo.lesson)
    memory.confirm(repo.lesson)
    old = memory.pin(repo.lesson)
    before = repo.records()
    new = memory.edit(repo.lesson, "Round money half to even.")
    assert (new.energy, new.pinned, new.last_confirmed) == (pytest.approx(0.4), True, old.last_confirmed)
    assert before.items() < repo.records().items()
    assert memory.why(repo.lesson).status == "superseded"
    why = memory.why(new.id)
    assert why.versions == [repo.lesson]
    assert [step.cause for step in why.history] == ["added", "refute", "confirm", "pin", "superseded", "edited"]


def test_removal_is_reversible_and_creates_no_energy(repo):
    memory = repo.memory
    memory.refute(repo.lesson, "It misled the refund task.")
    memory.remove(repo.lesson)
    assert not memory.search(QUERY)
    assert memory.restore(repo.lesson).energy == pytest.approx(0.4)
    assert "It misled the refund task." in memory.why(repo.lesson).history[1].reason
    memory.pin(repo.lesson)
    with pytest.raises(MemoError, match="pinned"):
        memory.remove(repo.lesson)


def test_forget_empties_every_version_and_the_cache(repo):
    new = repo.memory.edit(repo.lesson, "The walrus key opens billing.").id
    repo.memory.query("walrus key")
    assert set(repo.memory.forget(new).forgotten) == {repo.lesson, new}
    assert repo.memory.stats().forgotten == 2
    assert repo.memory.stats().faults == {}
    assert [path.read_text() for path in (repo.store / "lessons").iterdir()] == ["{}\n", "{}\n"]
    assert not [path for path in repo.store.rglob("*") if path.is_file() and b"walru" in path.read_bytes()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_import_reads_json_lines_however_saved_and_twice_adds_nothing(repo, tmp_path, encoding):
    lines = [
        {"text": "Größe counts.", "when": "Sizing", "kind": "decision", "paths": ["a/*.py"], "source": "wiki"},
        {"text": LESSON},
    ]
    path = tmp_path / "lessons.jsonl"
    path.write_bytes("\r\n\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines * 2).encode(encoding))
    assert repo.json("import", path).items() >= {"added": 1, "duplicates": 3, "held": 0}.items()
    added = repo.json("list")["lessons"][1]
    assert {name: added[name] for name in lines[0]} == lines[0]
    assert repo.memory.import_files(path).added == 0


@pytest.mark.parametrize("line", ['{"text": " "}', '{"when": "x"}', "{oops", '{"text": "x", "kind": "rumour"}', "[1]"])
def test_one_bad_line_is_named_and_nothing_is_imported(repo, tmp_path, line):
    (tmp_path / "lessons.jsonl").write_text(f'{{"text": "Fine."}}\n{line}\n')
    with pytest.raises(MemoError, match=r"lessons\.jsonl, line 2"):
        repo.memory.import_files(tmp_path / "lessons.jsonl")
    assert len(repo.records()) == 1


def test_deleting_the_newest_version_by_hand_does_not_revive_the_old_text(repo):
    version = repo.memory.edit(repo.lesson, "Round money half to even.")
    (repo.store / f"lessons/{version.id}.json").unlink()
    assert repo.memory.list() == []
    assert "file is gone" in repo.memory.why(repo.lesson).history[-1].reason


def test_parallel_edits_are_named_in_review_until_a_person_confirms(repo):
    for branch, change in (("one", {"text": "Round money half to even."}), ("two", {"kind": "decision"})):
        repo.branch(branch, "main")
        repo.memory.edit(repo.lesson, **change)
        repo.commit()
    repo.git("merge", "-m", "Merge", "one")
    (lesson,) = repo.memory.review()
    assert [flag.kind for flag in lesson.flags] == ["overwrote"]
    repo.memory.confirm(lesson.id)
    assert repo.memory.review() == []
