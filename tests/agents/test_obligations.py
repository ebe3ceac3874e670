"""An agent hears of an obligation that its own edits leave open: when its tests pass and at the stop, once each."""

import json

import pytest

from darwin_memo.agents import fast_path
from darwin_memo.agents.clients import read_hook_call
from darwin_memo.agents.commands import has_passed
from darwin_memo.agents.commands import tests_passed as have_tests_passed
from darwin_memo.agents.events import Event
from darwin_memo.agents.turn import Turn
from darwin_memo.ledger.records import short
from tests.agents.chat import Chat, shows, taught

CALC = "shop/calc.py"
TESTS = "sh runtests.py"
TIDY = "sh tools/tidy.sh"
PASSED, FAILED = "..   [100%]\n2 passed in 0.01s\n", ".F   [100%]\nFAILED tests/test_a.py::test_b\n1 failed in 0.01s\n"


@pytest.fixture(autouse=True)
def scripts(repo):
    repo.commit(
        {"runtests.py": "echo '2 passed in 0.01s'\n", "tools/tidy.sh": f"echo '# tidy' >> {CALC}; exit ${{1:-0}}\n"}
    )


@pytest.fixture
def news(repo):
    return taught(repo, "Give a change to the shop a news file.", paths=["shop/**"], needs=["news/*"])


@pytest.fixture
def tidy(repo):
    return taught(repo, "Tidy the shop after an edit.", paths=["shop/**"], needs_run=[r"tidy\.sh"])


def started(repo, **fields):
    chat = Chat(repo, **fields)
    chat.start()
    return chat


def findings_on_the_ticket(repo, chat):
    """Commits the work, and reads what that has added to the store."""
    repo.cli("hook", "install")
    chat.run("git add -A")
    records = [json.loads((repo.path / path).read_text()) for path in chat.commit()]
    return {lesson for record in records for lesson, seen in record.get("sights", {}).items() if "finding" in seen}


def test_a_missing_file_is_told_when_the_tests_pass_and_at_the_stop_once_each(repo, news):
    chat = started(repo)
    assert not chat.run(TESTS) + chat.append(CALC, "x = 1") + chat.run("ls") + chat.run(f"false && {TESTS}")
    told = chat.run(TESTS)
    assert f"your edit of {CALC} still needs a change to news/*" in told and f"allow {short(news)} REASON" in told
    assert not chat.append(CALC, "y = 1") + chat.run(TESTS)
    assert not chat.stop(permission_mode="plan") + chat.stop(stop_hook_active=True)
    assert shows(chat.stop(), news)
    assert not chat.stop()


def test_a_lesson_that_also_forbids_tells_no_obligation_after_an_edit_and_both_at_the_stop(repo):
    taught(repo, "Write news, and no floats.", needs=["news/*"], forbid=[r"float\("], on_code=["x ="])
    chat = started(repo)
    assert not chat.run(f"echo 'x = 1' >> {CALC}")
    assert "news/*" not in chat.append(CALC, "y = float(1)")
    blocked = chat.stop()
    assert "forbids this line" in blocked and "needs a change to news/*" in blocked


@pytest.mark.parametrize("branch", ["main", "work"])
@pytest.mark.parametrize(
    "meeting",
    [
        "mkdir news; echo Fixed > news/1",
        "mkdir news; echo Fixed > news/1; git add -A; git commit -qm Work",
        "git commit -qam 'Work\n\ndarwin-memo: allow ID nobody sees it'",
        f"echo '# darwin-memo: allow ID nobody sees it' >> {CALC}",
        f"git checkout -q {CALC}",
    ],
)
def test_nothing_is_heard_of_one_that_was_met_excused_or_undone(repo, news, branch, meeting):
    repo.git("checkout", "-qB", branch)
    chat = started(repo)
    chat.append(CALC, "x = 1")
    assert not chat.run(meeting.replace("ID", short(news))) + chat.run(TESTS) + chat.stop()


