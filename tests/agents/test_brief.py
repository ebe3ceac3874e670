"""A conversation starts with the brief, and hears little more."""

import subprocess
import sys

import pytest

from darwin_memo.agents.clients import CLIENTS
from tests.agents import payloads
from tests.agents.chat import Chat, call, hear, shows, taught
from tests.repo import LESSON, QUERY, TESTS


def test_with_a_complete_brief_a_task_without_findings_gets_no_further_word(repo):
    lesson = taught(repo, "`settle_up` is idempotent.", paths=["shop/**"], on_code=["settle"], when="Settling")
    taught(repo, "Lint before you commit.", on_command=["git commit"])
    chat = Chat(repo)
    brief = chat.start()
    assert f"[{lesson[:8]}] `settle_up` is idempotent. (For shop/**)\n    When: Settling" in brief
    assert LESSON in brief and "The brief is complete" in brief
    assert "memory_" not in brief
    later = chat.prompt(QUERY) + chat.read("shop/calc.py") + chat.append("shop/calc.py", "settle_up = 1")
    later += chat.write("tests/test_calc.py", f"{TESTS}\n") + chat.run("python -m pytest -q")
    later += chat.run("git commit -qam Work") + chat.stop()
    assert later == ""


def test_a_command_or_an_error_brings_its_lesson_once_more(repo):
    lesson = taught(repo, "Start the database first.", on_command=["^echo migrate"], on_error=["refused"])
    chat = Chat(repo)
    assert shows(chat.start(), lesson)
    for command in ("echo migrate", 'python -c \'exit("ref" + "used")\''):
        assert shows(chat.run(command), lesson)
        assert not chat.run(command)


def test_a_commands_edit_repeats_no_lesson_of_the_brief(repo):
    lesson = taught(repo, "Convert amounts with to_money.", paths=["shop/**"], on_code=["float"])
    chat = Chat(repo)
    assert shows(chat.start(), lesson)
    assert not chat.run("echo 'x = float(1)' > shop/new.py")


def test_it_comes_again_after_compaction_and_to_a_subagent_but_not_on_resuming_or_forking(repo):
    chat = Chat(repo)
    assert LESSON in chat.start()
    assert not chat.start("resume")
    assert not Chat(repo, "copy").start("fork") + Chat(repo, "copy").prompt(QUERY)
    assert LESSON in Chat(repo, "from before connect").start("resume")
    assert LESSON in chat.start("compact")
    assert LESSON in Chat(repo, agent_id="helper").hook("SubagentStart")


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("skipped", [(), ("start",), ("start", "prompt")])
def test_every_client_gets_it_once_with_or_without_a_start(repo, client, skipped):
    steps = payloads.work(client, repo.path)
    replies = [hear(name, payload, client) for step, (name, payload) in steps.items() if step not in skipped]
    assert sum(LESSON in reply for reply in replies) == 1


def test_a_lesson_that_arrives_later_comes_with_the_next_prompt_but_not_to_its_writer(repo):
    chat = Chat(repo)
    chat.start()
    call(repo, "memory_add", text="Refunds need the order id.")
    assert not chat.prompt("Go on")
    pulled = repo.memory.add("Exports have a header.").id
    told = chat.prompt("Go on")
    assert shows(told, pulled) and LESSON not in told


def test_the_command_shows_it_in_order_within_its_budget_and_records_nothing(repo):
    memory = repo.memory
    scoped = [memory.add(f"Advice {n}: " + "short names " * 10, paths=["shop/**"]).id for n in range(9)]
    note = memory.add("Refunds need the order id.", origin="agent").id
    memory.pin(scoped[5])
    memory.refute(scoped[0])
    repo.configure(recall={"brief_tokens": 250})
    before, brief = repo.records(), repo.json("brief")
    assert [lesson["id"] for lesson in brief["lessons"]] == [scoped[5], repo.lesson, note, *scoped[1:3]]
    assert (brief["left_out"], brief["tokens"] <= 250, len(brief["text"]) <= 1000) == (6, True, True)
    assert brief["text"].count("(An agent's note)") == 1 and "no room for 6 more lessons" in brief["text"]
    assert repo.records() == before
    assert "in the brief" in memory.why(note).serving
    assert "no room for it. It comes when the work meets its paths" in repo.cli("why", scoped[0]).stdout


def test_it_is_never_over_the_clients_cap(repo):
    for number in range(12):
        repo.memory.add(f"Advice {number}: " + "größere Namen " * 100)
    repo.configure(recall={"brief_tokens": 20_000})
    assert 6_000 < len(Chat(repo).start().encode()) <= 10_000
    assert repo.memory.brief("claude-code").left_out > repo.memory.brief().left_out == 0


def test_a_rule_that_the_client_loads_takes_no_room_unless_a_subagent_lacks_it(repo):
    repo.commit({"CLAUDE.md": "- Refunds go through the ledger, never by hand.\n"})
    repo.memory.import_files()
    chat = Chat(repo)
    brief = chat.start()
    assert "no other lessons to fetch" in brief
    assert "never by hand" not in brief + call(repo, "memory_query", query="refunds through the ledger")
    assert "never by hand" in Chat(repo, agent_id="1", agent_type="Explore").hook("SubagentStart")
    assert [repo.memory.brief(client).loaded for client in ("claude-code", "codex")] == [1, 0]


def test_the_holdout_withholds_all_but_pinned_lessons_and_the_ticket_says_so(repo):
    pinned = repo.memory.add("No deploys on Friday.").id
    repo.memory.pin(pinned)
    repo.configure(holdout={"share": 1.0})
    repo.commit()
    chat = Chat(repo)
    told = chat.start() + chat.prompt(QUERY) + call(repo, "memory_query", query=QUERY)
    assert shows(told, pinned) and repo.lesson[:8] not in told and "complete" not in told
    assert [lesson.id for lesson in repo.memory.brief().lessons] == [pinned]
    chat.append("shop/calc.py", "x = 1")
    repo.git("add", "shop")
    repo.cli("hook", "pre-commit")
    (ticket,) = repo.memory.tickets()
    assert (ticket.lessons, ticket.withheld) == ((pinned,), (repo.lesson,))


def test_after_a_complete_brief_the_prompt_hook_opens_no_store_and_loads_no_model(repo):
    chat = Chat(repo)
    chat.start()
    chat.run("true")
    chat.prompt(QUERY)
    command = [sys.executable, "-X", "importtime", "-m", "darwin_memo", "hook", "UserPromptSubmit"]
    sent = f'{{"session_id": "one", "prompt": "{QUERY}"}}'
    before = (repo.store / "local/served").stat().st_mtime_ns
    done = subprocess.run(command, cwd=repo.path, input=sent, capture_output=True, text=True)
    assert not done.stdout and "darwin_memo.store" not in done.stderr
    assert (repo.store / "local/served").stat().st_mtime_ns == before
