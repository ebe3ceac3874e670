"""Gathers each task's records: its tickets, and every verdict that it has had."""

from collections import Counter

from msgspec import Struct

from darwin_memo.ledger.records import Abstention, Settlement, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.transaction import Transaction


class Dossier(Struct, kw_only=True):
    """`id` is its settlement's, or else its ticket's. `name` tells it from every other task.

    `verdicts` are oldest first, and include the settlements whose place another has taken.
    """

    id: str
    name: str
    tickets: list[TicketState]
    settlement: Settlement | None = None
    verdicts: list[Settlement | Abstention] = []

    @property
    def settled_at(self) -> str:
        """A waiver leaves a task at the time of the settlement that it amends."""
        if self.settlement is None:
            return ""
        amended = (verdict for verdict in self.verdicts if verdict.id == self.settlement.amends)
        return next(amended, self.settlement).at


def dossiers(tx: Transaction) -> list[Dossier]:
    """The settled tasks in their order, then the other tickets in theirs."""
    found, of_ticket = [], {}
    tickets = dict(tx.state.tickets.items())
    for settlement in tx.every(Settlement):
        own = [tickets.pop(ticket) for ticket in settlement.tickets if ticket in tickets]
        found.append(Dossier(id=settlement.id, name=settlement.task, tickets=own, settlement=settlement))
        of_ticket.update(dict.fromkeys(settlement.tickets, found[-1]))
    for ticket in sorted(tickets.values(), key=lambda ticket: (ticket.seq, ticket.id)):
        found.append(Dossier(id=ticket.id, name=ticket.task, tickets=[ticket]))
        of_ticket[ticket.id] = found[-1]
    verdicts: list[Settlement | Abstention] = [
        *tx.every(Abstention),
        *tx.passed_over(Settlement),
        *tx.every(Settlement),
    ]
    for verdict in sorted(verdicts, key=lambda verdict: verdict.at):
        # One abstention can stand for several tickets, which were evaluated together. It goes to the first.
        if owner := next(filter(None, map(of_ticket.get, verdict.tickets)), None):
            owner.verdicts.append(verdict)
    _tell_apart(found)
    return found


def _tell_apart(tasks: list[Dossier]) -> None:
    namesakes = Counter(task.name for task in tasks)
    for task in tasks:
        if namesakes[task.name] > 1:
            task.name += f" (ticket {short(task.tickets[0].id if task.tickets else task.id)})"
