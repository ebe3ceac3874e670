"""Hooks as their own processes: their replies, their deadlines and bad input."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from darwin_memo.agents.clients import CLIENTS, load_client
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import locked
from tests.agents import payloads
from tests.agents.chat import Chat, shows, without_room
from tests.repo import LESSON, QUERY, SHOP, Repo


def hook(repo, event, **fields):
    sent = {"session_id": "one", "cwd": str(repo.path), "hook_event_name": event} | fields
    done = repo.cli("hook", event, feed=json.dumps(sent))
    assert not done.stderr
    return json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"] if done.stdout else ""


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not turn these into tests of speed."""
    monkeypatch.setenv("DARWIN_MEMO_HOOK_SECONDS", "60")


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


@pytest.mark.slow
def test_however_many_hooks_were_late_each_lesson_comes_once_afterwards(repo):
    lessons = [repo.memory.add(f"Rule {n}.", on_code=[rf"\bname{n}\b"]).id for n in range(9)]
    without_room(repo)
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


@pytest.mark.parametrize("client", ["gemini", *(pytest.param(name, marks=pytest.mark.slow) for name in CLIENTS if name != "gemini")])  # fmt: skip
def test_each_client_gets_each_lesson_once_and_nothing_is_recorded_that_it_dropped(tmp_path, client):
    repo = Repo.create(tmp_path / "shop", SHOP | {"shop/calc.py": payloads.OLD})
    cued = {
        "read": repo.memory.add("Totals are in cents.", paths=["shop/calc.py"]).id,
        "edit": repo.memory.add("Halves go to even.", on_code=[r"round\("]).id,
        "command": repo.memory.add("The check needs a region.", on_command=["^make check"]).id,
        "failure": repo.memory.add("Load the tax fixture.", on_error=["KeyError: 'vat'"]).id,
        "prompt": repo.lesson,
    }
    without_room(repo)
    replies = {}
    for step, (name, payload) in payloads.work(client, repo.path).items():
        if step == "edit":
            repo.write({"shop/calc.py": payloads.NEW})
        feed = json.dumps(payload)
        replies[step] = repo.cli("hook", name, "--client", client, feed=feed, DARWIN_MEMO_HOOK_SECONDS="60").stdout
        assert name in load_client(client).delivers or not replies[step]
    for step, lesson in cued.items():
        assert sum(shows(each, lesson) for each in replies.values()) == 1, step
    assert shows(replies["edit"], cued["edit"])
    assert not replies["stop"]
    repo.git("add", "shop")
    repo.cli("hook", "pre-commit")
    assert set(repo.memory.tickets()[0].lessons) == set(cued.values())


def test_an_answer_that_came_too_late_is_not_recorded_and_comes_with_the_next_hook(repo, monkeypatch):
    monkeypatch.setenv("DARWIN_MEMO_HOOK_SECONDS", "0.2")
    repo.configure(lock_timeout=600)
    command = [sys.executable, "-m", "darwin_memo", "hook", "UserPromptSubmit"]
    sent = json.dumps({"session_id": "one", "prompt": QUERY})
    with locked(repo.store / "local/lock", 1):
        assert subprocess.run(command, cwd=repo.path, input=sent, capture_output=True, text=True).stdout == ""
    chat = Chat(repo)
    told = next(filter(None, (chat.read("pyproject.toml") for _ in range(200))))
    assert LESSON in told
    repo.cli("connect", "claude-code")
    assert "hooks last ran on" in (said := repo.cli("doctor", PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}").stdout)  # fmt: skip
    assert "ran out of time in 1 of" in " ".join(said.split())


def test_a_read_only_checkout_is_served_without_a_ticket(repo):
    shutil.rmtree(repo.store / "local")
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] * (os.getuid() == 0)
    subprocess.run(["chmod", "-R", "a-w", repo.path], check=True)

    def run(*words, feed=""):
        command = [*unprivileged, sys.executable, "-m", "darwin_memo", *words]
        patient = os.environ | {"DARWIN_MEMO_HOOK_SECONDS": "60"}
        return subprocess.run(command, cwd=repo.path, input=feed, capture_output=True, text=True, env=patient).stdout

    try:
        answer = json.loads(run("query", QUERY, "--json"))
        assert (answer["ticket"], answer["lessons"][0]["text"]) == (None, LESSON)
        assert LESSON in run("hook", "UserPromptSubmit", feed=json.dumps({"session_id": "one", "prompt": QUERY}))
    finally:
        subprocess.run(["chmod", "-R", "u+w", repo.path], check=True)
