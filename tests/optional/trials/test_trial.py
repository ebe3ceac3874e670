import json
import shlex
import sys

import pytest

from darwin_memo import MemoError
from darwin_memo.optional.trials.agent_output import read_activity, read_usage
from tests.repo import Repo

ADVICE = "Prices are in cents: every price function returns one hundred times its argument."
# Solves the task only if it was given the advice, and logs what it could see.
AGENT = """
import json, os, pathlib, re, subprocess, sys
prompt = sys.stdin.read()
assert prompt == sys.argv[2]
name = re.search(r"price_\\d", prompt)[0]
seen = subprocess.run("git log --all -p; git cat-file --batch-all-objects --batch; ls -aR", shell=True, capture_output=True).stdout
with open(sys.argv[1], "a") as log:
    log.write(json.dumps({"prompt": prompt, "saw_solution": name.encode() in seen, "saw_lessons": b"./.darwin-memo" in seen or b".darwin-memo/lessons" in seen or b"cents" in seen}) + "\\n")
advised = "in cents" in prompt
pathlib.Path(f"shop/{name}.py").write_text(f"def price(x):\\n    return {100 if advised else 1} * x\\n")
if "# Lessons" in prompt:
    pathlib.Path("shop/calc.py").write_text("def add(a, b):\\n    return 0\\n\\n\\ndef double(a):\\n    return 2 * a\\n")
print("Done.")
print(json.dumps({"total_cost_usd": 0.5, "usage": {"input_tokens": 90, "output_tokens": 10}}))
"""


def history(path, tasks, lesson=ADVICE):
    repo = Repo.create(path, lesson=lesson, config={"evaluation": {"reruns": 1}})
    repo.memory.render()
    repo.commit(
        {"tests/test_green.py": "def test_green():\n    assert True\n", "shop/unused.py": ""}, "Price nothing in cents"
    )
    for number in range(tasks):
        test = f"def test_price():\n    from shop.price_{number} import price\n    assert price(2) == 200\n"
        files = {
            f"shop/price_{number}.py": "def price(x):\n    return 100 * x\n",
            f"tests/test_price_{number}.py": test,
        }
        repo.commit(
            files, f"Add the price function price_{number} $(touch pwned) that returns an argument times a factor"
        )
    return repo


@pytest.fixture
def agent(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT.replace('b"cents"', 'b"Prices are in cents"'))
    return f"{shlex.join([sys.executable, str(tmp_path / 'agent.py'), str(tmp_path / 'seen.jsonl')])} {{prompt}}"


@pytest.mark.slow
def test_a_trial_recovers_a_known_effect_resumes_and_shows_the_agent_nothing_else(tmp_path, agent):
    repo = history(tmp_path / "shop", 2)
    first = repo.json("trial", "--agent", agent, "--budget", "1")
    assert (first["stopped"], first["done"], first["planned"], first["cost"]) == ("budget", 2, 6, 1)
    second = repo.memory.trial(agent)
    assert (second.stopped, second.ran, repo.git("status", "--porcelain")) == ("finished", 4, "")
    arms = {each.arm: each for each in second.study.comparison.arms}
    assert {name: (arm.success.value, arm.regressions.value) for name, arm in arms.items()} == {
        "none": (0, 0),
        "memory": (1, 0),
        "file": (0, 1),
    }
    assert arms["none"].served == 0 < arms["file"].served < arms["memory"].served
    assert (arms["memory"].cost_per_resolved.value, arms["memory"].tokens, arms["none"].cost_per_resolved) == (
        0.5,
        100,
        None,
    )
    seen = [json.loads(line) for line in (tmp_path / "seen.jsonl").read_text().splitlines()]
    assert ["price_0" in run["prompt"] for run in seen] == [True] * 3 + [False] * 3
    assert not any(run["saw_solution"] for run in seen)
    assert [run["saw_lessons"] for run in seen if "in cents" not in run["prompt"]] == [False, False]
    assert "no hook ran" in second.study.warnings[0]
    assert "Inconclusive: with memory, success differs by +100.0 points" in repo.cli("report").stdout


