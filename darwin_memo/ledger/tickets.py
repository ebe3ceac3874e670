"""What each record does to tickets."""

from msgspec.structs import replace

from darwin_memo.ledger import records as r
from darwin_memo.ledger.state import State, TicketState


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
