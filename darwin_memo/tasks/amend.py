"""What a person or an agent can say about a ticket: its base, what was applied, or that it is abandoned."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import TEXT_LIMIT, clean
from darwin_memo.ledger.fold import with_feedback
from darwin_memo.ledger.records import Abandonment, Binding, Feedback, Lesson, Rebinding, Reporter, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.lessons.views import TicketView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import Caller, Serving, events_of, is_unseen, landed_ticket_ids, open_ticket
from darwin_memo.tasks.work import record_branch_work

_NO_PENDING_TICKET = "There is no pending ticket. A query that serves a lesson opens one."
_MAX_LISTED_TICKETS = 5


class Acknowledged(Struct, frozen=True, kw_only=True):
    """The answer to feedback. `applied`, `ignored` and `unrelated` include what was said of the ticket before."""

    ticket: str | None
    applied: tuple[str, ...] | None
    disputed: tuple[str, ...]
    noted: bool
    ignored: tuple[str, ...] = ()
    unrelated: tuple[str, ...] = ()


def bind(
    store: Store,
    caller: Caller,
    *,
    ticket: str | None = None,
    base: str | None = None,
    paths: Sequence[str] = (),
    tests: str | None = None,
) -> TicketView:
    """Names another base, evaluation paths, or a commit with acceptance tests. Opens a ticket if there is none."""
    with store.transaction() as tx:
        current = _find_ticket(store, tx, caller, ticket)
        if current is None:
            unbound = Binding(commit=store.git.resolve(), fingerprint="", paths=())
            binding = _changed_binding(store, unbound, base, paths, tests)
            identifier = open_ticket(store, tx, caller, binding, Serving())
        else:
            identifier = current.id
            binding = _changed_binding(store, current.binding, base, paths, tests)
            if binding != current.binding:
                tx.append(Rebinding(**tx.stamp(), ticket=identifier, binding=binding))
        return Viewer(tx).ticket(tx.state.tickets[identifier])


def feedback(
    store: Store,
    caller: Caller,
    by: Reporter,
    *,
    ticket: str | None = None,
    applied: Sequence[str] | None = None,
    disputed: Sequence[str] = (),
    note: str | None = None,
    only: bool = False,
    ignored: Sequence[str] = (),
    unrelated: Sequence[str] = (),
) -> Acknowledged:
    """Says which served lessons were applied, ignored or unrelated, or disputes some. No energy moves.

    `applied` adds to what was said before or, with `only`, takes its place. A note stays on this machine.
    """
    note = clean(note, "note", TEXT_LIMIT)
    is_about_served_lessons = applied is not None or bool(ignored or unrelated)
    if not (is_about_served_lessons or disputed or note):
        raise MemoError("There is nothing to record. Give the lessons applied (or an empty list), disputed, or a note.")
    with store.transaction() as tx:
        disputed_ids = _disputable(tx, disputed)
        applied_ids = _lesson_ids(tx, applied or ())
        ignored_ids = _lesson_ids(tx, ignored)
        unrelated_ids = _lesson_ids(tx, unrelated)
        named = applied_ids + ignored_ids + unrelated_ids
        if len(set(named)) < len(set(applied_ids)) + len(set(ignored_ids)) + len(set(unrelated_ids)):
            raise MemoError("A lesson is applied, ignored or unrelated, not two of them. Name each once.")

        if is_about_served_lessons and not (ticket or caller.label()):
            record_branch_work(store, tx, named)
        current = None
        if is_about_served_lessons or ticket:
            current = _find_ticket(store, tx, caller, ticket, named)
        if named and current is None:
            raise MemoError(_NO_PENDING_TICKET)

        record = Feedback(**tx.stamp(), by=by, only=only, disputed=disputed_ids)
        if current:
            record = replace(
                record,
                ticket=current.id,
                applied=None if applied is None else _require_served(tx, current, applied_ids),
                ignored=_require_served(tx, current, ignored_ids) or None,
                unrelated=_require_served(tx, current, unrelated_ids) or None,
            )
        updated = _append_feedback(store, tx, record, current)
        if note:
            from darwin_memo.optional.history.archive import write_note

            write_note(store, note, origin="agent" if by == "agent" else "user", lessons=(*named, *disputed_ids))

    answer = Acknowledged(ticket=record.ticket, applied=None, disputed=disputed_ids, noted=note is not None)
    if updated is None:
        return answer
    return replace(answer, applied=updated.applied, ignored=updated.ignored, unrelated=updated.unrelated)


def abandon(store: Store, caller: Caller, ticket: str | None = None) -> TicketView:
    with store.transaction() as tx:
        current = _find_ticket(store, tx, caller, ticket)
        if current is None:
            raise MemoError(_NO_PENDING_TICKET)
        tx.append(Abandonment(**tx.stamp(), ticket=current.id))
        return Viewer(tx).ticket(tx.state.tickets[current.id])


def _find_ticket(
    store: Store, tx: Transaction, caller: Caller, named: str | None, lessons: Sequence[str] = ()
) -> TicketState | None:
    """The named ticket; else the caller's newest pending one; else the only one that could be meant."""
    if named is not None:
        ticket = tx.ticket(named)
        if ticket.status in ("settled", "abandoned"):
            raise MemoError(f"Ticket {short(ticket.id)} is already {ticket.status}. A new query opens a new ticket.")
        return ticket
    candidates = _likely_tickets(store, tx, caller, lessons)
    if not candidates:
        return None
    for ticket in reversed(candidates):
        if ticket.caller == caller.key(store):
            return ticket
    if len(candidates) == 1:
        return candidates[0]
    names = [f"{short(ticket.id)} ({ticket.task})" for ticket in candidates[-_MAX_LISTED_TICKETS:]]
    raise MemoError(f"Several tickets are pending: {', '.join(names)}. Name the ticket that you mean.")


