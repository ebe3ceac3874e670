"""GitHub Copilot's CLI and cloud agent, from their documentation."""

from darwin_memo.agents.clients.payload import Payload, decode_if_json, edits_from_arguments, files_read, first_text
from darwin_memo.agents.clients.protocol import Client, RuleLoading
from darwin_memo.agents.events import COMPACTION, START, SUBAGENT_START, Event

_EDIT_TOOLS = "edit|create|str_replace_editor|apply_patch"


class Copilot(Client):
    name = "copilot"
    title = "Copilot"
    delivers = (
        "SessionStart",
        "SubagentStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "Stop",
    )

    server_file = ".github/mcp.json"
    shared_server_file = ".mcp.json"
    mcp_name = "copilot"
    hooks_file = ".github/hooks/darwin-memo-copilot.json"
    hooks = (
        ("SessionStart", "sessionStart", ""),
        ("SubagentStart", "subagentStart", ""),
        ("UserPromptSubmit", "userPromptSubmitted", ""),
        ("PreToolUse", "preToolUse", f"bash|{_EDIT_TOOLS}"),
        ("PostToolUse", "postToolUse", f"bash|view|{_EDIT_TOOLS}"),
        ("PostToolUseFailure", "postToolUseFailure", ""),
        ("Stop", "agentStop", ""),
        ("PreCompact", "preCompact", ""),
        ("SessionEnd", "sessionEnd", ""),
    )
    earlier_matcher = "bash"
    hooks_at_top = True
    hooks_version = 1
    also_runs = ("vscode", "claude-code")
    off_switches = (
        (hooks_file, ("disableAllHooks",), True),
        (".github/copilot/settings.json", ("disableAllHooks",), True),
    )
    server_steps = (
        "Start `copilot` here, trust the folder, and allow the darwin-memo server's tools when it asks.",
        "The cloud agent takes servers from the repository's settings on GitHub: add `darwin-memo mcp` there.",
    )
    hook_steps = ("For the cloud agent, install darwin-memo in .github/workflows/copilot-setup-steps.yml.",)

    def hook_entry(self, name: str, matcher: str) -> Payload:
        entry: Payload = {"type": "command", "bash": self.command(name), "timeoutSec": self.timeout(name)}
        if matcher:
            entry["matcher"] = matcher
        return entry

    def fill_in(self, event: Event, payload: Payload) -> None:
        """Read both sets of names: a hook with Claude Code's name for its event gets that client's fields and tools."""
        event.forgets = event.moment == COMPACTION
        event.resumed = True  # Its start may come after its first prompt, and never after a compaction.
        if event.moment == SUBAGENT_START:  # The subagent has no id yet, and none in its later hooks.
            event.subagent = event.subagent or f"{first_text(payload, 'agentName')} {payload.get('timestamp')}"
            event.agent_type = event.agent_type or first_text(payload, "agentName", "agent_name") or None
        tool = first_text(payload, "toolName", "tool_name").lower()
        arguments = decode_if_json(payload.get("toolArgs", payload.get("tool_input")))
        if tool == "bash":
            event.command = first_text(arguments, "command")
            _fill_in_command_result(event, payload)
        elif event.name != "PostToolUseFailure":
            if tool in ("view", "read") or first_text(arguments, "command") == "view":
                event.read = files_read(event, arguments)
            elif tool == "write" or tool in _EDIT_TOOLS.split("|"):
                event.edits = edits_from_arguments(event, arguments)

    def context_reply(self, event: Event, words: str) -> Payload:
        reply: Payload = {"additionalContext": words}
        if event.moment == START:
            # A start from VS Code's own harness can look the same, and that reads only the nested form.
            reply |= super().context_reply(event, words)
        return reply

    def rules(self, project: str) -> RuleLoading:
        importing_files = (".github/copilot-instructions.md", "AGENTS.md", "CLAUDE.md")
        names = (*importing_files, ".claude/CLAUDE.md", "GEMINI.md")
        files = (*names, ".github/instructions/**/*.instructions.md")
        return RuleLoading(
            files, files_above=names, files_below=names, importing_files=importing_files, max_import_depth=2
        )


def _fill_in_command_result(event: Event, payload: Payload) -> None:
    """The exit code is in the output's last line, which reads `<... with exit code 0>`."""
    result = payload.get("toolResult", payload.get("tool_result"))
    event.output = first_text(result, "textResultForLlm", "text_result_for_llm") or first_text(payload, "error")
    other_lines, _, last_line = event.output.rstrip().rpartition("\n")
    if last_line.startswith("<") and last_line.endswith(">") and " with exit code " in last_line:
        event.output = other_lines
        event.failed = not last_line.endswith(" 0>")
    elif event.name == "PostToolUseFailure":
        event.failed = True


CLIENT = Copilot()
