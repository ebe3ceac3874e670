"""Past tasks: finds them in a repository's history, lets an agent work on one, and judges the work.

A past task is a commit whose tests fail on the parent and pass on the commit.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError, ignore
from darwin_memo.base.git import Git, identity
from darwin_memo.base.process import quote_log, run_logged
from darwin_memo.base.secrets import mask
from darwin_memo.evaluation.attempt import Attempt
from darwin_memo.evaluation.checkout import Checkout
from darwin_memo.evaluation.comparison import Verdict
from darwin_memo.evaluation.environment import prepare_environment
from darwin_memo.evaluation.masking import mask_log, masked_verdict
from darwin_memo.evaluation.packaging import Packaging
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Binding, Commit, short
from darwin_memo.lessons.prompt import BEGIN, BLOCK
from darwin_memo.store.folder import Store

_MAX_TASK_TEXT_LENGTH = 20_000
_TRAILER = re.compile(r"^([A-Za-z-]+-[Bb]y|Change-Id):.*$", re.MULTILINE)
_IDENTITY = identity("darwin-memo trial", "trial@example.invalid")
# These would point the agent at the real repository, which holds the solution.
_REVEALING_VARIABLES = ("DARWIN_MEMO_", "PWD", "OLDPWD", "CLAUDE_PROJECT_DIR", "GITHUB_WORKSPACE")
_PROMPT_PLACEHOLDER = re.compile(r"""(["']?)\{prompt\}\1""")
_NOT_RUNNABLE_EXIT_CODES = (126, 127)
# Codex's `cached_input_tokens` are part of its `input_tokens`. Anthropic's cache figures are not.
_TOKEN_FIELDS = (
    "input_tokens",
    "output_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "prompt_tokens",
    "completion_tokens",
)
_COST_FIELDS = ("total_cost_usd", "cost_usd", "cost")
_MAX_AMOUNT = 2**50
_MAX_JSON_ATTEMPTS = 5000


class PastTask(Struct, frozen=True, kw_only=True):
    """`cases` must pass for it to be resolved. `excused` are those that the real commit broke itself."""

    commit: Commit
    parent: Commit
    text: str
    files: tuple[str, ...]
    cases: tuple[str, ...] = ()
    excused: tuple[str, ...] = ()
    settings: str = ""


class AgentWork(NamedTuple):
    """What an agent left. `commit` is reachable from no branch. `exit_code` is None where the agent was stopped."""

    commit: str
    exit_code: int | None
    changed: bool


class Usage(NamedTuple):
    tokens: int | None
    cost: float | None


def candidates(project: Project, depth: int) -> Iterator[PastTask]:
    """Commits that change both tests and code, newest first. No test is run."""
    git = project.git
    for line in git.run("log", "--first-parent", "--format=%H %P", f"--max-count={depth}", git.resolve()).splitlines():
        commit, *parents = line.split()
        if not parents:
            continue
        parent = parents[0]
        suite = Suite(project, commit)
        before = project.tree(parent)
        after = project.tree(commit)
        changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        test_files = sorted(changed.intersection(suite.tests))
        if test_files and not all(suite.covers(path) for path in changed):
            # A merge's own message says little, so those of its commits follow.
            messages = git.call("log", "--format=%B", "--max-count=20", f"{parent}..{commit}").stdout
            text = mask(_TRAILER.sub("", messages.decode(errors="replace")).strip())[:_MAX_TASK_TEXT_LENGTH]
            yield PastTask(commit=commit, parent=parent, text=text, files=tuple(test_files))


class Confirmer:
    """Runs a candidate's tests to see whether it is a task. What they showed is kept in `local/`, so they run once."""

    def __init__(self, store: Store, project: Project) -> None:
        self._store = store
        self._project = project
        self._settings = digest(project.evaluation)[:16]
        self._saved = store.local_json_dir("past-tasks", PastTask)
        self._tested = {task.commit: task for task in self._saved if task.settings == self._settings}

    def confirm(self, candidate: PastTask) -> PastTask | None:
        """The candidate with its cases, or None if it fixed none or could not be judged."""
        task = self._tested.get(candidate.commit)
        if task is None:
            self._store.progress(f"Trying the tests of {short(candidate.commit)}")
            try:
                verdict = run_task_tests(self._project, candidate, candidate.commit, whole_suite=False)
            except Abstain as abstention:
                self._store.tell(f"Left out {short(candidate.commit)}. {abstention.reason}")
                return None
            task = replace(candidate, cases=tuple(verdict.fixed), excused=tuple(verdict.broke), settings=self._settings)
            self._saved.put(task.commit, task)
        return task if task.cases else None


def run_task_tests(project: Project, task: PastTask, head: str, *, whole_suite: bool) -> Verdict:
    """Runs the task's tests on its parent and on `head`. May abstain."""
    binding = Binding(commit=task.parent, fingerprint="", paths=(), chosen=True, tests=task.commit)
    # Where only helpers or data files changed, any test can be affected.
    has_test_file = any("test" in Path(path).name.replace("conftest", "") for path in task.files)
    files = task.files if has_test_file and not whole_suite else None
    with tempfile.TemporaryDirectory(prefix="darwin-memo-trial-") as output:
        attempt = Attempt(project, Path(output), ignore, files=files)
        return masked_verdict(attempt.run(binding, head, own_tests=False))


def run_agent(project: Project, parent: str, command: str, prompt: str, log: Path, seconds: float) -> AgentWork:
    """Lets an agent work on a commit's files, in a repository that holds nothing else. It is no sandbox."""
    with tempfile.TemporaryDirectory(prefix="darwin-memo-agent-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        checkout = Checkout(project, parent, scratch / "work")
        checkout.lay(Suite(project, parent))
        start_tree = _cut_history(checkout.top)
        variables = _agent_variables(project, parent, checkout, log)
        variables |= {"DARWIN_MEMO_PROMPT": prompt.replace("\0", ""), "PYTHONDONTWRITEBYTECODE": "1"}
        prompt_file = scratch / "prompt"
        prompt_file.write_text(prompt, encoding="utf-8")
        shell = ["sh", "-c", _PROMPT_PLACEHOLDER.sub('"$DARWIN_MEMO_PROMPT"', command)]
        try:
            exit_code = run_logged("The agent", shell, checkout.folder, variables, log, seconds, feed=prompt_file)
        except Abstain:
            exit_code = None
        mask_log(log)
        if exit_code in _NOT_RUNNABLE_EXIT_CODES:
            raise MemoError(
                f"The agent's command could not be run. Give programs by their full paths. {quote_log(log)}"
            )
        git = Git(checkout.top)
        changed = git.ask("diff", "--quiet", start_tree) is None or bool(git.ask("ls-files", "--others"))
        return AgentWork(_commit_work(project, checkout.top, scratch / "index", parent), exit_code, changed)


def _cut_history(top: Path) -> str:
    """Leaves one commit with no parent, and no lessons that `render` wrote. Returns its tree."""
    for folder in sorted(top.rglob(".git"), reverse=True):
        shutil.rmtree(folder)
    git = Git(top)
    git.run("init", "--quiet", "--template=", "--initial-branch=main")
    git.run("add", "--all", "--force")
    for name in (git.ask("grep", "-zlIF", BEGIN) or "").split("\0"):
        if name:
            source = (top / name).read_text(errors="surrogateescape")
            (top / name).write_text(BLOCK.sub("", source), errors="surrogateescape")
    git.run("add", "--update")
    tree = git.run("write-tree")
    git.run("update-ref", "HEAD", _commit(git, tree))
    git.run("prune")
    return tree


def _agent_variables(project: Project, parent: str, checkout: Checkout, log: Path) -> dict[str, str]:
    """Installs what the checkout needs, and returns the environment variables with which its code runs."""
    packaging = Packaging(project, parent)
    environment = prepare_environment(checkout, "the agent's checkout", packaging, log)
    variables = environment.with_path(environment.roots(checkout, packaging))
    return {name: value for name, value in variables.items() if not name.startswith(_REVEALING_VARIABLES)}


def _commit_work(project: Project, top: Path, index: Path, parent: str) -> str:
    """Commits the files under `top` into the real repository, without touching its index."""
    git = Git(top, {"GIT_DIR": str(project.git.common_dir), "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": str(index)})
    git.run("read-tree", parent)
    git.call("add", "--all", "--ignore-errors", "--", ".", ":(exclude,glob)**/.venv/**")
    return _commit(project.git, git.run("write-tree"), "-p", parent)


def _commit(git: Git, tree: str, *options: str) -> str:
    return Git(git.folder, _IDENTITY).run("commit-tree", "--no-gpg-sign", "-m", "Work", *options, tree)


def read_usage(output: str) -> Usage:
    """Reads tokens and cost from an agent's output. What it does not say stays unknown.

    Codex reports each turn, and these add up. Otherwise the last figures are the totals.
    """
    tokens: int | None = None
    cost = None
    for event in _json_objects(output):
        usage = _object_at(event, "usage") or _object_at(event, "stats") or event
        if counts := _token_counts(usage):
            earlier_turns = tokens if event.get("type") == "turn.completed" else None
            tokens = int(sum(counts)) + (earlier_turns or 0)
        if costs := _amounts(event, _COST_FIELDS) + _amounts(usage, _COST_FIELDS):
            cost = costs[0]
    return Usage(tokens, cost)


def _json_objects(output: str) -> Iterator[dict[str, Any]]:
    """The JSON objects that begin at the start of a line, alone or in a list, amid any other output."""
    decoder = json.JSONDecoder()
    openings = list(re.finditer(r"^\ufeff?([\[{])", output, re.MULTILINE))
    end = 0
    for opening in openings[-_MAX_JSON_ATTEMPTS:]:
        if opening.start() < end:
            continue
        try:
            value, end = decoder.raw_decode(output, opening.start(1))
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict):
            yield value
        else:
            yield from (item for item in value if isinstance(item, dict))


def _token_counts(usage: dict[str, Any]) -> list[float]:
    """Counts that add up to the tokens used: a total, else its parts, else Gemini CLI's total for each model."""
    if totals := _amounts(usage, ("total_tokens", "tokens")):
        return totals[:1]
    if parts := _amounts(usage, _TOKEN_FIELDS):
        return parts
    for model in _object_at(usage, "models").values():
        totals += _amounts(_object_at(model, "tokens"), ("total",))
    return totals


def _object_at(fields: object, name: str) -> dict[str, Any]:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, dict) else {}


def _amounts(fields: dict[str, Any], names: tuple[str, ...]) -> list[float]:
    """The values of these fields that are plausible numbers."""
    amounts = []
    for name in names:
        value = fields.get(name)
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _MAX_AMOUNT:
            amounts.append(float(value))
    return amounts
