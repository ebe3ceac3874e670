"""`impact` counts what was recorded, and says where nothing was."""

import asyncio
import json
import math

import mcp
import pytest
from msgspec.structs import replace

from darwin_memo.base.text import estimate_tokens
from darwin_memo.evaluation.report import read_report, write_report
from darwin_memo.impact import impact
from darwin_memo.mcp.server import build_server
from darwin_memo.store.folder import Store
from tests.agents.chat import Chat, taught
from tests.aging import as_first_released, backdate, clock_at
from tests.github.conftest import hub, new_hub
from tests.github.test_sweep import BREAK, FIX
from tests.repo import BAD, GOOD, QUERY

__all__ = ["hub", "new_hub"]


def figures(repo, **options):
    return impact(Store(repo.store), **options).figures


def test_the_tokens_are_those_that_reached_the_agent_and_add_no_file(repo):
    repo.memory.add("Never mark.", forbid=["mark"])
    repo.commit()
    repo.cli("hook", "install")
    repo.branch("work")
    chat = Chat(repo)
    heard = [chat.prompt(QUERY), chat.append("shop/calc.py", "mark = 1"), chat.stop()]
    assert all(heard) and figures(repo).tokens == 0
    heard.append(repo.memory.query(QUERY).text())
    assert len(chat.commit()) == 1
    assert (figures(repo).tokens, figures(repo).tasks) == (sum(map(estimate_tokens, heard)), 1)
    repo.memory.query(QUERY)
    assert repo.git("status", "--porcelain") == ""


def test_a_finding_is_a_catch_only_once_the_change_is_accepted_without_it(repo):
    lesson = repo.memory.add("Never print in the shop.", forbid=[r"print\("]).id
    repo.commit()
    for name, final in (("heeded", f"{GOOD}# Quiet.\n"), ("overruled", f"{GOOD}print(1)\n")):
        repo.branch(name)
        chat, before = Chat(repo, name), figures(repo).caught
        chat.write("shop/calc.py", f"{GOOD}print(1)\n")
        chat.write("shop/calc.py", final)
        repo.commit()
        assert figures(repo).caught == before
        settlement = repo.memory.evaluate().settlement
        repo.commit()
        repo.git("branch", "-f", "main")
        if name == "heeded":
            (deed,) = (each for each in repo.json("impact")["deeds"] if each["kind"] == "caught")
            assert (deed["task"], deed["name"], deed["lessons"][0]["id"]) == (settlement, name, lesson)
    assert (figures(repo).caught, figures(repo).overruled) == (1, 1)
    repo.memory.forget(lesson)
    assert (figures(repo).caught, "(forgotten)" in repo.cli("impact").stdout) == (1, True)


def test_an_error_counts_once_however_many_lessons_it_brought_and_not_if_they_were_unrelated(repo):
    lessons = [repo.memory.add(text, on_error=["test_add"]).id for text in ("Mind the sign.", "Sums are exact.")]
    repo.commit()
    repo.branch("work")
    chat = Chat(repo)
    chat.write("shop/calc.py", BAD)
    chat.run("python -m pytest -q")
    chat.write("shop/calc.py", f"{GOOD}# Right.\n")
    chat.run("python -m pytest -q")
    repo.git("add", "shop")
    repo.cli("hook", "pre-commit")
    assert (figures(repo).errors, figures(repo).mended) == (1, 1)
    repo.cli("task", "applied", *(word for each in lessons for word in ("--unrelated", each)))
    assert figures(repo).errors == 0


def test_imports_edits_duplicates_and_rejected_lessons_are_not_learned(repo):
    memory = repo.memory
    repo.commit({"AGENTS.md": "- Keep every invoice for ten years.\n"})
    memory.import_files(repo.path / "AGENTS.md")
    memory.edit(memory.add("Refunds need the order id.", origin="agent").id, text="Refunds need the order's id.")
    memory.add("Don't cache the tax table.")
    memory.add("Do not cache the tax table.")
    assert memory.tick().merged
    memory.reject(memory.add("Trust the vendor.", origin="external").id)
    memory.add("Trust the forum.", origin="external")
    found = figures(repo)
    assert (found.learned, found.by_agents, found.held, found.imported) == (3, 1, 1, 1)


@pytest.mark.slow
def test_every_attempt_is_timed_once_and_ci_apart_from_local_runs(repo, tmp_path):
    repo.memory.query(QUERY)
    for name, calc in (("first", BAD), ("second", f"{GOOD}# Right.\n")):
        repo.commit({"shop/calc.py": calc})
        repo.cli("task", "evaluate", "--no-settle", "--output", tmp_path / name)
    first, second = (read_report(tmp_path / name / "report.json") for name in ("first", "second"))
    assert first.seconds > 0 and figures(repo).local_seconds == 0
    write_report(replace(second, run="https://ci.example/7", seconds=89.5), tmp_path / "second")
    repo.memory.settle(tmp_path / "first", tmp_path / "second")
    found = figures(repo)
    both_ran_here = math.ceil(first.seconds + second.seconds)
    assert (found.ci_seconds, found.local_seconds, found.untimed) == (90, both_ran_here, 0)
    assert "CI minutes 1.5 " in " ".join(repo.cli("impact").stdout.split())