def test_one_that_was_met_earlier_on_the_branch_is_met(repo, news):
    repo.git("checkout", "-qb", "work")
    repo.commit({"news/1": "Fixed\n"})
    chat = started(repo)
    assert not chat.append(CALC, "x = 1") + chat.run(TESTS) + chat.stop()


@pytest.mark.parametrize("branch", ["main", "work"])
def test_a_commit_does_not_close_it_nor_does_a_file_that_was_pulled(repo, news, branch):
    repo.git("checkout", "-qb", "theirs")
    repo.commit({"news/1": "Theirs\n"})
    repo.git("checkout", "-q", "main")
    chat = started(repo)
    chat.run(f"git merge -q theirs && git checkout -qB {branch}")
    chat.run(f"echo 'x = 1' >> {CALC} && git commit -qam Work")
    assert shows(chat.stop(), news)


def test_another_persons_edits_oblige_the_agent_to_nothing(repo, news):
    routes = taught(repo, "Document each route.", on_code=["@route"], needs=["docs/*"])
    repo.write({"shop/mine.py": "@route\n"})
    chat = started(repo)
    assert not chat.append("pyproject.toml", "# x") + chat.run(TESTS) + chat.stop()
    chat.append("shop/mine.py", "x = 1")
    blocked = chat.stop()
    assert shows(blocked, news) and not shows(blocked, routes)
    chat.append("shop/mine.py", "@route('/new')")
    assert shows(chat.stop(), routes)


def test_an_agents_obligation_only_reminds(repo):
    taught(repo, "Write news.", needs=["news/*"], needs_run=["tidy"], origin="agent")
    chat = started(repo)
    chat.append(CALC, "x = 1")
    told = chat.run(TESTS)
    assert "needs a change to news/*, and a passing run of `tidy`" in told and "REASON" not in told
    assert not chat.stop() + chat.run(TIDY)
    assert not findings_on_the_ticket(repo, chat)


def test_a_formatter_answers_for_its_own_edits_but_not_for_later_ones(repo, tidy):
    chat = started(repo)
    chat.append(CALC, "x = 1")
    assert not chat.run(TIDY) + chat.run("git stash -q && git stash pop -q") + chat.run(TESTS) + chat.stop()
    chat.commit()
    assert not chat.stop()
    chat.append(CALC, "y = 1")
    chat.run(f"{TIDY} 1")
    chat.run("echo tidy.sh")
    assert r"needs a passing run of `tidy\.sh`" in chat.stop()


@pytest.mark.parametrize(("next_command", "is_shown"), [(TIDY, False), ("ls", True)])
def test_a_late_request_waits_for_the_next_command_which_may_meet_it(repo, tidy, monkeypatch, next_command, is_shown):
    chat = started(repo)
    chat.append(CALC, "x = 1")
    answer = Turn.answer
    with monkeypatch.context() as too_late:
        too_late.setattr(Turn, "answer", lambda turn, deliver: answer(turn, lambda words: False))
        assert not chat.run(TESTS)
    assert shows(chat.run(next_command), tidy) == is_shown


def test_a_needed_command_that_is_run_before_the_stop_was_not_caught(repo, tidy):
    chat = started(repo)
    chat.append(CALC, "x = 1")
    assert shows(chat.run(TESTS), tidy)
    assert not chat.run(TIDY) + chat.stop()
    assert not findings_on_the_ticket(repo, chat)


def test_with_on_code_only_such_a_line_asks_for_the_command_again(repo):
    lesson = taught(repo, "Regenerate the routes.", on_code=["@route"], needs_run=["tidy"])
    chat = started(repo)
    chat.append(CALC, "# @route('/a')")
    assert not chat.run(TIDY) + chat.run(f"echo 'x = 1' >> {CALC}") + chat.stop()
    chat.append(CALC, "# @route('/b')")
    assert shows(chat.stop(), lesson)


