"""Google's Gemini CLI."""

import os

from darwin_memo.agents.clients.payload import (
    Payload,
    edit_from_diff,
    edits_from_arguments,
    files_read,
    first_text,
    path_argument,
    split_lines,
    value_at,
)
from darwin_memo.agents.clients.protocol import Client, RuleLoading, as_strings, setting_values
from darwin_memo.agents.events import AFTER_TOOL, COMPACTION, Edit, Event

# The lines that may follow a command's output, in order. With anything but 0, a status means that it failed.
_STATUS_TRAILERS = ("Exit Code: ", "Signal: ")
_TRAILERS = (*_STATUS_TRAILERS, "Background PIDs: ", "Process Group PGID: ")
# The answer that it makes up for the model after a summary, as the transcript has it. Quoted text has other quotes.
_AFTER_SUMMARY = b'"content":[{"text":"Got it. Thanks for the additional context!"}]'


class Gemini(Client):
    name = "gemini"
    title = "Gemini CLI"
    delivers = ("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop")
    runs_git_hooks = False  # It gives every command an empty core.hooksPath.

    server_file = hooks_file = ".gemini/settings.json"
    mcp_name = "gemini-cli"
    hooks = (
        ("SessionStart", "SessionStart", ""),
        ("UserPromptSubmit", "BeforeAgent", ""),
        ("PreToolUse", "BeforeTool", "^run_shell_command$"),
        ("PostToolUse", "AfterTool", "^(run_shell_command|read_file|replace|write_file)$"),
        ("Stop", "AfterAgent", ""),
        ("PreCompact", "PreCompress", "manual"),
        ("SessionEnd", "SessionEnd", ""),
    )
    off_switches = ((hooks_file, ("hooksConfig", "enabled"), False),)
    server_steps = (
        "Start `gemini` here and trust the folder. It reads .gemini/ in trusted folders only.",
        "Allow the darwin-memo server's tools when it asks.",
    )

    def timeout(self, name: str) -> int:
        return 1000 * super().timeout(name)  # It counts in milliseconds.

    def event(self, name: str, payload: Payload) -> Event | None:
        # It announces an automatic compaction before every request, whether one follows or not.
        if name == "PreCompact" and payload.get("trigger") == "auto":
            return None
        return super().event(name, payload)

    def context_reply(self, event: Event, words: str) -> Payload:
        event_names = {our_name: its_name for our_name, its_name, _ in self.hooks}
        return {"hookSpecificOutput": {"hookEventName": event_names[event.name], "additionalContext": words}}

    def fill_in(self, event: Event, payload: Payload) -> None:
        tool = first_text(payload, "tool_name")
        arguments = payload.get("tool_input")
        result = payload.get("tool_response")
        event.forgets = event.moment == COMPACTION
        if event.delivers and event.transcript:
            event.compactions = _count_compactions(event.transcript)
        # After a tool's error, the model gets its message and nothing else. A command's exit code is no such error.
        error = value_at(result, "error")
        if error:
            event.delivers = False
        if tool == "run_shell_command":
            event.command = first_text(arguments, "command")
            event.output, event.failed = _parse_command_result(first_text(result, "llmContent"))
            if error:
                event.failed = True
        elif event.moment == AFTER_TOOL and not error:
            if tool == "read_file":
                event.read = files_read(event, arguments)
            elif tool in ("replace", "write_file"):
                event.edits = _edits(event, arguments, result)

    def rules(self, project: str) -> RuleLoading:
        settings_files = (f"{project}/{self.server_file}", os.path.expanduser(f"~/{self.server_file}"))
        values = setting_values(settings_files, "context", "fileName")
        configured_names = as_strings(values[0]) if values else []
        names = (*configured_names, "GEMINI.md")
        return RuleLoading(names, files_above=names, files_below=names, importing_files=names, max_import_depth=5)


def _count_compactions(transcript: str) -> int | None:
    """Count the summaries in a transcript, which only grows. None if it cannot be read."""
    if not (os.path.isfile(transcript) and os.access(transcript, os.R_OK)):
        return None
    with open(transcript, "rb", buffering=1 << 20) as file:
        return sum(_AFTER_SUMMARY in line for line in file)


def _parse_command_result(content: str) -> tuple[str, bool | None]:
    """A command's output, and whether it failed. That is None unless the command ran to its end."""
    content = content.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    ran_to_its_end = content.startswith("Output: ")
    if not ran_to_its_end:
        return content, None
    failed = False
    for trailer in reversed(_TRAILERS):
        other_lines, _, last_line = content.rpartition("\n")
        if last_line.startswith(trailer):
            content = other_lines
            if trailer in _STATUS_TRAILERS and last_line != f"{trailer}0":
                failed = True
    if content == "Output: (empty)":
        return "", failed
    return content.removeprefix("Output: "), failed


def _edits(event: Event, arguments: object, result: object) -> tuple[Edit, ...]:
    """Prefer the diff that the client shows its user to the tool's arguments."""
    diff = first_text(value_at(result, "returnDisplay"), "fileDiff")
    hunk_lines = split_lines(diff.partition("\n@@")[2])
    path = path_argument(arguments)
    if hunk_lines and path:
        return (edit_from_diff(event, path, hunk_lines),)
    return edits_from_arguments(event, arguments)


CLIENT = Gemini()
