"""Runs head with the base's helpers and data where these lie among the code, so that editing them decides nothing."""

from collections.abc import Collection

from darwin_memo.base.errors import Notify
from darwin_memo.ledger.reasons import some
from darwin_memo.tasks.evaluation.belongings import edited_belongings, is_plainly_for_tests
from darwin_memo.tasks.evaluation.comparison import Verdict
from darwin_memo.tasks.evaluation.missing import Run
from darwin_memo.tasks.evaluation.side import Side


def try_base_files(before: Run, after: Run, verdict: Verdict, shard: tuple[int, int], progress: Notify) -> None:
    """A case that passes only with the edited files earns nothing. If they hid its failure, it broke.

    The first run had head's files, because one that only the tests read may still be the project's work.
    """
    (base, base_run), (head, head_run) = before, after
    edited = edited_belongings(head.project, head.suite, base.commit, head.commit)
    if not edited:
        return
    progress(f"Running the evaluation on head with the base's {some(edited)}")
    with head.borrowing(edited, base.commit):
        crossed = head.run(shard=shard)
        passing = [case for case in head_run.cases if head_run.outcome(case) == "passed" != crossed.outcome(case)]
        judged = [case for case in passing if case in verdict.fixed or base_run.outcome(case) == "passed"]
        lost = _never_passing(head, judged)
    hidden = [case for case in lost if base_run.outcome(case) == "passed"]
    if hidden and not all(map(is_plainly_for_tests, edited)):
        # An edited expectation fails on the old code too. A schema that has only grown does not.
        with base.borrowing(edited, head.commit):
            hidden = _never_passing(base, hidden)
    verdict.fixed = sorted(set(verdict.fixed).difference(lost))
    verdict.broke = sorted({*verdict.broke, *hidden})
    for case in hidden:
        verdict.left_out.pop(case, None)
    for case in sorted(set(lost).difference(hidden)):
        verdict.left_out[case] = f"it passes only with the change's own {some(edited)}, which only the tests use"


def _never_passing(side: Side, cases: Collection[str]) -> list[str]:
    left = list(cases)
    for _ in range(side.project.evaluation.reruns):
        if left:
            run = side.run(select=left)
            left = [case for case in left if run.outcome(case) not in ("passed", "flaky")]
    return left
