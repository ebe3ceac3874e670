"""Checks the agent clients' settings, and says what is left to do in each."""

import shutil
import time
from collections.abc import Iterator
from itertools import pairwise

from darwin_memo.agents import git_hook
from darwin_memo.agents.clients import CLIENTS
from darwin_memo.agents.clients.payload import items
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.connect import (
    Presence,
    obstacles,
    placed,
    presence,
    program_trouble,
    renewals,
    shared_server,
    unmerged,
)
from darwin_memo.agents.glance import FAILED, LATE, RUNS
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.reasons import count
from darwin_memo.setup.doctor.finding import Finding
from darwin_memo.store.folder import Store

_RARELY = 0.02


def check_clients(store: Store) -> Iterator[Finding]:
    connected = {}
    for name in CLIENTS:
        client = placed(store, name)
        try:
            has = presence(store, client)
            if has.server or has.hooks:
                yield from _check_settings(store, client, has)
                yield from _check_use(store, client, has)
                connected[name] = has
        except MemoError as error:
            yield Finding("clients", "problem", str(error), f"Mend it, then run `darwin-memo connect {name}`.")
    if any(has.hooks for has in connected.values()):
        yield from _check_git_hooks(store)
        if trouble := program_trouble():
            yield Finding("clients", "advice", *trouble)
    if connected:
        yield Finding("clients", "ok", f"Connected: {', '.join(connected)}.")
    else:
        remedy = f"Run `darwin-memo connect CLIENT`, with one of: {', '.join(CLIENTS)}."
        yield Finding("clients", "advice", "No agent has the server in this project's settings.", remedy)


def _check_git_hooks(store: Store) -> Iterator[Finding]:
    try:
        ours = git_hook.holding_ours(store)
    except MemoError as error:
        yield Finding("clients", "advice", "Git's hooks may lack darwin-memo.", str(error))
        return
    lacking = [name for name in git_hook.HOOKS if not any(path.name == name and git_hook.runs(path) for path in ours)]
    if lacking:
        message = f"darwin-memo is not in git's {' and '.join(lacking)} hook, so a commit may miss its ticket."
        yield Finding("clients", "advice", message, "Run `darwin-memo hook install`.")


def _check_settings(store: Store, client: Client, has: Presence) -> Iterator[Finding]:
    again = f"Run `darwin-memo connect {client.name}`."
    files = []
    if has.server:
        files.append(client.server_file)
        yield from _check_server(store, client, has.server)
    elif not shared_server(store, client):
        yield Finding("clients", "advice", f"{client.name} has no server, so it cannot add or dispute lessons.", again)
    if has.hooks:
        files.append(client.hooks_file)
    else:
        yield Finding("clients", "advice", f"{client.name} has no hooks, so lessons come only when it asks.", again)
    if renewals(store, client):
        message = f"{client.name} lacks settings that this release adds or mends."
        yield Finding("clients", "advice", message, "Run `darwin-memo upgrade`, and commit.")
    for trouble, remedy in (*unmerged(store, client), *obstacles(store, client, list(dict.fromkeys(files)))):
        yield Finding("clients", "advice", trouble, remedy)


def _check_server(store: Store, client: Client, entry: dict[str, object]) -> Iterator[Finding]:
    command = str(entry.get("command") or "")
    if command and "$" not in command and not shutil.which(str(store.project / command) if "/" in command else command):
        remedy = f"Install darwin-memo with pipx or uv tool, or correct the command in {client.server_file}."
        yield Finding("clients", "problem", f"{client.name} starts `{command}`, which is not on the PATH.", remedy)
    for option, value in pairwise(map(str, items(entry, "args"))):
        if option == "--store" and value.startswith("/"):  # As VS Code writes it when it migrates an entry.
            message = f"{client.server_file} names the store as {value}, which teammates do not have."
            yield Finding("clients", "advice", message, "Take `--store` and that path out of the server's arguments.")


def _check_use(store: Store, client: Client, has: Presence) -> Iterator[Finding]:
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
    if marks.endswith(FAILED):
        remedy = f"To see why, run: echo '{{}}' | darwin-memo hook SessionStart --client {client.name}"
        return Finding("clients", "advice", f"{client.title}'s last hook failed, and told the agent nothing.", remedy)
    last, late = time.strftime("%Y-%m-%d at %H:%M", time.localtime(log.stat().st_mtime)), marks.count(LATE)
    said = f"{client.title}'s hooks last ran on {last}, and ran out of time in {late:,} of {count(len(marks), 'run')}."
    if late <= max(1, _RARELY * len(marks)):
        return Finding("clients", "ok", said)
    remedy = "Late lessons come with the next hook. Run `darwin-memo index`, or set DARWIN_MEMO_HOOK_SECONDS to 4."
    return Finding("clients", "advice", said, remedy)
