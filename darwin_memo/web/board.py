"""What the dashboard shows of the store as a whole: the overview, the lists, the checks and the brief."""

from collections import defaultdict
from typing import Any, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.agents.brief import Brief, brief_in
from darwin_memo.agents.clients import CLIENTS
from darwin_memo.base.errors import Missing
from darwin_memo.checks.backtest import FateInChange, Stretch, stretches
from darwin_memo.checks.findings import has_git_check
from darwin_memo.impact import CountedEvent, CountedEventKind, Figures, Impact, counted_changes, impact_in
from darwin_memo.ledger.reasons import describe_check
from darwin_memo.ledger.records import Acceptance, Fate, Tick, has_check
from darwin_memo.ledger.room import has_run_out, lessons_to_remove
from darwin_memo.ledger.rulings import fates
from darwin_memo.ledger.state import Status
from darwin_memo.lessons.inspect import Stats, stats_in
from darwin_memo.lessons.prompt import remarks
from darwin_memo.optional.anchor.receipts import LastAnchor, last_anchor_of
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.web import lesson_views, task_views, tick_views
from darwin_memo.web.lesson_views import Need, Proposals, Row

_MAX_FINDINGS = 10
_MAX_WAITING_PER_NEED = 4
_MAX_IN_LINE = 3


class Finding(Struct, frozen=True, kw_only=True):
    fate: Fate
    commit: str
    pull_request: int | None
    where: str


class Check(Struct, frozen=True, kw_only=True):
    """A check's record in the accepted changes that ticks have read.

    It only reminds if it is not `approved`, or if it `reminds` for being overruled. `findings` are the last few,
    oldest first. A check that has only `needs_run` is not `testable` by accepted changes.
    """

    id: str
    text: str
    status: Status
    approved: bool
    reminds: bool
    testable: bool
    applied: int
    caught: int
    overruled: int
    sentence: str
    course: list[Stretch]
    findings: list[Finding]


class Waiting(Struct, frozen=True):
    need: Need
    count: int
    lessons: list[Row]


class Overview(Struct, frozen=True, kw_only=True):
    """`lately` holds the newest of each kind of thing that `impact` counts."""

    impact: Figures
    lately: list[CountedEvent]
    stats: Stats
    waiting: list[Waiting]
    course: list[tick_views.Point]
    last_tick: tick_views.TickView | None
    anchor: LastAnchor | None


class Board(Struct, frozen=True, kw_only=True):
    """All that the lists show. It is worked out once for each state of the store."""

    overview: Overview
    checks: list[Check]
    proposals: Proposals
    impact: Impact
    lessons: list[Row]
    tasks: list[task_views.Task]
    ticks: list[tick_views.TickView]


class InLine(Struct, frozen=True):
    id: str
    text: str
    tokens: int


class BriefView(Brief, frozen=True, kw_only=True):
    """The brief, with the lessons that are next in line for it (`next_in`) and next to go (`next_out`).

    `remarks` are the lines below each lesson's text, by its id. `run_out` counts the lessons that have no energy
    left, and stay only while there is room.
    """

    remarks: dict[str, list[str]]
    next_in: list[InLine]
    run_out: int
    next_out: list[InLine]
    clients: list[str]


def board(store: Store, tx: Transaction, *, drafts: bool, until: str | None = None) -> Board:
    """`drafts` adds this machine's drafts and attempts. They belong only on a board of the present that stays here."""
    steps = tx.all_steps()
    impact = impact_in(tx, until=until)
    rows = lesson_views.rows(store, tx, steps, drafts)
    ticks = tick_views.ticks(tx, steps)
    newest_by_kind = {deed.kind: deed for deed in reversed(impact.deeds)}
    overview = Overview(
        impact=impact.figures,
        lately=[newest_by_kind[kind] for kind in get_args(CountedEventKind) if kind in newest_by_kind],
        stats=stats_in(tx),
        waiting=_waiting(rows),
        course=tick_views.chart_points(tx, steps),
        last_tick=ticks[0] if ticks else None,
        anchor=last_anchor_of(tx),
    )
    return Board(
        overview=overview,
        tasks=task_views.tasks(tx, store if drafts else None),
        checks=_checks(tx),
        proposals=lesson_views.proposals(tx, rows),
        impact=impact,
        lessons=rows,
        ticks=ticks,
    )


