import json
import os
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from darwin_memo import MemoError, Memory
from darwin_memo.store import writes
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import locked
from tools import stress, stress_agents


def test_concurrent_duplicates_become_one_lesson(repo):
    with ThreadPoolExecutor(6) as pool:
        runs = pool.map(lambda number: repo.process("add", f"Lesson number {number % 2}", "--json"), range(6))
        added = {json.loads(done.stdout)["id"] for done in runs}
    assert len(added) == 2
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
    from darwin_memo.lessons.add import new_lesson
    from darwin_memo.lessons.draft import make_draft

    with pytest.raises(KeyError), Store(repo.store).transaction() as tx:
        tx.append(new_lesson(tx, make_draft("Half done.")))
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


def in_child(work):
    """What `work` returns or is refused with, in a process whose limits it may change."""
    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            os.write(writing, repr(work()).encode())
        except MemoError as error:
            os.write(writing, f"Refused: {error}".encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        said = pipe.read()
    os.wait()
    return said


@pytest.mark.parametrize("room", [0, 600])
def test_a_full_disk_leaves_the_old_state_and_reading_goes_on(repo, tmp_path, room):
    (tmp_path / "rules.md").write_text(f"- Short enough.\n- {'Far too long. ' * 100}\n")
    before = repo.memory.stats()

    def when_full(work):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        return work()

    refusal = in_child(lambda: when_full(lambda: repo.memory.import_files(tmp_path / "rules.md")))
    assert refusal.startswith("Refused") and "too large" in refusal
    assert repo.lesson in in_child(lambda: when_full(lambda: repo.memory.search("billing")))
    assert repo.memory.stats() == before


def test_a_read_only_store_is_read_and_refuses_writes(repo):
    before = repo.memory.stats()
    for path in (repo.store, *repo.store.rglob("*")):
        path.chmod(0o555 if path.is_dir() else 0o444)

    def work():
        os.chdir(repo.path)
        if os.getuid() == 0:  # Permissions do not bind root.
            os.setuid(65534)
        memory = Memory(Store(Path(".darwin-memo")))
        assert memory.stats() == before
        memory.add("Never written.")

    refusal = in_child(work)
    assert refusal.startswith("Refused") and "read-only" in refusal
    assert repo.memory.stats() == before


@pytest.mark.slow
def test_mixed_writers_lose_nothing(tmp_path):
    assert stress.write_together(tmp_path / "shop", processes=4, writes=5) == 20


def test_parallel_hooks_serve_each_lesson_once(tmp_path):
    assert stress.hook_together(tmp_path / "shop", processes=2, edits=4) == 8


@pytest.mark.slow
def test_parallel_sweeps_take_each_comment_once(tmp_path):
    assert stress.sweep_together(tmp_path / "team", processes=3, comments=5) == 5


@pytest.mark.slow
def test_a_kill_at_any_point_leaves_the_old_state_or_the_new(tmp_path):
    outcomes = stress.kill_at_random(tmp_path / "shop", kills=36, seed=1)
    assert outcomes.total() == 36
    assert {state for _, state in outcomes} == {"old", "new"}


@pytest.mark.slow
@pytest.mark.parametrize("work_trees", [1, 3])
def test_agents_that_commit_at_once_lose_nothing_and_hear_each_obligation_once(tmp_path, work_trees):
    outcome = stress_agents.commit_together(tmp_path, agents=3, rounds=1, work_trees=work_trees)
    assert (outcome.conversations, outcome.faults) == (3, [])
