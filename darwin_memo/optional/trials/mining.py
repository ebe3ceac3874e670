"""Finds tasks in a repository's history: commits whose tests fail on the parent and pass on the commit."""

import json
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from darwin_memo.base.errors import Abstain, MemoError, ignore
from darwin_memo.base.git import Git, identity
from darwin_memo.base.process import last_words, run_logged
from darwin_memo.base.secrets import mask
from darwin_memo.evaluation.attempt import Attempt
from darwin_memo.evaluation.checkout import Checkout
from darwin_memo.evaluation.comparison import Verdict
from darwin_memo.evaluation.environment import prepare
from darwin_memo.evaluation.masking import mask_log, masked_verdict
from darwin_memo.evaluation.packaging import Packaging
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Binding, Commit, short
from darwin_memo.lessons.prompt import BEGIN, BLOCK
from darwin_memo.store.folder import Store

# JOINED mining:
# Finds tasks in a repository's history: commits whose tests fail on the parent and pass on the commit.

_TEXT_LIMIT = 20_000
_TRAILER = re.compile(r"^([A-Za-z-]+-[Bb]y|Change-Id):.*$", re.MULTILINE)


class PastTask(Struct, frozen=True, kw_only=True):
    """`cases` must pass for it to be resolved. `excused` are those that the real commit broke itself."""

    commit: Commit
    parent: Commit
    text: str
    files: tuple[str, ...]
    cases: tuple[str, ...] = ()
    excused: tuple[str, ...] = ()
    settings: str = ""


def candidates(project: Project, depth: int) -> Iterator[PastTask]:
    """Commits that change both tests and code, newest first. No test is run."""
    git = project.git
    for line in git.run("log", "--first-parent", "--format=%H %P", f"--max-count={depth}", git.resolve()).splitlines():
        commit, *parents = line.split()
        if not parents:
            continue
        suite, before, after = Suite(project, commit), project.tree(parents[0]), project.tree(commit)
        changed = {path for path in {*before, *after} if before.get(path) != after.get(path)}
        if (files := sorted(changed.intersection(suite.tests))) and not all(map(suite.covers, changed)):
            # A merge's own message says little, so those of its commits follow.
            said = git.call("log", "--format=%B", "--max-count=20", f"{parents[0]}..{commit}").stdout
            text = mask(_TRAILER.sub("", said.decode(errors="replace")).strip())[:_TEXT_LIMIT]
            yield PastTask(commit=commit, parent=parents[0], text=text, files=tuple(files))


def judge(project: Project, task: PastTask, head: str, *, whole_suite: bool) -> Verdict:
    """The commit's tests, on its parent and on `head`. May abstain."""
    binding = Binding(commit=task.parent, fingerprint="", paths=(), chosen=True, tests=task.commit)
    # A changed helper or data file can affect any test.
    narrow = not whole_suite and any("test" in Path(path).name.replace("conftest", "") for path in task.files)
    with tempfile.TemporaryDirectory(prefix="darwin-memo-trial-") as output:
        attempt = Attempt(project, Path(output), ignore, files=task.files if narrow else None)
        return masked_verdict(attempt.run(binding, head, own_tests=False))


def confirmer(store: Store, project: Project) -> Callable[[PastTask], PastTask | None]:
    """Runs a candidate's tests, once: what they showed is kept in `local/`."""
    settings = digest(project.evaluation)[:16]
    shelf = store.shelf("past-tasks", PastTask)
    known = {each.commit: each for each in shelf if each.settings == settings}

    def confirm(task: PastTask) -> PastTask | None:
        if task.commit not in known:
            store.progress(f"Trying the tests of {short(task.commit)}")
            try:
                verdict = judge(project, task, task.commit, whole_suite=False)
            except Abstain as abstention:
                store.tell(f"Left out {short(task.commit)}. {abstention.reason}")
                return None
            known[task.commit] = msgspec.structs.replace(
                task, cases=tuple(verdict.fixed), excused=tuple(verdict.broke), settings=settings
            )
            shelf.put(task.commit, known[task.commit])
        return known[task.commit] if known[task.commit].cases else None

    return confirm


# JOINED workspace:
# Lets an agent work on a commit's files, in a repository that holds nothing else. It is no sandbox.

_IDENTITY = identity("darwin-memo trial", "trial@example.invalid")
# These would point the agent at the real repository, which holds the solution.
_REVEALING = ("DARWIN_MEMO_", "PWD", "OLDPWD", "CLAUDE_PROJECT_DIR", "GITHUB_WORKSPACE")
_PLACEHOLDER = re.compile(r"""(["']?)\{prompt\}\1""")
_NOT_RUNNABLE = (126, 127)


class Work(NamedTuple):
    """`commit` is reachable from no branch. `code` is None where the agent was stopped."""

    commit: str
    code: int | None
    changed: bool