def test_a_needed_command_can_be_excused(repo, tidy):
    chat = started(repo)
    chat.append(CALC, f"# darwin-memo: allow {short(tidy)} it is not installed")
    assert not chat.run(TESTS) + chat.stop()


def test_what_was_raised_and_then_met_is_a_finding_on_the_ticket(repo, news, tidy):
    taught(repo, "Build the docs.", needs_run=["make docs"])
    taught(repo, "Run the tests.", needs_run=["runtests"])
    chat = started(repo)
    chat.append(CALC, "x = 1")
    chat.run(TESTS)
    chat.stop()
    chat.write("news/1", "Fixed\n")
    chat.run(TIDY)
    assert findings_on_the_ticket(repo, chat) == {news, tidy}


def test_so_it_is_if_the_ticket_was_committed_before_the_stop(repo, news, tidy):
    repo.branch("work")
    chat = started(repo)
    chat.append(CALC, "x = 1")
    assert not findings_on_the_ticket(repo, chat)
    assert chat.stop()
    chat.write("news/1", "Fixed\n")
    chat.run(TIDY)
    assert findings_on_the_ticket(repo, chat) == {news, tidy}


def test_a_subagents_edits_and_runs_are_the_conversations(repo, news, tidy):
    chat = started(repo)
    writer, tester = (Chat(repo, agent_id=name, agent_type="general-purpose") for name in ("writer", "tester"))
    writer.hook("SubagentStart")
    tester.hook("SubagentStart")
    writer.append(CALC, "x = 1")
    assert not tester.run(TESTS)
    writer.run(TIDY)
    assert shows(writer.run(TESTS), news)
    blocked = chat.stop()
    assert shows(blocked, news) and not shows(blocked, tidy)


@pytest.mark.parametrize("is_met", [False, True])
def test_one_that_had_no_room_comes_next_only_if_it_is_still_open(repo, news, is_met):
    docs = taught(repo, "Document a change, " + "however small it is, " * 9, needs=["docs/*"])
    repo.configure(recall={"tokens": 80})
    chat = started(repo)
    chat.append(CALC, "x = 1")
    assert not shows(chat.run(TESTS), docs)
    assert shows(chat.write("docs/calc.md" if is_met else "news/1", "Fixed\n"), docs) != is_met


def test_a_compaction_forgets_neither_the_edit_nor_the_run(repo, news, tidy):
    chat = started(repo)
    chat.append(CALC, "x = 1")
    chat.run(TIDY)
    chat.start("compact")
    blocked = chat.stop()
    assert shows(blocked, news) and not shows(blocked, tidy)


def test_the_store_stays_shut_unless_tests_or_a_needed_command_pass_after_an_edit(repo, news):
    taught(repo, "Build the docs.", needs_run=["make docs"])
    chat = started(repo)

    def opens_the_store(command):
        tool = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": {"stdout": PASSED}}
        _, event = read_hook_call("PostToolUse", chat.fields | {"hook_event_name": "PostToolUse"} | tool, "claude-code")
        return not fast_path.has_no_news(str(repo.store), event)

    chat.append(CALC, "x = 1")
    assert list(map(opens_the_store, ["ls", "make lint", "pytest", "make docs"])) == [False, False, True, True]
    chat.run(f"{TESTS}; make() {{ :; }}; make docs")
    assert list(map(opens_the_store, ["pytest", "make docs"])) == [False, False]


def ended(command, output, failed):
    event = Event("PostToolUse", "/")
    event.command, event.output, event.failed = command, output, failed
    return event


