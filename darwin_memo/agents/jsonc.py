"""Reads JSON with comments and trailing commas, as editors allow, and edits it so that its comments and layout stay."""

import json
import re
from collections.abc import Sequence
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*"'
# In these two, the first group matches what must be passed over.
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*,)|,(?=\s*[\]}}])")
_SEPARATORS = re.compile(r"[\s,:]*")
_LIST_OF_STRINGS = re.compile(rf"\[\n\s*((?:{_STRING},?\s*)+)\]")

# The way to a member from the top: keys of objects and indexes of lists.
Keys = Sequence[str | int]
# Where a member starts, where its value starts, and where both end.
_Span = tuple[int, int, int]


def loads(source: str) -> Any:
    return json.loads(_as_strict_json(source))


def add(source: str, keys: Sequence[str], value: Any) -> str:
    """Set the member at `keys`, which is absent; or, if it is a list that is there, extend it by `value`."""
    container = loads(source)
    depth = 0
    while depth < len(keys) and isinstance(container, dict) and keys[depth] in container:
        container = container[keys[depth]]
        depth += 1
    for missing_key in reversed(keys[depth:]):
        value = {missing_key: value}
    if type(container) is not type(value):
        name = ".".join(keys[:depth]) or "it"
        expected = "a list" if isinstance(value, list) else "an object"
        raise ValueError(f"{name} is not {expected}")
    return _append_members(source, keys[:depth], value)


def replace(source: str, keys: Keys, value: Any) -> str:
    """Give the member at `keys`, which is there, another value, on one line."""
    _, value_start, end = _find(source, keys)
    return f"{source[:value_start]}{json.dumps(value)}{source[end:]}"


def remove(source: str, keys: Keys) -> str:
    """Take out the member at `keys`, with its comma and its lines, and whatever held only that."""
    start, _, end = _find(source, keys)
    head = source[:start]
    tail = source[end:]
    is_alone = head.rstrip().endswith(("[", "{")) and re.match(r"[\s,]*[\]}]", tail)
    if is_alone and len(keys) > 1:
        return remove(source, keys[:-1])
    uncommented = _COMMENT.sub(_blank, source)
    previous = len(uncommented[:start].rstrip()) - 1
    following = len(uncommented) - len(uncommented[end:].lstrip())
    if uncommented[following] == ",":
        tail = source[end:following] + source[following + 1 :]
    elif uncommented[previous] == ",":
        head = source[:previous] + source[previous + 1 : start]
    rest_of_line = tail.partition("\n")[0]
    if not rest_of_line.strip():
        head = head.rstrip()
    return head + tail


def _as_strict_json(source: str) -> str:
    return _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, source))


def _blank(match: re.Match[str]) -> str:
    """Spaces in place of a comment or comma, so that positions stay as they are."""
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _append_members(source: str, keys: Keys, value: Any) -> str:
    """Write the members of `value` at the end of the object or list at `keys`."""
    _, _, end = _find(source, keys)
    closing_bracket = end - 1
    code = _COMMENT.sub(_blank, source)[:closing_bracket].rstrip()
    code_and_comments = source[:closing_bracket].rstrip(" \t\r\n")
    comments = code_and_comments[len(code) :]
    indent = _indent_of(source)
    new_line = "\n" + indent * len(keys)
    members = "".join(new_line + line for line in _member_lines(value, indent))
    if code.endswith(","):
        addition = f"{comments}{members},"
    elif code.endswith(("[", "{")):
        addition = f"{comments}{members}"
    else:
        addition = f",{comments}{members}"
    gap = source[len(code_and_comments) : closing_bracket]
    if "\n" not in gap:
        gap = new_line
    return f"{source[: len(code)]}{addition}{gap}{source[closing_bracket:]}"


def _indent_of(source: str) -> str:
    match = re.search(r'^([ \t]+)"', source, re.MULTILINE)
    return match[1] if match else "  "


def _member_lines(value: Any, indent: str) -> list[str]:
    """The lines between the outer brackets of `value`. A list of strings goes on one line, as Prettier wants it."""

    def on_one_line(match: re.Match[str]) -> str:
        return json.dumps(json.loads(match[0]))

    laid_out = _LIST_OF_STRINGS.sub(on_one_line, json.dumps(value, indent=indent))
    return laid_out.splitlines()[1:-1]


def _find(source: str, keys: Keys) -> _Span:
    strict = _as_strict_json(source)
    start = value_start = _skip_separators(strict, 0)
    _, end = json.JSONDecoder().raw_decode(strict, value_start)
    for key in keys:
        start, value_start, end = _members(strict, value_start)[key]
    return start, value_start, end


def _members(strict: str, opening_bracket: int) -> dict[str | int, _Span]:
    """Where the members of an object or list are, by key or index. Of a repeated key, the last counts."""
    decoder = json.JSONDecoder()
    members: dict[str | int, _Span] = {}
    start = _skip_separators(strict, opening_bracket + 1)
    while strict[start] not in "]}":
        if strict[opening_bracket] == "{":
            key, key_end = decoder.raw_decode(strict, start)
            value_start = _skip_separators(strict, key_end)
        else:
            key = len(members)
            value_start = start
        _, end = decoder.raw_decode(strict, value_start)
        members[key] = (start, value_start, end)
        start = _skip_separators(strict, end)
    return members


def _skip_separators(strict: str, position: int) -> int:
    match = _SEPARATORS.match(strict, position)
    return match.end() if match else position
