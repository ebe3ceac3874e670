"""Everything that the lists show, worked out once for each state of the store."""

from collections.abc import Sequence
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct

from darwin_memo.anchor.latest import Standing, standing
from darwin_memo.base.errors import Missing
from darwin_memo.lessons.inspect import Stats, stats_in
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.trials.impact import Deed, DeedKind, Figures, Impact, impact_in
from darwin_memo.web.views import lessons, tasks, ticks
from darwin_memo.web.views.checks import Check, checks
from darwin_memo.web.views.lessons import Need, Row
from darwin_memo.web.views.proposals import Proposals, proposals

_SHOWN = 4
Item = TypeVar("Item", bound=tasks.Task | ticks.TickView)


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
    course: list[ticks.Point]
    last_tick: ticks.TickView | None
    anchor: Standing | None


class Board(Struct, frozen=True, kw_only=True):
    overview: Overview
    checks: list[Check]
    proposals: Proposals
    impact: Impact
    lessons: list[Row]
    tasks: list[tasks.Task]
    ticks: list[ticks.TickView]


def board(store: Store, tx: Transaction, *, drafts: bool, until: str | None = None) -> Board:
    """`drafts` are this machine's, like its attempts, and belong only on a board of the present that stays here."""
    steps, impact = tx.all_steps(), impact_in(tx, until=until)
    rows, past = lessons.rows(store, tx, steps, drafts), ticks.ticks(tx, steps)
    needy = sorted((row for row in rows if row.attention), key=lambda row: row.ticks_left or 0)
    groups = {need: [row for row in needy if need in row.attention] for need in get_args(Need)}
    newest = {deed.kind: deed for deed in reversed(impact.deeds)}
    overview = Overview(
        impact=impact.figures,
        lately=[newest[kind] for kind in get_args(DeedKind) if kind in newest],
        stats=stats_in(tx),
        waiting=[Waiting(need, len(group), group[:_SHOWN]) for need, group in groups.items() if group],
        course=ticks.course(tx, steps),
        last_tick=next(iter(past), None),
        anchor=standing(tx),
    )
    listed = tasks.tasks(tx, store if drafts else None)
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
