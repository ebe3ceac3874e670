import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from darwin_memo.ledger.fold import apply, fold
from darwin_memo.ledger.records import Lesson, Merge, Tick
from darwin_memo.ledger.state import CheckRecord
from darwin_memo.lessons.duplicates import cure_of, same_cure

PAIRS = [json.loads(line) for line in (Path(__file__).parent / "cure-pairs.jsonl").read_text().splitlines()]
ERROR = "No module named 'shop_pb2'"
FIRST = "Generate the stubs with `make proto SERVICE=<name>`. A fresh clone lacks the stubs."
SECOND = "Run `make proto SERVICE=NAME` to generate stubs. The stubs are missing from a fresh clone."
THIRD = "To generate the stubs, run `make proto SERVICE=<service>`. Every fresh clone is simply short of those stubs."
CURES = [
    {"text": FIRST, "on_command": ["pytest .*grpc"], "evidence": ["Makefile:4"]},
    {"text": SECOND, "paths": ["shop/**"], "evidence": ["Makefile:9"]},
    {"text": THIRD, "on_command": ["tox -e grpc"], "on_error": [ERROR, "shop_pb2_grpc"]},
]


def add(repo, text, origin="agent", on_error=(ERROR,), **fields):
    return repo.memory.add(text, origin=origin, on_error=on_error, **fields).id


def import_cures(repo, folder):
    lines = [json.dumps({"origin": "agent", "on_error": [ERROR]} | cure) for cure in CURES]
    (folder / "cures.jsonl").write_text("\n".join(lines))
    return repo.memory.import_files(folder / "cures.jsonl")


def active(repo):
    return [lesson for lesson in repo.memory.list() if lesson.on_error and lesson.status == "active"]


def account(repo, lesson):
    with repo.memory._store.transaction() as tx:
        return tx.account(lesson)


def assert_made_one(repo):
    (survivor,) = active(repo)
    assert survivor.text == FIRST
    assert set(survivor.on_command) == {"pytest .*grpc", "tox -e grpc"}
    assert set(survivor.on_error) == {ERROR, "shop_pb2_grpc"}
    assert (survivor.paths, set(survivor.evidence)) == (("shop/**",), {"Makefile:4", "Makefile:9"})
    assert survivor.energy < 1
    assert (account(repo, survivor.id).rediscovered, account(repo, survivor.id).vouched) == (2, False)
    assert repo.memory.review() == []
    return survivor


def test_no_labelled_pair_with_one_error_is_falsely_merged():
    def cure(pair, side):
        when = dict(zip("ab", pair.get("when", ()), strict=False)).get(side)
        return cure_of(Lesson(format=2, id="", seq=0, at="", text=pair[side], when=when, on_error=(pair["on_error"],)))

    assert {pair["label"] for pair in PAIRS if same_cure(cure(pair, "a"), cure(pair, "b"))} == {"duplicate"}


def test_imported_cures_become_one_that_rests_and_importing_again_counts_nothing(repo, tmp_path):
    import_cures(repo, tmp_path)
    before = repo.records()
    assert (len(repo.memory.tick(dry_run=True).merged), repo.records()) == (2, before)
    repo.memory.tick()
    energy = assert_made_one(repo).energy
    assert import_cures(repo, tmp_path).added == 0
    repo.memory.tick(20)
    assert assert_made_one(repo).energy == energy


def test_cures_from_three_branches_become_one_under_ticks_on_two(repo):
    start = repo.git("rev-parse", "HEAD")
    for number, cure in enumerate(CURES):
        repo.branch(f"work-{number}", start)
        add(repo, **cure)
        repo.commit()
    repo.switch("main")
    repo.git("merge", "--no-edit", "work-0", "work-1", "work-2")
    for name in ("left", "right"):
        repo.branch(name, "main")
        repo.memory.tick()
        assert_made_one(repo)
        repo.commit()
    repo.git("merge", "--no-edit", "left")
    assert_made_one(repo)
    assert repo.memory.tick().merged == []


def test_a_file_imported_and_merged_on_two_branches_counts_once(repo, tmp_path):
    for name in ("left", "right"):
        repo.branch(name, "main")
        import_cures(repo, tmp_path)
        repo.memory.tick()
        repo.commit()
    repo.git("merge", "--no-edit", "left")
    repo.memory.tick()
    assert_made_one(repo)


