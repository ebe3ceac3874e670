"""Agents that edit and commit at once, through the real hooks and git's hooks. `tools.stress` runs this.

Each conversation has a folder of its own, with two obligations: a news file, and a run of `tidy.sh`.
"""

import json
import os
import random
import re
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from darwin_memo import Memory
from darwin_memo.ledger.records import short
from tools.measuring import PROGRAM
from tools.scratch import commit, scratch_memory, whole_records

_IDENTITY = ("-c", "user.name=stress", "-c", "user.email=stress@example.invalid", "-c", "gc.auto=0")
_TESTS = "sh runtests.py"
_TIDY = "sh tidy.sh"
_WAYS_TO_COMMIT = ("the index", "named files", "the index, with --no-verify")
# Git itself refuses one of two commands that write to one index or branch at the same moment.
_GIT_WAS_BUSY = re.compile(r"index\.lock|cannot lock ref|[Uu]nable to write (new.)?index")
_MAX_TRIES = 400
# What a conversation does, and how often it must be told of each of its obligations there.
_TIMES_TOLD = {"edit": 0, "tests": 1, "tests again": 0, "stop": 1, "stop again": 0, "after meeting them": 0}


class Outcome(NamedTuple):
    """`faults` says in words what went wrong. `retries` counts git's own refusals while another agent held its lock."""

    conversations: int
    retries: int
    faults: list[str]


@dataclass
class Conversation:
    """An agent at work on the folder `name`. Each hook is a process, called as Claude Code calls it."""

    name: str
    agent: int
    work_tree: Path
    obligations: list[str]
    way_to_commit: str
    saved_lesson: str = ""
    retries: int = 0
    heard: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return [f"{self.name}/code.py", f"news/{self.name}.md"]

    def work(self) -> None:
        code, news = self.files
        self.heard["start"] = self._hook("SessionStart", source="startup")
        self.heard["edit"] = self._write(code)
        self.heard["tests"] = self._run(_TESTS)
        self.heard["tests again"] = self._run(_TESTS)
        self.heard["stop"] = self._hook("Stop")
        self.heard["stop again"] = self._hook("Stop")
        self.heard["after meeting them"] = self._write(news) + self._run(_TIDY) + self._run(_TESTS)
        saving = [*PROGRAM, "add", f"Start {self.name}_worker first.", "--origin", "agent", "--json"]
        self.saved_lesson = json.loads(subprocess.check_output(saving, cwd=self.work_tree))["id"]
        self._commit()
        self.heard["after meeting them"] += self._hook("Stop")

    def _hook(self, event: str, **fields: object) -> str:
        payload = {"session_id": self.name, "cwd": str(self.work_tree), "hook_event_name": event, **fields}
        # With the usual deadline, the machine's load would decide at which event a lesson comes.
        variables = os.environ | {"DARWIN_MEMO_HOOK_SECONDS": "120"}
        command = [*PROGRAM, "hook", event]
        done = subprocess.run(
            command, cwd=self.work_tree, input=json.dumps(payload), env=variables, capture_output=True, text=True
        )
        if done.returncode or done.stderr:
            self.faults.append(f"The {event} hook of {self.name} failed: {done.stderr}")
        return done.stdout

    def _write(self, path: str) -> str:
        file = self.work_tree / path
        content = f"{self.name} = 1\n"
        file.parent.mkdir(exist_ok=True)
        file.write_text(content)
        return self._hook("PostToolUse", tool_name="Write", tool_input={"file_path": str(file), "content": content})

    def _run(self, command: str) -> str:
        tool = {"tool_name": "Bash", "tool_input": {"command": command}}
        before = self._hook("PreToolUse", **tool)
        output = subprocess.check_output(command.split(), cwd=self.work_tree, text=True)
        return before + self._hook("PostToolUse", **tool, tool_response={"stdout": output, "stderr": ""})

    def _commit(self) -> None:
        options = ["--quiet", "--message", self.name]
        if self.way_to_commit == "named files":
            options += self.files
        elif self.way_to_commit.endswith("--no-verify"):
            options.append("--no-verify")
        for _ in range(_MAX_TRIES):
            done = _try_git(self.work_tree, "add", *self.files)
            if not done.returncode:
                done = _try_git(self.work_tree, "commit", *options)
            said = done.stdout + done.stderr
            if "no ticket was staged" in said and not _GIT_WAS_BUSY.search(said):
                self.faults.append(f"Git's hook failed for {self.name}: {said}")
            if not done.returncode or self._went_with_another_commit():
                return
            if not _GIT_WAS_BUSY.search(said):
                break
            self.retries += 1
            time.sleep(random.uniform(0.05, 0.5))
        self.faults.append(f"The commit of {self.name} failed: {said}")

    def _went_with_another_commit(self) -> bool:
        """In one work tree, a commit of the index also takes what other agents have staged."""
        return _git(self.work_tree, "ls-tree", "--name-only", "HEAD", *self.files).split() == sorted(self.files)


def _try_git(folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *_IDENTITY, *words], cwd=folder, capture_output=True, text=True)


