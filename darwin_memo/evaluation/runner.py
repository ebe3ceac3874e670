"""One run of pytest on one side."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from posixpath import basename

import msgspec

from darwin_memo.errors import Abstain
from darwin_memo.evaluation.environment import Environment, prepare, source_roots
from darwin_memo.evaluation.observation import Observation, Outcome, covers
from darwin_memo.evaluation.process import last_words, run_logged
from darwin_memo.evaluation.settings import OWN_FILES
from darwin_memo.evaluation.side import Side


class _Seen(msgspec.Struct):
    """What the probe wrote in one process. Under xdist there are several."""

    cases: dict[str, Outcome]
    collected: list[str]
    selected: list[str]
    unloaded: dict[str, Outcome]
    missing: dict[str, str]
    strays: dict[str, str]
    finished: bool
    interrupted: bool
    no_pytest: bool


class PytestSide(Side):
    @cached_property
    def _roots(self) -> list[Path]:
        return source_roots(self.checkout, self.packaged)

    @cached_property
    def _environment(self) -> Environment:
        return prepare(self.checkout, self.name, self._roots, self.log)

    @cached_property
    def top_level(self) -> set[str]:
        found = {
            path.stem
            for root in self._roots
            for path in root.iterdir()
            if path.suffix == ".py" or (path / "__init__.py").is_file()
        }
        return found - sys.stdlib_module_names - {"conftest", "setup", "tests", "sitecustomize", "usercustomize"}

    def run(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        known: Collection[str] = (),
        shard: tuple[int, int] = (0, 1),
    ) -> Observation:
        if select is not None:
            files = {case.partition("::")[0] for case in select}
        plan: dict[str, object] = {
            "files": list(self.suite.tests if files is None else files),
            "select": None if select is None else list(select),
            "known": list(known),
            "shard": shard,
        }
        whole = Observation()
        targets = self.suite.targets
        while targets:
            started = self._run_once(targets, plan, whole)
            # A conftest.py that does not load stops pytest before it starts. The other folders still count.
            left = [target for target in targets if not any(covers(node, target) for node in whole.unloaded)]
            if started or left == targets:
                break
            targets = left
        return whole

    def _run_once(self, targets: list[str], plan: dict[str, object], whole: Observation) -> bool:
        environment, checkout = self._environment, self.checkout
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=self.scratch))
        for name in ("probe.py", "imports.py"):
            shutil.copy(Path(__file__).with_name(name), folder / f"darwin_memo_{name}")
        (folder / "seen").mkdir()
        arguments = [
            *("-c", self._settings_file(), f"--rootdir={checkout.folder}", "--continue-on-collection-errors"),
            *(f"--basetemp={folder / 'tmp'}", f"--confcutdir={checkout.folder}", "--color=no"),
            *self.project.evaluation.args,
            *(f"./{target}" for target in targets),
        ]
        details = {
            "args": arguments,
            "results": str(folder / "seen"),
            "root": str(checkout.folder),
            "top": str(checkout.top),
            "scratch": str(self.scratch),
            "work_tree": str(self.project.git.folder.resolve()),
            "roots": environment.roots,
            "own": sorted(self.top_level),
            "pythonpath": os.pathsep.join((environment.variables["PYTHONPATH"], str(folder))),
        }
        (folder / "plan.json").write_text(json.dumps(plan | details))
        # The launcher itself starts without the project on its path, and puts it there for child processes.
        variables = environment.variables | {"PYTHONPATH": os.pathsep.join(environment.inherited)}
        command = [environment.python, str(folder / "darwin_memo_probe.py")]
        code = run_logged(
            f"pytest on {self.name}", command, checkout.folder, variables, self.log, self.project.evaluation.timeout
        )
        try:
            processes = [msgspec.json.decode(path.read_bytes(), type=_Seen) for path in (folder / "seen").iterdir()]
        except msgspec.DecodeError:
            processes = []
        return self._gather(processes, code, whole)

    def _settings_file(self) -> str:
        """The suite's settings, at the place that relative paths in them start from."""
        settings = self.suite.settings
        path = self.checkout.folder / (settings.path or "pytest.ini")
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
                f"Tried {self._environment.python}.",
            )
        for seen in processes:
            whole.cases |= seen.cases
            whole.unloaded |= seen.unloaded
            whole.missing |= seen.missing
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
        return started
