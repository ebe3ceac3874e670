"""The brief: the lessons with which a conversation starts."""

from collections.abc import Sequence

from darwin_memo.base.text import tokens
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Lesson, cues_of
from darwin_memo.ledger.state import Account
from darwin_memo.lessons.prompt import entry, fenced
from darwin_memo.lessons.views import LessonView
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
    active.sort(key=lambda pair: _place_in_line(*pair))
    lessons = [lesson for lesson, _ in active]
    return decide_on_brief(store, tx, lessons, Room(budget - _frame_tokens(), cuts=False), listener)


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


def _place_in_line(lesson: Lesson, account: Account) -> tuple[bool, bool, float, int]:
    """Pinned lessons, then those that no path or cue could bring later, then by energy and evidence."""
    can_come_later = bool(lesson.paths or cues_of(lesson))
    evidence = account.paid + account.standings.get("caught", 0) + account.standings.get("applied", 0)
    return not account.pinned, can_come_later, -account.energy, -evidence
