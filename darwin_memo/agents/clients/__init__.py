"""The agent clients, one file each. A hook imports only the one that called it."""

import os

from darwin_memo.agents.clients.payload import Payload
from darwin_memo.agents.clients.protocol import MAX_SETTINGS_BYTES, Client
from darwin_memo.agents.events import MOMENTS, Event

DEFAULT_CLIENT = "claude-code"
# Each client's name, and the module that holds it.
CLIENTS = {
    "claude-code": "claude_code",
    "codex": "codex",
    "gemini": "gemini",
    "cursor": "cursor",
    "copilot": "copilot",
    "vscode": "vscode",
}


def load_client(name: str) -> Client:
    if name not in CLIENTS:
        raise ValueError(f"there is no client {name!r}. Known: {', '.join(CLIENTS)}.")
    client: Client = __import__(f"{__name__}.{CLIENTS[name]}", fromlist=["CLIENT"]).CLIENT
    return client


def is_agent(mcp_name: str) -> bool:
    """Whether the name by which something introduces itself to an MCP server is that of one of these clients."""
    return any(load_client(name).mcp_name in mcp_name.lower() for name in CLIENTS)


def read_hook_call(name: str, payload: object, client_name: str = DEFAULT_CLIENT) -> tuple[Client, Event | None]:
    """Read a call of the hook `name`: which client called, and what happened (None if there is nothing to do).

    `client_name` is the client that the hook was written for.
    Raises ValueError for an unknown hook or client, and for a payload that is no object.
    """
    if name not in MOMENTS:
        raise ValueError(f"there is no hook {name!r}. Known: install, uninstall, pre-commit, {', '.join(MOMENTS)}.")
    if not isinstance(payload, dict):
        raise ValueError("its input is not a JSON object.")
    client = load_client(_sender(payload, client_name))
    event = client.event(name, payload)
    if event and client.name != client_name and _has_better_hook(client, client_name, event):
        return client, None
    return client, event


def _sender(payload: Payload, written_for: str) -> str:
    """The name of the calling client. Some also run the hooks written for another, so only the payload tells."""
    if written_for not in (DEFAULT_CLIENT, "copilot", "vscode"):
        return written_for
    if "cursor_version" in payload or "workspace_roots" in payload:
        return "cursor"
    if "timestamp" not in payload:  # Claude Code sends none.
        return written_for
    if written_for == DEFAULT_CLIENT and "/.gemini/" in str(payload.get("transcript_path")):
        return "gemini"
    if not isinstance(payload["timestamp"], str):
        return "copilot"
    if payload.keys() & {"tool_result", "stop_reason", "custom_instructions"}:
        return "copilot"
    if payload.keys() & {"transcript_path", "tool_use_id", "tool_response", "hookEventName"}:
        return "vscode"
    # Both may say just this much. So does VS Code's second harness, which is Copilot's runtime.
    return "copilot"


def _has_better_hook(client: Client, written_for: str, event: Event) -> bool:
    """Whether the client also runs this hook from a file that suits it better.

    It runs the hook from each file that has it, and only the best of them should answer.
    """
    for name in (client.name, *client.also_runs):
        if name == written_for:
            return False
        if _has_hook(load_client(name), event.name, event.cwd):
            return True
    return False


def _has_hook(client: Client, hook_name: str, folder: str) -> bool:
    """Whether the client's nearest hooks file, in this folder or above it in the repository, runs this hook."""
    while not os.path.isfile(os.path.join(folder, client.hooks_file)):
        parent = os.path.dirname(folder)
        if os.path.exists(os.path.join(folder, ".git")) or parent == folder:
            return False
        folder = parent
    with open(os.path.join(folder, client.hooks_file), "rb") as file:
        return f"hook {hook_name} --client {client.name}".encode() in file.read(MAX_SETTINGS_BYTES)
