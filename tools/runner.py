"""Plays the part of a GitHub runner for the generated workflow, and keeps what it installs in a scratch folder.

Commands get a scratch home folder too, so a package registry other than the usual one has to be named in variables.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

_INSTALL_FOLDERS = ("npm_config_prefix", "PIPX_HOME", "UV_TOOL_DIR", "POETRY_VIRTUALENVS_PATH", "RUNNER_TEMP")
_NOT_NEEDED = ("actions/checkout", "actions/cache", "actions/setup-python")


class Failed(Exception):
    """A command that the measurement depends on did not work."""


def find_python(version: str, folders: Sequence[Path]) -> str | None:
    name = "python" + ".".join(version.split(".")[:2])
    found = [str(path) for folder in folders for path in sorted(folder.glob(f"*/bin/{name}"), reverse=True)]
    # A pyenv shim is on PATH for versions that it then refuses to start.
    for path in filter(None, [*found, shutil.which(name)]):
        if subprocess.run([path, "-c", ""], capture_output=True).returncode == 0:
            return path
    return None


def _literal(variables: Mapping[str, Any]) -> dict[str, str]:
    written = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in variables.items()}
    return {name: value for name, value in written.items() if "${{" not in value}


class Runner:
    """`notes` say where this machine differed from what the workflow asks for."""

    def __init__(self, folder: Path, pythons: Sequence[Path], timeout: int) -> None:
        self.folder, self.checkout, self.notes = folder, folder / "checkout", set[str]()
        self._pythons, self._timeout = pythons, timeout
        programs = folder / "tools/bin"
        programs.mkdir(parents=True)
        for name in ("sudo", "apt", "apt-get"):
            (programs / name).write_text(f'#!/bin/sh\necho "Not run: {name} $*" >&2\n')
            (programs / name).chmod(0o755)
        # `corepack enable` writes its shims beside the corepack that it finds on PATH.
        if corepack := shutil.which("corepack"):
            (programs / "corepack").symlink_to(corepack)
        dropped = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX", "GITHUB_", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHON")
        dropped += ("XDG_", "SSH_AUTH_SOCK")
        (folder / "home").mkdir()
        self._variables = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self._variables |= dict.fromkeys(_INSTALL_FOLDERS, str(programs.parent))
        self._variables |= dict.fromkeys(("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"), str(programs))
        self._variables |= {"CI": "true", "PIP_REQUIRE_VIRTUALENV": "1", "UV_PYTHON_DOWNLOADS": "never"}
        self._variables["HOME"] = str(folder / "home")
        self._variables["PATH"] = os.pathsep.join([str(folder / "python/bin"), str(programs), os.environ["PATH"]])

    def run(
        self, *command: str | Path, cwd: Path | None = None, env: Mapping[str, str] = {}, allow: Sequence[int] = ()
    ) -> str:
        """Returns the standard output. Both streams go to the log."""
        limited = ["timeout", "--kill-after=10", str(self._timeout), *command]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace"}
        done = subprocess.run(limited, cwd=cwd or self.checkout, env={**self._variables, **env}, **streams)
        with (self.folder / "log.txt").open("a") as log:
            print("$", *command, f"\n{done.stdout}{done.stderr}exit {done.returncode}\n", file=log)
        if done.returncode not in (0, *allow):
            raise Failed(f"exit {done.returncode}: " + " ".join((done.stderr or done.stdout).split())[-300:])
        return done.stdout

    def install(self) -> dict[str, str]:
        """Runs the steps that come before the evaluation, and returns the variables that it would then have."""
        workflow = yaml.safe_load((self.checkout / ".github/workflows/darwin-memo-evaluate.yml").read_bytes())
        job = workflow["jobs"]["evaluate"]
        last = next(index for index, step in enumerate(job["steps"]) if "github evaluate" in step.get("run", ""))
        steps = job["steps"][:last]
        self._set_up_python(
            [step["with"]["python-version"] for step in steps if "setup-python" in step.get("uses", "")]
        )
        self.notes |= {f"the service {name} was not started" for name in job.get("services") or {}}
        variables = _literal(workflow.get("env", {}) | (job.get("env") or {}))
        variables |= {"GITHUB_WORKSPACE": str(self.checkout), "PATH": self._variables["PATH"]}
        for step in steps:
            if "uses" in step and not step["uses"].startswith(_NOT_NEEDED):
                self.notes.add(f"{step['uses'].partition('@')[0]} was not run")
            # The darwin-memo under measurement stands in for the one that the workflow installs.
            elif "run" in step and "$RUNNER_TEMP/memo" not in step["run"]:
                variables |= self._step(step, variables)
        return variables | _literal(job["steps"][last].get("env", {}))

    def _set_up_python(self, versions: Sequence[object]) -> None:
        python = find_python(str(versions[-1]), self._pythons)
        if python is None:
            self.notes.add(f"Python {versions[-1]} was not found, so {sys.version.split()[0]} stood in")
        if not (self.folder / "python").exists():
            self.run(python or sys.executable, "-m", "venv", self.folder / "python", cwd=self.folder)

    def _step(self, step: Mapping[str, Any], variables: dict[str, str]) -> dict[str, str]:
        """Returns what the step passes on through $GITHUB_ENV and $GITHUB_PATH."""
        files = {name: self.folder / name for name in ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT")}
        for file in files.values():
            file.write_text("")
        env = variables | _literal(step.get("env") or {}) | {name: str(file) for name, file in files.items()}
        if re.search(r"--system(?![\w-])|UV_SYSTEM_PYTHON", " ".join([step["run"], *env])):
            raise Failed("the workflow would install into this machine's own Python")
        if re.search(r"\b(sudo|apt|apt-get) ", step["run"]):
            self.notes.add("sudo and apt were not run")
        try:
            folder = self.checkout / step.get("working-directory", ".")
            self.run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"], cwd=folder, env=env)
        except Failed as error:
            if not step.get("continue-on-error"):
                raise
            self.notes.add(f"the install failed, {error}")
        path = os.pathsep.join([*reversed(files["GITHUB_PATH"].read_text().splitlines()), variables["PATH"]])
        return dict(re.findall(r"^(\w+)=(.*)$", files["GITHUB_ENV"].read_text(), re.MULTILINE)) | {"PATH": path}
