"""Everything that the lists show, worked out once for each state of the store."""

from typing import Any, get_args

import msgspec
from msgspec import Struct

from darwin_memo.anchor.latest import Standing, standing
from darwin_memo.base.errors import Missing
from darwin_memo.lessons.inspect import Stats, stats_in
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.web.views import lessons, tasks, ticks
from darwin_memo.web.views.lessons import Need, Row

_SHOWN = 4


class Waiting(Struct, frozen=True):
    need: Need
    count: int
    lessons: list[Row]


class Overview(Struct, frozen=True, kw_only=True):
    stats: Stats
    waiting: list[Waiting]
    course: list[ticks.Point]
    last_tick: ticks.TickView | None
    anchor: Standing | None


class Board(Struct, frozen=True, kw_only=True):
    overview: Overview
    lessons: list[Row]
    tasks: list[tasks.Task]
    ticks: list[ticks.TickView]


def board(store: Store, tx: Transaction, *, drafts: bool) -> Board:
    """`drafts` are this machine's, and belong only on a board of the present that stays here."""
    steps = tx.all_steps()
    rows, past = lessons.rows(store, tx, steps, drafts), ticks.ticks(tx, steps)
    needy = sorted((row for row in rows if row.needs), key=lambda row: row.ticks_left or 0)
    groups = {need: [row for row in needy if need in row.needs] for need in get_args(Need)}
    overview = Overview(
        stats=stats_in(tx),
        waiting=[Waiting(need, len(group), group[:_SHOWN]) for need, group in groups.items() if group],
        course=ticks.course(tx, steps),
        last_tick=next(iter(past), None),
        anchor=standing(tx),
    )
    return Board(overview=overview, lessons=rows, tasks=tasks.tasks(tx), ticks=past)


def record(tx: Transaction, identifier: str) -> Any:
    found = None if tx.is_void(identifier) else tx.find(identifier)
    if found is None:
        raise Missing(f"No record has the id {identifier[:40]!r}.")
    return msgspec.to_builtins(found)
