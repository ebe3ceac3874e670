"""Claude Code."""

import os

from darwin_memo.agents.clients.payload import (
    Payload,
    edit_from_diff,
    edits_from_arguments,
    files_read,
    first_text,
    joined_output,
    list_at,
    path_argument,
    value_at,
)
from darwin_memo.agents.clients.protocol import PROGRAM, Client, RuleLoading, as_strings, setting_values
from darwin_memo.agents.events import AFTER_TOOL, Edit, Event

_EDIT_TOOLS = "Edit|MultiEdit|Write|NotebookEdit"
_CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")


class ClaudeCode(Client):
    name = "claude-code"
    title = "Claude Code"
    delivers = (
        "SessionStart",
        "SubagentStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "Stop",
    )
    start_room = 10_000

    server_file = ".mcp.json"
    mcp_name = "claude-code"
    hooks_file = ".claude/settings.json"
    hooks = (
        ("SessionStart", "SessionStart", ""),
        ("SubagentStart", "SubagentStart", ""),
        ("UserPromptSubmit", "UserPromptSubmit", ""),
        ("PreToolUse", "PreToolUse", f"Bash|{_EDIT_TOOLS}"),
        ("PostToolUse", "PostToolUse", f"Bash|Read|{_EDIT_TOOLS}"),
        ("PostToolUseFailure", "PostToolUseFailure", "Bash"),
        ("Stop", "Stop", ""),
        ("PreCompact", "PreCompact", ""),
        ("SessionEnd", "SessionEnd", ""),
    )
    earlier_matcher = "Bash"
    off_switches = (
        (hooks_file, ("disableAllHooks",), True),
        (".claude/settings.local.json", ("disableAllHooks",), True),
    )
    server_steps = (
        "Start Claude Code here, trust the folder and approve the darwin-memo server.",
        "Allow its tools: add mcp__darwin-memo in /permissions, or to --allowedTools for `claude -p`.",
    )

    def server(self) -> Payload:
        # Without `alwaysLoad`, the model has to search for our tools before it can call one.
        return super().server() | {"alwaysLoad": True}

    def bare_command(self, name: str) -> str:
        return f"{PROGRAM} hook {name}"

    def fill_in(self, event: Event, payload: Payload) -> None:
        tool = first_text(payload, "tool_name")
        arguments = payload.get("tool_input")
        if tool == "Bash":
            _fill_in_command(event, payload)
        elif event.name != "PostToolUseFailure":
            if tool == "Read":
                event.read = files_read(event, arguments)
            elif tool in _EDIT_TOOLS.split("|"):
                event.edits = _edits(event, arguments, payload.get("tool_response"))

    def rules(self, project: str) -> RuleLoading:
        names = _CLAUDE_FILES if _has_claude_file(project) else ("AGENTS.md",)
        settings_files = (
            os.path.expanduser("~/.claude/settings.json"),
            f"{project}/.claude/settings.json",
            f"{project}/.claude/settings.local.json",
        )
        excluded = []
        for value in setting_values(settings_files, "claudeMdExcludes"):
            excluded += as_strings(value)
        return RuleLoading(
            (*names, ".claude/rules/**/*.md"),
            files_above=names,
            files_below=("CLAUDE.md", "CLAUDE.local.md"),
            importing_files=(".md",),
            max_import_depth=4,
            hides_comments=True,
            follows_paths=True,
            excluded=tuple(excluded),
        )

    def gives_rules_to(self, agent_type: str) -> bool:
        return agent_type not in ("Explore", "Plan")


def _fill_in_command(event: Event, payload: Payload) -> None:
    arguments = payload.get("tool_input")
    result = payload.get("tool_response")
    event.command = first_text(arguments, "command")
    event.interrupted = bool(payload.get("is_interrupt") or value_at(result, "interrupted"))
    if event.name == "PostToolUseFailure":
        event.output = first_text(payload, "error")
        if not event.interrupted:
            event.failed = True
    elif event.moment == AFTER_TOOL:
        event.output = joined_output(first_text(result, "stdout"), first_text(result, "stderr"))
        if not event.interrupted and not value_at(arguments, "run_in_background"):
            event.failed = False


def _edits(event: Event, arguments: object, result: object) -> tuple[Edit, ...]:
    """Prefer the client's own diff: it has whole lines, where the tool's arguments may have only a part of one."""
    diff = []
    for hunk in list_at(result, "structuredPatch"):
        for line in list_at(hunk, "lines"):
            if isinstance(line, str):
                diff.append(line)
    path = path_argument(arguments)
    if diff and path:
        return (edit_from_diff(event, path, diff),)
    return edits_from_arguments(event, arguments)


def _has_claude_file(folder: str) -> bool:
    """Whether a file in this folder or above it switches AGENTS.md off. The user's ~/.claude/CLAUDE.md does not."""
    personal_file = os.path.realpath(os.path.expanduser("~")) + "/.claude/CLAUDE.md"
    for name in _CLAUDE_FILES:
        path = os.path.join(folder, name)
        if path != personal_file and os.path.exists(path):
            return True
    parent = os.path.dirname(folder)
    return parent != folder and _has_claude_file(parent)


CLIENT = ClaudeCode()
