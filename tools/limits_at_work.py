"""Odd and huge histories, answers, briefs, obligations and commits. `tools.benchmark_limits` measures them.

Each scenario prepares a project in an empty folder, and yields the steps to run there, in order.
"""

import json
import shlex
import subprocess
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from darwin_memo import Memory
from darwin_memo.agents.clients import load_client
from darwin_memo.lessons.add import new_lesson
from darwin_memo.lessons.draft import Draft
from darwin_memo.store.folder import Store
from tools import odd_history
from tools.measuring import PROGRAM, Step
from tools.odd_history import OddCommit, add_commits, corrected
from tools.scratch import commit, scratch_memory, synthetic_lessons, whole_records

Scenario = Callable[[Path], Iterator[Step]]

_MAX_BRIEF_TOKENS = 20_000
_CHECKS: list[dict[str, Any]] = [
    {"text": "Money is never a float.", "paths": ["shop/**"], "forbid": [r"float\("]},
    {"text": "Announce each change.", "paths": ["shop/**"], "needs": ["news/*"]},
    {"text": "Round with `round_cents` from shop/money.py."},
]
_GOOD_LINE = '{"text": "Write messages as whole sentences.", "evidence": ["CONTRIBUTING.md:1"]}\n'
_NO_LESSON = "printed no lesson"
_ONE_PROPOSAL = r'"text": "Write messages as whole sentences\.",\s+"when"'


def shop(folder: Path) -> Memory:
    """A project whose committed store has a `forbid`, a `needs`, and a lesson that cites a file."""
    memory = scratch_memory(folder, _CHECKS)
    (folder / "shop").mkdir()
    (folder / "shop/money.py").write_text("def round_cents(amount):\n    return amount\n")
    (folder / "CONTRIBUTING.md").write_text("Every change needs a news file.\n")
    commit(folder)
    return memory


def _history(commits: Callable[[], Iterable[OddCommit]], folder: Path) -> Iterator[Step]:
    memory = shop(folder)
    add_commits(folder, commits())
    yield Step("learn's prompt", (*PROGRAM, "learn", "--show-prompt"), says=r"\] clean-up")
    yield Step("learn", (*PROGRAM, "learn", "--json"), says=r'"corrections": [1-9]')
    yield Step("backtest", (*PROGRAM, "backtest", "--all"), says=r"Overruled \w")
    yield Step("backtest as JSON", (*PROGRAM, "backtest", "--all", "--json"), says=r'"overruled": [1-9]')
    yield Step("tick", (*PROGRAM, "tick", "--if-due", "--json"), says=r"Overruled \w")
    yield Step("a second tick", (*PROGRAM, "tick", "--if-due", "--json"), holds=lambda output: "Settle" not in output)
    whole_records(memory)


def _answer(answer: bytes | str, says: str, code: int, folder: Path) -> Iterator[Step]:
    """The agent prints the bytes, or is the command."""
    shop(folder)
    add_commits(folder, corrected())
    agent = answer
    if isinstance(answer, bytes):
        file = folder / ".git/answer"
        file.write_bytes(answer)
        agent = f"cat {shlex.quote(str(file))}"
    seconds = "1" if says == "timed out" else "30"
    command = (*PROGRAM, "learn", "--agent", str(agent), "--timeout", seconds, "--json")
    yield Step("learn", command, says, code, holds=lambda output: len(output) < 100_000)


def _filled(piece: str, opening: str = "", closing: str = "") -> bytes:
    """An answer that just fits the limit of 200,000 bytes."""
    room = 200_000 - len(opening) - len(closing)
    return f"{opening}{piece * (room // len(piece))}{closing}".encode()


def _beside_a_good_line(**fields: object) -> bytes:
    line = {"text": "Keep carts small.", "evidence": ["CONTRIBUTING.md:1"]} | fields
    return f"{json.dumps(line)}\n{_GOOD_LINE}".encode()


