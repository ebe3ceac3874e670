"""Which task a person means: its tickets, its head and its target."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Settlement, TicketEvent, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.codec import event_path
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks import settle, waive
from darwin_memo.tasks.evaluation.baseline import nearest_target
from darwin_memo.tasks.settle import Terms
from darwin_memo.tasks.tickets import events_of, is_another_branchs, landed
from darwin_memo.tasks.work import ticket_branch_work


class Change(Struct, frozen=True, kw_only=True):
    """A task to evaluate. `records` are its tickets' events, and `target` the tip that it is meant for."""

    tickets: Sequence[TicketState]
    records: tuple[TicketEvent, ...]
    head: str
    target: str | None


def work_in_hand(store: Store, ticket: str | None, revision: str, terms: Terms) -> Change:
    """The named ticket, or the work tree's pending ones that were not inherited from the default branch."""
    git = store.git
    head, target = _ends(store, revision)
    if ticket is None and head == git.resolve():
        with store.transaction() as tx:
            ticket_branch_work(store, tx)
    with store.transaction() as tx:
        tickets = [tx.ticket(ticket)] if ticket is not None else _own_tickets(store, tx, head, target)
        if terms.write:
            settle.refuse_repeat(tx, [each.id for each in tickets], terms.by)
        records = events_of(tx, tickets)
    # Already on the default branch and yet named by commit: the bound commit is the only base there is.
    if target == head and (git.branch() is None or (ticket and landed(store, tickets, [head]))):
        target = None
    if head == git.resolve() and git.ask("diff", "--quiet", head, *_outside(store)) is None:
        _require_work(store, tickets, head)
    return Change(tickets=tickets, records=records, head=head, target=target)


def once_more(store: Store, settled: Settlement, revision: str) -> Change:
    """A settled task as it was judged, whatever has been committed or merged since, unless a head is named."""
    with store.transaction() as tx:
        tickets = [tx.state.tickets[each] for each in settled.tickets if each in tx.state.tickets]
        records = events_of(tx, tickets)
    head = settled.head if revision == "HEAD" else store.git.resolve(revision)
    return Change(tickets=tickets, records=records, head=head, target=settled.base)


def settled_in_hand(store: Store, ticket: str | None, revision: str) -> Settlement | None:
    """The named ticket's settlement; else, unless new work waits, that of this work tree's last task."""
    git = store.git
    head, target = _ends(store, revision)
    with store.transaction() as tx:
        if ticket is not None:
            return waive.settlement_of(tx, [tx.ticket(ticket).id])
        pending = tx.pending()
        inherited = landed(store, pending, [target]) if target else set()
        work = () if revision == "HEAD" else (head,)
        if any(each.id not in inherited and not _unchanged(store, each.binding.commit, *work) for each in pending):
            return None
        tasks = [each for each in tx.every(Settlement) if any(map(tx.state.tickets.get, each.tickets))][::-1]
    at_head = (each for each in tasks if each.head == head)
    made_here = (each for each in tasks if any((store.root / "local/attempts" / t).is_dir() for t in each.tickets))
    by_hand = (each for each in tasks if each.by != "ci" and git.is_ancestor(each.head, head))
    return next(chain(at_head, made_here, by_hand), None)


def _ends(store: Store, revision: str) -> tuple[str, str | None]:
    """The head, and the tip that it is meant for. There is none for work on the default branch."""
    git = store.git
    head = git.resolve(revision)
    branch = store.default_branch()
    target = nearest_target(git, git.tips(branch), head)
    on_default = git.branch() == branch and head == git.resolve()
    return head, None if on_default or (target and head != target and git.is_ancestor(head, target)) else target


def _outside(store: Store) -> tuple[str, ...]:
    return "--", ":/", f":(exclude){store.root.name}"


def _unchanged(store: Store, *commits: str) -> bool:
    """Between two commits, or between one and the work tree."""
    return store.git.ask("diff", "--quiet", *commits, *_outside(store)) is not None


def _require_work(store: Store, tickets: Sequence[TicketState], head: str) -> None:
    if all(_unchanged(store, ticket.binding.commit, head) for ticket in tickets):
        raise MemoError(
            f"Nothing outside {store.root.name}/ has changed between the base and {short(head)}, but your files "
            "have: the work is not committed yet. Commit it first."
        )


def _one_task(store: Store, tickets: list[TicketState], head: str) -> list[TicketState]:
    """On the default branch, the tickets that each merge brought are a task of their own."""
    merges = {}
    for ticket in tickets:
        path = f"{store.root.name}/{event_path(ticket.id, ticket.opened)}"
        commits = store.git.run("log", "--first-parent", "--format=%H %P", "-1", head, "--", path).split()
        merges[ticket.id] = commits[2] if commits[2:] else None
    direct = [ticket for ticket in tickets if merges[ticket.id] is None]
    if direct or len(set(merges.values())) < 2:
        return direct or tickets
    options = "; ".join(f"--ticket {short(ticket)} --head {short(tip or head)}" for ticket, tip in merges.items())
    raise MemoError(f"The pending tickets came with different merges. Evaluate each task by itself: {options}")


def _own_tickets(store: Store, tx: Transaction, head: str, target: str | None) -> list[TicketState]:
    pending = tx.pending()
    if head == store.git.resolve():
        pending = [ticket for ticket in pending if not is_another_branchs(store, ticket)]
    inherited = landed(store, pending, [target]) if target else set()
    own = [ticket for ticket in pending if ticket.id not in inherited]
    if not own and target:
        # A ticket that reached the default branch ahead of any work is still this task's.
        own = [ticket for ticket in pending if _unchanged(store, ticket.binding.commit, target)]
    if own:
        return own if target or len(own) == 1 else _one_task(store, own, head)
    if inherited:
        raise MemoError(
            f"This branch has no pending ticket of its own ({count(len(inherited), 'ticket')} came from the default "
            "branch). Query first, or name one with --ticket."
        )
    raise MemoError("There is no pending ticket to evaluate. A query that serves a lesson opens one.")
