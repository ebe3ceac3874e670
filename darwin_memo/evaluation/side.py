"""Runs the evaluation on one side, base or head, with pytest or a test command, and caches what base showed."""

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
from typing import NamedTuple, TypeVar

import msgspec
from wcmatch import glob

from darwin_memo import __version__
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.process import TIMEOUT_ADVICE, quote_log, run_logged
from darwin_memo.evaluation.checkout import Checkout
from darwin_memo.evaluation.comparison import Observation, Outcome, file_of, holds_case
from darwin_memo.evaluation.discovery import PYTEST_ONLY_FILES
from darwin_memo.evaluation.environment import (
    Environment,
    describe_python,
    find_python,
    installed_packages,
    prepare_environment,
)
from darwin_memo.evaluation.junit import read_junit
from darwin_memo.evaluation.masking import mask
from darwin_memo.evaluation.packaging import Packaging, Rebuild, shared_module_error
from darwin_memo.evaluation.suite import Part, Project, Suite
from darwin_memo.ledger.hashing import digest
from darwin_memo.store.writes import replace_file

_NO_TESTS_EXIT_CODE = 5  # pytest's, which a shard or a selection may well get.
_MAX_CACHED_RUNS = 40
_Value = TypeVar("_Value")


class Run(NamedTuple):
    """A side, and what one run on it observed."""

    side: "Side"
    results: Observation


class _ProbeOutput(msgspec.Struct):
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


class _CachedRun(msgspec.Struct):
    """No secret is stored, so a test file with what looks like one in a case's name is `withheld`, and always runs."""

    run: Observation
    withheld: list[str]


