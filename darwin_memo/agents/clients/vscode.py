"""The agent in Visual Studio Code, from its documentation."""

from darwin_memo.agents.clients.payload import Payload, edited, opened, text, unpacked
from darwin_memo.agents.clients.protocol import Client, Rules
from darwin_memo.agents.events import COMPACTION, Event

# Its documentation and its logs name the tools differently, so these are without case and underscores.
_SHELLS = ("runinterminal", "runterminalcommand")
_EDITORS = (
    "editfiles",
    "createfile",
    "replacestringinfile",
    "multireplacestringinfile",
    "inserteditintofile",
    "applypatch",
)
_RULE_FILES = (
    ".github/copilot-instructions.md",
    ".github/instructions/**/*.instructions.md",
    "AGENTS.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    ".claude/rules/**/*.md",
)


class VSCode(Client):
    name = "vscode"
    title = "VS Code"
    delivers = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")

    server_file = ".vscode/mcp.json"
    server_section = "servers"
    earlier_arguments = ("mcp", "--store", "${workspaceFolder}")
    shared_server_file = ".mcp.json"
    mcp_name = "visual studio code"
    hooks_file = ".github/hooks/darwin-memo-vscode.json"
    hooks = tuple((name, name, "") for name in (*delivers, "PreCompact"))
    also_runs = ("copilot", "claude-code")
    server_steps = ("Trust the workspace and the darwin-memo server in VS Code, and allow its tools when it asks.",)

    def server(self) -> Payload:
        """It starts in the workspace's folder. A variable would become one machine's path when VS Code migrates it."""
        return {"type": "stdio"} | super().server()

    def hook(self, name: str, matcher: str) -> Payload:
        return {"type": "command", "command": self.command(name), "timeout": self.timeout(name)}

    def complete(self, event: Event, payload: Payload) -> None:
        """It has no matchers, so every tool comes here. No exit code is documented."""
        event.forgets = event.moment == COMPACTION
        tool, given = text(payload, "tool_name").lower().replace("_", ""), unpacked(payload.get("tool_input"))
        if tool in _SHELLS:
            event.command, event.output = text(given, "command"), text(payload, "tool_response")
        elif event.name == "PostToolUse" and tool == "readfile":
            event.read = opened(event, given)
        elif event.name != "PostToolUseFailure" and tool in _EDITORS:
            event.edits = edited(event, given)

    def go_on(self, reason: str) -> Payload:
        return {"hookSpecificOutput": {"hookEventName": "Stop", **super().go_on(reason)}}

    def rules(self, project: str) -> Rules:
        return Rules(_RULE_FILES)


CLIENT = VSCode()
