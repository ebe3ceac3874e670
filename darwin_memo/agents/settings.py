"""What we add to a client's settings, and take out again, as changes to their text."""

import json
import re
import tomllib
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from darwin_memo.agents import hook_entries, jsonc
from darwin_memo.agents.clients.payload import part
from darwin_memo.agents.clients.protocol import PROGRAM, Client

Change = Callable[[str], str]

# Codex sends its first request without the tools of a server that takes more than a second to start.
_WAIT_KEY = "mcp_optional_startup_grace_ms"
_WAIT = f"{_WAIT_KEY} = 10000 # So that the first request has the tools of {PROGRAM}.\n"
_HEADING = rf"""^[ \t]*\[[ \t]*mcp_servers[ \t]*\.[ \t]*["']?{PROGRAM}["']?[ \t]*\].*(?:\n|\Z)"""


def additions(client: Client, *, server: bool = True, hooks: bool = True) -> dict[str, Change]:
    """By file. What the user has set in an entry of ours stays."""
    steps: list[tuple[str, Callable[[Client, str], str]]]
    steps = [(client.server_file, _add_table if _is_toml(client) else _add_server)] if server else []
    return _by_file(client, [*steps, (client.hooks_file, hook_entries.add)] if hooks else steps)


def removals(client: Client) -> dict[str, Change]:
    """By file. A server entry that the user has changed stays. A file with nothing else in it comes out empty."""
    server = _remove_table if _is_toml(client) else _remove_server
    return _by_file(client, [(client.server_file, server), (client.hooks_file, _remove_hooks)])


def server_entry(client: Client, source: str) -> Any:
    return setting(client.server_file, source, (client.server_section, PROGRAM))


def setting(file: str, source: str, keys: tuple[str, ...]) -> Any:
    return part(tomllib.loads(source) if file.endswith(".toml") else jsonc.loads(source.strip() or "{}"), *keys)


def _by_file(client: Client, steps: list[tuple[str, Callable[[Client, str], str]]]) -> dict[str, Change]:
    def change(file: str, source: str) -> str:
        return reduce(lambda so_far, step: step(client, so_far), (step for name, step in steps if name == file), source)

    return {file: partial(change, file) for file, _ in steps}


def _is_toml(client: Client) -> bool:
    return client.server_file.endswith(".toml")


def _lacking(client: Client, entry: Any) -> dict[str, object]:
    """How the server is started is the user's to decide."""
    if not isinstance(entry, dict):
        raise ValueError(f"{client.server_section}.{PROGRAM} is not an object")
    return {key: value for key, value in client.server().items() if key not in (*entry, "type", "command", "args")}


def _is_ours(client: Client, entry: Any) -> bool:
    """As this release or an earlier one wrote it."""
    if not isinstance(entry, dict):
        return False
    if _has_earlier_arguments(client, entry):
        entry = entry | {"args": client.server()["args"]}
    return bool(entry | _lacking(client, entry) == client.server())


def _has_earlier_arguments(client: Client, entry: Any) -> bool:
    return bool(client.earlier_arguments) and part(entry, "args") == list(client.earlier_arguments)


def _add_server(client: Client, source: str) -> str:
    source, keys = source if source.strip() else "{}\n", (client.server_section, PROGRAM)
    if (entry := server_entry(client, source)) is None:
        return jsonc.add(source, keys, client.server())
    # With a `cwd` of the user's, the arguments are what leads to the store.
    if _has_earlier_arguments(client, entry) and "cwd" not in entry:
        source = jsonc.replace(source, (*keys, "args"), client.server()["args"])
    return jsonc.add(source, keys, lacking) if (lacking := _lacking(client, entry)) else source


def _remove_server(client: Client, source: str) -> str:
    if not _is_ours(client, server_entry(client, source)):
        return source
    return _unless_empty(jsonc.remove(source, (client.server_section, PROGRAM)))


def _remove_hooks(client: Client, source: str) -> str:
    rest = hook_entries.remove(client, source)
    return source if rest == source else _unless_empty(rest)


def _unless_empty(source: str) -> str:
    return "" if "".join(source.split()) in ("{}", '{"version":1}') else source


def _toml_lines(values: dict[str, object]) -> str:
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def _add_table(client: Client, source: str) -> str:
    if (entry := server_entry(client, source)) is None:
        gap = "" if not source else "\n" if source.endswith("\n") else "\n\n"
        source += f"{gap}[{client.server_section}.{PROGRAM}]\n{_toml_lines(client.server())}"
    elif lacking := _toml_lines(_lacking(client, entry)):
        source = re.sub(_HEADING, lambda found: f"{found[0].rstrip()}\n{lacking}", source, count=1, flags=re.MULTILINE)
    # Parsed again, since an inline `mcp_servers` cannot be extended.
    if _WAIT_KEY in tomllib.loads(source):
        return source
    # A key of the top level has to come before every table, and the file's opening comments before that.
    opening = found[0] if (found := re.match(r"(?:#.*\n)+", source)) else ""
    return f"{opening}{_WAIT}\n{source.removeprefix(opening)}"


def _remove_table(client: Client, source: str) -> str:
    if _is_ours(client, server_entry(client, source)):
        # With the blank line before it, and up to its last key: a comment after that is about what follows.
        table = rf"(?:^\n)?{_HEADING}(?:(?:[ \t]*(?:#.*)?\n)*[ \t]*[^\s#\[].*(?:\n|\Z))*"
        source = re.sub(table, "", source, count=1, flags=re.MULTILINE)
    source = re.sub(rf"^{re.escape(_WAIT)}\n?", "", source, count=1, flags=re.MULTILINE)
    tomllib.loads(source)
    return source
