"""A team on a stand-in for GitHub: a bare remote, pull requests, and workflow runs."""

import re
import shutil
import time
from contextlib import contextmanager
from copy import deepcopy
from types import SimpleNamespace

import yaml

from darwin_memo import Memory
from darwin_memo.base.text import days_ago
from darwin_memo.github.api import WORKFLOW_PATH
from darwin_memo.github.sweep import sweep
from darwin_memo.store.folder import Store
from tests.github.api import REPOSITORY, Api
from tests.github.git_server import private_git
from tests.github.runners import run_in_process
from tests.loopback import serving
from tests.repo import BAD, GOOD, Repo

FIX = {"shop/calc.py": GOOD}
BREAK = {"shop/calc.py": BAD.replace("2 * a", "3 * a")}
PAID = {"billing": [0.457]}
PROTECT = 'grep -q refs/heads/main || exit 0\necho "GH006: Protected branch update failed" >&2\nexit 1'
LESSONS = {
    "billing": "Round money with Decimal in the billing code.",
    "invoices": "Invoices are numbered without gaps.",
    "exports": "Exports are written as UTF-8 with a header row.",
    "webhooks": "Webhooks are signed with the shared key.",
    "coupons": "Coupons expire at midnight UTC.",
}


def a_day_later(monkeypatch):
    monkeypatch.setattr("darwin_memo.github.publish.time", SimpleNamespace(time=lambda: time.time() + 86400))


