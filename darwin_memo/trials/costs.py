"""What each task cost in tokens and in evaluation, as far as its records say."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from darwin_memo.ledger.records import Abstention, Consultation, Seconds, Settlement, Ticket
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import events_of

Servings = list[Ticket | Consultation]


class Cost(Struct, kw_only=True):
    """`task` is a settlement's id, or else a ticket's.

    It is `uncounted` if a record of what it was served has no tokens, and `untimed` if its verdict has no seconds.
    """

    task: str
    name: str
    at: str
    tokens: int = 0
    uncounted: bool = False
    seconds: Seconds | None = None
    untimed: bool = False


def servings(tx: Transaction, tickets: Iterable[TicketState]) -> Servings:
    return [each for each in events_of(tx, list(tickets)) if isinstance(each, Ticket | Consultation)]


def cost_of(task: str, name: str, served: Servings, verdict: Settlement | Abstention | None) -> Cost:
    """A verdict's seconds hold every attempt before it, so only a task's last one counts."""
    return Cost(
        task=task,
        name=name,
        at=max((each.at for each in (*served, verdict) if each), default=""),
        tokens=sum(each.tokens or 0 for each in served),
        uncounted=any(each.served and each.tokens is None for each in served),
        seconds=verdict.seconds if verdict else None,
        untimed=verdict is not None and verdict.seconds is None,
    )


def costs(tx: Transaction, recent: Callable[[str], bool]) -> list[Cost]:
    """Of the records that are `recent`, newest first."""
    found = []
    for task, name, tickets, verdict in _tasks(tx):
        served = [each for each in servings(tx, tickets) if recent(each.at)]
        verdict = verdict if verdict and recent(verdict.at) else None
        if served or verdict:
            found.append(cost_of(task, name, served, verdict))
    return sorted(found, key=lambda each: (each.at, each.task), reverse=True)


def _tasks(tx: Transaction) -> Iterator[tuple[str, str, list[TicketState], Settlement | Abstention | None]]:
    tickets = dict(tx.state.tickets.items())
    for task in tx.every(Settlement):
        yield task.id, task.task, [tickets.pop(each) for each in task.tickets if each in tickets], task
    told: set[str] = set()
    for ticket in sorted(tickets.values(), key=lambda each: (each.seq, each.id)):
        # One abstention can stand for several tickets, which were evaluated together.
        word = tx.get(Abstention, ticket.abstention) if ticket.abstention and ticket.abstention not in told else None
        told.update([word.id] if word else ())
        yield ticket.id, ticket.task, [ticket], word