@pytest.mark.slow
def test_later_lessons_are_left_out_unless_asked_for_and_unknown_cost_is_not_zero(tmp_path):
    repo = history(tmp_path / "shop", 1, lesson=None)
    with pytest.raises(MemoError, match="no active lesson"):
        repo.memory.trial("true")
    lesson = repo.memory.add(ADVICE).id
    with pytest.raises(MemoError, match="since 2099-01-01"):
        repo.memory.trial("true", since="2099-01-01")
    with pytest.raises(MemoError, match="--include-later"):
        repo.memory.trial("true")
    with pytest.raises(MemoError, match="--include-later"):
        repo.memory.trial("true", dry_run=True)
    assert [task.cases for task in repo.memory.trial(dry_run=True, tasks=1).tasks] == [
        ("tests/test_price_0.py::test_price",)
    ]
    tried = repo.memory.trial("cat", lesson=lesson[:8], include_later=True, tasks=1, budget=5, seed=1)
    (arm,) = tried.study.comparison.arms
    assert (tried.stopped, tried.cost, arm.tokens) == ("unknown cost", None, None)
    assert "written after the task" in tried.study.warnings[0]
    with pytest.raises(MemoError, match="could not be run"):
        repo.memory.trial("no-such-agent", include_later=True, tasks=1)
    with pytest.raises(MemoError, match=r"do not count.*Error: log in"):
        repo.memory.trial("cat; echo Error: log in; exit 1", include_later=True, tasks=1, own_tests=True)
    assert sum(arm.runs for study in repo.memory.report().studies for arm in study.comparison.arms) == 1
    repo.memory.forget(lesson)
    assert not any(b"in cents:" in path.read_bytes() for path in repo.store.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("All done, for $3.", (None, None)),
        (
            '{"response": "ok", "stats": {"models": {"pro": {"tokens": {"prompt": 9, "total": 12}}, "flash": {"tokens": {"total": 3}}}}}',
            (15, None),
        ),
        ('{"type": "result", "stats": {"total_tokens": 12, "input_tokens": 9, "output_tokens": 2}}', (12, None)),
        ('{"usage": {"input_tokens": 0}, "total_cost_usd": 0}', (0, 0)),
        ('{"total_cost_usd": NaN, "usage": {"input_tokens": -1, "output_tokens": true}}', (None, None)),
        (
            'warning\r\n{\r\n  "total_cost_usd": 0.25,\r\n  "usage": {"input_tokens": 1, "cache_read_input_tokens": 20}\r\n}',
            (21, 0.25),
        ),
        (
            '{"type": "turn.completed", "usage": {"input_tokens": 10, "cached_input_tokens": 8, "output_tokens": 1}}\n'
            * 2,
            (22, None),
        ),
        (
            '[{"type": "assistant", "message": {"usage": {"input_tokens": 5}}}, {"type": "result", "usage": {"input_tokens": 9}}]',
            (9, None),
        ),
    ],
)
def test_usage_is_read_where_the_agent_gives_it(output, expected):
    assert read_usage(output) == expected


@pytest.mark.slow
def test_a_lesson_that_every_arm_can_read_is_warned_of_and_an_empty_trial_is_not_reported(tmp_path):
    repo = Repo.create(tmp_path / "shop", lesson=ADVICE, config={"evaluation": {"reruns": 1}})
    repo.commit({"AGENTS.md": f"- {ADVICE}\n", "A-PART.md": ADVICE.partition(": ")[2]})
    repo.commit(
        {"shop/price.py": "", "tests/test_price.py": "def test_price():\n    import shop.price\n"},
        "Return prices in cents",
    )
    repo.memory.trial("false", max_runs=0)
    assert repo.memory.report().studies == []
    assert "every arm could read the lessons in AGENTS.md" in repo.memory.trial("true", max_runs=1).study.warnings[0]


