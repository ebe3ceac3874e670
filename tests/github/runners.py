"""Two ways to play a workflow: its own YAML step by step, or its commands in this process, which is quicker."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest.mock import patch

import yaml

from darwin_memo.github import workflow
from darwin_memo.store.folder import Store
from tests.github.api import NAME, TOKEN
from tests.repo import Repo


class Job:
    """A fresh workspace, and the variables that Actions would set."""

    def __init__(self, hub, run, payload, ref):
        self._hub, self._ref = hub, ref
        self.afterwards = []
        self.temp = Path(tempfile.mkdtemp(dir=hub.folder))
        self.workspace = Repo(self.temp / "workspace")
        self.workspace.path.mkdir()
        (self.temp / "event.json").write_text(json.dumps(payload))
        (self.temp / "output").touch()
        self.variables = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": hub.api.url,
            "GITHUB_SERVER_URL": hub.git_url,
            "GITHUB_REPOSITORY": NAME,
            "GITHUB_RUN_ID": str(run["id"]),
            "GITHUB_REF": ref,
            "GITHUB_BASE_REF": payload.get("pull_request", {}).get("base", {}).get("ref", ""),
            "GITHUB_EVENT_NAME": run["event"],
            "GITHUB_EVENT_PATH": str(self.temp / "event.json"),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_STEP_SUMMARY": str(hub.summary_file(run)),
            "RUNNER_TEMP": str(self.temp),
        }

    def check_out(self):
        self.workspace.git("clone", "-q", "--no-checkout", self._hub.remote.path.as_uri(), ".")
        self.workspace.git("fetch", "-q", "origin", self._ref)
        self.workspace.git("checkout", "-q", "--detach", "FETCH_HEAD")
        # The repository is private, and the checkout keeps no credentials.
        self.workspace.git("remote", "set-url", "origin", f"{self._hub.git_url}/{NAME}")


def zipped(folder):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    return packed.getvalue()


def run_in_process(hub, run, payload, ref):
    job = Job(hub, run, payload, ref)
    job.check_out()
    with patch.dict(os.environ, job.variables):
        plan = workflow.plan(Store.at(job.workspace.path))
    for shard in plan.shards if plan.evaluate else ():
        # Another machine, which has no token and none of the commits that the plan fetched.
        job = Job(hub, run, payload, ref)
        job.check_out()
        with patch.dict(os.environ, job.variables):
            del os.environ["GITHUB_TOKEN"]
            workflow.evaluate(Store.at(job.workspace.path), job.temp / f"report-{shard}", shard, " ".join(plan.changes))
            hub.api.add_artifact(run, f"darwin-memo-1-{shard}", zipped(job.temp / f"report-{shard}"))


class Cache:
    """actions/cache. A run saves under its own ref, and reads that, its base branch and the default branch."""

    def __init__(self):
        self._entries = {}

    def restore(self, job, folder, key, prefixes):
        for scope in (job.variables["GITHUB_REF"], f"refs/heads/{job.variables['GITHUB_BASE_REF']}", "refs/heads/main"):
            newest_first = [name for ref, name in reversed(self._entries) if ref == scope]
            if matches := [name for prefix in (key, *prefixes) for name in newest_first if name.startswith(prefix)]:
                shutil.copytree(self._entries[scope, matches[0]], folder, dirs_exist_ok=True)
                return

    def save(self, job, folder, key):
        """An entry is never replaced."""
        if folder.exists() and (entry := (job.variables["GITHUB_REF"], key)) not in self._entries:
            self._entries[entry] = shutil.copytree(folder, job.temp / "cache")


class YamlRunner:
    """Runs every `run` step as written. Each install step really runs once; later jobs get a link to its result."""

    def __init__(self, installer_environment):
        self._installer = installer_environment
        self._installed = {}
        self._cache = Cache()

    def __call__(self, hub, run, payload, ref, file="darwin-memo-evaluate.yml"):
        document = yaml.safe_load(hub.remote.git("show", f"{ref}:.github/workflows/{file}"))
        assert run["event"] in document[True]  # YAML reads the key `on` as true.
        context = {
            "cancelled()": False,
            "github.token": TOKEN,
            "github.run_attempt": "1",
            "github.run_id": run["id"],
            "secrets.DARWIN_MEMO_ANCHOR_KEY != ''": "false",
            "secrets.DARWIN_MEMO_ANCHOR_KEY": "",
            "secrets.DARWIN_MEMO_RPC": "",
            "github.event_name": run["event"],
            "github.event.pull_request.draft": payload.get("pull_request", {}).get("draft", False),
        }
        for name, job in document["jobs"].items():
            if _value(job.get("if"), context):
                matrix = job.get("strategy", {}).get("matrix", {}).get("shard")
                for shard in _value(matrix, context) if matrix else [None]:
                    machine = Job(hub, run, payload, ref)
                    context |= {"matrix.shard": shard, "runner.temp": machine.temp}
                    for step in job["steps"]:
                        if _value(step.get("if"), context):
                            self._step(hub, run, machine, step, document["env"] | job.get("env", {}), context)
                    for save in machine.afterwards:
                        save()
                for key, value in job.get("outputs", {}).items():
                    context[f"needs.{name}.outputs.{key}"] = _filled(value, context)

    def _step(self, hub, run, job, step, shared, context):
        action, given = step.get("uses", "").partition("@")[0], step.get("with", {})
        if action == "actions/checkout":
            assert (given["fetch-depth"], given["persist-credentials"]) == (0, False)
            job.check_out()
        elif action == "actions/upload-artifact":
            hub.api.add_artifact(run, _filled(given["name"], context), zipped(Path(_filled(given["path"], context))))
        elif action == "actions/cache":
            key, folder = _filled(given["key"], context), job.workspace.path / given["path"]
            self._cache.restore(job, folder, key, _filled(given["restore-keys"], context).splitlines())
            job.afterwards.append(lambda: self._cache.save(job, folder, key))
        elif action:
            assert action in ("actions/setup-python", "actions/setup-node")
        else:
            made = {"Install darwin-memo": job.temp / "memo", "Install the project": job.workspace.path / ".venv"}.get(step["name"])  # fmt: skip
            if step["name"] in self._installed:
                made.symlink_to(self._installed[step["name"]])
                return
            assert "${{" not in step["run"]
            own = {name: _filled(value, context) for name, value in (shared | step.get("env", {})).items()}
            inherited = self._installer if made else os.environ
            variables = {k: v for k, v in inherited.items() if not k.startswith(("GITHUB_", "VIRTUAL_ENV"))}
            variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", step["run"]],
                cwd=job.workspace.path / step.get("working-directory", "."),
                env=variables | job.variables | own,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, f"{step['name']}: {done.stdout}{done.stderr}"
            if made:
                self._installed[step["name"]] = made
            for line in (job.temp / "output").read_text().splitlines():
                key, _, value = line.partition("=")
                context.setdefault(f"steps.{step.get('id')}.outputs.{key}", value)


def _filled(template, context):
    return re.sub(r"\$\{\{.*?\}\}", lambda found: str(_value(found[0], context)), template)


def _value(expression, context):
    if expression is None:
        return True
    expression = expression.removeprefix("${{").removesuffix("}}").strip()
    if " && " in expression:
        return all(_value(each, context) for each in expression.split(" && "))
    if found := re.fullmatch(r"(\S+) == '(.*)'", expression):
        return context[found[1]] == found[2]
    if found := re.fullmatch(r"fromJSON\((.*)\)", expression):
        return json.loads(context[found[1]])
    return not context[expression[1:]] if expression.startswith("!") else context[expression]
