"""Serve the lessons for a task, and record on its ticket which ones they were."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.text import tokens, within
from darwin_memo.lessons.prompt import fenced
from darwin_memo.lessons.search import ACTIVE, Filters, Found, found, ranked
from darwin_memo.search.embed import lesson_vectors, meaning_at_hand
from darwin_memo.search.limits import check_query
from darwin_memo.search.ranking import Meaning
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.holdout import expose
from darwin_memo.tasks.tickets import Caller, record_served, ticket_deliveries

# A lesson that is far less relevant than the best would only share in its credit and blame.
_RUNNER_UP = 0.6
_OVERHEAD_TOKENS = 15


class Answer(Struct, frozen=True, kw_only=True):
    """`omitted` counts the lessons that were relevant enough, and did not fit the limit or the token budget."""

    ticket: str | None
    lessons: list[Found]
    omitted: int = 0
    notice: str | None = None
    holdout: bool = False

    def text(self) -> str:
        silence = "This task is in the holdout, so no lesson is served." if self.holdout else "No lesson applies."
        return fenced(self.lessons, self.omitted) if self.lessons else silence


def query(store: Store, text: str, caller: Caller, *, paths: Sequence[str] = (), limit: int | None = None) -> Answer:
    check_query(text, paths, limit)
    head = store.git.resolve()
    meaning = meaning_at_hand(store, lesson_vectors(store))
    with store.transaction() as tx:
        answer = select(store, tx, text, paths, meaning, limit)
        ticket = ticket_deliveries(store, tx, caller)
        if answer.lessons:
            served, exposure = expose(store, tx, caller, answer.lessons)
            ticket = record_served(store, tx, caller, head, [lesson.id for lesson in served], exposure)
            if exposure and exposure.withheld:
                answer = replace(answer, lessons=served, omitted=0, holdout=True)
    notice = f"Commit {store.root.name}/ with your work, so that the ticket can be settled."
    return replace(answer, ticket=ticket, notice=notice) if ticket else answer


def select(
    store: Store,
    tx: Transaction,
    text: str,
    paths: Sequence[str],
    meaning: Meaning | None,
    limit: int | None = None,
    known: Collection[str] = (),
    filters: Filters = ACTIVE,
) -> Answer:
    """A lesson that is `known` already keeps its place and is left out, so a repeated prompt brings no worse ones."""
    settings = tx.config.recall
    limit = limit or settings.limit
    ranking = ranked(store, tx, text, paths, meaning, limit, filters)
    floor = max(settings.floor, min(_RUNNER_UP * ranking[0][1].relevance, 1.3 * settings.floor) if ranking else 0)
    relevant = [hit for hit in ranking if hit[1].relevance >= floor]
    lessons: list[Found] = []
    budget = settings.tokens
    for lesson in found(tx, [hit for hit in relevant[:limit] if hit[0] not in known]):
        room = budget - tokens(lesson.when or "") - _OVERHEAD_TOKENS
        if tokens(lesson.text) <= room or not lessons:
            lessons.append(replace(lesson, text=within(lesson.text, max(room, _OVERHEAD_TOKENS))))
            budget = room - tokens(lessons[-1].text)
    return Answer(ticket=None, lessons=lessons, omitted=sum(hit[0] not in known for hit in relevant) - len(lessons))
