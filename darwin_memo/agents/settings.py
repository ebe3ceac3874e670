"""What we add to a client's settings, and take out again, as changes to their text."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

from darwin_memo.agents import jsonc
from darwin_memo.agents.clients.payload import items, part, text
from darwin_memo.agents.clients.protocol import PROGRAM, QUIETLY, Client

# JOINED hook_entries:
# Our hooks in a client's settings: finds, adds, renews and removes them, as changes to the file's text.

# A command that discards its errors, and goes on to something else when it fails.
_QUIET = re.compile(r"2>\s*/dev/null.*\|\|")


class _Hook(NamedTuple):
    """A handler that runs our hook `name`. Its `entry` has the matcher, and is the handler itself in a flat file."""

    name: str
    event: str
    wanted_matcher: str
    entry: object
    entry_keys: jsonc.Keys
    handler: object
    handler_keys: jsonc.Keys

    @property
    def command_key(self) -> str:
        return "bash" if text(self.handler, "bash") else "command"

    @property
    def command(self) -> str:
        return text(self.handler, self.command_key)

    @property
    def matcher(self) -> str:
        return text(self.entry, "matcher")

    @property
    def shares_entry(self) -> bool:
        return len(items(self.entry, "hooks")) > 1


def present(client: Client, source: str) -> list[str]:
    """The names of our hooks that it has, also where the user has given one another path or more options."""
    return list(dict.fromkeys(hook.name for hook in _hooks(client, source)))


def add(client: Client, source: str) -> str:
    """Add those that it lacks, and renew the commands and matchers that are as an earlier release wrote them."""
    source = source if source.strip() else "{}\n"
    if client.hooks_version and part(jsonc.loads(source), "version") is None:
        source = jsonc.add(source, ("version",), client.hooks_version)
    while renewed := _renew_one(client, source):
        source = renewed
    names = present(client, source)
    for name, event, matcher in client.hooks:
        if name not in names:
            source = jsonc.add(source, ("hooks", event), [client.hook(name, matcher)])
    return source


def remove(client: Client, source: str) -> str:
    """Take out those whose command a release wrote. Of a group that also holds the user's hooks, ours alone goes."""
    for hook in _hooks(client, source):
        if hook.command in _written(client, hook.name):
            return remove(client, jsonc.remove(source, hook.handler_keys if hook.shares_entry else hook.entry_keys))
    return source


def unmerged(client: Client, source: str) -> Iterator[tuple[str, str]]:
    """Each change of this release that an edit by hand keeps out, with its remedy."""
    for hook in _hooks(client, source):
        where = f"In {client.hooks_file}, the {hook.event} hook"
        if hook.command not in _written(client, hook.name) and not _QUIET.search(hook.command):
            trouble = f"{where} has a command of your own, which can block or disturb a teammate without darwin-memo."
            yield trouble, f"End it with `{QUIETLY}`."
        earlier = _earlier_matcher(client, hook)
        if earlier and hook.matcher not in (earlier, "", "*", ".*"):
            lacking = _tools(hook.wanted_matcher) - _tools(earlier) - _tools(hook.matcher)
            if lacking:
                trouble = f"{where} has a matcher of your own, so some lessons come only after an edit."
                yield trouble, f"Add these tools to it: {', '.join(sorted(lacking))}."


def _hooks(client: Client, source: str) -> Iterator[_Hook]:
    settings = jsonc.loads(source.strip() or "{}")
    for name, event, matcher in client.hooks:
        for place, entry in enumerate(items(settings, "hooks", event)):
            keys: jsonc.Keys = ("hooks", event, place)
            group: list[tuple[object, jsonc.Keys]] = []
            for number, handler in enumerate(items(entry, "hooks")):
                group.append((handler, (*keys, "hooks", number)))
            for handler, handler_keys in group or [(entry, keys)]:
                hook = _Hook(name, event, matcher, entry, keys, handler, handler_keys)
                if re.search(rf"darwin.memo\S* (setup )?hook {name}\b", hook.command):
                    yield hook


def _written(client: Client, name: str) -> tuple[str, ...]:
    """A hook's command in each release."""
    return client.call(name), f"{client.call(name)} || true", client.command(name)


def _renew_one(client: Client, source: str) -> str | None:
    """The text after one step, since a step can move other hooks. None if nothing is left to renew."""
    for hook in _hooks(client, source):
        if hook.command in _written(client, hook.name) and hook.command != client.command(hook.name):
            return jsonc.replace(source, (*hook.handler_keys, hook.command_key), client.command(hook.name))
        if hook.matcher != _earlier_matcher(client, hook):
            continue
        if not hook.shares_entry:
            return jsonc.replace(source, (*hook.entry_keys, "matcher"), hook.wanted_matcher)
        # The user's hooks in this group must not run for more tools.
        own_group = {"matcher": hook.wanted_matcher, "hooks": [hook.handler]}
        return jsonc.add(jsonc.remove(source, hook.handler_keys), ("hooks", hook.event), [own_group])
    return None


def _earlier_matcher(client: Client, hook: _Hook) -> str | None:
    return client.earlier_matcher if hook.name == "PreToolUse" else None


def _tools(matcher: str) -> set[str]:
    return set(re.findall(r"\w+", matcher))


# JOINED settings:
# What we add to a client's settings, and take out again, as changes to their text.

Change = Callable[[str], str]

# Codex sends its first request without the tools of a server that takes more than a second to start.
_WAIT_KEY = "mcp_optional_startup_grace_ms"
_WAIT = f"{_WAIT_KEY} = 10000 # So that the first request has the tools of {PROGRAM}.\n"
_HEADING = rf"""^[ \t]*\[[ \t]*mcp_servers[ \t]*\.[ \t]*["']?{PROGRAM}["']?[ \t]*\].*(?:\n|\Z)"""


def additions(client: Client, *, server: bool = True, hooks: bool = True) -> dict[str, Change]:
    """By file. What the user has set in an entry of ours stays."""
    steps: list[tuple[str, Callable[[Client, str], str]]]
    steps = [(client.server_file, _add_table if _is_toml(client) else _add_server)] if server else []
    return _by_file(client, [*steps, (client.hooks_file, add)] if hooks else steps)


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
    rest = remove(client, source)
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
