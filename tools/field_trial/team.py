"""A team's repository on the stand-in for GitHub. Before each task, main is what it was before the real change."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.ci.hub import Hub
from tests.ci.runners import YamlRunner
from tests.repo import Repo
from tools.field_trial.client import Client

_OURS = (".darwin-memo", ".github/workflows/darwin-memo-*", ".mcp.json", ".claude/settings.json")
_SMALL = 160


def real_tasks(upstream: Repo, wanted: int) -> list[str]:
    """The last small changes on the default branch that touch both code and tests, oldest first."""
    found = []
    for commit in upstream.git("rev-list", "--first-parent", "--max-count=300", "HEAD").split():
        rows = [line.split("\t") for line in upstream.git("diff", "--numstat", f"{commit}^", commit).splitlines()]
        code = {path: int(added) + int(removed) for added, removed, path in rows if path.endswith(".py")}
        source = [lines for path, lines in code.items() if not path.startswith("tests/")]
        if 0 < len(source) < len(code) and sum(source) <= _SMALL and len(rows) <= 8:
            found.append(commit)
        if len(found) == wanted:
            break
    return found[::-1]


def prompt_of(upstream: Repo, commit: str) -> str:
    """What its authors wrote about it: the commit messages, and the lines added to the changelog."""
    said = upstream.git("log", "--no-merges", "--reverse", "--format=%B", f"{commit}^..{commit}")
    log = upstream.git("diff", "--unified=0", f"{commit}^", commit, "--", "CHANGE*")
    lines = [*said.splitlines(), *(line[1:] for line in log.splitlines() if re.match(r"\+(?!\+\+)", line))]
    return "\n".join(line for line in lines if not re.match(r"[\w-]+-by: ", line, re.IGNORECASE))[:2500].strip()


class Team:
    def __init__(self, folder: Path, upstream: Path, tasks: int, programs: Path) -> None:
        self.folder, self.upstream, self.hub = folder, Repo(upstream), Hub(folder)
        self.tasks, self.number = real_tasks(self.upstream, tasks), 0
        self.hub.dev = self.dev = Repo(folder / "dev")
        self.hub.runner = YamlRunner(dict(os.environ))
        others = [each for each in os.environ["PATH"].split(os.pathsep) if each != str(Path(sys.executable).parent)]
        path = os.pathsep.join([str(self.dev.path / ".venv/bin"), str(programs), *others])
        self.variables = dict(os.environ) | {"PATH": path, "VIRTUAL_ENV": str(self.dev.path / ".venv")}

    def note(self, what: str, **fields: Any) -> None:
        with (self.folder / "log.jsonl").open("a") as log:
            print(json.dumps({"task": self.number, "what": what} | fields), file=log)

    def shell(self, command: str) -> str:
        streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, shell=True, cwd=self.dev.path, env=self.variables, **streams)
        self.note("person", command=command, code=done.returncode, output=done.stdout)
        return done.stdout

    def found(self, commands: Sequence[str]) -> None:
        """The clone has no commit from after the first task."""
        self.dev.path.mkdir()
        self.dev.git("init", "-q", "-b", "main")
        self.dev.git("pull", "-q", "--no-tags", self.upstream.path, self.upstream.git("rev-parse", f"{self.tasks[0]}^"))
        self.dev.git("clone", "-q", "--bare", ".", self.hub.remote.path)
        self.dev.git("remote", "add", "origin", self.hub.remote.path)
        self.dev.git("clone", "-q", self.hub.remote.path, self.folder / "server")
        self.hub._server = Repo(self.folder / "server")
        for command in commands:
            print(f"$ {command}\n{self.shell(command)}", flush=True)
        self.hub.push_main()

    def next(self) -> str:
        if self.number == len(self.tasks):
            return "No task is left."
        commit, self.number = self.tasks[self.number], self.number + 1
        self.dev.git("read-tree", "--reset", "-u", self._tree_before(commit))
        self.dev.git("checkout", "HEAD", "--", *_OURS)
        self.dev.commit(message="Teammates' work")
        self.hub.push_main()
        self.dev.branch(f"task-{self.number}")
        self.client, self.pull = Client(self.dev.path, self.variables, self.note), None
        self.note("task", commit=commit, prompt=(prompt := prompt_of(self.upstream, commit)))
        return self.client.start(prompt)

    def _tree_before(self, commit: str) -> str:
        """Without the commits, which would give the answers away."""
        tree = self.upstream.git("rev-parse", f"{commit}^^{{tree}}")
        packed = subprocess.check_output(
            ["git", "pack-objects", "-q", "--revs", "--stdout"], cwd=self.upstream.path, input=f"{tree}\n".encode()
        )
        subprocess.run(["git", "unpack-objects", "-q"], cwd=self.dev.path, input=packed, check=True)
        return tree

    def push(self) -> str:
        """Open or update the pull request, and give the workflow's summary."""
        branch = f"task-{self.number}"
        self.dev.git("push", "-q", "origin", branch)
        self.pull = self.pull or self.hub.api.add_pull(branch, "main")
        summary = self.hub.summary_file(self.hub.update(self.pull)).read_text()
        self.note("push", summary=summary, left=self.dev.git("status", "--porcelain"))
        return summary

    def merge(self) -> str:
        """Then a sweep, and a day goes by."""
        self.note("change", diff=self.dev.git("diff", "main...HEAD", "--", ":!.darwin-memo"))
        self.note("files", files=self.dev.git("diff", "--name-only", "main...HEAD", "--", ".darwin-memo").split())
        self.hub.merge(self.pull, "squash")
        self.note("sweep", result=repr(self.hub.sweep()))
        self.dev.switch("main")
        self.dev.git("pull", "-q", "--ff-only", "origin", "main")
        self.shell("darwin-memo tick")
        self.dev.commit(message="Tick")
        self.hub.push_main()
        return "Merged."
