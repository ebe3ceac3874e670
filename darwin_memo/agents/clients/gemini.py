"""Google's Gemini CLI."""

import os

from darwin_memo.agents.clients.payload import Payload, changed, edited, lines, opened, part, path_in, text
from darwin_memo.agents.clients.protocol import Client, Rules, configured, strings
from darwin_memo.agents.events import AFTER_TOOL, COMPACTION, Edit, Event

# What follows a command's output, a line each.
_TRAILERS = ("Exit Code: ", "Signal: ", "Background PIDs: ", "Process Group PGID: ")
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
        return 1000 * super().timeout(name)

    def event(self, name: str, payload: Payload) -> Event | None:
        """It announces an automatic compaction before every request, whether one follows or not."""
        return None if name == "PreCompact" and payload.get("trigger") == "auto" else super().event(name, payload)

    def context(self, event: Event, words: str) -> Payload:
        theirs = next(theirs for ours, theirs, _ in self.hooks if ours == event.name)
        return {"hookSpecificOutput": {"hookEventName": theirs, "additionalContext": words}}

    def complete(self, event: Event, payload: Payload) -> None:
        tool, given, result = text(payload, "tool_name"), payload.get("tool_input"), payload.get("tool_response")
        event.forgets = event.moment == COMPACTION
        if event.delivers and event.transcript:
            event.compactions = _compactions(event.transcript)
        # The model is then told the error's message and nothing else. A command's exit code is no such error.
        if error := part(result, "error"):
            event.delivers = False
        if tool == "run_shell_command":
            event.command = text(given, "command")
            event.output, event.failed = _outcome(text(result, "llmContent"))
            event.failed = True if error else event.failed
        elif event.moment == AFTER_TOOL and not error:
            if tool == "read_file":
                event.read = opened(event, given)
            elif tool in ("replace", "write_file"):
                event.edits = _edits(event, given, text(part(result, "returnDisplay"), "fileDiff"))

    def rules(self, project: str) -> Rules:
        settings = (f"{project}/{self.server_file}", os.path.expanduser(f"~/{self.server_file}"))
        chosen = configured(settings, "context", "fileName")
        names = (*strings(chosen[0] if chosen else None), "GEMINI.md")
        return Rules(names, above=names, below=names, importing=names, hops=5)


def _compactions(transcript: str) -> int | None:
    """Counts the summaries in a transcript, which only grows."""
    if not (os.path.isfile(transcript) and os.access(transcript, os.R_OK)):
        return None
    with open(transcript, "rb", buffering=1 << 20) as file:
        return sum(_AFTER_SUMMARY in line for line in file)


def _outcome(told: str) -> tuple[str, bool | None]:
    """Only a command that ran to its end has a result that begins with `Output`."""
    told = told.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    if not told.startswith("Output: "):
        return told, None
    failed = False
    for trailer in reversed(_TRAILERS):
        before, _, last = told.rpartition("\n")
        if last.startswith(trailer):
            told, failed = before, failed or (trailer in _TRAILERS[:2] and last != f"{trailer}0")
    return "" if told == "Output: (empty)" else told.removeprefix("Output: "), failed


def _edits(event: Event, given: object, diff: str) -> tuple[Edit, ...]:
    hunks = lines(diff.partition("\n@@")[2])
    return (changed(event, path_in(given), hunks),) if hunks and path_in(given) else edited(event, given)


CLIENT = Gemini()
