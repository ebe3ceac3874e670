"""Finds the ticket that a piece of work belongs to, and records on it what was served."""

import hashlib
import os
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.git import Git
from darwin_memo.base.secrets import clean
from darwin_memo.checks.findings import take_places
from darwin_memo.ledger.fold import leading_lessons
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Anchor, Binding, Consultation, Exposure, Sight, Ticket, TicketEvent, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.lessons.views import TicketView, Viewer
from darwin_memo.serving.conversation import Conversation
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_MAX_LABEL_LENGTH = 200


class Caller(Struct, frozen=True):
    """Who is asking: a named task, else an MCP client in this work tree, else the work tree."""

    task: str | None = None
    client: str | None = None

    def label(self) -> str | None:
        return clean(self.task, "task name", _MAX_LABEL_LENGTH)

    def key(self, store: Store) -> str:
        """A hash that tells callers apart without saying who or where they are."""
        label = self.label()
        identity = ("task", label) if label else (os.uname().nodename, str(store.root), self.client)
        return hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]


class Serving(Struct, frozen=True):
    """What a ticket, or a consultation that joins one, records as served.

    `served` is in rank order, and `firsts` are those that led an answer. `briefed` lessons came unasked.
    """

    served: tuple[str, ...] = ()
    firsts: tuple[str, ...] = ()
    sights: dict[str, tuple[Sight, ...]] = {}
    holdout: Exposure | None = None
    tokens: int | None = None
    briefed: tuple[str, ...] = ()
    places: dict[str, str] = {}

    @classmethod
    def from_record(cls, record: Ticket | Consultation) -> "Serving":
        return cls(
            served=record.served,
            firsts=leading_lessons(record),
            sights=record.sights or {},
            holdout=record.holdout,
            tokens=record.tokens,
            briefed=record.briefed or (),
            places=record.places or {},
        )

    def plus(self, later: "Serving") -> "Serving":
        """Both servings as one. A lesson keeps its earlier rank and place."""
        sights = dict(self.sights)
        for lesson, later_sights in later.sights.items():
            sights[lesson] = tuple(sorted({*sights.get(lesson, ()), *later_sights}))
        tokens = self.tokens
        if later.tokens is not None:
            tokens = (tokens or 0) + later.tokens
        return Serving(
            served=_joined(self.served, later.served),
            firsts=self.firsts + later.firsts,
            sights=sights,
            holdout=_joined_exposure(self.holdout, later.holdout),
            tokens=tokens,
            briefed=_joined(self.briefed, later.briefed),
            places=later.places | self.places,
        )

    def only(self, lessons: Collection[str]) -> "Serving":
        served = tuple(lesson for lesson in self.served if lesson in lessons)
        sights = {lesson: self.sights[lesson] for lesson in self.sights if lesson in lessons}
        briefed = tuple(lesson for lesson in self.briefed if lesson in lessons)
        return replace(self, served=served, sights=sights, briefed=briefed)

    def renamed(self, new_id: Callable[[str], str]) -> "Serving":
        """The same serving, with each lesson under its new id."""

        def rename(lessons: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(new_id(lesson) for lesson in lessons))

        holdout = self.holdout
        if holdout:
            holdout = replace(holdout, eligible=rename(holdout.eligible))
        return replace(
            self,
            served=rename(self.served),
            firsts=rename(self.firsts),
            sights={new_id(lesson): sights for lesson, sights in self.sights.items()},
            holdout=holdout,
            briefed=rename(self.briefed),
            places={new_id(lesson): place for lesson, place in self.places.items()},
        )

    def record_fields(self) -> dict[str, Any]:
        """The fields of a ticket or a consultation. Those that say nothing are None, and so are not stored."""
        firsts = tuple(lesson for lesson in self.served if lesson in self.firsts)
        if firsts == self.served[:1] and not self.briefed:
            firsts = ()  # That the first lesson led goes without saying.
        return {
            "served": self.served,
            "firsts": firsts or None,
            "sights": self.sights or None,
            "holdout": self.holdout,
            "tokens": self.tokens,
            "briefed": self.briefed or None,
            "places": self.places or None,
        }


def _joined(earlier: tuple[str, ...], later: tuple[str, ...]) -> tuple[str, ...]:
    """The lessons of both, each once."""
    return tuple(dict.fromkeys(earlier + later))


def _joined_exposure(earlier: Exposure | None, later: Exposure | None) -> Exposure | None:
    if earlier is None or later is None:
        return earlier or later
    return replace(earlier, eligible=_joined(earlier.eligible, later.eligible), tokens=earlier.tokens + later.tokens)


