import asyncio
import json

import mcp
import pytest

from darwin_memo.mcp.server import build_server
from tests.agents.chat import Chat, shows
from tests.repo import LESSON, QUERY, TESTS

TEST = "python -m pytest -q 2>&1 | tail -3; git status --short"


@pytest.fixture
def chat(repo):
    repo.branch("work")
    return Chat(repo)


def call(repo, tool, **arguments):
    async def session():
        async with mcp.Client(build_server(repo.path)) as client:
            return (await client.call_tool(tool, arguments)).content[0].text

    return asyncio.run(session())


def test_the_first_passing_tests_after_an_edit_bring_both_questions_once(repo, chat):
    chat.prompt(QUERY)
    assert not chat.run(TEST)
    chat.append("shop/calc.py", "RATE = 1")
    assert not chat.run("python -m compileall -q shop")
    told = chat.run(TEST)
    assert all(part in told for part in ("Before you commit", repo.lesson[:8], "memory_feedback", "memory_add"))
    assert not chat.run(TEST)
    assert call(repo, "memory_feedback", applied=[]) == "Recorded."
    assert not chat.stop()


def test_tests_that_pass_beside_a_failing_step_count_and_failing_ones_do_not(chat):
    chat.append("shop/calc.py", "def add(a, b): return None")
    assert "memory_add" not in chat.run("python -m pytest -q; no-such-linter")
    chat.repo.git("checkout", "shop/calc.py")
    chat.append("shop/calc.py", "RATE = 1")
    assert "memory_add" in chat.run("python -m pytest -q; no-such-linter")


@pytest.mark.parametrize(
    "edit",
    [
        "python - <<'END'\nopen('shop/calc.py', 'a').write('RATE = 1')\nEND\n",
        "echo 'RATE = 1' >> shop/calc.py; ",
        "sed -i '$a RATE = 1' shop/calc.py && ",
    ],
)
def test_an_edit_through_the_shell_brings_its_lessons_and_the_reminder(repo, chat, edit):
    by_file = repo.memory.add("Rates are whole.", paths=["shop/calc.py"]).id
    by_line = repo.memory.add("Name a rate after its tax.", on_code=["^RATE"]).id
    chat.prompt("Tidy the imports in the shop")
    assert not chat.run("cat > notes.txt <<END\npytest\nEND")
    told = chat.run(edit + TEST)
    assert shows(told, by_file) and shows(told, by_line) and "memory_add" in told
    assert not chat.run("tee notes.txt < shop/__init__.py")


@pytest.mark.parametrize(("rule", "comes"), [("The ledger has", False), ("Always open", True)])
def test_an_error_brings_a_loaded_rule_again_only_if_that_is_an_order(repo, chat, rule, comes):
    repo.commit(
        {
            "CLAUDE.md": f"- {rule} a frozen accounting period.\n",
            "fail.py": "raise KeyError('frozen accounting period')",
        }
    )
    repo.cli("import")
    assert ("it fits this error" in chat.run("python fail.py")) == comes


def test_tests_that_only_follow_a_change_are_no_repair(repo, chat):
    chat.append("shop/calc.py", "def double(a): return 3 * a")
    assert not chat.run("python -m pytest -q")
    chat.write("tests/test_calc.py", TESTS.replace("== 4", "== 6"))
    assert "Before you commit" in chat.run("python -m pytest -q")
    assert "failed, and passed" not in chat.stop()


@pytest.mark.parametrize("reason", ["tests alone", "enough lessons", "turned off"])
def test_nothing_is_asked_where_there_is_little_to_learn(repo, chat, reason):
    repo.configure(recall={"questions": reason != "turned off"})
    for topic in ("Rates are whole.", "Totals carry tax.", "Nothing is negative.") * (reason == "enough lessons"):
        repo.memory.add(topic, paths=["shop/calc.py"], origin="agent")
    chat.append("tests/test_calc.py" if reason == "tests alone" else "shop/calc.py", "RATE = 1")
    assert "memory_add" not in chat.run(TEST)


@pytest.mark.parametrize("in_this_conversation", [True, False])
def test_an_agent_that_has_just_saved_a_lesson_is_not_asked_for_one(repo, chat, in_this_conversation):
    if in_this_conversation:
        chat.prompt("Tidy the imports in the shop")
    call(repo, "memory_add", text="Rates are whole.", paths=["shop/calc.py"])
    chat.append("shop/calc.py", "RATE = 1")
    assert ("save it with memory_add" in chat.run(TEST)) != in_this_conversation


@pytest.mark.parametrize(
    "describing",
    ["Billing money is kept in `MoneyBag` objects.", "`Purse`, `MoneyBag(cents)`: Keep billing money in one place."],
)
def test_of_a_loaded_rule_file_only_an_order_comes_again_and_a_query_repeats_nothing(repo, chat, describing):
    rules = f"- {describing}\n- Never pass `round_money` a float.\n"
    repo.commit({"CLAUDE.md": rules})
    repo.cli("import")
    ids = {lesson.text: lesson.id for lesson in repo.memory.list()}
    description, order = (ids[line[2:]] for line in rules.splitlines())
    chat.prompt("Tidy the imports in the shop")
    answer = call(repo, "memory_query", query="billing money MoneyBag rounding")
    assert LESSON in answer
    assert not shows(answer, description)
    told = chat.append("shop/calc.py", "total = round_money(MoneyBag())")
    assert (shows(told, order), shows(told, description)) == (True, False)


def test_a_lesson_does_not_come_back_to_the_task_that_saved_it(repo, chat):
    chat.prompt("Tidy the imports in the shop")
    chat.append("shop/calc.py", "RATE = 1")
    saved = json.loads(call(repo, "memory_add", text="The pager races, so run it again.", on_error=["pager died"]))[
        "id"
    ]
    failing = "python -c 'exit(\"pager died\")'"
    assert not shows(chat.run(failing), saved)
    assert saved[:8] not in chat.stop()
    assert shows(Chat(repo, "two").run(failing), saved)
    chat.prompt("Now tidy the imports in the tests")
    assert shows(chat.run(failing), saved)
