"""Base or head, checked out and ready to run an evaluation."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from darwin_memo.evaluation.checkout import Checkout
from darwin_memo.evaluation.environment import packaging_words
from darwin_memo.evaluation.observation import Observation
from darwin_memo.evaluation.suite import Project, Suite


class Side(ABC):
    def __init__(self, name: str, project: Project, commit: str, suite: Suite, scratch: Path, log: Path) -> None:
        self.name = name
        self.project = project
        self.scratch = scratch / name
        self.log = log
        self.checkout = Checkout(project, commit, self.scratch / project.git.folder.name)
        self.lay(suite)

    def lay(self, suite: Suite) -> None:
        self.suite = suite
        self.checkout.lay(suite)

    @abstractmethod
    def run(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        known: Collection[str] = (),
        shard: tuple[int, int] = (0, 1),
    ) -> Observation:
        """Run at least the cases in `select`, or else those in `files` that are not `known`. May abstain."""

    @cached_property
    def packaged(self) -> set[str]:
        return packaging_words(self.project, self.checkout.commit)

    @cached_property
    def names(self) -> set[str]:
        """Every name under which some part of this side's code could be imported."""
        sources = (path for path in self.project.tree(self.checkout.commit) if path.endswith(".py"))
        return {part.removesuffix(".py") for path in sources for part in path.split("/")}

    @cached_property
    def top_level(self) -> set[str]:
        """The names under which this side's code is meant to be imported."""
        return set()


def is_third_party(module: str, base: Side, head: Side) -> bool:
    """Whether a module that could not be found is somebody else's, so that the fault lies with the environment."""
    if module in base.top_level | head.top_level or module in sys.stdlib_module_names:
        return False
    return module.lower() in head.packaged or module not in base.names | head.names
