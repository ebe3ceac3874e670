"""The agent clients, one file each. A hook imports only the one that called it."""

from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import MOMENTS, Event

DEFAULT = "claude-code"
CLIENTS = {"claude-code": "claude_code"}


def named(name: str) -> Client:
    if name not in CLIENTS:
        raise ValueError(f"there is no client {name!r}. Known: {', '.join(CLIENTS)}.")
    client: Client = __import__(f"{__name__}.{CLIENTS[name]}", fromlist=["CLIENT"]).CLIENT
    return client


def received(name: str, payload: object, client_name: str = DEFAULT) -> tuple[Client, Event | None]:
    """The client that called the hook `name`, and what it says happened: None if there is nothing to do for that.

    Raises ValueError for an unknown hook or client, and for a payload that is no object.
    """
    if name not in MOMENTS:
        raise ValueError(f"there is no hook {name!r}. Known: install, uninstall, pre-commit, {', '.join(MOMENTS)}.")
    if not isinstance(payload, dict):
        raise ValueError("its input is not a JSON object.")
    client = named(client_name)
    return client, client.event(name, payload)
