"""Which lessons wait for their own pattern, instead of coming with any work on their topic."""

from darwin_memo.ledger.records import Lesson

# In floors. A lesson that fits this well does not wait for its code or command: by then the mistake may be made.
SURE = 2.0


def has_its_own_code(lesson: Lesson) -> bool:
    """An agent that gave `on_code` has said which code its lesson is for. Work on the same topic is not enough."""
    return lesson.origin == "agent" and bool(lesson.on_code) and not lesson.forbid


def is_about_a_command(lesson: Lesson) -> bool:
    """An agent that gave `on_command` or `on_error` has said when its lesson matters."""
    return lesson.origin == "agent" and bool(lesson.on_command or lesson.on_error)