def work(project: Project, parent: str, command: str, prompt: str, log: Path, seconds: float) -> Work:
    with tempfile.TemporaryDirectory(prefix="darwin-memo-agent-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        checkout = Checkout(project, parent, scratch / "work")
        checkout.lay(Suite(project, parent))
        start = _cut_history(checkout.top)
        packaging = Packaging(project, parent)
        environment = prepare(checkout, "the agent's checkout", packaging, log)
        given = environment.with_path(environment.roots(checkout, packaging))
        (scratch / "prompt").write_text(prompt, encoding="utf-8")
        variables = {key: value for key, value in given.items() if not key.startswith(_REVEALING)}
        variables |= {"DARWIN_MEMO_PROMPT": prompt.replace("\0", ""), "PYTHONDONTWRITEBYTECODE": "1"}
        shell = ["sh", "-c", _PLACEHOLDER.sub('"$DARWIN_MEMO_PROMPT"', command)]
        try:
            code: int | None = run_logged(
                "The agent", shell, checkout.folder, variables, log, seconds, feed=scratch / "prompt"
            )
        except Abstain:
            code = None
        mask_log(log)
        if code in _NOT_RUNNABLE:
            raise MemoError(
                f"The agent's command could not be run. Give programs by their full paths. {last_words(log)}"
            )
        changed = Git(checkout.top).ask("diff", "--quiet", start) is None or bool(
            Git(checkout.top).ask("ls-files", "--others")
        )
        places = {"GIT_DIR": str(project.git.common_dir), "GIT_WORK_TREE": str(checkout.top)}
        tree = _tree(Git(checkout.top, places), scratch / "index", parent)
        return Work(_commit(project.git, tree, "-p", parent), code, changed)


def _cut_history(top: Path) -> str:
    """Leaves one commit with no parent, and no lessons that `render` wrote. Returns its tree."""
    for folder in sorted(top.rglob(".git"), reverse=True):
        shutil.rmtree(folder)
    git = Git(top)
    git.run("init", "--quiet", "--template=", "--initial-branch=main")
    git.run("add", "--all", "--force")
    for name in filter(None, (git.ask("grep", "-zlIF", BEGIN) or "").split("\0")):
        source = (top / name).read_text(errors="surrogateescape")
        (top / name).write_text(BLOCK.sub("", source), errors="surrogateescape")
    git.run("add", "--update")
    tree = git.run("write-tree")
    git.run("update-ref", "HEAD", _commit(git, tree))
    git.run("prune")
    return tree


def _tree(git: Git, index: Path, start: str) -> str:
    git.env["GIT_INDEX_FILE"] = str(index)
    git.run("read-tree", start)
    git.call("add", "--all", "--ignore-errors", "--", ".", ":(exclude,glob)**/.venv/**")
    return git.run("write-tree")


def _commit(git: Git, tree: str, *parents: str) -> str:
    return Git(git.folder, _IDENTITY).run("commit-tree", "--no-gpg-sign", "-m", "Work", *parents, tree)


# JOINED usage:
# Reads tokens and cost from an agent's output. What it does not say stays unknown.

# Codex's `cached_input_tokens` are part of its `input_tokens`. Anthropic's cache figures are not.
_TOKENS = (
    "input_tokens",
    "output_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "prompt_tokens",
    "completion_tokens",
)
_COSTS = ("total_cost_usd", "cost_usd", "cost")
_TRIES = 5000


class Usage(NamedTuple):
    tokens: int | None
    cost: float | None


def read_usage(output: str) -> Usage:
    """Codex reports each turn, and these add up. Otherwise the last figures are the totals."""
    tokens, cost = None, None
    for said in _objects(output):
        usage = _member(said, "usage") or _member(said, "stats") or said
        counts = _amounts(usage, ("total_tokens", "tokens"))[:1] or _amounts(usage, _TOKENS) or _by_model(usage)
        if counts:
            tokens = int(sum(counts)) + ((tokens or 0) if said.get("type") == "turn.completed" else 0)
        cost = next(iter(_amounts(said, _COSTS) + _amounts(usage, _COSTS)), cost)
    return Usage(tokens, cost)


def _by_model(stats: dict[str, Any]) -> list[float]:
    """The total of each model that Gemini CLI has used."""
    totals = []
    for model in _member(stats, "models").values():
        totals += _amounts(_member(model, "tokens"), ("total",))
    return totals


def _member(fields: object, name: str) -> dict[str, Any]:
    found = fields.get(name) if isinstance(fields, dict) else None
    return found if isinstance(found, dict) else {}


def _amounts(fields: dict[str, Any], names: tuple[str, ...]) -> list[float]:
    values = (fields.get(name) for name in names)
    return [
        float(each)
        for each in values
        if isinstance(each, int | float) and not isinstance(each, bool) and 0 <= each < math.ldexp(1, 50)
    ]


def _objects(output: str) -> Iterator[dict[str, Any]]:
    """The JSON that begins at the start of a line, amid any other output."""
    decoder, end = json.JSONDecoder(), 0
    for start in list(re.finditer(r"^\ufeff?([\[{])", output, re.MULTILINE))[-_TRIES:]:
        if start.start() >= end:
            try:
                value, end = decoder.raw_decode(output, start.start(1))
            except (ValueError, RecursionError):
                continue
            yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))
