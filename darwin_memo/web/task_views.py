"""Tasks as the dashboard and `task show` present them: the settled ones, and the tickets that are not settled."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import Missing
from darwin_memo.impact import Cost, TaskRecords, cost_of, records_by_task
from darwin_memo.ledger import credit
from darwin_memo.ledger.credit import evidence_from_tickets
from darwin_memo.ledger.records import Abstention, Cases, Entry, Reporter, Settlement, Sight, Standing, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.ledger.wording import count, day
from darwin_memo.lessons.inspect import Mention, mention
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.by_hand import local_attempts
from darwin_memo.tasks.settle import actual_change, named_cases

T = TypeVar("T")
TaskStatus = Literal["pending", "abstained", "settled", "expired", "abandoned"]
Outcome = Literal["caught", "overruled", "broke", "fixed"]
_CASE_SORTS = ("broke", "fixed", "flaky", "waived", "reproduced", "repaired")
_MIN_ID_LENGTH = 4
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


class LessonShare(Struct, frozen=True, kw_only=True):
    """A lesson's part in a task.

    `change` is what happened to its energy, and `due` what would have without the limits of zero and the cap.
    If it is `outside`, it is not blamed for what a file outside its paths broke.
    """

    lesson: Mention
    share: float
    change: float
    blame: float
    rest: int
    weight: float
    due: float
    standing: Standing | None
    where: str | None
    sights: list[Sight]
    outside: bool


class Task(Struct, frozen=True, kw_only=True):
    """A settled task, or one ticket. `id` is the settlement's, or else the ticket's. `reason` says why it abstained.

    `cases` has those of the broken ones that were `repaired`, if the settlement recorded that. Before it is settled,
    they are those of its `attempt`. Their files are named from the folder `root`. `aliases` are the other ids that it
    answers to: its tickets', and those of the settlements that it had before.
    """

    id: str
    name: str
    status: TaskStatus
    at: str
    tickets: tuple[str, ...]
    aliases: tuple[str, ...]
    root: str
    base: str
    fingerprint: str
    lessons: list[LessonShare]
    summary: str
    cost: Cost
    attempt: Attempt | None = None
    head: str | None = None
    by: Reporter | None = None
    run: str | None = None
    pull_request: str | None = None
    reason: str | None = None
    accepted: bool | None = None
    reports: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    cases: dict[str, Cases] = {}
    withheld: int = 0
    could_break: int | None = None
    amends: str | None = None
    outcomes: tuple[Outcome, ...] = ()


class Selection(Struct):
    """A list's filters. Each word of `q` must be in a task's name or a case's, or begin one of its ids."""

    status: TaskStatus | Literal["all"] = "all"
    outcome: Outcome | Literal["any"] = "any"
    q: str = ""

    def includes(self, task: Task) -> bool:
        # A ticket whose evaluation abstained is still pending.
        has_status = self.status in ("all", task.status) or (self.status == "pending" and task.status == "abstained")
        has_outcome = self.outcome in ("any", *task.outcomes)
        return has_status and has_outcome and all(_has_word(task, word) for word in self.q.lower().split())


def tasks(tx: Transaction, local: Store | None = None) -> list[Task]:
    """All tasks, newest first. `local` is a store whose attempts on this machine may be shown."""
    views = []
    for records in sorted(records_by_task(tx), key=_place_in_order, reverse=True):
        if records.settlement:
            task = _settled_task(tx, records, records.settlement)
        else:
            task = _unsettled_task(tx, records, local)
        views.append(replace(task, outcomes=_outcomes(task)))
    return views


def find(candidates: Sequence[Task], prefix: str) -> Task:
    """Finds a task by any of its ids, so that a link to it outlives its settlement and a waiver."""
    matches = [task for task in candidates if _has_id(task, prefix)]
    return only_match(matches, prefix, "task")


def only_match(matches: Sequence[T], prefix: str, noun: str) -> T:
    """The one task or tick that the start of an id stands for."""
    if len(matches) != 1:
        raise Missing(f"{'Several' if matches else 'No'} {noun}s have the id {prefix[:40]!r}.")
    return matches[0]


