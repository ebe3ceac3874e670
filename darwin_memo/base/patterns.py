"""A lesson's patterns. They are RE2, whose time grows only with the text, so none can hang a hook."""

import re
from collections.abc import Iterator
from functools import lru_cache

TYPE_CHECKING = False  # A hook with nothing to say imports this, and has no time for `typing`.
if TYPE_CHECKING:
    from typing import Any

_ESCAPE = re.compile(r"\\Q.*?(?:\\E|$)|\\.")
_LINE_ENDS = {r"\A": "^", r"\z": "$"}


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str) -> "Any":
    """Compile it so that one search of a whole text does what a search of each line would. Raises ValueError."""
    import re2

    try:
        return re2.compile(_multiline(pattern), _options())
    except re2.error as error:
        reason = str(error)
        if isinstance(error.args[0], bytes):
            reason = error.args[0].decode(errors="replace")
        raise ValueError(reason.replace("(?m)", "")) from None


def matching_lines(pattern: str, text: bytes) -> Iterator[int]:
    """The index of each line that matches. A pattern that is invalid, or matches the empty text, matches nothing."""
    try:
        search = compile_pattern(pattern).search
    except ValueError:
        return
    position = line = 0
    while position < len(text):
        match = search(text, position)
        if not match or search(b""):
            return
        line += text.count(b"\n", position, match.start())
        yield line
        line_end = text.find(b"\n", match.start())
        if line_end < 0:
            return
        position = line_end + 1
        line += 1


def patterns_that_may_match(patterns: list[str], text: bytes) -> set[str]:
    """The patterns that match somewhere, found in one pass. All of them, if RE2 cannot take them together."""
    if not patterns or not text:
        return set()
    pattern_set = _compiled_set(tuple(patterns))
    if not pattern_set:
        return set(patterns)
    return {patterns[index] for index in pattern_set.Match(text) or ()}


@lru_cache(maxsize=16)
def _compiled_set(patterns: tuple[str, ...]) -> "Any":
    import re2

    pattern_set = re2.Set.SearchSet(_options())
    try:
        for pattern in patterns:
            pattern_set.Add(_multiline(pattern))
        pattern_set.Compile()
    except re2.error:
        return None
    return pattern_set


def _multiline(pattern: str) -> bytes:
    """Make the anchors for the text's start and end match at those of each line."""
    by_line = _ESCAPE.sub(lambda escape: _LINE_ENDS.get(escape[0], escape[0]), pattern)
    return f"(?m){by_line}".encode()


def _options() -> "Any":
    import re2

    options = re2.Options()
    options.never_nl = True
    options.never_capture = True
    options.log_errors = False
    return options
