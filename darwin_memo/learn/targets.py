"""What the targets of make, just, tox, nox, npm and pre-commit come down to."""

import configparser
import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.learn.tracked import Tracked
from darwin_memo.store.config import load_yaml
from darwin_memo.tasks.evaluation.installers.manifest import strings, table

PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
_RECIPE = re.compile(r"(?m)^@?([\w.-]++)[^:=\n]*+:(?!=)([^\n#]*).*\n((?:[ \t]+.*\n?)*)")
_SESSION = re.compile(r"(?m)^def (\w+)\(.*\n((?:[ \t].*\n?|\n)*)")
_RUNNER = re.compile(r"(?:^|\s)(make|just|tox|nox|npm|pnpm|yarn|bun|pre-commit)(?= |$)(.*)")
_COMMAND = re.compile(r"""(?s)(?:"(?:\\.|[^"\\])*+"|'[^']*+'|\$\{\{.{0,500}?\}\}|\$\([^()]*+\)|\d?>&\d|[^&|;\n])++""")
_LONGEST = 1000
_ALIASES = {"pnpm": "npm", "yarn": "npm", "bun": "npm"}


class Target(NamedTuple):
    """A bare `pre-commit run` is the target with no name."""

    runner: str
    name: str


Targets = dict[Target, list[str]]


def shell_commands(script: str) -> list[str]:
    """The commands of a script as they are written, each in one line."""
    plain = re.sub(r"(?m)(^|[ \t])#.*", "", script).replace("\\\n", " ").replace("$(MAKE)", "make")
    return [
        " ".join(command.split()).lstrip("@-")
        for command in _COMMAND.findall(plain)
        if 0 < len(command.strip()) < _LONGEST
    ]


def called(command: str, targets: Targets) -> list[Target]:
    """The targets that a command runs."""
    found = _RUNNER.search(command)
    if not found or re.search(r" (-C|--directory|--prefix|--filter)\b", command):
        return []
    runner, words = _ALIASES.get(found[1], found[1]), re.split(r"[\s,=]+", found[2].replace(" -e", " "))
    named = [Target(runner, word) for word in dict.fromkeys(words) if word and Target(runner, word) in targets]
    if not named and "run" in words and Target(runner, "") in targets:
        return [Target(runner, "")]
    return named


def read_targets(tracked: Tracked) -> Targets:
    """The commands of each. A file that cannot be parsed gives none: its own tool will say what is wrong with it."""
    readers = (
        ("make", ("Makefile", "makefile", "GNUmakefile"), lambda content: _recipes("make", content)),
        ("just", ("justfile", "Justfile", ".justfile"), lambda content: _recipes("just", content)),
        ("tox", ("tox.ini",), _tox_ini),
        ("tox", ("tox.toml", "pyproject.toml"), _tox_toml),
        ("nox", ("noxfile.py",), _nox_sessions),
        ("npm", ("package.json",), _npm_scripts),
        ("pre-commit", (PRE_COMMIT_CONFIG,), _hooks),
    )
    targets: Targets = {}
    for runner, paths, reader in readers:
        for content in filter(None, map(tracked.read, paths)):
            with suppress(ValueError, RecursionError, configparser.Error, MemoError):
                for name, commands in reader(content):
                    targets[Target(runner, name)] = commands
    return targets


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _recipes(runner: str, content: str) -> Iterator[tuple[str, list[str]]]:
    for name, before, body in _RECIPE.findall(content):
        if name != ".PHONY":
            yield name, [f"{runner} {target}" for target in before.split()] + shell_commands(body)


def _tox_ini(content: str) -> Iterator[tuple[str, list[str]]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(content)
    for section in parser.sections():
        if section.startswith("testenv:") and "commands" in parser[section]:
            yield section.removeprefix("testenv:"), shell_commands(parser[section]["commands"])


def _tox_toml(content: str) -> Iterator[tuple[str, list[str]]]:
    settings = tomllib.loads(content)
    for name, environment in (table(settings, "env") | table(settings, "tool", "tox", "env")).items():
        yield name, [" ".join(strings(words)) for words in listed(table(environment).get("commands"))]


def _nox_sessions(content: str) -> Iterator[tuple[str, list[str]]]:
    for name, body in _SESSION.findall(content):
        calls = re.findall(r"\w\.run\(([^()]*)", body)
        yield name, [" ".join(re.findall(r"""["']([^"'\n]*)["']""", call)) for call in calls]


def _npm_scripts(content: str) -> Iterator[tuple[str, list[str]]]:
    for name, script in table(json.loads(content), "scripts").items():
        yield name, shell_commands(str(script))


def _hooks(content: str) -> Iterator[tuple[str, list[str]]]:
    usual = []
    for repository in listed(table(load_yaml(content, PRE_COMMIT_CONFIG)).get("repos")):
        for hook in map(table, listed(table(repository).get("hooks"))):
            command = " ".join([*strings(hook.get("entry") or hook.get("id")), *strings(hook.get("args"))])
            for name in strings([hook.get("id"), hook.get("alias")]):
                yield name, [command]
            if {"commit", "pre-commit"}.intersection(strings(hook.get("stages", "commit"))):
                usual.append(command)
    yield "", usual
