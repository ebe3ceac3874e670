"""Plays the evaluate workflow on HEAD in a fresh clone, and says what a first pull request would meet."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError, Notify
from darwin_memo.base.git import Git
from darwin_memo.ci.github.models import WORKFLOW_PATH
from darwin_memo.ledger.reasons import count, some
from darwin_memo.ledger.records import short
from darwin_memo.setup.doctor.finding import Finding
from darwin_memo.setup.doctor.install_step import InstallStep, find_interpreter, read_step, run_step
from darwin_memo.store.folder import Store
from darwin_memo.tasks.evaluation.attempt import Attempt
from darwin_memo.tasks.evaluation.comparison import Verdict
from darwin_memo.tasks.evaluation.suite import Project


def check_evaluation(store: Store, progress: Notify) -> Iterator[Finding]:
    """Settings and workflow are taken from the work tree, so that a change to them can be tried before its commit."""
    head = store.git.commit("HEAD")
    if head is None:
        raise MemoError("The repository has no commit to evaluate.")
    step, evaluation = read_step(store), store.config().evaluation
    python, version = find_interpreter(step.python)
    if version != step.python:
        message = f"Python {step.python} was not found here, so {version} was used."
        yield Finding("install", "advice", message, f"Put python{step.python} on the PATH to try that one.")
    logs = store.local("rehearsal")
    for old in logs.glob("*.log"):
        old.unlink()
    with tempfile.TemporaryDirectory(prefix="darwin-memo-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        clone = _clone(store, head, scratch / "clone")
        progress(f"Installing {short(head)} in a fresh clone, with Python {version}")
        done = run_step(step, python, clone.git.top, scratch, logs / "install.log", evaluation.timeout)
        skipped = [*(f"`{line}`" for line in done.skipped), *step.skipped]
        if skipped:
            remedy = "They run on GitHub. If the tests need them here, provide them yourself."
            yield Finding("install", "advice", f"Skipped: {', '.join(skipped)}.", remedy)
        if done.failure:
            yield Finding("install", "problem", done.failure, f"Read {logs / 'install.log'}. {_mend_install(step)}")
            return
        yield Finding("install", "ok", f"{step.source} works in a fresh clone, with Python {version}.")
        there = replace(
            evaluation,
            python=evaluation.python if step.written and evaluation.python else done.python,
            env={**done.env, **evaluation.env},
        )
        try:
            verdict = Attempt(Project(clone, there), logs, progress).rehearse(head)
        except Abstain as trouble:
            remedy = f"Read {logs / 'head.log'}. {_mend_install(step)}"
            yield Finding("evaluation", "problem", f"Every task would abstain. {trouble}", remedy)
            return
    yield from _findings(verdict, head, logs / "head.log")


def _mend_install(step: InstallStep) -> str:
    if not step.written:
        return "Declare what the tests need in the project's packaging files, and commit that."
    return f"Add what is missing to the step 'Install the project' in {WORKFLOW_PATH}."


def _findings(verdict: Verdict, head: str, log: Path) -> Iterator[Finding]:
    passing = f"{verdict.could_break:,} of {count(verdict.cases, 'case')}"
    yield Finding("evaluation", "ok", f"{passing} could break: they pass on {short(head)}. The log is {log}.")
    by_cause = defaultdict(list)
    for name, cause in verdict.left_out.items():
        by_cause[cause].append(name)
    for cause, names in by_cause.items():
        remedy = "Add them there, if they are yours." if "evaluation.paths" in cause else f"See why in {log}."
        message = f"Left out ({len(names):,}), as {cause.replace(' on both sides', '').replace(' on either side', '')}"
        yield Finding("evaluation", "advice", f"{message}: {some(names)}.", f"A regression there goes unseen. {remedy}")


def _clone(store: Store, head: str, target: Path) -> Store:
    _check_out(store.git.top, head, target)
    root = target / store.root.relative_to(store.git.top)
    root.mkdir(parents=True, exist_ok=True)
    (root / "config.yaml").unlink(missing_ok=True)
    shutil.copyfile(store.root / "config.yaml", root / "config.yaml")
    return Store(root)


def _check_out(source: Path, commit: str, target: Path) -> None:
    """Submodules come from the user's own copies, so nothing is fetched."""
    Git(source).run("clone", "--quiet", "--no-checkout", "--", str(source), str(target))
    Git(target).run("checkout", "--quiet", "--detach", commit)
    for path, entry in Git(target).tree(commit).items():
        if entry.mode == "160000" and (source / path / ".git").exists():
            _check_out(source / path, entry.object, target / path)