@pytest.mark.parametrize(
    ("command", "output", "failed", "counts"),
    [
        ("ruff format .", "", False, True),
        ("cd x && A=1 uv run ruff format >/dev/null 2>&1", "", False, True),
        (".venv/bin/ruff  format", "", False, True),
        ("bash -lc 'ruff format'", "", False, True),
        ("git diff --name-only | xargs ruff format", "", False, True),
        ('for f in a b; do ruff format "$f"; done', "", False, True),
        ("find . -name '*.py' -exec ruff format {} +", "", False, True),
        ("ruff format .", "", True, False),
        ("ruff format --help", "", False, False),
        ("echo ruff format", "", False, False),
        ("grep -rn 'ruff format' docs", "", False, False),
        ("# ruff format\nls", "", False, False),
        ("git commit -m 'Fix it; ruff format'", "", False, False),
        ("git commit -F - <<EOF\nruff format\nEOF", "", False, False),
        ("echo 'Next; ruff format <<a\nb'", "", False, False),
        ('git commit -m "Say \\"a\\"; ruff format"', "", False, False),
        ('git commit -m "$(cat <<\'EOF\'\nSay "a\nruff format\nEOF\n)"', "", False, False),
        pytest.param(f"gh pr create --body 'Run:\nruff format\n{'word ' * 1000}'", "", False, False, id="a long body"),
        ("python -c 'print(1 << 3)'\nruff format", "", False, True),
        ("cat <<< word\nruff format", "", False, True),
        ("pip install ruff format", "", False, False),
        ("ruff format && pytest -q", FAILED, True, True),
        ("ruff format && pytest -q", "error: Failed to parse a.py", True, False),
        ("pytest -q && ruff format", FAILED, True, False),
        ("ruff format; pytest -q", f"error: Failed to parse a.py\n{PASSED}", False, False),
        ("pytest | tail\npytest\nruff format | tail; git status", f"{FAILED}{PASSED}1 file reformatted", False, True),
        ("pytest; ruff format; pytest", f"{FAILED}error: Failed to parse a.py\n{PASSED}", False, False),
        ("pytest >/dev/null; ruff format | tail; pytest", f"error: Failed to parse a.py\n{PASSED}", False, False),
        ("pytest -qq; ruff format | tail; pytest", f".. [100%]\nerror: Failed to parse a.py\n{PASSED}", False, False),
        ("pytest && ruff format; git status", FAILED, False, False),
        ("ruff format --check | tail -3", "Would reformat: a.py", False, False),
        ("ruff format || true", "error: Failed to parse a.py", False, False),
        ("ruff format | tail -3", "1 file reformatted", False, True),
        ("ruff format", "1 file reformatted", None, True),
        ("ruff format", "sh: ruff: not found", None, False),
    ],
)
def test_a_command_counts_only_if_it_ran_and_passed(command, output, failed, counts):
    assert has_passed(r"\bruff format\b", ended(command, output, failed)) == counts


@pytest.mark.parametrize("pattern", ["^make html$", "cd doc && make html", "^git diff --check"])
def test_a_pattern_may_be_anchored_span_commands_or_name_git(pattern):
    event = ended("git diff --check && cd doc && make html", "", False)
    assert has_passed(pattern, event)
    event.interrupted = True
    assert not has_passed(pattern, event)


@pytest.mark.parametrize(
    ("command", "output", "failed", "passed"),
    [
        ("python -m pytest -q | tail -3", PASSED, False, True),
        ("python -m pytest -q | tail -3", FAILED, False, False),
        ("pytest && ruff check", f"{PASSED}Found 1 error.", True, True),
        ("npm test", "ok", None, True),
        ("pytest", "", None, False),
        ("pytest --collect-only", "", False, False),
        ("mypy tests", "", False, False),
    ],
)
def test_passing_tests_are_recognised(command, output, failed, passed):
    assert have_tests_passed(ended(command, output, failed)) == passed


def test_an_obligation_that_had_no_room_at_a_stop_comes_at_the_next(repo, news, tidy):
    repo.configure(recall={"tokens": 70})
    repo.commit()
    chat = started(repo)
    chat.append(CALC, "x = 1")
    stops = [chat.stop() for _ in range(3)]
    assert [shows(stop, news) + shows(stop, tidy) for stop in stops] == [1, 1, 0]
    assert shows("".join(stops), news) and shows("".join(stops), tidy)
