"""Checks the agent clients' settings, and says what is left to do in each."""

import shutil
import time
from collections.abc import Iterator

from darwin_memo.agents.clients import CLIENTS, named
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.connect import Presence, is_outdated, obstacles, presence
from darwin_memo.agents.glance import RUNS
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.reasons import count
from darwin_memo.setup.doctor.finding import Finding
from darwin_memo.store.folder import Store

_RARELY = 0.02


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
    if has.hooks and (runs := _runs(store, client)):
        yield runs
        return
    steps = [*client.server_steps, *(client.hook_steps if has.hooks else ())]
    never = " Its hooks have never run in this work tree." * bool(has.hooks)
    yield Finding(
        "clients", "advice", f"{client.title} needs your consent, once on each machine.{never}", " ".join(steps)
    )


def _runs(store: Store, client: Client) -> Finding | None:
    log = store.root / RUNS / client.name
    if log.is_symlink() or not log.is_file() or not (marks := log.read_bytes()):
        return None
    last, late = time.strftime("%Y-%m-%d at %H:%M", time.localtime(log.stat().st_mtime)), marks.count(b"!")
    said = f"{client.title}'s hooks last ran on {last}, and ran out of time in {late:,} of {count(len(marks), 'run')}."
    if late <= max(1, _RARELY * len(marks)):
        return Finding("clients", "ok", said)
    remedy = "Late lessons come with the next hook. Run `darwin-memo index`, or set DARWIN_MEMO_HOOK_SECONDS to 4."
    return Finding("clients", "advice", said, remedy)
