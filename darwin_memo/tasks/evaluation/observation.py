"""What one run of the evaluation saw on one side."""

from typing import Literal

from msgspec import Struct

Outcome = Literal["passed", "failed", "error", "skipped", "xfailed", "flaky", "absent"]
RED = ("failed", "error")
FAILING = (*RED, "xfailed")


def covers(node: str, case: str) -> bool:
    """Whether a folder, file or class holds a case. The empty node holds them all."""
    return not node or case == node or case.startswith((f"{node}/", f"{node}::"))


class Observation(Struct, kw_only=True):
    """`collected` also lists cases that were not selected to run.

    `unloaded` has the folders, files and classes that failed or were skipped whole, and `missing` the module
    whose absence made a case or one of those fail; or, in several words, the plugin or setting.

    `versions` has a hash of what a case checks, for those outside the test files: a doctest, or a plugin's check.
    """

    cases: dict[str, Outcome] = {}
    collected: list[str] = []
    unloaded: dict[str, Outcome] = {}
    missing: dict[str, str] = {}
    versions: dict[str, str] = {}
    exit_code: int = 0

    def outcome(self, case: str) -> Outcome:
        if case in self.cases:
            return self.cases[case]
        return next((outcome for node, outcome in self.unloaded.items() if covers(node, case)), "absent")

    def lacks(self, case: str) -> str | None:
        if case in self.cases:
            return self.missing.get(case)
        return next((self.missing.get(node) for node in self.unloaded if covers(node, case)), None)
