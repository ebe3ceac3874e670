"""A failure that was repaired is asked about once. Expected failures and slips are not."""

import pytest

from tests.agents.chat import Chat, shows
from tests.repo import BAD, GOOD, TESTS

TEST = "python -m pytest -q"
ASKS = "Would the next person"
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
    chat.write("shop/markets.py", f"MARKETS = ['de', '{market}']\n")
    told = chat.run(TEST)
    chat.write("shop/regions.py", f"RATES = {{'de': 19, '{market}': 20}}\n")
    chat.run(TEST)
    return told


def test_a_repair_is_asked_about_once_and_its_lesson_gets_paths_and_a_cue(project):
    repo = project(REGIONS)
    alike = repo.memory.add("Each market has a tax rate in the regions table, as a whole number.").id
    chat = Chat(repo)
    repair(chat, "s3cr3t-land")
    asked = chat.stop()
    assert all(part in asked for part in (ASKS, "has no tax rate", "after you edited shop/regions.py"))
    assert shows(asked, alike)
    assert not chat.stop()
    saved = repo.json("add", "A new market also needs an entry in RATES.", "--origin", "agent")
    assert (saved["paths"], saved["on_error"]) == (["shop/regions.py"], ["LookupError: market .* has no tax rate"])


def test_a_repair_that_followed_a_lesson_is_not_asked_about(project):
    repo = project(REGIONS)
    lesson = repo.memory.add("A new market also needs an entry in RATES.", on_error=["has no tax rate"]).id
    chat = Chat(repo)
    assert shows(repair(chat), lesson)
    repo.memory.applied(lesson)
    assert not chat.stop()


def test_no_command_or_output_enters_the_store(project):
    repo = project(REGIONS)
    chat = Chat(repo)
    repair(chat, "zanzibar")
    chat.stop()
    repo.cli("add", "A new market also needs an entry in RATES.", "--origin", "agent")
    stored = b"".join(repo.records().values())
    assert b"has no tax rate" in stored
    assert not any(word in stored for word in (b"zanzibar", b"pytest -q"))


def test_a_test_that_was_written_first_asks_nothing(repo):
    chat = Chat(repo)
    chat.write("tests/test_calc.py", f"{TESTS}\n\ndef test_triple():\n    from shop.calc import triple\n")
    chat.run(TEST)
    chat.append("shop/calc.py", "triple = 3")
    chat.run(TEST)
    assert not chat.stop()


@pytest.mark.parametrize("slip", ["def add(a, b:\n", GOOD.replace("a + b", "a + bb")])
def test_a_typing_slip_asks_nothing(repo, slip):
    chat = Chat(repo)
    chat.write("shop/calc.py", slip)
    chat.run(TEST)
    chat.write("shop/calc.py", f"{GOOD}x = 1\n")
    chat.run(TEST)
    assert not chat.stop()


def test_a_failure_that_still_fails_or_whose_test_did_not_run_again_asks_nothing(repo):
    chat = Chat(repo)
    chat.write("shop/calc.py", BAD)
    chat.run(f"{TEST} | tail -5")
    chat.run(f"{TEST} tests/test_calc.py::test_double")
    assert not chat.stop()
    chat.run(f"cp /dev/null shop/__init__.py; git checkout -q shop; echo 'x = 1' >> shop/calc.py; {TEST} | tail -5")
    assert ASKS in chat.stop()


def test_a_failure_that_recurs_on_this_machine_is_drafted_by_a_tick(project):
    repo = project(REGIONS)
    for market in ("fr", "it", "es"):
        repair(Chat(repo, market), market)
        repo.git("checkout", "shop")
    repo.memory.tick()
    (draft,) = repo.memory.review()
    assert draft.draft
    assert draft.paths == ("shop/regions.py",)
    assert not any(b"tax rate" in each for each in repo.records().values())
    repo.memory.approve(draft.id)
    assert shows(repair(Chat(repo, "later"), "pt"), draft.id)


@pytest.mark.parametrize(("cure", "asks"), [("git status", False), ("python start_db.py", True)])
def test_a_command_can_be_the_repair(project, tmp_path, cure, asks):
    socket = tmp_path / "db"
    test = f"import os\ndef test_db():\n    if not os.path.exists({str(socket)!r}):\n        raise OSError('no database')\n"
    chat = Chat(project({"tests/test_db.py": test, "start_db.py": ""}))
    chat.write("shop/new.py", "")
    chat.run(TEST)
    chat.run(cure)
    socket.touch()
    chat.run(TEST)
    assert (f"passed after you ran `{cure}`" in chat.stop()) == asks


def test_a_lesson_that_only_shares_a_folder_is_no_look_alike(project):
    repo = project(REGIONS)
    other = repo.memory.add("Compile expressions once.", paths=["shop/**"], on_code=["compile"]).id
    chat = Chat(repo)
    repair(chat)
    asked = chat.stop()
    assert ASKS in asked
    assert not shows(asked, other)


@pytest.mark.parametrize("flag", ["--version", "--collect-only"])
def test_asking_the_runner_about_itself_is_no_run_that_passed(project, flag):
    chat = Chat(project(REGIONS))
    chat.write("shop/markets.py", "MARKETS = ['de', 'fr']\n")
    chat.run(TEST)
    chat.write("shop/regions.py", "RATES = {'de': 19, 'fr': 20}\n")
    assert not chat.run(f"{TEST} {flag}")
    assert ASKS not in chat.stop()
    chat.run(TEST)
    assert ASKS in chat.stop()
