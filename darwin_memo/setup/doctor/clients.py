"""Checks the agent clients' settings, and says what is left to do in each."""

import shutil
from collections.abc import Iterator

from darwin_memo.agents.clients import CLIENTS, named
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.connect import Presence, is_outdated, obstacles, presence
from darwin_memo.base.errors import MemoError
from darwin_memo.setup.doctor.finding import Finding
from darwin_memo.store.folder import Store


def check_clients(store: Store) -> Iterator[Finding]:
    connected = []
    for client in map(named, CLIENTS):
        try:
            has = presence(store, client)
            if has.server or has.hooks:
                yield from _check_client(store, client, has)
                connected.append(client.name)
        except MemoError as error:
            yield Finding("clients", "problem", str(error), f"Mend it, then run `darwin-memo connect {client.name}`.")
    if connected:
        yield Finding("clients", "ok", f"Connected: {', '.join(connected)}.")
    else:
        remedy = f"Run `darwin-memo connect CLIENT`, with one of: {', '.join(CLIENTS)}."
        yield Finding("clients", "advice", "No agent has the server in this project's settings.", remedy)


def _check_client(store: Store, client: Client, has: Presence) -> Iterator[Finding]:
    command = str((has.server or {}).get("command") or "")
    if command and "$" not in command and not shutil.which(str(store.project / command) if "/" in command else command):
        remedy = f"Install darwin-memo with pipx or uv tool, or correct the command in {client.server_file}."
        yield Finding("clients", "problem", f"{client.name} starts `{command}`, which is not on the PATH.", remedy)
    again = f"Run `darwin-memo connect {client.name}`."
    if not has.server:
        yield Finding(
            "clients", "advice", f"{client.name} has no server, so it cannot add lessons or give feedback.", again
        )
    elif not has.hooks:
        yield Finding("clients", "advice", f"{client.name} has no hooks, so lessons come only when it asks.", again)
    elif is_outdated(store, client):
        yield Finding("clients", "advice", f"{client.name} lacks settings that this release adds.", again)
    files = dict.fromkeys([client.server_file] * bool(has.server) + [client.hooks_file] * bool(has.hooks))
    for trouble, remedy in obstacles(store, client, list(files)):
        yield Finding("clients", "advice", trouble, remedy)
    steps = [*client.server_steps, *(client.hook_steps if has.hooks else ())]
    yield Finding("clients", "advice", f"{client.title} needs your consent, once on each machine.", " ".join(steps))
