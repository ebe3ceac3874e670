"""Tasks: the settled ones, and the tickets that still wait or never will be."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import Missing
from darwin_memo.impact import Cost, Dossier, cost_of, dossiers
from darwin_memo.ledger import credit
from darwin_memo.ledger.credit import said_of
from darwin_memo.ledger.reasons import count, day
from darwin_memo.ledger.records import Abstention, Cases, Entry, Reporter, Settlement, Sight, Standing, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.lessons.inspect import Mention, mention
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.by_hand import local_attempts
from darwin_memo.tasks.settle import amount, named_cases

# JOINED verdicts:
# What became of a task, in sentences.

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


# JOINED tasks:
# Tasks: the settled ones, and the tickets that still wait or never will be.

TaskStatus = Literal["pending", "abstained", "settled", "expired", "abandoned"]
Outcome = Literal["caught", "overruled", "broke", "fixed"]
_SORTS = ("broke", "fixed", "flaky", "waived", "reproduced", "repaired")
_SHORTEST_ID = 4


class Stake(Struct, frozen=True, kw_only=True):
    """`change` is what happened to its energy, and `due` what would have without the limits of zero and the cap.

    `outside`: it is not blamed for what a file outside its paths broke.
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
    """`id` is the settlement's, or else the ticket's. `reason` says why it abstained.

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
    lessons: list[Stake]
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


def tasks(tx: Transaction, local: Store | None = None) -> list[Task]:
    """Newest first. `local` is a store whose attempts on this machine may be shown."""
    found = []
    for dossier in sorted(dossiers(tx), key=lambda task: ((task.settlement or task.tickets[0]).seq, task.id)):
        task = _settled(tx, dossier, dossier.settlement) if dossier.settlement else _open(tx, dossier, local)
        found.append(replace(task, outcomes=_outcomes(task)))
    return found[::-1]


def _outcomes(task: Task) -> tuple[Outcome, ...]:
    seen = {stake.standing for stake in task.lessons} | {sort for sort, cases in task.cases.items() if cases.count}
    return tuple(outcome for outcome in get_args(Outcome) if outcome in seen)


def _stakes(tx: Transaction, entries: Iterable[Entry], tickets: list[TicketState], settlement: str = "") -> list[Stake]:
    evidence = said_of(tickets, tx.state)

    def sights(lesson: str) -> list[Sight]:
        account = tx.state.follow(lesson)
        return sorted(evidence[account.id].sights) if account and account.id in evidence else []

    return [
        Stake(
            lesson=mention(tx, entry.lesson),
            share=entry.share,
            change=amount(tx, entry, settlement),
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


def _settled(tx: Transaction, dossier: Dossier, record: Settlement) -> Task:
    tickets = dossier.tickets
    return Task(
        id=record.id,
        name=dossier.name,
        status="settled",
        at=dossier.settled_at,
        tickets=record.tickets,
        aliases=(*record.tickets, *_former_settlements(dossier)),
        root=record.root or tx.config.evaluation.root,
        base=record.base,
        head=record.head,
        fingerprint=record.fingerprint,
        by=record.by,
        run=record.run,
        pull_request=record.pull_request,
        accepted=record.accepted,
        withheld=len({each for ticket in tickets for each in ticket.withheld}),
        reports=record.reports,
        changed=record.changed,
        could_break=record.could_break,
        amends=record.amends,
        cases=_cases(record),
        lessons=_stakes(tx, record.entries, tickets, record.id),
        summary=of_settled(record),
        cost=cost_of(tx, dossier),
    )


def _former_settlements(dossier: Dossier) -> list[str]:
    return [verdict.id for verdict in dossier.verdicts if isinstance(verdict, Settlement) and verdict.id != dossier.id]


def _cases(record: Settlement) -> dict[str, Cases]:
    """Of the cases that broke, those that are still broken are named first."""
    cases = {sort: found for sort in _SORTS if (found := getattr(record, sort)) is not None}
    repaired = set(record.repaired.ids if record.repaired else ())
    names = dict.fromkeys((*(record.still_broken or Cases()).ids, *record.broke.ids))
    return cases | {"broke": Cases(record.broke.count, tuple(sorted(names, key=repaired.__contains__)))}


def _open(tx: Transaction, dossier: Dossier, local: Store | None) -> Task:
    (ticket,) = dossier.tickets
    word = tx.get(Abstention, ticket.abstention) if ticket.abstention else None
    attempt = last_attempt(local, ticket) if local and ticket.status == "pending" else None
    attempt = attempt if attempt and (not word or attempt.at > word.at) else None
    shares = credit.shares([ticket], tx.state, tx.config.economy)
    return Task(
        id=ticket.id,
        name=dossier.name,
        status="abstained" if word and ticket.status == "pending" else ticket.status,
        at=word.at if word else ticket.opened,
        tickets=(ticket.id,),
        aliases=(),
        root=tx.config.evaluation.root,
        cases=attempt.cases if attempt and not attempt.abstained else {},
        base=ticket.binding.commit,
        fingerprint=ticket.binding.fingerprint,
        head=word.head if word else None,
        by=word.by if word else None,
        run=word.run if word else None,
        reason=word.reason if word else None,
        withheld=len(ticket.withheld),
        lessons=_stakes(
            tx, (Entry(lesson=lesson, share=share, change=0) for lesson, share in shares.items()), [ticket]
        ),
        summary=of_open(ticket, word, attempt),
        cost=cost_of(tx, dossier),
        attempt=attempt,
    )


def has_status(task: Task, wanted: str) -> bool:
    """A ticket whose evaluation abstained is still pending."""
    return wanted in ("all", task.status) or (wanted, task.status) == ("pending", "abstained")


def matches(task: Task, words: str) -> bool:
    """Each word must be in its name or a case's, or begin one of its ids."""
    said = " ".join((task.name, *(case for cases in task.cases.values() for case in cases.ids))).lower()
    return all(
        word in said or (len(word) >= _SHORTEST_ID and _answers_to(task, word)) for word in words.lower().split()
    )


def find(listed: Sequence[Task], prefix: str) -> Task:
    """By any of its ids, so that a link to a task outlives its settlement and a waiver."""
    found = [task for task in listed if _answers_to(task, prefix)]
    if len(found) != 1:
        raise Missing(f"{'Several' if found else 'No'} tasks have the id {prefix[:40]!r}.")
    return found[0]


def _answers_to(task: Task, prefix: str) -> bool:
    return any(name.startswith(prefix) for name in (task.id, *task.aliases))
