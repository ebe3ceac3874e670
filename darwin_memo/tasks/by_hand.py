"""Settles a task by hand from its reports, or waives afterwards the cases that it broke on purpose.

A waiver is a settlement without those cases, which takes the place of the one that blamed the lessons for them.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.evaluation.baseline import find_baseline
from darwin_memo.evaluation.report import (
    REPORT_NAME,
    Report,
    conclude,
    evaluation_seconds,
    read_archive,
    read_report,
    repaired_cases,
)
from darwin_memo.ledger import credit
from darwin_memo.ledger.records import NEWEST_FORMAT, Binding, Cases, Entry, Settlement, short
from darwin_memo.ledger.wording import count, day, first_few
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.store.writes import refuse_link
from darwin_memo.tasks.evidence import read_evidence
from darwin_memo.tasks.settle import (
    NAME_LIMIT,
    Judgement,
    Terms,
    energy_change,
    entries_for,
    named_cases,
    outcome_in_words,
    settle_task,
    standings_of,
    still_broken,
)


def settle_files(store: Store, paths: Sequence[Path], terms: Terms) -> Judgement:
    """Checks the reports, and settles from them. `paths` are reports, artifacts' zips, or folders that hold either."""
    reports = []
    for file in _report_files(paths):
        for report in _reports_in(file):
            check_report(store, report, str(file))
            reports.append(report)
    return settle_with_earlier_attempts(store, reports, terms)


def _report_files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        files = sorted([*path.rglob(REPORT_NAME), *path.glob("*.zip")])
        if not files:
            raise MemoError(f"There is no {REPORT_NAME} in {path}.")
        yield from files


def _reports_in(file: Path) -> list[Report]:
    if file.suffix.lower() == ".zip":
        return read_archive(file, str(file))
    return [read_report(file)]


def check_report(store: Store, report: Report, name: str) -> None:
    """Works out the base and the evaluation again, and refuses a report that says otherwise."""
    repository = store.config().repository or report.repository
    if report.repository != repository or any(ticket.repository != repository for ticket in report.tickets):
        raise MemoError(f"{name} is from another repository ({report.repository[:40]}, and this is {repository}).")
    if report.abstained:
        return
    for commit in (report.head, report.target):
        if commit and not store.git.obtain(commit):
            raise Abstain(f"Commit {short(commit)}, which {name} names, is absent and could not be fetched. Fetch it.")
    expected = find_baseline(store, report.tickets, report.head, report.target).binding
    if expected.commit != report.binding.commit or expected.commit == report.head:
        raise MemoError(
            f"{name} has the base {short(report.binding.commit)}, but this task's is {short(expected.commit)}."
        )
    if expected != report.binding:
        raise MemoError(f"{name} has another evaluation fingerprint than its base, {short(expected.commit)}.")


def settle_with_earlier_attempts(store: Store, reports: Sequence[Report], terms: Terms) -> Judgement:
    """Settles at the newest head, counting also the regressions of this task's attempts on this machine."""
    final = _final_report(store, reports)
    tickets = {ticket.id for ticket in final.tickets}
    for report in reports:
        if tickets.isdisjoint(ticket.id for ticket in report.tickets):
            raise MemoError("These reports are of different tasks: they share no ticket. Settle each task by itself.")
    attempts = list(local_attempts(store, tickets).values())
    all_reports = [*_earlier_attempts(attempts, final), *reports]
    with store.transaction() as tx:
        if terms.waive and terms.write:
            settled = settlement_of(tx, tickets)
            if settled:
                refuse_waiver(settled, terms)
                return _waive(store, tx, settled, all_reports, final, unused=attempts)
        return settle_task(store, tx, all_reports, final, terms, unused=attempts)


def _final_report(store: Store, reports: Sequence[Report]) -> Report:
    """The last one to be made, unless its head is behind that of an earlier one."""
    final = reports[0]
    for report in sorted(reports, key=lambda report: report.at):
        if report.head == final.head or not store.git.is_ancestor(report.head, final.head):
            final = report
    return final


def local_attempts(store: Store, tickets: Iterable[str]) -> dict[Path, Report]:
    """The intact reports that this work tree has kept for these tickets."""
    reports = {}
    for ticket in tickets:
        for path in store.root.glob(f"local/attempts/{ticket}/*/{REPORT_NAME}"):
            with suppress(MemoError):
                for path_or_folder in (path, *path.parents[:4]):
                    refuse_link(path_or_folder)
                reports[path] = read_report(path)
    return reports


def _earlier_attempts(attempts: Sequence[Report], final: Report) -> list[Report]:
    """Those at other heads. A rebound ticket starts afresh: its earlier attempts measured something else."""

    def bindings(report: Report) -> set[tuple[str, Binding]]:
        return {(ticket.id, ticket.binding) for ticket in report.tickets}

    final_bindings = bindings(final)
    return [report for report in attempts if report.head != final.head and bindings(report) <= final_bindings]


def settlement_of(tx: Transaction, tickets: Iterable[str]) -> Settlement | None:
    """The one settlement that all of these tickets have."""
    settlements = set()
    for identifier in tickets:
        ticket = tx.state.tickets.get(identifier)
        if ticket is None or not ticket.settlement:
            return None
        settlements.add(ticket.settlement)
    if len(settlements) != 1:
        return None
    return tx.get(Settlement, settlements.pop())


