import json
import shlex
import sys

import pytest

from darwin_memo import MemoError
from darwin_memo.optional.trials.past_tasks import read_usage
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
    log.write(json.dumps({"prompt": prompt, "leak": name.encode() in seen or b"./.darwin-memo" in seen or b".darwin-memo/lessons" in seen or b"cents" in seen}) + "\\n")
advised = "in cents" in prompt
pathlib.Path(f"shop/{name}.py").write_text(f"def price(x):\\n    return {100 if advised else 1} * x\\n")
if "plants" in prompt:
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
        "irrelevant": (0, 1),
    }
    assert arms["none"].served == 0 < arms["memory"].served == arms["irrelevant"].served
    assert (arms["memory"].cost_per_resolved.value, arms["memory"].tokens, arms["none"].cost_per_resolved) == (
        0.5,
        100,
        None,
    )
    assert [json.loads(line)["leak"] for line in (tmp_path / "seen.jsonl").read_text().splitlines()] == [False] * 6
    assert "Inconclusive: with memory, success differs by +100.0 points" in repo.cli("report").stdout


@pytest.mark.slow
def test_later_lessons_are_left_out_unless_asked_for_and_unknown_cost_is_not_zero(tmp_path):
    repo = history(tmp_path / "shop", 1, lesson=None)
    lesson = repo.memory.add(ADVICE).id
    with pytest.raises(MemoError, match="--include-later"):
        repo.memory.trial("true")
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
    repo.commit({"AGENTS.md": f"- {ADVICE}\n"})
    repo.commit(
        {"shop/price.py": "", "tests/test_price.py": "def test_price():\n    import shop.price\n"},
        "Return prices in cents",
    )
    repo.memory.trial("false", max_runs=0)
    assert repo.memory.report().studies == []
    assert "every arm could read the lessons in AGENTS.md" in repo.memory.trial("true", max_runs=1).study.warnings[0]
