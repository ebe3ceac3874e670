"""An adapter's registry beside the store, which is the truth."""

from collections.abc import Iterable

from msgspec import Struct

from darwin_memo.adapter.registry import Entry
from darwin_memo.ledger.records import Lesson
from darwin_memo.store.transaction import Transaction


class Lag(Struct, frozen=True, kw_only=True):
    """`added` and `edited` are active lessons; `removed` were taught and are active no more."""

    added: list[str]
    edited: list[str]
    removed: list[str]


class Paired(Struct, frozen=True):
    """An active lesson, and the entry for it or for an earlier version."""

    lesson: Lesson
    entry: Entry | None

    @property
    def unchanged(self) -> Entry | None:
        return self.entry if self.entry and self.entry.accepts(self.lesson.text) else None

    @property
    def was_recalled(self) -> bool:
        return bool(self.unchanged and self.unchanged.recalled)


def pair(tx: Transaction, entries: Iterable[Entry]) -> list[Paired]:
    taught = {now.id: entry for entry in entries if (now := tx.state.follow(entry.lesson, merges=False))}
    return [Paired(lesson, taught.get(lesson.id)) for lesson, account in tx.lessons() if account.status == "active"]


def lag_of(pairs: list[Paired], entries: Iterable[Entry]) -> Lag:
    in_use = {each.entry.key for each in pairs if each.entry}
    return Lag(
        added=[each.lesson.id for each in pairs if not each.entry],
        edited=[each.lesson.id for each in pairs if each.entry and not each.unchanged],
        removed=[entry.lesson for entry in entries if entry.key not in in_use],
    )
