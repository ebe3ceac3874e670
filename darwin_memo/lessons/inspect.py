"""Reads the store without changing it: its lessons, the history of one, its totals, and all of it as an export."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger import hashing, reasons
from darwin_memo.ledger.economy import upkeep_step
from darwin_memo.ledger.flags import flags, unapproved_flags
from darwin_memo.ledger.records import NEWEST_FORMAT, Lesson, Settlement
from darwin_memo.ledger.state import Status, Step
from darwin_memo.lessons.review import find_draft, open_drafts, view_draft
from darwin_memo.lessons.views import LessonView, TicketView, Viewer
from darwin_memo.store.config import Config
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now

if TYPE_CHECKING:
    from darwin_memo.optional.history.archive import Note

_SHORT_ID = re.compile(r"\b[0-9a-f]{8}\b")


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
    """A lesson with its history.

    `versions` are the earlier ones, oldest first, and `absorbed` the duplicates merged into any of them.
    `tasks_behind` names the tasks from which replay proposed it. `serving` says how it reaches an agent.
    """

    history: list[HistoryStep]
    versions: list[str]
    absorbed: list[str]
    notes: "list[Note]"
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


class Mention(Struct, frozen=True):
    """A lesson with its text, for a person who would otherwise see a bare id."""

    id: str
    text: str
    status: Status
    pinned: bool = False


def list_lessons(store: Store, *, everything: bool = False) -> list[LessonView]:
    with store.transaction() as tx:
        viewer = Viewer(tx)
        views = []
        for lesson, account in tx.lessons():
            if everything or account.status == "active":
                views.append(viewer.view(lesson, account))
        return views


def waiting_for_review(store: Store) -> list[LessonView]:
    """What waits for a person: held lessons, flagged ones, and this machine's drafts."""
    with store.transaction() as tx:
        viewer = Viewer(tx)
        waiting = []
        for lesson, account in tx.lessons():
            if (
                account.status == "held"
                or flags(account, tx.state, tx.config.economy)
                or unapproved_flags(lesson, account)
            ):
                waiting.append(viewer.view(lesson, account))
        for local_draft in open_drafts(store, tx):
            waiting.append(view_draft(local_draft))
        return waiting


def why_in(store: Store, tx: Transaction, lesson: str) -> Why:
    """A lesson or a draft, with all that has happened to it and to its earlier versions."""
    from darwin_memo.optional.history.archive import all_notes

    if local_draft := find_draft(store, tx, lesson):
        view = view_draft(local_draft)
        notes = [note for note in all_notes(store) if note.id in local_draft.evidence]
        return Why(**asdict(view), history=[], versions=[], absorbed=[], notes=notes, tasks_behind=[])

    lesson_id = tx.lesson_id(lesson)
    versions, steps = _versions_and_steps(tx, lesson_id)
    view = Viewer(tx).lesson(lesson_id)
    absorbed = [step.other for step in steps if step.cause == "absorbed" and step.other]
    notes = [note for note in all_notes(store) if lesson_id in note.lessons]
    return Why(
        **asdict(view),
        history=_history(tx, steps),
        versions=versions,
        absorbed=absorbed,
        notes=notes,
        tasks_behind=_tasks_behind(tx, view),
    )


def stats(store: Store) -> Stats:
    with store.transaction() as tx:
        return stats_in(tx)


def stats_in(tx: Transaction) -> Stats:
    accounts = [account for _, account in tx.lessons()]
    active = [account for account in accounts if account.status == "active"]
    statuses = Counter(account.status for account in accounts)
    energy = sum(min(account.energy, tx.config.economy.cap) for account in active)
    leaves = tx.leaves()
    forgotten = tx.forgotten()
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
        energy=round(energy, 6),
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
        lessons = [viewer.view(lesson, account) for lesson, account in tx.lessons()]
        oldest_first = sorted(tx.state.tickets.values(), key=lambda ticket: (ticket.seq, ticket.id))
        tickets = [viewer.ticket(ticket) for ticket in oldest_first]
        records = [msgspec.json.decode(body) for _, body in tx.bodies()]
        return Export(
            format=min(tx.format(), NEWEST_FORMAT),
            type="darwin-memo export",
            exported=now(),
            name=store.project.name,
            remote=store.git.web_address(),
            config=tx.config,
            stats=stats_in(tx),
            lessons=lessons,
            tickets=tickets,
            records=records,
        )


def mention(tx: Transaction, lesson: str) -> Mention:
    account = tx.state.accounts.get(lesson)
    if account is None:
        text = "(forgotten)" if tx.whole.is_void(lesson) else "(not in this store)"
        return Mention(lesson, text, "removed")
    return Mention(lesson, tx.get(Lesson, lesson).text, account.status, account.pinned)


def mentioned(
    tx: Transaction, lesson: LessonView, ids: Iterable[str | None] = (), sentences: Iterable[str] = ()
) -> dict[str, Mention]:
    """The other lessons that come up when this one is shown, by id.

    These are the one that it would replace, the `ids`, and those that its flags, its reason or the `sentences` name.
    """
    other_ids = [lesson.would_replace, *ids]
    for flag in lesson.flags:
        other_ids.append(flag.other)
    for prefix in _SHORT_ID.findall(" ".join((lesson.reason, *sentences))):
        with suppress(MemoError):  # A commit's id looks the same.
            other_ids.append(tx.lesson_id(prefix))
    return {other_id: mention(tx, other_id) for other_id in other_ids if other_id and other_id != lesson.id}


def mentioned_by(store: Store, lessons: Iterable[LessonView], ids: Iterable[str] = ()) -> dict[str, list[Mention]]:
    """Maps the id of each lesson to what `mentioned` finds for it."""
    with store.transaction() as tx:
        return {lesson.id: list(mentioned(tx, lesson, ids).values()) for lesson in lessons}


def _versions_and_steps(tx: Transaction, lesson_id: str) -> tuple[list[str], list[Step]]:
    """A lesson's earlier versions, and the steps of all its versions with the upkeep that it owes. Oldest first."""
    steps = tx.steps(lesson_id)
    if owed := upkeep_step(tx.state.accounts[lesson_id], tx.account(lesson_id), tx.state):
        steps.append(owed)
    versions: list[str] = []
    older_id = _edited_from(steps)
    while older_id:
        older_steps = tx.steps(older_id)
        versions.insert(0, older_id)
        steps = older_steps + steps
        older_id = _edited_from(older_steps)
    return versions, steps


def _edited_from(steps: list[Step]) -> str | None:
    for step in steps:
        if step.cause == "edited":
            return step.other
    return None


def _history(tx: Transaction, steps: list[Step]) -> list[HistoryStep]:
    history = []
    for step in steps:
        record = tx.find(step.record)
        if record is None:
            continue
        history.append(
            HistoryStep(
                at=step.at,
                tick=step.tick,
                lesson=step.lesson,
                record=step.record,
                cause=step.cause,
                change=round(step.change, 9),
                energy=round(step.energy, 9),
                status=step.status,
                reason=reasons.explain_step(step, record),
            )
        )
    return history


def _tasks_behind(tx: Transaction, lesson: LessonView) -> list[str]:
    records = [tx.find(record_id) for record_id in lesson.derived]
    return [record.task for record in records if isinstance(record, Settlement)]
