"""Settle by hand from reports: find them, check them, and add this machine's earlier attempts."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.ledger.records import short
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import refuse_link
from darwin_memo.tasks.evaluation.archive import read_archive
from darwin_memo.tasks.evaluation.baseline import baseline
from darwin_memo.tasks.evaluation.report import REPORT_NAME, Report, read_report
from darwin_memo.tasks.settle import Judgement, Terms, settle_task
from darwin_memo.tasks.waive import settlement_of, waive


def settle_files(store: Store, paths: Sequence[Path], terms: Terms) -> Judgement:
    """`paths` are reports, artifacts' zips, or folders that hold either."""
    reports = []
    for path in paths:
        files = sorted([*path.rglob(REPORT_NAME), *path.glob("*.zip")]) if path.is_dir() else [path]
        if not files:
            raise MemoError(f"There is no {REPORT_NAME} in {path}.")
        for file in files:
            for report in read_archive(file, str(file)) if file.suffix.lower() == ".zip" else [read_report(file)]:
                check_report(store, report, str(file))
                reports.append(report)
    return settle_with_earlier_attempts(store, reports, terms)


def check_report(store: Store, report: Report, name: str) -> None:
    """Work out the base and the evaluation again, and refuse a report that says otherwise."""
    repository = store.config().repository or report.repository
    if {report.repository, *(ticket.repository for ticket in report.tickets)} != {repository}:
        raise MemoError(f"{name} is from another repository ({report.repository[:40]}, and this is {repository}).")
    if report.abstained:
        return
    git = store.git
    for commit in filter(None, (report.head, report.target)):
        if not git.obtain(commit):
            raise Abstain(f"Commit {short(commit)}, which {name} names, is absent and could not be fetched. Fetch it.")
    expected = baseline(store, report.tickets, report.head, report.target).binding
    if expected.commit != report.binding.commit or expected.commit == report.head:
        raise MemoError(
            f"{name} has the base {short(report.binding.commit)}, but this task's is {short(expected.commit)}."
        )
    if expected != report.binding:
        raise MemoError(f"{name} has another evaluation fingerprint than its base, {short(expected.commit)}.")


def settle_with_earlier_attempts(store: Store, reports: Sequence[Report], terms: Terms) -> Judgement:
    """Settle at the newest head, counting also the regressions of this task's attempts on this machine."""
    final = reports[0]
    for report in sorted(reports, key=lambda each: each.at):
        if not store.git.is_ancestor(report.head, final.head) or report.head == final.head:
            final = report
    tickets = {ticket.id for ticket in final.tickets}
    for report in reports:
        if tickets.isdisjoint(ticket.id for ticket in report.tickets):
            raise MemoError("These reports are of different tasks: they share no ticket. Settle each task by itself.")
    # A rebound ticket starts afresh: its earlier attempts measured something else.
    bound = {(ticket.id, ticket.binding) for ticket in final.tickets}
    attempts = list(local_attempts(store, tickets).values())
    earlier = [
        report
        for report in attempts
        if report.head != final.head and {(ticket.id, ticket.binding) for ticket in report.tickets} <= bound
    ]
    with store.transaction() as tx:
        if terms.waive and terms.write and (settled := settlement_of(tx, tickets)):
            return waive(store, tx, settled, [*earlier, *reports], final, terms, unused=attempts)
        return settle_task(store, tx, [*earlier, *reports], final, terms, unused=attempts)


def local_attempts(store: Store, tickets: Iterable[str]) -> dict[Path, Report]:
    """The intact reports that this work tree has kept for these tickets."""
    reports = {}
    for path in (found for ticket in tickets for found in store.root.glob(f"local/attempts/{ticket}/*/{REPORT_NAME}")):
        with suppress(MemoError):
            for inside in (path, *path.parents[:4]):
                refuse_link(inside)
            reports[path] = read_report(path)
    return reports