class Hub:
    def __init__(self, folder):
        self.folder = folder
        self.remote = Repo(folder / "origin.git")
        self.api = Api(lambda branch: self.remote.git("rev-parse", f"refs/heads/{branch}"), self.remote)
        self.git_url = ""
        self.runner = run_in_process

    @contextmanager
    def online(self):
        with (
            serving(self.api.answer) as self.api.url,
            serving(self.api.storage) as self.api.storage_url,
            serving(private_git(self.remote.path)) as self.git_url,
        ):
            yield self

    def found(self, files, config=None, **options):
        """One `init`, some lessons and one commit."""
        self.dev = Repo.bare_project(self.folder / "dev", files)
        Memory.init(self.dev.path, **{"profile": "github-pytest"} | options)
        self.dev.configure(**{"evaluation": {"reruns": 1}} | (config or {}))
        self.lessons = {topic: self.dev.memory.add(text).id for topic, text in LESSONS.items()}
        self.dev.commit(message="Add darwin-memo")
        self.dev.git("clone", "-q", "--bare", ".", self.remote.path)
        self.dev.git("remote", "add", "origin", self.remote.path)
        self.dev.git("clone", "-q", self.remote.path, self.folder / "server")
        self._server = Repo(self.folder / "server")
        return self

    def save(self, folder):
        """Returns what puts another hub into this state."""
        names = ("dev", "origin.git", "server")
        for name in names:
            shutil.copytree(self.folder / name, folder / name)
        held = ("pulls", "runs", "artifacts", "zips", "introduced_by")
        lessons, api = self.lessons, deepcopy({name: getattr(self.api, name) for name in held})

        def restore(hub):
            for name in names:
                shutil.rmtree(hub.folder / name)
                shutil.copytree(folder / name, hub.folder / name)
            for clone in (hub.dev, hub._server):
                clone.git("remote", "set-url", "origin", hub.remote.path)
            hub.lessons = lessons
            vars(hub.api).update(deepcopy(api))

        return restore

    def work(self, topic, files, start="main"):
        """Branch, query and commit."""
        self.dev.branch(topic, start)
        assert self.dev.memory.query(LESSONS[topic], task=topic, limit=1).ticket
        self.dev.commit(files)

    def propose(self, topic, files, base="main", source=REPOSITORY, draft=False, stacked=False, start=None):
        """`stacked` makes it part of one of GitHub's own stacks, whose runs merge it into the stack's base."""
        self.work(topic, files, start or base)
        self.dev.git("push", "-q", "origin", topic)
        pull = self.api.add_pull(topic, base, source, draft)
        if stacked:
            below = sum(bool(each["stack"]) for each in self.api.pulls)
            pull["stack"] = {"position": below + 1, "base": {"ref": "main", "sha": self.tip}}
        self.update(pull)
        return pull

    def update(self, pull, files=None):
        """Push to a pull request, which starts a run on its trial merge."""
        branch, base, prefix = pull["head"]["ref"], pull["base"]["ref"], f"refs/pull/{pull['number']}"
        self.dev.switch(branch)
        if files:
            self.dev.commit(files)
        self.dev.git("push", "-q", "--force", "origin", branch, f"{branch}:{prefix}/head")
        pull["head"]["sha"] = self.dev.git("rev-parse", "HEAD")
        pull["base"]["sha"] = self._check_out(base)
        if pull["stack"]:
            self._check_out("main")
        self._server.git("merge", "-q", "--no-ff", "-m", "Trial merge", f"origin/{branch}")
        self._server.git("push", "-q", "--force", "origin", f"HEAD:{prefix}/merge")
        run = self.api.add_run("pull_request", branch, pull["head"]["sha"], pull["head"]["repo"])
        self.runner(self, run, {"pull_request": pull}, f"{prefix}/merge")
        return run

    def merge(self, pull, method="merge"):
        return self.merge_together([pull], method)

    def merge_together(self, pulls, method="merge"):
        """In one push, as a merge queue or a stack lands. A stack gets one merge commit for all of it."""
        server, base = self._server, pulls[0]["base"]["ref"]
        before = self._check_out(base)
        for pull in pulls:
            head, start = server.git("rev-parse", f"origin/{pull['head']['ref']}", "HEAD").split()
            own = f"{pull['base']['sha'] if pull['stack'] else before}..{head}"
            if method == "rebase":
                server.git("cherry-pick", own, GIT_COMMITTER_NAME="server")
            elif method == "squash" or not pull["stack"] or pull is pulls[-1]:
                server.git("merge", "-q", "--no-commit", "--squash" if method == "squash" else "--no-ff", head)
                server.git("commit", "-q", "-m", f"Land #{pull['number']}")
            self.close(pull)
            pull["merged_at"] = pull["closed_at"]
            for commit in server.git("rev-list", own).split() + server.git("rev-list", f"{start}..HEAD").split():
                self.api.introduced_by.setdefault(commit, pull)
        server.git("push", "-q", "origin", f"HEAD:refs/heads/{base}", *(f":{pull['head']['ref']}" for pull in pulls))
        return self.pushed(before) if base == "main" else None

    @property
    def workflow(self):
        return yaml.safe_load(self.remote.git("show", f"main:{WORKFLOW_PATH}"))

    def dispatch(self, **inputs):
        """Run the evaluate workflow by hand on the default branch. A run's title is all that shows its inputs."""
        declared = (self.workflow[True]["workflow_dispatch"] or {}).get("inputs", {})  # YAML reads `on` as true.
        assert inputs.keys() <= declared.keys(), "Unexpected inputs provided"
        run = self.api.add_run("workflow_dispatch", "main", self.tip)
        if inputs:
            title, name = re.search(r"format\('(.*)', inputs\.(\w+)\)", self.workflow["run-name"]).groups()
            run["display_title"] = title.format(inputs[name])
        self.runner(self, run, {"inputs": inputs}, "refs/heads/main")
        return run

    def close(self, pull, days=0):
        pull["head"]["sha"] = self.remote.git("rev-parse", f"refs/heads/{pull['head']['ref']}")
        pull |= {"state": "closed", "closed_at": days_ago(days), "updated_at": days_ago(days)}

    def push_main(self):
        before = self.tip
        self.dev.git("push", "-q", "origin", "HEAD:main")
        return self.pushed(before)

    def pushed(self, before):
        run = self.api.add_run("push", "main", self.tip)
        self.runner(self, run, {"before": before}, "refs/heads/main")
        return run

    @contextmanager
    def actions_down(self):
        """No run starts meanwhile."""
        runner, before, self.runner = self.runner, len(self.api.runs), lambda *_: None
        yield
        self.runner = runner
        del self.api.runs[before:]

    def _check_out(self, branch):
        self._server.git("fetch", "-q", "--prune")
        self._server.git("checkout", "-q", "--detach", f"origin/{branch}")
        return self._server.git("rev-parse", "HEAD")

    @property
    def tip(self):
        return self.remote.git("rev-parse", "main")

    def summary(self, run):
        return self.summary_file(run).read_text()

    def summary_file(self, run):
        return self.folder / f"summary-{run['id']}.md"

    def sweep(self, **options):
        """From a fresh clone, which has none of the pull requests' commits."""
        self.dev.git("clone", "-q", self.remote.path.as_uri(), folder := self.folder / f"sweep-{len(list(self.folder.iterdir()))}")  # fmt: skip
        return sweep(Store.at(folder), **options)

    def landed(self, branch="main"):
        self._check_out(branch)
        return self._server

    def changes(self, branch="main"):
        """What settlements have done to each lesson."""
        memory = self.landed(branch).memory
        steps = {topic: memory.why(lesson).history for topic, lesson in self.lessons.items()}
        moved = {topic: [round(s.change, 3) for s in each if s.cause == "settled"] for topic, each in steps.items()}
        return {topic: changes for topic, changes in moved.items() if changes}

    def on_push(self, script):
        hook = self.remote.path / "hooks/pre-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\n{script}\n")
        hook.chmod(0o755)
