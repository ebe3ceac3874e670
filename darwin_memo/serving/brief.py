"""The brief: the lessons with which a conversation starts."""

from collections.abc import Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from darwin_memo.base.text import tokens
from darwin_memo.ledger import room
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Lesson, cues_of
from darwin_memo.lessons.inspect import Why, why_in
from darwin_memo.lessons.lineage import is_rule
from darwin_memo.lessons.prompt import entry, fenced
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.serving.policy import NEWCOMER, Listener, Room, Verdict, decide_on_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# JOINED brief:
# The brief: the lessons with which a conversation starts.

_COMPLETE = "The brief is complete: this repository has no other lessons."
# An agent that finds the file in its commit unwarned spends a call on looking at it.
_TICKET = "A git hook adds a ticket file in .darwin-memo/ to your commit. That is as it should be."


def choose_brief(
    store: Store, tx: Transaction, listener: Listener = NEWCOMER, most_tokens: int | None = None
) -> list[Verdict]:
    """Gives a verdict on every active lesson. `most_tokens` is a limit beside `recall.brief_tokens`."""
    budget = tx.config.recall.brief_tokens
    if most_tokens is not None:
        budget = min(budget, most_tokens)
    active = [(lesson, account) for lesson, account in tx.lessons() if account.status == "active"]
    active.sort(key=lambda pair: room.place_in_line(*pair))
    lessons = [lesson for lesson, _ in active]
    return decide_on_brief(store, tx, lessons, Room(budget - _frame_tokens(), cuts=False), listener)


def room_in_brief(tx: Transaction) -> room.Room:
    """What a tick needs to know to tell whose room is needed."""
    viewer = Viewer(tx)

    @cache
    def lesson(identifier: str) -> Lesson:
        return tx.get(Lesson, identifier)

    return room.Room(
        tokens=tx.config.recall.brief_tokens - _frame_tokens(),
        lesson=lesson,
        size=cache(lambda identifier: tokens(entry(viewer.lesson(identifier)))),
        is_rule=cache(lambda identifier: is_rule(tx, lesson(identifier))),
    )


def left_out(verdicts: Sequence[Verdict]) -> int:
    return sum(verdict.outcome == "no room" for verdict in verdicts)


def brief_text(lessons: Sequence[LessonView], more: int, *, withheld: bool = False) -> str:
    """Nothing, if there is no lesson to show. In the holdout it does not say what else there is."""
    if not lessons:
        return ""
    if withheld:
        return fenced(lessons, closing=_TICKET)
    extent = _incomplete(more) if more else _COMPLETE
    return fenced(lessons, closing=f"{extent} {_TICKET}")


def brief_tokens(lessons: Sequence[LessonView]) -> int:
    return _frame_tokens() + sum(tokens(entry(lesson)) for lesson in lessons) if lessons else 0


def _frame_tokens() -> int:
    return tokens(fenced([], closing=f"{_incomplete(10_000)} {_TICKET}"))


def _incomplete(more: int) -> str:
    return f"The brief had no room for {count(more, 'more lesson')}. Each comes when your work meets it."


# JOINED rendered:
# What a rendered block that the client has loaded means for the brief.


def with_rendered(verdicts: list[Verdict], rendered: Mapping[str, LessonView]) -> list[Verdict]:
    """A lesson in the block is part of the model's brief, even if it would find no room today."""
    amended = []
    for verdict in verdicts:
        lesson = rendered.get(verdict.candidate.lesson)
        if lesson and verdict.outcome == "no room":
            amended.append(Verdict(verdict.candidate, "served", "It stands in a rendered block.", lesson))
        else:
            amended.append(verdict)
    return amended


# JOINED reasons:
# `why`, with how the lesson reaches an agent, or why it does not.


def why(store: Store, lesson: str) -> Why:
    with store.transaction() as tx:
        found = why_in(store, tx, lesson)
        if found.status != "active":
            return replace(found, serving="It is not served, since it is not active.")
        verdict = next(verdict for verdict in choose_brief(store, tx) if verdict.candidate.lesson == found.id)
    if verdict.outcome == "served":
        return replace(found, serving="It is in the brief, with which each conversation starts.")
    if verdict.outcome != "no room":
        return replace(found, serving=f"It is not served. {verdict.reason}")
    later = "when a prompt or query fits it"
    if found.paths or any(cues_of(found).values()):
        later = f"when the work meets its paths or cues, or {later}"
    return replace(found, serving=f"The brief has no room for it. It comes {later}.")
