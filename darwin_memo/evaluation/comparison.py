"""What one run observed, and the verdict that comes of comparing the runs of base and head. No I/O."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from darwin_memo.ledger.wording import first_few

Outcome = Literal["passed", "failed", "error", "skipped", "xfailed", "flaky", "absent"]
RED = ("failed", "error")  # These make a run fail. An expected failure does not.
FAILING = (*RED, "xfailed")

# Reasons in `Verdict.left_out`, and its key for a failure that belongs to no case.
FAILS_ON_HEAD = "it fails on head"
FAILS_ON_BOTH = "it fails on both sides"
LOADS_ON_NEITHER = "it does not load on either side"
WHOLE_RUN = "the test run"


class Observation(Struct, kw_only=True):
    """What one run of the evaluation saw on one side. A "node" is a case, or a folder, file or class that holds cases.

    `collected` also lists cases that were not selected to run. `unloaded` has the nodes that failed or were skipped
    as a whole. `missing` has the module whose absence made a node fail; or, in several words, the plugin or setting.
    `versions` has a hash of what a case checks, for those outside the test files: a doctest, or a plugin's check.
    """

    cases: dict[str, Outcome] = {}
    collected: list[str] = []
    unloaded: dict[str, Outcome] = {}
    missing: dict[str, str] = {}
    versions: dict[str, str] = {}
    exit_code: int = 0

    def outcome(self, case: str) -> Outcome:
        """The case's own outcome, or else that of the unloaded node that holds it."""
        if case in self.cases:
            return self.cases[case]
        for node, outcome in self.unloaded.items():
            if holds_case(node, case):
                return outcome
        return "absent"

    def lacks(self, case: str) -> str | None:
        """The missing module, plugin or setting that kept the case from passing, if any."""
        if case in self.cases:
            return self.missing.get(case)
        for node in self.unloaded:
            if holds_case(node, case):
                return self.missing.get(node)
        return None


class Verdict(Struct, kw_only=True):
    """What a change did to the cases of the evaluation.

    `reproduced` are the change's own cases that pass on head and fail on base. `intended` are the broken cases that
    pass or are gone under head's own tests: a person may waive them. `left_out` says why a case or module was not
    judged. `observed` counts the cases that base did not skip, and `could_break` those that passed on base; a report
    from release 0.1.0 does not say. `lacking` says in words what the environment lacks, for want of which cases ran
    on neither side.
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


def holds_case(node: str, case: str) -> bool:
    """Whether a folder, file or class holds a case. The empty node holds them all."""
    return not node or case == node or case.startswith((f"{node}/", f"{node}::"))


def file_of(case: str) -> str:
    return case.partition("::")[0]


def function_of(case: str) -> str:
    """The case's id without its parameters."""
    file, _, name = case.partition("::")
    return f"{file}::{name.partition('[')[0]}"


def compare(base_runs: Sequence[Observation], head_runs: Sequence[Observation]) -> Verdict:
    """Judge every case. Each side's first run is the whole evaluation; the others are reruns of the changed cases."""
    base = base_runs[0]
    head = head_runs[0]
    changed = set(changed_cases(base, head))
    unstable = _functions_with_unstable_ids(changed, base_runs) | _functions_with_unstable_ids(changed, head_runs)
    verdict = Verdict()
    for case in sorted(base.cases.keys() | head.cases.keys()):
        before = base.outcome(case)
        after = head.outcome(case)
        if case in base.cases or before != "absent":
            verdict.cases += 1
        if before not in ("skipped", "absent"):
            verdict.observed += 1

        reruns_disagree = case in changed and (is_flaky(case, base_runs) or is_flaky(case, head_runs))
        if function_of(case) in unstable and (case in changed or "absent" in (before, after)):
            verdict.left_out[case] = "its node id differs from run to run"
        elif "flaky" in (before, after) or reruns_disagree:
            verdict.flaky.append(case)
        elif before in RED and after in RED:
            verdict.left_out[case] = FAILS_ON_BOTH
        elif _is_rewritten(case, base, head):
            verdict.left_out[case] = "the change edits or removes it, and the base's version could not be run on head"
        elif case in changed and after == "passed":
            verdict.fixed.append(case)
        elif case in changed:
            verdict.broke.append(case)
        elif before == "absent":
            verdict.left_out[case] = "it is not collected on base"
        elif after == "absent":
            verdict.left_out[case] = "it is not collected on head"

    for node, outcome in base.unloaded.items():
        if outcome == "error" and head.outcome(node) == "error":
            verdict.left_out[node or "."] = LOADS_ON_NEITHER
    verdict.left_out |= uncounted_failures(base, head, verdict)
    passed_on_base = {case for case, outcome in base.cases.items() if outcome == "passed"}
    verdict.could_break = len(passed_on_base.difference(verdict.flaky, verdict.left_out))
    return verdict


