"""Which ticket a caller is working on, and what was served on it."""

import hashlib
import os
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.git import Git
from darwin_memo.base.secrets import clean
from darwin_memo.checks.findings import take_places
from darwin_memo.ledger import records as r
from darwin_memo.ledger.fold import leaders
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import short
from darwin_memo.ledger.state import TicketState
from darwin_memo.lessons.views import TicketView, Viewer
from darwin_memo.serving.conversation import Conversation
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# JOINED branches:
# Tells whether something that began on another branch belongs to the work at hand, or stayed behind.


def current_branch(git: Git) -> str:
    """Empty if HEAD is detached, unless a rebase has done that."""
    if branch := git.branch():
        return branch
    places = git.run("rev-parse", "--git-path", "rebase-merge/head-name", "--git-path", "rebase-apply/head-name")
    for place in places.splitlines():
        if (git.folder / place).is_file():
            return (git.folder / place).read_text().strip().removeprefix("refs/heads/")
    return ""


def stayed_behind(store: Store, branch: str, commit: str, began: float) -> bool:
    """Whether work that began on `branch`, at this commit and time, has since been stashed or committed there.

    If it has not, it came along to the branch that is checked out, as uncommitted files do.
    """
    git = store.git
    if branch == current_branch(git):
        return False
    tip = git.commit(f"refs/heads/{branch}")
    if tip is None:
        return False
    if _has_stash(git, branch, began):
        return True
    return tip != commit and branch != store.default_branch() and not git.is_ancestor(tip, "HEAD")


def _has_stash(git: Git, branch: str, since: float) -> bool:
    for line in (git.ask("stash", "list", "--format=%H %ct %gs") or "").splitlines():
        stash, moment, subject = line.split(" ", 2)
        is_the_branchs = subject.startswith((f"WIP on {branch}:", f"On {branch}:"))
        if is_the_branchs and int(moment) >= int(since) and not _is_applied(git, stash):
            return True
    return False


def _is_applied(git: Git, stash: str) -> bool:
    """`git stash apply` brings the work here and keeps the stash."""
    top = Git(git.top)
    patch = top.call("diff-tree", "--patch", "--binary", f"{stash}^", stash).stdout
    return top.call("apply", "--reverse", "--check", feed=patch).returncode == 0


# JOINED tickets:
# Which ticket a caller is working on, and what was served on it.

_LABEL_LIMIT = 200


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


class Serving(Struct, frozen=True):
    """`served` is in rank order, and `firsts` are those that led an answer. `briefed` lessons came unasked."""

    served: tuple[str, ...] = ()
    firsts: tuple[str, ...] = ()
    sights: dict[str, tuple[r.Sight, ...]] = {}
    holdout: r.Exposure | None = None
    tokens: int | None = None
    briefed: tuple[str, ...] = ()
    places: dict[str, str] = {}

    @classmethod
    def of(cls, record: r.Ticket | r.Consultation) -> "Serving":
        sights, briefed, places = record.sights or {}, record.briefed or (), record.places or {}
        return cls(record.served, leaders(record), sights, record.holdout, record.tokens, briefed, places)

    def plus(self, later: "Serving") -> "Serving":
        sights = dict(self.sights)
        for lesson, seen in later.sights.items():
            sights[lesson] = tuple(sorted({*sights.get(lesson, ()), *seen}))
        return Serving(
            tuple(dict.fromkeys((*self.served, *later.served))),
            (*self.firsts, *later.firsts),
            sights,
            pooled([self.holdout, later.holdout]),
            self.tokens if later.tokens is None else later.tokens + (self.tokens or 0),
            tuple(dict.fromkeys((*self.briefed, *later.briefed))),
            later.places | self.places,
        )

    def only(self, lessons: Collection[str]) -> "Serving":
        return replace(
            self,
            served=tuple(lesson for lesson in self.served if lesson in lessons),
            sights={lesson: seen for lesson, seen in self.sights.items() if lesson in lessons},
            briefed=tuple(lesson for lesson in self.briefed if lesson in lessons),
        )

    def fields(self) -> dict[str, Any]:
        firsts = tuple(lesson for lesson in self.served if lesson in self.firsts)
        if firsts == self.served[:1] and not self.briefed:  # That goes without saying.
            firsts = ()
        optional = {"firsts": firsts, "sights": self.sights, "briefed": self.briefed, "places": self.places}
        return asdict(self) | {name: value or None for name, value in optional.items()}


NOTHING = Serving()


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


def tickets_at_hand(store: Store, tx: Transaction, among: Sequence[TicketState] | None = None) -> list[TicketState]:
    """The pending tickets that belong to the work in this work tree, oldest first."""
    pending = tx.pending() if among is None else among
    gone = landed(store, pending)
    return [ticket for ticket in pending if ticket.id not in gone and not is_another_branchs(store, ticket)]


def is_another_branchs(store: Store, ticket: TicketState, head: str = "HEAD") -> bool:
    """Whether it only lies here, as untracked files do, while its work is on another branch."""
    if not stayed_behind(store, ticket.task, ticket.binding.commit, datetime.fromisoformat(ticket.opened).timestamp()):
        return False
    return not landed(store, [ticket], [head])


def joinable(store: Store, tx: Transaction, caller: Caller) -> TicketState | None:
    """The ticket that this caller's next query joins."""
    key = caller.key(store)
    own = tickets_at_hand(store, tx, [ticket for ticket in tx.pending() if ticket.caller == key])
    return own[-1] if own else None