def _likely_tickets(store: Store, tx: Transaction, caller: Caller, lessons: Sequence[str]) -> list[TicketState]:
    """The pending tickets of the caller's task: if possible those that served all the lessons, and have not landed."""
    tickets = tx.pending()
    if label := caller.label():
        tickets = [ticket for ticket in tickets if ticket.task == label]
    served_them_all = []
    for ticket in tickets:
        if all(_served_id(tx, ticket, lesson) for lesson in lessons):
            served_them_all.append(ticket)
    tickets = served_them_all or tickets
    on_default_branch = landed_ticket_ids(store, tickets)
    unlanded = [ticket for ticket in tickets if ticket.id not in on_default_branch]
    return unlanded or tickets


def _served_id(tx: Transaction, ticket: TicketState, lesson: str) -> str | None:
    """The id under which the ticket served a lesson, which may have been edited or merged since."""
    current = tx.state.follow(lesson)
    for served in ticket.ranks:
        if served == lesson or tx.state.follow(served) == current:
            return served
    return None


def _changed_binding(
    store: Store, before: Binding, base: str | None, paths: Sequence[str], tests: str | None
) -> Binding:
    """A binding with whatever was named, and otherwise like the one `before`."""
    from darwin_memo.evaluation import suite

    commit = store.git.resolve(base) if base else before.commit
    tests_commit = store.git.resolve(tests) if tests else before.tests
    chosen_paths = tuple(path.removeprefix("./").rstrip("/") for path in paths)
    if not chosen_paths and before.chosen:
        chosen_paths = before.paths
    binding = suite.bind(store, commit, chosen_paths, tests_commit)
    suite.require_tests(store, binding, paths)
    if base:
        _warn_if_behind(store, binding.commit)
    return binding


def _warn_if_behind(store: Store, base: str) -> None:
    """Warns that a base before the point where this branch left the default branch will not be used."""
    git = store.git
    branch = store.default_branch()
    if git.branch() == branch:
        return
    for tip in git.tips(branch):
        fork = git.merge_base(tip, "HEAD")
        if fork and not git.is_ancestor(fork, base):
            store.tell(
                f"This branch left {branch} at {short(fork)}, after {short(base)}, so {short(fork)} will be the base."
            )
            return


def _lesson_ids(tx: Transaction, prefixes: Sequence[str]) -> list[str]:
    return [tx.lesson_id(prefix) for prefix in prefixes]


def _disputable(tx: Transaction, prefixes: Sequence[str]) -> tuple[str, ...]:
    """The lessons that have not been reworded. A dispute of the old words would fall on those that corrected them."""
    lessons = []
    for lesson in dict.fromkeys(_lesson_ids(tx, prefixes)):
        current = tx.state.follow(lesson, merges=False)
        if not current or current.id == lesson or tx.get(Lesson, current.id).text == tx.get(Lesson, lesson).text:
            lessons.append(lesson)
    return tuple(lessons)


def _require_served(tx: Transaction, ticket: TicketState, lessons: Sequence[str]) -> tuple[str, ...]:
    """The ids under which the ticket served these lessons, each once. Raises if it did not serve one."""
    ids = []
    for lesson in lessons:
        served = _served_id(tx, ticket, lesson)
        if served is None:
            others = ", ".join(short(other) for other in ticket.ranks) or "none"
            raise MemoError(f"Lesson {short(lesson)} was not served on ticket {short(ticket.id)}, which has: {others}.")
        ids.append(served)
    return tuple(dict.fromkeys(ids))


def _append_feedback(store: Store, tx: Transaction, record: Feedback, ticket: TicketState | None) -> TicketState | None:
    """Appends the record unless it says nothing new. Returns the ticket as it is afterwards."""
    updated = with_feedback(ticket, record) if ticket else None
    if record.disputed:
        tx.append(record)
    elif updated and updated != ticket:
        tx.append(_merged_with_earlier(store, tx, updated, record))
    return updated


def _merged_with_earlier(store: Store, tx: Transaction, updated: TicketState, record: Feedback) -> Feedback:
    """The ticket's last feedback, rewritten to say it all, for as long as git has not seen it. Else the new record."""
    earlier = [event for event in events_of(tx, [updated]) if isinstance(event, Feedback)]
    if not earlier:
        return record
    last = earlier[-1]
    if last.by != record.by or not is_unseen(store, tx, updated, last):
        return record
    return replace(
        last, applied=updated.applied, only=True, ignored=updated.ignored or None, unrelated=updated.unrelated or None
    )
