"""Each agent client's project-level configuration, and what we add to it."""

import json
import shlex
import tomllib
from collections.abc import Callable
from functools import partial

from darwin_memo.agents import jsonc

SERVER = "darwin-memo"
SERVER_FILES = {
    "claude-code": ".mcp.json",
    "cursor": ".cursor/mcp.json",
    "vscode": ".vscode/mcp.json",
    "codex": ".codex/config.toml",
}
HOOKS_FILE = ".claude/settings.json"
_HOOKS = ("SessionStart", "UserPromptSubmit", "PreCompact", "SessionEnd")

Edit = Callable[[str], str]


def edits(client: str, hooks: bool) -> dict[str, Edit]:
    """By file. An entry of ours that is there already stays as the user has it."""
    # The editors may start a server in any folder.
    placed = {"command": SERVER, "args": ["mcp", "--store", "${workspaceFolder}"]}
    edit: dict[str, Edit] = {
        "claude-code": partial(_add_server, "mcpServers", {"command": SERVER, "args": ["mcp"]}),
        "cursor": partial(_add_server, "mcpServers", placed),
        "vscode": partial(_add_server, "servers", {"type": "stdio", **placed}),
        "codex": _add_table,
    }
    return {SERVER_FILES[client]: edit[client]} | (
        {HOOKS_FILE: _add_hooks} if hooks and client == "claude-code" else {}
    )


def _member(source: str, *keys: str) -> object:
    node = jsonc.loads(source)
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _add_server(section: str, entry: object, source: str) -> str:
    source = source if source.strip() else "{}\n"
    return source if _member(source, section, SERVER) else jsonc.add(source, (section, SERVER), entry)


def _add_hooks(source: str) -> str:
    source = source if source.strip() else "{}\n"
    for event in _HOOKS:
        command = shlex.join((SERVER, "hook", event))
        if command not in json.dumps(_member(source, "hooks", event)):
            entry = {"matcher": "", "hooks": [{"type": "command", "command": command, "timeout": 10}]}
            source = jsonc.add(source, ("hooks", event), [entry])
    return source


def _add_table(source: str) -> str:
    servers = tomllib.loads(source).get("mcp_servers")
    if isinstance(servers, dict) and SERVER in servers:
        return source
    table = f'[mcp_servers.{SERVER}]\ncommand = "{SERVER}"\nargs = ["mcp"]\n'
    extended = f"{source.rstrip()}\n\n{table}" if source.strip() else table
    tomllib.loads(extended)  # An inline `mcp_servers` cannot be extended.
    return extended
