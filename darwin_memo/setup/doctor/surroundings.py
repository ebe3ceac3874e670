"""Checks what the store depends on: workflows, agent clients, the tests, their interpreter and the model."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from darwin_memo.agents import git_hooks
from darwin_memo.agents.clients import CLIENTS
from darwin_memo.agents.clients.payload import list_at
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.connect import (
    Presence,
    blocked_renewals,
    client_in_project,
    obstacles,
    presence,
    program_problem,
    renewals,
    shared_server,
)
from darwin_memo.agents.fast_path import FAILED, LATE, RUNS_FOLDER
from darwin_memo.base.errors import MemoError
from darwin_memo.evaluation.environment import find_python
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.github.api import SWEEP_WORKFLOW_PATH, WORKFLOW_FILE, WORKFLOW_PATH
from darwin_memo.github.publish import ENTERPRISE_SERVER_ADVICE, OLD_UPLOAD_ACTION
from darwin_memo.ledger.records import NEWEST_FORMAT
from darwin_memo.ledger.wording import count, first_few
from darwin_memo.search import model_files
from darwin_memo.setup.doctor import Finding
from darwin_memo.setup.existing_ci import read_workflow
from darwin_memo.setup.templates import LATEST_RUNNER, check_spec, own_server, runner_for
from darwin_memo.store.config import older_workflows
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.worktrees import refuse_left_out
from darwin_memo.store.writes import refuse_link

_INIT = "`darwin-memo init --profile github-pytest`"
_PROBE = "import sys, pytest; print('Python %d.%d with pytest' % sys.version_info[:2], pytest.__version__)"
_PROBE_SECONDS = 30
_MAX_LATE_SHARE = 0.02


def check_workflows(store: Store) -> Iterator[Finding]:
    top = store.git.top
    try:
        refuse_left_out(store.project, [top / WORKFLOW_PATH, top / SWEEP_WORKFLOW_PATH])
    except MemoError as error:
        yield Finding("workflow", "advice", "The workflows were not checked.", str(error))
        return
    present = [name for name in (WORKFLOW_PATH, SWEEP_WORKFLOW_PATH) if (top / name).exists()]
    if not present:
        remedy = f"Run `darwin-memo task evaluate` after each task, or {_INIT}."
        yield Finding("workflow", "advice", "There is no workflow, so tasks are settled by hand.", remedy)
        return
    faults = {name: _workflow_fault(store, name) for name in (WORKFLOW_PATH, SWEEP_WORKFLOW_PATH)}
    for name, fault in faults.items():
        if fault:
            remedy = f"Mend it, or restore it with git. {_INIT} writes both anew once its files are moved away."
            yield Finding("workflow", "problem", f"{name} {fault.rstrip('.')}.", remedy)
    if older := older_workflows(top, NEWEST_FORMAT):
        message = f"The release in {first_few(older)} is older than this one, and refuses a store with newer records."
        yield Finding("workflow", "advice", message, "Run `darwin-memo upgrade`, and commit.")
    ignored = [name for name in present if store.git.ask("check-ignore", "--", str(top / name))]
    if ignored:
        remedy = f"At the top of the repository, run `git add --force {' '.join(ignored)}`, and commit."
        yield Finding("workflow", "problem", f"Git ignores {first_few(ignored)}, so no task is settled.", remedy)
    elif None in store.git.read(*(f"HEAD:{name}" for name in present)):
        yield Finding("workflow", "advice", "The workflows are not committed yet.", "Commit and push them.")
    elif not any(faults.values()):
        yield Finding("workflow", "ok", "The evaluate and sweep workflows fit this store.")


def _workflow_fault(store: Store, name: str) -> str | None:
    """What is wrong with a workflow, as the rest of a sentence that starts with its name."""
    top = store.git.top
    branch = store.default_branch()
    if not (top / name).exists():
        return "is missing, so no task is settled"
    try:
        refuse_link(top / name)
        workflow = read_workflow(top, name, label="it")
        variables = workflow.get("env") or {}
        source = check_spec(str(variables.get("SOURCE", ".")))
        store_path = str(variables.get("STORE", store.project))
        pushed_branches = (_triggers(workflow).get("push") or {}).get("branches", [branch])
    except MemoError as error:
        return f"cannot be used: {error}"
    except (AttributeError, KeyError):
        return "is not a workflow with triggers"
    if source.startswith("./") and not (top / source.partition("[")[0]).exists():
        return f"installs darwin-memo from {source}, which does not exist"
    if (top / store_path).resolve() not in (store.project, store.root):
        return f"looks for the store in {store_path}, where it is not"
    if branch not in pushed_branches:
        return f"does not run on pushes to the default branch, {branch}"
    return None


def _triggers(workflow: Any) -> Any:
    return workflow.get(True) or workflow["on"]  # YAML reads the key `on` as true.


def check_hosting(store: Store) -> Iterator[Finding]:
    """Check that the evaluate workflow can run where it is hosted. `check_workflows` reports an unreadable one."""
    with suppress(MemoError, OSError, AttributeError, KeyError, TypeError):
        workflow = read_workflow(store.git.top, WORKFLOW_PATH)
        job = workflow["jobs"]["evaluate"]
        for step in job["steps"]:
            python = step.get("with", {}).get("python-version")
            runner = runner_for(python)
            if job["runs-on"] == LATEST_RUNNER and runner != LATEST_RUNNER:
                remedy = f"In {WORKFLOW_FILE}, give the job evaluate `runs-on: {runner}`."
                yield Finding("workflow", "problem", f"{LATEST_RUNNER} no longer has Python {python}.", remedy)
        uploads = [step["uses"] for step in job["steps"] if "actions/upload-artifact@" in step.get("uses", "")]
        host = own_server(store.git)
        if host and not any(action == OLD_UPLOAD_ACTION or "@v3" in action for action in uploads):
            yield Finding("workflow", "advice", f"origin is on {host}, not github.com.", ENTERPRISE_SERVER_ADVICE)
        if "merge_group" not in _triggers(workflow):
            message = f"A merge queue that requires {WORKFLOW_FILE} would wait for it for ever."
            yield Finding("workflow", "advice", message, "Add the trigger `merge_group`.")


def check_clients(store: Store) -> Iterator[Finding]:
    """Check the agent clients' settings, and say what is left to do in each."""
    connected = {}
    for name in CLIENTS:
        client = client_in_project(store, name)
        try:
            present = presence(store, client)
            if present.server or present.hooks:
                yield from _check_settings(store, client, present)
                yield _check_use(store, client, present)
                connected[name] = present
        except MemoError as error:
            yield Finding("clients", "problem", str(error), f"Mend it, then run `darwin-memo connect {name}`.")
    if any(present.hooks for present in connected.values()):
        yield from _check_git_hooks(store)
        if trouble := program_problem():
            yield Finding("clients", "advice", *trouble)
    if connected:
        yield Finding("clients", "ok", f"Connected: {', '.join(connected)}.")
    else:
        remedy = f"Run `darwin-memo connect CLIENT`, with one of: {', '.join(CLIENTS)}."
        yield Finding("clients", "advice", "No agent has the server in this project's settings.", remedy)


