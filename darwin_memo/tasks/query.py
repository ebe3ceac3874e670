"""Serve the lessons for a task, and record on its ticket which ones they were."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.text import tokens, within
from darwin_memo.cues.waiting import SURE, has_its_own_code
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.lessons.mirrors.outdated import in_force
from darwin_memo.lessons.prompt import fenced
from darwin_memo.lessons.search import ACTIVE, Filters, Found, found, ranked
from darwin_memo.lessons.vouching import is_set_aside
from darwin_memo.search.embed import lesson_vectors, meaning_at_hand
from darwin_memo.search.limits import check_query
from darwin_memo.search.ranking import Explanation, Meaning
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.holdout import L, expose
from darwin_memo.tasks.publish import work_at_hand
from darwin_memo.tasks.served import Conversation, Told
from darwin_memo.tasks.tickets import Caller, Serving, joinable, record_served

# A lesson that is far less relevant than the best would only share in its credit and blame.
_RUNNER_UP = 0.6
_OVERHEAD_TOKENS = 15
_AMONG_RULES = 4
Hit = tuple[str, Explanation]


class Answer(Struct, frozen=True, kw_only=True):
    """`omitted` counts the lessons that were relevant enough, and did not fit the limit or the token budget.

    `known` are those of the `lessons` that the agent has had in this conversation, which `text` only names.
    """

    ticket: str | None
    lessons: list[Found]
    omitted: int = 0
    notice: str | None = None
    holdout: bool = False
    known: tuple[str, ...] = ()

    def text(self) -> str:
        silence = "This task is in the holdout, so no lesson is served." if self.holdout else "No lesson applies."
        new = [lesson for lesson in self.lessons if lesson.id not in self.known]
        parts = [fenced(new, self.omitted)] if new else []
        if self.known:
            parts.append(f"Shown to you already: {', '.join(map(short, self.known))}. memory_inspect repeats one.")
        return "\n".join(parts) or silence


def query(store: Store, text: str, caller: Caller, *, paths: Sequence[str] = (), limit: int | None = None) -> Answer:
    check_query(text, paths, limit)
    head = store.git.resolve()
    meaning = meaning_at_hand(store, lesson_vectors(store))
    with store.transaction() as tx:
        work = work_at_hand(store, tx)
        hooked = work.conversation if work and caller.client else None
        answer = select(store, tx, text, paths, meaning, limit, hooked=hooked)
        ticket = work and work.publish(caller, heard=False)
        if answer.lessons:
            served, exposure = expose(store, tx, caller, answer.lessons)
            serving = Serving(tuple(lesson.id for lesson in served), holdout=exposure)
            if exposure and exposure.withheld:
                answer = replace(answer, lessons=served, omitted=0, holdout=True)
            if not store.writable:
                return replace(answer, notice="This checkout is read-only, so no ticket was opened.")
            if work and caller.client:
                answer = replace(answer, known=_known(work.conversation, serving.served))
            serving = replace(serving, tokens=tokens(answer.text()))
            if work:
                ticket = work.record(caller, head, serving)
            else:
                ticket = record_served(store, tx, caller, head, serving, joinable(store, tx, caller))
    notice = f"Commit {store.root.name}/ with your work, so that the ticket can be settled."
    return replace(answer, ticket=ticket, notice=notice) if ticket else answer


def _known(conversation: Conversation, served: Sequence[str]) -> tuple[str, ...]:
    """Those that the agent has had. The others it has now, and hooks need not repeat them."""
    known = conversation.known()
    if not conversation.speaker:
        conversation.told.setdefault("", Told()).knows += [each for each in served if each not in known]
    return tuple(each for each in served if each in known)


def relevant(
    store: Store,
    tx: Transaction,
    text: str,
    paths: Sequence[str],
    meaning: Meaning | None,
    limit: int,
    filters: Filters = ACTIVE,
) -> list[Hit]:
    """Those that are worth serving, best first."""
    least = tx.config.recall.floor
    above = [hit for hit in ranked(store, tx, text, paths, meaning, limit, filters) if hit[1].relevance >= least]
    ranking = in_force(store, tx, above)
    floor = max(least, min(_RUNNER_UP * ranking[0][1].relevance, 1.3 * least) if ranking else 0)
    return [hit for hit in ranking if hit[1].relevance >= floor]


def without_set_aside(tx: Transaction, hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if not is_set_aside(tx, hit[0])]


def without_loose_fits(tx: Transaction, hits: list[Hit], floor: float) -> list[Hit]:
    """A lesson with its own pattern for code must lie far above the floor."""
    return [
        hit for hit in hits if hit[1].relevance >= floor * (SURE if has_its_own_code(tx.get(Lesson, hit[0])) else 1)
    ]


def select(
    store: Store,
    tx: Transaction,
    text: str,
    paths: Sequence[str],
    meaning: Meaning | None,
    limit: int | None = None,
    filters: Filters = ACTIVE,
    hooked: Conversation | None = None,
) -> Answer:
    """An agent with hooks gets no rule that its client has loaded, and nothing that the hooks hold back."""
    limit = limit or tx.config.recall.limit
    hits = relevant(store, tx, text, paths, meaning, _AMONG_RULES * limit if hooked else limit, filters)
    if hooked:
        hits = [hit for hit in hits if tx.get(Lesson, hit[0]).source not in hooked.loaded]
        hits = without_loose_fits(tx, without_set_aside(tx, hits), tx.config.recall.floor)
    lessons = fitted(found(tx, hits[:limit]), tx.config.recall.tokens)
    return Answer(ticket=None, lessons=lessons, omitted=len(hits) - len(lessons))


def fitted(candidates: Sequence[L], budget: int) -> list[L]:
    """Those that fit so many tokens. The first always does, if need be cut short."""
    lessons: list[L] = []
    for lesson in candidates:
        room = budget - tokens(lesson.when or "") - _OVERHEAD_TOKENS
        if tokens(lesson.text) <= room or not lessons:
            lessons.append(replace(lesson, text=within(lesson.text, max(room, _OVERHEAD_TOKENS))))
            budget = room - tokens(lessons[-1].text)
    return lessons
