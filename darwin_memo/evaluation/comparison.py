"""Compares what base and head showed. No I/O."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from darwin_memo.ledger.reasons import some

# JOINED observation:
# What one run of the evaluation saw on one side.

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


# JOINED failures:
# Lists what fails on head and is not counted as broken, so that "0 broke" never passes for a green run. No I/O.

FAILS_ON_HEAD = "it fails on head"
WHOLE_RUN = "the test run"


def new_failures(base: Observation, head: Observation, accounted: Collection[str]) -> dict[str, str]:
    """Reasons for `left_out`. `accounted` are the cases that the verdict has as broken or flaky."""
    found = {}
    for case, outcome in head.cases.items():
        if outcome in RED and base.outcome(case) not in RED and case not in accounted:
            found[case] = f"{FAILS_ON_HEAD}, {_why_uncounted(case, base)}"
    for node, outcome in head.unloaded.items():
        if outcome == "error" != base.outcome(node) and not any(covers(node, case) for case in accounted):
            found[node or "."] = f"{FAILS_ON_HEAD}, where it does not load"
    explained = any(outcome in RED for outcome in (*head.cases.values(), *head.unloaded.values()))
    if head.exit_code and not (base.exit_code or explained):
        found[WHOLE_RUN] = (
            f"{FAILS_ON_HEAD} with exit code {head.exit_code}, though no case does; "
            "see head.log for a coverage limit, a strict xfail or a plugin's complaint"
        )
    return found


def _why_uncounted(case: str, base: Observation) -> str:
    before = base.outcome(case)
    if before == "absent":
        return "and is new"
    if before == "passed":
        return "under the change's own tests or settings"
    return f"and was {before} on base"


def failing_on_head(left_out: Mapping[str, str]) -> dict[str, str]:
    return {case: why for case, why in left_out.items() if why.startswith(FAILS_ON_HEAD)}


def warning(left_out: Mapping[str, str]) -> str:
    """A sentence to follow the counts, or nothing."""
    failing = failing_on_head(left_out)
    return f"Head is not green, though: {some(list(failing))} failed there, and did not count." if failing else ""


# JOINED comparison:
# Compares what base and head showed. No I/O.

FAILS_ON_BOTH = "it fails on both sides"
LOADS_ON_NEITHER = "it does not load on either side"


class Verdict(Struct, kw_only=True):
    """`intended` are the broken cases that pass or are gone under head's own tests: a person may waive them.

    `left_out` says why a case or module was not judged, and `observed` counts the cases that base did not skip.
    `could_break` counts those that passed on base; a report from release 0.1.0 does not say. `lacking` says in
    words what the environment lacks, for want of which cases ran on neither side.
    """

    fixed: list[str] = []
    broke: list[str] = []
    flaky: list[str] = []
    reproduced: list[str] = []
    intended: list[str] = []
    left_out: dict[str, str] = {}
    cases: int = 0
    observed: int = 0
    could_break: int | None = None
    lacking: list[str] = []


def changed(base: Observation, head: Observation) -> list[str]:
    """The cases that would count if a rerun bore them out."""
    moved = _failing_on_new_input(base, head)
    for case in base.cases.keys() | head.cases.keys():
        before, after = base.outcome(case), head.outcome(case)
        if (before == "passed" and after not in ("passed", "flaky")) or (before in FAILING and after == "passed"):
            moved.append(case)
    return sorted(case for case in moved if not _is_rewritten(case, base, head))


def _failing_on_new_input(base: Observation, head: Observation) -> list[str]:
    """Cases that a test file of the base makes only on head, such as one for each data file, and that fail.

    Where a failing case of the same function is gone, this may be that one under another id.
    """
    files = {case.partition("::")[0] for case in base.cases}
    renamed = {function_of(case) for case in base.cases if base.cases[case] in RED and case not in head.cases}
    found = []
    for case, outcome in head.cases.items():
        is_new = base.outcome(case) == "absent" and case not in head.versions
        if outcome in RED and is_new and case.partition("::")[0] in files and function_of(case) not in renamed:
            found.append(case)
    return found


def _is_rewritten(case: str, base: Observation, head: Observation) -> bool:
    """Whether a case outside the test files is gone on head, or checks something else there."""
    if case not in base.versions:
        return False
    return head.outcome(case) == "absent" or head.versions.get(case, base.versions[case]) != base.versions[case]


def wavers(case: str, runs: Sequence[Observation]) -> bool:
    outcomes = {run.outcome(case) for run in runs}
    return "flaky" in outcomes or ("passed" in outcomes and len(outcomes) > 1)


def unstable(cases: Collection[str], runs: Sequence[Observation]) -> set[str]:
    """Test functions among `cases` whose node ids differ from one run of a side to the next."""
    functions = set(map(function_of, cases))
    collected = [{case for case in run.collected if function_of(case) in functions} for run in runs]
    return set(map(function_of, set.union(*collected) - set.intersection(*collected)))


def function_of(case: str) -> str:
    file, _, name = case.partition("::")
    return f"{file}::{name.partition('[')[0]}"


def compare(base_runs: Sequence[Observation], head_runs: Sequence[Observation]) -> Verdict:
    """The first run of each side is the whole evaluation; the others are reruns of the changed cases."""
    base, head = base_runs[0], head_runs[0]
    cases = sorted(base.cases.keys() | head.cases.keys())
    moved = set(changed(base, head))
    drifting = unstable(moved, base_runs) | unstable(moved, head_runs)
    verdict = Verdict(
        cases=len(base.cases) + sum(case not in base.cases and base.outcome(case) != "absent" for case in cases),
        observed=sum(base.outcome(case) not in ("skipped", "absent") for case in cases),
    )
    for case in cases:
        before, after = base.outcome(case), head.outcome(case)
        if function_of(case) in drifting and (case in moved or "absent" in (before, after)):
            verdict.left_out[case] = "its node id differs from run to run"
        elif "flaky" in (before, after) or (case in moved and (wavers(case, base_runs) or wavers(case, head_runs))):
            verdict.flaky.append(case)
        elif before in RED and after in RED:
            verdict.left_out[case] = FAILS_ON_BOTH
        elif _is_rewritten(case, base, head):
            verdict.left_out[case] = "the change edits or removes it, and the base's version could not be run on head"
        elif case in moved:
            (verdict.fixed if after == "passed" else verdict.broke).append(case)
        elif "absent" in (before, after):
            verdict.left_out[case] = f"it is not collected on {'base' if before == 'absent' else 'head'}"
    for node, outcome in base.unloaded.items():
        if outcome == "error" == head.outcome(node):
            verdict.left_out[node or "."] = LOADS_ON_NEITHER
    verdict.left_out |= new_failures(base, head, {*verdict.broke, *verdict.flaky})
    unjudged = {*verdict.flaky, *verdict.left_out}
    verdict.could_break = sum(outcome == "passed" and case not in unjudged for case, outcome in base.cases.items())
    return verdict