@pytest.mark.slow
def test_a_sweep_records_the_time_of_each_run_and_what_a_later_one_repaired(hub):
    pull = hub.propose("billing", BREAK)
    hub.update(pull, FIX)
    hub.merge(pull)
    (judged,) = hub.sweep().tasks
    (cost,) = impact(Store(hub.landed().store)).costs
    assert (cost.seconds.ci > 0, cost.seconds.local, cost.tokens > 0) == (True, 0, True)
    assert "A later attempt repaired 1" in judged.reason


@pytest.mark.slow
def test_older_records_are_said_to_lack_their_costs(repo):
    repo.task({"README": "Work."})
    as_first_released(repo)
    said = " ".join(repo.cli("impact", "--all").stdout.split())
    assert "Tokens served - not recorded for 1 task" in said
    assert "CI minutes - not recorded for 1 task" in said


@pytest.mark.parametrize(
    ("as_of", "counted"), [("2025-02-28", 0), ("2025-03-01", 1), ("2025-03-30", 1), ("2025-03-31", 0)]
)
def test_thirty_days_take_in_their_first_and_last(repo, as_of, counted):
    repo.memory.query(QUERY)
    backdate(repo, "2025-03-01")
    found = figures(repo, as_of=as_of)
    assert (found.learned, found.tasks, found.until) == (counted, counted, as_of)


def test_a_wrong_date_is_refused_and_an_early_one_is_empty(repo):
    assert "is not a date" in repo.cli("impact", "--as-of", "soon", code=1).stderr
    assert repo.json("impact", "--as-of", "0001-01-02")["deeds"] == []


@pytest.mark.slow
@pytest.mark.parametrize("settles_first", [True, False])
def test_a_catch_that_a_settlement_and_a_tick_both_saw_counts_once(repo, settles_first):
    taught(repo, "Never print in the shop.", forbid=[r"print\("])
    repo.cli("hook", "install")
    repo.branch("quiet")
    chat = Chat(repo)
    chat.append("shop/calc.py", "print(1)")
    chat.write("shop/calc.py", f"{GOOD}# Quiet.\n")
    chat.commit()
    (ticket,) = repo.memory.tickets()
    repo.switch("main")
    repo.git("merge", "--squash", "quiet")
    landed = repo.commit(message="Be quiet")
    steps = [repo.memory.tick, lambda: repo.memory.evaluate(ticket=ticket.id, head="quiet")]
    for step in reversed(steps) if settles_first else steps:
        step()
        (catch,) = (deed for deed in repo.json("impact")["deeds"] if deed["kind"] == "caught")
        assert (figures(repo).caught, catch["where"]) == (1, "shop/calc.py:7")
    assert (catch["name"], catch["commit"]) == ("quiet", landed)


@pytest.mark.slow
def test_each_abstention_adds_its_time_in_its_own_month(repo):
    repo.configure(evaluation={"command": "sleep 1"})
    repo.commit()
    with clock_at("2025-03-01"):
        assert repo.task({"README": "Work."}, may_abstain=True).result == "abstained"
    repo.memory.evaluate()
    took = sum(read_report(path).seconds for path in repo.store.glob("local/attempts/*/*/report.json"))
    first, second = figures(repo, as_of="2025-03-01").local_seconds, figures(repo).local_seconds
    assert min(first, second) >= 1
    assert first + second == figures(repo, days=36_500).local_seconds == math.ceil(took)


def test_the_tools_definitions_are_counted_as_the_server_lists_them(repo):
    async def listing():
        async with mcp.Client(build_server(repo.path)) as client:
            return [tool.model_dump(by_alias=True, exclude_none=True) for tool in (await client.list_tools()).tools]

    assert figures(repo).tool_tokens == pytest.approx(estimate_tokens(json.dumps(asyncio.run(listing()))), rel=0.05)
    assert f"{figures(repo).tool_tokens} more a request for the tools' definitions" in repo.cli("impact").stdout


@pytest.mark.slow
def test_the_holdout_counts_the_tokens_that_its_tasks_count(repo):
    repo.configure(holdout={"share": 0.5})
    repo.commit()
    task = repo.task({"README": "Work."}).settlement
    (arm,) = repo.json("report")["studies"][0]["comparison"]["arms"]
    assert arm["served"] == repo.json("task", "show", task)["cost"]["tokens"] > 0