def _has_id(task: Task, prefix: str) -> bool:
    return any(identifier.startswith(prefix) for identifier in (task.id, *task.aliases))


def _has_word(task: Task, word: str) -> bool:
    names = [task.name]
    for cases in task.cases.values():
        names += cases.ids
    return word in " ".join(names).lower() or (len(word) >= _MIN_ID_LENGTH and _has_id(task, word))


def _place_in_order(records: TaskRecords) -> tuple[int, str]:
    return (records.settlement or records.tickets[0]).seq, records.id


def _outcomes(task: Task) -> tuple[Outcome, ...]:
    standings = {lesson.standing for lesson in task.lessons}
    case_sorts = {sort for sort, cases in task.cases.items() if cases.count}
    return tuple(outcome for outcome in get_args(Outcome) if outcome in standings | case_sorts)


def _settled_task(tx: Transaction, records: TaskRecords, settlement: Settlement) -> Task:
    aliases = list(settlement.tickets)
    for verdict in records.verdicts:
        if isinstance(verdict, Settlement) and verdict.id != settlement.id:
            aliases.append(verdict.id)
    withheld: set[str] = set()
    for ticket in records.tickets:
        withheld.update(ticket.withheld)
    return Task(
        id=settlement.id,
        name=records.name,
        status="settled",
        at=records.settled_at,
        tickets=settlement.tickets,
        aliases=tuple(aliases),
        root=settlement.root or tx.config.evaluation.root,
        base=settlement.base,
        head=settlement.head,
        fingerprint=settlement.fingerprint,
        by=settlement.by,
        run=settlement.run,
        pull_request=settlement.pull_request,
        accepted=settlement.accepted,
        withheld=len(withheld),
        reports=settlement.reports,
        changed=settlement.changed,
        could_break=settlement.could_break,
        amends=settlement.amends,
        cases=_cases(settlement),
        lessons=_lesson_shares(tx, settlement.entries, records.tickets, settlement.id),
        summary=_settled_summary(settlement),
        cost=cost_of(tx, records),
    )


def _cases(settlement: Settlement) -> dict[str, Cases]:
    """The cases by their sort. Of those that broke, the ones that are still broken are named first."""
    cases = {sort: getattr(settlement, sort) for sort in _CASE_SORTS if getattr(settlement, sort) is not None}
    repaired = (settlement.repaired or Cases()).ids
    still_broken = (settlement.still_broken or Cases()).ids
    names = sorted(dict.fromkeys(still_broken + settlement.broke.ids), key=lambda name: name in repaired)
    cases["broke"] = Cases(settlement.broke.count, tuple(names))
    return cases


def _unsettled_task(tx: Transaction, records: TaskRecords, local: Store | None) -> Task:
    (ticket,) = records.tickets
    is_pending = ticket.status == "pending"
    abstention = tx.get(Abstention, ticket.abstention) if ticket.abstention else None
    attempt = _last_attempt(local, ticket) if local and is_pending else None
    if attempt and abstention and attempt.at <= abstention.at:
        attempt = None
    shares = credit.shares([ticket], tx.state, tx.config.economy)
    entries = [Entry(lesson=lesson, share=share, change=0) for lesson, share in shares.items()]
    task = Task(
        id=ticket.id,
        name=records.name,
        status="abstained" if abstention and is_pending else ticket.status,
        at=ticket.opened,
        tickets=(ticket.id,),
        aliases=(),
        root=tx.config.evaluation.root,
        cases=attempt.cases if attempt and not attempt.abstained else {},
        base=ticket.binding.commit,
        fingerprint=ticket.binding.fingerprint,
        withheld=len(ticket.withheld),
        lessons=_lesson_shares(tx, entries, [ticket]),
        summary=_unsettled_summary(ticket, abstention, attempt),
        cost=cost_of(tx, records),
        attempt=attempt,
    )
    if abstention is None:
        return task
    return replace(
        task, at=abstention.at, head=abstention.head, by=abstention.by, run=abstention.run, reason=abstention.reason
    )