def open_ticket(store: Store, tx: Transaction, caller: Caller, binding: r.Binding, serving: Serving = NOTHING) -> str:
    git = store.git
    ticket = r.Ticket(
        **tx.stamp(),
        repository=tx.config.repository or min(git.run("rev-list", "--max-parents=0", binding.commit).split()),
        task=caller.label() or clean(current_branch(git) or None, "branch name") or short(binding.commit),
        caller=caller.key(store),
        binding=binding,
        **serving.fields(),
    )
    tx.append(ticket)
    return ticket.id


@lru_cache(maxsize=16)
def _binding(root: Path, commit: str, config: str) -> r.Binding:
    """`config` counts where the commit holds none."""
    from darwin_memo.evaluation.suite import bind

    return bind(Store(root), commit)


def record_served(
    store: Store, tx: Transaction, caller: Caller, head: str, serving: Serving, ticket: TicketState | None
) -> str:
    """Join the ticket, or open one. A record that git has not seen is rewritten, and nothing new adds no record."""
    faulted = [lesson for lesson, seen in serving.sights.items() if "finding" in seen]
    serving = replace(serving, places=take_places(store, faulted) | serving.places)
    if ticket is None:
        return open_ticket(store, tx, caller, _binding(store.root, head, repr(tx.config)), serving)
    if not _adds_to(tx, ticket, serving):
        return ticket.id
    last = last_serving(tx, ticket)
    if is_unseen(store, tx, ticket, last):
        tx.append(replace(last, **Serving.of(last).plus(serving).fields()))
    else:
        tx.append(r.Consultation(**tx.stamp(), ticket=ticket.id, **serving.fields()))
    return ticket.id


def _adds_to(tx: Transaction, ticket: TicketState, serving: Serving) -> bool:
    known, met = set(ticket.ranks), set(serving.served)
    if serving.holdout:
        known.update(*(exposure.eligible for exposure in exposures(tx, ticket)))
        met.update(serving.holdout.eligible)
    if not (known.issuperset(met) and set(ticket.briefed).issuperset(serving.briefed)):
        return True
    return any(not set(seen) <= set(ticket.sights.get(lesson, ())) for lesson, seen in serving.sights.items())


def last_serving(tx: Transaction, ticket: TicketState) -> r.Ticket | r.Consultation:
    return [event for event in events_of(tx, [ticket]) if isinstance(event, r.Ticket | r.Consultation)][-1]


def is_unseen(store: Store, tx: Transaction, ticket: TicketState, record: r.TicketEvent) -> bool:
    """Whether a record exists here alone: no commit, index, stash, report or anchor has it."""
    path = codec.path_of(record)
    if (store.root / "local/attempts" / ticket.id).exists() or any(e.seq > record.seq for e in tx.every(r.Anchor)):
        return False
    blob = store.git.ask("hash-object", "--", f"{store.root.name}/{path}")
    return path in tx.unwritten if blob is None else store.git.ask("cat-file", "-e", blob) is None


def exposures(tx: Transaction, ticket: TicketState) -> list[r.Exposure]:
    return [
        each.holdout for each in events_of(tx, [ticket]) if isinstance(each, r.Ticket | r.Consultation) and each.holdout
    ]


def pooled(parts: Sequence[r.Exposure | None]) -> r.Exposure | None:
    given = [each for each in parts if each]
    eligible = tuple(dict.fromkeys(lesson for each in given for lesson in each.eligible))
    tokens = sum(each.tokens for each in given)
    return r.Exposure(withheld=given[0].withheld, eligible=eligible, tokens=tokens) if given else None


def list_tickets(store: Store, *, everything: bool = False) -> list[TicketView]:
    with store.transaction() as tx:
        tickets = sorted(tx.state.tickets.values(), key=lambda each: each.seq) if everything else tx.pending()
        return list(map(Viewer(tx).ticket, tickets))


def places_on(tx: Transaction, tickets: Sequence[TicketState]) -> dict[str, str]:
    """Where each lesson first had a finding during the work, under the id that stands for it now."""
    places: dict[str, str] = {}
    for event in events_of(tx, tickets):
        if isinstance(event, r.Ticket | r.Consultation) and event.places:
            for lesson, place in event.places.items():
                if account := tx.state.follow(lesson):
                    places.setdefault(account.id, place)
    return places


def events_of(tx: Transaction, tickets: Sequence[TicketState]) -> tuple[r.TicketEvent, ...]:
    return tuple(cast(r.TicketEvent, tx.find(record)) for ticket in tickets for record in ticket.records)


# JOINED holdout:
# Keeps unpinned lessons from a seeded share of tasks, so that `report` has something to compare with.


def is_withheld(store: Store, tx: Transaction, caller: Caller, conversation: Conversation | None = None) -> bool | None:
    """Whether lessons are kept from this work; None if it is no part of the holdout.

    Work that has begun stays in its arm, or outside the holdout if it began before.
    """
    settings = tx.config.holdout
    if not settings.share:
        return None
    if conversation and (conversation.withheld is not None or conversation.shown):
        return conversation.withheld
    name = caller.label() or store.git.branch()
    named_alike = (ticket for ticket in tickets_at_hand(store, tx) if ticket.task == name)
    if begun := joinable(store, tx, caller) or next(named_alike, None):
        if earlier := exposures(tx, begun):
            return earlier[0].withheld
        if begun.ranks:
            return None
    return int(digest([settings.seed, ascii(name), store.git.commit("HEAD")])[:13], 16) / 16**13 < settings.share