def changed_cases(base: Observation, head: Observation) -> list[str]:
    """The cases that count as fixed or broken if reruns confirm them."""
    changed = _failing_on_new_input(base, head)
    for case in base.cases.keys() | head.cases.keys():
        before = base.outcome(case)
        after = head.outcome(case)
        broke = before == "passed" and after not in ("passed", "flaky")
        fixed = before in FAILING and after == "passed"
        if broke or fixed:
            changed.append(case)
    return sorted(case for case in changed if not _is_rewritten(case, base, head))


def is_flaky(case: str, runs: Sequence[Observation]) -> bool:
    """Whether the case passed only when retried, or in only some of these runs."""
    outcomes = {run.outcome(case) for run in runs}
    return "flaky" in outcomes or ("passed" in outcomes and len(outcomes) > 1)


def uncounted_failures(base: Observation, head: Observation, verdict: Verdict) -> dict[str, str]:
    """What fails on head and is neither broken nor flaky in the verdict, with the reasons for `left_out`.

    They are listed so that "0 broke" never passes for a green run.
    """
    counted = {*verdict.broke, *verdict.flaky}
    reasons = {}
    for case, outcome in head.cases.items():
        if outcome in RED and base.outcome(case) not in RED and case not in counted:
            reasons[case] = f"{FAILS_ON_HEAD}, {_why_uncounted(case, base)}"
    for node, outcome in head.unloaded.items():
        stopped_loading = outcome == "error" and base.outcome(node) != "error"
        if stopped_loading and not any(holds_case(node, case) for case in counted):
            reasons[node or "."] = f"{FAILS_ON_HEAD}, where it does not load"
    outcomes = {*head.cases.values(), *head.unloaded.values()}
    if head.exit_code and not base.exit_code and outcomes.isdisjoint(RED):
        reasons[WHOLE_RUN] = (
            f"{FAILS_ON_HEAD} with exit code {head.exit_code}, though no case does; "
            "see head.log for a coverage limit, a strict xfail or a plugin's complaint"
        )
    return reasons


def failing_on_head(left_out: Mapping[str, str]) -> dict[str, str]:
    return {case: reason for case, reason in left_out.items() if reason.startswith(FAILS_ON_HEAD)}


def not_green_warning(left_out: Mapping[str, str]) -> str:
    """A sentence about uncounted failures on head, to follow the counts. Empty if there are none."""
    failing = list(failing_on_head(left_out))
    if not failing:
        return ""
    return f"Head is not green, though: {first_few(failing)} failed there, and did not count."


def _functions_with_unstable_ids(cases: Collection[str], runs: Sequence[Observation]) -> set[str]:
    """The test functions of `cases` whose node ids differ from one run of a side to the next."""
    collected = [set(run.collected) for run in runs]
    not_in_every_run = set.union(*collected) - set.intersection(*collected)
    unstable = {function_of(case) for case in not_in_every_run}
    return unstable.intersection(function_of(case) for case in cases)


def _is_rewritten(case: str, base: Observation, head: Observation) -> bool:
    """Whether a case outside the test files is gone on head, or checks something else there."""
    if case not in base.versions:
        return False
    version = base.versions[case]
    return head.outcome(case) == "absent" or head.versions.get(case, version) != version


def _failing_on_new_input(base: Observation, head: Observation) -> list[str]:
    """Cases that a test file of the base makes only on head, such as one for each data file, and that fail.

    Where a failing case of the same function is gone, the new one may be that one under another id, and is left out.
    """
    base_files = {file_of(case) for case in base.cases}
    maybe_renamed = set()
    for case, outcome in base.cases.items():
        if outcome in RED and case not in head.cases:
            maybe_renamed.add(function_of(case))
    failing = []
    for case, outcome in head.cases.items():
        is_new = base.outcome(case) == "absent" and case not in head.versions
        if outcome in RED and is_new and file_of(case) in base_files and function_of(case) not in maybe_renamed:
            failing.append(case)
    return failing


def _why_uncounted(case: str, base: Observation) -> str:
    before = base.outcome(case)
    if before == "absent":
        return "and is new"
    if before == "passed":
        return "under the change's own tests or settings"
    return f"and was {before} on base"
