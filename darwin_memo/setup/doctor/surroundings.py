"""Checks what the store depends on: workflows, the project's interpreter and the model."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.ci.github.models import SWEEP_PATH, WORKFLOW_PATH
from darwin_memo.ledger.reasons import count, some
from darwin_memo.ledger.records import NEWEST_FORMAT
from darwin_memo.search import hub
from darwin_memo.setup.doctor.finding import Finding
from darwin_memo.setup.source import check_spec
from darwin_memo.store.config import CONFIG_LIMIT, load_yaml
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.releases import older_workflows
from darwin_memo.store.sparse import refuse_left_out
from darwin_memo.store.writes import refuse_link
from darwin_memo.tasks.evaluation.interpreter import find_python
from darwin_memo.tasks.evaluation.suite import Project, Suite

_INIT = "`darwin-memo init --profile github-pytest`"
_PROBE = "import sys, pytest; print('Python %d.%d with pytest' % sys.version_info[:2], pytest.__version__)"
_PROBE_SECONDS = 30


def check_workflows(store: Store) -> Iterator[Finding]:
    try:
        refuse_left_out(store.project, [store.git.top / WORKFLOW_PATH, store.git.top / SWEEP_PATH])
    except MemoError as error:
        yield Finding("workflow", "advice", "The workflows were not checked.", str(error))
        return
    present = [name for name in (WORKFLOW_PATH, SWEEP_PATH) if (store.git.top / name).exists()]
    if not present:
        remedy = f"Run `darwin-memo task evaluate` after each task, or {_INIT}."
        yield Finding("workflow", "advice", "There is no workflow, so tasks are settled by hand.", remedy)
        return
    troubles = [f"{name} {trouble}" for name in (WORKFLOW_PATH, SWEEP_PATH) if (trouble := _trouble(store, name))]
    for trouble in troubles:
        remedy = f"Mend it, or restore it with git. {_INIT} writes both anew once its files are moved away."
        yield Finding("workflow", "problem", f"{trouble.rstrip('.')}.", remedy)
    if older := older_workflows(store.git.top, NEWEST_FORMAT):
        message = f"The release in {some(older)} is older than this one, and refuses a store with newer records."
        yield Finding("workflow", "advice", message, "Run `darwin-memo upgrade`, and commit.")
    if ignored := [name for name in present if store.git.ask("check-ignore", "--", str(store.git.top / name))]:
        remedy = f"At the top of the repository, run `git add --force {' '.join(ignored)}`, and commit."
        yield Finding("workflow", "problem", f"Git ignores {some(ignored)}, so no task is settled.", remedy)
    elif None in store.git.read(*(f"HEAD:{name}" for name in present)):
        yield Finding("workflow", "advice", "The workflows are not committed yet.", "Commit and push them.")
    elif not troubles:
        yield Finding("workflow", "ok", "The evaluate and sweep workflows fit this store.")


def _trouble(store: Store, name: str) -> str | None:
    top, branch = store.git.top, store.default_branch()
    if not (top / name).exists():
        return "is missing, so no task is settled"
    try:
        refuse_link(top / name)
        workflow: Any = load_yaml(text.read_text(top / name, CONFIG_LIMIT), "it")
        variables = workflow.get("env") or {}
        source, place = check_spec(str(variables.get("SOURCE", "."))), str(variables.get("STORE", store.project))
        # YAML reads the key `on` as true.
        pushes = ((workflow.get(True) or workflow["on"]).get("push") or {}).get("branches", [branch])
    except MemoError as error:
        return f"cannot be used: {error}"
    except (AttributeError, KeyError):
        return "is not a workflow with triggers"
    if source.startswith("./") and not (top / source.partition("[")[0]).exists():
        return f"installs darwin-memo from {source}, which does not exist"
    if (top / place).resolve() not in (store.project, store.root):
        return f"looks for the store in {place}, where it is not"
    return None if branch in pushes else f"does not run on pushes to the default branch, {branch}"


def check_tests(store: Store) -> Iterator[Finding]:
    head = store.git.commit("HEAD")
    suite = head and Suite(Project(store, store.config().evaluation), head)
    if suite and suite.tests:
        yield Finding("tests", "ok", f"The evaluation has {count(len(suite.tests), 'file')} in {some(suite.paths)}.")
    else:
        remedy = "Commit the tests, and name their folders under evaluation.paths in config.yaml."
        yield Finding("tests", "problem", "The evaluation has no committed test, so every task would abstain.", remedy)


def check_interpreter(store: Store) -> Iterator[Finding]:
    """Runs it, unless it came with the repository."""
    project = Project(store, store.config().evaluation)
    if project.evaluation.command:
        yield Finding("interpreter", "ok", "The tests run by evaluation.command, which was not tried.")
        return
    python = find_python(project)
    if project.git.ask("ls-files", "--error-unmatch", "--", os.path.normpath(python)):
        yield Finding(
            "interpreter",
            "advice",
            f"{python} came with the repository, and was not run.",
            "Read it before you evaluate.",
        )
        return
    try:
        with tempfile.TemporaryDirectory() as empty:
            done = subprocess.run(
                [python, "-c", _PROBE], cwd=empty, input=b"", capture_output=True, timeout=_PROBE_SECONDS
            )
        answer = None if done.returncode else done.stdout.decode(errors="replace").strip()[-100:]
    except (OSError, subprocess.TimeoutExpired):
        answer = None
    remedy = "Activate the project's environment, install pytest there, or set evaluation.python in config.yaml."
    if answer:
        yield Finding("interpreter", "ok", f"{python}: {answer}.")
    else:
        level: Any = "advice" if project.evaluation.setup else "problem"
        yield Finding("interpreter", level, f"{python} cannot import pytest.", remedy)


def check_model(store: Store, load: bool) -> Iterator[Finding]:
    name = personal(store).model
    if name == hub.OFF:
        yield Finding("model", "ok", "Set to none, so queries go by words alone.")
    elif not hub.is_installed():
        yield Finding("model", "advice", "Queries go by words alone.", hub.NOT_INSTALLED)
    elif not (files := hub.find_model(name)):
        yield Finding(
            "model", "advice", f"{name} is not downloaded, so queries go by words.", "Run `darwin-memo index`."
        )
    else:
        if load:
            from darwin_memo.search.model import load_model

            load_model(files)
        yield Finding("model", "ok", f"{name} {'loads' if load else 'is there'}.")
