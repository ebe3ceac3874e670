"""Reads tokens and cost from an agent's output. What it does not say stays unknown."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# Codex's `cached_input_tokens` are part of its `input_tokens`. Anthropic's cache figures are not.
_TOKENS = (
    "input_tokens",
    "output_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "prompt_tokens",
    "completion_tokens",
)
_COSTS = ("total_cost_usd", "cost_usd", "cost")
_TRIES = 5000


class Usage(NamedTuple):
    tokens: int | None
    cost: float | None


def read_usage(output: str) -> Usage:
    """Codex reports each turn, and these add up. Otherwise the last figures are the totals."""
    tokens, cost = None, None
    for said in _objects(output):
        usage = _member(said, "usage") or _member(said, "stats") or said
        counts = _amounts(usage, ("total_tokens", "tokens"))[:1] or _amounts(usage, _TOKENS) or _by_model(usage)
        if counts:
            tokens = int(sum(counts)) + ((tokens or 0) if said.get("type") == "turn.completed" else 0)
        cost = next(iter(_amounts(said, _COSTS) + _amounts(usage, _COSTS)), cost)
    return Usage(tokens, cost)


def _by_model(stats: dict[str, Any]) -> list[float]:
    """The total of each model that Gemini CLI has used."""
    totals = []
    for model in _member(stats, "models").values():
        totals += _amounts(_member(model, "tokens"), ("total",))
    return totals


def _member(fields: object, name: str) -> dict[str, Any]:
    found = fields.get(name) if isinstance(fields, dict) else None
    return found if isinstance(found, dict) else {}


def _amounts(fields: dict[str, Any], names: tuple[str, ...]) -> list[float]:
    values = (fields.get(name) for name in names)
    return [
        float(each)
        for each in values
        if isinstance(each, int | float) and not isinstance(each, bool) and 0 <= each < math.ldexp(1, 50)
    ]


def _objects(output: str) -> Iterator[dict[str, Any]]:
    """The JSON that begins at the start of a line, amid any other output."""
    decoder, end = json.JSONDecoder(), 0
    for start in list(re.finditer(r"^\ufeff?([\[{])", output, re.MULTILINE))[-_TRIES:]:
        if start.start() >= end:
            try:
                value, end = decoder.raw_decode(output, start.start(1))
            except (ValueError, RecursionError):
                continue
            yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))
