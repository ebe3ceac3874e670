"""What became of a task, in sentences."""

from msgspec import Struct

from darwin_memo.ledger.reasons import count, day
from darwin_memo.ledger.records import Abstention, Cases, Settlement, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.tasks.settle import named_cases
from darwin_memo.tasks.settle_files import local_attempts

_UNSETTLED = (
    "It is not settled yet. The sweep settles it from CI's results once the change is merged or closed; "
    "`darwin-memo task evaluate` does so by hand."
)


class Attempt(Struct, frozen=True, kw_only=True):
    """An evaluation on this machine that settled nothing. `report` is its folder, from the project's."""

    at: str
    head: str
    fixed: int
    broke: int
    abstained: str | None
    report: str
    cases: dict[str, Cases]


def last_attempt(store: Store, ticket: TicketState) -> Attempt | None:
    """One from before the ticket was bound anew measured something else."""
    reports = local_attempts(store, [ticket.id])
    for path, report in sorted(reports.items(), key=lambda each: each[1].at, reverse=True):
        if (ticket.id, ticket.binding) in {(each.id, each.binding) for each in report.tickets}:
            return Attempt(
                at=report.at,
                head=report.head,
                fixed=len(report.verdict.fixed),
                broke=len(report.verdict.broke),
                abstained=report.abstained,
                report=str(path.parent.relative_to(store.project)),
                cases={sort: named_cases(getattr(report.verdict, sort)) for sort in ("broke", "fixed", "flaky")},
            )
    return None


def of_settled(task: Settlement) -> str:
    repaired = task.repaired.count if task.repaired else 0
    which = "what it broke" if repaired == task.broke.count else f"{repaired:,} of those that it broke"
    outcome = _outcome(task.fixed.count, task.broke.count, other=task.waived.count > 0)
    sentences = (
        f"By the base's own tests, it {outcome}.",
        task.failing and f"Head was not green, though: {task.failing:,} failed there, and did not count.",
        repaired and f"A later attempt repaired {which}.",
        task.waived.count and f"{_cases_were(task.waived.count)} changed on purpose, and not counted.",
        task.flaky.count and f"{_cases_were(task.flaky.count)} flaky, and not counted.",
        task.reproduced.count and f"It added {count(task.reproduced.count, 'case')} that the base fails.",
        task.could_break is not None and f"{count(task.could_break, 'case')} could have broken.",
        task.amends and f"It was waived on {day(task.at)}, in place of its first settlement.",
        not task.accepted and "It was not accepted, so it earns no credit.",
    )
    return " ".join(each for each in sentences if isinstance(each, str))


def of_open(ticket: TicketState, word: Abstention | None, attempt: Attempt | None) -> str:
    if ticket.status != "pending":
        fate = "It expired before it was settled" if ticket.status == "expired" else "It was abandoned"
        return f"{fate}, and moved no energy.{f' Its last evaluation gave no verdict: {word.reason}' if word else ''}"
    if attempt and not attempt.abstained:
        said = f"Evaluated on this machine on {day(attempt.at)}, at {short(attempt.head)}"
        settle = f"It is not settled. To settle it from that run: `darwin-memo settle {attempt.report}`"
        return f"{said}: it {_outcome(attempt.fixed, attempt.broke)}. {settle}"
    if reason := attempt.abstained if attempt else word and word.reason:
        return f"Its evaluation gave no verdict, so it is still pending. {reason}"
    return _UNSETTLED


def _outcome(fixed: int, broke: int, *, other: bool = False) -> str:
    found = [f"{verb} {count(cases, 'case')}" for verb, cases in (("fixed", fixed), ("broke", broke)) if cases]
    return " and ".join(found) or f"fixed no case and broke none{' by mistake' * other}"


def _cases_were(cases: int) -> str:
    return f"{count(cases, 'case')} {'was' if cases == 1 else 'were'}"
