"""OpenAI's Codex."""

import os

from darwin_memo.agents.clients.payload import Payload, patched, text
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import AFTER_TOOL, Event


class Codex(Client):
    name = "codex"
    title = "Codex"
    delivers = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")
    rule_files = ("AGENTS.override.md", "AGENTS.md")

    server_file = ".codex/config.toml"
    server_section = "mcp_servers"
    mcp_name = "codex"
    hooks_file = ".codex/hooks.json"
    hooks = (
        ("SessionStart", "SessionStart", ""),
        ("SubagentStart", "SubagentStart", ""),
        ("UserPromptSubmit", "UserPromptSubmit", ""),
        ("PreToolUse", "PreToolUse", "^Bash$"),
        ("PostToolUse", "PostToolUse", "^(Bash|apply_patch)$"),
        ("Stop", "Stop", ""),
        ("PreCompact", "PreCompact", ""),
        ("SessionEnd", "SessionEnd", ""),
    )
    off_switches = ((server_file, ("features", "hooks"), False),)
    server_steps = ("Start `codex` here and trust the project. It reads .codex/ in trusted projects only.",)
    hook_steps = ("Trust the hooks when Codex asks, or in /hooks. Until then `codex exec` skips them without a word.",)

    def server(self) -> Payload:
        """Otherwise the model has to search for our tools before it can call one."""
        return super().server() | {"omit_tools_from": ["deferred"]}

    def timeout(self, name: str) -> int:
        return 3 if name == "SessionEnd" else super().timeout(name)  # The most that it allows there.

    def complete(self, event: Event, payload: Payload) -> None:
        """A command's result comes without its exit code."""
        tool, command = text(payload, "tool_name"), text(payload.get("tool_input"), "command")
        output = text(payload, "tool_response")
        if tool == "Bash":
            event.command, event.output = command, output
        if event.moment == AFTER_TOOL and not payload.get("tool_target_is_remote"):
            by_tool = tool == "apply_patch" and (not output or output.startswith("Exit code: 0"))
            if by_tool or (tool in ("Bash", "apply_patch") and "Success. Updated the following files" in output):
                event.edits = patched(event, command)

    def always_loads(self, path: str, front_matter: str) -> bool:
        return not (path.endswith("/AGENTS.md") and os.path.isfile(f"{path.removesuffix('.md')}.override.md"))


CLIENT = Codex()
