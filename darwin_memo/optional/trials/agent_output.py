"""Reads what a run took from an agent's JSON output: tokens, cost, tool calls and the commands that failed.

It knows the streams of Claude Code, Codex and Gemini CLI. What an agent does not say stays unknown.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from darwin_memo.agents.commands import has_failed, has_passed, program_and_targets
from darwin_memo.agents.cures import error_cue, error_line, failed_cases
from darwin_memo.agents.events import Event
from darwin_memo.ledger.hashing import digest

# Begins the name of each run's folder, which therefore says nothing about an error.
RUN_FOLDER_PREFIX = "darwin-memo-agent-"
# Codex's `cached_input_tokens` are part of its `input_tokens`. Anthropic's cache figures are not.
_TOKEN_FIELDS = (
    "input_tokens",
    "output_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "prompt_tokens",
    "completion_tokens",
)
_COST_FIELDS = ("total_cost_usd", "cost_usd", "cost")
_MAX_AMOUNT = 2**50
_MAX_JSON_ATTEMPTS = 50_000
_CODEX_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search")


class Usage(NamedTuple):
    tokens: int | None
    cost: float | None


class Activity(NamedTuple):
    """`failures` has a hash of each different error that a command ended in."""

    tool_calls: int | None
    failures: tuple[str, ...] | None


class _ToolCall(NamedTuple):
    """`command` is empty for a tool other than the shell. `failed` is None where the client gives no exit code."""

    command: str
    output: str = ""
    failed: bool | None = None


def read_usage(output: str) -> Usage:
    """Reads tokens and cost. Codex reports each turn, and these add up. Otherwise the last figures are the totals."""
    tokens: int | None = None
    cost = None
    for event in _json_objects(output):
        usage = _object_at(event, "usage") or _object_at(event, "stats") or event
        if counts := _token_counts(usage):
            earlier_turns = tokens if event.get("type") == "turn.completed" else None
            tokens = int(sum(counts)) + (earlier_turns or 0)
        if costs := _amounts(event, _COST_FIELDS) + _amounts(usage, _COST_FIELDS):
            cost = costs[0]
    return Usage(tokens, cost)


def read_activity(output: str) -> Activity:
    """Counts the tool calls of a stream, and notes its failures. A summary can give only a count."""
    events = list(_json_objects(output))
    calls = [*_paired_calls(events), *_codex_calls(events)]
    is_stream = any(event.get("type") in ("assistant", "init", "thread.started") for event in events)
    if not calls and not is_stream:
        return Activity(_stated_tool_calls(events), None)
    failures = {_failure_in(call) for call in calls}
    return Activity(len(calls), tuple(sorted(failure for failure in failures if failure)))


def has_run(output: str, patterns: Sequence[str]) -> bool:
    """Whether a stream shows a command that a lesson's `needs_run` asks for, however it ended."""
    events = list(_json_objects(output))
    for call in (*_paired_calls(events), *_codex_calls(events)):
        event = Event("PostToolUse", "")
        event.command = call.command
        event.failed = False
        if any(has_passed(pattern, event) for pattern in patterns):
            return True
    return False


def _paired_calls(events: list[dict[str, Any]]) -> list[_ToolCall]:
    """Claude Code and Gemini CLI print a call and its result apart, with one id."""
    calls: dict[str, _ToolCall] = {}
    for block in _blocks(events):
        call_id = _text_at(block, "tool_use_id") or _text_at(block, "tool_id") or _text_at(block, "id")
        if block.get("type") == "tool_use":
            arguments = _object_at(block, "input") or _object_at(block, "parameters")
            calls[call_id] = _ToolCall(_text_at(arguments, "command"))
        elif block.get("type") == "tool_result" and call_id in calls:
            failed = None
            if "is_error" in block:
                failed = bool(block["is_error"])
            output = _text_at(block, "content") or _text_at(block, "output")
            calls[call_id] = _ToolCall(calls[call_id].command, output, failed)
    return list(calls.values())


def _blocks(events: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each event, and the parts of its message."""
    for event in events:
        yield event
        content = _object_at(event, "message").get("content")
        if isinstance(content, list):
            yield from (block for block in content if isinstance(block, dict))


def _codex_calls(events: list[dict[str, Any]]) -> Iterator[_ToolCall]:
    for event in events:
        item = _object_at(event, "item")
        if event.get("type") == "item.completed" and item.get("type") in _CODEX_TOOLS:
            command = re.sub(r"""(?s)^\S*sh -l?c (["'])(.*)\1$""", r"\2", _text_at(item, "command"))
            yield _ToolCall(command, _text_at(item, "aggregated_output"), bool(item.get("exit_code")))


def _stated_tool_calls(events: list[dict[str, Any]]) -> int | None:
    for event in reversed(events):
        gemini_tools = _object_at(_object_at(event, "stats"), "tools")
        if stated := _amounts(event, ("tool_calls",)) + _amounts(gemini_tools, ("totalCalls",)):
            return int(stated[0])
    return None


def _failure_in(call: _ToolCall) -> str | None:
    """A hash of the pattern by which a lesson would know the call's error. None if it has no such error."""
    event = Event("PostToolUse", "")
    event.command = call.command
    event.output = call.output
    event.failed = call.failed
    if not program_and_targets(call.command) or not has_failed(event):
        return None
    cue = error_cue(error_line(call.output), failed_cases(call.output), lambda word: RUN_FOLDER_PREFIX not in word)
    return cue and digest(cue)[:16]


def _json_objects(output: str) -> Iterator[dict[str, Any]]:
    """The JSON objects that begin at the start of a line, alone or in a list, amid any other output."""
    decoder = json.JSONDecoder()
    openings = list(re.finditer(r"^\ufeff?([\[{])", output, re.MULTILINE))
    end = 0
    for opening in openings[-_MAX_JSON_ATTEMPTS:]:
        if opening.start() < end:
            continue
        try:
            value, end = decoder.raw_decode(output, opening.start(1))
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict):
            yield value
        else:
            yield from (item for item in value if isinstance(item, dict))


def _token_counts(usage: dict[str, Any]) -> list[float]:
    """Counts that add up to the tokens used: a total, else its parts, else Gemini CLI's total for each model."""
    if totals := _amounts(usage, ("total_tokens", "tokens")):
        return totals[:1]
    if parts := _amounts(usage, _TOKEN_FIELDS):
        return parts
    for model in _object_at(usage, "models").values():
        totals += _amounts(_object_at(model, "tokens"), ("total",))
    return totals


def _object_at(fields: object, name: str) -> dict[str, Any]:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, dict) else {}


def _text_at(fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    return value if isinstance(value, str) else ""


def _amounts(fields: dict[str, Any], names: tuple[str, ...]) -> list[float]:
    """The values of these fields that are plausible numbers."""
    amounts = []
    for name in names:
        value = fields.get(name)
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _MAX_AMOUNT:
            amounts.append(float(value))
    return amounts
