"""At a prompt: the lessons that the brief left out, and that fit the prompt."""

import threading
import time

from darwin_memo.agents.turn import Turn
from darwin_memo.cues.candidate import Candidate
from darwin_memo.lessons.search import Filters, ranked
from darwin_memo.search.embed import lesson_vectors, meaning_at_hand
from darwin_memo.search.limits import QUERY_LIMIT
from darwin_memo.search.passages import passages
from darwin_memo.search.ranking import Meaning
from darwin_memo.store.folder import Store

_EMBEDDING_SECONDS = 0.2
# For the search and the answer, once the model is there.
_SEARCH_SECONDS = 0.6


def at_prompt(turn: Turn, deadline: float) -> None:
    if turn.has_every_lesson():
        return
    task = _task(turn.event.prompt)
    if task is None:
        return
    store, tx = turn.store, turn.tx
    meaning = _meaning_in_time(store, deadline)
    filters = Filters(without=frozenset((*turn.told.knows, *turn.told.loaded)))
    for lesson, why in ranked(store, tx, task, (), meaning, tx.config.recall.limit, filters):
        turn.candidates.append(Candidate(lesson, "words", "it fits the prompt", relevance=why.relevance))


def _task(prompt: str) -> str | None:
    """None for "go on" and "thanks". A question may follow what was pasted, so it is the middle that is cut."""
    if len(prompt) > QUERY_LIMIT:
        half = QUERY_LIMIT // 2 - 1
        prompt = f"{prompt[:half]}\n{prompt[-half:]}"
    whole = passages(prompt)[0]
    return prompt if whole.specific or len(whole.terms) > 1 else None


def _meaning_in_time(store: Store, deadline: float) -> Meaning | None:
    """The model, if it loads soon enough. Otherwise the answer goes by words."""
    loaded: list[Meaning | None] = []
    loader = threading.Thread(
        target=lambda: loaded.append(meaning_at_hand(store, lesson_vectors(store), _EMBEDDING_SECONDS)), daemon=True
    )
    loader.start()
    loader.join(max(0, deadline - _SEARCH_SECONDS - time.monotonic()))
    return next(iter(loaded), None)
