"""What a rendered block that the client has loaded means for the brief."""

from collections.abc import Mapping

from darwin_memo.lessons.views import LessonView
from darwin_memo.serving.policy import Verdict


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