def _store_of(folder: Path, drafts: Iterable[Draft]) -> None:
    """Skips the search for duplicates, which `add` and `import` would spend most of the time on."""
    memory = shop(folder)
    settings = memory.path / "config.yaml"
    settings.write_text(settings.read_text().replace("brief_tokens: 2000", f"brief_tokens: {_MAX_BRIEF_TOKENS}"))
    with Store(memory.path).transaction() as tx:
        tx.append(*(new_lesson(tx, draft) for draft in drafts))
    commit(folder)


def _hook_step(folder: Path, name: str, event: str, says: str, room: int, **fields: object) -> Step:
    """Runs without the usual deadline, which would hide how long the work takes."""
    payload = folder / ".git/payload.json"
    payload.write_text(json.dumps({"session_id": "one", "cwd": str(folder), "hook_event_name": event, **fields}))

    def fits(output: str) -> bool:
        reply = json.loads(output or "{}")
        text = reply.get("reason") or reply.get("hookSpecificOutput", {}).get("additionalContext", "")
        return len(text.encode()) <= room

    command = ("env", "DARWIN_MEMO_HOOK_SECONDS=100", *PROGRAM, "hook", event)
    return Step(name, command, says, holds=fits, feed=payload)


def _brief(drafts: Callable[[], list[Draft]], folder: Path) -> Iterator[Step]:
    _store_of(folder, lessons := drafts())

    def accounts_for_all(output: str) -> bool:
        brief = json.loads(output)
        is_within_budget = brief["tokens"] <= brief["budget"]
        return is_within_budget and len(brief["lessons"]) + brief["left_out"] == len(lessons) + len(_CHECKS)

    yield Step("brief", (*PROGRAM, "brief", "--json"), holds=accounts_for_all)
    room = load_client("claude-code").start_room
    yield _hook_step(folder, "a start", "SessionStart", "had no room", room, source="startup")
    rendering = (*PROGRAM, "render", "AGENTS.md", "--max-bytes", "4000")
    yield Step("render", rendering, holds=lambda _: 0 < (folder / "AGENTS.md").stat().st_size <= 4000)


def _many_obligations(folder: Path) -> Iterator[Step]:
    news = [Draft(text=f"Announce {number}.", paths=("shop/**",), needs=(f"news/{number}",)) for number in range(100)]
    runs = [Draft(text=f"Run {number}.", paths=("shop/**",), needs_run=(f"tidy{number}",)) for number in range(100)]
    _store_of(folder, news + runs)
    client = load_client("claude-code")
    yield _hook_step(folder, "a start", "SessionStart", "Announce", client.start_room, source="startup")
    tool = {"tool_name": "Bash", "tool_input": {"command": "make shop && pytest"}}
    yield _hook_step(folder, "before a command", "PreToolUse", r"\A\Z", client.room, **tool)
    for number in range(500):
        (folder / f"shop/{number}.py").write_text("a = 1\n" * 100)
    passed = {"stdout": "2 passed in 0.01s"}
    yield _hook_step(folder, "the tests pass", "PostToolUse", "still needs", client.room, **tool, tool_response=passed)
    yield _hook_step(folder, "a stop", "Stop", "still needs", client.room)
    yield Step(
        "check", (*PROGRAM, "check", "--json"), code=1, holds=lambda out: len(json.loads(out)["findings"]) == 101
    )


def _large_commit(option: str, folder: Path) -> Iterator[Step]:
    memory = shop(folder)
    subprocess.run([*PROGRAM, "hook", "install"], cwd=folder, check=True, capture_output=True)
    with Store(memory.path).transaction() as tx:
        tx.append(*(new_lesson(tx, Draft(text=f"Note {number}.", origin="agent")) for number in range(2000)))
    for number in range(10_000):
        (folder / f"shop/{number}.py").touch()
    subprocess.run(["git", "add", "shop"], cwd=folder, check=True)

    def is_all_committed(output: str) -> bool:
        return not subprocess.check_output(["git", "status", "--porcelain"], cwd=folder)

    settings = ("-c", "user.name=limits", "-c", "user.email=limits@example.invalid", "-c", "gc.auto=0")
    yield Step("git commit", ("git", *settings, "commit", "--quiet", option, "-m", "Work"), holds=is_all_committed)


