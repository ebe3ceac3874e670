"""OpenAI's Codex."""

import os

from darwin_memo.agents.clients.payload import Payload, patched, text
from darwin_memo.agents.clients.protocol import Client, Rules, configured
from darwin_memo.agents.events import BEFORE_TOOL, Event

_RULES_ROOM = 32 << 10


class Codex(Client):
    name = "codex"
    title = "Codex"
    delivers = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")
    start_room = 10_000  # 2,500 tokens, which it takes to be four bytes each.

    server_file = ".codex/config.toml"
    server_section = "mcp_servers"
    mcp_name = "codex"
    hooks_file = ".codex/hooks.json"
    hooks = (
        ("SessionStart", "SessionStart", ""),
        ("SubagentStart", "SubagentStart", ""),
        ("UserPromptSubmit", "UserPromptSubmit", ""),
        ("PreToolUse", "PreToolUse", "^(Bash|apply_patch)$"),
        ("PostToolUse", "PostToolUse", "^(Bash|apply_patch)$"),
        ("Stop", "Stop", ""),
        ("PreCompact", "PreCompact", ""),
        ("SessionEnd", "SessionEnd", ""),
    )
    earlier_matcher = "^Bash$"
    off_switches = ((server_file, ("features", "hooks"), False),)
    server_steps = ("Start `codex` here and trust the project. It reads .codex/ in trusted projects only.",)
    hook_steps = ("Trust the hooks when Codex asks, or in /hooks. Until then `codex exec` skips them without a word.",)
    renewal_step = "Codex skips a hook that has changed. Everyone has to trust ours again: when it asks, or in /hooks."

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
        if tool not in ("Bash", "apply_patch") or payload.get("tool_target_is_remote"):
            return
        by_tool = tool == "apply_patch" and (not output or output.startswith("Exit code: 0"))
        if by_tool or event.moment == BEFORE_TOOL or "Success. Updated the following files" in output:
            event.edits = patched(event, command)

    def rules(self, project: str) -> Rules:
        home = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
        sizes = configured((f"{project}/{self.server_file}", f"{home}/config.toml"), "project_doc_max_bytes")
        room = next((size for size in sizes if isinstance(size, int) and size >= 0), _RULES_ROOM)
        names = ("AGENTS.override.md", "AGENTS.md")
        return Rules(names, above=names, room=room, one_a_folder=True)

    def gives_rules_to(self, agent_type: str) -> bool:
        return True


CLIENT = Codex()
