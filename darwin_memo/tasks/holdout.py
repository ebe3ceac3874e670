"""Keeps unpinned lessons from a seeded share of tasks, so that `report` has something to compare with."""

from darwin_memo.ledger.hashing import digest
from darwin_memo.serving.conversation import Conversation
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import Caller, exposures, joinable, tickets_at_hand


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
