"""Adds to a JSON file without rewriting it, so that its comments, order and layout stay. Editors allow comments."""

import json
import re
from collections.abc import Sequence
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*,)|,(?=\s*[\]}}])")
_TOKEN = re.compile(rf"({_STRING})\s*:\s*|{_STRING}|[\[\]{{}}]")


def _blanked(pattern: re.Pattern[str], source: str) -> str:
    """Spaces take the place of what goes, so positions stay as they are."""
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), source)


def loads(source: str) -> Any:
    return json.loads(_blanked(_LAST_COMMA, _blanked(_COMMENT, source)))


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
    closing = _closing(bare, list(keys[:depth]))
    last = len(bare[:closing].rstrip())
    end = len(source[:closing].rstrip())
    step = found[1] if (found := re.search(r'^([ \t]+)"', source, re.MULTILINE)) else "  "
    lines = json.dumps(value, indent=step).splitlines()[1:-1]
    members = "".join(f"\n{step * depth}{line}" for line in lines)
    comma = "" if bare[last - 1] in "[{," else ","
    return f"{source[:last]}{comma}{source[last:end]}{members}\n{step * depth}{source[closing:]}"


def _closing(bare: str, keys: list[str]) -> int:
    """Where the container at `keys` ends. Of a key that is given twice, the last counts, as it does for readers."""
    path: list[str | None] = []
    key, position = None, -1
    for token in _TOKEN.finditer(bare):
        if token[0] in ("[", "{"):
            path.append(key)
        elif token[0] in ("]", "}"):
            position = token.start() if path[1:] == keys else position
            path.pop()
        key = json.loads(token[1]) if token[1] else None
    return position
