"""Claude Code."""

from darwin_memo.agents.clients.payload import Payload, changed, items, located, part, replaced, text, written
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import AFTER_TOOL, Edit, Event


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
    rule_files = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md")
    nested_rule_files = ("CLAUDE.md", "CLAUDE.local.md")
    rules_import = True

    def complete(self, event: Event, payload: Payload) -> None:
        tool, given, result = text(payload, "tool_name"), payload.get("tool_input"), payload.get("tool_response")
        path = text(given, "file_path", "notebook_path")
        if tool == "Bash":
            event.command = text(given, "command")
            if event.name == "PostToolUseFailure":
                event.output = text(payload, "error")
                event.failed = None if payload.get("is_interrupt") else True
            elif event.moment == AFTER_TOOL:
                event.output = "\n".join(filter(None, (text(result, "stdout"), text(result, "stderr"))))
                event.failed = None if part(result, "interrupted") or part(given, "run_in_background") else False
        elif event.name == "PostToolUse" and path:
            if tool == "Read":
                event.read = (located(event, path),)
            elif tool in ("Edit", "MultiEdit", "Write", "NotebookEdit"):
                event.edits = _edits(event, path, given, result)

    def always_loads(self, path: str, front_matter: str) -> bool:
        return "paths:" not in front_matter


def _edits(event: Event, path: str, given: object, result: object) -> tuple[Edit, ...]:
    """The client's own diff has whole lines, where the tool's arguments may have only a part of one."""
    diff = [line for hunk in items(result, "structuredPatch") for line in items(hunk, "lines") if isinstance(line, str)]
    if diff:
        return (changed(event, path, diff),)
    if contents := text(given, "content", "new_source"):
        return (written(event, path, contents),)
    steps = items(given, "edits") or [given]
    return tuple(replaced(event, path, text(each, "old_string"), text(each, "new_string")) for each in steps)


CLIENT = ClaudeCode()
