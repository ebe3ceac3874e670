"""At a prompt: the lessons that need no file to be relevant, or whose files or names it gives. The rest wait."""

import os
import threading
import time

from darwin_memo.agents.events import Event
from darwin_memo.agents.turn import Turn
from darwin_memo.base.globs import fixed_part
from darwin_memo.base.patterns import compiled
from darwin_memo.cues.meeting import Met
from darwin_memo.cues.names import identifiers, is_compound, marked_as_code, quoted
from darwin_memo.cues.rarity import remembered
from darwin_memo.cues.waiting import SURE, has_its_own_code, is_about_a_command
from darwin_memo.ledger.records import Lesson
from darwin_memo.search.embed import lesson_vectors, meaning_at_hand
from darwin_memo.search.limits import QUERY_LIMIT
from darwin_memo.search.passages import passages
from darwin_memo.search.ranking import Meaning
from darwin_memo.search.scope import Scope
from darwin_memo.store.folder import Store
from darwin_memo.tasks.query import relevant, without_set_aside

_EMBEDDING_SECONDS = 0.2
# For the search and the answer, once the model is there.
_SEARCH_SECONDS = 0.6
_CANDIDATES = 12
# In units of the usual floor. Rule files are full of general advice, some of which lies near any prompt.
_RULE_FLOOR = 1.3


def meaning_in_time(store: Store, event: Event, deadline: float) -> Meaning | None:
    """The model, if it loads soon enough. Otherwise the answer goes by words."""
    loaded: list[Meaning | None] = []
    if _task(event):
        loader = threading.Thread(
            target=lambda: loaded.append(meaning_at_hand(store, lesson_vectors(store), _EMBEDDING_SECONDS)), daemon=True
        )
        loader.start()
        loader.join(max(0, deadline - _SEARCH_SECONDS - time.monotonic()))
    return next(iter(loaded), None)


def _task(event: Event) -> str | None:
    """None for "go on" and "thanks". A question may follow what was pasted, so it is the middle that is cut."""
    prompt, half = event.prompt, QUERY_LIMIT // 2 - 1
    prompt = prompt if len(prompt) <= QUERY_LIMIT else f"{prompt[:half]}\n{prompt[-half:]}"
    return prompt if (whole := passages(prompt)[0]).specific or len(whole.terms) > 1 else None


def _has_only_the_prompt_hook(turn: Turn) -> bool:
    """As release 0.1.0 connected a client. A lesson that waited for its file there would never come."""
    file = turn.store.project / turn.client.hooks_file
    hooks = file.read_bytes() if file.is_file() else b""
    return b"hook UserPromptSubmit" in hooks and b"hook PostToolUse" not in hooks


def _fitting(turn: Turn, prompt: str, meaning: Meaning | None) -> list[tuple[Lesson, float]]:
    store, tx = turn.store, turn.tx
    wanted, floor = max(tx.config.recall.limit, _CANDIDATES), _RULE_FLOOR * tx.config.recall.floor
    best = without_set_aside(tx, relevant(store, tx, prompt, (), meaning, wanted)[:wanted])
    hits = ((tx.get(Lesson, each), why) for each, why in best)
    return [(each, why.relevance) for each, why in hits if why.relevance >= floor or not _is_rule(store, each)]


def _is_rule(store: Store, lesson: Lesson) -> bool:
    """An agent's version of a rule, which gives it cues, is still that rule."""
    written_down = lesson.origin != "agent" or lesson.replaces
    return bool(lesson.source and written_down and os.path.isfile(store.project / lesson.source))


def _is_about_other_code(store: Store, lesson: Lesson, names: set[str]) -> bool:
    """A rule that quotes code will come with an edit of that code, unless the prompt names it."""
    own = marked_as_code(lesson.text)
    return bool(own) and own.isdisjoint(names) and _is_rule(store, lesson)


def _waits_for_its_pattern(lesson: Lesson, prompt: str, names: set[str]) -> bool:
    if not has_its_own_code(lesson) or not names.isdisjoint(identifiers([lesson.text])):
        return False
    said = prompt.encode(errors="replace")
    return not any(compiled(each).search(said) for each in lesson.on_code or ())


def at_prompt(turn: Turn, meaning: Meaning | None) -> None:
    conversation, tx = turn.conversation, turn.tx
    conversation.editing, conversation.repair, turn.told.wrote = False, None, []
    if not (prompt := _task(turn.event)):
        return
    limit, scope = tx.config.recall.limit, Scope(turn.store, (), prompt)
    hits, loaded = _fitting(turn, prompt, meaning), turn.loaded(scope.named)
    lessons = [lesson for lesson, _ in hits]
    may_wait = not _has_only_the_prompt_hook(turn)
    names = set(filter(is_compound, identifiers([prompt])))
    unsure = (lesson for lesson, relevance in hits if may_wait and relevance < SURE * tx.config.recall.floor)
    later = {each.id for each in unsure if _is_about_other_code(turn.store, each, names) or is_about_a_command(each)}
    later |= {lesson.id for lesson in lessons if may_wait and _waits_for_its_pattern(lesson, prompt, names)}
    with remembered(turn.store) as rarity:
        names = rarity.rare({name for each in lessons if each.paths for name in names & quoted(each.text)})
    now: list[Met] = []
    waiting: list[Lesson] = []
    for lesson in lessons:
        paths = turn.index.paths(lesson)
        if not paths or not may_wait:
            now.append(Met(lesson, "it fits the prompt"))
        elif named := scope.names(paths) or min(names & quoted(lesson.text), default=None):
            now.append(Met(lesson, f"the prompt names {named}"))
        else:
            waiting.append(lesson)
    # One that the agent has had keeps its place, so that a repeated prompt brings no worse ones.
    chosen = [each for each in now[:limit] if not loaded(each.lesson) and each.lesson.id not in later]
    turn.offer(chosen, limit)
    conversation.prompted = [each.lesson.id for each in chosen]
    conversation.waiting = [lesson.id for lesson in waiting[:limit]]
    conversation.places = [fixed_part(path).strip("/") for each in waiting[:limit] for path in turn.index.paths(each)]
    turn.told.seen = turn.told.seen if not waiting else []