class Side(ABC):
    """Base or head, which is checked out and installed when it first runs.

    `dropped` are the dependencies that this side no longer declares. `errors` counts the error lines of its runs.
    """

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
        self.errors: Counter[str] = Counter()
        self.loaded_extension = False
        self.longest_run = 0.0
        self._rebuild = rebuild
        self._generated = rebuild.generated if rebuild else {}
        self._timeout = project.evaluation.timeout
        self._timeout_advice = TIMEOUT_ADVICE

    @abstractmethod
    def run(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> Observation:
        """Run at least the cases in `select`, or else those in `files`. May abstain."""

    def rerun(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> list[Observation]:
        """Run as many times as `evaluation.reruns` says."""
        return [self.run(select=select, files=files, shard=shard) for _ in range(self.project.evaluation.reruns)]

    @cached_property
    def checkout(self) -> Checkout:
        builds = bool(self._rebuild and self._rebuild.compiled)
        top = self.scratch / self.project.git.folder.name
        checkout = Checkout(self.project, self.commit, top, builds=builds, generates=self._generated)
        checkout.lay(self.suite)
        return checkout

    @cached_property
    def environment(self) -> Environment:
        environment = prepare_environment(
            self.checkout, self.name, self.packaging, self.log, self._rebuild, self.dropped
        )
        for module, source in self._generated.items():
            was_generated = any(self.checkout.folder.glob(f"**/{module.removeprefix('src/')}"))
            if not was_generated:
                raise shared_module_error(module, source)
        return environment

    @cached_property
    def importable_names(self) -> set[str]:
        """Every name under which some part of this side's code could be imported."""
        names: set[str] = set()
        for path in self.project.tree(self.commit):
            if path.endswith(".py"):
                names.update(part.removesuffix(".py") for part in path.split("/"))
        return names

    @cached_property
    def top_level(self) -> set[str]:
        """The names under which this side's code is meant to be imported."""
        not_code = {"conftest", "pytest", "setup", "tests", "sitecustomize", "usercustomize"}
        return self.packaging.top_level - sys.stdlib_module_names - not_code

    def lay(self, suite: Suite) -> None:
        """Use another suite's tests from now on."""
        self.checkout.lay(suite)
        self.suite = suite

    @contextmanager
    def borrowing(self, paths: Collection[str], commit: str) -> Iterator[None]:
        """For a while, have another commit's copy of these files."""
        tree = self.project.tree(commit)
        borrowed = {path: tree[path] for path in paths if path in tree}
        self.checkout.lay(self.suite, borrowed)
        yield
        self.checkout.lay(self.suite)

    def shorten_timeout(self, seconds: float, advice: str) -> None:
        """Give later runs less time than the settings do. `advice` ends the message about one that needs more."""
        if seconds < self._timeout:
            self._timeout = seconds
            self._timeout_advice = advice

    def _execute(self, label: str, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> int:
        began = time.monotonic()
        exit_code = run_logged(label, command, folder, variables, self.log, self._timeout, self._timeout_advice)
        self.longest_run = max(self.longest_run, time.monotonic() - began)
        return exit_code


class PytestSide(Side):
    """Runs pytest through `probe`, once for each part of the suite. `plan.json` tells the probe what to do."""

    def run(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> Observation:
        if select is not None:
            select = list(select)
            files = {file_of(case) for case in select}
        plan: dict[str, object] = {
            "select": select,
            "shard": shard,
            "docstrings": self.suite.docstrings(self.commit),
            "collects_more": self.suite.collects_more,
        }
        results = Observation()
        for part in self.suite.parts:
            tests = _narrow(part.tests, files)
            others = _narrow(self.suite.other_files(part, self.commit), files)
            if tests or others:
                self._run_part(part, plan | {"files": tests, "others": others}, results)
        return results

    def _run_part(self, part: Part, plan: dict[str, object], results: Observation) -> None:
        targets = part.targets
        while True:
            outputs, exit_code = self._run_pytest(part, targets, plan)
            self._add_outputs(results, outputs)
            started = any(output.finished or output.collected for output in outputs)
            if not _is_complete(outputs, results, started):
                raise Abstain(
                    f"pytest ended early on {self.name} (exit code {exit_code}), without a result for every case. "
                    "Look at its log for a crash, a bad option, or a call to os._exit or pytest.exit.",
                    quote_log(self.log),
                )
            if not results.exit_code and exit_code != _NO_TESTS_EXIT_CODE:
                results.exit_code = exit_code
            if started:
                return
            # A conftest.py that does not load stops pytest before it starts. The other folders still count.
            remaining = targets
            for node in results.unloaded:
                remaining = [target for target in remaining if not holds_case(node, target)]
            if not remaining or remaining == targets:
                return
            targets = remaining

    def _run_pytest(self, part: Part, targets: list[str], plan: dict[str, object]) -> tuple[list[_ProbeOutput], int]:
        """Run the probe once. Returns what its processes wrote, and its exit code."""
        environment = self.environment
        checkout = self.checkout
        start = Path(os.path.normpath(checkout.folder / part.folder))
        probe_folder = Path(tempfile.mkdtemp(prefix="run-", dir=self.scratch))
        for name in ("probe.py", "imports.py"):
            shutil.copy(Path(__file__).with_name(name), probe_folder / f"darwin_memo_{name}")
        output_folder = probe_folder / "seen"
        output_folder.mkdir()
        roots = environment.roots(checkout, self.packaging, part.member)
        details = {
            "args": self._pytest_arguments(part, targets, start, probe_folder / "tmp"),
            "targets": targets,
            "testpaths": part.settings.testpaths(part.folder),
            "results": str(output_folder),
            "root": str(checkout.folder),
            "start": part.folder,
            "member": part.member,
            "top": str(checkout.top),
            "scratch": str(self.scratch),
            "work_tree": str(self.project.git.folder.resolve()),
            "roots": roots,
            "own": sorted(self.top_level),
            "pythonpath": os.pathsep.join((*roots, *environment.inherited, str(probe_folder))),
        }
        (probe_folder / "plan.json").write_text(json.dumps(plan | details))
        # The probe itself starts without the project on its path, and puts it there for child processes.
        command = [environment.python, str(probe_folder / "darwin_memo_probe.py")]
        exit_code = self._execute(f"pytest on {self.name}", command, start, environment.with_path([]))
        try:
            outputs = [msgspec.json.decode(path.read_bytes(), type=_ProbeOutput) for path in output_folder.iterdir()]
        except msgspec.DecodeError:
            outputs = []
        return outputs, exit_code

    def _pytest_arguments(self, part: Part, targets: list[str], start: Path, temporary: Path) -> list[str]:
        conftest_limit = start if part.settings.path else self.checkout.folder
        arguments = [
            "-c",
            self._settings_file(part),
            f"--rootdir={start}",
            "--continue-on-collection-errors",
            f"--basetemp={temporary}",
            "--color=no",
            f"--confcutdir={conftest_limit}",
        ]
        if part.file_patterns:
            arguments += ["-o", f"python_files={shlex.join(part.file_patterns)}"]
        arguments += self.project.evaluation.args
        for target in targets:
            arguments.append(f"./{relpath(target, part.folder)}")
        return arguments

    def _settings_file(self, part: Part) -> str:
        """The path of a file with the suite's settings, in the folder that relative paths in them start from.

        A file of pytest's alone is laid with the suite. Any other is the side's own, so a copy is written beside it.
        """
        settings = part.settings
        path = self.checkout.folder / (settings.path or f"{part.folder}/pytest.ini")
        if not settings.path or basename(settings.path) not in PYTEST_ONLY_FILES:
            path = path.with_name(f".darwin-memo-{path.name}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(settings.content or b"[pytest]\n")
        return str(path)

    def _add_outputs(self, results: Observation, outputs: list[_ProbeOutput]) -> None:
        """Add what one run's processes saw to `results`. Abstains if they had no pytest, or ran the wrong code."""
        if any(output.no_pytest for output in outputs):
            raise Abstain(
                "pytest is not installed for the project's interpreter. Install it, or set evaluation.python.",
                f"Tried {self.environment.python}.",
            )
        collected = []
        for output in outputs:
            _add_outcomes(results, output)
            collected += output.collected
            self.errors.update(output.complaints)
            self.loaded_extension |= output.extension
            if output.strays:
                module, origin = min(output.strays.items())
                raise Abstain(
                    f"On {self.name}, the module {module} was imported from outside the checkout, so the run says "
                    "nothing about that commit. Set evaluation.setup to a command that installs the project.",
                    f"It came from {origin}.",
                )
        results.collected.extend(dict.fromkeys(collected))


class CommandSide(Side):
    """Runs any test command that writes JUnit XML. It knows no way to pick cases, so every run is a whole one."""

    def run(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> Observation:
        evaluation = self.project.evaluation
        index, shards = shard
        variables = self.environment.with_path(self.environment.roots(self.checkout, self.packaging))
        variables |= {"DARWIN_MEMO_SHARD": str(index + 1), "DARWIN_MEMO_SHARDS": str(shards)}
        for stale in self._reports():  # From the last run, or committed.
            if stale.parent.resolve().is_relative_to(self.checkout.top):
                stale.unlink()

        label = f"The test command on {self.name}"
        exit_code = self._execute(label, ["sh", "-c", evaluation.command or ""], self.checkout.folder, variables)
        if exit_code > 128 and exit_code != 255:
            raise Abstain(f"{label} was killed (exit code {exit_code}). Look at its log, and retry.")
        reports = self._reports()
        if not reports:
            raise Abstain(
                f"{label} wrote no report at {evaluation.junit} (exit code {exit_code}).", quote_log(self.log)
            )
        try:
            results = read_junit(reports, self.checkout.top)
        except MemoError as error:
            problem = str(error).replace(f"{self.checkout.folder}/", "")
            raise Abstain(f"On {self.name}: {problem}") from None
        results.exit_code = exit_code
        return results

    def _reports(self) -> list[Path]:
        flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NODIR
        names = glob.glob(self.project.evaluation.junit, root_dir=self.checkout.folder, flags=flags)
        return [self.checkout.folder / name for name in sorted(names)]


class ResultCache:
    """Stores the run of base, which every attempt of a task would otherwise repeat.

    It lies in git's common directory, so the work trees of a clone share it. The workflow caches that folder.
    """

    def __init__(self, side: Side, shard: tuple[int, int], files: Collection[str] | None, rebuild: Rebuild) -> None:
        self._side = side
        self._shard = shard
        project = side.project
        suite = side.suite
        settings = msgspec.structs.replace(project.evaluation, python=None, timeout=1, reruns=1)
        sorted_files = None if files is None else sorted(files)
        conditions = [sorted_files, bool(rebuild.cause), rebuild.generated, suite.chosen]
        run_key = digest([__version__, side.commit, suite.commit, suite.fingerprint, settings, shard, conditions])
        key = digest([run_key, _installed_versions(project)])
        self._path = project.git.common_dir / "darwin-memo/results" / f"{key}.json"

    def load(self) -> Observation | None:
        """The stored run, if there is one. Its withheld files are run now."""
        try:
            cached = msgspec.json.decode(self._path.read_bytes(), type=_CachedRun)
        except (OSError, msgspec.DecodeError):
            return None
        if cached.withheld:
            rest = self._side.run(files=cached.withheld, shard=self._shard)
            _add_outcomes(cached.run, rest)
            cached.run.collected += rest.collected
        return cached.run

    def save(self, run: Observation) -> None:
        """Store a run, and drop the oldest. A full or read-only disk only costs the next attempt a run."""
        withheld = _files_with_secrets(run)
        with suppress(OSError, MemoError):
            self._path.unlink(missing_ok=True)
            # A test command cannot run single files, and a file's name may be the secret.
            if withheld and (self._side.project.evaluation.command or any(mask(path) != path for path in withheld)):
                return
            folder = self._path.parent
            folder.mkdir(parents=True, exist_ok=True)
            replace_file(self._path, msgspec.json.encode(_CachedRun(_without_files(run, withheld), withheld)))
            oldest_first = sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)
            for path in oldest_first[:-_MAX_CACHED_RUNS]:
                path.unlink()


def _narrow(paths: list[str], wanted: Collection[str] | None) -> list[str]:
    """The paths among the `wanted` files and folders; all of them for None.

    A submodule is one path among the tests and holds files of its own, so a path may also hold what is wanted.
    """
    if wanted is None or "." in wanted:
        return paths
    narrowed = []
    for path in paths:
        if path in wanted or any(holds_case(node, path) or holds_case(path, node) for node in wanted):
            narrowed.append(path)
    return narrowed


def _is_complete(outputs: list[_ProbeOutput], results: Observation, started: bool) -> bool:
    """Whether pytest has a result for every selected case; or, if it never `started`, said what did not load."""
    for output in outputs:
        if output.interrupted or any(case not in results.cases for case in output.selected):
            return False
    if started:
        return all(output.finished for output in outputs)
    return any(output.unloaded for output in outputs)


def _add_outcomes(results: Observation, more: Observation | _ProbeOutput) -> None:
    results.cases |= more.cases
    results.unloaded |= more.unloaded
    results.missing |= more.missing
    results.versions |= more.versions


def _installed_versions(project: Project) -> tuple[str, list[tuple[str, str]]]:
    """The version of the project's interpreter, and of each of its packages.

    The project's own installation has none here: its version can differ for each commit, and its code is not run.
    """
    python = describe_python(find_python(project))
    work_tree = project.git.folder.as_uri()
    packages = []
    for name, distribution in installed_packages(python.sites).items():
        origin = distribution.read_text("direct_url.json") or ""
        version = "" if work_tree in origin else distribution.version + origin
        packages.append((name, version))
    return python.version, sorted(packages)


def _files_with_secrets(run: Observation) -> list[str]:
    """The test files with what looks like a secret in a node id, or in the name of what a node lacks."""
    files = set()
    for node in {*run.cases, *run.collected, *run.unloaded, *run.missing}:
        text = f"{node} {run.missing.get(node, '')}"
        if mask(text) != text:
            files.add(file_of(node))
    return sorted(files)


def _without_files(run: Observation, files: Collection[str]) -> Observation:
    def without(by_node: dict[str, _Value]) -> dict[str, _Value]:
        return {node: value for node, value in by_node.items() if file_of(node) not in files}

    return Observation(
        cases=without(run.cases),
        collected=[node for node in run.collected if file_of(node) not in files],
        unloaded=without(run.unloaded),
        missing=without(run.missing),
        versions=without(run.versions),
        exit_code=run.exit_code,
    )
