"""The agent clients, one file each. A hook imports only the one that called it."""

import os

from darwin_memo.agents.clients.payload import Payload
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import MOMENTS, Event

DEFAULT = "claude-code"
# Each with the module that holds it.
CLIENTS = {
    "claude-code": "claude_code",
    "codex": "codex",
    "gemini": "gemini",
    "cursor": "cursor",
    "copilot": "copilot",
    "vscode": "vscode",
}
_SETTINGS_LIMIT = 8 << 20


def named(name: str) -> Client:
    if name not in CLIENTS:
        raise ValueError(f"there is no client {name!r}. Known: {', '.join(CLIENTS)}.")
    client: Client = __import__(f"{__name__}.{CLIENTS[name]}", fromlist=["CLIENT"]).CLIENT
    return client


def is_agent(mcp_name: str) -> bool:
    """Whether the name by which something introduces itself to an MCP server is that of one of these clients."""
    return any(named(each).mcp_name in mcp_name.lower() for each in CLIENTS)


def received(name: str, payload: object, client_name: str = DEFAULT) -> tuple[Client, Event | None]:
    """The client that called the hook `name`, and what it says happened: None if there is nothing to do for that.

    Raises ValueError for an unknown hook or client, and for a payload that is no object.
    """
    if name not in MOMENTS:
        raise ValueError(f"there is no hook {name!r}. Known: install, uninstall, pre-commit, {', '.join(MOMENTS)}.")
    if not isinstance(payload, dict):
        raise ValueError("its input is not a JSON object.")
    client = named(_sender(payload, client_name))
    event = client.event(name, payload)
    if event and client.name != client_name:
        # It runs this hook from each file that has it. Only the one that suits it best answers.
        files = [client.name, *client.also_runs]
        better = files[: files.index(client_name)] if client_name in files else files
        if any(_has_hook(named(each), name, event.cwd) for each in better):
            return client, None
    return client, event


def _sender(payload: Payload, addressed: str) -> str:
    """Some clients also run the hooks that were written for another, and then only the payload tells who is calling."""
    if addressed not in (DEFAULT, "copilot", "vscode"):
        return addressed
    if "cursor_version" in payload or "workspace_roots" in payload:
        return "cursor"
    if "timestamp" not in payload:  # Claude Code sends none.
        return addressed
    if addressed == DEFAULT and "/.gemini/" in str(payload.get("transcript_path")):
        return "gemini"
    if not isinstance(payload["timestamp"], str) or payload.keys() & {
        "tool_result",
        "stop_reason",
        "custom_instructions",
    }:
        return "copilot"
    if payload.keys() & {"transcript_path", "tool_use_id", "tool_response", "hookEventName"}:
        return "vscode"
    # Both may say just this much. So does VS Code's second harness, which is Copilot's runtime.
    return "copilot"


def _has_hook(client: Client, name: str, folder: str) -> bool:
    while not os.path.isfile(path := os.path.join(folder, client.hooks_file)):
        if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
            return False
        folder = os.path.dirname(folder)
    with open(path, "rb") as file:
        return f"hook {name} --client {client.name}".encode() in file.read(_SETTINGS_LIMIT)
