"""Find lessons. A query also records on a ticket which ones it served; a search records nothing."""

from collections.abc import Sequence

from msgspec import Struct

from darwin_memo.actions import tickets
from darwin_memo.actions.tickets import Caller
from darwin_memo.actions.views import LessonView, Viewer
from darwin_memo.errors import MemoError
from darwin_memo.ledger.records import Consultation
from darwin_memo.recall import index
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

QUERY_LIMIT = 100_000


class Answer(Struct, frozen=True, kw_only=True):
    ticket: str | None
    lessons: list[LessonView]
    notice: str | None = None


def search(store: Store, text: str, *, limit: int = 10) -> list[LessonView]:
    _check(text, limit)
    with store.transaction() as tx:
        return list(map(Viewer(tx).lesson, index.search(tx, text, limit)))


def query(store: Store, text: str, caller: Caller, *, paths: Sequence[str] = (), limit: int | None = None) -> Answer:
    _check(text, limit)
    head = store.git.resolve()
    with store.transaction() as tx:
        served = index.search(tx, " ".join((text, *paths)), limit or tx.config.recall.limit)
        if not served:
            return Answer(ticket=None, lessons=[])
        ticket = record_served(store, tx, caller, head, served)
        notice = f"Commit {store.root.name}/ with your work, so that the ticket can be settled."
        return Answer(ticket=ticket, lessons=list(map(Viewer(tx).lesson, served)), notice=notice)


def record_served(store: Store, tx: Transaction, caller: Caller, head: str, served: Sequence[str]) -> str:
    """Open or join the caller's ticket. Serving nothing new writes nothing."""
    ticket = tickets.joinable(store, tx, caller)
    if ticket is None:
        from darwin_memo.evaluation.suite import bind

        return tickets.open_ticket(store, tx, caller, bind(store, head), served)
    if any(lesson not in ticket.ranks for lesson in served):
        tx.append(Consultation(**tx.stamp(), ticket=ticket.id, served=tuple(served)))
    return ticket.id


def _check(text: str, limit: int | None) -> None:
    if not text.strip():
        raise MemoError("The query is empty. Describe the task in a few words.")
    if len(text) > QUERY_LIMIT:
        raise MemoError(f"The query has {len(text):,} characters, and the limit is {QUERY_LIMIT:,}. Shorten it.")
    if limit is not None and limit < 1:
        raise MemoError(f"The limit must be 1 or more, not {limit}.")
