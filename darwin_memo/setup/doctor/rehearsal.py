"""Runs the evaluate workflow on HEAD in a fresh clone, and says what a first pull request would meet.

Its install step runs on this machine, and is kept from changing the machine.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from darwin_memo.base import git, text
from darwin_memo.base.errors import Abstain, MemoError, Notify
from darwin_memo.base.git import Git
from darwin_memo.base.process import quote_log, run_logged
from darwin_memo.evaluation.attempt import Attempt
from darwin_memo.evaluation.comparison import Verdict
from darwin_memo.evaluation.installers.manifest import table
from darwin_memo.evaluation.suite import Project
from darwin_memo.github.api import WORKFLOW_PATH
from darwin_memo.ledger.records import short
from darwin_memo.ledger.wording import count, first_few
from darwin_memo.setup.doctor import Finding
from darwin_memo.setup.existing_ci import as_text, read_workflow, steps_of
from darwin_memo.setup.plan import plan_tests
from darwin_memo.store.folder import Store

_INSTALL_STEP = "Install the project"
_OUR_STEPS = re.compile(
    r"Install darwin-memo|Evaluate base and head|actions/(checkout|setup-python|cache|upload-artifact)@"
)
_SYSTEM_TOOLS = ("sudo", "apt", "apt-get", "add-apt-repository")
# Each of these would aim an installer at an environment of the user's.
_TARGET_VARIABLE = re.compile(
    r"VIRTUAL_ENV|CONDA_PREFIX|PYTHON(HOME|PATH)|UV_(SYSTEM_PYTHON|PROJECT_ENVIRONMENT|PYTHON)"
    r"|PIP_(USER|TARGET|PREFIX|PYTHON)"
)


class _InstallStep(NamedTuple):
    """The script that installs the project. `skipped` is what else the job has, and is not run here."""

    script: str
    folder: str
    python: str
    env: dict[str, str]
    skipped: list[str]
    is_from_workflow: bool

    @property
    def title(self) -> str:
        return "The workflow's install step" if self.is_from_workflow else "The detected install"

    @property
    def remedy(self) -> str:
        if self.is_from_workflow:
            return f"Add what is missing to the step '{_INSTALL_STEP}' in {WORKFLOW_PATH}."
        return "Declare what the tests need in the project's packaging files, and commit that."


class _Installed(NamedTuple):
    """How the install went. `env` is what the job's next step would be given."""

    failure: str | None
    python: str
    env: dict[str, str]
    skipped_commands: list[str]


def check_evaluation(store: Store, progress: Notify) -> Iterator[Finding]:
    """Install and test HEAD, with the work tree's settings and workflow so that a change to them can be tried first."""
    head = store.git.commit("HEAD")
    if head is None:
        raise MemoError("The repository has no commit to evaluate.")
    evaluation = store.config().evaluation
    step = _install_step(store)
    python, version = _find_interpreter(step.python)
    if version != step.python:
        message = f"Python {step.python} was not found here, so {version} was used."
        yield Finding("install", "advice", message, f"Put python{step.python} on the PATH to try that one.")
    logs = store.local("rehearsal")
    for old_log in logs.glob("*.log"):
        old_log.unlink()
    with tempfile.TemporaryDirectory(prefix="darwin-memo-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        clone = _clone(store, head, scratch / "clone")
        progress(f"Installing {short(head)} in a fresh clone, with Python {version}")
        installed = _run_step(step, python, clone.git.top, scratch, logs / "install.log", evaluation.timeout)
        skipped = [f"`{command}`" for command in installed.skipped_commands] + step.skipped
        if skipped:
            remedy = "They run on GitHub. If the tests need them here, provide them yourself."
            yield Finding("install", "advice", f"Skipped: {', '.join(skipped)}.", remedy)
        if installed.failure:
            yield Finding("install", "problem", installed.failure, f"Read {logs / 'install.log'}. {step.remedy}")
            return
        yield Finding("install", "ok", f"{step.title} works in a fresh clone, with Python {version}.")
        evaluation = replace(evaluation, env={**installed.env, **evaluation.env})
        if not (step.is_from_workflow and evaluation.python):
            evaluation = replace(evaluation, python=installed.python)
        try:
            verdict = Attempt(Project(clone, evaluation), logs, progress).rehearse(head)
        except Abstain as error:
            remedy = f"Read {logs / 'head.log'}. {step.remedy}"
            yield Finding("evaluation", "problem", f"Every task would abstain. {error}", remedy)
            return
    yield from _verdict_findings(verdict, head, logs / "head.log")


def _install_step(store: Store) -> _InstallStep:
    """The workflow's step or, where there is no workflow, the one that `init` would write."""
    if (store.git.top / WORKFLOW_PATH).exists():
        return _step_of_workflow(read_workflow(store.git.top, WORKFLOW_PATH))
    evaluation = store.config().evaluation
    plan = plan_tests(store.project, evaluation.root, evaluation.command)
    folder = os.path.relpath(store.project / evaluation.root, store.git.top)
    return _InstallStep("\n".join(plan.script), folder, plan.install.python, {}, [], is_from_workflow=False)


def _step_of_workflow(workflow: object) -> _InstallStep:
    job = table(workflow, "jobs", "evaluate")
    steps = steps_of(job)
    install = next((step for step in steps if step.get("name") == _INSTALL_STEP and "run" in step), None)
    if install is None:
        raise MemoError(f"{WORKFLOW_PATH} has no step named '{_INSTALL_STEP}' in its job evaluate.")
    if "${{" in str(install["run"]):
        raise MemoError(
            f"The step '{_INSTALL_STEP}' holds an expression, which only GitHub can fill in. Pass it through env."
        )
    declared_env = table(workflow, "env") | table(job, "env")
    skipped = [f"the service {name}" for name in table(job, "services")]
    versions = ["3.12"]  # The last one counts.
    for step in steps:
        if step.get("name") in (_INSTALL_STEP, "Evaluate base and head"):
            declared_env |= table(step, "env")
        title = str(step.get("name") or step.get("uses") or step.get("run"))
        if step is not install and not _OUR_STEPS.match(title):
            skipped.append(f"the step {text.one_line(title.split('@')[0], 60)}")
        versions += re.findall(r"3\.\d+", str(table(step, "with").get("python-version")))
    env = {}
    for name, value in declared_env.items():
        if "${{" not in str(value):
            env[str(name)] = as_text(value)
        elif name not in ("SHARD", "CHANGES"):
            skipped.append(f"the variable {name}")
    folder = str(install.get("working-directory", "."))
    return _InstallStep(str(install["run"]), folder, versions[-1], env, skipped, is_from_workflow=True)


def _find_interpreter(version: str) -> tuple[str, str]:
    """That version from the PATH, pyenv or uv, else our own interpreter. With the version that it is."""
    own_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    if version == own_version:
        return sys.executable, own_version
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or Path.home() / ".local/share/uv/python")
    candidates = [*pyenv.glob(f"versions/{version}.*/bin/python"), *uv.glob(f"cpython-{version}.*/bin/python")]
    if on_path := shutil.which(f"python{version}"):
        candidates.insert(0, Path(on_path))
    for candidate in candidates:
        # A shim is on the PATH even for a version that is not selected, and selects by the current folder.
        probe = [str(candidate), "-I", "-c", "import ensurepip, sys; print(sys.executable)"]
        result = subprocess.run(probe, input="", capture_output=True, text=True)
        if result.returncode == 0:
            return result.stdout.strip(), version
    return sys.executable, own_version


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


