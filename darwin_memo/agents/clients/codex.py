"""OpenAI's Codex."""

import os

from darwin_memo.agents.clients.payload import Payload, edits_from_patch, first_text
from darwin_memo.agents.clients.protocol import Client, RuleLoading, setting_values
from darwin_memo.agents.events import BEFORE_TOOL, Event

_DEFAULT_MAX_RULE_BYTES = 32 << 10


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
        # Without `omit_tools_from`, the model has to search for our tools before it can call one.
        return super().server() | {"omit_tools_from": ["deferred"]}

    def timeout(self, name: str) -> int:
        if name == "SessionEnd":
            return 3  # The most that it allows there.
        return super().timeout(name)

    def fill_in(self, event: Event, payload: Payload) -> None:
        """A command's result comes without its exit code, so `failed` stays unknown."""
        tool = first_text(payload, "tool_name")
        command = first_text(payload.get("tool_input"), "command")
        output = first_text(payload, "tool_response")
        if tool == "Bash":
            event.command = command
            event.output = output
        if tool not in ("Bash", "apply_patch") or payload.get("tool_target_is_remote"):
            return
        applied_by_tool = tool == "apply_patch" and (not output or output.startswith("Exit code: 0"))
        reports_success = "Success. Updated the following files" in output
        if event.moment == BEFORE_TOOL or applied_by_tool or reports_success:
            event.edits = edits_from_patch(event, command)

    def rules(self, project: str) -> RuleLoading:
        names = ("AGENTS.override.md", "AGENTS.md")
        return RuleLoading(names, files_above=names, room=self._max_rule_bytes(project), one_per_folder=True)

    def _max_rule_bytes(self, project: str) -> int:
        home = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
        settings_files = (f"{project}/{self.server_file}", f"{home}/config.toml")
        for size in setting_values(settings_files, "project_doc_max_bytes"):
            if isinstance(size, int) and size >= 0:
                return size
        return _DEFAULT_MAX_RULE_BYTES

    def gives_rules_to(self, agent_type: str) -> bool:
        return True


CLIENT = Codex()
