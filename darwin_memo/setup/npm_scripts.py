"""What `npm test` comes down to: the runner that it calls, how, and whether the project is built first."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s"'])*"""
_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|\d?>&\d|[^&|;"'])+""")
_SCRIPTS = re.compile(
    r"\b(?:(?:npm|pnpm|yarn)(?: run(?:-script)?)?(?: -\S+)* ([\w:.-]+)|(?:npm-run-all|run-[sp]) (.*))"
)
_RUNNER = re.compile(r"(?:^|[\s/])_?(vitest|jest|mocha)(?:\.[cm]?js)?(?=\s|$)|\b(node|tsx)(?=.*\s--test(?:\s|$))")
# These report in another way, wait for edits, or stop at the first failure.
_UNWANTED = re.compile(
    rf"(?:^\s+(?:run|watch)|\s+(?:--(?:test-)?reporter[\w-]*|--outputFile[\w.]*|-R|-O)[= ]{_VALUE}"
    rf"|\s+--(?:watch|bail|coverage)[\w.-]*(?:={_VALUE}| \d+)?|\s+(?:-b|--run|--ci|--ui|--test))(?=\s|$)|\s+\d?>.*"
)


class Call(NamedTuple):
    """`variables` and `arguments` are shell text. `builds` are the scripts that compile the project beforehand."""

    runner: str
    variables: str = ""
    arguments: str = ""
    builds: tuple[str, ...] = ()


def find_call(scripts: Mapping[str, object]) -> Call | None:
    builds: list[str] = []
    for script, command in _commands(scripts, "test", ()):
        if found := _RUNNER.search(command):
            before, after = command[: found.start()], command[found.end() :]
            variables = re.findall(rf"(?<!\S)[A-Z_]+={_VALUE}", before)
            if "--experimental-vm-modules" in before and "NODE_OPTIONS" not in before:
                variables.append("NODE_OPTIONS=--experimental-vm-modules")
            arguments = _UNWANTED.sub("", after).strip()
            return Call(found[1] or found[2], " ".join(variables), arguments, tuple(dict.fromkeys(builds)))
        builds += [name for name in script if re.match(r"build|compile", name)][:1]
    return None


def _commands(
    scripts: Mapping[str, object], name: str, callers: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """In the order in which they run, each with the scripts that led to it."""
    inside = (*callers, name)
    for command in _COMMAND.findall(f"{scripts.get(f'pre{name}') or ''};{scripts.get(name) or ''}"):
        found = _SCRIPTS.search(command)
        named = [each for each in (found[1] or found[2]).split() if each in scripts] if found else []
        if not named:
            yield inside, command
        for each in named:
            yield from () if each in inside else _commands(scripts, each, inside)
