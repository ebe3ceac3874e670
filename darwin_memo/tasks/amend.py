"""What a person or an agent can say about a ticket: its base, what was applied, or that it is abandoned."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import TEXT_LIMIT, clean
from darwin_memo.ledger import records as r
from darwin_memo.ledger.fold import with_feedback
from darwin_memo.ledger.records import short
from darwin_memo.ledger.state import TicketState
from darwin_memo.lessons.views import TicketView, Viewer
from darwin_memo.optional.history.archive import write_note
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import Caller, events_of, is_unseen, landed, open_ticket
from darwin_memo.tasks.work import ticket_branch_work


class Acknowledged(Struct, frozen=True, kw_only=True):
    ticket: str | None
    applied: tuple[str, ...] | None
    disputed: tuple[str, ...]
    noted: bool
    ignored: tuple[str, ...] = ()
    unrelated: tuple[str, ...] = ()


def _meant(
    store: Store, tx: Transaction, caller: Caller, named: str | None, lessons: Sequence[str] = ()
) -> TicketState | None:
    """The named ticket; else the caller's newest pending one; else the only one that could be meant."""
    if named is not None:
        ticket = tx.ticket(named)
        if ticket.status in ("settled", "abandoned"):
            raise MemoError(f"Ticket {short(ticket.id)} is already {ticket.status}. A new query opens a new ticket.")
        return ticket
    pending = tx.pending()
    if caller.label():
        pending = [ticket for ticket in pending if ticket.task == caller.label()]
    fitting = [ticket for ticket in pending if all(_as_served(tx, ticket, each) for each in lessons)] or pending
    gone = landed(store, fitting)
    fitting = [ticket for ticket in fitting if ticket.id not in gone] or fitting
    own = [ticket for ticket in fitting if ticket.caller == caller.key(store)]
    if own or len(fitting) < 2:
        return next(reversed(own or fitting), None)
    names = ", ".join(f"{short(ticket.id)} ({ticket.task})" for ticket in fitting[-5:])
    raise MemoError(f"Several tickets are pending: {names}. Name the ticket that you mean.")


def _required(ticket: TicketState | None) -> TicketState:
    if ticket is None:
        raise MemoError("There is no pending ticket. A query that serves a lesson opens one.")
    return ticket


def _as_served(tx: Transaction, ticket: TicketState, lesson: str) -> str | None:
    """The id under which the ticket served a lesson, which may have been edited or merged since."""
    current = tx.state.follow(lesson)
    return next((each for each in ticket.ranks if each == lesson or tx.state.follow(each) == current), None)


def bind(
    store: Store,
    caller: Caller,
    *,
    ticket: str | None = None,
    base: str | None = None,
    paths: Sequence[str] = (),
    tests: str | None = None,
) -> TicketView:
    """Name another base, evaluation paths, or a commit with acceptance tests. Opens a ticket if there is none."""
    from darwin_memo.evaluation import suite

    git = store.git
    with store.transaction() as tx:
        current = _meant(store, tx, caller, ticket)
        before = current.binding if current else r.Binding(commit=git.resolve(), fingerprint="", paths=())
        binding = suite.bind(
            store,
            git.resolve(base) if base else before.commit,
            tuple(path.removeprefix("./").rstrip("/") for path in paths) or (before.paths if before.chosen else ()),
            git.resolve(tests) if tests else before.tests,
        )
        suite.require_tests(store, binding, paths)
        if base:
            _warn_if_behind(store, binding.commit)
        identifier = current.id if current else open_ticket(store, tx, caller, binding)
        if current and binding != before:
            tx.append(r.Rebinding(**tx.stamp(), ticket=identifier, binding=binding))
        return Viewer(tx).ticket(tx.state.tickets[identifier])


def _warn_if_behind(store: Store, base: str) -> None:
    git, branch = store.git, store.default_branch()
    forks = [git.merge_base(tip, "HEAD") for tip in git.tips(branch) if git.branch() != branch]
    if fork := next((each for each in forks if each and not git.is_ancestor(each, base)), None):
        store.tell(
            f"This branch left {branch} at {short(fork)}, after {short(base)}, so {short(fork)} will be the base."
        )


