"""GitHub Copilot's CLI and cloud agent, from their documentation."""

from darwin_memo.agents.clients.payload import Payload, edited, opened, text, unpacked
from darwin_memo.agents.clients.protocol import Client, Rules
from darwin_memo.agents.events import COMPACTION, START, SUBAGENT_START, Event

_EDITORS = "edit|create|str_replace_editor|apply_patch"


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
        ("PreToolUse", "preToolUse", f"bash|{_EDITORS}"),
        ("PostToolUse", "postToolUse", f"bash|view|{_EDITORS}"),
        ("PostToolUseFailure", "postToolUseFailure", ""),
        ("Stop", "agentStop", ""),
        ("PreCompact", "preCompact", ""),
        ("SessionEnd", "sessionEnd", ""),
    )
    earlier_matcher = "bash"
    hooks_at_top = True
    hooks_version = 1
    also_runs = ("vscode", "claude-code")
    off_switches = tuple((name, ("disableAllHooks",), True) for name in (hooks_file, ".github/copilot/settings.json"))
    server_steps = (
        "Start `copilot` here, trust the folder, and allow the darwin-memo server's tools when it asks.",
        "The cloud agent takes servers from the repository's settings on GitHub: add `darwin-memo mcp` there.",
    )
    hook_steps = ("For the cloud agent, install darwin-memo in .github/workflows/copilot-setup-steps.yml.",)

    def hook(self, name: str, matcher: str) -> Payload:
        entry: Payload = {"type": "command", "bash": self.command(name), "timeoutSec": self.timeout(name)}
        return entry | {"matcher": matcher} if matcher else entry

    def complete(self, event: Event, payload: Payload) -> None:
        """A hook that has Claude Code's name for its event gets that client's names for fields and tools."""
        event.forgets = event.moment == COMPACTION
        event.resumed = True  # Its start may come after its first prompt, and never after a compaction.
        if event.moment == SUBAGENT_START:  # It has no id yet, and none in its later hooks.
            event.subagent = event.subagent or f"{text(payload, 'agentName')} {payload.get('timestamp')}"
            event.agent_type = event.agent_type or text(payload, "agentName", "agent_name") or None
        tool = text(payload, "toolName", "tool_name").lower()
        given = unpacked(payload.get("toolArgs", payload.get("tool_input")))
        if tool == "bash":
            event.command = text(given, "command")
            result = payload.get("toolResult", payload.get("tool_result"))
            event.output = text(result, "textResultForLlm", "text_result_for_llm") or text(payload, "error")
            before, _, last = event.output.rstrip().rpartition("\n")
            if last.startswith("<") and last.endswith(">") and " with exit code " in last:
                event.output, event.failed = before, not last.endswith(" 0>")
            elif event.name == "PostToolUseFailure":
                event.failed = True
        elif event.name != "PostToolUseFailure":
            if tool in ("view", "read") or text(given, "command") == "view":
                event.read = opened(event, given)
            elif tool in ("write", *_EDITORS.split("|")):
                event.edits = edited(event, given)

    def context(self, event: Event, words: str) -> Payload:
        """A start from VS Code's own harness can look the same, and that reads only the nested form."""
        nested = super().context(event, words) if event.moment == START else {}
        return {"additionalContext": words} | nested

    def rules(self, project: str) -> Rules:
        importing = (".github/copilot-instructions.md", "AGENTS.md", "CLAUDE.md")
        names = (*importing, ".claude/CLAUDE.md", "GEMINI.md")
        files = (*names, ".github/instructions/**/*.instructions.md")
        return Rules(files, above=names, below=names, importing=importing, hops=2)


CLIENT = Copilot()
