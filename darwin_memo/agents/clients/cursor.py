"""Cursor, from its documentation."""

import os

from darwin_memo.agents.clients.payload import (
    Payload,
    decode_if_json,
    edits_from_arguments,
    files_read,
    first_text,
    joined_output,
    list_at,
    value_at,
)
from darwin_memo.agents.clients.protocol import PROGRAM, Client, RuleLoading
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
        # The store is named because an editor may start a server in any folder.
        return {"command": PROGRAM, "args": ["mcp", "--store", "${workspaceFolder}"]}

    def hook_entry(self, name: str, matcher: str) -> Payload:
        entry: Payload = {"command": self.command(name), "timeout": self.timeout(name)}
        if matcher:
            entry["matcher"] = matcher
        return entry

    def working_folder(self, payload: Payload) -> str:
        folder = first_text(payload, "cwd")
        if folder:
            return folder
        roots = [root for root in list_at(payload, "workspace_roots") if isinstance(root, str)]
        # A project's hooks run in its folder, which tells the roots of a workspace apart.
        if not roots or os.getcwd() in roots:
            return os.getcwd()
        return roots[0]

    def fill_in(self, event: Event, payload: Payload) -> None:
        event.conversation = first_text(payload, "conversation_id") or event.conversation
        event.forgets = event.moment == COMPACTION
        event.planning = event.planning or payload.get("composer_mode") == "plan"
        if event.moment == STOP:
            event.continued = event.continued or bool(payload.get("loop_count"))
            event.delivers = payload.get("status", "completed") == "completed"  # Not after the user broke it off.
        tool = first_text(payload, "tool_name")
        arguments = decode_if_json(payload.get("tool_input"))
        if tool == "Shell":
            event.command = first_text(arguments, "command")
            _fill_in_command_result(event, payload)
        elif event.name == "PostToolUse" and tool == "Read":
            event.read = files_read(event, arguments)
        elif event.name != "PostToolUseFailure" and tool in ("Write", "Edit", "StrReplace"):
            event.edits = edits_from_arguments(event, arguments)

    def context_reply(self, event: Event, words: str) -> Payload:
        return {"additional_context": words}

    def keep_going_reply(self, reason: str) -> Payload:
        return {"followup_message": reason}

    def rules(self, project: str) -> RuleLoading:
        files = ("AGENTS.md", "CLAUDE.md", ".cursorrules", ".cursor/rules/**/*.mdc")
        return RuleLoading(files, files_below=("AGENTS.md",))


def _fill_in_command_result(event: Event, payload: Payload) -> None:
    if event.name == "PostToolUseFailure":
        event.output = first_text(payload, "error_message")
        event.interrupted = bool(payload.get("is_interrupt")) or payload.get("failure_type") == "permission_denied"
        if not event.interrupted:
            event.failed = True
        return
    result = decode_if_json(payload.get("tool_output"))
    if isinstance(result, str):
        event.output = result
        return
    event.output = joined_output(first_text(result, "stdout", "output"), first_text(result, "stderr"))
    exit_code = value_at(result, "exitCode")
    if isinstance(exit_code, int):
        event.failed = exit_code != 0


CLIENT = Cursor()
