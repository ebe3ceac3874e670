"""Settle a ticket from two JUnit reports that some other CI has made."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from darwin_memo.base.errors import Abstain
from darwin_memo.base.user_text import clean
from darwin_memo.store.folder import Store
from darwin_memo.tasks import settle
from darwin_memo.tasks.change import work_in_hand
from darwin_memo.tasks.evaluate import bound_report
from darwin_memo.tasks.evaluation.comparison import Verdict, compare
from darwin_memo.tasks.evaluation.junit import read_sides
from darwin_memo.tasks.evaluation.report import sealed
from darwin_memo.tasks.settle import Judgement, Terms


def settle_ci(
    store: Store,
    ticket: str,
    base_xml: Sequence[Path],
    head_xml: Sequence[Path],
    terms: Terms,
    *,
    head: str = "HEAD",
    run: str | None = None,
) -> Judgement:
    """The caller vouches that both reports come from the base's tests. Nothing is rerun."""
    report = replace(bound_report(store, work_in_hand(store, ticket, head, terms)), run=clean(run, "run"))
    if not report.abstained:
        try:
            report = replace(report, verdict=_verdict(base_xml, head_xml))
        except Abstain as abstention:
            report = replace(report, abstained=abstention.reason)
    files = {
        f"{side}-{n}.xml": path
        for side, paths in (("base", base_xml), ("head", head_xml))
        for n, path in enumerate(paths)
    }
    report = sealed(report, files)
    with store.transaction() as tx:
        return settle.settle_task(store, tx, [report], report, terms)


def _verdict(base_xml: Sequence[Path], head_xml: Sequence[Path]) -> Verdict:
    base, head = read_sides(base_xml, head_xml)
    verdict = compare([base], [head])
    if not (verdict.could_break or verdict.fixed):
        raise Abstain(
            "No case passes on base and none was fixed, so none could have broken. "
            "Read the failures in the reports: the environment may be at fault."
        )
    return verdict
