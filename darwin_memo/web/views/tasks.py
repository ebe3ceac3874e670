"""Tasks: the settled ones, and the tickets that still wait or never will be."""

from typing import Literal

from msgspec import Struct

from darwin_memo.ledger import credit
from darwin_memo.ledger.records import Abstention, Cases, Entry, Reporter, Settlement
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.settle import amount
from darwin_memo.web.views.lessons import Mention, mention

TaskStatus = Literal["pending", "abstained", "settled", "expired", "abandoned"]
_SORTS = ("broke", "fixed", "flaky", "waived", "reproduced")


class Stake(Struct, frozen=True):
    lesson: Mention
    share: float
    change: float
    blame: float
    rest: int
    weight: float


class Task(Struct, frozen=True, kw_only=True):
    """`id` is the settlement's, or else the ticket's. `reason` says why it abstained."""

    id: str
    name: str
    status: TaskStatus
    at: str
    tickets: tuple[str, ...]
    base: str
    fingerprint: str
    lessons: list[Stake]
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


def tasks(tx: Transaction) -> list[Task]:
    """Newest first."""
    found = [(each.seq, _settled(tx, each)) for each in tx.every(Settlement)]
    found += [(each.seq, _open(tx, each)) for each in tx.state.tickets.values() if each.status != "settled"]
    return [task for _, task in sorted(found, key=lambda each: (each[0], each[1].id), reverse=True)]


def _stake(tx: Transaction, entry: Entry, settlement: str = "") -> Stake:
    change = amount(tx, entry, settlement)
    return Stake(mention(tx, entry.lesson), entry.share, change, entry.blame, entry.rest, entry.weight)


def _settled(tx: Transaction, record: Settlement) -> Task:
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
        withheld=len(
            {each for ticket in map(tx.state.tickets.get, record.tickets) if ticket for each in ticket.withheld}
        ),
        reports=record.reports,
        changed=record.changed,
        could_break=record.could_break,
        amends=record.amends,
        cases={sort: getattr(record, sort) for sort in _SORTS},
        lessons=[_stake(tx, entry, record.id) for entry in record.entries],
    )


def _open(tx: Transaction, ticket: TicketState) -> Task:
    word = tx.get(Abstention, ticket.abstention) if ticket.abstention else None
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
        lessons=[_stake(tx, Entry(lesson=lesson, share=share, change=0)) for lesson, share in shares.items()],
    )


def matches(task: Task, words: str) -> bool:
    said = " ".join((task.name, *(case for cases in task.cases.values() for case in cases.ids))).lower()
    return all(word in said for word in words.lower().split())
