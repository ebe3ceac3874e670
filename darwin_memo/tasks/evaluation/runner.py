"""One run of pytest on one side."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from posixpath import basename, relpath

import msgspec

from darwin_memo.base.errors import Abstain
from darwin_memo.base.process import last_words
from darwin_memo.tasks.evaluation.observation import Observation, Outcome, covers
from darwin_memo.tasks.evaluation.settings import OWN_FILES
from darwin_memo.tasks.evaluation.side import Side
from darwin_memo.tasks.evaluation.suite import Part

_NO_TESTS = 5  # pytest's exit code, which a shard or a selection may well get.


class _Seen(msgspec.Struct):
    """What the probe wrote in one process. Under xdist there are several."""

    cases: dict[str, Outcome]
    collected: list[str]
    selected: list[str]
    unloaded: dict[str, Outcome]
    missing: dict[str, str]
    versions: dict[str, str]
    complaints: list[str]
    strays: dict[str, str]
    finished: bool
    interrupted: bool
    no_pytest: bool
    extension: bool


def _asked_for(test: str, nodes: Collection[str]) -> bool:
    """`nodes` are files and folders. A submodule is one path among the tests, and holds files of its own."""
    return test in nodes or any(covers(node, test) or covers(test, node) for node in nodes)


class PytestSide(Side):
    def run(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> Observation:
        if select is not None:
            files = {case.partition("::")[0] for case in select}
        plan: dict[str, object] = {"select": None if select is None else list(select), "shard": shard}
        plan |= {"docstrings": self.suite.docstrings(self.commit), "collects_more": self.suite.collects_more}
        whole = Observation()
        for part in self.suite.parts:
            tests, others = part.tests, self.suite.other_files(part, self.commit)
            if files is not None and "." not in files:
                tests = [path for path in tests if _asked_for(path, files)]
                others = [path for path in others if _asked_for(path, files)]
            if tests or others:
                self._run_part(part, plan | {"files": tests, "others": others}, whole)
        return whole

    def _run_part(self, part: Part, plan: dict[str, object], whole: Observation) -> None:
        targets = part.targets
        while True:
            started = self._run_once(part, targets, plan, whole)
            # A conftest.py that does not load stops pytest before it starts. The other folders still count.
            left = [target for target in targets if not any(covers(node, target) for node in whole.unloaded)]
            if started or not left or left == targets:
                break
            targets = left

    def _run_once(self, part: Part, targets: list[str], plan: dict[str, object], whole: Observation) -> bool:
        environment, checkout = self.environment, self.checkout
        start = Path(os.path.normpath(checkout.folder / part.folder))
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=self.scratch))
        for name in ("probe.py", "imports.py", "examples.py"):
            shutil.copy(Path(__file__).with_name(name), folder / f"darwin_memo_{name}")
        (folder / "seen").mkdir()
        arguments = [
            *("-c", self._settings_file(part), f"--rootdir={start}", "--continue-on-collection-errors"),
            *(f"--basetemp={folder / 'tmp'}", "--color=no"),
            f"--confcutdir={start if part.settings.path else checkout.folder}",
            *(("-o", f"python_files={shlex.join(part.names)}") if part.names else ()),
            *self.project.evaluation.args,
            *(f"./{relpath(target, part.folder)}" for target in targets),
        ]
        roots = environment.roots(checkout, self.packaging, part.member)
        details = {
            "args": arguments,
            "targets": targets,
            "testpaths": part.settings.testpaths(part.folder),
            "results": str(folder / "seen"),
            "root": str(checkout.folder),
            "start": part.folder,
            "member": part.member,
            "top": str(checkout.top),
            "scratch": str(self.scratch),
            "work_tree": str(self.project.git.folder.resolve()),
            "roots": roots,
            "own": sorted(self.top_level),
            "pythonpath": os.pathsep.join((*roots, *environment.inherited, str(folder))),
        }
        (folder / "plan.json").write_text(json.dumps(plan | details))
        # The launcher itself starts without the project on its path, and puts it there for child processes.
        command = [environment.python, str(folder / "darwin_memo_probe.py")]
        code = self.execute(f"pytest on {self.name}", command, start, environment.with_path([]))
        try:
            processes = [msgspec.json.decode(path.read_bytes(), type=_Seen) for path in (folder / "seen").iterdir()]
        except msgspec.DecodeError:
            processes = []
        return self._gather(processes, code, whole)

    def _settings_file(self, part: Part) -> str:
        """The suite's settings, at the place that relative paths in them start from."""
        settings = part.settings
        path = self.checkout.folder / (settings.path or f"{part.folder}/pytest.ini")
        if not settings.path or basename(settings.path) not in OWN_FILES:
            path = path.with_name(f".darwin-memo-{path.name}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(settings.content or b"[pytest]\n")
        return str(path)

    def _gather(self, processes: list[_Seen], code: int, whole: Observation) -> bool:
        """Add one run's findings to `whole`. Returns whether pytest got as far as collecting."""
        if any(seen.no_pytest for seen in processes):
            raise Abstain(
                "pytest is not installed for the project's interpreter. Install it, or set evaluation.python.",
                f"Tried {self.environment.python}.",
            )
        for seen in processes:
            whole.cases |= seen.cases
            whole.unloaded |= seen.unloaded
            whole.missing |= seen.missing
            whole.versions |= seen.versions
            self.complaints.update(seen.complaints)
            self.loaded_extension |= seen.extension
            if seen.strays:
                module, origin = min(seen.strays.items())
                raise Abstain(
                    f"On {self.name}, the module {module} was imported from outside the checkout, so the run says "
                    "nothing about that commit. Set evaluation.setup to a command that installs the project.",
                    f"It came from {origin}.",
                )
        whole.collected += list(dict.fromkeys(case for seen in processes for case in seen.collected))
        started = any(seen.finished or seen.collected for seen in processes)
        unobserved = {case for seen in processes for case in seen.selected} - whole.cases.keys()
        complete = all(seen.finished for seen in processes) if started else any(seen.unloaded for seen in processes)
        if not complete or unobserved or any(seen.interrupted for seen in processes):
            raise Abstain(
                f"pytest ended early on {self.name} (exit code {code}), without a result for every case. "
                "Look at its log for a crash, a bad option, or a call to os._exit or pytest.exit.",
                last_words(self.log),
            )
        if code != _NO_TESTS:
            whole.exit_code = whole.exit_code or code
        return started
