"""Claude Code."""

import os

from darwin_memo.agents.clients.payload import Payload, changed, edited, items, opened, part, path_in, text
from darwin_memo.agents.clients.protocol import PROGRAM, Client, Rules, configured, strings
from darwin_memo.agents.events import AFTER_TOOL, Edit, Event

_EDITORS = "Edit|MultiEdit|Write|NotebookEdit"
_OWN_RULES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")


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
        ("PreToolUse", "PreToolUse", f"Bash|{_EDITORS}"),
        ("PostToolUse", "PostToolUse", f"Bash|Read|{_EDITORS}"),
        ("PostToolUseFailure", "PostToolUseFailure", "Bash"),
        ("Stop", "Stop", ""),
        ("PreCompact", "PreCompact", ""),
        ("SessionEnd", "SessionEnd", ""),
    )
    earlier_matcher = "Bash"
    off_switches = tuple(
        (f".claude/{name}.json", ("disableAllHooks",), True) for name in ("settings", "settings.local")
    )
    server_steps = (
        "Start Claude Code here, trust the folder and approve the darwin-memo server.",
        "Allow its tools: add mcp__darwin-memo in /permissions, or to --allowedTools for `claude -p`.",
    )

    def server(self) -> Payload:
        """Otherwise the model has to search for our tools before it can call one."""
        return super().server() | {"alwaysLoad": True}

    def call(self, name: str) -> str:
        return f"{PROGRAM} hook {name}"

    def complete(self, event: Event, payload: Payload) -> None:
        tool, given, result = text(payload, "tool_name"), payload.get("tool_input"), payload.get("tool_response")
        if tool == "Bash":
            event.command = text(given, "command")
            event.interrupted = bool(payload.get("is_interrupt") or part(result, "interrupted"))
            if event.name == "PostToolUseFailure":
                event.output = text(payload, "error")
                event.failed = None if event.interrupted else True
            elif event.moment == AFTER_TOOL:
                event.output = "\n".join(filter(None, (text(result, "stdout"), text(result, "stderr"))))
                event.failed = None if event.interrupted or part(given, "run_in_background") else False
        elif event.name != "PostToolUseFailure":
            if tool == "Read":
                event.read = opened(event, given)
            elif tool in _EDITORS.split("|"):
                event.edits = _edits(event, given, result)

    def rules(self, project: str) -> Rules:
        names = _OWN_RULES if _has_own_rules(project) else ("AGENTS.md",)
        settings = (
            os.path.expanduser("~/.claude/settings.json"),
            f"{project}/.claude/settings.json",
            f"{project}/.claude/settings.local.json",
        )
        excluded = [pattern for value in configured(settings, "claudeMdExcludes") for pattern in strings(value)]
        return Rules(
            (*names, ".claude/rules/**/*.md"),
            above=names,
            below=("CLAUDE.md", "CLAUDE.local.md"),
            importing=(".md",),
            hops=4,
            hides_comments=True,
            follows_paths=True,
            excluded=tuple(excluded),
        )

    def gives_rules_to(self, agent_type: str) -> bool:
        return agent_type not in ("Explore", "Plan")


def _has_own_rules(folder: str) -> bool:
    """Whether a file in this folder or above it switches AGENTS.md off. The user's ~/.claude/CLAUDE.md does not."""
    personal = os.path.realpath(os.path.expanduser("~")) + "/.claude/CLAUDE.md"
    paths = (os.path.join(folder, name) for name in _OWN_RULES)
    if any(path != personal and os.path.exists(path) for path in paths):
        return True
    return folder != os.path.dirname(folder) and _has_own_rules(os.path.dirname(folder))


def _edits(event: Event, given: object, result: object) -> tuple[Edit, ...]:
    """The client's own diff has whole lines, where the tool's arguments may have only a part of one."""
    diff = [line for hunk in items(result, "structuredPatch") for line in items(hunk, "lines") if isinstance(line, str)]
    return (changed(event, path_in(given), diff),) if diff and path_in(given) else edited(event, given)


CLIENT = ClaudeCode()