def _check_settings(store: Store, client: Client, present: Presence) -> Iterator[Finding]:
    connect = f"Run `darwin-memo connect {client.name}`."
    files = []
    if present.server:
        files.append(client.server_file)
        yield from _check_server(store, client, present.server)
    elif not shared_server(store, client):
        yield Finding(
            "clients", "advice", f"{client.name} has no server, so it cannot add or dispute lessons.", connect
        )
    if not present.hooks:
        yield Finding("clients", "advice", f"{client.name} has no hooks, so lessons come only when it asks.", connect)
    elif client.hooks_file not in files:
        files.append(client.hooks_file)
    if renewals(store, client):
        message = f"{client.name} lacks settings that this release adds or mends."
        yield Finding("clients", "advice", message, "Run `darwin-memo upgrade`, and commit.")
    for trouble, remedy in (*blocked_renewals(store, client), *obstacles(store, client, files)):
        yield Finding("clients", "advice", trouble, remedy)


def _check_server(store: Store, client: Client, entry: dict[str, object]) -> Iterator[Finding]:
    command = str(entry.get("command") or "")
    program = str(store.project / command) if "/" in command else command
    if command and "$" not in command and not shutil.which(program):
        remedy = f"Install darwin-memo with pipx or uv tool, or correct the command in {client.server_file}."
        yield Finding("clients", "problem", f"{client.name} starts `{command}`, which is not on the PATH.", remedy)
    for option, value in pairwise(list_at(entry, "args")):
        if option == "--store" and str(value).startswith("/"):  # As VS Code writes it when it migrates an entry.
            message = f"{client.server_file} names the store as {value}, which teammates do not have."
            yield Finding("clients", "advice", message, "Take `--store` and that path out of the server's arguments.")


def _check_use(store: Store, client: Client, present: Presence) -> Finding:
    """Say how the client's hooks have run or, if none has, what a person must still allow."""
    message = f"{client.title} needs your consent, once on each machine."
    steps = list(client.server_steps)
    if present.hooks:
        if finding := _check_hook_runs(store, client):
            return finding
        message += " Its hooks have never run in this work tree."
        steps += client.hook_steps
    return Finding("clients", "advice", message, " ".join(steps))


