"""When the tests first pass after an edit, a commit is near: the time to report, and to save what was learned.

Asked at a stop instead, each answer would cost another turn and another commit.
"""

from datetime import datetime

from darwin_memo.agents.turn import Turn
from darwin_memo.cues.file_types import is_code, is_test
from darwin_memo.cues.lines import covers
from darwin_memo.cues.meeting import FEW
from darwin_memo.ledger.records import short
from darwin_memo.tasks.tickets import Caller

_SAVE = (
    "If you had to find out something that the next agent here will need too and would not see at a glance (a trap, "
    "a convention, how a part behaves), save it with memory_add: one fact a lesson. Whoever opens one of its paths "
    "will be shown it, so give only the files whose next editor needs it. Save nothing that your change or the rule "
    "files already say."
)


def remind(turn: Turn) -> None:
    """Once in a conversation. A repair has its own question, and files that have their lessons need none."""
    conversation = turn.conversation
    conversation.reminded = True
    if not turn.tx.config.recall.questions:
        return
    turn.work.publish(Caller())
    parts = [feedback_question(lessons)] if (lessons := unreported(turn)) else []
    code = [path for path in conversation.edited if is_code(path) and not is_test(path)]
    repaired = any(each.telling and each.passed for each in conversation.failures)
    if not repaired and any(_has_room(turn, path) for path in code):
        parts.append(_SAVE)
    turn.questions += ["Before you commit:", *parts] if parts else []


def _has_room(turn: Turn, path: str) -> bool:
    """Not if the agent has just saved a lesson about it unasked."""
    index = turn.index
    saved = [each.at for each in index.near(path) if each.origin == "agent" and covers(index.paths(each))(path)]
    return len(saved) < FEW and all(datetime.fromisoformat(at).timestamp() < turn.conversation.began for at in saved)


def unreported(turn: Turn) -> list[str]:
    """Not one with a finding: the change itself shows what became of that."""
    ticket, conversation = turn.work.ticket(), turn.conversation
    if ticket is None:
        return []
    known = {lesson for told in conversation.told.values() for lesson in told.knows}
    said = {*(ticket.applied or ()), *ticket.ignored, *ticket.unrelated, *(each.lesson for each in turn.offers)}
    return [
        lesson
        for lesson in ticket.ranks
        if lesson in known - said
        and f"{ticket.id} {lesson}" not in conversation.asked
        and "finding" not in ticket.sights.get(lesson, ())
    ]


def feedback_question(lessons: list[str]) -> str:
    return (
        f"You were shown the lessons {', '.join(map(short, lessons))}. Call memory_feedback once, with each under "
        "applied, ignored (relevant, but not followed), unrelated or disputed (wrong or out of date)."
    )