def brief_view(store: Store, tx: Transaction, client: str | None = None) -> BriefView:
    brief = brief_in(store, tx, client)
    room = room_in_brief(tx)
    active = [account for _, account in tx.lessons() if account.status == "active"]
    out_of_energy = {account.id for account in active if has_run_out(account)}
    removable = lessons_to_remove(active, out_of_energy, tx.state.totals, room._replace(tokens=0))

    def first_in_line(lessons: list[str]) -> list[InLine]:
        return [InLine(lesson, room.lesson(lesson).text, room.size(lesson)) for lesson in lessons[:_MAX_IN_LINE]]

    return BriefView(
        **asdict(brief),
        remarks={lesson.id: remarks(lesson) for lesson in brief.lessons},
        next_in=first_in_line(brief.waiting),
        run_out=len(removable),
        next_out=first_in_line(removable),
        clients=list(CLIENTS),
    )


def raw_record(tx: Transaction, identifier: str) -> Any:
    if not tx.is_void(identifier) and (record := tx.find(identifier)):
        return msgspec.to_builtins(record)
    raise Missing(f"No record has the id {identifier[:40]!r}.")


def _waiting(rows: list[Row]) -> list[Waiting]:
    """The lessons that need a person, grouped by the reason. Those with the fewest ticks left come first."""
    by_urgency = sorted(rows, key=lambda row: row.ticks_left or 0)
    groups = []
    for need in get_args(Need):
        lessons = [row for row in by_urgency if need in row.attention]
        if lessons:
            groups.append(Waiting(need, len(lessons), lessons[:_MAX_WAITING_PER_NEED]))
    return groups


def _checks(tx: Transaction) -> list[Check]:
    """The active checks, those with the most findings first, and then the removed ones that have a record."""
    fates_by_lesson = _fates_by_lesson(tx)
    checks = []
    for lesson, account in tx.lessons():
        record = account.checks
        is_listed = account.status == "active" or (account.status == "removed" and record.applied)
        if has_check(lesson) and is_listed:
            history = fates_by_lesson[lesson.id]
            check = Check(
                id=lesson.id,
                text=lesson.text,
                status=account.status,
                approved=account.vouched,
                reminds=record.reminds,
                testable=has_git_check(lesson),
                applied=record.applied,
                caught=record.caught,
                overruled=record.overruled,
                sentence=describe_check(account.checks),
                course=stretches([FateInChange(change.day, change.name, fate) for change, fate in history]),
                findings=_last_findings(tx, lesson.id, history),
            )
            checks.append(check)
    return sorted(checks, key=lambda check: (check.status, -check.caught - check.overruled, -check.applied))


def _fates_by_lesson(tx: Transaction) -> defaultdict[str, list[tuple[Acceptance, Fate]]]:
    """What became of each check in each accepted change, by the id of its lesson's newest version."""
    by_lesson = defaultdict(list)
    for tick in tx.every(Tick):
        for change in counted_changes(tx, tick):
            for lesson, fate in fates(change):
                if account := tx.state.follow(lesson, merges=False):
                    by_lesson[account.id].append((change, fate))
    return by_lesson


def _last_findings(tx: Transaction, lesson: str, history: list[tuple[Acceptance, Fate]]) -> list[Finding]:
    findings = []
    for change, fate in history:
        for version, where in (change.caught | change.overruled).items():
            account = tx.state.follow(version, merges=False)
            if account and account.id == lesson:
                findings.append(Finding(fate=fate, commit=change.commit, pull_request=change.pull_request, where=where))
    return findings[-_MAX_FINDINGS:]
