"""The brief: the lessons with which a conversation starts."""

from collections.abc import Sequence
from functools import cache

from darwin_memo.base.text import tokens
from darwin_memo.ledger import room
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.lineage import is_rule
from darwin_memo.lessons.prompt import entry, fenced
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.serving.policy import NEWCOMER, Listener, Room, Verdict, decide_on_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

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
