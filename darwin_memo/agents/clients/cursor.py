"""Cursor, from its documentation."""

import os

from darwin_memo.agents.clients.payload import Payload, edited, items, opened, part, text, unpacked
from darwin_memo.agents.clients.protocol import PROGRAM, Client
from darwin_memo.agents.events import COMPACTION, STOP, Event


class Cursor(Client):
    name = "cursor"
    title = "Cursor"
    # Its documentation gives the prompt hook no way to add context, but its users report that it works.
    delivers = ("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop")
    rule_files = ("AGENTS.md", "CLAUDE.md", ".cursorrules", ".cursor/rules/**/*.mdc")
    nested_rule_files = ("AGENTS.md",)

    server_file = ".cursor/mcp.json"
    mcp_name = "cursor"
    hooks_file = ".cursor/hooks.json"
    hooks = (
        ("SessionStart", "sessionStart", ""),
        ("UserPromptSubmit", "beforeSubmitPrompt", ""),
        ("PreToolUse", "preToolUse", "Shell"),
        ("PostToolUse", "postToolUse", "Shell|Read|Write"),
        ("PostToolUseFailure", "postToolUseFailure", "Shell"),
        ("Stop", "stop", ""),
        ("PreCompact", "preCompact", ""),
        ("SessionEnd", "sessionEnd", ""),
    )
    hooks_version = 1
    also_runs = ("claude-code",)
    server_steps = (
        "Trust the workspace in Cursor, switch the darwin-memo server on in its MCP settings, and allow its tools.",
    )

    def server(self) -> Payload:
        """An editor may start a server in any folder."""
        return {"command": PROGRAM, "args": ["mcp", "--store", "${workspaceFolder}"]}

    def hook(self, name: str, matcher: str) -> Payload:
        entry: Payload = {"command": self.command(name), "timeout": self.timeout(name)}
        return entry | {"matcher": matcher} if matcher else entry

    def folder(self, payload: Payload) -> str:
        """A project's hooks run in its folder, which tells the roots of a workspace apart."""
        roots = [each for each in items(payload, "workspace_roots") if isinstance(each, str)]
        return text(payload, "cwd") or ("" if os.getcwd() in roots else next(iter(roots), ""))

    def complete(self, event: Event, payload: Payload) -> None:
        event.conversation = text(payload, "conversation_id") or event.conversation
        event.forgets = event.moment == COMPACTION
        if event.moment == STOP:
            event.continued = event.continued or bool(payload.get("loop_count"))
            event.delivers = payload.get("status", "completed") == "completed"  # Not after the user broke it off.
        tool, given = text(payload, "tool_name"), unpacked(payload.get("tool_input"))
        if tool == "Shell":
            event.command = text(given, "command")
            result = unpacked(payload.get("tool_output"))
            if event.name == "PostToolUseFailure":
                event.output = text(payload, "error_message")
                never_ended = payload.get("is_interrupt") or payload.get("failure_type") == "permission_denied"
                event.failed = None if never_ended else True
            elif isinstance(result, str):
                event.output = result
            else:
                event.output = "\n".join(filter(None, (text(result, "stdout", "output"), text(result, "stderr"))))
                event.failed = code != 0 if isinstance(code := part(result, "exitCode"), int) else None
        elif event.name == "PostToolUse" and tool == "Read":
            event.read = opened(event, given)
        elif event.name == "PostToolUse" and tool in ("Write", "Edit", "StrReplace"):
            event.edits = edited(event, given)

    def context(self, event: Event, words: str) -> Payload:
        return {"additional_context": words}

    def go_on(self, reason: str) -> Payload:
        return {"followup_message": reason}

    def always_loads(self, path: str, front_matter: str) -> bool:
        return not path.endswith(".mdc") or "alwaysApply:true" in front_matter


CLIENT = Cursor()
