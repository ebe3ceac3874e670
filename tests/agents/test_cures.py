"""When a failed command passes, the agent is asked once to save the cure. Expected failures and slips ask nothing."""

import pytest

from tests.agents.chat import Chat, shows, taught
from tests.repo import BAD, GOOD, TESTS

TEST = "python -m pytest -q"
ASKS = "would hit this too"
REGIONS = {
    "shop/regions.py": "RATES = {'de': 19}\n",
    "shop/markets.py": "MARKETS = ['de']\n",
    "tests/test_markets.py": """\
        from shop.markets import MARKETS
        from shop.regions import RATES


        def test_rates():
            for market in MARKETS:
                if market not in RATES:
                    raise LookupError(f"market {market!r} has no tax rate")
        """,
}


def repair(chat, market="fr"):
    """What is said at the failure, and when the tests pass."""
    chat.write("shop/markets.py", f"MARKETS = ['de', '{market}']\n")
    told = chat.run(TEST)
    chat.write("shop/regions.py", f"RATES = {{'de': 19, '{market}': 20}}\n")
    return told, chat.run(TEST)


def test_a_cure_is_asked_for_once_and_a_lesson_gets_nothing_that_its_writer_did_not_pass(project):
    repo = project(REGIONS)
    chat = Chat(repo)
    _, asked = repair(chat, "zanzibar")
    assert all(part in asked for part in (ASKS, "market .* has no tax rate", "after you edited shop/regions.py"))
    assert "zanzibar" not in asked
    assert not chat.run(TEST) + chat.stop()
    saved = repo.json("add", "Release notes are built from fragments.", "--origin", "agent")
    assert (saved["paths"], saved["on_error"]) == ([], [])
    assert not any(word in b"".join(repo.records().values()) for word in (b"tax rate", b"regions", b"pytest -q"))


def test_a_cure_that_followed_a_lesson_is_not_asked_for_and_shows_on_the_ticket(project):
    repo = project(REGIONS)
    lesson = taught(repo, "A new market also needs an entry in RATES.", on_error=["has no tax rate"])
    chat = Chat(repo)
    at_failure, afterwards = repair(chat)
    assert shows(at_failure, lesson) and not afterwards
    repo.git("add", "shop")
    repo.cli("hook", "pre-commit")
    (ticket,) = (record for record in repo.json("export")["records"] if record["type"] == "ticket")
    assert ticket["sights"] == {lesson: ["error", "mended"]}


def fail(chat, command, error):
    chat.start()
    chat.hook("PostToolUseFailure", tool_name="Bash", tool_input={"command": command}, error=f"Exit code 1\n{error}")


def succeed(chat, command):
    return chat.hook("PostToolUse", tool_name="Bash", tool_input={"command": command}, tool_response={"stdout": ""})


@pytest.mark.parametrize(
    ("saved", "asks"),
    [
        ({"text": "Something else."}, True),
        ({"text": "Install the tools.", "on_error": ["No module named towncrier"]}, False),
        ({"text": "The tools come from `pip install -r tools.txt`."}, False),
    ],
)
def test_a_cure_that_a_lesson_has_by_now_is_not_asked_for(repo, saved, asks):
    chat = Chat(repo)
    fail(chat, "make news", "error: No module named towncrier")
    succeed(chat, "pip install -r tools.txt")
    repo.memory.add(origin="agent", **saved)
    assert ("passed after you ran `pip install -r tools.txt`" in succeed(chat, "make news")) == asks


@pytest.mark.parametrize(("questions", "asks"), [(True, True), (False, False)])
def test_a_linters_complaint_counts_unless_questions_are_off(repo, questions, asks):
    repo.configure(recall={"questions": questions})
    chat = Chat(repo)
    fail(chat, "ruff check", "shop/calc.py:1:1: D100 Missing docstring in public module")
    chat.write("shop/calc.py", f'"""Sums."""\n{GOOD}')
    assert (ASKS in succeed(chat, "ruff check")) == asks


@pytest.mark.parametrize("between", ["git status", "make check --help"])
def test_a_command_that_passes_with_nothing_done_was_chance(repo, between):
    chat = Chat(repo)
    fail(chat, "make check", "OSError: no database")
    assert not succeed(chat, between) + succeed(chat, "make check")


def test_a_name_in_an_error_is_not_suggested_as_a_cue(repo):
    chat = Chat(repo)
    fail(chat, "make job", "ValueError: no consent for patient Quillfeather today")
    chat.append("shop/calc.py", "# mended")
    assert 'on_error=["ValueError: no consent for patient .* today"]' in succeed(chat, "make job")


def test_a_test_that_was_written_first_asks_nothing(repo):
    chat = Chat(repo)
    chat.write("tests/test_calc.py", f"{TESTS}\n\ndef test_triple():\n    from shop.calc import triple\n")
    chat.run(TEST)
    chat.append("shop/calc.py", "triple = 3")
    assert not chat.run(TEST)


@pytest.mark.parametrize("slip", ["SyntaxError: '(' was never closed", "NameError: name 'bb' is not defined"])
def test_a_typing_slip_asks_nothing(repo, slip):
    chat = Chat(repo)
    fail(chat, TEST, f"E   {slip}")
    chat.append("shop/calc.py", "x = 1")
    assert not succeed(chat, TEST)


def test_a_failure_whose_test_did_not_run_again_asks_nothing_yet(repo):
    chat = Chat(repo)
    chat.write("shop/calc.py", BAD)
    chat.run(f"{TEST} | tail -5")
    assert not succeed(chat, f"{TEST} tests/test_calc.py::test_double") + succeed(chat, f"{TEST} --version")
    assert ASKS in chat.run(f"git checkout -q shop; echo 'x = 1' >> shop/calc.py; {TEST} | tail -5")


def test_a_failure_that_recurs_on_this_machine_is_drafted_by_a_tick(project):
    repo = project(REGIONS)
    for market in ("fr", "it", "es"):
        chat = Chat(repo, market)
        fail(chat, TEST, f"E   LookupError: market '{market}' has no tax rate")
        chat.append("shop/regions.py", f"RATES['{market}'] = 20")
        succeed(chat, TEST)
    repo.memory.tick()
    (draft,) = repo.memory.review()
    assert (draft.draft, draft.paths) == (True, ("shop/regions.py",))
    assert not any(b"tax rate" in record for record in repo.records().values())
    repo.memory.approve(draft.id)
    assert shows(repair(Chat(repo, "later"), "pt")[0], draft.id)


def test_a_command_whose_program_has_no_name_can_fail_and_pass(repo):
    chat = Chat(repo)
    tool = {"tool_name": "Bash", "tool_input": {"command": "./ build"}}
    chat.hook("PostToolUseFailure", **tool, error="Exit code 1\nLookupError: market 'fr' has no tax rate")
    assert not chat.hook("PostToolUse", **tool, tool_response={"stdout": "", "stderr": ""})