HISTORIES: dict[str, Scenario] = {
    "odd file names": partial(_history, odd_history.odd_names),
    "an odd folder's habits": partial(_history, odd_history.odd_habits),
    "odd messages": partial(_history, odd_history.odd_messages),
    "odd times": partial(_history, odd_history.odd_times),
    "odd merges and files": partial(_history, odd_history.odd_shapes),
    "2 MB messages": partial(_history, odd_history.long_messages),
    "a commit of 50,000 files": partial(_history, odd_history.wide_commit),
    "a 30 MB line and a million lines": partial(_history, odd_history.large_files),
    "50,000 commits": partial(_history, odd_history.long_history),
}
# What the agent prints or is, what `learn` must say, and its exit code.
_ANSWERS: dict[str, tuple[bytes | str, str, int]] = {
    "an endless answer": ("yes", "limit of 200,000", 1),
    "a 5 MB answer": (_GOOD_LINE.encode() * 60_000, "limit of 200,000", 1),
    "an answer just over the limit": (_GOOD_LINE.encode() * 2500, "limit of 200,000", 1),
    "endless complaints": ("yes >&2", "limit of 256 MiB", 1),
    "no answer in time": ("sleep 60", "timed out", 1),
    "a binary answer": (bytes(range(256)) * 700, _NO_LESSON, 1),
    "an answer of empty lines": (_filled("\n", "a", "b"), _NO_LESSON, 1),
    "an answer of open objects": (_filled('{"'), "limit of 200", 1),
    "an answer of nested objects": (_filled('{"a":'), "limit of 200", 1),
    "an answer of nested lists": (_filled("[", '{"text": '), _NO_LESSON, 1),
    "an answer of broken lessons": (_filled('{"text"', _GOOD_LINE), "limit of 200", 1),
    "a line of 150 broken lessons": (_filled("a", _GOOD_LINE + '{"text"' * 150), _ONE_PROPOSAL, 0),
    "an answer of 2,400 lessons": (_filled(_GOOD_LINE), _ONE_PROPOSAL, 0),
    "a long lesson in an answer": (_beside_a_good_line(text="word " * 39_000), _ONE_PROPOSAL, 0),
    "a long citation": (_beside_a_good_line(evidence=["a:1-" * 49_000]), _ONE_PROPOSAL, 0),
    "a long path in an answer": (_beside_a_good_line(paths=["<" * 199_000]), _ONE_PROPOSAL, 0),
    "a path that expands": (_beside_a_good_line(paths=["{1..99999999}", "{a,b}" * 40]), _ONE_PROPOSAL, 0),
    "a long pattern in an answer": (_beside_a_good_line(forbid=["(" * 199_000]), _ONE_PROPOSAL, 0),
    "a long number in an answer": (_filled("9", _GOOD_LINE + '{"text": ', "}"), _ONE_PROPOSAL, 0),
    "half a character in an answer": (_beside_a_good_line(forbid=["\ud800"], paths="\udc80"), _ONE_PROPOSAL, 0),
    "a deep value in an answer": (f'{{"text": {"[" * 900}{"]" * 900}}}\n{_GOOD_LINE}'.encode(), _ONE_PROPOSAL, 0),
}
ANSWERS: dict[str, Scenario] = {name: partial(_answer, *case) for name, case in _ANSWERS.items()}
BRIEFS: dict[str, Scenario] = {
    "10,000 lessons": partial(_brief, lambda: [Draft(**lesson) for lesson in synthetic_lessons(10_000)]),
    "5,000 tiny lessons": partial(_brief, lambda: [Draft(text=f"{number:05}") for number in range(5000)]),
    "300 lessons of the greatest length": partial(
        _brief, lambda: [Draft(text=f"{number:04}" + "\n語" * 3998) for number in range(300)]
    ),
}
OBLIGATIONS_AND_COMMITS: dict[str, Scenario] = {
    "200 obligations over 500 files": _many_obligations,
    "10,000 files and 2,000 notes": partial(_large_commit, "--verify"),
    "the same with --no-verify": partial(_large_commit, "--no-verify"),
}
