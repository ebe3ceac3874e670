import json
import time

import pytest

from darwin_memo.search.words import LessonIndex
from darwin_memo.store import codec, scan, writes
from darwin_memo.store.database import LESSON_VECTORS, vector_cache
from darwin_memo.store.folder import Store
from tests.agents.chat import Chat, shows
from tests.repo import Repo


def work_tree(repo, tmp_path, *start):
    repo.git("worktree", "add", "--quiet", "-b", "other", str(tmp_path / "other"), *start)
    return Repo(tmp_path / "other")


@pytest.fixture
def parsed(monkeypatch):
    """The files that had to be parsed."""
    paths, parse = [], codec.parse
    monkeypatch.setattr(codec, "parse", lambda path, data: paths.append(path) or parse(path, data))
    return paths


def test_a_new_work_tree_parses_only_what_differs_from_its_sibling(repo, tmp_path, parsed):
    kept = [repo.memory.add(f"Billing rule {number} about money.").id for number in range(4)]
    repo.commit()
    other = work_tree(repo, tmp_path)
    path = other.store / f"lessons/{kept[0]}.json"
    path.write_text(path.read_text().replace("money", "honey"))
    parsed.clear()
    assert [each.id for each in other.memory.search("honey")] == kept[:1]
    assert parsed == [f"lessons/{kept[0]}.json"]


def test_a_borrowed_index_answers_as_a_new_one_and_keeps_nothing_of_the_siblings_own(repo, tmp_path):
    repo.commit()
    before = repo.memory.search("billing"), repo.memory.stats()
    other = work_tree(repo, tmp_path)
    repo.memory.add("The zanzibar password is on the wiki.", on_code=["zanzibar"])
    repo.memory.refute(repo.lesson)
    assert repo.memory.search("zanzibar")
    with vector_cache(repo.store / LESSON_VECTORS) as vectors:
        vectors.put(1, [(7, b"zanzibar")])
    assert (other.memory.search("billing"), other.memory.stats()) == before
    assert not [
        file for file in (other.store / "local").iterdir() if file.is_file() and b"zanzibar" in file.read_bytes()
    ]


def test_vectors_are_borrowed_too(repo, tmp_path):
    repo.commit()
    with Store(repo.store).transaction() as tx, vector_cache(repo.store / LESSON_VECTORS) as vectors:
        ((_, key),) = LessonIndex(tx).words.text_keys()
        vectors.put(1, [(key, b"vector")])
    other = work_tree(repo, tmp_path)
    other.memory.stats()
    with vector_cache(other.store / LESSON_VECTORS) as vectors:
        assert vectors.of_model(1) == {key: b"vector"}


def test_a_sibling_that_still_has_a_forgotten_lesson_does_not_bring_it_back(repo, tmp_path):
    secret = repo.memory.add("The zanzibar password is on the wiki.").id
    repo.commit()
    repo.branch("later")
    repo.memory.forget(secret)
    repo.commit()
    repo.switch("main")
    assert repo.memory.search("zanzibar")
    other = work_tree(repo, tmp_path, "later")
    assert not other.memory.search("zanzibar")
    assert b"zanzibar" not in (other.store / "local/cache.sqlite").read_bytes()


def test_a_siblings_damaged_cache_is_not_borrowed(repo, tmp_path):
    repo.commit()
    before = repo.memory.search("billing")
    cache = repo.store / "local/cache.sqlite"
    cache.write_bytes(cache.read_bytes().replace(b"billing", b"payroll"))
    assert work_tree(repo, tmp_path).memory.search("billing") == before


def test_a_hook_sees_events_come_and_go_and_the_next_command_sees_one_edited_in_place(repo, monkeypatch):
    monkeypatch.setattr(scan, "_VISITS_BEFORE_WATCHING", 99)

    def status(hurried):
        time.sleep(0.03)  # Until the stamps are sure.
        store = Store(repo.store)
        store.hurried = hurried
        with store.transaction() as tx:
            return tx.account(repo.lesson).status

    repo.memory.remove(repo.lesson)
    (path,) = repo.store.glob("events/*/*.json")
    removal = path.read_text()
    assert status(True) == "removed"
    path.unlink()
    assert status(True) == "active"
    path.write_text(removal)
    assert status(True) == "removed"
    path.write_text(json.dumps(json.loads(removal) | {"action": "confirm"}))
    assert (status(True), status(False), status(True)) == ("removed", "active", "active")


def test_a_hook_outwaits_a_long_first_index_and_its_lesson_comes_with_the_next(repo):
    lesson = repo.memory.add("Start the database before migrating.", on_command=["migrate"]).id
    repo.configure(lock_timeout=0.05)
    chat = Chat(repo)
    sent = json.dumps(chat.fields | {"tool_name": "Bash", "tool_input": {"command": "make migrate"}})
    with writes.locked(repo.store / "local/lock", 5):
        assert not repo.cli("hook", "PreToolUse", feed=sent, DARWIN_MEMO_HOOK_SECONDS="1.5").stdout
    assert any(shows(chat.read("README"), lesson) for _ in range(40))
