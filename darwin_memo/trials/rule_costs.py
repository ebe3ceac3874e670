"""What rule files cost in tokens, by the files that each client loads unasked."""

import os
from collections.abc import Sequence

from msgspec import Struct

from darwin_memo.agents import clients
from darwin_memo.agents.loaded import loaded_texts
from darwin_memo.lessons.importers.discovery import RuleFile
from darwin_memo.lessons.importers.rule_files import scope
from darwin_memo.store.folder import Store


class FileCost(Struct, frozen=True, kw_only=True):
    """`linked`: no client loads it, and a rule file tells agents to read it. `paths` are what it speaks for."""

    file: str
    tokens: int
    paths: list[str]
    linked: bool


class ClientCost(Struct, frozen=True, kw_only=True):
    """At the start of every conversation. `cut_at`: the client drops what its files hold beyond so many bytes."""

    client: str
    title: str
    tokens: int
    files: list[str]
    cut_at: int | None = None


def file_costs(files: Sequence[RuleFile]) -> list[FileCost]:
    costs = (
        FileCost(file=name, tokens=tokens(source), paths=scope(source, name, paths), linked=not loaded_as)
        for name, source, paths, loaded_as in files
    )
    return sorted(costs, key=lambda each: -each.tokens)


def client_costs(store: Store) -> list[ClientCost]:
    """Of the text that really reaches the model. A file counts once, however many links lead to it."""
    costs = []
    for client in map(clients.named, clients.CLIENTS):
        texts = {os.path.realpath(store.project / name): text for name, text in loaded_texts(store, client).items()}
        files = sorted(os.path.relpath(file, store.project) for file in texts)
        size = sum(map(tokens, texts.values()))
        room = client.rules(str(store.project)).room
        cut_at = room if room and sum(map(os.path.getsize, texts)) > room else None
        costs.append(ClientCost(client=client.name, title=client.title, tokens=size, files=files, cut_at=cut_at))
    return sorted(costs, key=lambda each: -each.tokens)


def tokens(source: str) -> int:
    """Four characters of ASCII to a token, and one for each other character."""
    plain = len(source.encode("ascii", "ignore"))
    return (plain + 3) // 4 + len(source) - plain
