"""What we add to a client's settings, and take out again, as changes to their text."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from darwin_memo.agents import jsonc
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
    return _by_file(client, [*steps, (client.hooks_file, _add_hooks)] if hooks else steps)


def removals(client: Client) -> dict[str, Change]:
    """By file. A server entry that the user has changed stays. A file with nothing else in it comes out empty."""
    server = _remove_table if _is_toml(client) else _remove_server
    return _by_file(client, [(client.server_file, server), (client.hooks_file, _remove_hooks)])


def server_entry(client: Client, source: str) -> Any:
    return setting(client.server_file, source, (client.server_section, PROGRAM))


def setting(file: str, source: str, keys: tuple[str, ...]) -> Any:
    return _member(tomllib.loads(source) if file.endswith(".toml") else jsonc.loads(source.strip() or "{}"), *keys)


def hooks_in(client: Client, source: str) -> list[str]:
    """Ours that it has, also where the user has given one another path or more options."""
    settings = jsonc.loads(source.strip() or "{}")
    return [
        ours
        for ours, theirs, _ in client.hooks
        if re.search(rf"darwin.memo\S* (setup )?hook {ours}\b", json.dumps(_member(settings, "hooks", theirs)))
    ]


def _by_file(client: Client, steps: list[tuple[str, Callable[[Client, str], str]]]) -> dict[str, Change]:
    def change(file: str, source: str) -> str:
        return reduce(lambda so_far, step: step(client, so_far), (step for name, step in steps if name == file), source)

    return {file: partial(change, file) for file, _ in steps}


def _is_toml(client: Client) -> bool:
    return client.server_file.endswith(".toml")


def _member(node: Any, *keys: str) -> Any:
    return reduce(lambda inner, key: inner.get(key) if isinstance(inner, dict) else None, keys, node)


def _lacking(client: Client, entry: Any) -> dict[str, object]:
    """How the server is started is the user's to decide."""
    if not isinstance(entry, dict):
        raise ValueError(f"{client.server_section}.{PROGRAM} is not an object")
    return {key: value for key, value in client.server().items() if key not in (*entry, "type", "command", "args")}


def _is_ours(client: Client, entry: Any) -> bool:
    """As this release or an earlier one wrote it."""
    return isinstance(entry, dict) and entry | _lacking(client, entry) == client.server()


def _add_server(client: Client, source: str) -> str:
    source, keys = source if source.strip() else "{}\n", (client.server_section, PROGRAM)
    if (entry := server_entry(client, source)) is None:
        return jsonc.add(source, keys, client.server())
    return jsonc.add(source, keys, lacking) if (lacking := _lacking(client, entry)) else source


def _remove_server(client: Client, source: str) -> str:
    if not _is_ours(client, server_entry(client, source)):
        return source
    return _unless_empty(jsonc.remove(source, (client.server_section, PROGRAM)))


def _add_hooks(client: Client, source: str) -> str:
    source = source if source.strip() else "{}\n"
    if client.hooks_version and _member(jsonc.loads(source), "version") is None:
        source = jsonc.add(source, ("version",), client.hooks_version)
    present = hooks_in(client, source)
    for ours, theirs, matcher in client.hooks:
        if ours not in present:
            source = jsonc.add(source, ("hooks", theirs), [client.hook(ours, matcher)])
    return source


def _remove_hooks(client: Client, source: str) -> str:
    before = source
    while source.strip() and (keys := next(_our_hooks(client, jsonc.loads(source)), None)):
        source = jsonc.remove(source, keys)
    return source if source == before else _unless_empty(source)


def _our_hooks(client: Client, settings: Any) -> Iterator[jsonc.Keys]:
    """Known by their commands. In a group that also holds the user's, ours alone."""
    for ours, theirs, _ in client.hooks:
        entries = _member(settings, "hooks", theirs)
        for place, entry in enumerate(entries if isinstance(entries, list) else ()):
            group = inner if isinstance(inner := _member(entry, "hooks"), list) else [entry]
            for number, each in enumerate(group):
                if client.command(ours) in (_member(each, "command"), _member(each, "bash")):
                    yield ("hooks", theirs, place, *(("hooks", number) if len(group) > 1 else ()))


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
