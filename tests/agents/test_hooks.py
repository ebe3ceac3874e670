import json
import subprocess
import sys

import pytest

from darwin_memo.store.folder import Store
from darwin_memo.store.lock import locked
from tests.agents.chat import Chat, shows
from tests.repo import LESSON, QUERY


def hook(repo, event, **fields):
    sent = {"session_id": "one", "cwd": str(repo.path), "hook_event_name": event} | fields
    done = repo.cli("hook", event, feed=json.dumps(sent))
    assert not done.stderr
    return json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"] if done.stdout else ""


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not turn these into tests of speed."""
    monkeypatch.setenv("DARWIN_MEMO_HOOK_SECONDS", "60")


def test_a_prompt_recalls_once_for_each_conversation_and_again_after_compaction(repo):
    assert LESSON in hook(repo, "UserPromptSubmit", prompt=QUERY)
    assert hook(repo, "UserPromptSubmit", prompt=QUERY) == ""
    assert LESSON in hook(repo, "UserPromptSubmit", prompt=QUERY, session_id="../two")
    hook(repo, "SessionStart", source="compact")
    assert LESSON in hook(repo, "UserPromptSubmit", prompt=QUERY)
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize("how", ["query", "feedback", "commit"])
def test_what_a_prompt_was_served_is_published_later_at_its_own_commit(repo, how):
    base = repo.git("rev-parse", "HEAD")
    hook(repo, "UserPromptSubmit", prompt=QUERY)
    repo.commit({"shop/new.py": ""})
    {
        "query": lambda: repo.memory.query("sourdough"),
        "feedback": lambda: repo.memory.applied(repo.lesson),
        "commit": lambda: repo.cli("hook", "pre-commit"),
    }[how]()
    (ticket,) = repo.memory.tickets()
    assert (ticket.base, ticket.lessons) == (base, (repo.lesson,))
    repo.memory.abandon()
    assert repo.memory.query("sourdough").ticket is None


def test_the_brief_holds_pins_and_preferences_under_its_cap(repo):
    repo.memory.pin(repo.lesson)
    repo.memory.add("An ordinary fact.")
    for number in range(30):
        repo.memory.add(f"Preference {number}: " + "short names " * 10, kind="preference")
    brief = hook(repo, "SessionStart", source="startup")
    assert all(part in brief for part in (LESSON, "Preference", "more did not fit"))
    assert "ordinary" not in brief
    assert len(brief) <= 4 * 500
    assert hook(repo, "UserPromptSubmit", prompt=QUERY) == ""


@pytest.mark.parametrize("feed", ["", "{", "[]", '{"prompt": 5}', '{"cwd": "/nowhere", "prompt": "billing"}', "[" * 100_000], ids=range(6))  # fmt: skip
def test_bad_input_exits_with_zero_and_adds_nothing(repo, feed):
    assert repo.cli("hook", "UserPromptSubmit", "--unknown", feed=feed).stdout == ""


@pytest.mark.parametrize(("size", "cause"), [(1, "not JSON"), (17 << 20, "limit of 16 MiB")])
def test_input_that_cannot_be_read_is_named(repo, size, cause):
    assert cause in repo.cli("hook", "UserPromptSubmit", feed="{" * size).stderr


def test_an_unknown_event_says_so_and_exits_with_zero(repo):
    assert "no hook 'Pause'" in repo.cli("hook", "Pause", feed="{}").stderr


def test_a_held_lock_and_an_open_stdin_do_not_hold_the_agent(repo, monkeypatch):
    monkeypatch.delenv("DARWIN_MEMO_HOOK_SECONDS")
    repo.configure(lock_timeout=600)
    command = [sys.executable, "-m", "darwin_memo", "hook", "UserPromptSubmit"]
    with locked(repo.store / "local/lock", 1):
        for sent in (b"", json.dumps({"session_id": "one", "prompt": QUERY}).encode()):
            with subprocess.Popen(command, cwd=repo.path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
                process.stdin.write(sent)
                process.stdin.flush()
                assert (process.stdout.read(), process.wait()) == (b"", 0)
    monkeypatch.setenv("DARWIN_MEMO_HOOK_SECONDS", "60")
    assert LESSON in hook(repo, "UserPromptSubmit", prompt=QUERY)


def test_however_many_hooks_were_late_each_lesson_comes_once_afterwards(repo):
    lessons = [repo.memory.add(f"Rule {n}.", on_code=[rf"\bname{n}\b"]).id for n in range(9)]
    chat, heard = Chat(repo), ""
    with Store.at(repo.path).transaction():
        for n in range(9):
            given = {"file_path": str(repo.path / f"{n}.py"), "content": f"name{n} = 1"}
            sent = json.dumps(chat.fields | {"tool_name": "Write", "tool_input": given})
            assert not repo.cli("hook", "PostToolUse", feed=sent, DARWIN_MEMO_HOOK_SECONDS="0.05").stdout
    for _ in range(100):
        if not all(shows(heard, each) for each in lessons):
            heard += chat.write("other.py", "pass")
    assert [heard.count(f"[{each[:8]}]") for each in lessons] == [1] * 9
