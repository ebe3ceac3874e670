"""Serve the lessons for a task, and record on its ticket which ones they were."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.text import tokens
from darwin_memo.cues.index import Candidate
from darwin_memo.ledger.records import Exposure, short
from darwin_memo.lessons.prompt import entry, fenced
from darwin_memo.lessons.search import ACTIVE, Filters, Found, ranked
from darwin_memo.lessons.views import Viewer
from darwin_memo.search.embed import lesson_vectors, meaning_at_hand
from darwin_memo.search.ranking import Explanation, Meaning, check_query
from darwin_memo.serving.conversation import Conversation, conversation_files, current_conversation
from darwin_memo.serving.policy import NEWCOMER, Listener, Room, Verdict, decide
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import Caller, Serving, is_withheld, joinable, record_served

_PASSED_OVER = 3


class Judged(Found, frozen=True, kw_only=True):
    """`verdict` says why it is served, or why not."""

    verdict: str


class Answer(Struct, frozen=True, kw_only=True):
    """`omitted` counts the lessons that were relevant enough, and did not fit the limit or the token budget.

    `known` are those of the `lessons` that the agent has had in this conversation, which `text` only names.
    `passed_over` are the nearest that are not served, if they were asked for.
    """

    ticket: str | None
    lessons: list[Judged]
    omitted: int = 0
    notice: str | None = None
    holdout: bool = False
    known: tuple[str, ...] = ()
    passed_over: list[Judged] = []

    def text(self) -> str:
        parts = []
        if new := [lesson for lesson in self.lessons if lesson.id not in self.known]:
            parts.append(fenced(new, self.omitted))
        if self.known:
            parts.append(f"Shown to you already: {', '.join(map(short, self.known))}.")
        if parts:
            return "\n".join(parts)
        return "This task is in the holdout, so no lesson is served." if self.holdout else "No lesson applies."


def query(
    store: Store,
    text: str,
    caller: Caller,
    *,
    paths: Sequence[str] = (),
    limit: int | None = None,
    explain: bool = False,
) -> Answer:
    check_query(text, paths, limit)
    head = store.git.resolve()
    meaning = meaning_at_hand(store, lesson_vectors(store))
    with store.transaction() as tx:
        name, conversation = (None if caller.label() else current_conversation(store)) or ("", None)
        listener = _listener(conversation) if conversation and caller.client else NEWCOMER
        answer = select(store, tx, text, paths, meaning, limit, listener=listener)
        if not explain:
            answer = replace(answer, passed_over=[])
        if not answer.lessons:
            return answer
        answer, exposure = _in_holdout(answer, is_withheld(store, tx, caller, conversation))
        if not store.writable:
            return replace(answer, notice="This checkout is read-only, so no ticket was opened.")
        lessons = tuple(lesson.id for lesson in answer.lessons)
        if conversation and caller.client and not conversation.speaker:
            conversation.speakers_context().knows += [lesson for lesson in lessons if lesson not in answer.known]
            tx.afterwards.append(partial(conversation_files(store).put, name, conversation))
        serving = Serving(lessons, lessons[:1], holdout=exposure, tokens=tokens(answer.text()))
        ticket = record_served(store, tx, caller, head, serving, joinable(store, tx, caller))
    notice = f"Commit {store.root.name}/ with your work, so that the ticket can be settled."
    return replace(answer, ticket=ticket, notice=notice)


def _listener(conversation: Conversation) -> Listener:
    """The caller may be the agent or the subagent that was last heard, so only what both have counts."""
    contexts = [shown for speaker, shown in conversation.shown_to.items() if speaker in ("", conversation.speaker)]
    if not contexts:
        return NEWCOMER
    knows = set.intersection(*(set(shown.knows) for shown in contexts))
    loaded = set.intersection(*(set(shown.loaded) for shown in contexts))
    return Listener(knows, lambda lesson: lesson.id in loaded)


def _in_holdout(answer: Answer, withheld: bool | None) -> tuple[Answer, Exposure | None]:
    """The answer without what the holdout keeps back, and what to record of that."""
    if withheld is None:
        return answer, None
    eligible = tuple(lesson.id for lesson in answer.lessons if not lesson.pinned)
    if withheld:
        pinned = [lesson for lesson in answer.lessons if lesson.pinned]
        known = tuple(lesson for lesson in answer.known if lesson not in eligible)
        answer = Answer(ticket=None, lessons=pinned, holdout=True, known=known)
    cost = sum(tokens(entry(lesson)) for lesson in answer.lessons)
    return answer, Exposure(withheld=withheld, eligible=eligible, tokens=cost)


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
    """Ranks the lessons and asks the policy. A lesson that the agent has already takes no other's place."""
    limit = limit or tx.config.recall.limit
    ranking = dict(ranked(store, tx, text, paths, meaning, limit, filters))
    candidates = (Candidate(lesson, "words", relevance=why.relevance) for lesson, why in ranking.items())
    verdicts = decide(store, tx, candidates, Room(tx.config.recall.tokens, limit), listener)
    known = [verdict.candidate.lesson for verdict in verdicts[:limit] if verdict.outcome == "known"]
    chosen = [verdict for verdict in verdicts if verdict.view or verdict.candidate.lesson in known]
    others = [verdict for verdict in verdicts if not verdict.view and verdict.candidate.lesson not in known]
    return Answer(
        ticket=None,
        lessons=[_judged(tx, verdict, ranking) for verdict in chosen],
        omitted=sum(verdict.outcome == "no room" for verdict in others),
        known=tuple(known),
        passed_over=[_judged(tx, verdict, ranking) for verdict in others[:_PASSED_OVER]],
    )


def _judged(tx: Transaction, verdict: Verdict, ranking: dict[str, Explanation]) -> Judged:
    """A rule's correction is served even if the query's words do not meet it at all."""
    view = verdict.view or Viewer(tx).lesson(verdict.candidate.lesson)
    why = ranking.get(view.id) or Explanation(relevance=0, words=0, meaning=None, matched=[], passage="")
    return Judged(**asdict(view), relevance=why.relevance, explanation=why, verdict=verdict.reason)
