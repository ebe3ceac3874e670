"""Lists what fails on head and is not counted as broken, so that "0 broke" never passes for a green run. No I/O."""

from collections.abc import Collection, Mapping

from darwin_memo.ledger.reasons import some
from darwin_memo.tasks.evaluation.observation import RED, Observation, covers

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
