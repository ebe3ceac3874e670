"""Tasks: the settled ones, and the tickets that still wait or never will be."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from darwin_memo.ledger import credit
from darwin_memo.ledger.records import Abstention, Cases, Entry, Reporter, Settlement, Sight, Standing
from darwin_memo.ledger.standings import said_of
from darwin_memo.ledger.state import TicketState
from darwin_memo.lessons.mentions import Mention, mention
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.settle import amount
from darwin_memo.trials.costs import Cost, cost_of, servings
from darwin_memo.web.views import verdicts
from darwin_memo.web.views.verdicts import Attempt

TaskStatus = Literal["pending", "abstained", "settled", "expired", "abandoned"]
_SORTS = ("broke", "fixed", "flaky", "waived", "reproduced", "repaired")


class Stake(Struct, frozen=True, kw_only=True):
    """`change` is what happened to its energy, and `due` what would have without the limits of zero and the cap."""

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


class Task(Struct, frozen=True, kw_only=True):
    """`id` is the settlement's, or else the ticket's. `reason` says why it abstained.

    `cases` has those of the broken ones that were `repaired`, if the settlement recorded that.
    """

    id: str
    name: str
    status: TaskStatus
    at: str
    tickets: tuple[str, ...]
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


def tasks(tx: Transaction, local: Store | None = None) -> list[Task]:
    """Newest first. `local` is a store whose attempts on this machine may be shown."""
    found = [(each.seq, _settled(tx, each)) for each in tx.every(Settlement)]
    found += [(each.seq, _open(tx, each, local)) for each in tx.state.tickets.values() if each.status != "settled"]
    return [task for _, task in sorted(found, key=lambda each: (each[0], each[1].id), reverse=True)]


def _stakes(tx: Transaction, entries: Iterable[Entry], tickets: list[TicketState], settlement: str = "") -> list[Stake]:
    signs = said_of(tickets, tx.state)

    def sights(lesson: str) -> list[Sight]:
        account = tx.state.follow(lesson)
        return sorted(signs[account.id].sights) if account and account.id in signs else []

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
            sights=sights(entry.lesson),
        )
        for entry in entries
    ]


def _settled(tx: Transaction, record: Settlement) -> Task:
    tickets = list(filter(None, map(tx.state.tickets.get, record.tickets)))
    return Task(
        id=record.id,
        name=record.task,
        status="settled",
        at=record.at,
        tickets=record.tickets,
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
        cases={sort: cases for sort in _SORTS if (cases := getattr(record, sort)) is not None},
        lessons=_stakes(tx, record.entries, tickets, record.id),
        summary=verdicts.of_settled(record),
        cost=cost_of(record.id, record.task, servings(tx, tickets), record),
    )


def _open(tx: Transaction, ticket: TicketState, local: Store | None) -> Task:
    word = tx.get(Abstention, ticket.abstention) if ticket.abstention else None
    cost = cost_of(ticket.id, ticket.task, servings(tx, [ticket]), word)
    attempt = verdicts.last_attempt(local, ticket) if local and ticket.status == "pending" else None
    attempt = attempt if attempt and (not word or attempt.at > word.at) else None
    shares = credit.shares([ticket], tx.state, tx.config.economy)
    return Task(
        id=ticket.id,
        name=ticket.task,
        status="abstained" if word and ticket.status == "pending" else ticket.status,
        at=word.at if word else ticket.opened,
        tickets=(ticket.id,),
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
        summary=verdicts.of_open(ticket, word, attempt),
        cost=cost,
        attempt=attempt,
    )


def has_status(task: Task, wanted: str) -> bool:
    """A ticket whose evaluation abstained is still pending."""
    return wanted in ("all", task.status) or (wanted, task.status) == ("pending", "abstained")


def matches(task: Task, words: str) -> bool:
    said = " ".join((task.name, *(case for cases in task.cases.values() for case in cases.ids))).lower()
    return all(word in said for word in words.lower().split())
