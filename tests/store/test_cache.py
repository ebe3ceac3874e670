import os
import shutil
import time
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from darwin_memo.ledger.fold import fold
from darwin_memo.ledger.state import State
from darwin_memo.store import cache, codec, scan
from darwin_memo.store.folder import Store
from tests.histories import histories
from tests.repo import LESSON, Repo

TABLES = [name for name in State.__struct_fields__ if name != "steps"]


@pytest.mark.slow
def test_the_cache_equals_a_cold_fold_however_files_come_and_go(tmp_path_factory):
    filled, shrunk = Counter(), Counter()

    @settings(max_examples=60)
    @given(histories(), st.randoms(use_true_random=False), st.sampled_from([2, 5000]), st.sampled_from([1, 99]))
    def check(records, random, rewind, visits):
        root = tmp_path_factory.mktemp("store") / ".darwin-memo"
        for before, after in pairwise(compared_folds(root, records, random, rewind, visits)):
            filled.update(name for name in TABLES if getattr(after, name))
            shrunk.update(name for name in TABLES if getattr(before, name).keys() - getattr(after, name).keys())

    for number in range(20):  # One round of examples may happen to hold no proposal.
        seed(number)(check)()
        if min(filled[name] for name in TABLES) >= 10 and shrunk["cited"] and shrunk["proposed"]:
            break
    # Empty tables would be equal whatever the cache did.
    assert min(filled[name] for name in TABLES) >= 10, filled
    assert shrunk["cited"] and shrunk["proposed"], shrunk


def compared_folds(root, records, random, rewind, visits):
    root.mkdir()
    (root / "config.yaml").write_text("")
    present = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "REWIND", rewind)
        patch.setattr(scan, "_VISITS_BEFORE_WATCHING", visits)
        patch.setattr(scan, "_CLOCK_STEP", random.choice([0, scan._CLOCK_STEP]))
        for _ in range(6):
            for record in random.sample(records, random.randint(1, len(records) // 2)):
                path = root / codec.path_of(record)
                if record.id in present and random.random() < 0.4:
                    path.unlink()
                    del present[record.id]
                else:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(codec.encode(record))
                    present[record.id] = record
            cold = fold(present.values())
            with Store(root).transaction() as tx:
                for name in TABLES:
                    assert dict(getattr(tx.state, name)) == getattr(cold, name), name
                for lesson in cold.accounts:
                    assert tx.steps(lesson) == [step for step in cold.steps if step.lesson == lesson]
            yield cold


def test_a_hand_edit_is_seen_even_with_the_same_size_and_time(repo):
    assert repo.memory.search("billing")
    path = repo.store / f"lessons/{repo.lesson}.json"
    before = path.stat()
    path.write_text(path.read_text().replace("billing", "payroll"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not repo.memory.search("billing")
    assert [lesson.id for lesson in repo.memory.search("payroll")] == [repo.lesson]
    path.unlink()
    assert repo.memory.list(all=True) == []


def test_the_index_follows_a_checkout(repo):
    repo.branch("other")
    repo.memory.add("Invoices are numbered without gaps.")
    repo.commit()
    assert repo.memory.search("invoices")
    repo.switch("main")
    assert not repo.memory.search("invoices")


@pytest.mark.parametrize("damage", ["deleted", "garbage", "truncated", "middle"])
def test_a_damaged_cache_is_rebuilt(repo, damage):
    before = repo.memory.search("billing"), repo.memory.stats()
    path = repo.store / "local/cache.sqlite"
    data = path.read_bytes()
    if damage == "deleted":
        shutil.rmtree(path.parent)
    else:
        middle = data[:8192] + b"\xff" * (len(data) - 8192)
        path.write_bytes({"garbage": b"x" * 5000, "truncated": data[:5000], "middle": middle}[damage])
    assert (repo.memory.search("billing"), repo.memory.stats()) == before
    assert before[0][0].text == LESSON


def test_the_hash_ignores_line_ends_marks_and_key_order_but_not_content(repo):
    import json

    before = repo.memory.stats().hash
    path = repo.store / f"lessons/{repo.lesson}.json"
    fields = json.loads(path.read_text())
    path.write_bytes(json.dumps(fields, indent=4, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"))
    assert repo.memory.stats().hash == before
    path.write_text(json.dumps(fields | {"text": "Another."}))
    assert repo.memory.stats().hash != before


@pytest.mark.parametrize("visits", [1, 99], ids=["watching", "scanning"])
def test_a_warm_process_answers_as_a_cold_one_whatever_happens_to_the_files(repo, tmp_path, monkeypatch, visits):
    monkeypatch.setattr(scan, "_VISITS_BEFORE_WATCHING", visits)
    lessons, memory = repo.store / "lessons", repo.memory
    others = [memory.add(f"Billing rule {number} about money.").id for number in range(4)]
    shutil.copytree(lessons, tmp_path / "older")
    paths = [lessons / f"{each}.json" for each in others]

    def swap_folder():
        lessons.rename(tmp_path / "aside")
        (tmp_path / "older").rename(lessons)

    for number, change in enumerate(
        (
            lambda: paths[0].write_text(paths[0].read_text().replace("money", "honey")),
            paths[1].unlink,
            lambda: paths[2].rename(lessons / f"{'a' * 16}.json"),
            lambda: repo.cli("remove", others[3]),
            swap_folder,
            lambda: shutil.rmtree(repo.store / "local"),
            lambda: repo.configure(economy={"cap": 0.5, "start": 0.5}),
            lambda: shutil.rmtree(repo.store / "events"),
        )
    ):
        time.sleep(0.03)  # Until the stamps are sure.
        before = memory.search("billing money"), memory.stats()
        change()
        cold = Repo(shutil.copytree(repo.path, tmp_path / f"cold-{number}")).memory
        assert (memory.search("billing money"), memory.stats()) == (cold.search("billing money"), cold.stats())
        assert number == 5 or memory.stats() != before[1]
