"""Base or head, checked out when it is first needed and ready to run an evaluation."""

import sys
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from darwin_memo.base.process import MORE_TIME, run_logged
from darwin_memo.tasks.evaluation.checkout import Checkout
from darwin_memo.tasks.evaluation.environment import Environment, prepare
from darwin_memo.tasks.evaluation.generated import shared_module
from darwin_memo.tasks.evaluation.observation import Observation
from darwin_memo.tasks.evaluation.packaging import Packaging, Rebuild
from darwin_memo.tasks.evaluation.suite import Project, Suite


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
