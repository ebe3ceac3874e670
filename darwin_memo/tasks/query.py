"""Serves the lessons that fit a query, and records on the task's ticket which ones they were."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.text import estimate_tokens
from darwin_memo.cues.index import Candidate
from darwin_memo.ledger.records import Exposure, short
from darwin_memo.lessons.prompt import fenced, lesson_entry
from darwin_memo.lessons.search import ACTIVE, Filters, Found, ranked
from darwin_memo.lessons.views import Viewer
from darwin_memo.search.embed import available_meaning, lesson_vectors
from darwin_memo.search.ranking import Explanation, Meaning, check_query
from darwin_memo.serving.conversation import Conversation, conversation_files, current_conversation
from darwin_memo.serving.policy import NEWCOMER, Budget, Listener, Verdict, decide_on_candidates
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import Caller, Serving, is_withheld, record_served, ticket_to_join

_MAX_PASSED_OVER = 3


class JudgedLesson(Found, frozen=True, kw_only=True):
    """`verdict` says why it is served, or why not."""

    verdict: str


class Answer(Struct, frozen=True, kw_only=True):
    """`omitted` counts the lessons that were relevant enough, and did not fit the limit or the token budget.

    `known` are those of the `lessons` that the agent has had in this conversation, which `text` only names.
    `passed_over` are the nearest that are not served, if they were asked for.
    """

    ticket: str | None
    lessons: list[JudgedLesson]
    omitted: int = 0
    notice: str | None = None
    holdout: bool = False
    known: tuple[str, ...] = ()
    passed_over: list[JudgedLesson] = []

    def text(self) -> str:
        parts = []
        new_lessons = [lesson for lesson in self.lessons if lesson.id not in self.known]
        if new_lessons:
            parts.append(fenced(new_lessons, self.omitted))
        if self.known:
            short_ids = ", ".join(short(lesson_id) for lesson_id in self.known)
            parts.append(f"Shown to you already: {short_ids}.")
        if parts:
            return "\n".join(parts)
        if self.holdout:
            return "This task is in the holdout, so no lesson is served."
        return "No lesson applies."


def query(
    store: Store,
    text: str,
    caller: Caller,
    *,
    paths: Sequence[str] = (),
    limit: int | None = None,
    explain: bool = False,
) -> Answer:
    """Selects the lessons, applies the holdout, and records what was served on a ticket."""
    check_query(text, paths, limit)
    head = store.git.resolve()
    meaning = available_meaning(store, lesson_vectors(store))
    with store.transaction() as tx:
        name, conversation = _conversation_of(store, caller)
        listener = NEWCOMER
        if conversation and caller.client:
            listener = _listener_in(conversation)
        answer = select(store, tx, text, paths, meaning, limit, listener=listener)
        if not explain:
            answer = replace(answer, passed_over=[])
        if not answer.lessons:
            return answer

        answer, exposure = _apply_holdout(answer, is_withheld(store, tx, caller, conversation))
        if not store.writable:
            return replace(answer, notice="This checkout is read-only, so no ticket was opened.")

        lesson_ids = tuple(lesson.id for lesson in answer.lessons)
        if conversation and caller.client and not conversation.speaker:  # No subagent can be the caller.
            new_ids = [lesson_id for lesson_id in lesson_ids if lesson_id not in answer.known]
            conversation.shown_to_speaker().knows += new_ids
            tx.afterwards.append(partial(conversation_files(store).put, name, conversation))
        serving = Serving(lesson_ids, lesson_ids[:1], holdout=exposure, tokens=estimate_tokens(answer.text()))
        ticket = record_served(store, tx, caller, head, serving, ticket_to_join(store, tx, caller))
    notice = f"Commit {store.root.name}/ with your work, so that the ticket can be settled."
    return replace(answer, ticket=ticket, notice=notice)


def select(
    store: Store,
    tx: Transaction,
    text: str,
    paths: Sequence[str],
    meaning: Meaning | None,
    limit: int | None = None,
    filters: Filters = ACTIVE,
    listener: Listener = NEWCOMER,
) -> Answer:
    """Ranks the lessons and asks the policy, but records nothing.

    One of the best lessons that the agent has already is listed as `known`, and takes no other's place.
    """
    limit = limit or tx.config.recall.limit
    explanations = dict(ranked(store, tx, text, paths, meaning, limit, filters))
    candidates = []
    for lesson_id, explanation in explanations.items():
        candidates.append(Candidate(lesson_id, "words", relevance=explanation.relevance))
    verdicts = decide_on_candidates(tx, candidates, Budget(tx.config.recall.tokens, limit), listener)
    known = tuple(verdict.candidate.lesson for verdict in verdicts[:limit] if verdict.outcome == "known")
    lessons = []
    refusals = []
    for verdict in verdicts:
        if verdict.view or verdict.candidate.lesson in known:
            lessons.append(_judged(tx, verdict, explanations))
        else:
            refusals.append(verdict)
    omitted = sum(verdict.outcome == "no room" for verdict in refusals)
    passed_over = [_judged(tx, verdict, explanations) for verdict in refusals[:_MAX_PASSED_OVER]]
    return Answer(ticket=None, lessons=lessons, omitted=omitted, known=known, passed_over=passed_over)


def _conversation_of(store: Store, caller: Caller) -> tuple[str, Conversation | None]:
    """The current conversation and its name. A caller that names its task belongs to none."""
    if caller.label():
        return "", None
    return current_conversation(store) or ("", None)


def _listener_in(conversation: Conversation) -> Listener:
    """What both the agent and the subagent that spoke last have had, since either may be the caller."""
    contexts = [shown for speaker, shown in conversation.shown_to.items() if speaker in ("", conversation.speaker)]
    if not contexts:
        return NEWCOMER
    knows = set(contexts[0].knows)
    loaded = set(contexts[0].loaded)
    for shown in contexts[1:]:
        knows.intersection_update(shown.knows)
        loaded.intersection_update(shown.loaded)
    return Listener(knows, loaded=lambda lesson: lesson.id in loaded)


def _apply_holdout(answer: Answer, withheld: bool | None) -> tuple[Answer, Exposure | None]:
    """The answer without what the holdout keeps back, and what to record of that. None means no holdout."""
    if withheld is None:
        return answer, None
    unpinned_ids = tuple(lesson.id for lesson in answer.lessons if not lesson.pinned)
    if withheld:
        pinned = [lesson for lesson in answer.lessons if lesson.pinned]
        known = tuple(lesson_id for lesson_id in answer.known if lesson_id not in unpinned_ids)
        answer = Answer(ticket=None, lessons=pinned, holdout=True, known=known)
    cost = sum(estimate_tokens(lesson_entry(lesson)) for lesson in answer.lessons)
    return answer, Exposure(withheld=withheld, eligible=unpinned_ids, tokens=cost)


def _judged(tx: Transaction, verdict: Verdict, explanations: dict[str, Explanation]) -> JudgedLesson:
    view = verdict.view or Viewer(tx).lesson(verdict.candidate.lesson)
    explanation = explanations.get(view.id)
    if explanation is None:  # A rule's correction is served even if the query does not match it at all.
        explanation = Explanation(relevance=0, words=0, meaning=None, matched=[], passage="")
    return JudgedLesson(
        **asdict(view), relevance=explanation.relevance, explanation=explanation, verdict=verdict.reason
    )
