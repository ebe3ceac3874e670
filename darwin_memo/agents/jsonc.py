"""Edits a JSON file without rewriting it, so that its comments, order and layout stay. Editors allow comments."""

import json
import re
from collections.abc import Sequence
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*,)|,(?=\s*[\]}}])")
_GAP = re.compile(r"[\s,:]*")
_PLAIN_LIST = re.compile(rf"\[\n\s*((?:{_STRING},?\s*)+)\]")

# Keys of objects and places in lists, from the top.
Keys = Sequence[str | int]


def _blanked(pattern: re.Pattern[str], source: str) -> str:
    """Spaces take the place of what goes, so positions stay as they are."""
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), source)


def _plain(source: str) -> str:
    return _blanked(_LAST_COMMA, _blanked(_COMMENT, source))


def loads(source: str) -> Any:
    return json.loads(_plain(source))


def add(source: str, keys: Sequence[str], value: Any) -> str:
    """Set the member at `keys`, which is absent; or, if it is a list that is there, extend it by `value`."""
    node, depth = loads(source), 0
    while depth < len(keys) and isinstance(node, dict) and keys[depth] in node:
        node, depth = node[keys[depth]], depth + 1
    for key in reversed(keys[depth:]):
        value = {key: value}
    if type(node) is not type(value):
        raise ValueError(
            f"{'.'.join(keys[:depth]) or 'it'} is not {'a list' if isinstance(value, list) else 'an object'}"
        )
    bare = _blanked(_COMMENT, source)
    closing = _span(source, keys[:depth])[2] - 1
    last = len(bare[:closing].rstrip())
    end = len(source[:closing].rstrip(" \t\r\n"))
    step = found[1] if (found := re.search(r'^([ \t]+)"', source, re.MULTILINE)) else "  "
    # A list of strings goes on one line, as Prettier wants it.
    laid_out = _PLAIN_LIST.sub(lambda found: json.dumps(json.loads(found[0])), json.dumps(value, indent=step))
    members = "".join(f"\n{step * depth}{line}" for line in laid_out.splitlines()[1:-1])
    before, after = {",": ("", ","), "[": ("", ""), "{": ("", "")}.get(bare[last - 1], (",", ""))
    gap = source[end:closing] if "\n" in source[end:closing] else f"\n{step * depth}"
    return f"{source[:last]}{before}{source[last:end]}{members}{after}{gap}{source[closing:]}"


def replace(source: str, keys: Keys, value: Any) -> str:
    """Give the member at `keys`, which is there, another value, on one line."""
    _, opening, end = _span(source, keys)
    return f"{source[:opening]}{json.dumps(value)}{source[end:]}"


def remove(source: str, keys: Keys) -> str:
    """Take out the member at `keys`, with its comma and its lines, and whatever held only that."""
    start, _, end = _span(source, keys)
    bare = _blanked(_COMMENT, source)
    previous = len(bare[:start].rstrip()) - 1
    following = len(bare) - len(bare[end:].lstrip())
    if len(keys) > 1 and source[:start].rstrip().endswith(("[", "{")) and re.match(r"[\s,]*[\]}]", source[end:]):
        return remove(source, keys[:-1])
    head, tail = source[:start], source[end:]
    if bare[following] == ",":
        tail = source[end:following] + source[following + 1 :]
    elif bare[previous] == ",":
        head = source[:previous] + source[previous + 1 : start]
    return (head if tail.partition("\n")[0].strip() else head.rstrip()) + tail


def _span(source: str, keys: Keys) -> tuple[int, int, int]:
    """Where the member at `keys` starts, where its value does, and where both end. Of a repeated key, the last."""
    plain, decode = _plain(source), json.JSONDecoder().raw_decode

    def skip(position: int) -> int:
        return gap.end() if (gap := _GAP.match(plain, position)) else position

    start = opening = skip(0)
    end = decode(plain, opening)[1]
    for wanted in keys:
        members: dict[str | int, tuple[int, int, int]] = {}
        position = skip(opening + 1)
        while plain[position] not in "]}":
            key, after = decode(plain, position) if plain[opening] == "{" else (len(members), position)
            members[key] = (position, skip(after), decode(plain, skip(after))[1])
            position = skip(members[key][2])
        start, opening, end = members[wanted]
    return start, opening, end
