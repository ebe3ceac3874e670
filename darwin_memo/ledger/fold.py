"""State is a fold over the records in their logical order. It adds, clamps and sets status; it reads no settings."""

from collections.abc import Iterable
from typing import assert_never

from darwin_memo.ledger import accounts, apply_tick, tickets
from darwin_memo.ledger import records as r
from darwin_memo.ledger.precedence import void
from darwin_memo.ledger.state import State


def fold(records: Iterable[r.Record]) -> State:
    ordered = sorted({record.id: record for record in records}.values(), key=r.order)
    passed_over = void(ordered)
    state = State()
    for record in ordered:
        if record.id not in passed_over:
            apply(state, record)
    return state


def apply(state: State, record: r.Record) -> None:
    """Apply the record that comes next in order."""
    match record:
        case r.Lesson():
            accounts.open_account(state, record)
        case r.Ticket() | r.Consultation():
            tickets.serve(state, record)
            accounts.see(state, record)
        case r.Feedback():
            tickets.amend(state, record)
            accounts.dispute(state, record)
        case r.Rebinding() | r.Abandonment():
            tickets.amend(state, record)
        case r.Abstention():
            tickets.conclude(state, record)
        case r.Settlement():
            tickets.conclude(state, record)
            accounts.settle(state, record)
        case r.Tick():
            apply_tick.apply_tick(state, record)
            tickets.expire(state, record)
        case r.Decision():
            accounts.decide(state, record)
        case r.Retraction():
            accounts.note_retraction(state, record)
        case r.Replacement():
            accounts.retire(state, record)
        case r.Forgetting():
            pass  # It has its effect through `void`.
        case r.Learning() | r.Leaves() | r.Anchor() | r.Newer():
            pass
        case _:
            assert_never(record)
