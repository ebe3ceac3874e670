"""Reads from a task's commits what became of each lesson. No report's word is taken for it."""

from collections.abc import Sequence

from msgspec.structs import replace

from darwin_memo.base.secrets import mask
from darwin_memo.checks.check import checks_at
from darwin_memo.checks.findings import findings
from darwin_memo.cues import changes
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.lines import covers
from darwin_memo.ledger import credit
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Lesson, Settlement
from darwin_memo.ledger.standings import Signs, said_of
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.evaluation.report import Report
from darwin_memo.tasks.reach import Reach
from darwin_memo.tasks.work import is_touched


def read_signs(
    store: Store, tx: Transaction, task: Settlement, reports: Sequence[Report], target: str | None, economy: Economy
) -> dict[str, Signs]:
    """For the lessons that were served, and for those whose `forbid` the work met though nobody showed them."""
    tickets = [tx.state.tickets[each] for each in task.tickets if each in tx.state.tickets]
    shares = credit.shares(tickets, tx.state, economy)
    signs = {lesson: replace(each, share=shares[lesson]) for lesson, each in said_of(tickets, tx.state).items()}
    files = _change(store, task.base, task.head)
    signs = _briefed_and_touched(tx, tickets, files or [], economy) | signs
    forbids = _forbids(store, tx, target or task.base) if files is not None else {}
    final = _first_findings(forbids, files or [])
    attempts = {(each.binding.commit, each.head) for each in reports if each.head != task.head and forbids}
    found = {head: _first_findings(forbids, _change(store, base, head) or []) for base, head in sorted(attempts)}
    earlier = {lesson: where for each in found.values() for lesson, where in each.items()}
    if not any(ticket.withheld for ticket in tickets):
        signs = {lesson: Signs() for lesson in (*final, *earlier)} | signs
    reach, changed = Reach(store, task.head), [file.path for file in files or []]
    briefed = {account.id for ticket in tickets for account in map(tx.state.follow, ticket.briefed) if account}
    for identifier, each in list(signs.items()):
        lesson = tx.get(Lesson, identifier)
        lesson = replace(lesson, paths=tx.state.paths(identifier, lesson.paths))
        heeded = (report for report in reports if identifier not in found.get(report.head, ()))
        unwarned = {case for report in heeded for case in report.verdict.broke}
        outside = reach.breaks_outside(task.broke.ids, changed, covers(lesson.paths)) if lesson.paths else set()
        signs[identifier] = replace(
            each,
            # A hook's word on a finding counts only for a check that the target really has.
            sights=each.sights if identifier in forbids else each.sights - {"finding"},
            finding=final.get(identifier),
            earlier=earlier.get(identifier),
            warned=frozenset(case for report in reports for case in report.verdict.broke if case not in unwarned),
            outside=frozenset(outside),
            elsewhere=files is not None and _misses(lesson, files),
        )
        if not lesson.paths and _only_stood_in_the_brief(signs[identifier], identifier in briefed):
            del signs[identifier]
    return signs


def _only_stood_in_the_brief(signs: Signs, is_briefed: bool) -> bool:
    """A lesson without paths does so in every task, so that no task's outcome says anything about it."""
    shows_more = signs.said or signs.sights or signs.finding or signs.earlier
    return is_briefed and signs.share < 1 and not shows_more


def _briefed_and_touched(
    tx: Transaction, tickets: Sequence[TicketState], files: Sequence[Changed], economy: Economy
) -> dict[str, Signs]:
    """The lessons of the brief whose paths the change touched, be it only in a commit after the ticket's."""
    signs = {}
    paths = [file.path for file in files]
    for ticket in tickets:
        share = economy.served_share if ticket.applied is None else 0.0
        for lesson in ticket.briefed:
            if (account := tx.state.follow(lesson)) and is_touched(tx, account.id, paths):
                signs[account.id] = Signs(share=share)
    return signs


def _change(store: Store, base: str, head: str) -> list[Changed] | None:
    """None where a commit is not at hand."""
    return changes.between(store, base, head) if store.git.commit(base) and store.git.commit(head) else None


def _forbids(store: Store, tx: Transaction, commit: str) -> dict[str, Lesson]:
    """Under the id that stands for each now. Obligations are the tick's to judge."""
    checks = checks_at(store, tx, commit) if store.git.commit(commit) else []
    lessons = [replace(lesson, needs=None) for lesson in checks if lesson.forbid]
    return {account.id: lesson for lesson in lessons if (account := tx.state.follow(lesson.id))}


def _first_findings(forbids: dict[str, Lesson], files: Sequence[Changed]) -> dict[str, str]:
    """An excused line counts like any other."""
    now = {lesson.id: identifier for identifier, lesson in forbids.items()}
    return {now[each.lesson]: mask(each.where()) for each in reversed(findings(list(forbids.values()), files))}


def _misses(lesson: Lesson, files: Sequence[Changed]) -> bool:
    return bool(lesson.paths) and not any(covers(lesson.paths)(file.path) for file in files)