def test_a_merge_does_not_undo_an_edit_on_another_branch(repo):
    first = add(repo, FIRST)
    add(repo, SECOND, on_command=["tox"])
    repo.commit()
    repo.branch("edit")
    repo.memory.edit(first, "Install the stubs from the wheel.")
    repo.commit()
    repo.switch("main")
    repo.memory.pin(repo.lesson)  # So that the tick comes after the edit.
    repo.memory.unpin(repo.lesson)
    assert repo.memory.tick().merged
    repo.commit()
    repo.git("merge", "--no-edit", "edit")
    assert {lesson.text for lesson in active(repo)} == {"Install the stubs from the wheel.", SECOND}
    assert repo.memory.review() == []


def test_restore_parts_them_for_good(repo, tmp_path):
    import_cures(repo, tmp_path)
    for merge in repo.memory.tick().merged:
        repo.memory.restore(merge.lesson)
    assert repo.memory.tick(2).merged == repo.memory.tick().merged == []
    assert {lesson.text for lesson in active(repo)} == {FIRST, SECOND, THIRD}


def test_forgetting_the_survivor_erases_every_wording(repo, tmp_path):
    import_cures(repo, tmp_path)
    repo.memory.tick()
    repo.memory.forget(active(repo)[0].id)
    assert not [path for path, content in repo.records().items() if b"make proto" in content]


def test_a_copy_is_no_rediscovery(repo):
    add(repo, FIRST)
    add(repo, f"Note: {FIRST}", on_command=["tox"])
    (merge,) = repo.memory.tick().merged
    assert (merge.rediscovered, active(repo)[0].on_command) == (False, ("tox",))


def test_rewording_what_was_served_is_no_rediscovery(repo):
    add(repo, FIRST)
    repo.memory.query("generate the stubs with make proto")
    add(repo, SECOND)
    (merge,) = repo.memory.tick().merged
    assert not merge.rediscovered


def test_the_same_cure_for_another_error_stays(repo):
    add(repo, FIRST)
    add(repo, SECOND, on_error=["descriptor pool is stale"])
    assert repo.memory.tick().merged == []


def test_a_persons_wording_survives_with_its_approval(repo):
    add(repo, FIRST, on_command=["tox"])
    add(repo, SECOND, origin="user", forbid=["import shop_pb3"])
    repo.memory.tick()
    (survivor,) = active(repo)
    assert (survivor.text, survivor.on_command, survivor.forbid) == (SECOND, ("tox",), ("import shop_pb3",))
    assert account(repo, survivor.id).makes_findings


@pytest.mark.parametrize("check", [{"forbid": ["shop_pb3"]}, {"needs": ["stubs/**"]}, {"needs_run": ["make proto"]}])
@pytest.mark.parametrize("origin", ["user", "agent"])
def test_an_agents_check_is_neither_lost_nor_approved(repo, check, origin):
    add(repo, FIRST, origin=origin, paths=["shop/**"])
    add(repo, SECOND, paths=["shop/**"], **check)
    assert bool(repo.memory.tick().merged) == (origin == "agent")
    ((name, patterns),) = check.items()
    (checking,) = (lesson for lesson in active(repo) if list(getattr(lesson, name)) == patterns)
    assert not account(repo, checking.id).vouched


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"needs": ["stubs/**"]}, {"needs": ["docs/**"]}),
        ({"needs": ["stubs/**"]}, {"on_code": ["rpc "]}),
        ({"forbid": ["shop_pb3"]}, {"paths": ["tests/**"]}),
    ],
)
def test_a_merge_never_changes_what_a_check_finds(repo, first, second):
    add(repo, FIRST, **{"paths": ["shop/**"]} | first)
    add(repo, SECOND, **{"paths": ["shop/**"]} | second)
    assert repo.memory.tick().merged == []


def test_a_pinned_lesson_keeps_its_version(repo):
    pinned = add(repo, FIRST)
    repo.memory.pin(pinned)
    add(repo, SECOND, on_command=["tox"])
    plain = add(repo, THIRD)
    assert [(merge.lesson, merge.into) for merge in repo.memory.tick().merged] == [(plain, pinned)]


def test_a_check_brings_its_record_along():
    stamp = {"format": 2, "at": "2026-01-01T00:00:00.000Z"}
    keeper = Lesson(**stamp, id="a" * 16, seq=1, text=FIRST)
    duplicate = Lesson(**stamp, id="b" * 16, seq=2, text=SECOND, forbid=("shop_pb3",))
    state = fold([keeper, duplicate])
    state.accounts[duplicate.id] = replace(state.accounts[duplicate.id], checks=CheckRecord(kept=5, caught=2))
    merged = (Merge(duplicate.id, keeper.id),)
    apply(state, Tick(**stamp, id="c" * 16, seq=3, number=1, day="2026-01-01", cap=5, upkeep={}, merged=merged))
    assert state.accounts[keeper.id].checks == CheckRecord(kept=5, caught=2)