def _git(folder: Path, *words: str) -> str:
    done = _try_git(folder, *words)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


def commit_together(folder: Path, agents: int, rounds: int, work_trees: int) -> Outcome:
    """Each agent holds `rounds` conversations in a row. The agents are spread evenly over the work trees."""
    memory = _project(folder / "main")
    trees = [folder / "main", *(folder / f"tree{number}" for number in range(1, work_trees))]
    by_agent = []
    for agent in range(agents):
        by_agent.append([_plan(memory, trees[agent % work_trees], agent, turn) for turn in range(rounds)])
    commit(trees[0])
    for tree in trees[1:]:
        _git(trees[0], "worktree", "add", "--quiet", "-b", tree.name, str(tree))
    subprocess.run([*PROGRAM, "hook", "install"], cwd=trees[0], check=True, capture_output=True)

    def work_in_turn(conversations: list[Conversation]) -> None:
        for conversation in conversations:
            conversation.work()

    with ThreadPoolExecutor(agents) as pool:
        list(pool.map(work_in_turn, by_agent))
    conversations = [conversation for own in by_agent for conversation in own]

    faults = []
    for tree in trees:
        faults += _faults_of_branch(tree, [other for other in conversations if other.work_tree == tree])
    for conversation in conversations:
        faults += conversation.faults + _faults_in_what_was_heard(conversation)
    if not faults:
        for tree in trees[1:]:
            _git(trees[0], "merge", "--quiet", "--no-edit", tree.name)
        assert {conversation.saved_lesson for conversation in conversations} <= whole_records(memory)
    return Outcome(len(conversations), sum(conversation.retries for conversation in conversations), faults)


def _project(folder: Path) -> Memory:
    memory = scratch_memory(folder, [{"text": "Round money with Decimal."}])
    (folder / "runtests.py").write_text("echo '2 passed in 0.01s'\n")
    (folder / "tidy.sh").write_text("true\n")
    return memory


def _plan(memory: Memory, work_tree: Path, agent: int, turn: int) -> Conversation:
    name = f"part{agent}x{turn}"
    news = memory.add(f"Announce {name}.", paths=[f"{name}/**"], needs=[f"news/{name}.md"])
    tidy = memory.add(f"Tidy {name}.", paths=[f"{name}/**"], needs_run=[r"tidy\.sh"])
    way_to_commit = _WAYS_TO_COMMIT[(agent + turn) % len(_WAYS_TO_COMMIT)]
    return Conversation(name, agent, work_tree, [news.id, tidy.id], way_to_commit)


def _faults_in_what_was_heard(conversation: Conversation) -> list[str]:
    faults = []
    if conversation.heard["start"].count("Round money") != 1:
        faults.append(f"{conversation.name} did not start with the brief.")
    for moment, wanted in _TIMES_TOLD.items():
        for lesson in conversation.obligations:
            entries = re.findall(rf"\[{short(lesson)}\] [^\[]*still needs", conversation.heard[moment])
            if len(entries) != wanted:
                faults.append(f"{conversation.name} was told of {short(lesson)} {len(entries)} times at: {moment}.")
    return faults


def _faults_of_branch(work_tree: Path, conversations: list[Conversation]) -> list[str]:
    """Every file is only ever added, so a commit that removes or changes one has undone someone's work."""
    faults = []
    if len({conversation.agent for conversation in conversations}) > 1:
        # If another agent was quicker than the post-commit hook, our files are staged and wait for the next commit.
        _git(work_tree, "commit", "--quiet", "--allow-empty", "--no-verify", "--message", "The next commit")
    if undone := _git(work_tree, "log", "--diff-filter=DM", "--no-renames", "--name-status", "--format=%s"):
        faults.append(f"Commits in {work_tree.name} undid earlier ones: {undone}")
    if left_over := _git(work_tree, "status", "--porcelain", "--untracked-files=all"):
        faults.append(f"{work_tree.name} is not clean: {left_over}")
    committed = _git(work_tree, "ls-tree", "-r", "--name-only", "HEAD").split()
    on_tickets = _lessons_on_tickets(work_tree, committed)
    for conversation in conversations:
        for path in (*conversation.files, f".darwin-memo/lessons/{conversation.saved_lesson}.json"):
            if path not in committed:
                faults.append(f"{path} of {conversation.name} is in no commit.")
        # A branch keeps the ticket of its first commit. On the default branch, each commit is a change of its own.
        if work_tree.name == "main" and not all(on_tickets[lesson] for lesson in conversation.obligations):
            faults.append(f"The obligations of {conversation.name} are on no committed ticket.")
    if not on_tickets:
        faults.append(f"No ticket was committed in {work_tree.name}.")
    return faults


def _lessons_on_tickets(work_tree: Path, committed: list[str]) -> Counter[str]:
    lessons: Counter[str] = Counter()
    for path in committed:
        if path.startswith(".darwin-memo/events/"):
            lessons.update(json.loads(_git(work_tree, "show", f"HEAD:{path}")).get("served", ()))
    return lessons