def refuse_waiver(earlier: Settlement, terms: Terms) -> None:
    """Raises unless a waiver on these terms may take the place of the settlement."""
    task = _describe_task(earlier)
    if earlier.by == "ci":
        raise MemoError(f"The {task} is already settled by ci, which a waiver by hand cannot overrule.")
    if earlier.waived.count:
        waived = count(earlier.waived.count, "case")
        raise MemoError(f"The {task} is already settled and waived ({waived}, {day(earlier.at)}). A task counts once.")
    if not earlier.broke.count:
        raise MemoError(f"There is nothing to waive: the {task} is already settled, and broke nothing.")
    if earlier.accepted and not terms.accepted:
        raise MemoError(f"The {task} is already settled as accepted, and a waiver keeps that. Leave out --rejected.")


def _describe_task(settlement: Settlement) -> str:
    return f"task {settlement.task} (ticket {short(settlement.tickets[0])})"


def _waive(
    store: Store,
    tx: Transaction,
    earlier: Settlement,
    reports: Sequence[Report],
    final: Report,
    unused: Sequence[Report],
) -> Judgement:
    """Records a waiver. The reports only say which cases were meant to break: all else stays as `earlier` found it."""
    if final.head != earlier.head and store.git.is_ancestor(final.head, earlier.head):
        raise MemoError(
            f"The {_describe_task(earlier)} is already settled at {short(earlier.head)}, and {short(final.head)} is "
            "an earlier attempt. Only the final one says what was meant."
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

    broke_before = _full_names(earlier.broke, verdict.broke)
    intended = set(verdict.intended)
    waived = [case for case in broke_before if case in intended]
    if not waived:
        raise MemoError(_why_nothing_is_waived(store, earlier, final))
    broke = [case for case in broke_before if case not in intended]
    repaired = repaired_cases(reports, final.head, broke)
    waiver = replace(
        earlier,
        format=NEWEST_FORMAT,
        id=_id_just_before(earlier.id),
        at=now(),
        amends=earlier.id,
        reports=tuple(dict.fromkeys((*earlier.reports, final.hash))),
        broke=replace(named_cases(broke), count=earlier.broke.count - len(waived)),
        waived=named_cases(waived),
        still_broken=earlier.still_broken and still_broken(broke, repaired),
        seconds=evaluation_seconds([*reports, *unused]) or earlier.seconds,
    )
    waiver = replace(waiver, entries=_judge_lessons_again(store, tx, earlier, waiver, reports, final))
    tx.append(waiver)

    outcome = outcome_in_words(waiver, verdict, moved=final.moved)
    lessons = [energy_change(tx, entry, waiver.id) for entry in waiver.entries]
    return replace(
        judgement,
        result="settled",
        reason=f"{outcome} This takes the place of its settlement of {day(earlier.at)}.",
        cases=verdict.cases,
        could_break=waiver.could_break,
        fixed=_full_names(earlier.fixed, verdict.fixed),
        broke=broke,
        repaired=repaired,
        flaky=_full_names(earlier.flaky, verdict.flaky),
        reproduced=_full_names(earlier.reproduced, verdict.reproduced),
        waived=waived,
        left_out=verdict.left_out,
        lessons=lessons,
        standings=standings_of(lessons),
        settlement=waiver.id,
    )


def _full_names(stored: Cases, reported: list[str]) -> list[str]:
    """A settlement's cases, completed from a report: the settlement names only its first, and cuts long names."""
    stored_names = set(stored.ids)
    reported_names = {case[:NAME_LIMIT] for case in reported}
    last_stored = max(stored.ids, default="")
    in_both = [case for case in reported if case[:NAME_LIMIT] in stored_names]
    only_stored = [case for case in stored.ids if case not in reported_names]
    after_the_stored = [case for case in reported if case[:NAME_LIMIT] > last_stored]
    cases = in_both + only_stored + after_the_stored
    return sorted(cases[: stored.count])


def _why_nothing_is_waived(store: Store, earlier: Settlement, final: Report) -> str:
    message = (
        f"There is nothing to waive: the {_describe_task(earlier)} is already settled, and what it broke "
        f"({first_few(earlier.broke.ids)}) was repaired, or fails under the tests of {short(final.head)} too."
    )
    head = store.git.resolve()
    if head == final.head or not store.git.is_ancestor(final.head, head):
        return message
    command = f"darwin-memo task evaluate --ticket {short(earlier.tickets[0])} --head {short(head)} --waive"
    return f"{message} If a later commit updates those tests, run `{command}`."


def _id_just_before(identifier: str) -> str:
    """A slightly smaller id. Of two settlements with one `seq`, every release folds the one with the smaller id.

    It does so in that very place, so the ticks since then find the lesson as it would have been. The step is random,
    because two branches that waive the same task must not write the same file.
    """
    number = int(identifier, 16)
    largest_step = max(1, min(number, 1 << 32))
    step = random.SystemRandom().randint(1, largest_step)
    return f"{number - step:016x}"


def _judge_lessons_again(
    store: Store, tx: Transaction, earlier: Settlement, waiver: Settlement, reports: Sequence[Report], final: Report
) -> tuple[Entry, ...]:
    """The waiver's entries, worked out on the store as it was just before the settlement that it replaces."""
    economy = store.config_at(final.target, earlier.base).economy
    with tx.before(earlier) as past:
        evidence = read_evidence(store, past, waiver, reports, final.target, economy)
        # What an attempt showed then still holds, though its report may be gone.
        for lesson, entry in credit.current_entries(earlier, past.state).items():
            if entry.standing == "caught":
                evidence[lesson] = credit.evidence_from_entry(entry, entry.share)
        return entries_for(store, past, waiver, evidence, economy)
