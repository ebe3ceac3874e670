import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from darwin_memo import MemoError
from darwin_memo.store import writes
from darwin_memo.store.folder import Store
from darwin_memo.store.lock import locked


def test_concurrent_processes_wait_their_turn_and_lose_nothing(repo):
    with ThreadPoolExecutor(6) as pool:
        added = list(pool.map(lambda n: repo.json("add", f"Lesson number {n % 12}")["id"], range(24)))
    assert len(set(added)) == 12
    assert {lesson.id for lesson in repo.memory.list()} == {repo.lesson, *added}


def test_a_writer_waits_for_the_lock_and_gives_up_at_the_limit(repo):
    repo.configure(lock_timeout=0.05)
    with locked(repo.store / "local/lock", 1), pytest.raises(MemoError, match="lock_timeout"):
        repo.memory.add("Never written.")
    repo.configure(lock_timeout=60)
    with locked(repo.store / "local/lock", 1):
        waiting = threading.Thread(target=repo.memory.add, args=["Written later."])
        waiting.start()
        waiting.join(0.2)
        assert len(repo.records()) == 1
    waiting.join()
    assert len(repo.records()) == 2


@pytest.mark.parametrize(("dying_call", "survivors"), [("rename", 0), ("replace", 3)])
def test_a_crash_in_a_write_of_several_files_leaves_all_or_none(repo, tmp_path, dying_call, survivors):
    source = tmp_path / "lessons.jsonl"
    source.write_text("".join(f'{{"text": "Imported {n}"}}\n' for n in range(3)))
    child = os.fork()
    if child == 0:
        real, calls = getattr(os, dying_call), []

        def dying(*args):
            if dying_call == "rename" or calls:
                os._exit(9)
            calls.append(real(*args))

        setattr(writes.os, dying_call, dying)
        repo.memory.import_files(source)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert len(repo.memory.list()) == 1 + survivors


def test_an_error_before_the_end_writes_nothing(repo):
    from darwin_memo.actions.add import new_lesson
    from darwin_memo.intake.drafts import draft

    with pytest.raises(KeyError), Store(repo.store).transaction() as tx:
        tx.append(new_lesson(tx, draft("Half done.")))
        raise KeyError
    assert len(repo.records()) == len(repo.memory.list()) == 1


@pytest.mark.parametrize(
    ("content", "fault"), [("", "it is empty"), ('{"type": "les', "not JSON"), ("<<<<<<< ours\n{}", "conflict markers")]
)
def test_a_damaged_record_is_named_and_the_tick_removes_nothing(repo, content, fault):
    doomed = repo.memory.add("Today's deploy failed.", kind="event").id
    (repo.store / f"lessons/{repo.lesson}.json").write_text(content)
    done = repo.cli("tick", "--count", "3")
    assert f"lessons/{repo.lesson}.json" in done.stderr
    assert fault in done.stderr
    assert [lesson.id for lesson in repo.memory.list()] == [doomed]
    repo.git("checkout", "--", ".darwin-memo")
    assert repo.memory.tick().removed == [doomed]


def test_a_newer_format_is_refused(repo):
    (repo.store / f"lessons/{'b' * 16}.json").write_text('{"format": 2, "type": "hologram"}')
    with pytest.raises(MemoError, match=r"format 2.*Upgrade"):
        repo.memory.list()
