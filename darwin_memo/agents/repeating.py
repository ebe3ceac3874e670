"""Which rules of a file that the client has loaded itself are worth saying again."""

import re

from darwin_memo.agents.turn import Turn
from darwin_memo.cues.meeting import Met
from darwin_memo.lessons.importers.prose import directs, warns

# As a docstring does, "`parse(sql)`: Parse a statement" puts what the code does as an order.
_DEFINITION = re.compile(r"(?m)^[ *-]*(?:`[^`\n]+`, )*`[^`\n]+\)`(?::| [—-]) \w+")


def worth_repeating(turn: Turn, met: list[Met], files: list[str]) -> list[Met]:
    """Of what the client has loaded itself, an order is worth a reminder. A description of the code is not."""
    if not met:
        return met
    loaded = turn.loaded(files)
    return [each for each in met if not loaded(each.lesson) or _instructs(each.lesson.text)]


def _instructs(text: str) -> bool:
    """The words that tell are English, so a text in another script always may."""
    foreign = any(letter.isalpha() and not letter.isascii() for letter in text)
    return foreign or warns(text) or any(map(directs, re.split(r"\n|[.:;—] ", _DEFINITION.sub("", text))))
