"""The agent in Visual Studio Code, from its documentation."""

from darwin_memo.agents.clients.payload import Payload, decode_if_json, edits_from_arguments, files_read, first_text
from darwin_memo.agents.clients.protocol import Client, RuleLoading
from darwin_memo.agents.events import COMPACTION, Event

# Its documentation and its logs name the tools differently, so these are without case and underscores.
_SHELL_TOOLS = ("runinterminal", "runterminalcommand")
_EDIT_TOOLS = (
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
        # The store is not named. The server starts in the workspace's folder, and a variable would become one
        # machine's path when VS Code migrates the entry.
        return {"type": "stdio"} | super().server()

    def hook_entry(self, name: str, matcher: str) -> Payload:
        return {"type": "command", "command": self.command(name), "timeout": self.timeout(name)}

    def fill_in(self, event: Event, payload: Payload) -> None:
        """Every tool comes here, since VS Code has no matchers. No exit code is documented."""
        event.forgets = event.moment == COMPACTION
        tool = first_text(payload, "tool_name").lower().replace("_", "")
        arguments = decode_if_json(payload.get("tool_input"))
        if tool in _SHELL_TOOLS:
            event.command = first_text(arguments, "command")
            event.output = first_text(payload, "tool_response")
        elif event.name == "PostToolUse" and tool == "readfile":
            event.read = files_read(event, arguments)
        elif event.name != "PostToolUseFailure" and tool in _EDIT_TOOLS:
            event.edits = edits_from_arguments(event, arguments)

    def keep_going_reply(self, reason: str) -> Payload:
        return {"hookSpecificOutput": {"hookEventName": "Stop", **super().keep_going_reply(reason)}}

    def rules(self, project: str) -> RuleLoading:
        return RuleLoading(_RULE_FILES)


CLIENT = VSCode()
