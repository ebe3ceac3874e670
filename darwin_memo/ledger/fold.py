"""Folds the records, in their logical order, into the state. It adds, clamps and sets status; it reads no settings.

What a record does to tickets is here, and what it does to lessons is in `accounts`.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import assert_never

from msgspec.structs import replace

from darwin_memo.ledger import accounts, records
from darwin_memo.ledger.records import Consultation, Feedback, Record, Settlement, Ticket, order
from darwin_memo.ledger.state import State, TicketState


def fold(history: Iterable[Record]) -> State:
    by_id = {record.id: record for record in history}
    ordered = sorted(by_id.values(), key=order)
    passed_over = void_ids(ordered)
    state = State()
    for record in ordered:
        if record.id not in passed_over:
            apply(state, record)
    return state


def apply(state: State, record: Record) -> None:
    """Apply the record that comes next in order."""
    match record:
        case records.Lesson():
            accounts.open_account(state, record)
        case Ticket() | Consultation():
            _add_query(state, record)
            accounts.note_served(state, record)
        case Feedback():
            _amend_ticket(state, record)
            accounts.note_disputes(state, record)
        case records.Rebinding() | records.Abandonment():
            _amend_ticket(state, record)
        case records.Abstention():
            _conclude_tickets(state, record)
        case Settlement():
            _conclude_tickets(state, record)
            accounts.apply_settlement(state, record)
        case records.Tick():
            accounts.apply_tick(state, record)
            _expire_tickets(state, record)
        case records.Decision():
            accounts.apply_decision(state, record)
        case records.Retraction():
            accounts.note_retraction(state, record)
        case records.Replacement():
            accounts.retire(state, record)
        case records.Forgetting():
            pass  # It has its effect through `void`.
        case records.Learning() | records.Leaves() | records.Anchor() | records.Newer():
            pass
        case _:
            assert_never(record)


def affects_void_ids(record: Record) -> bool:
    """Whether `void` needs to see this record."""
    if isinstance(record, records.Lesson):
        return record.replaces is not None
    return isinstance(record, Settlement | records.Forgetting | records.Decision | records.Retraction)


def void_ids(history: Iterable[Record]) -> set[str]:
    """The ids of the records that the fold passes over, wherever they stand in the order.

    They are forgotten lessons with their later versions, decisions that were taken back, and settlements whose
    ticket another has taken.
    """
    settlements: list[Settlement] = []
    erased: list[str] = []
    decisions: set[str] = set()
    retracted: set[str] = set()
    next_versions: defaultdict[str, list[str]] = defaultdict(list)
    for record in history:
        if isinstance(record, Settlement):
            settlements.append(record)
        elif isinstance(record, records.Forgetting):
            erased.extend(record.lessons)
        elif isinstance(record, records.Decision):
            decisions.add(record.id)
        elif isinstance(record, records.Retraction):
            retracted.add(record.decision)
        elif isinstance(record, records.Lesson) and record.replaces:
            next_versions[record.replaces].append(record.id)

    passed_over = decisions & retracted
    while erased:
        lesson = erased.pop()
        passed_over.add(lesson)
        erased.extend(next_versions.pop(lesson, ()))

    # A ticket goes to a settlement by CI before any other, and then to the earliest.
    settlements.sort(key=lambda settlement: (settlement.by != "ci", order(settlement)))
    taken_tickets: set[str] = set()
    for settlement in settlements:
        if taken_tickets.isdisjoint(settlement.tickets):
            taken_tickets.update(settlement.tickets)
        else:
            passed_over.add(settlement.id)
    return passed_over


def leading_lessons(record: Ticket | Consultation) -> tuple[str, ...]:
    """The lessons that led an answer. One that only stood in the brief led none, even if it is listed first."""
    led_later = record.firsts or ()
    if not record.served or record.served[0] in (record.briefed or ()):
        return led_later
    return (record.served[0], *led_later)


def with_feedback(ticket: TicketState, record: Feedback) -> TicketState:
    """The ticket with what the feedback says of its lessons. The last word on a lesson counts."""
    named = set(_union(record.applied, record.ignored, record.unrelated))

    def updated(old: tuple[str, ...] | None, new: tuple[str, ...] | None) -> tuple[str, ...]:
        moved_elsewhere = named.difference(new or ())
        return tuple(lesson for lesson in _union(old, new) if lesson not in moved_elsewhere)

    if record.applied is None and ticket.applied is None:
        applied = None
    elif record.applied is not None and record.only:
        applied = updated(None, record.applied)
    else:
        applied = updated(ticket.applied, record.applied)
    ignored = updated(ticket.ignored, record.ignored)
    unrelated = updated(ticket.unrelated, record.unrelated)
    return replace(ticket, applied=applied, ignored=ignored, unrelated=unrelated)


def _union(*groups: tuple[str, ...] | None) -> tuple[str, ...]:
    """The lessons of all groups, in order, without repeats."""
    lessons: tuple[str, ...] = ()
    for group in groups:
        lessons += group or ()
    return tuple(dict.fromkeys(lessons))


def _add_query(state: State, record: Ticket | Consultation) -> None:
    """Add what a query served to the ticket that it opens or joins."""
    ticket = _new_ticket(record) if isinstance(record, Ticket) else state.tickets.get(record.ticket)
    if ticket is None:
        return
    ranks = dict(ticket.ranks)
    for position, lesson in enumerate(record.served, start=1):
        rank = max(position, 2)  # Only leaders rank first.
        ranks[lesson] = min(rank, ranks.get(lesson, rank))
    for lesson in leading_lessons(record):
        if lesson in ranks:
            ranks[lesson] = 1
    withheld = ticket.withheld
    if record.holdout and record.holdout.withheld:
        withheld = _union(withheld, record.holdout.eligible)
    sights = dict(ticket.sights)
    for lesson, new_sights in (record.sights or {}).items():
        sights[lesson] = tuple(sorted({*sights.get(lesson, ()), *new_sights}))
    briefed = _union(ticket.briefed, record.briefed)
    state.tickets[ticket.id] = replace(
        ticket, ranks=ranks, withheld=withheld, sights=sights, briefed=briefed, records=(*ticket.records, record.id)
    )


def _new_ticket(record: Ticket) -> TicketState:
    return TicketState(
        id=record.id,
        status="pending",
        repository=record.repository,
        task=record.task,
        caller=record.caller,
        binding=record.binding,
        opened=record.at,
        seq=record.seq,
        ranks={},
        records=(),
    )


def _amend_ticket(state: State, record: Feedback | records.Rebinding | records.Abandonment) -> None:
    ticket = state.tickets.get(record.ticket or "")
    if ticket is None or ticket.status == "settled":
        return
    if isinstance(record, records.Rebinding):
        ticket = replace(ticket, binding=record.binding)
    elif isinstance(record, records.Abandonment):
        ticket = replace(ticket, status="abandoned")
    else:
        ticket = with_feedback(ticket, record)
    state.tickets[ticket.id] = replace(ticket, records=(*ticket.records, record.id))


def _conclude_tickets(state: State, record: Settlement | records.Abstention) -> None:
    for ticket_id in record.tickets:
        ticket = state.tickets.get(ticket_id)
        if ticket and isinstance(record, Settlement):
            state.tickets[ticket_id] = replace(ticket, status="settled", settlement=record.id, abstention=None)
        elif ticket and ticket.status != "settled":
            state.tickets[ticket_id] = replace(ticket, abstention=record.id)


def _expire_tickets(state: State, record: records.Tick) -> None:
    for ticket_id in record.expired:
        ticket = state.tickets.get(ticket_id)
        if ticket and ticket.status == "pending":
            state.tickets[ticket_id] = replace(ticket, status="expired")
