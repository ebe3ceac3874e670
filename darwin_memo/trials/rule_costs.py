"""What rule files cost in tokens, by the files that each client loads unasked."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from darwin_memo.agents import clients
from darwin_memo.base import text
from darwin_memo.lessons.importers.discovery import RuleFile
from darwin_memo.lessons.importers.rule_files import RULES_LIMIT, scope


class FileCost(Struct, frozen=True, kw_only=True):
    """`linked`: no client loads it, and a rule file tells agents to read it. `paths` are what it speaks for."""

    file: str
    tokens: int
    paths: list[str]
    linked: bool


class ClientCost(Struct, frozen=True, kw_only=True):
    """At the start of every conversation."""

    client: str
    title: str
    tokens: int
    files: list[str]


def file_costs(files: Sequence[RuleFile]) -> list[FileCost]:
    costs = (
        FileCost(file=name, tokens=tokens(source), paths=scope(source, name, paths), linked=not loaded_as)
        for name, source, paths, loaded_as in files
    )
    return sorted(costs, key=lambda each: -each.tokens)


def client_costs(project: Path) -> list[ClientCost]:
    """A file counts once, however many links lead to it."""
    costs = []
    for client in map(clients.named, clients.CLIENTS):
        files = sorted({os.path.realpath(project / name) for name in client.loaded(str(project))})
        size = sum(tokens(text.decode(text.read_bytes(Path(file), RULES_LIMIT), "replace")) for file in files)
        names = [os.path.relpath(file, project) for file in files]
        costs.append(ClientCost(client=client.name, title=client.title, tokens=size, files=names))
    return sorted(costs, key=lambda each: -each.tokens)


def tokens(source: str) -> int:
    """Four characters of ASCII to a token, and one for each other character."""
    plain = len(source.encode("ascii", "ignore"))
    return (plain + 3) // 4 + len(source) - plain
