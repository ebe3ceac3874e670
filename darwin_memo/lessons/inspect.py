"""Look at the store without changing it."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger import hashing, reasons
from darwin_memo.ledger.economy import upkeep_step
from darwin_memo.ledger.flags import flags, unapproved
from darwin_memo.ledger.records import NEWEST_FORMAT, Lesson, Settlement
from darwin_memo.ledger.state import Status
from darwin_memo.lessons.review import draft_named, open_drafts, view_draft
from darwin_memo.lessons.views import LessonView, TicketView, Viewer
from darwin_memo.optional.history.archive import Note, all_notes
from darwin_memo.store.config import Config
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now

# JOINED inspect:
# Look at the store without changing it.


class HistoryStep(Struct, frozen=True, kw_only=True):
    """`lesson` is the version that the step happened to, and `record` the id of what caused it."""

    at: str
    tick: int
    lesson: str
    record: str
    cause: str
    change: float
    energy: float
    status: Status
    reason: str


class Why(LessonView, frozen=True, kw_only=True):
    """`versions` are the earlier ones, oldest first, and `absorbed` the duplicates merged into any of them.

    `tasks_behind` names the tasks from which replay proposed it. `serving` says how it reaches an agent.
    """

    history: list[HistoryStep]
    versions: list[str]
    absorbed: list[str]
    notes: list[Note]
    tasks_behind: list[str]
    serving: str = ""


class Stats(Struct, frozen=True, kw_only=True):
    """`lessons` counts every status, `pending` tickets, `tasks` settled ones, and `regressions` those that broke."""

    lessons: int
    active: int
    held: int
    removed: int
    merged: int
    superseded: int
    forgotten: int
    pinned: int
    energy: float
    tickets: int
    pending: int
    tasks: int
    regressions: int
    ticks: int
    records: int
    faults: dict[str, str]
    hash: str


class Export(Struct, frozen=True, kw_only=True):
    """`records` are the whole store. The rest is what they fold into, for readers that do not fold."""

    format: int
    type: str
    exported: str
    config: Config
    stats: Stats
    lessons: list[LessonView]
    tickets: list[TicketView]
    records: list[Any]
    name: str = ""
    remote: str | None = None


def list_lessons(store: Store, *, everything: bool = False) -> list[LessonView]:
    with store.transaction() as tx:
        viewer = Viewer(tx)
        return [viewer.view(*each) for each in tx.lessons() if everything or each[1].status == "active"]


def review(store: Store) -> list[LessonView]:
    """What waits for a person: held lessons, flagged ones, and this machine's drafts."""
    with store.transaction() as tx:
        viewer, economy = Viewer(tx), tx.config.economy
        waiting = (
            (lesson, account)
            for lesson, account in tx.lessons()
            if account.status == "held" or flags(account, tx.state, economy) or unapproved(lesson, account)
        )
        return [*(viewer.view(*each) for each in waiting), *map(view_draft, open_drafts(store, tx))]


def why_in(store: Store, tx: Transaction, lesson: str) -> Why:
    if local := draft_named(store, tx, lesson):
        notes = [note for note in all_notes(store) if note.id in local.evidence]
        return Why(**asdict(view_draft(local)), history=[], versions=[], absorbed=[], notes=notes, tasks_behind=[])
    identifier = tx.lesson_id(lesson)
    steps = tx.steps(identifier)
    if owed := upkeep_step(tx.state.accounts[identifier], tx.account(identifier), tx.state):
        steps.append(owed)
    versions: list[str] = []
    newer = steps
    while older := next((step.other for step in newer if step.cause == "edited"), None):
        versions.insert(0, older)
        newer = tx.steps(older)
        steps = newer + steps
    history = [
        HistoryStep(
            at=step.at,
            tick=step.tick,
            lesson=step.lesson,
            record=step.record,
            cause=step.cause,
            change=round(step.change, 9),
            energy=round(step.energy, 9),
            status=step.status,
            reason=reasons.explain(step, record),
        )
        for step in steps
        if (record := tx.find(step.record))
    ]
    absorbed = [step.other for step in steps if step.cause == "absorbed" and step.other]
    view = asdict(Viewer(tx).lesson(identifier))
    behind = [task.task for task in map(tx.find, view["derived"]) if isinstance(task, Settlement)]
    notes = [note for note in all_notes(store) if identifier in note.lessons]
    return Why(**view, history=history, versions=versions, absorbed=absorbed, notes=notes, tasks_behind=behind)


def stats(store: Store) -> Stats:
    with store.transaction() as tx:
        return stats_in(tx)


def stats_in(tx: Transaction) -> Stats:
    accounts = [account for _, account in tx.lessons()]
    active = [account for account in accounts if account.status == "active"]
    statuses = Counter(account.status for account in accounts)
    leaves, forgotten = tx.leaves(), tx.forgotten()
    totals = tx.state.totals
    return Stats(
        lessons=len(accounts),
        active=len(active),
        held=statuses["held"],
        removed=statuses["removed"],
        merged=statuses["merged"],
        superseded=statuses["superseded"],
        forgotten=len(forgotten),
        pinned=sum(account.pinned for account in active),
        energy=round(sum(min(account.energy, tx.config.economy.cap) for account in active), 6),
        tickets=len(tx.state.tickets),
        pending=len(tx.pending()),
        tasks=totals.tasks,
        regressions=totals.broke,
        ticks=totals.tick,
        records=len(leaves) - len(forgotten),
        faults=tx.faults(),
        hash=hashing.root(leaves),
    )


def export(store: Store) -> Export:
    with store.transaction() as tx:
        viewer = Viewer(tx)
        return Export(
            format=min(tx.format(), NEWEST_FORMAT),
            type="darwin-memo export",
            exported=now(),
            name=store.project.name,
            remote=store.git.web_address(),
            config=tx.config,
            stats=stats_in(tx),
            lessons=[viewer.view(*each) for each in tx.lessons()],
            tickets=[
                viewer.ticket(ticket) for ticket in sorted(tx.state.tickets.values(), key=lambda t: (t.seq, t.id))
            ],
            records=[msgspec.json.decode(body) for _, body in tx.bodies()],
        )


# JOINED mentions:
# Other lessons by their words, for a person who would otherwise see a bare id.

_SHORT_ID = re.compile(r"\b[0-9a-f]{8}\b")


class Mention(Struct, frozen=True):
    id: str
    text: str
    status: Status
    pinned: bool = False


def mention(tx: Transaction, lesson: str) -> Mention:
    account = tx.state.accounts.get(lesson)
    if account is None:
        return Mention(lesson, "(forgotten)" if tx.whole.is_void(lesson) else "(not in this store)", "removed")
    return Mention(lesson, tx.get(Lesson, lesson).text, account.status, account.pinned)


def mentioned(
    tx: Transaction, lesson: LessonView, ids: Iterable[str | None] = (), sentences: Iterable[str] = ()
) -> dict[str, Mention]:
    """Those that its reason and flags name and the one that it would replace, beside these."""
    named = [lesson.would_replace, *ids, *(flag.other for flag in lesson.flags)]
    for prefix in _SHORT_ID.findall(" ".join((lesson.reason, *sentences))):
        with suppress(MemoError):  # A commit's id looks the same.
            named.append(tx.lesson_id(prefix))
    return {each: mention(tx, each) for each in named if each and each != lesson.id}


def mentioned_by(store: Store, lessons: Iterable[LessonView], ids: Iterable[str] = ()) -> dict[str, list[Mention]]:
    with store.transaction() as tx:
        return {each.id: list(mentioned(tx, each, ids).values()) for each in lessons}
