"""Everything that the lists show, worked out once for each state of the store."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.agents.brief import Brief, brief_in
from darwin_memo.agents.clients import CLIENTS
from darwin_memo.base.errors import Missing
from darwin_memo.checks.backtest import Judged, Stretch, stretches
from darwin_memo.impact import Deed, DeedKind, Figures, Impact, impact_in
from darwin_memo.ledger.checks import fates
from darwin_memo.ledger.reasons import check_sentence
from darwin_memo.ledger.records import Acceptance, Fate, Tick, has_check
from darwin_memo.ledger.room import going, has_run_out
from darwin_memo.ledger.state import Status
from darwin_memo.lessons.inspect import Stats, stats_in
from darwin_memo.lessons.prompt import remarks
from darwin_memo.optional.anchor.receipts import Standing, standing
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.web import lesson_views, task_views, tick_views
from darwin_memo.web.lesson_views import Need, Proposals, Row, proposals

# JOINED checks:
# Each check's record in the accepted changes that ticks have read.

_FINDINGS_LISTED = 10


class Finding(Struct, frozen=True, kw_only=True):
    fate: Fate
    commit: str
    pull_request: int | None
    where: str


class Check(Struct, frozen=True, kw_only=True):
    """It only reminds if it is not `approved`, or if it `reminds` for being overruled.

    `findings` are the last few, oldest first. One that has only `needs_run` is not `testable` by accepted changes.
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


def checks(tx: Transaction) -> list[Check]:
    """The active ones, those with the most findings first, and then the removed ones that have a record."""
    judged, listed = _judged(tx), []
    for lesson, account in tx.lessons():
        record = account.checks
        if has_check(lesson) and (account.status == "active" or (account.status == "removed" and record.applied)):
            check = Check(
                id=lesson.id,
                text=lesson.text,
                status=account.status,
                approved=account.vouched,
                reminds=record.reminds,
                testable=bool(lesson.forbid or lesson.needs),
                applied=record.applied,
                caught=record.caught,
                overruled=record.overruled,
                sentence=check_sentence(account),
                course=stretches([Judged(change.day, change.name, fate) for change, fate in judged[lesson.id]]),
                findings=_findings(tx, lesson.id, judged[lesson.id]),
            )
            listed.append(check)
    return sorted(listed, key=lambda check: (check.status, -check.caught - check.overruled, -check.applied))


def _judged(tx: Transaction) -> defaultdict[str, list[tuple[Acceptance, Fate]]]:
    """By the id of each lesson's newest version. A change that two branches' ticks read counts once."""
    judged = defaultdict(list)
    for tick in tx.every(Tick):
        for change in tick.accepted or ():
            if tx.state.judged.get(change.key) != tick.id:
                continue
            for lesson, fate in fates(change):
                if account := tx.state.follow(lesson, merges=False):
                    judged[account.id].append((change, fate))
    return judged


def _findings(tx: Transaction, lesson: str, judged: list[tuple[Acceptance, Fate]]) -> list[Finding]:
    findings = []
    for change, fate in judged:
        for version, where in (change.caught | change.overruled).items():
            account = tx.state.follow(version, merges=False)
            if account and account.id == lesson:
                findings.append(Finding(fate=fate, commit=change.commit, pull_request=change.pull_request, where=where))
    return findings[-_FINDINGS_LISTED:]


# JOINED board:
# Everything that the lists show, worked out once for each state of the store.

_SHOWN = 4
Item = TypeVar("Item", bound=task_views.Task | tick_views.TickView)


class Waiting(Struct, frozen=True):
    need: Need
    count: int
    lessons: list[Row]


class Overview(Struct, frozen=True, kw_only=True):
    """`lately` holds the newest of each kind of thing that `impact` counts."""

    impact: Figures
    lately: list[Deed]
    stats: Stats
    waiting: list[Waiting]
    course: list[tick_views.Point]
    last_tick: tick_views.TickView | None
    anchor: Standing | None


class Board(Struct, frozen=True, kw_only=True):
    overview: Overview
    checks: list[Check]
    proposals: Proposals
    impact: Impact
    lessons: list[Row]
    tasks: list[task_views.Task]
    ticks: list[tick_views.TickView]


def board(store: Store, tx: Transaction, *, drafts: bool, until: str | None = None) -> Board:
    """`drafts` are this machine's, like its attempts, and belong only on a board of the present that stays here."""
    steps, impact = tx.all_steps(), impact_in(tx, until=until)
    rows, past = lesson_views.rows(store, tx, steps, drafts), tick_views.ticks(tx, steps)
    needy = sorted((row for row in rows if row.attention), key=lambda row: row.ticks_left or 0)
    groups = {need: [row for row in needy if need in row.attention] for need in get_args(Need)}
    newest = {deed.kind: deed for deed in reversed(impact.deeds)}
    overview = Overview(
        impact=impact.figures,
        lately=[newest[kind] for kind in get_args(DeedKind) if kind in newest],
        stats=stats_in(tx),
        waiting=[Waiting(need, len(group), group[:_SHOWN]) for need, group in groups.items() if group],
        course=tick_views.course(tx, steps),
        last_tick=next(iter(past), None),
        anchor=standing(tx),
    )
    listed = task_views.tasks(tx, store if drafts else None)
    return Board(
        overview=overview,
        checks=checks(tx),
        proposals=proposals(tx, rows),
        impact=impact,
        lessons=rows,
        tasks=listed,
        ticks=past,
    )


def record(tx: Transaction, identifier: str) -> Any:
    found = None if tx.is_void(identifier) else tx.find(identifier)
    if found is None:
        raise Missing(f"No record has the id {identifier[:40]!r}.")
    return msgspec.to_builtins(found)


def one(items: Sequence[Item], prefix: str, noun: str) -> Item:
    found = [item for item in items if item.id.startswith(prefix)]
    if len(found) != 1:
        raise Missing(f"{'Several' if found else 'No'} {noun}s have the id {prefix[:40]!r}.")
    return found[0]


# JOINED brief:
# The brief, with who is next in line for it and who is next to go.

_LISTED = 3


class InLine(Struct, frozen=True):
    id: str
    text: str
    tokens: int


class BriefView(Brief, frozen=True, kw_only=True):
    """`remarks` are the lines below each lesson's text, by its id. `next_in` are the first that had no room.

    So many have `run_out`, and stay only while there is room. `next_out` are the first of them to go.
    """

    remarks: dict[str, list[str]]
    next_in: list[InLine]
    run_out: int
    next_out: list[InLine]
    clients: list[str]


def brief_view(store: Store, tx: Transaction, client: str | None = None) -> BriefView:
    brief, room = brief_in(store, tx, client), room_in_brief(tx)
    active = [account for _, account in tx.lessons() if account.status == "active"]
    empty = {account.id for account in active if has_run_out(account)}
    spare = going(active, empty, tx.state.totals, room._replace(tokens=0))

    def in_line(lessons: list[str]) -> list[InLine]:
        return [InLine(lesson, room.lesson(lesson).text, room.size(lesson)) for lesson in lessons[:_LISTED]]

    return BriefView(
        **asdict(brief),
        remarks={lesson.id: remarks(lesson) for lesson in brief.lessons},
        next_in=in_line(brief.waiting),
        run_out=len(spare),
        next_out=in_line(spare),
        clients=list(CLIENTS),
    )
