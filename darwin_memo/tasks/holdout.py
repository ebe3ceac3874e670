"""Keeps unpinned lessons from a seeded share of tickets, so that `report` has something to compare with."""

from collections.abc import Sequence
from typing import TypeVar

from darwin_memo.base.text import tokens
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Exposure
from darwin_memo.lessons.prompt import entry
from darwin_memo.lessons.views import LessonView
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.publish import Work
from darwin_memo.tasks.served import conversations
from darwin_memo.tasks.tickets import Caller, exposures, joinable, landed

L = TypeVar("L", bound=LessonView)


def expose(store: Store, tx: Transaction, caller: Caller, found: Sequence[L]) -> tuple[list[L], Exposure | None]:
    """The lessons to serve, and what to record of that."""
    withheld = _arm(store, tx, caller) if found and tx.config.holdout.share else None
    if withheld is None:
        return list(found), None
    served = [lesson for lesson in found if lesson.pinned or not withheld]
    eligible = tuple(lesson.id for lesson in found if not lesson.pinned)
    return served, Exposure(withheld=withheld, eligible=eligible, tokens=sum(tokens(entry(each)) for each in served))


def _arm(store: Store, tx: Transaction, caller: Caller) -> bool | None:
    """Work that has begun stays in its arm, or outside the holdout if it began before."""
    name = caller.label() or store.git.branch()
    alike = [ticket for ticket in tx.pending() if ticket.task == name]
    gone = landed(store, alike)
    if begun := joinable(store, tx, caller) or next((each for each in alike if each.id not in gone), None):
        earlier = exposures(tx, begun)
        if earlier or begun.ranks:
            return earlier[0].withheld if earlier else None
    for work in (Work(store, tx, *each) for each in conversations(store)):
        for delivery in work.conversation.unpublished:
            if delivery.holdout and work.owns(delivery):
                return delivery.holdout.withheld
    settings = tx.config.holdout
    return int(digest([settings.seed, ascii(name), store.git.commit("HEAD")])[:13], 16) / 16**13 < settings.share