def feedback(
    store: Store,
    caller: Caller,
    by: r.Reporter,
    *,
    ticket: str | None = None,
    applied: Sequence[str] | None = None,
    disputed: Sequence[str] = (),
    note: str | None = None,
    only: bool = False,
    ignored: Sequence[str] = (),
    unrelated: Sequence[str] = (),
) -> Acknowledged:
    """Say which served lessons were applied, ignored or unrelated, or dispute some. No energy moves.

    `applied` adds to what was said before or, with `only`, takes its place. A note stays on this machine.
    """
    note = clean(note, "note", TEXT_LIMIT)
    if applied is None and not (disputed or note or ignored or unrelated):
        raise MemoError("There is nothing to record. Give the lessons applied (or an empty list), disputed, or a note.")
    with store.transaction() as tx:
        doubted = tuple(each for each in dict.fromkeys(map(tx.lesson_id, disputed)) if not _is_reworded(tx, each))
        used, passed, astray = (list(map(tx.lesson_id, each)) for each in (applied or (), ignored, unrelated))
        named = [*used, *passed, *astray]
        if len(set(named)) < len(set(used)) + len(set(passed)) + len(set(astray)):
            raise MemoError("A lesson is applied, ignored or unrelated, not two of them. Name each once.")
        if (named or applied is not None) and not (ticket or caller.label()):
            ticket_branch_work(store, tx, named)
        current = _meant(store, tx, caller, ticket, named) if ticket or named or applied is not None else None

        def served(lessons: list[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(_served_or_refused(tx, _required(current), lesson) for lesson in lessons))

        said = r.Feedback(
            **tx.stamp(),
            by=by,
            ticket=current.id if current else None,
            applied=served(used) if current and applied is not None else served(used) or None,
            only=only,
            disputed=doubted,
            ignored=served(passed) or None,
            unrelated=served(astray) or None,
        )
        after = current and with_feedback(current, said)
        if doubted or after != current:
            tx.append(_with_earlier(store, tx, after, said) if after and not doubted else said)
        if note:
            write_note(store, note, origin="agent" if by == "agent" else "user", lessons=(*named, *doubted))
        return Acknowledged(
            ticket=said.ticket,
            applied=after.applied if after else None,
            ignored=after.ignored if after else (),
            unrelated=after.unrelated if after else (),
            disputed=doubted,
            noted=note is not None,
        )


def _with_earlier(store: Store, tx: Transaction, after: TicketState, said: r.Feedback) -> r.Feedback:
    """All that is said of a ticket goes into one record, for as long as git has not seen it."""
    last = [each for each in events_of(tx, [after]) if isinstance(each, r.Feedback)][-1:]
    if not last or last[0].by != said.by or not is_unseen(store, tx, after, last[0]):
        return said
    return replace(
        last[0], applied=after.applied, only=True, ignored=after.ignored or None, unrelated=after.unrelated or None
    )


def _served_or_refused(tx: Transaction, ticket: TicketState, lesson: str) -> str:
    if served := _as_served(tx, ticket, lesson):
        return served
    served_instead = ", ".join(map(short, ticket.ranks)) or "none"
    raise MemoError(f"Lesson {short(lesson)} was not served on ticket {short(ticket.id)}, which has: {served_instead}.")


def abandon(store: Store, caller: Caller, ticket: str | None = None) -> TicketView:
    with store.transaction() as tx:
        identifier = _required(_meant(store, tx, caller, ticket)).id
        tx.append(r.Abandonment(**tx.stamp(), ticket=identifier))
        return Viewer(tx).ticket(tx.state.tickets[identifier])


def _is_reworded(tx: Transaction, lesson: str) -> bool:
    """Then a dispute of its words would fall on those that corrected them."""
    now = tx.state.follow(lesson, merges=False)
    return bool(now and now.id != lesson and tx.get(r.Lesson, now.id).text != tx.get(r.Lesson, lesson).text)