def list_tickets(store: Store, *, everything: bool = False) -> list[TicketView]:
    """The pending tickets, or all of them, oldest first."""
    with store.transaction() as tx:
        tickets = sorted(tx.state.tickets.values(), key=lambda ticket: ticket.seq) if everything else tx.pending()
        viewer = Viewer(tx)
        return [viewer.ticket(ticket) for ticket in tickets]


def ticket_to_join(store: Store, tx: Transaction, caller: Caller) -> TicketState | None:
    """The ticket that this caller's next query joins."""
    key = caller.key(store)
    pending = [ticket for ticket in tx.pending() if ticket.caller == key]
    own = tickets_at_hand(store, pending)
    return own[-1] if own else None


def tickets_at_hand(store: Store, pending: Sequence[TicketState]) -> list[TicketState]:
    """Those of the tickets that belong to the work in this work tree."""
    on_default_branch = landed_ticket_ids(store, pending)
    unlanded = [ticket for ticket in pending if ticket.id not in on_default_branch]
    return [ticket for ticket in unlanded if not belongs_to_another_branch(store, ticket)]


def landed_ticket_ids(store: Store, tickets: Sequence[TicketState], tips: Sequence[str] | None = None) -> set[str]:
    """The ids of those tickets that the default branch, or one of the commits `tips`, already holds."""
    if not tickets:
        return set()
    # A commit that the caller names may be fetched later, so what it holds is not cached.
    read_ids = _ids_in_commit
    if tips is None:
        tips = store.git.tips(store.default_branch())
        read_ids = _cached_ids_in_commit
    paths = tuple(ticket_path(store, ticket) for ticket in tickets)
    ids: set[str] = set()
    for tip in set(tips):
        ids |= read_ids(store.project, tip, paths)
    return ids


def ticket_path(store: Store, ticket: TicketState) -> str:
    """The file that opened the ticket, from the project's folder."""
    return f"{store.root.name}/{codec.event_path(ticket.id, ticket.opened)}"


def _ids_in_commit(project: Path, commit: str, paths: tuple[str, ...]) -> set[str]:
    """The ids of those records whose files the commit has."""
    objects = [f"{commit}:./{path}" for path in paths]
    contents = Git(project).read(*objects)
    return {codec.id_of(path) for path, content in zip(paths, contents, strict=True) if content is not None}


_cached_ids_in_commit = lru_cache(maxsize=64)(_ids_in_commit)


def belongs_to_another_branch(store: Store, ticket: TicketState, head: str = "HEAD") -> bool:
    """Whether the ticket only lies here, as untracked files do, while its work is on another branch."""
    opened = datetime.fromisoformat(ticket.opened).timestamp()
    return stayed_behind(store, ticket.task, ticket.binding.commit, opened) and not landed_ticket_ids(
        store, [ticket], [head]
    )


def stayed_behind(store: Store, branch: str, commit: str, began: float) -> bool:
    """Whether work that began on `branch`, at this commit and time, has since been stashed or committed there.

    If it has not, it came along to the branch that is checked out, as uncommitted files do.
    """
    git = store.git
    if branch == git.working_branch():
        return False
    tip = git.commit(f"refs/heads/{branch}")
    if tip is None:
        return False
    if _has_unapplied_stash(git, branch, began):
        return True
    return tip != commit and branch != store.default_branch() and not git.is_ancestor(tip, "HEAD")


def _has_unapplied_stash(git: Git, branch: str, since: float) -> bool:
    stashes = git.ask("stash", "list", "--format=%H %ct %gs") or ""
    for line in stashes.splitlines():
        stash, moment, subject = line.split(" ", 2)
        is_from_branch = subject.startswith((f"WIP on {branch}:", f"On {branch}:"))
        if is_from_branch and int(moment) >= int(since) and not _is_applied(git, stash):
            return True
    return False


def _is_applied(git: Git, stash: str) -> bool:
    """Whether the work tree has the stash's changes. `git stash apply` brings them here, and keeps the stash."""
    top = Git(git.top)
    patch = top.call("diff-tree", "--patch", "--binary", f"{stash}^", stash).stdout
    return top.call("apply", "--reverse", "--check", feed=patch).returncode == 0


def record_served(
    store: Store, tx: Transaction, caller: Caller, head: str, serving: Serving, ticket: TicketState | None
) -> str:
    """Joins the ticket, or opens one at `head`, and returns its id.

    A record that git has not seen is rewritten, and a serving with nothing new adds no record.
    """
    with_finding = [lesson for lesson, sights in serving.sights.items() if "finding" in sights]
    serving = replace(serving, places=take_places(store, with_finding) | serving.places).renamed(tx.recorded_id)
    if ticket is None:
        binding = _cached_binding(store.root, head, repr(tx.config))
        return open_ticket(store, tx, caller, binding, serving)
    if not _has_something_new(tx, ticket, serving):
        return ticket.id
    last = last_serving(tx, ticket)
    if is_unseen(store, tx, ticket, last):
        both = Serving.from_record(last).plus(serving)
        tx.append(replace(last, **both.record_fields()))
    else:
        tx.append(Consultation(**tx.stamp(), ticket=ticket.id, **serving.record_fields()))
    return ticket.id


