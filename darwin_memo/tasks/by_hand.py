"""Settle by hand from reports: find them, check them, and add this machine's earlier attempts."""

import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.evaluation.baseline import baseline
from darwin_memo.evaluation.report import REPORT_NAME, Report, conclude, duration, read_archive, read_report, repaired
from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.credit import evidence_in
from darwin_memo.ledger.reasons import count, day, some
from darwin_memo.ledger.records import short
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.store.writes import refuse_link
from darwin_memo.tasks.evidence import read_evidence
from darwin_memo.tasks.settle import (
    NAME_LIMIT,
    Judgement,
    Terms,
    energy_change,
    entries,
    named_cases,
    outcome_in_words,
    settle_task,
    standings_in,
    still_broken,
)

# JOINED waive:
# Waive afterwards: a settlement without the cases that broke on purpose takes the place of the one that blamed.


def settlement_of(tx: Transaction, tickets: Iterable[str]) -> r.Settlement | None:
    """The one settlement that all of these tickets have."""
    found = {ticket.settlement if (ticket := tx.state.tickets.get(each)) else None for each in tickets}
    return tx.get(r.Settlement, only) if len(found) == 1 and (only := found.pop()) else None


def refuse_waiver(earlier: r.Settlement, terms: Terms) -> None:
    task = _name(earlier)
    if earlier.by == "ci":
        raise MemoError(f"The {task} is already settled by ci, which a waiver by hand cannot overrule.")
    if earlier.waived.count:
        waived = count(earlier.waived.count, "case")
        raise MemoError(f"The {task} is already settled and waived ({waived}, {day(earlier.at)}). A task counts once.")
    if not earlier.broke.count:
        raise MemoError(f"There is nothing to waive: the {task} is already settled, and broke nothing.")
    if earlier.accepted and not terms.accepted:
        raise MemoError(f"The {task} is already settled as accepted, and a waiver keeps that. Leave out --rejected.")


def waive(
    store: Store,
    tx: Transaction,
    earlier: r.Settlement,
    reports: Sequence[Report],
    final: Report,
    terms: Terms,
    unused: Sequence[Report] = (),
) -> Judgement:
    """The reports only say which cases were meant to break. All else stays as `earlier` found it."""
    refuse_waiver(earlier, terms)
    if final.head != earlier.head and store.git.is_ancestor(final.head, earlier.head):
        raise MemoError(
            f"The {_name(earlier)} is already settled at {short(earlier.head)}, and {short(final.head)} is an earlier "
            "attempt. Only the final one says what was meant."
        )
    judgement = Judgement(
        result="abstained",
        reason="",
        tickets=list(earlier.tickets),
        task=earlier.task,
        base=earlier.base,
        head=earlier.head,
        moved=final.moved,
        fingerprint=earlier.fingerprint,
        amends=earlier.id,
    )
    try:
        verdict = conclude(reports, final.head)
    except Abstain as abstention:
        return replace(judgement, reason=abstention.reason)
    broken = _listed(earlier.broke, verdict.broke)
    intended = set(verdict.intended)
    waived, left = [case for case in broken if case in intended], [case for case in broken if case not in intended]
    if not waived:
        raise MemoError(_nothing_meant(store, earlier, final))
    mended = repaired(reports, final.head, left)
    waiver = replace(
        earlier,
        format=r.NEWEST_FORMAT,
        id=_just_before(earlier.id),
        at=now(),
        amends=earlier.id,
        reports=tuple(dict.fromkeys((*earlier.reports, final.hash))),
        broke=replace(named_cases(left), count=earlier.broke.count - len(waived)),
        waived=named_cases(waived),
        still_broken=earlier.still_broken and still_broken(left, mended),
        seconds=duration([*reports, *unused]) or earlier.seconds,
    )
    economy = store.config_at(final.target, earlier.base).economy
    with tx.before(earlier) as then:
        evidence = read_evidence(store, then, waiver, reports, final.target, economy)
        # What an attempt showed then still holds, though its report may be gone.
        for lesson, entry in credit.judged(earlier, then.state).items():
            if entry.standing == "caught":
                evidence[lesson] = evidence_in(entry, entry.share)
        waiver = replace(waiver, entries=entries(store, then, waiver, evidence, economy))
    tx.append(waiver)
    words = outcome_in_words(waiver, verdict, moved=final.moved)
    return replace(
        judgement,
        result="settled",
        reason=f"{words} This takes the place of its settlement of {day(earlier.at)}.",
        cases=verdict.cases,
        could_break=waiver.could_break,
        fixed=_listed(earlier.fixed, verdict.fixed),
        broke=left,
        repaired=mended,
        flaky=_listed(earlier.flaky, verdict.flaky),
        reproduced=_listed(earlier.reproduced, verdict.reproduced),
        waived=waived,
        left_out=verdict.left_out,
        lessons=[energy_change(tx, entry, waiver.id) for entry in waiver.entries],
        standings=standings_in(tx, waiver),
        settlement=waiver.id,
    )


def _just_before(identifier: str) -> str:
    """Of two settlements with one `seq`, every release folds the one with the smaller id, and in that very place.

    So the ticks since then find the lesson as it would have been. The step is random, because two branches that
    waive the same task must not write the same file.
    """
    number = int(identifier, 16)
    return f"{number - random.SystemRandom().randint(1, max(1, min(number, 1 << 32))):016x}"


def _listed(cases: r.Cases, reported: list[str]) -> list[str]:
    """A settlement names its first cases, and cuts long names. A report has the rest."""
    whole = {case[:NAME_LIMIT] for case in reported}
    named, last = set(cases.ids), max(cases.ids, default="")
    listed = [case for case in reported if case[:NAME_LIMIT] in named] + [c for c in cases.ids if c not in whole]
    return sorted([*listed, *(case for case in reported if case[:NAME_LIMIT] > last)][: cases.count])


def _name(task: r.Settlement) -> str:
    return f"task {task.task} (ticket {short(task.tickets[0])})"


def _nothing_meant(store: Store, earlier: r.Settlement, final: Report) -> str:
    said = (
        f"There is nothing to waive: the {_name(earlier)} is already settled, and what it broke "
        f"({some(earlier.broke.ids)}) was repaired, or fails under the tests of {short(final.head)} too."
    )
    head = store.git.resolve()
    if head == final.head or not store.git.is_ancestor(final.head, head):
        return said
    command = f"darwin-memo task evaluate --ticket {short(earlier.tickets[0])} --head {short(head)} --waive"
    return f"{said} If a later commit updates those tests, run `{command}`."


# JOINED settle_files:
# Settle by hand from reports: find them, check them, and add this machine's earlier attempts.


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
