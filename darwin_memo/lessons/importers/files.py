"""Tells what kind of file an import was given, and reads it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from darwin_memo.base import text
from darwin_memo.base.bounds import decode_json
from darwin_memo.base.errors import MemoError
from darwin_memo.lessons.draft import Arrival
from darwin_memo.lessons.importers.jsonlines import from_objects, read_lines
from darwin_memo.lessons.importers.rule_files import MARKDOWN, RULES_LIMIT, read_rules
from darwin_memo.lessons.importers.stores import from_export, from_peer
from darwin_memo.store.codec import check_format

IMPORT_LIMIT = 128 << 20
_CONFLICT = re.compile(r"(?ms)^<{7} .*?^={7}$.*?^>{7} ")
_FENCED = re.compile(r"(?ms)^[ \t]*(```|~~~).*?^[ \t]*\1")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OPENS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


def read_file(path: Path, name: str) -> list[Arrival]:
    """`name` is what the lessons give as their source."""
    data = text.read_bytes(path, RULES_LIMIT if path.suffix.lower() in MARKDOWN else IMPORT_LIMIT)
    with blamed_on(path):
        if _is_json(path, data):
            source = decode_json(data)
            del data
            return _from_json(source, name)
        if len(data) > RULES_LIMIT:
            raise MemoError(f"it is larger than a rule file's limit of {text.size(RULES_LIMIT)}")
        return list(map(Arrival, read_rules(as_rule_text(data), name)))


def holds_rules(path: Path) -> bool:
    """Whether it is a plain file, and not one of lessons in JSON."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return not _is_json(path, file.read(4096))
    return False


def read_rule_text(path: Path) -> str:
    data = text.read_bytes(path, RULES_LIMIT)
    with blamed_on(path):
        return as_rule_text(data)


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoError, ValueError, RecursionError) as error:
        raise MemoError(f"{path}, {str(error).rstrip('.')}. Nothing was imported.") from None


def _is_json(path: Path, data: bytes) -> bool:
    return path.suffix.lower() in _JSON_SUFFIXES or bool(_OPENS_JSON.match(text.decode(data[:4096], "replace")))


def as_rule_text(data: bytes) -> str:
    if "\0" in (source := text.decode(data)):
        raise MemoError("it is not a text file in UTF-8")
    if "<<<<<<< " in source and _CONFLICT.search(_FENCED.sub("", source)):
        raise MemoError("it holds merge conflict markers")
    return source


def _from_json(source: str, name: str) -> list[Arrival]:
    try:
        document = msgspec.json.decode(source)
    except msgspec.DecodeError:
        if re.match(r"\s*(\[|\{\s*\n)", source):
            raise
        document = None
    if isinstance(document, list):
        return list(map(Arrival, from_objects(document)))
    if not isinstance(document, dict) or not document.keys() & {"entries", "lessons"}:
        return list(map(Arrival, read_lines(source)))
    if "entries" in document:
        return from_peer(document, name)
    if document.get("type") == "darwin-memo export":
        check_format(name, source)
        return from_export(document)
    return list(map(Arrival, from_objects(document["lessons"])))
