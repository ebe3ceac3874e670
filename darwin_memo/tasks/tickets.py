"""Which ticket a caller is working on, and what was served on it."""

import hashlib
import os
import time
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

from msgspec import Struct

from darwin_memo.base.git import Git
from darwin_memo.base.user_text import clean
from darwin_memo.ledger import records as r
from darwin_memo.ledger.records import short
from darwin_memo.ledger.state import TicketState
from darwin_memo.lessons.views import TicketView, Viewer
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.served import Conversation, Delivery, conversations, served_shelf

_LABEL_LIMIT = 200
# What a chat was served longer ago than this is no part of today's task.
_DELIVERY_SECONDS = 86_400


class Caller(Struct, frozen=True):
    """Who is asking: a named task, else an MCP client in this work tree, else the work tree."""

    task: str | None = None
    client: str | None = None

    def label(self) -> str | None:
        return clean(self.task, "task name", _LABEL_LIMIT)

    def key(self, store: Store) -> str:
        """Tells callers apart without saying who or where they are."""
        label = self.label()
        who = ("task", label) if label else (os.uname().nodename, str(store.root), self.client)
        return hashlib.sha256(ascii(who).encode()).hexdigest()[:16]


def landed(store: Store, tickets: Sequence[TicketState], tips: Sequence[str] | None = None) -> set[str]:
    """Those of the tickets that the default branch, or one of the commits `tips`, already holds."""
    if not tickets:
        return set()
    # A commit that the caller names may be fetched later, so what it holds is not remembered.
    held = _held if tips is None else _held.__wrapped__
    if tips is None:
        tips = store.git.tips(store.default_branch())
    paths = tuple(f"{store.root.name}/{codec.event_path(ticket.id, ticket.opened)}" for ticket in tickets)
    return {codec.id_of(path) for tip in set(tips) for path in held(store.project, tip, paths)}


@lru_cache(maxsize=64)
def _held(project: Path, commit: str, paths: tuple[str, ...]) -> list[str]:
    found = Git(project).read(*(f"{commit}:./{path}" for path in paths))
    return [path for path, content in zip(paths, found, strict=True) if content is not None]


def joinable(store: Store, tx: Transaction, caller: Caller) -> TicketState | None:
    """The ticket that this caller's next query joins."""
    key = caller.key(store)
    own = [ticket for ticket in tx.pending() if ticket.caller == key]
    gone = landed(store, own)
    return next((ticket for ticket in reversed(own) if ticket.id not in gone), None)


def open_ticket(
    store: Store,
    tx: Transaction,
    caller: Caller,
    binding: r.Binding,
    served: Sequence[str] = (),
    holdout: r.Exposure | None = None,
) -> str:
    git = store.git
    ticket = r.Ticket(
        **tx.stamp(),
        repository=tx.config.repository or min(git.run("rev-list", "--max-parents=0", binding.commit).split()),
        task=caller.label() or clean(git.branch(), "branch name") or short(binding.commit),
        caller=caller.key(store),
        binding=binding,
        served=tuple(served),
        holdout=holdout,
    )
    tx.append(ticket)
    return ticket.id


@lru_cache(maxsize=16)
def _binding(root: Path, commit: str, config: str) -> r.Binding:
    """`config` counts where the commit holds none."""
    from darwin_memo.tasks.evaluation.suite import bind

    return bind(Store(root), commit)


def record_served(
    store: Store, tx: Transaction, caller: Caller, head: str, served: Sequence[str], holdout: r.Exposure | None = None
) -> str:
    """Open or join the caller's ticket. Serving nothing new writes nothing."""
    ticket = joinable(store, tx, caller)
    if ticket is None:
        return open_ticket(store, tx, caller, _binding(store.root, head, repr(tx.config)), served, holdout)
    known = (
        {*ticket.ranks, *(lesson for each in exposures(tx, ticket) for lesson in each.eligible)}
        if holdout
        else ticket.ranks
    )
    if any(lesson not in known for lesson in (*served, *(holdout.eligible if holdout else ()))):
        tx.append(r.Consultation(**tx.stamp(), ticket=ticket.id, served=tuple(served), holdout=holdout))
    return ticket.id


def exposures(tx: Transaction, ticket: TicketState) -> list[r.Exposure]:
    return [
        each.holdout for each in events_of(tx, [ticket]) if isinstance(each, r.Ticket | r.Consultation) and each.holdout
    ]


def ticket_deliveries(store: Store, tx: Transaction, caller: Caller) -> str | None:
    """Put on the caller's ticket what the prompt hook has lately served on this line of work."""
    waiting: list[Delivery] = []
    for name, conversation in conversations(store):
        if conversation.unpublished:
            waiting += conversation.unpublished
            tx.afterwards.append(partial(served_shelf(store).put, name, Conversation(conversation.known)))
    ticket = None
    for delivery in sorted(waiting, key=lambda each: each.at):
        lessons = [lesson for lesson in delivery.lessons if lesson in tx.state.accounts]
        if (lessons or delivery.holdout) and is_current(store, delivery):
            ticket = record_served(store, tx, caller, delivery.head, lessons, delivery.holdout)
    return ticket


def is_current(store: Store, delivery: Delivery) -> bool:
    return time.time() - delivery.at < _DELIVERY_SECONDS and store.git.is_ancestor(delivery.head, "HEAD")


def list_tickets(store: Store, *, everything: bool = False) -> list[TicketView]:
    with store.transaction() as tx:
        tickets = sorted(tx.state.tickets.values(), key=lambda each: each.seq) if everything else tx.pending()
        return list(map(Viewer(tx).ticket, tickets))


def events_of(tx: Transaction, tickets: Sequence[TicketState]) -> tuple[r.TicketEvent, ...]:
    return tuple(cast(r.TicketEvent, tx.find(record)) for ticket in tickets for record in ticket.records)
