"""Plays Claude Code for a model: runs its tools, and calls the hooks and the server that `connect` wrote."""

import difflib
import json
import re
import subprocess
from pathlib import Path
from typing import Any

from tools.played_agent.run import Run

_OUTPUT_LIMIT = 24_000
_COMMAND_SECONDS = 120


class Client:
    """One conversation. All that it remembers is in the run's log."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._project = run.project

    def start(self) -> str:
        """The rule files, the server's description, what the hooks say at the start, and the task."""
        from darwin_memo.agents.clients import load_client
        from darwin_memo.agents.loaded import loaded_texts
        from darwin_memo.store.folder import Store

        parts = []
        for name, text in loaded_texts(Store(self._project / ".darwin-memo"), load_client("claude-code")).items():
            parts.append(f"<file {name}>\n{text}</file>\n")
        if (self._project / ".mcp.json").exists():
            from tools.played_agent import server  # Slow to import, and most calls do without it.

            description = server.describe(self._run)
            self._run.note("server", words=description)
            parts.append(f"<mcp-server darwin-memo>\n{description}\n</mcp-server>\n")
        prompt = self._run.facts["prompt"]
        parts.append(self._hook("SessionStart", "startup", source="startup"))
        parts.append(f"<task>\n{prompt}\n</task>\n")
        parts.append(self._hook("UserPromptSubmit", prompt=prompt))
        return "".join(parts)

    def read(self, path: str, first: str = "1", last: str = "") -> str:
        file = self._project / path
        given = {"file_path": str(file)}
        before = self._tool_hook("PreToolUse", "Read", given)
        lines = file.read_text().splitlines()[int(first) - 1 : int(last) if last else None]
        shown = "".join(f"{number}\t{line}\n" for number, line in enumerate(lines, start=int(first)))
        return before + _shortened(shown) + self._tool_hook("PostToolUse", "Read", given)

    def edit(self, path: str, change: str) -> str:
        """`change` is the old text, a line of seven equals signs, and the new. Without that line, a new file."""
        file = self._project / path
        current = file.read_text() if file.exists() else ""
        halves = re.split(r"(?m)^=======\n", change, maxsplit=1)
        if len(halves) == 1:
            if current:
                return f"{path} exists: give the old text, a line of seven equals signs, and the new."
            name, given, changed = "Write", {"file_path": str(file), "content": change}, change
        else:
            old, new = halves
            if current.count(old) != 1:
                return f"The old text stands {current.count(old)} times in {path}, not once."
            name, given = "Edit", {"file_path": str(file), "old_string": old, "new_string": new}
            changed = current.replace(old, new)
        before = self._tool_hook("PreToolUse", name, given)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(changed)
        diff = list(difflib.unified_diff(current.splitlines(), changed.splitlines(), lineterm=""))[2:]
        patch = {"structuredPatch": [{"lines": [line for line in diff if not line.startswith("@@")]}]}
        return f"{before}Edited {path}.\n" + self._tool_hook("PostToolUse", name, given, tool_response=patch)

    def bash(self, command: str) -> str:
        given = {"command": command}
        before = self._tool_hook("PreToolUse", "Bash", given)
        try:
            done = self._run.shell(command, seconds=_COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            return f"{before}The command timed out after {_COMMAND_SECONDS} seconds."
        output = _shortened(done.stdout + done.stderr)
        self._run.note("output", text=output, failed=bool(done.returncode))
        if done.returncode:
            output = f"Exit code {done.returncode}\n{output}"
            return before + output + self._tool_hook("PostToolUseFailure", "Bash", given, error=output)
        result = {"stdout": done.stdout, "stderr": done.stderr, "interrupted": False}
        return before + output + self._tool_hook("PostToolUse", "Bash", given, tool_response=result)

    def tool(self, name: str, arguments: str = "{}") -> str:
        if not (self._project / ".mcp.json").exists():
            return "No MCP server is connected."
        from tools.played_agent import server

        return server.call(self._run, name, json.loads(arguments))

    def stop(self) -> str:
        was_blocked = any(entry["what"] == "blocked" for entry in self._run.log())
        reason = self._hook("Stop", stop_hook_active=was_blocked)
        if reason:
            self._run.note("blocked")
            return f"The stop was blocked. Go on, then stop again.{reason}"
        self._hook("SessionEnd", "other", reason="other")
        self._run.note("ended")
        return "The conversation has ended."

    def _tool_hook(self, event: str, tool: str, given: dict[str, str], **fields: Any) -> str:
        use = sum(entry["what"] == "call" for entry in self._run.log())
        return self._hook(event, tool, tool_name=tool, tool_input=given, tool_use_id=f"toolu_{use}", **fields)

    def _hook(self, event: str, subject: str = "", **fields: Any) -> str:
        """Runs the event's hooks whose matcher fits `subject`, and gives what the model would hear."""
        common = {"session_id": self._run.facts["session"], "cwd": str(self._project), "permission_mode": "default"}
        payload = json.dumps(common | {"hook_event_name": event} | fields)
        heard = ""
        for hook in _matching_hooks(self._project / ".claude/settings.json", event, subject):
            try:
                done = self._run.shell(hook["command"], payload, hook.get("timeout", _COMMAND_SECONDS))
            except subprocess.TimeoutExpired:
                self._run.note("timeout", event=event)
                continue
            reply = json.loads(done.stdout.strip() or "{}")
            words = reply.get("reason") or reply.get("hookSpecificOutput", {}).get("additionalContext", "")
            self._run.note("hook", event=event, words=words)
            if words:
                heard += f"\n<hook {event}>\n{words}\n</hook>\n"
        return heard


def _matching_hooks(settings: Path, event: str, subject: str) -> list[dict[str, Any]]:
    if not settings.exists():
        return []
    hooks = []
    for group in json.loads(settings.read_text()).get("hooks", {}).get(event, []):
        if re.fullmatch(group.get("matcher") or ".*", subject):
            hooks.extend(group["hooks"])
    return hooks


def _shortened(output: str) -> str:
    if len(output) <= _OUTPUT_LIMIT:
        return output
    half = _OUTPUT_LIMIT // 2
    return f"{output[:half]}\n[{len(output) - _OUTPUT_LIMIT} characters left out]\n{output[-half:]}"
