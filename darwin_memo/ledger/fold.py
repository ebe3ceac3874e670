"""State is a fold over the records in their logical order. It adds, clamps and sets status; it reads no settings."""

from collections import defaultdict
from collections.abc import Iterable
from typing import assert_never

from msgspec.structs import replace

from darwin_memo.ledger import accounts
from darwin_memo.ledger import accounts as apply_tick
from darwin_memo.ledger import records as r
from darwin_memo.ledger.records import Decision, Forgetting, Lesson, Record, Retraction, Settlement, order
from darwin_memo.ledger.state import State, TicketState

# JOINED tickets:
# What each record does to tickets.


def serve(state: State, record: r.Ticket | r.Consultation) -> None:
    ticket = _opened(record) if isinstance(record, r.Ticket) else state.tickets.get(record.ticket)
    if ticket is None:
        return
    ranks = dict(ticket.ranks)
    for rank, lesson in enumerate(record.served, start=1):
        behind_the_leaders = max(rank, 2)
        ranks[lesson] = min(behind_the_leaders, ranks.get(lesson, behind_the_leaders))
    ranks |= {lesson: 1 for lesson in leaders(record) if lesson in ranks}
    briefed = tuple(dict.fromkeys((*ticket.briefed, *(record.briefed or ()))))
    kept_back = record.holdout.eligible if record.holdout and record.holdout.withheld else ()
    withheld = tuple(dict.fromkeys((*ticket.withheld, *kept_back)))
    added = record.sights or {}
    sights = ticket.sights | {each: tuple(sorted({*ticket.sights.get(each, ()), *added[each]})) for each in added}
    state.tickets[ticket.id] = replace(
        ticket, ranks=ranks, withheld=withheld, sights=sights, briefed=briefed, records=(*ticket.records, record.id)
    )


def leaders(record: r.Ticket | r.Consultation) -> tuple[str, ...]:
    """The lessons that led an answer. One that only stood in the brief led none, even if it is listed first."""
    first = tuple(lesson for lesson in record.served[:1] if lesson not in (record.briefed or ()))
    return (*first, *(record.firsts or ()))


def _opened(record: r.Ticket) -> TicketState:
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


def amend(state: State, record: r.Feedback | r.Rebinding | r.Abandonment) -> None:
    ticket = state.tickets.get(record.ticket or "")
    if ticket is None or ticket.status == "settled":
        return
    if isinstance(record, r.Rebinding):
        ticket = replace(ticket, binding=record.binding)
    elif isinstance(record, r.Abandonment):
        ticket = replace(ticket, status="abandoned")
    else:
        ticket = with_feedback(ticket, record)
    state.tickets[ticket.id] = replace(ticket, records=(*ticket.records, record.id))


def with_feedback(ticket: TicketState, record: r.Feedback) -> TicketState:
    """The last word on a lesson counts."""
    named = {*(record.applied or ()), *(record.ignored or ()), *(record.unrelated or ())}

    def updated(earlier: tuple[str, ...] | None, said: tuple[str, ...] | None) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(
                (*(each for each in earlier or () if each not in named or each in (said or ())), *(said or ()))
            )
        )

    silent = ticket.applied is None and record.applied is None
    applied = (
        None
        if silent
        else updated(None if record.only and record.applied is not None else ticket.applied, record.applied)
    )
    ignored, unrelated = updated(ticket.ignored, record.ignored), updated(ticket.unrelated, record.unrelated)
    return replace(ticket, applied=applied, ignored=ignored, unrelated=unrelated)


def conclude(state: State, record: r.Settlement | r.Abstention) -> None:
    for ticket in filter(None, map(state.tickets.get, record.tickets)):
        if isinstance(record, r.Settlement):
            state.tickets[ticket.id] = replace(ticket, status="settled", settlement=record.id, abstention=None)
        elif ticket.status != "settled":
            state.tickets[ticket.id] = replace(ticket, abstention=record.id)


def expire(state: State, record: r.Tick) -> None:
    for ticket in filter(None, map(state.tickets.get, record.expired)):
        if ticket.status == "pending":
            state.tickets[ticket.id] = replace(ticket, status="expired")


# JOINED precedence:
# Which records the fold passes over, wherever they stand in the order.


def contends(record: Record) -> bool:
    """Whether `void` needs to see this record."""
    if isinstance(record, Lesson):
        return record.replaces is not None
    return isinstance(record, Settlement | Forgetting | Decision | Retraction)


def void(records: Iterable[Record]) -> set[str]:
    """The ids of forgotten lessons, of decisions taken back, and of settlements whose ticket another has taken."""
    settlements: list[Settlement] = []
    erased: list[str] = []
    decisions: set[str] = set()
    retracted: set[str] = set()
    versions: defaultdict[str, list[str]] = defaultdict(list)
    for record in records:
        if isinstance(record, Settlement):
            settlements.append(record)
        elif isinstance(record, Forgetting):
            erased.extend(record.lessons)
        elif isinstance(record, Decision):
            decisions.add(record.id)
        elif isinstance(record, Retraction):
            retracted.add(record.decision)
        elif isinstance(record, Lesson) and record.replaces:
            versions[record.replaces].append(record.id)

    passed_over = decisions & retracted
    while erased:
        lesson = erased.pop()
        passed_over.add(lesson)
        erased.extend(versions.pop(lesson, ()))

    taken: set[str] = set()
    for settlement in sorted(settlements, key=lambda each: (each.by != "ci", order(each))):
        if taken.isdisjoint(settlement.tickets):
            taken.update(settlement.tickets)
        else:
            passed_over.add(settlement.id)
    return passed_over


# JOINED fold:
# State is a fold over the records in their logical order. It adds, clamps and sets status; it reads no settings.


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
            serve(state, record)
            accounts.see(state, record)
        case r.Feedback():
            amend(state, record)
            accounts.dispute(state, record)
        case r.Rebinding() | r.Abandonment():
            amend(state, record)
        case r.Abstention():
            conclude(state, record)
        case r.Settlement():
            conclude(state, record)
            accounts.settle(state, record)
        case r.Tick():
            apply_tick.apply_tick(state, record)
            expire(state, record)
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
