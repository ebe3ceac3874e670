"""Cursor, from its documentation."""

import os

from darwin_memo.agents.clients.payload import Payload, edited, items, opened, part, text, unpacked
from darwin_memo.agents.clients.protocol import PROGRAM, Client, Rules
from darwin_memo.agents.events import COMPACTION, STOP, Event


class Cursor(Client):
    name = "cursor"
    title = "Cursor"
    # Its documentation names context only for the start and after a tool. Its users report that the others work.
    delivers = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop")
    start_room = 20_000

    server_file = ".cursor/mcp.json"
    mcp_name = "cursor"
    hooks_file = ".cursor/hooks.json"
    hooks = (
        ("SessionStart", "sessionStart", ""),
        ("UserPromptSubmit", "beforeSubmitPrompt", ""),
        ("PreToolUse", "preToolUse", "Shell|Write"),
        ("PostToolUse", "postToolUse", "Shell|Read|Write"),
        ("PostToolUseFailure", "postToolUseFailure", "Shell"),
        ("Stop", "stop", ""),
        ("PreCompact", "preCompact", ""),
        ("SessionEnd", "sessionEnd", ""),
    )
    earlier_matcher = "Shell"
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
        event.planning = event.planning or payload.get("composer_mode") == "plan"
        if event.moment == STOP:
            event.continued = event.continued or bool(payload.get("loop_count"))
            event.delivers = payload.get("status", "completed") == "completed"  # Not after the user broke it off.
        tool, given = text(payload, "tool_name"), unpacked(payload.get("tool_input"))
        if tool == "Shell":
            event.command = text(given, "command")
            result = unpacked(payload.get("tool_output"))
            if event.name == "PostToolUseFailure":
                event.output = text(payload, "error_message")
                event.interrupted = (
                    bool(payload.get("is_interrupt")) or payload.get("failure_type") == "permission_denied"
                )
                event.failed = None if event.interrupted else True
            elif isinstance(result, str):
                event.output = result
            else:
                event.output = "\n".join(filter(None, (text(result, "stdout", "output"), text(result, "stderr"))))
                event.failed = code != 0 if isinstance(code := part(result, "exitCode"), int) else None
        elif event.name == "PostToolUse" and tool == "Read":
            event.read = opened(event, given)
        elif event.name != "PostToolUseFailure" and tool in ("Write", "Edit", "StrReplace"):
            event.edits = edited(event, given)

    def context(self, event: Event, words: str) -> Payload:
        return {"additional_context": words}

    def go_on(self, reason: str) -> Payload:
        return {"followup_message": reason}

    def rules(self, project: str) -> Rules:
        return Rules(("AGENTS.md", "CLAUDE.md", ".cursorrules", ".cursor/rules/**/*.mdc"), below=("AGENTS.md",))


CLIENT = Cursor()
