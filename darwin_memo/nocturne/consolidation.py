"""Finds the duplicates that a tick may merge."""

from collections.abc import Collection

from darwin_memo.ledger.records import Lesson, Merge
from darwin_memo.ledger.wording import plain, twin_key
from darwin_memo.store.transaction import Transaction


def plan_merges(tx: Transaction, empty: Collection[str]) -> list[Merge]:
    """Each duplicate goes into the oldest of its kind, but never into one that is `empty` and about to go."""
    rows = tx.db.execute(
        "SELECT id FROM records JOIN accounts ON key = id WHERE status = 'active' AND twin IN "
        "(SELECT twin FROM records WHERE twin IS NOT NULL GROUP BY twin HAVING count(*) > 1)"
    )
    lessons = [tx.get(Lesson, identifier) for (identifier,) in rows.fetchall() if identifier not in empty]
    keepers: dict[tuple[str, ...], str] = {}
    merges = []
    for lesson in sorted(lessons, key=lambda each: (each.seq, each.at, each.id)):
        account = tx.state.accounts[lesson.id]
        keeper = keepers.setdefault((twin_key(lesson.text, lesson.paths), plain(lesson.when), lesson.kind), lesson.id)
        if keeper != lesson.id and not account.pinned and not account.kept_apart:
            merges.append(Merge(lesson.id, keeper))
    return merges