@lru_cache(maxsize=16)
def _cached_binding(root: Path, commit: str, config: str) -> Binding:
    """`config` is only there as a key of the cache: the work tree's settings count where the commit holds none."""
    from darwin_memo.evaluation.suite import bind

    return bind(Store(root), commit)


def open_ticket(store: Store, tx: Transaction, caller: Caller, binding: Binding, serving: Serving) -> str:
    git = store.git
    ticket = Ticket(
        **tx.stamp(),
        repository=tx.config.repository or min(git.run("rev-list", "--max-parents=0", binding.commit).split()),
        task=caller.label() or clean(git.working_branch() or None, "branch name") or short(binding.commit),
        caller=caller.key(store),
        binding=binding,
        **serving.record_fields(),
    )
    tx.append(ticket)
    return ticket.id


def _has_something_new(tx: Transaction, ticket: TicketState, serving: Serving) -> bool:
    recorded = set(ticket.ranks)
    lessons = set(serving.served)
    if serving.holdout:
        for exposure in exposures(tx, ticket):
            recorded.update(exposure.eligible)
        lessons.update(serving.holdout.eligible)
    if not recorded.issuperset(lessons) or not set(ticket.briefed).issuperset(serving.briefed):
        return True
    return any(set(sights).difference(ticket.sights.get(lesson, ())) for lesson, sights in serving.sights.items())


def is_unseen(store: Store, tx: Transaction, ticket: TicketState, record: TicketEvent) -> bool:
    """Whether a record exists here alone, and so may be rewritten: no commit, index, stash, report or anchor has it."""
    if (store.root / "local/attempts" / ticket.id).exists():
        return False
    if any(anchor.seq > record.seq for anchor in tx.every(Anchor)):
        return False
    path = codec.path_of(record)
    blob = store.git.ask("hash-object", "--", f"{store.root.name}/{path}")
    if blob is None:
        return path in tx.unwritten
    return store.git.ask("cat-file", "-e", blob) is None


def is_withheld(store: Store, tx: Transaction, caller: Caller, conversation: Conversation | None = None) -> bool | None:
    """Whether unpinned lessons are kept from this work. None if it is no part of the holdout.

    The holdout is a seeded share of tasks, which gives `report` something to compare with. Work that has begun stays
    in its arm, or outside the holdout if it began before.
    """
    settings = tx.config.holdout
    if not settings.share:
        return None
    if conversation and (conversation.withheld is not None or conversation.shown):
        return conversation.withheld
    task = caller.label() or store.git.branch()
    ticket = ticket_to_join(store, tx, caller) or _oldest_ticket_named(store, tx, task)
    if ticket:
        if earlier := exposures(tx, ticket):
            return earlier[0].withheld
        if ticket.ranks:
            return None
    seeded_hash = digest([settings.seed, ascii(task), store.git.commit("HEAD")])
    fraction = int(seeded_hash[:13], 16) / 16**13
    return fraction < settings.share


def _oldest_ticket_named(store: Store, tx: Transaction, task: str | None) -> TicketState | None:
    for ticket in tickets_at_hand(store, tx.pending()):
        if ticket.task == task:
            return ticket
    return None


def events_of(tx: Transaction, tickets: Sequence[TicketState]) -> tuple[TicketEvent, ...]:
    events = []
    for ticket in tickets:
        for identifier in ticket.records:
            events.append(cast(TicketEvent, tx.find(identifier)))
    return tuple(events)


def _serving_records(tx: Transaction, tickets: Sequence[TicketState]) -> list[Ticket | Consultation]:
    return [event for event in events_of(tx, tickets) if isinstance(event, Ticket | Consultation)]


def last_serving(tx: Transaction, ticket: TicketState) -> Ticket | Consultation:
    return _serving_records(tx, [ticket])[-1]


def exposures(tx: Transaction, ticket: TicketState) -> list[Exposure]:
    """The ticket's parts in the holdout, oldest first."""
    return [record.holdout for record in _serving_records(tx, [ticket]) if record.holdout]


def places_on(tx: Transaction, tickets: Sequence[TicketState]) -> dict[str, str]:
    """Where each lesson first had a finding during the work, under the id that stands for it now."""
    places: dict[str, str] = {}
    for record in _serving_records(tx, tickets):
        for lesson, place in (record.places or {}).items():
            if current := tx.state.follow(lesson):
                places.setdefault(current.id, place)
    return places
