"""Base or head, checked out when it is first needed and ready to run an evaluation."""

import json
import os
import shlex
import shutil
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from posixpath import basename, relpath

import msgspec

from darwin_memo import __version__
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.process import MORE_TIME, last_words, run_logged
from darwin_memo.evaluation.checkout import Checkout, shared_module
from darwin_memo.evaluation.comparison import Observation, Outcome, covers
from darwin_memo.evaluation.discovery import OWN_FILES
from darwin_memo.evaluation.environment import Environment, describe, find_python, installed, prepare
from darwin_memo.evaluation.masking import mask
from darwin_memo.evaluation.packaging import Packaging, Rebuild
from darwin_memo.evaluation.suite import Part, Project, Suite
from darwin_memo.ledger.hashing import digest
from darwin_memo.store.writes import replace_file

# JOINED side:
# Base or head, checked out when it is first needed and ready to run an evaluation.


class Side(ABC):
    """`dropped` are the dependencies that this side no longer declares. `complaints` count its runs' errors."""

    def __init__(
        self, name: str, project: Project, commit: str, suite: Suite, scratch: Path, log: Path, rebuild: Rebuild | None
    ) -> None:
        self.name = name
        self.project = project
        self.commit = commit
        self.suite = suite
        self.scratch = scratch / name
        self.log = log
        self.packaging = Packaging(project, commit)
        self.dropped: Collection[str] = ()
        self.complaints: Counter[str] = Counter()
        self.loaded_extension = False
        self.longest_run = 0.0
        self._rebuild = rebuild
        self._generated = rebuild.generated if rebuild else {}
        self._limit, self._remedy = project.evaluation.timeout, MORE_TIME

    @cached_property
    def checkout(self) -> Checkout:
        fresh = bool(self._rebuild and self._rebuild.compiled)
        top = self.scratch / self.project.git.folder.name
        checkout = Checkout(self.project, self.commit, top, builds=fresh, generates=self._generated)
        checkout.lay(self.suite)
        return checkout

    @cached_property
    def environment(self) -> Environment:
        environment = prepare(self.checkout, self.name, self.packaging, self.log, self._rebuild, self.dropped)
        for module, source in self._generated.items():
            if not any(self.checkout.folder.glob(f"**/{module.removeprefix('src/')}")):
                raise shared_module(module, source)
        return environment

    def lay(self, suite: Suite) -> None:
        self.checkout.lay(suite)
        self.suite = suite

    @contextmanager
    def borrowing(self, paths: Collection[str], commit: str) -> Iterator[None]:
        """For a while, have another commit's copy of these files."""
        tree = self.project.tree(commit)
        self.checkout.lay(self.suite, {path: tree[path] for path in paths if path in tree})
        yield
        self.checkout.lay(self.suite)

    def hurry(self, seconds: float, meaning: str) -> None:
        """Give later runs less time than the settings do. `meaning` says what it shows if one needs more."""
        if seconds < self._limit:
            self._limit, self._remedy = seconds, meaning

    def execute(self, what: str, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> int:
        began = time.monotonic()
        code = run_logged(what, command, folder, variables, self.log, self._limit, self._remedy)
        self.longest_run = max(self.longest_run, time.monotonic() - began)
        return code

    @abstractmethod
    def run(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> Observation:
        """Run at least the cases in `select`, or else those in `files`. May abstain."""

    @cached_property
    def names(self) -> set[str]:
        """Every name under which some part of this side's code could be imported."""
        sources = (path for path in self.project.tree(self.commit) if path.endswith(".py"))
        return {part.removesuffix(".py") for path in sources for part in path.split("/")}

    @cached_property
    def top_level(self) -> set[str]:
        """The names under which this side's code is meant to be imported."""
        not_code = {"conftest", "pytest", "setup", "tests", "sitecustomize", "usercustomize"}
        return self.packaging.top_level - sys.stdlib_module_names - not_code


# JOINED reuse:
# Keeps what the base side showed, since every attempt of a task would otherwise run it again.

_KEPT = 40


class _Kept(msgspec.Struct):
    """No secret is kept, so a test file with what looks like one in a case's name is `withheld`, and runs each time."""

    run: Observation
    withheld: list[str]


class Results:
    """They are in git's common directory, so the work trees of a clone share them. The workflow caches that folder."""

    def __init__(self, side: Side, shard: tuple[int, int], *terms: object) -> None:
        """`terms` are whatever else decides the run."""
        self._side, self._shard, project = side, shard, side.project
        terms += (side.suite.chosen,)
        settings = msgspec.structs.replace(project.evaluation, python=None, timeout=1, reruns=1)
        key = digest([__version__, side.commit, side.suite.commit, side.suite.fingerprint, settings, shard, terms])
        self._path = project.git.common_dir / "darwin-memo/results" / f"{digest([key, _environment(side)])}.json"

    def earlier(self) -> Observation | None:
        try:
            kept = msgspec.json.decode(self._path.read_bytes(), type=_Kept)
        except (OSError, msgspec.DecodeError):
            return None
        run = kept.run
        if kept.withheld:
            rest = self._side.run(files=kept.withheld, shard=self._shard)
            run.cases |= rest.cases
            run.unloaded |= rest.unloaded
            run.missing |= rest.missing
            run.versions |= rest.versions
            run.collected += rest.collected
        return run

    def keep(self, run: Observation) -> None:
        """A full or read-only disk only costs the next attempt a run."""
        nodes = {*run.cases, *run.collected, *run.unloaded, *run.missing}
        texts = {node: f"{node} {run.missing.get(node, '')}" for node in nodes}
        withheld = sorted({_file(node) for node, text in texts.items() if mask(text) != text})
        with suppress(OSError, MemoError):
            self._path.unlink(missing_ok=True)
            if withheld and (self._side.project.evaluation.command or list(map(mask, withheld)) != withheld):
                return
            self._path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(self._path, msgspec.json.encode(_Kept(_without(run, withheld), withheld)))
            for old in sorted(self._path.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
                old.unlink()


def _file(node: str) -> str:
    return node.partition("::")[0]


def _without(run: Observation, files: Collection[str]) -> Observation:
    return Observation(
        cases={node: outcome for node, outcome in run.cases.items() if _file(node) not in files},
        collected=[node for node in run.collected if _file(node) not in files],
        unloaded={node: outcome for node, outcome in run.unloaded.items() if _file(node) not in files},
        missing={node: wanted for node, wanted in run.missing.items() if _file(node) not in files},
        versions={node: version for node, version in run.versions.items() if _file(node) not in files},
        exit_code=run.exit_code,
    )


def _environment(side: Side) -> object:
    """Without the project's own installation, whose version can differ for each commit and whose code is not run."""
    python = describe(find_python(side.project))
    ours = side.project.git.folder.as_uri()
    origins = ((name, each, each.read_text("direct_url.json") or "") for name, each in installed(python.sites).items())
    packages = sorted((name, "" if ours in origin else each.version + origin) for name, each, origin in origins)
    return python.version, packages


def in_doubt(earlier: Observation, head: Observation) -> list[str]:
    """All but what passes on both sides or is skipped on both.

    What fails on both is in doubt too: base may have failed only for a server that was down, and hide a regression.
    """
    nodes = {*earlier.cases, *earlier.unloaded, *head.cases}
    agreed = {(outcome, outcome) for outcome in ("passed", "skipped", "xfailed")}
    return sorted(node for node in nodes if (earlier.outcome(node), head.outcome(node)) not in agreed)


# JOINED runner:
# One run of pytest on one side.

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