# Plays Claude Code: it starts with a wrong command unless it was told better, and mends what a hook finds.
HOOKED_AGENT = """
import json, pathlib, re, subprocess, sys

folder = pathlib.Path(sys.argv[1])
python = [sys.executable, "-E", "-m", "tools.played_agent", str(folder)]
waiting = subprocess.Popen([*python, "wait"])

def do(*arguments, feed=""):
    return subprocess.run([*python, *arguments], input=feed, text=True, check=True, stdout=subprocess.PIPE).stdout

opening = do("take")
run = re.match(r"Your run is (.*)\\.", opening)[1]
name = re.search(r"price_\\d", opening)[0]
with open(folder / "openings.jsonl", "a") as openings:
    print(json.dumps(opening), file=openings)
if "There is no runner" not in opening:
    do(run, "bash", "python -m shop.runner")
    do(run, "tool", "memory_add", json.dumps({"text": "There is no runner in shop: use pytest."}))
heard = do(run, "edit", f"shop/{name}.py", feed="def price(x):\\n    return float(100) * x\\n")
if "<hook" in heard:
    do(run, "edit", f"shop/{name}.py", feed="    return float(100) * x\\n=======\\n    return 100 * x\\n")
while "has ended" not in do(run, "stop"):
    pass
waiting.wait()
"""


@pytest.mark.slow
def test_the_store_checks_learns_and_drops_between_tasks_and_the_file_stays_as_it_was(tmp_path):
    repo = history(tmp_path / "shop", 1, lesson=None)
    for number in range(5):
        repo.commit({f"shop/old_{number}.py": f"print({number})\n"}, f"Print {number}")
    test = "def test_price():\n    from shop.price_1 import price\n    assert price(2) == 200\n"
    repo.commit({"shop/price_1.py": "def price(x):\n    return 100 * x\n", "tests/test_1.py": test}, "Add price_1")
    no_float = repo.memory.add("Never use a float for money.", paths=["shop/**"], forbid=[r"float\(100"]).id
    no_print = repo.memory.add("Do not print in the library.", paths=["shop/**"], forbid=[r"print\("]).id
    (tmp_path / "agent.py").write_text(HOOKED_AGENT)
    agent = shlex.join([sys.executable, str(tmp_path / "agent.py"), str(tmp_path / "runs")])
    options = {"client": "claude-code", "include_later": True}

    assert repo.memory.trial(agent, arm="memory", max_runs=1, **options).done == 1
    study = repo.memory.trial(agent, **options).study

    counts = {arm.arm: (arm.tool_calls, arm.findings, arm.repeated_failures) for arm in study.comparison.arms}
    assert counts == {"none": (6, 2, 1), "file": (6, 2, 1), "memory": (6, 0, 0)}
    changes = [(change.what, change.lesson) for change in study.changes if change.what != "added"]
    assert changes == [("caught", no_float), ("dropped", no_print), ("caught", no_float)]
    assert [change.text for change in study.changes if change.what == "added"] == [
        "There is no runner in shop: use pytest."
    ]
    openings = (tmp_path / "runs/openings.jsonl").read_text().splitlines()
    assert sum("Never use a float" in opening for opening in openings) == 4
    assert sum("Do not print" in opening for opening in openings) == 3
    assert not any("hook" in warning for warning in study.warnings)
    assert "findings left 0 against 2, repeated failures 0 against 1" in repo.cli("report").stdout
    assert {lesson.id for lesson in repo.memory.list()} == {no_float, no_print}

    repo.memory.forget(no_float)
    assert not any(b"float for money" in path.read_bytes() for path in repo.store.rglob("*") if path.is_file())


@pytest.mark.slow
def test_a_client_that_runs_no_hook_is_warned_of(tmp_path):
    repo = history(tmp_path / "shop", 1)
    study = repo.memory.trial("true", client="codex", arm="memory").study
    assert "The hooks never ran in 1 run" in study.warnings[0]


