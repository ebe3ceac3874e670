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
def compiled(pattern: str) -> "Any":
    """Made so that one search of a whole text does what a search of each line would. Raises ValueError."""
    import re2

    try:
        return re2.compile(_source(pattern), _options())
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise ValueError(reason.replace("(?m)", "")) from None


def _source(pattern: str) -> bytes:
    return f"(?m){_ESCAPE.sub(lambda escape: _LINE_ENDS.get(escape[0], escape[0]), pattern)}".encode()


def _options() -> "Any":
    import re2

    options = re2.Options()
    options.never_nl, options.never_capture, options.log_errors = True, True, False
    return options


def worth_trying(patterns: list[str], text: bytes) -> set[str]:
    """Those that match somewhere, found in one pass. All of them, if RE2 cannot take them together."""
    if not (patterns and text):
        return set()
    together = _together(tuple(patterns))
    return {patterns[index] for index in together.Match(text) or ()} if together else set(patterns)


@lru_cache(maxsize=16)
def _together(patterns: tuple[str, ...]) -> "Any":
    import re2

    together = re2.Set.SearchSet(_options())
    try:
        for pattern in patterns:
            together.Add(_source(pattern))
        together.Compile()
    except re2.error:
        return None
    return together


def matching_lines(pattern: str, text: bytes) -> Iterator[int]:
    """The index of each line that matches. A pattern that a hand edit has spoilt matches nothing."""
    try:
        search = compiled(pattern).search
    except ValueError:
        return
    position = line = 0
    while position < len(text) and (found := search(text, position)) and not search(b""):
        line += text.count(b"\n", position, found.start())
        yield line
        position, line = text.find(b"\n", found.start()) + 1 or len(text), line + 1
