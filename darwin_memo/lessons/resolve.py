"""A person's choice between two lessons that look alike or contradict each other."""

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.user_text import clean
from darwin_memo.ledger.merges import rest_to_outlast
from darwin_memo.ledger.records import Decision, short
from darwin_memo.ledger.state import Account
from darwin_memo.lessons.curate import Decided, decision, eligible
from darwin_memo.lessons.views import Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now


def resolve(store: Store, one: str, other: str, keep: str, note: str | None = None) -> Decided:
    """`keep` is one of the two, or "both". What is kept is confirmed, and what is not is removed.

    It settles this pair and nothing else: other flags stand, and so do a check's approval and record.
    """
    note, at = clean(note, "note"), now()
    with store.transaction() as tx:
        pair = first, second = eligible(tx, "resolve", one), eligible(tx, "resolve", other)
        if first.id == second.id:
            raise MemoError(f"Both ids name {short(first.id)}. Name two lessons.")
        if keep == "both":
            records = [replace(_keeping(tx, a, note), apart=b.id) for a, b in (pair, (second, first))]
        elif (kept := tx.lesson_id(keep)) in (first.id, second.id):
            records = _one_for_both(tx, *(pair if kept == first.id else (second, first)), note)
        else:
            raise MemoError(f"Keep {short(first.id)}, {short(second.id)} or both: {short(kept)} is neither.")
        tx.append(*(replace(record, at=at) for record in records))
        lessons = [Viewer(tx).lesson(each.id) for each in pair]
        return Decided(lessons=lessons, decisions=[each.id for each in records])


def _keeping(tx: Transaction, kept: Account, note: str | None) -> Decision:
    return replace(decision(tx, "confirm", kept, note), pair_only=True)


def _one_for_both(tx: Transaction, kept: Account, going: Account, note: str | None) -> list[Decision]:
    if going.pinned:
        raise MemoError(f"Lesson {short(going.id)} is pinned. Keep it, or run `darwin-memo unpin {short(going.id)}`.")
    confirmed = _keeping(tx, kept, note)
    rest = rest_to_outlast(replace(kept, energy=kept.energy or confirmed.energy), going, tx.config.economy)
    removed = decision(tx, "remove", going, ". ".join(filter(None, (f"in favour of {short(kept.id)}", note))))
    return [replace(confirmed, rest=max(confirmed.rest, rest)), removed]
