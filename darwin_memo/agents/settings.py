"""Finds, adds, renews and removes our server and hooks in a client's settings, as changes to the files' text."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from darwin_memo.agents import jsonc
from darwin_memo.agents.clients.payload import first_text, list_at, value_at
from darwin_memo.agents.clients.protocol import IGNORE_ERRORS, PROGRAM, Client

# Turns a file's text into its new text.
Change = Callable[[str], str]
_Step = Callable[[Client, str], str]

# A command that discards its errors, and goes on to something else when it fails.
_IGNORES_ERRORS = re.compile(r"2>\s*/dev/null.*\|\|")
# Codex sends its first request without the tools of a server that takes more than a second to start.
_WAIT_KEY = "mcp_optional_startup_grace_ms"
_WAIT_LINE = f"{_WAIT_KEY} = 10000 # So that the first request has the tools of {PROGRAM}.\n"
_TABLE_HEADING = rf"""^[ \t]*\[[ \t]*mcp_servers[ \t]*\.[ \t]*["']?{PROGRAM}["']?[ \t]*\].*(?:\n|\Z)"""
# With the blank line before it, and up to its last key: a comment after that is about what follows.
_WHOLE_TABLE = rf"(?:^\n)?{_TABLE_HEADING}(?:(?:[ \t]*(?:#.*)?\n)*[ \t]*[^\s#\[].*(?:\n|\Z))*"


class _Hook(NamedTuple):
    """A handler in a hooks file that runs our hook `name`.

    Its `entry` has the matcher, and either a group of handlers or, in a flat file, is the handler itself.
    """

    name: str
    event: str
    wanted_matcher: str
    entry: object
    entry_keys: jsonc.Keys
    handler: object
    handler_keys: jsonc.Keys

    @property
    def command_key(self) -> str:
        return "bash" if first_text(self.handler, "bash") else "command"

    @property
    def command(self) -> str:
        return first_text(self.handler, self.command_key)

    @property
    def matcher(self) -> str:
        return first_text(self.entry, "matcher")

    @property
    def shares_entry(self) -> bool:
        return len(list_at(self.entry, "hooks")) > 1


def additions(client: Client, *, server: bool = True, hooks: bool = True) -> dict[str, Change]:
    """The change that connects the client, for each of its files. What the user has set in an entry of ours stays."""
    steps: list[tuple[str, _Step]] = []
    if server:
        add_server = _add_toml_server if client.server_file.endswith(".toml") else _add_json_server
        steps.append((client.server_file, add_server))
    if hooks:
        steps.append((client.hooks_file, _add_hooks))
    return _changes_by_file(client, steps)


def removals(client: Client) -> dict[str, Change]:
    """The change that disconnects the client, for each of its files.

    An entry that the user has changed stays. A file with nothing else in it comes out empty.
    """
    remove_server = _remove_toml_server if client.server_file.endswith(".toml") else _remove_json_server
    return _changes_by_file(client, [(client.server_file, remove_server), (client.hooks_file, _remove_hooks)])


def read_setting(file: str, source: str, keys: tuple[str, ...]) -> Any:
    if file.endswith(".toml"):
        return value_at(tomllib.loads(source), *keys)
    return value_at(jsonc.loads(source.strip() or "{}"), *keys)


def server_entry(client: Client, source: str) -> Any:
    return read_setting(client.server_file, source, (client.server_section, PROGRAM))


def hook_names(client: Client, source: str) -> list[str]:
    """The names of our hooks in a hooks file, also where the user has given one another path or more options."""
    return list(dict.fromkeys(hook.name for hook in _find_hooks(client, source)))


def hand_edit_problems(client: Client, source: str) -> list[tuple[str, str]]:
    """Each change of this release that an edit by hand keeps out of a hooks file, with its remedy."""
    problems = []
    for hook in _find_hooks(client, source):
        where = f"In {client.hooks_file}, the {hook.event} hook"
        if not _has_released_command(client, hook) and not _IGNORES_ERRORS.search(hook.command):
            problem = f"{where} has a command of your own, which can block or disturb a teammate without darwin-memo."
            problems.append((problem, f"End it with `{IGNORE_ERRORS}`."))
        missing_tools = _tools_missing_from_own_matcher(client, hook)
        if missing_tools:
            problem = f"{where} has a matcher of your own, so some lessons come only after an edit."
            problems.append((problem, f"Add these tools to it: {', '.join(missing_tools)}."))
    return problems


def _changes_by_file(client: Client, steps: list[tuple[str, _Step]]) -> dict[str, Change]:
    """Join the steps of each file into one change, since a client may keep its servers and hooks in the same file."""

    def change(file: str, source: str) -> str:
        for step_file, step in steps:
            if step_file == file:
                source = step(client, source)
        return source

    return {file: partial(change, file) for file, _ in steps}


def _add_json_server(client: Client, source: str) -> str:
    if not source.strip():
        source = "{}\n"
    keys = (client.server_section, PROGRAM)
    entry = server_entry(client, source)
    if entry is None:
        return jsonc.add(source, keys, client.server())
    # With a `cwd` of the user's, the arguments are what leads to the store.
    if _has_earlier_arguments(client, entry) and "cwd" not in entry:
        source = jsonc.replace(source, (*keys, "args"), client.server()["args"])
    missing_options = _missing_options(client, entry)
    if missing_options:
        source = jsonc.add(source, keys, missing_options)
    return source


def _add_toml_server(client: Client, source: str) -> str:
    entry = server_entry(client, source)
    if entry is None:
        if source:
            source = source.removesuffix("\n") + "\n\n"
        source += f"[{client.server_section}.{PROGRAM}]\n{_toml_lines(client.server())}"
    else:
        missing_options = _missing_options(client, entry)
        heading = re.search(_TABLE_HEADING, source, re.MULTILINE)
        if missing_options and heading:
            head = source[: heading.end()].rstrip()
            source = f"{head}\n{_toml_lines(missing_options)}{source[heading.end() :]}"
    # Parsing it again also raises an error if `mcp_servers` was an inline table, which cannot be extended.
    if _WAIT_KEY in tomllib.loads(source):
        return source
    # A key of the top level has to come before every table, and the file's opening comments before that.
    match = re.match(r"(?:#.*\n)+", source)
    opening_comments = match[0] if match else ""
    return f"{opening_comments}{_WAIT_LINE}\n{source.removeprefix(opening_comments)}"


def _toml_lines(values: dict[str, object]) -> str:
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def _has_earlier_arguments(client: Client, entry: Any) -> bool:
    return bool(client.earlier_arguments) and value_at(entry, "args") == list(client.earlier_arguments)


def _missing_options(client: Client, entry: Any) -> dict[str, object]:
    """What our server entry has and this one lacks, except for how the server is started: the user decides that."""
    if not isinstance(entry, dict):
        raise ValueError(f"{client.server_section}.{PROGRAM} is not an object")
    options = {}
    for key, value in client.server().items():
        if key not in entry and key not in ("type", "command", "args"):
            options[key] = value
    return options


def _remove_json_server(client: Client, source: str) -> str:
    if not _is_released_server(client, server_entry(client, source)):
        return source
    return _blank_if_empty(jsonc.remove(source, (client.server_section, PROGRAM)))


def _remove_toml_server(client: Client, source: str) -> str:
    if _is_released_server(client, server_entry(client, source)):
        source = re.sub(_WHOLE_TABLE, "", source, count=1, flags=re.MULTILINE)
    source = re.sub(rf"^{re.escape(_WAIT_LINE)}\n?", "", source, count=1, flags=re.MULTILINE)
    tomllib.loads(source)  # Raises an error if the removal has broken the file.
    return source


def _is_released_server(client: Client, entry: Any) -> bool:
    """Whether the server entry is as this release or an earlier one wrote it."""
    if not isinstance(entry, dict):
        return False
    renewed = entry | _missing_options(client, entry)
    if _has_earlier_arguments(client, entry):
        renewed["args"] = client.server()["args"]
    return renewed == client.server()


def _blank_if_empty(source: str) -> str:
    is_empty = "".join(source.split()) in ("{}", '{"version":1}')
    return "" if is_empty else source


def _add_hooks(client: Client, source: str) -> str:
    """Add the hooks that the file lacks, and renew the commands and matchers that an earlier release wrote."""
    if not source.strip():
        source = "{}\n"
    if client.hooks_version and value_at(jsonc.loads(source), "version") is None:
        source = jsonc.add(source, ("version",), client.hooks_version)
    while renewed := _renew_one_hook(client, source):
        source = renewed
    present = hook_names(client, source)
    for name, event, matcher in client.hooks:
        if name not in present:
            source = jsonc.add(source, ("hooks", event), [client.hook_entry(name, matcher)])
    return source


def _renew_one_hook(client: Client, source: str) -> str | None:
    """The text after a single change, since that can move other hooks. None if nothing is left to renew."""
    for hook in _find_hooks(client, source):
        command = client.command(hook.name)
        if _has_released_command(client, hook) and hook.command != command:
            return jsonc.replace(source, (*hook.handler_keys, hook.command_key), command)
        if hook.matcher != _earlier_matcher(client, hook):
            continue
        if not hook.shares_entry:
            return jsonc.replace(source, (*hook.entry_keys, "matcher"), hook.wanted_matcher)
        # The user's hooks in this group must not run for more tools, so ours moves to a group of its own.
        own_group = {"matcher": hook.wanted_matcher, "hooks": [hook.handler]}
        return jsonc.add(jsonc.remove(source, hook.handler_keys), ("hooks", hook.event), [own_group])
    return None


def _remove_hooks(client: Client, source: str) -> str:
    rest = _without_released_hooks(client, source)
    if rest == source:
        return source
    return _blank_if_empty(rest)


def _without_released_hooks(client: Client, source: str) -> str:
    """Take out the hooks whose command a release wrote. Of a group that also holds the user's, ours alone goes."""
    for hook in _find_hooks(client, source):
        if _has_released_command(client, hook):
            keys = hook.handler_keys if hook.shares_entry else hook.entry_keys
            # A removal moves the other hooks, so they are looked for again.
            return _without_released_hooks(client, jsonc.remove(source, keys))
    return source


def _find_hooks(client: Client, source: str) -> Iterator[_Hook]:
    settings = jsonc.loads(source.strip() or "{}")
    for name, event, matcher in client.hooks:
        for index, entry in enumerate(list_at(settings, "hooks", event)):
            entry_keys = ("hooks", event, index)
            for handler, handler_keys in _handlers(entry, entry_keys):
                hook = _Hook(name, event, matcher, entry, entry_keys, handler, handler_keys)
                if re.search(rf"darwin.memo\S* (setup )?hook {name}\b", hook.command):
                    yield hook


def _handlers(entry: object, entry_keys: jsonc.Keys) -> Iterator[tuple[object, jsonc.Keys]]:
    group = list_at(entry, "hooks")
    if not group:
        yield entry, entry_keys
    for index, handler in enumerate(group):
        yield handler, (*entry_keys, "hooks", index)


def _has_released_command(client: Client, hook: _Hook) -> bool:
    """Whether the hook's command is as this release or an earlier one wrote it."""
    bare_command = client.bare_command(hook.name)
    return hook.command in (bare_command, f"{bare_command} || true", client.command(hook.name))


def _earlier_matcher(client: Client, hook: _Hook) -> str | None:
    return client.earlier_matcher if hook.name == "PreToolUse" else None


def _tools_missing_from_own_matcher(client: Client, hook: _Hook) -> list[str]:
    """The tools that this release adds to the hook's matcher, and that a matcher of the user's lacks."""
    earlier_matcher = _earlier_matcher(client, hook)
    if not earlier_matcher or hook.matcher in (earlier_matcher, "", "*", ".*"):
        return []
    return sorted(_tools_in(hook.wanted_matcher) - _tools_in(earlier_matcher) - _tools_in(hook.matcher))


def _tools_in(matcher: str) -> set[str]:
    return set(re.findall(r"\w+", matcher))