def _last_attempt(store: Store, ticket: TicketState) -> Attempt | None:
    """The newest attempt under the ticket's present binding. Under an earlier one, it measured something else."""
    reports = local_attempts(store, [ticket.id])
    for path, report in sorted(reports.items(), key=lambda item: item[1].at, reverse=True):
        if any(evaluated.id == ticket.id and evaluated.binding == ticket.binding for evaluated in report.tickets):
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


def _lesson_shares(
    tx: Transaction, entries: Iterable[Entry], tickets: list[TicketState], settlement_id: str = ""
) -> list[LessonShare]:
    evidence = evidence_from_tickets(tickets, tx.state)

    def sights(lesson: str) -> list[Sight]:
        account = tx.state.follow(lesson)
        return sorted(evidence[account.id].sights) if account and account.id in evidence else []

    return [
        LessonShare(
            lesson=mention(tx, entry.lesson),
            share=entry.share,
            change=actual_change(tx, entry, settlement_id),
            due=entry.change,
            blame=entry.blame,
            rest=entry.rest,
            weight=entry.weight,
            standing=entry.standing,
            where=entry.where,
            outside=entry.outside,
            sights=sights(entry.lesson),
        )
        for entry in entries
    ]


def _settled_summary(task: Settlement) -> str:
    outcome = _outcome_in_words(task.fixed.count, task.broke.count, has_waived=task.waived.count > 0)
    sentences = [f"By the base's own tests, it {outcome}."]
    if task.failing:
        sentences.append(f"Head was not green, though: {task.failing:,} failed there, and did not count.")
    if task.repaired and task.repaired.count:
        repaired = task.repaired.count
        which = "what it broke" if repaired == task.broke.count else f"{repaired:,} of those that it broke"
        sentences.append(f"A later attempt repaired {which}.")
    if task.waived.count:
        sentences.append(f"{_cases_were(task.waived.count)} changed on purpose, and not counted.")
    if task.flaky.count:
        sentences.append(f"{_cases_were(task.flaky.count)} flaky, and not counted.")
    if task.reproduced.count:
        sentences.append(f"It added {count(task.reproduced.count, 'case')} that the base fails.")
    if task.could_break is not None:
        sentences.append(f"{count(task.could_break, 'case')} could have broken.")
    if task.amends:
        sentences.append(f"It was waived on {day(task.at)}, in place of its first settlement.")
    if not task.accepted:
        sentences.append("It was not accepted, so it earns no credit.")
    return " ".join(sentences)


def _unsettled_summary(ticket: TicketState, abstention: Abstention | None, attempt: Attempt | None) -> str:
    if ticket.status != "pending":
        fate = "It expired before it was settled" if ticket.status == "expired" else "It was abandoned"
        if abstention:
            return f"{fate}, and moved no energy. Its last evaluation gave no verdict: {abstention.reason}"
        return f"{fate}, and moved no energy."
    if attempt and not attempt.abstained:
        return (
            f"Evaluated on this machine on {day(attempt.at)}, at {short(attempt.head)}: "
            f"it {_outcome_in_words(attempt.fixed, attempt.broke)}. "
            f"It is not settled. To settle it from that run: `darwin-memo settle {attempt.report}`"
        )
    no_verdict = "Its evaluation gave no verdict, so it is still pending."
    if attempt:
        return f"{no_verdict} {attempt.abstained}"
    if abstention and abstention.reason:
        return f"{no_verdict} {abstention.reason}"
    return _UNSETTLED


def _outcome_in_words(fixed: int, broke: int, *, has_waived: bool = False) -> str:
    if fixed and broke:
        return f"fixed {count(fixed, 'case')} and broke {count(broke, 'case')}"
    if fixed:
        return f"fixed {count(fixed, 'case')}"
    if broke:
        return f"broke {count(broke, 'case')}"
    return "fixed no case and broke none by mistake" if has_waived else "fixed no case and broke none"


def _cases_were(cases: int) -> str:
    return f"{count(cases, 'case')} {'was' if cases == 1 else 'were'}"
