"""Draws one finding from all of a task's attempts. No I/O."""

import math
from collections.abc import Iterable, Sequence

from darwin_memo.base.errors import Abstain
from darwin_memo.ledger.reasons import some
from darwin_memo.ledger.records import Seconds
from darwin_memo.tasks.evaluation.comparison import FAILS_ON_BOTH, Verdict
from darwin_memo.tasks.evaluation.masking import mask, masked_verdict
from darwin_memo.tasks.evaluation.report import Report


def conclude(reports: Sequence[Report], head: str) -> Verdict:
    """Credit comes only from the last attempt at the final `head`; regressions come from every attempt."""
    final = [report for report in sorted(reports, key=lambda report: report.at) if report.head == head]
    shards = final[-1].shard[1]
    latest: dict[int, Report] = {}
    for report in final:
        index = report.shard[0]
        if report.shard[1] == shards and not (report.abstained and index in latest and not latest[index].abstained):
            latest[index] = report
    if len(latest) < shards:
        absent = next(index for index in range(shards) if index not in latest)
        raise Abstain(f"Shard {absent + 1} of {shards} has no report. Run the evaluation again.")
    for report in latest.values():
        if report.abstained:
            raise Abstain(mask(report.abstained))
    last = [report.verdict for report in latest.values()]
    every = [report.verdict for report in reports if not report.abstained]
    broke = _union(verdict.broke for verdict in every)
    found = Verdict(
        fixed=_union(verdict.fixed for verdict in last),
        broke=broke,
        flaky=sorted({case for verdict in every for case in verdict.flaky}.difference(broke)),
        reproduced=_union(verdict.reproduced for verdict in last),
        intended=_union(verdict.intended for verdict in last),
        left_out={case: why for verdict in last for case, why in verdict.left_out.items()},
        cases=sum(verdict.cases for verdict in last),
        observed=sum(verdict.observed for verdict in last),
        could_break=sum(map(_could_break, last)),
        lacking=_union(verdict.lacking for verdict in last),
    )
    require_evidence(found)
    # A report may come from another tool or release.
    return masked_verdict(found)


def repaired(reports: Sequence[Report], head: str, broke: Iterable[str]) -> list[str]:
    """Those of a task's regressions that only earlier attempts had, and that pass again at `head`."""
    last = [masked_verdict(report.verdict) for report in reports if report.head == head and not report.abstained]
    return sorted(set(broke).difference(*([*each.broke, *each.flaky, *each.left_out] for each in last)))


def duration(reports: Sequence[Report]) -> Seconds | None:
    """None where no report says. One that names a run was made in CI."""
    timed = {report.hash: (bool(report.run), report.seconds) for report in reports if report.seconds is not None}
    ci, local = (math.ceil(sum(took for ran, took in timed.values() if ran == in_ci)) for in_ci in (True, False))
    return Seconds(ci, local) if timed else None


def require_evidence(verdict: Verdict, detail: str = "") -> None:
    """Abstains rather than say "broke nothing" of cases that never ran."""
    if verdict.lacking and not (verdict.fixed or verdict.broke):
        raise Abstain(
            f"Both sides lack {mask(some(verdict.lacking))}, so some tests did not run, and the rest show no change. "
            "Install that for the project's interpreter and in the workflow's install step, or leave those tests out "
            "with evaluation.paths or evaluation.args.",
            detail,
        )
    if not verdict.observed:
        raise Abstain("Every case was skipped on base, so nothing was observed. See the log for what they need.")
    if not (verdict.could_break or verdict.fixed):
        raise Abstain(
            "No case passes, on base or on head, so none could have broken. Give the tests what they need: a variable "
            "under evaluation.env, or a service or package in the workflow. The logs have their errors.",
            detail,
        )


def _could_break(verdict: Verdict) -> int:
    if verdict.could_break is not None:
        return verdict.could_break
    failing = sum(why == FAILS_ON_BOTH for why in verdict.left_out.values())
    return max(len(verdict.broke), verdict.observed - len(verdict.fixed) - len(verdict.flaky) - failing)


def _union(lists: Iterable[list[str]]) -> list[str]:
    return sorted({case for cases in lists for case in cases})