def _run_step(step: _InstallStep, python: str, top: Path, scratch: Path, log: Path, limit: float) -> _Installed:
    """Run the step with a throwaway environment in place of the runner's Python."""
    runner = scratch / "runner"
    inherited = git.environment() | step.env
    variables = {name: value for name, value in inherited.items() if not _TARGET_VARIABLE.fullmatch(name)}
    if run_logged("Making an environment", [python, "-I", "-m", "venv", str(runner)], scratch, variables, log, limit):
        raise MemoError(f"{python} could not make a virtual environment. {quote_log(log)}")
    variables |= _imitate_runner(runner, top)
    script = re.sub(rf"(?<![\w.])/(?:usr/)?s?bin/(?=({'|'.join(_SYSTEM_TOOLS)})\s)", "", step.script)
    script = re.sub(r" --system(?=\s|$)", f" --python {shlex.quote(f'{runner}/bin/python')}", script)
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    code = run_logged(step.title, command, top / step.folder, variables, log, limit, "Raise evaluation.timeout.")
    venv = top / step.folder / ".venv"
    if not (venv / "bin/python").exists():
        venv = runner
    env = step.env | dict(re.findall(r"^([A-Za-z_]\w*)=(.*)", (runner / "env").read_text(), re.MULTILINE))
    added_paths = (runner / "path").read_text().splitlines()
    env |= {"VIRTUAL_ENV": str(venv), "PATH": os.pathsep.join([*reversed(added_paths), variables["PATH"]])}
    failure = f"{step.title} failed with exit code {code}. {quote_log(log)}" if code else None
    return _Installed(failure, str(venv / "bin/python"), env, (runner / "skipped").read_text().splitlines())


def _imitate_runner(runner: Path, top: Path) -> dict[str, str]:
    """Set up GitHub's files in `runner`, and system installers that only note their call. Returns the variables."""
    for name in ("skipped", "path", "env"):
        (runner / name).touch()
    programs = runner / "bin"
    for name in _SYSTEM_TOOLS:
        (programs / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {shlex.quote(str(runner / "skipped"))}\n')
        (programs / name).chmod(0o755)
    variables = {"PIP_REQUIRE_VIRTUALENV": "1", "CI": "true", "GITHUB_WORKSPACE": str(top)}
    variables["PATH"] = os.pathsep.join([str(programs), os.environ.get("PATH", os.defpath)])
    variables |= {"GITHUB_PATH": str(runner / "path"), "GITHUB_ENV": str(runner / "env")}
    variables |= dict.fromkeys(("RUNNER_TEMP", "PIPX_HOME", "npm_config_prefix"), str(runner))
    variables |= dict.fromkeys(("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"), str(programs))
    return variables | {"UV_TOOL_DIR": str(runner / "tools")}


def _verdict_findings(verdict: Verdict, head: str, log: Path) -> Iterator[Finding]:
    passing = f"{verdict.could_break:,} of {count(verdict.cases, 'case')}"
    yield Finding("evaluation", "ok", f"{passing} could break: they pass on {short(head)}. The log is {log}.")
    by_cause = defaultdict(list)
    for name, cause in verdict.left_out.items():
        by_cause[cause].append(name)
    for cause, names in by_cause.items():
        remedy = "Add them there, if they are yours." if "evaluation.paths" in cause else f"See why in {log}."
        message = f"Left out ({len(names):,}), as {cause.replace(' on both sides', '').replace(' on either side', '')}"
        yield Finding(
            "evaluation", "advice", f"{message}: {first_few(names)}.", f"A regression there goes unseen. {remedy}"
        )
