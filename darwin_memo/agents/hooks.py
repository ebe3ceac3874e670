"""What Claude Code's hooks do: a brief when a conversation starts, recall for each prompt, and capture."""

import os
import time
from collections.abc import Callable

from darwin_memo.agents.events import Event
from darwin_memo.base.text import tokens
from darwin_memo.lessons.prompt import entry, fenced
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.search.embed import lesson_vectors, meaning_at_hand
from darwin_memo.search.limits import QUERY_LIMIT
from darwin_memo.search.passages import passages
from darwin_memo.store import background
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.tasks.holdout import expose
from darwin_memo.tasks.query import select
from darwin_memo.tasks.served import Conversation, Delivery, conversation_name, served_shelf
from darwin_memo.tasks.tickets import Caller

_HABIT = "Call memory_query before a task, and memory_feedback with the lessons that you applied after it."
_EMBEDDING_SECONDS = 0.3

# Raises if the agent is no longer listening, so that nothing is noted as served.
Deliver = Callable[[str], None]


def session_start(store: Store, event: Event, deliver: Deliver) -> None:
    """Pinned lessons, then preferences and identities. A brief is no part of any task, so it earns nothing."""
    with store.transaction() as tx:
        name = conversation_name(event.conversation)
        conversation = served_shelf(store).get(name) or Conversation()
        if not event.resumed:
            conversation.known = []
        accounts = sorted(tx.standing(), key=lambda account: (not account.pinned, -account.energy, account.id))
        wanted = [account.id for account in accounts if account.id not in conversation.known]
        budget = tx.config.recall.brief_tokens - tokens(f"{fenced([], len(wanted))}\n{_HABIT}")
        brief: list[LessonView] = []
        for lesson in map(Viewer(tx).lesson, wanted[:200]):
            if (cost := tokens(entry(lesson)) + 1) <= budget:
                brief.append(lesson)
                budget -= cost
        if wanted:
            deliver(f"{fenced(brief, len(wanted) - len(brief))}\n{_HABIT}")
        conversation.known += [lesson.id for lesson in brief]
        served_shelf(store).put(name, conversation)


def user_prompt(store: Store, event: Event, deliver: Deliver) -> None:
    prompt = event.prompt[:QUERY_LIMIT]
    if not (whole := passages(prompt)[0]).specific and len(whole.terms) < 2:  # "Go on", "thanks".
        return
    meaning = meaning_at_hand(store, lesson_vectors(store), _EMBEDDING_SECONDS)
    with store.transaction() as tx:
        name = conversation_name(event.conversation)
        conversation = served_shelf(store).get(name) or Conversation()
        answer = select(store, tx, prompt, (), meaning, known=conversation.known)
        if answer.lessons:
            lessons, exposure = expose(store, tx, Caller(), answer.lessons)
            if lessons:
                deliver(fenced(lessons, answer.omitted))
            given = tuple(lesson.id for lesson in lessons)
            conversation.known += [lesson.id for lesson in answer.lessons] if event.conversation else ()
            if head := store.git.commit("HEAD"):
                conversation.unpublished.append(Delivery(time.time(), head, given, exposure))
            served_shelf(store).put(name, conversation)


def capture(store: Store, event: Event, deliver: Deliver) -> None:
    """The transcript may lag behind the hook. What one reading misses, the next takes up."""
    if event.transcript and personal(store).capture:
        background.start(store, "history", "ingest", os.path.abspath(os.path.expanduser(event.transcript)))


EVENTS = {"SessionStart": session_start, "UserPromptSubmit": user_prompt, "PreCompact": capture, "SessionEnd": capture}