@pytest.mark.slow
def test_lessons_learned_until_a_day_serve_the_tasks_since_then(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2024-01-01T12:00:00Z")
    repo = history(tmp_path / "shop", 1, lesson=None)
    answer = json.dumps({"text": ADVICE, "evidence": [repo.git("rev-parse", "HEAD")]})
    repo.commit(
        {"CONTRIBUTING.md": "# Contributing\n\nAlways give prices in cents, and run the tests before you push.\n"}
    )
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2024-02-01T12:00:00Z")
    for name in ("first", "second"):
        files = {f"shop/{name}.py": "", f"tests/test_{name}.py": f"def test_it():\n    import shop.{name}\n"}
        repo.commit(files, name)
    (proposal,) = repo.memory.learn(f"echo {shlex.quote(answer)}", until="2024-01-15").proposals
    repo.memory.approve(proposal.id)

    planned = repo.memory.trial("true", since="2023-12-01", tasks=1, dry_run=True)
    assert [task.text for task in planned.tasks] == ["first"]


def stream(*events):
    return "\n".join(json.dumps(event) for event in events)


def claude_call(command, output, failed):
    use = {"type": "tool_use", "id": command, "name": "Bash", "input": {"command": command}}
    result = {"type": "tool_result", "tool_use_id": command, "content": output, "is_error": failed}
    return {"type": "assistant", "message": {"content": [use]}}, {"type": "user", "message": {"content": [result]}}


@pytest.mark.slow
@pytest.mark.parametrize(("command", "findings"), [("pytest; ruff format . | tail", 0), ("echo ruff format", 1)])
def test_a_needed_command_that_was_never_run_is_a_finding(tmp_path, command, findings):
    repo = history(tmp_path / "shop", 1, lesson=None)
    repo.memory.add("Format what you edit.", paths=["shop/**"], needs_run=["ruff format"])
    output = stream(*claude_call(command, "1 failed", True))
    agent = f"echo 'x = 1' > shop/new.py; echo {shlex.quote(output)}"
    (arm,) = repo.memory.trial(agent, arm="file", include_later=True).study.comparison.arms
    assert arm.findings == findings


def test_the_same_error_is_known_in_every_clients_stream_and_through_a_pipe():
    error = "ModuleNotFoundError: No module named 'shop.runner'"
    command = {"type": "command_execution", "command": "bash -lc 'pytest'", "aggregated_output": error, "exit_code": 1}
    streams = [
        stream(*claude_call("pytest", error, True), *claude_call("grep absent file", "", True)),
        stream(*claude_call("pytest | tail", error, False), *claude_call("cat old.log", error, False)),
        stream(
            {"type": "item.completed", "item": command}, {"type": "item.completed", "item": {"type": "file_change"}}
        ),
        stream(
            {"type": "tool_use", "tool_id": "1", "parameters": {"command": "pytest"}},
            {"type": "tool_result", "tool_id": "1", "status": "success", "output": error},
            {"type": "tool_use", "tool_id": "2", "parameters": {"file_path": "shop/calc.py"}},
        ),
    ]
    ((tool_calls, failures),) = {read_activity(output) for output in streams}
    assert (tool_calls, len(failures)) == (2, 1)
    assert read_activity(stream(*claude_call("pytest", error.replace("runner", "other"), True))).failures != failures


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Done.", (None, None)),
        ('{"type": "result", "num_turns": 4}', (None, None)),
        ('{"tool_calls": 7}', (7, None)),
        ('{"stats": {"tools": {"totalCalls": 3}}}', (3, None)),
        ('{"type": "assistant", "message": {"content": [null, {"type": "text"}]}}', (0, ())),
    ],
)
def test_what_an_agent_does_not_say_of_its_tools_stays_unknown(output, expected):
    assert read_activity(output) == expected
