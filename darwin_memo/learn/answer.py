"""Reads the agent's answer. It is as little trusted as the history that the agent read."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.learn.prompt import PRINT

Strings = list[str] | str | None
# An object, or the text of a line that began like one and is not JSON.
Line = dict[str, Any] | str
_LESSON = re.compile(r'\{\s*"text"[^\n]*')
_OPENING = re.compile(r'\{\s*"')
_NOTHING = re.compile(r"^\s*\[\s*\]\s*$", re.MULTILINE)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)


class Suggestion(msgspec.Struct, kw_only=True):
    """A lesson, a new version of those that it `replaces`, a lesson to `remove`, or a change to a rule `file`.

    It has no origin, source, kind or status: those are not the agent's to say.
    """

    text: str = ""
    when: str | None = None
    evidence: Strings = None
    paths: Strings = None
    on_code: Strings = None
    on_command: Strings = None
    on_error: Strings = None
    forbid: Strings = None
    needs: Strings = None
    needs_run: Strings = None
    replaces: Strings = None
    remove: str | None = None
    file: str | None = None
    old: str = ""
    new: str = ""


def listed(strings: Strings) -> list[str]:
    return [strings] if isinstance(strings, str) else strings or []


def read_answer(printed: str) -> list[Line]:
    """Its objects, whatever fences, chatter or arrays stand around them. The error's message goes on from "it"."""
    _, echo, answer = printed.rpartition(PRINT)
    lines = list(_lines(answer))
    if any(isinstance(line, dict) for line in lines) or (not lines and _NOTHING.search(answer)):
        return lines
    if not answer.strip():
        raise MemoError("it repeated the prompt." if echo else "it printed nothing.")
    raise MemoError(f"it printed no lesson as JSON Lines. Its answer began: {one_line(mask(answer), 120)}")


def _lines(answer: str) -> Iterator[Line]:
    mended = _ESCAPE.sub(_mend_escape, answer)
    decoder = json.JSONDecoder(strict=False)
    end = 0
    for opening in _OPENING.finditer(mended):
        if opening.start() < end:
            continue
        try:
            fields, stop = decoder.raw_decode(mended, opening.start())
        except (ValueError, RecursionError):
            if broken := _LESSON.match(mended, opening.start()):
                yield broken[0]
            continue
        if not fields.keys().isdisjoint(("text", "remove", "replaces", "file")):
            end = stop
            yield fields


def _mend_escape(escape: re.Match[str]) -> str:
    r"""Models forget to double a pattern's backslash. JSON would refuse `\s`, and take `\b` for a backspace."""
    return escape[0] if escape[1][1:] or escape[1] in '"\\/nrt' else f"\\{escape[0]}"
