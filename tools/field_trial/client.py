"""Plays Claude Code for a model: runs its tools, and calls the hooks and the server that `connect` wrote."""

import difflib
import json
import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
import mcp

_OUTPUT = 6000


class Client:
    """One conversation. `note` is told of everything that darwin-memo says or costs."""

    def __init__(self, folder: Path, variables: dict[str, str], note: Callable[..., None]) -> None:
        self.folder, self._variables, self._note = folder, variables, note
        self._session, self._stopped = os.urandom(8).hex(), False

    def start(self, prompt: str) -> str:
        async def describe(server: mcp.Client) -> str:
            tools = (await server.list_tools()).tools
            listed = (f"{each.name}: {each.description}\n{json.dumps(each.input_schema)}" for each in tools)
            return "\n\n".join([server.instructions or "", *listed])

        rules = [self.folder / name for name in ("CLAUDE.md", "AGENTS.md") if (self.folder / "CLAUDE.md").exists()]
        loaded = "".join(f"# {each.name}\n{each.read_text()}\n" for each in rules if each.exists())
        (self.folder.parent / "context.md").write_text(f"{loaded}# MCP server darwin-memo\n{self._served(describe)}\n")
        return (
            f"{self._hook('SessionStart', source='startup')}{prompt}\n{self._hook('UserPromptSubmit', prompt=prompt)}"
        )

    def read(self, path: str, first: str = "1", last: str = "200") -> str:
        lines = list(enumerate((self.folder / path).read_text().splitlines(), start=1))[int(first) - 1 : int(last)]
        said = self._hook("PostToolUse", tool_name="Read", tool_input={"file_path": str(self.folder / path)})
        return "".join(f"{number}\t{line}\n" for number, line in lines) + said

    def edit(self, path: str, change: str) -> str:
        """`change` is the old text, a line of seven equals signs, and the new. With no old text, it is appended."""
        file = self.folder / path
        old, new = ("", *re.split(r"(?m)^=======\n", change, maxsplit=1))[-2:]
        before = file.read_text() if file.exists() else ""
        if old and before.count(old) != 1:
            return f"The old text stands {before.count(old)} times in {path}, not once."
        file.write_text(after := before.replace(old, new) if old else before + new)
        lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]
        given = {"file_path": str(file), "old_string": old, "new_string": new}
        patch = {"structuredPatch": [{"lines": [line for line in lines if not line.startswith("@@")]}]}
        return f"Edited {path}.\n" + self._hook("PostToolUse", tool_name="Edit", tool_input=given, tool_response=patch)

    def bash(self, command: str) -> str:
        tool = {"tool_name": "Bash", "tool_input": {"command": command}}
        before, done = self._hook("PreToolUse", **tool), self._run(command)
        output = (done.stdout + done.stderr)[-_OUTPUT:]
        self._note("command", command=command, code=done.returncode, output=output[-1500:])
        if done.returncode:
            output = f"Exit code {done.returncode}\n{output}"
            return before + output + self._hook("PostToolUseFailure", **tool, error=output)
        result = {"stdout": done.stdout, "stderr": done.stderr}
        return before + output + self._hook("PostToolUse", **tool, tool_response=result)

    def tool(self, name: str, arguments: str) -> str:
        async def call(server: mcp.Client) -> str:
            started = time.monotonic()
            result = await server.call_tool(name, json.loads(arguments))
            words = "\n".join(getattr(each, "text", "") for each in result.content)
            self._note(name, arguments=json.loads(arguments), words=words, seconds=time.monotonic() - started)
            return words

        return self._served(call)

    def stop(self) -> str:
        said = self._hook("Stop", stop_hook_active=self._stopped)
        self._stopped = bool(said)
        return said

    def _served(self, ask: Callable[[mcp.Client], Any]) -> str:
        async def session() -> str:
            entry = json.loads((self.folder / ".mcp.json").read_text())["mcpServers"]["darwin-memo"]
            program = {"command": entry["command"], "args": entry["args"], "env": self._variables, "cwd": self.folder}
            name = mcp.types.Implementation(name="claude-code", version="0")
            async with mcp.Client(mcp.StdioServerParameters(**program), mode="legacy", client_info=name) as server:
                return await ask(server)

        return anyio.run(session)

    def _hook(self, event: str, **fields: Any) -> str:
        payload = json.dumps({"session_id": self._session, "cwd": str(self.folder), "hook_event_name": event} | fields)
        (group,) = json.loads((self.folder / ".claude/settings.json").read_text())["hooks"][event]
        started = time.monotonic()
        done = self._run(group["hooks"][0]["command"], payload)
        reply = json.loads(done.stdout or "{}")
        words = reply.get("reason") or reply.get("hookSpecificOutput", {}).get("additionalContext", "")
        about = fields.get("tool_input", {})
        self._note(event, words=words, seconds=time.monotonic() - started, about=about, notice=done.stderr)
        return f"\n<hook {event}>\n{words}\n</hook>\n" if words else ""

    def _run(self, command: str, feed: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["bash", "-c", command], cwd=self.folder, env=self._variables, input=feed, capture_output=True, text=True
        )
