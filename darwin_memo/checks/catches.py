"""Findings that were mended before any draft showed them. Git has no trace of those, but the work's ticket has."""

from darwin_memo.checks.replay import Replayed
from darwin_memo.ledger.records import Consultation, Ticket
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction


def early_catches(store: Store, tx: Transaction, replayed: Replayed) -> set[str]:
    """The lessons that had a finding while the change was being made, under the ids that they had then."""
    events = f"{store.root.name}/events"
    added = store.git.names("diff", "--name-only", "--relative", "--diff-filter=A", *replayed.change.span, "--", events)
    lessons: set[str] = set()
    for path in added:
        record = tx.find(codec.id_of(path))
        if isinstance(record, Ticket | Consultation) and record.sights:
            lessons.update(lesson for lesson, sights in record.sights.items() if "finding" in sights)
    return lessons