def _check_hook_runs(store: Store, client: Client) -> Finding | None:
    log = store.root / RUNS_FOLDER / client.name
    if log.is_symlink() or not log.is_file():
        return None
    runs = log.read_bytes()  # One byte for each.
    if not runs:
        return None
    if runs.endswith(FAILED):
        remedy = f"To see why, run: echo '{{}}' | darwin-memo hook SessionStart --client {client.name}"
        return Finding("clients", "advice", f"{client.title}'s last hook failed, and told the agent nothing.", remedy)
    last = time.strftime("%Y-%m-%d at %H:%M", time.localtime(log.stat().st_mtime))
    late = runs.count(LATE)
    message = (
        f"{client.title}'s hooks last ran on {last}, and ran out of time in {late:,} of {count(len(runs), 'run')}."
    )
    if late <= max(1, _MAX_LATE_SHARE * len(runs)):
        return Finding("clients", "ok", message)
    remedy = "Late lessons come with the next hook. Run `darwin-memo index`, or set DARWIN_MEMO_HOOK_SECONDS to 4."
    return Finding("clients", "advice", message, remedy)


def _check_git_hooks(store: Store) -> Iterator[Finding]:
    try:
        ours = git_hooks.installed_hooks(store)
    except MemoError as error:
        yield Finding("clients", "advice", "Git's hooks may lack darwin-memo.", str(error))
        return
    lacking = []
    for name in git_hooks.HOOKS:
        if not any(path.name == name and git_hooks.is_enabled(path) for path in ours):
            lacking.append(name)
    if lacking:
        message = f"darwin-memo is not in git's {' and '.join(lacking)} hook, so a commit may miss its ticket."
        yield Finding("clients", "advice", message, "Run `darwin-memo hook install`.")


def check_tests(store: Store) -> Iterator[Finding]:
    head = store.git.commit("HEAD")
    suite = head and Suite(Project(store, store.config().evaluation), head)
    if suite and suite.tests:
        yield Finding(
            "tests", "ok", f"The evaluation has {count(len(suite.tests), 'file')} in {first_few(suite.paths)}."
        )
    else:
        remedy = "Commit the tests, and name their folders under evaluation.paths in config.yaml."
        yield Finding("tests", "problem", "The evaluation has no committed test, so every task would abstain.", remedy)


def check_interpreter(store: Store) -> Iterator[Finding]:
    """Try to import pytest with the project's interpreter, unless that came with the repository."""
    project = Project(store, store.config().evaluation)
    if project.evaluation.command:
        yield Finding("interpreter", "ok", "The tests run by evaluation.command, which was not tried.")
        return
    python = find_python(project)
    if project.git.ask("ls-files", "--error-unmatch", "--", os.path.normpath(python)):
        message = f"{python} came with the repository, and was not run."
        yield Finding("interpreter", "advice", message, "Read it before you evaluate.")
    elif versions := _probe_versions(python):
        yield Finding("interpreter", "ok", f"{python}: {versions}.")
    else:
        message = f"{python} cannot import pytest."
        remedy = "Activate the project's environment, install pytest there, or set evaluation.python in config.yaml."
        yield Finding("interpreter", "advice" if project.evaluation.setup else "problem", message, remedy)


def _probe_versions(python: str) -> str | None:
    command = [python, "-c", _PROBE]
    try:
        with tempfile.TemporaryDirectory() as empty:
            result = subprocess.run(
                command, cwd=empty, input=b"", capture_output=True, timeout=_PROBE_SECONDS, check=True
            )
    except (OSError, subprocess.SubprocessError):
        return None
    return result.stdout.decode(errors="replace").strip()[-100:]


def check_model(store: Store, load: bool) -> Iterator[Finding]:
    name = personal(store).model
    if name == model_files.OFF:
        yield Finding("model", "ok", "Set to none, so queries go by words alone.")
    elif not model_files.is_installed():
        yield Finding("model", "advice", "Queries go by words alone.", model_files.NOT_INSTALLED)
    elif not (files := model_files.find_model(name)):
        message = f"{name} is not downloaded, so queries go by words."
        yield Finding("model", "advice", message, "Run `darwin-memo index`.")
    elif load:
        from darwin_memo.search.meaning import load_model

        load_model(files)
        yield Finding("model", "ok", f"{name} loads.")
    else:
        yield Finding("model", "ok", f"{name} is there.")
