"""Erases the free text of an event, and leaves its amounts.

What remains follows from the event alone, so branches that both erase it agree, and `verify` can tell it from forgery.
"""

import shutil
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.ledger.records import (
    Abstention,
    Acceptance,
    Cases,
    Decision,
    Forgetting,
    Leaves,
    Record,
    Settlement,
    Tick,
    Ticket,
    short,
)
from darwin_memo.lessons.leftovers import FORGOTTEN, Leftover
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_SHORTEST_ID = 8


def without_text(record: Record) -> Record:
    """An event without its names of tests and files, its reason or its note.

    A task keeps its name, masked, since tickets are found by it.
    """
    if isinstance(record, Settlement):
        return replace(
            record,
            task=mask(record.task),
            fixed=Cases(record.fixed.count),
            broke=Cases(record.broke.count),
            flaky=Cases(record.flaky.count),
            waived=Cases(record.waived.count),
            reproduced=Cases(record.reproduced.count),
            repaired=record.repaired and Cases(record.repaired.count),
            still_broken=record.still_broken and Cases(record.still_broken.count),
        )
    if isinstance(record, Ticket):
        return replace(record, task=mask(record.task))
    if isinstance(record, Tick):
        # The next tick records again what has become of the files and names that the remaining lessons cite.
        return replace(record, cited=(), accepted=record.accepted and tuple(map(_without_places, record.accepted)))
    if isinstance(record, Abstention):
        return replace(record, reason=FORGOTTEN)
    if isinstance(record, Decision) and record.note:
        return replace(record, note=FORGOTTEN)
    return record


def _without_places(change: Acceptance) -> Acceptance:
    caught, overruled = dict.fromkeys(change.caught, FORGOTTEN), dict.fromkeys(change.overruled, FORGOTTEN)
    return replace(change, caught=caught, overruled=overruled)


def erased_file(body: bytes) -> bytes:
    """An event's file without its text. Fields that only a newer release knows stay as they are."""
    record = codec.decode(body)
    before, after = msgspec.to_builtins(record), msgspec.to_builtins(without_text(record))
    fields = msgspec.json.decode(body)
    for name in fields:
        if before.get(name) != after.get(name):
            fields[name] = after[name]
    return msgspec.json.format(msgspec.json.encode(fields), indent=2) + b"\n"


def sort_names(tx: Transaction, named: Sequence[str]) -> tuple[list[str], list[str]]:
    """The whole ids of the events among these ids, and the other ids as they were given."""
    query = "SELECT id FROM records WHERE id >= ?1 AND id < ?1 || '~'"
    events, others = [], []
    for name in named:
        prefix = name.strip().lower()
        is_id = len(prefix) >= _SHORTEST_ID and prefix.isascii()
        found = tx.db.execute(query, (prefix,)).fetchall() if is_id else []
        record = tx.find(found[0][0]) if len(found) == 1 else None
        if not isinstance(record, Settlement | Ticket | Abstention | Decision | Tick):
            others.append(name)
        elif without_text(record) == record:
            raise MemoError(f"Event {short(record.id)} has no name of a test or file, reason or note to erase.")
        else:
            events.append(record.id)
    return list(dict.fromkeys(events)), others


def erase_events(store: Store, tx: Transaction, events: Sequence[str]) -> Iterator[Leftover]:
    """The receipt makes every clone that pulls it rebuild its cache."""
    anchored = {event for part in tx.every(Leaves) for event in part.leaves}
    tx.append(Forgetting(**tx.stamp(), lessons={}, rules=tuple(events)))
    for event in events:
        (body,) = tx.db.execute("SELECT body FROM records WHERE id = ?", (event,)).fetchone()
        record = codec.decode(body)
        tx.append_files({codec.path_of(record): erased_file(body)})
        if isinstance(record, Settlement | Abstention):
            yield from _delete_attempts(store, record.tickets)
        if event in anchored:
            advice = "An anchor covers it as it was. Run: darwin-memo anchor --accept-changes"
            yield Leftover("file", f"{store.root.name}/{codec.path_of(record)}", False, advice)
    tx.erased = True


def _delete_attempts(store: Store, tickets: Sequence[str]) -> Iterator[Leftover]:
    for ticket in tickets:
        folder = store.root / "local/attempts" / ticket
        if folder.is_dir() and folder.resolve() == folder:
            shutil.rmtree(folder)
            name = str(folder.relative_to(store.project))
            yield Leftover("file", name, True, "The task's reports and logs on this machine were deleted.")
