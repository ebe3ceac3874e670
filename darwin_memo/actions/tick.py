"""Tick: expire tickets, charge upkeep, merge duplicates and remove what has run out."""

from collections.abc import Collection

from msgspec import Struct

from darwin_memo.actions.forget import erase_revenants
from darwin_memo.actions.views import Viewer
from darwin_memo.errors import MemoError
from darwin_memo.ledger.records import Merge, Tick, short
from darwin_memo.ledger.ticks import plan_upkeep
from darwin_memo.nocturne.calendar import Day, due_days
from darwin_memo.nocturne.consolidation import plan_merges
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.text import one_line

TICKS_LIMIT = 10_000


class Ticked(Struct, kw_only=True):
    """`ticks` is how many ran and `tick` the number of the last. `plan` says the same in sentences."""

    ticks: int
    tick: int
    dry_run: bool
    removed: list[str] = []
    merged: list[Merge] = []
    proposed: list[str] = []
    conflicts: list[tuple[str, str]] = []
    expired: list[str] = []
    plan: list[str] = []


def tick(store: Store, *, count: int | None = None, dry_run: bool = False, if_due: bool = False) -> Ticked:
    """Run `count` ticks or, with `if_due`, those that are due, up to `count`. They land together or not at all."""
    if count is not None and not 1 <= count <= TICKS_LIMIT:
        raise MemoError(f"The count must be from 1 to {TICKS_LIMIT:,}, not {count}.")
    with store.transaction() as tx:
        days = due_days(store, tx)[:count] if if_due else [Day(now()[:10], frozenset())] * (count or 1)
        if dry_run:
            tx.abandon()
        return run_ticks(store, tx, days)


def run_ticks(store: Store, tx: Transaction, days: Collection[Day]) -> Ticked:
    result = Ticked(ticks=len(days), tick=tx.state.totals.tick + len(days), dry_run=tx.abandoned)
    if not days:
        return result
    for lesson in erase_revenants(tx):
        result.plan.append(f"Erase {short(lesson)} again: it was forgotten, and a merge brought its text back.")
    damaged = bool(tx.faults())
    if damaged:
        result.plan.append("Remove and merge nothing until the damaged records are mended.")
    pinned = _pinned(tx)
    for number, day in enumerate(days, start=1):
        store.progress(f"Tick {number} of {len(days)}")
        _one_tick(tx, day, damaged, result)
    if lost := pinned - _pinned(tx):
        raise MemoError(f"The tick would have lost the pinned lesson {short(min(lost))}, so nothing was written.")
    return result


def _one_tick(tx: Transaction, day: Day, damaged: bool, result: Ticked) -> None:
    economy = tx.config.economy
    upkeep = plan_upkeep(tx.state, tx.pending(), economy, day.not_arrived)
    record = Tick(
        **tx.stamp(),
        number=tx.state.totals.tick + 1,
        day=day.date,
        cap=economy.cap,
        upkeep=economy.upkeep(),
        enrolled=upkeep.enrolled,
        expired=upkeep.expired,
        merged=() if damaged else tuple(plan_merges(tx, upkeep.empty)),
        removed=() if damaged else upkeep.removed,
    )
    tx.append(record)
    result.expired += record.expired
    result.merged += record.merged
    result.removed += record.removed
    viewer = Viewer(tx)
    for ticket in record.expired:
        result.plan.append(f"Expire ticket {short(ticket)}: pending for {economy.ticket_expiry} ticks.")
    for merge in record.merged:
        result.plan.append(f"Merge {short(merge.lesson)} into {short(merge.into)}: the two say the same.")
    for lesson in map(viewer.lesson, record.removed):
        result.plan.append(
            f"Remove {short(lesson.id)} ({one_line(lesson.text, 50)}): {lesson.reason.partition(': ')[2]}"
        )


def _pinned(tx: Transaction) -> set[str]:
    return {account.id for account in tx.state.accounts.values() if account.pinned and account.status == "active"}
