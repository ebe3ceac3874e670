"""The brief: which lessons a conversation starts with, how they are worded, and why a lesson is among them or not."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from darwin_memo.base.text import estimate_tokens
from darwin_memo.ledger.records import Lesson, cues_of
from darwin_memo.ledger.room import Room, place_in_line
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.lineage import is_rule
from darwin_memo.lessons.prompt import entry_tokens, fenced
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.serving.policy import NEWCOMER, Budget, Listener, Verdict, decide_on_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

if TYPE_CHECKING:
    from darwin_memo.lessons.inspect import Why

_COMPLETE_NOTE = "The brief is complete: there are no other lessons to fetch."
# An agent that finds the file in its commit unwarned spends a call on looking at it.
_TICKET_NOTE = "A git hook adds a ticket file in .darwin-memo/ to your commit. That is as it should be."


def choose_brief(tx: Transaction, listener: Listener = NEWCOMER, max_tokens: int | None = None) -> list[Verdict]:
    """Gives a verdict on every active lesson. `max_tokens` is a second limit, beside `recall.brief_tokens`."""
    allowed_tokens = tx.config.recall.brief_tokens
    if max_tokens is not None:
        allowed_tokens = min(allowed_tokens, max_tokens)
    active = [(lesson, account) for lesson, account in tx.lessons() if account.status == "active"]
    active.sort(key=lambda pair: place_in_line(*pair))
    lessons = [lesson for lesson, _ in active]
    return decide_on_brief(tx, lessons, Budget(allowed_tokens - _frame_tokens(), may_cut=False), listener)


def with_rendered(verdicts: list[Verdict], rendered: Mapping[str, LessonView]) -> list[Verdict]:
    """Counts as served each lesson of a rendered block that the client has loaded, even if it finds no room today."""
    amended = []
    for verdict in verdicts:
        lesson = rendered.get(verdict.candidate.lesson)
        if lesson and verdict.outcome == "no room":
            amended.append(Verdict(verdict.candidate, "served", "It stands in a rendered block.", lesson))
        else:
            amended.append(verdict)
    return amended


def count_left_out(verdicts: Sequence[Verdict]) -> int:
    """How many lessons found no room."""
    return sum(verdict.outcome == "no room" for verdict in verdicts)


def brief_text(lessons: Sequence[LessonView], left_out_count: int, *, withheld: bool = False) -> str:
    """The brief as the agent reads it, or "" without lessons. In the holdout it does not say what else there is."""
    if not lessons:
        return ""
    if withheld:
        closing = _TICKET_NOTE
    elif left_out_count:
        closing = f"{_incomplete_note(left_out_count)} {_TICKET_NOTE}"
    else:
        closing = f"{_COMPLETE_NOTE} {_TICKET_NOTE}"
    return fenced(lessons, closing=closing)


def brief_tokens(lessons: Sequence[LessonView]) -> int:
    if not lessons:
        return 0
    return _frame_tokens() + sum(entry_tokens(lesson) for lesson in lessons)


def room_in_brief(tx: Transaction) -> Room:
    """The size of the brief and of each lesson in it, from which a tick tells whose room is needed."""
    viewer = Viewer(tx)

    @cache
    def lesson(lesson_id: str) -> Lesson:
        return tx.get(Lesson, lesson_id)

    @cache
    def size(lesson_id: str) -> int:
        return entry_tokens(viewer.lesson(lesson_id))

    @cache
    def is_a_rule(lesson_id: str) -> bool:
        return is_rule(tx, lesson(lesson_id))

    return Room(tokens=tx.config.recall.brief_tokens - _frame_tokens(), lesson=lesson, size=size, is_rule=is_a_rule)


def explain_lesson(store: Store, lesson: str) -> "Why":
    """The report of the `why` command, with a sentence on how the lesson reaches an agent, or why it does not."""
    from darwin_memo.lessons.inspect import why_in  # The hooks import this module, and have no time for that one.

    with store.transaction() as tx:
        report = why_in(store, tx, lesson)
        if report.status != "active":
            return replace(report, serving="It is not served, since it is not active.")
        verdicts = {verdict.candidate.lesson: verdict for verdict in choose_brief(tx)}
    return replace(report, serving=_describe_serving(report, verdicts[report.id]))


def _describe_serving(lesson: "Why", verdict: Verdict) -> str:
    if verdict.outcome == "served":
        return "It is in the brief, with which each conversation starts."
    if verdict.outcome != "no room":
        return f"It is not served. {verdict.reason}"
    when = "when a prompt or query fits it"
    if lesson.paths or any(cues_of(lesson).values()):
        when = f"when the work meets its paths or cues, or {when}"
    return f"The brief has no room for it. It comes {when}."


def _frame_tokens() -> int:
    """The most that the text around the lessons takes."""
    return estimate_tokens(fenced([], closing=f"{_incomplete_note(10_000)} {_TICKET_NOTE}"))


def _incomplete_note(left_out_count: int) -> str:
    return f"The brief had no room for {count(left_out_count, 'more lesson')}. Each comes when your work meets it."
