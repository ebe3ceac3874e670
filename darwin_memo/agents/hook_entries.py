"""Our hooks in a client's settings: finds, adds, renews and removes them, as changes to the file's text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from darwin_memo.agents import jsonc
from darwin_memo.agents.clients.payload import items, part, text
from darwin_memo.agents.clients.protocol import QUIETLY, Client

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
