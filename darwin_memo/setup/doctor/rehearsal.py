"""Plays the evaluate workflow on HEAD in a fresh clone, and says what a first pull request would meet."""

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
from darwin_memo.base.process import last_words, run_logged
from darwin_memo.evaluation.attempt import Attempt
from darwin_memo.evaluation.comparison import Verdict
from darwin_memo.evaluation.installers.manifest import table
from darwin_memo.evaluation.suite import Project
from darwin_memo.github.api import WORKFLOW_PATH
from darwin_memo.ledger.reasons import count, some
from darwin_memo.ledger.records import short
from darwin_memo.setup.doctor import Finding
from darwin_memo.setup.existing_ci import as_text
from darwin_memo.setup.plan import plan_tests
from darwin_memo.store.config import CONFIG_LIMIT, load_yaml
from darwin_memo.store.folder import Store

# JOINED install_step:
# Runs the evaluate workflow's install step on this machine, without letting it change the machine.

_STEP = "Install the project"
_OUR_STEPS = re.compile(
    r"Install darwin-memo|Evaluate base and head|actions/(checkout|setup-python|cache|upload-artifact)@"
)
_SYSTEM_TOOLS = ("sudo", "apt", "apt-get", "add-apt-repository")
# Each of these would aim an installer at an environment of the user's.
_AIMING = re.compile(
    r"VIRTUAL_ENV|CONDA_PREFIX|PYTHON(HOME|PATH)|UV_(SYSTEM_PYTHON|PROJECT_ENVIRONMENT|PYTHON)"
    r"|PIP_(USER|TARGET|PREFIX|PYTHON)"
)


class InstallStep(NamedTuple):
    """`written` says that it comes from the workflow. `skipped` is what else the job has, and is not run here."""

    script: str
    folder: str
    python: str
    env: dict[str, str]
    skipped: list[str]
    written: bool

    @property
    def source(self) -> str:
        return "The workflow's install step" if self.written else "The detected install"


class Installed(NamedTuple):
    """`env` is what the job's next step would be given."""

    failure: str | None
    python: str
    env: dict[str, str]
    skipped: list[str]


def read_step(store: Store) -> InstallStep:
    path, evaluation = store.git.top / WORKFLOW_PATH, store.config().evaluation
    if not path.exists():
        plan = plan_tests(store.project, evaluation.root, evaluation.command)
        folder = os.path.relpath(store.project / evaluation.root, store.git.top)
        return InstallStep("\n".join(plan.script), folder, plan.install.python, {}, [], written=False)
    workflow = load_yaml(text.read_text(path, CONFIG_LIMIT), WORKFLOW_PATH)
    job = table(workflow, "jobs", "evaluate")
    steps = [table(step) for step in job["steps"]] if isinstance(job.get("steps"), list) else []
    install = next((step for step in steps if step.get("name") == _STEP and "run" in step), None)
    if install is None:
        raise MemoError(f"{WORKFLOW_PATH} has no step named '{_STEP}' in its job evaluate.")
    if "${{" in str(install["run"]):
        raise MemoError(f"The step '{_STEP}' holds an expression, which only GitHub can fill in. Pass it through env.")
    env = table(workflow, "env") | table(job, "env")
    for step in steps:
        env |= table(step, "env") if step.get("name") in (_STEP, "Evaluate base and head") else {}
    unknown = [name for name, value in env.items() if "${{" in str(value)]
    names = (str(step.get("name") or step.get("uses") or step.get("run")) for step in steps if step is not install)
    skipped = [f"the service {name}" for name in table(job, "services")]
    skipped += [f"the step {text.one_line(name.split('@')[0], 60)}" for name in names if not _OUR_STEPS.match(name)]
    skipped += [f"the variable {name}" for name in unknown if name not in ("SHARD", "CHANGES")]
    versions = re.findall(r"3\.\d+", " ".join(str(table(step, "with").get("python-version")) for step in steps))
    literal = {str(name): as_text(value) for name, value in env.items() if name not in unknown}
    folder = str(install.get("working-directory", "."))
    return InstallStep(str(install["run"]), folder, (versions or ["3.12"])[-1], literal, skipped, written=True)


def find_interpreter(version: str) -> tuple[str, str]:
    """That version from the PATH, pyenv or uv, else our own. With the version that it is."""
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or Path.home() / ".local/share/uv/python")
    kept = [*pyenv.glob(f"versions/{version}.*/bin/python"), *uv.glob(f"cpython-{version}.*/bin/python")]
    for candidate in filter(None, [shutil.which(f"python{version}"), *kept] if version != own else []):
        # A shim is on the PATH even for a version that is not selected, and selects by the current folder.
        asking = [candidate, "-I", "-c", "import ensurepip, sys; print(sys.executable)"]
        if (done := subprocess.run(asking, input="", capture_output=True, text=True)).returncode == 0:
            return done.stdout.strip(), version
    return sys.executable, own


def run_step(step: InstallStep, python: str, top: Path, scratch: Path, log: Path, limit: float) -> Installed:
    """A throwaway environment stands for the runner's Python, and the system's installers only note their call."""
    home = scratch / "runner"
    given = {name: value for name, value in (git.environment() | step.env).items() if not _AIMING.fullmatch(name)}
    if run_logged("Making an environment", [python, "-I", "-m", "venv", str(home)], scratch, given, log, limit):
        raise MemoError(f"{python} could not make a virtual environment. {last_words(log)}")
    calls, paths, exported = (home / name for name in ("skipped", "path", "env"))
    for file in (calls, paths, exported):
        file.touch()
    for name in _SYSTEM_TOOLS:
        (home / "bin" / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {shlex.quote(str(calls))}\n')
        (home / "bin" / name).chmod(0o755)
    search = [str(home / "bin"), os.environ.get("PATH", os.defpath)]
    variables = given | {"PATH": os.pathsep.join(search), "PIP_REQUIRE_VIRTUALENV": "1", "CI": "true"}
    variables |= {"GITHUB_PATH": str(paths), "GITHUB_ENV": str(exported), "GITHUB_WORKSPACE": str(top)}
    variables |= dict.fromkeys(("RUNNER_TEMP", "PIPX_HOME", "npm_config_prefix"), str(home))
    variables |= dict.fromkeys(("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"), search[0]) | {"UV_TOOL_DIR": str(home / "tools")}
    script = re.sub(rf"(?<![\w.])/(?:usr/)?s?bin/(?=({'|'.join(_SYSTEM_TOOLS)})\s)", "", step.script)
    script = re.sub(r" --system(?=\s|$)", f" --python {shlex.quote(f'{home}/bin/python')}", script)
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    code = run_logged(step.source, command, top / step.folder, variables, log, limit, "Raise evaluation.timeout.")
    venv = top / step.folder / ".venv"
    venv = venv if (venv / "bin/python").exists() else home
    env = step.env | dict(re.findall(r"^([A-Za-z_]\w*)=(.*)", exported.read_text(), re.MULTILINE))
    env |= {"VIRTUAL_ENV": str(venv), "PATH": os.pathsep.join([*paths.read_text().splitlines()[::-1], *search])}
    failure = f"{step.source} failed with exit code {code}. {last_words(log)}" if code else None
    return Installed(failure, str(venv / "bin/python"), env, calls.read_text().splitlines())


# JOINED rehearsal:
# Plays the evaluate workflow on HEAD in a fresh clone, and says what a first pull request would meet.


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
