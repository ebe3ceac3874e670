"""Which ticket a caller is working on, and what a person or an agent can say about it."""

import hashlib
import os
import time
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

from msgspec import Struct

from darwin_memo.actions.views import TicketView, Viewer
from darwin_memo.errors import MemoError
from darwin_memo.git import Git
from darwin_memo.intake.drafts import TEXT_LIMIT, clean
from darwin_memo.ledger import records as r
from darwin_memo.ledger.records import short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec
from darwin_memo.store.config import Config
from darwin_memo.store.folder import Store
from darwin_memo.store.notes import write_note
from darwin_memo.store.servings import Conversation, Serving, conversations, write_conversation
from darwin_memo.store.transaction import Transaction

_LABEL_LIMIT = 200
# What a chat was served longer ago than this is no part of today's task.
_SERVING_SECONDS = 86_400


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


class Acknowledged(Struct, frozen=True, kw_only=True):
    ticket: str | None
    applied: tuple[str, ...] | None
    disputed: tuple[str, ...]
    noted: bool


def landed(store: Store, tickets: Sequence[TicketState], tips: Sequence[str] | None = None) -> set[str]:
    """Those of the tickets that the default branch, or one of the commits `tips`, already holds."""
    if not tickets:
        return set()
    # A commit that the caller names may be fetched later, so what it holds is not remembered.
    held = _held if tips is None else _held.__wrapped__
    if tips is None:
        branch = store.default_branch()
        tips = list(filter(None, map(store.git.commit, (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"))))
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
def _binding(root: Path, commit: str, config: Config) -> r.Binding:
    """`config` counts where the commit holds none."""
    from darwin_memo.evaluation.suite import bind

    return bind(Store(root), commit)


def record_served(
    store: Store, tx: Transaction, caller: Caller, head: str, served: Sequence[str], holdout: r.Exposure | None = None
) -> str:
    """Open or join the caller's ticket. Serving nothing new writes nothing."""
    ticket = joinable(store, tx, caller)
    if ticket is None:
        return open_ticket(store, tx, caller, _binding(store.root, head, tx.config), served, holdout)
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


def publish_servings(store: Store, tx: Transaction, caller: Caller) -> str | None:
    """Put on the caller's ticket what the prompt hook has lately served on this line of work."""
    waiting: list[Serving] = []
    for path, conversation in conversations(store):
        if conversation.unpublished:
            waiting += conversation.unpublished
            tx.afterwards.append(partial(write_conversation, path, Conversation(conversation.known)))
    ticket = None
    for serving in sorted(waiting, key=lambda each: each.at):
        lessons = [lesson for lesson in serving.lessons if lesson in tx.state.accounts]
        if (lessons or serving.holdout) and is_current(store, serving):
            ticket = record_served(store, tx, caller, serving.head, lessons, serving.holdout)
    return ticket


def is_current(store: Store, serving: Serving) -> bool:
    return time.time() - serving.at < _SERVING_SECONDS and store.git.is_ancestor(serving.head, "HEAD")


def _meant(
    store: Store, tx: Transaction, caller: Caller, named: str | None, lessons: Sequence[str] = ()
) -> TicketState | None:
    """The named ticket; else the caller's newest pending one; else the only one that could be meant."""
    if named is not None:
        ticket = tx.ticket(named)
        if ticket.status in ("settled", "abandoned"):
            raise MemoError(f"Ticket {short(ticket.id)} is already {ticket.status}. A new query opens a new ticket.")
        return ticket
    pending = tx.pending()
    if caller.label():
        pending = [ticket for ticket in pending if ticket.task == caller.label()]
    fitting = [ticket for ticket in pending if all(_as_served(tx, ticket, each) for each in lessons)] or pending
    gone = landed(store, fitting)
    fitting = [ticket for ticket in fitting if ticket.id not in gone] or fitting
    own = [ticket for ticket in fitting if ticket.caller == caller.key(store)]
    if own or len(fitting) < 2:
        return next(reversed(own or fitting), None)
    names = ", ".join(f"{short(ticket.id)} ({ticket.task})" for ticket in fitting[-5:])
    raise MemoError(f"Several tickets are pending: {names}. Name the ticket that you mean.")


def _required(ticket: TicketState | None) -> TicketState:
    if ticket is None:
        raise MemoError("There is no pending ticket. A query that serves a lesson opens one.")
    return ticket


def _as_served(tx: Transaction, ticket: TicketState, lesson: str) -> str | None:
    """The id under which the ticket served a lesson, which may have been edited or merged since."""
    current = tx.state.follow(lesson)
    return next((each for each in ticket.ranks if each == lesson or tx.state.follow(each) == current), None)


def bind(
    store: Store,
    caller: Caller,
    *,
    ticket: str | None = None,
    base: str | None = None,
    paths: Sequence[str] = (),
    tests: str | None = None,
) -> TicketView:
    """Name another base, evaluation paths, or a commit with acceptance tests. Opens a ticket if there is none."""
    from darwin_memo.evaluation import suite

    git = store.git
    with store.transaction() as tx:
        current = _meant(store, tx, caller, ticket)
        before = current.binding if current else r.Binding(commit=git.resolve(), fingerprint="", paths=())
        binding = suite.bind(
            store,
            git.resolve(base) if base else before.commit,
            tuple(path.removeprefix("./").rstrip("/") for path in paths) or (before.paths if before.chosen else ()),
            git.resolve(tests) if tests else before.tests,
        )
        suite.require_tests(store, binding, paths)
        if base:
            _warn_if_behind(store, binding.commit)
        identifier = current.id if current else open_ticket(store, tx, caller, binding)
        if current and binding != before:
            tx.append(r.Rebinding(**tx.stamp(), ticket=identifier, binding=binding))
        return Viewer(tx).ticket(tx.state.tickets[identifier])


def _warn_if_behind(store: Store, base: str) -> None:
    git, branch = store.git, store.default_branch()
    forks = [git.merge_base(tip, "HEAD") for tip in git.tips(branch) if git.branch() != branch]
    if fork := next((each for each in forks if each and not git.is_ancestor(each, base)), None):
        store.tell(
            f"This branch left {branch} at {short(fork)}, after {short(base)}, so {short(fork)} will be the base."
        )


def feedback(
    store: Store,
    caller: Caller,
    by: r.Reporter,
    *,
    ticket: str | None = None,
    applied: Sequence[str] | None = None,
    disputed: Sequence[str] = (),
    note: str | None = None,
    only: bool = False,
) -> Acknowledged:
    """Say which served lessons were applied, or dispute some. Neither moves energy. A note stays on this machine.

    `applied` adds to what was said before or, with `only`, takes its place.
    """
    note = clean(note, "note", TEXT_LIMIT)
    if applied is None and not disputed and not note:
        raise MemoError("There is nothing to record. Give the lessons applied (or an empty list), disputed, or a note.")
    with store.transaction() as tx:
        publish_servings(store, tx, caller)
        doubted = tuple(dict.fromkeys(map(tx.lesson_id, disputed)))
        used = [tx.lesson_id(lesson) for lesson in applied or ()]
        current = _meant(store, tx, caller, ticket, used) if ticket or applied is not None else None
        if used:
            current = _required(current)
        identifier = current.id if current else None
        said = None
        if current and applied is not None:
            said = tuple(dict.fromkeys(_served_or_refused(tx, current, lesson) for lesson in used))
            if current.applied is not None and set(current.applied) == {*said, *(() if only else current.applied)}:
                said = None
        if said is not None or doubted:
            tx.append(r.Feedback(**tx.stamp(), by=by, ticket=identifier, applied=said, only=only, disputed=doubted))
        if note:
            write_note(store, note, origin="agent" if by == "agent" else "user", lessons=(*used, *doubted))
        return Acknowledged(
            ticket=identifier,
            applied=tx.state.tickets[current.id].applied if current else None,
            disputed=doubted,
            noted=note is not None,
        )


def _served_or_refused(tx: Transaction, ticket: TicketState, lesson: str) -> str:
    if served := _as_served(tx, ticket, lesson):
        return served
    served_instead = ", ".join(map(short, ticket.ranks)) or "none"
    raise MemoError(f"Lesson {short(lesson)} was not served on ticket {short(ticket.id)}, which has: {served_instead}.")


def abandon(store: Store, caller: Caller, ticket: str | None = None) -> TicketView:
    with store.transaction() as tx:
        identifier = _required(_meant(store, tx, caller, ticket)).id
        tx.append(r.Abandonment(**tx.stamp(), ticket=identifier))
        return Viewer(tx).ticket(tx.state.tickets[identifier])


def list_tickets(store: Store, *, everything: bool = False) -> list[TicketView]:
    with store.transaction() as tx:
        tickets = sorted(tx.state.tickets.values(), key=lambda each: each.seq) if everything else tx.pending()
        return list(map(Viewer(tx).ticket, tickets))


def events_of(tx: Transaction, tickets: Sequence[TicketState]) -> tuple[r.TicketEvent, ...]:
    return tuple(cast(r.TicketEvent, tx.find(record)) for ticket in tickets for record in ticket.records)
