"""Tells what kind of file an import was given, and reads it.

It is a rule file or notes, lessons in JSON or JSON Lines, our own export, or a store of the PyPI project that shares
our name (the peer).
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import LABEL_LIMIT, mask
from darwin_memo.base.text import decode_json, one_line
from darwin_memo.ledger.records import CUES, ORIGINS, Origin, cues_of
from darwin_memo.lessons.draft import Draft, ImportedDraft, make_draft
from darwin_memo.rules.rule_files import MARKDOWN, read_rules
from darwin_memo.store.codec import check_format

_MAX_RULE_FILE_BYTES = 1 << 20
_MAX_JSON_BYTES = 128 << 20
_MIN_KEY_SIMILARITY = 0.75
_CONFLICT = re.compile(r"(?ms)^<{7} .*?^={7}$.*?^>{7} ")
_CODE_BLOCK = re.compile(r"(?ms)^[ \t]*(```|~~~).*?^[ \t]*\1")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OPENS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')

# How many lessons have each key that was not read, by that key and the one that may have been meant.
_KeyCounts = Counter[tuple[str, str | None]]


class UnknownKey(Struct, frozen=True):
    """So many `lessons` in `file` have this `key`, which was not read. `near` is what may have been meant."""

    file: str
    key: str
    near: str | None
    lessons: int


class _JsonLesson(Struct):
    text: str
    when: str | None = None
    kind: str | None = None
    paths: list[str] | str | None = None
    source: str | None = None
    origin: object = None
    on_code: list[str] | str | None = None
    on_command: list[str] | str | None = None
    on_error: list[str] | str | None = None
    forbid: list[str] | str | None = None
    needs: list[str] | str | None = None
    needs_run: list[str] | str | None = None
    evidence: list[str] | str | None = None


class _ExportedLesson(Struct):
    text: str
    status: str
    energy: float
    when: str | None = None
    kind: str | None = None
    paths: list[str] = []
    origin: Origin = "user"
    source: str | None = None
    on_code: tuple[str, ...] = ()
    on_command: tuple[str, ...] = ()
    on_error: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    needs_run: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    pinned: bool = False
    unknown: dict[str, Any] = {}


class _PeerEntry(Struct):
    answer: str
    question: str | None = None
    sources: list[str] = []
    energy: float = 1.0
    pinned: bool = False


def read_file(path: Path, name: str) -> tuple[list[ImportedDraft], list[UnknownKey]]:
    """Returns a file's lessons, which give `name` as their source, and its unknown keys, near misses first."""
    limit = _MAX_RULE_FILE_BYTES if path.suffix.lower() in MARKDOWN else _MAX_JSON_BYTES
    data = text.read_bytes(path, limit)
    key_counts = _KeyCounts()
    with blamed_on(path):
        if _is_json(path, data):
            source = decode_json(data)
            del data  # It may be large.
            arrivals = _from_json(source, name, key_counts)
        elif len(data) > _MAX_RULE_FILE_BYTES:
            raise MemoError(f"it is larger than a rule file's limit of {text.size_in_words(_MAX_RULE_FILE_BYTES)}")
        else:
            arrivals = [ImportedDraft(rule) for rule in read_rules(_decode_rule_text(data), name)]
    unknown_keys = []
    for (key, near), lessons in key_counts.items():
        unknown_keys.append(UnknownKey(name, one_line(mask(key), 60), near, lessons))
    return arrivals, sorted(unknown_keys, key=lambda unknown: unknown.near is None)


def read_rule_text(path: Path) -> str:
    data = text.read_bytes(path, _MAX_RULE_FILE_BYTES)
    with blamed_on(path):
        return _decode_rule_text(data)


def holds_rules(path: Path) -> bool:
    """Whether it is a plain file, and not one of lessons in JSON."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return not _is_json(path, file.read(4096))
    return False


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turns an error in reading a file into one that names the file."""
    try:
        yield
    except (MemoError, ValueError, RecursionError) as error:
        raise MemoError(f"{path}, {str(error).rstrip('.')}. Nothing was imported.") from None


def _is_json(path: Path, data: bytes) -> bool:
    return path.suffix.lower() in _JSON_SUFFIXES or bool(_OPENS_JSON.match(text.decode(data[:4096], "replace")))


def _decode_rule_text(data: bytes) -> str:
    source = text.decode(data)
    if "\0" in source:
        raise MemoError("it is not a text file in UTF-8")
    if "<<<<<<< " in source and _CONFLICT.search(_CODE_BLOCK.sub("", source)):
        raise MemoError("it holds merge conflict markers")
    return source


def _from_json(source: str, name: str, key_counts: _KeyCounts) -> list[ImportedDraft]:
    try:
        document = msgspec.json.decode(source)
    except msgspec.DecodeError:
        if re.match(r"\s*(\[|\{\s*\n)", source):  # It is meant as one document, and not as JSON Lines.
            raise
        document = None
    if isinstance(document, list):
        return _from_array(document, key_counts)
    if not isinstance(document, dict) or not document.keys() & {"entries", "lessons"}:
        return _from_lines(source, key_counts)
    if "entries" in document:
        return _from_peer(document, name, key_counts)
    if document.get("type") == "darwin-memo export":
        check_format(name, source)
        return _from_export(document["lessons"], key_counts)
    return _from_array(document["lessons"], key_counts)


def _from_array(array: object, key_counts: _KeyCounts) -> list[ImportedDraft]:
    arrivals = []
    for number, fields in enumerate(msgspec.convert(array, list[dict[str, Any]]), start=1):
        try:
            arrivals.append(_from_object(fields, key_counts))
        except (msgspec.ValidationError, MemoError) as error:
            raise MemoError(f"lesson {number}: {error}") from None
    return arrivals


def _from_lines(source: str, key_counts: _KeyCounts) -> list[ImportedDraft]:
    arrivals = []
    # Not splitlines(): a JSON string may hold U+2028 and its like unescaped.
    for number, line in enumerate(source.split("\n"), start=1):
        if content := line.strip().lstrip("\ufeff"):
            try:
                arrivals.append(_from_object(msgspec.json.decode(content, type=dict[str, Any]), key_counts))
            except (msgspec.DecodeError, RecursionError, MemoError) as error:
                raise MemoError(f"line {number}: {error}") from None
    return arrivals


def _from_object(fields: dict[str, Any], key_counts: _KeyCounts) -> ImportedDraft:
    for key, near in _unknown_keys(fields, _JsonLesson):
        if near == "text" and "text" not in fields:
            raise MemoError(f"there is no key `{key}`, and `text` is missing. Rename it")
        key_counts[key, near] += 1
    lesson = msgspec.convert(fields, _JsonLesson)
    # Other tools' files use this field for other things.
    origin = str(lesson.origin) if lesson.origin in ORIGINS else "user"
    cues = {cue: getattr(lesson, cue) for cue in CUES}
    return ImportedDraft(_to_draft(lesson, origin, evidence=lesson.evidence, **cues))


def _to_draft(lesson: _JsonLesson | _ExportedLesson, origin: str, **lists: Iterable[str] | None) -> Draft:
    paths = lesson.paths or ()
    return make_draft(
        lesson.text, when=lesson.when, kind=lesson.kind, paths=paths, origin=origin, source=lesson.source, **lists
    )


def _from_export(objects: list[dict[str, Any]], key_counts: _KeyCounts) -> list[ImportedDraft]:
    """The active lessons come first. Old versions and merged duplicates stay behind, as does the history."""
    lessons = zip(msgspec.convert(objects, list[_ExportedLesson]), objects, strict=True)
    arrivals = []
    for lesson, fields in sorted(lessons, key=lambda pair: pair[0].status != "active"):
        if lesson.status not in ("active", "held", "removed"):
            continue
        new = _to_draft(lesson, lesson.origin, evidence=lesson.evidence or None, **cues_of(lesson))
        newer_fields = msgspec.json.encode(lesson.unknown).decode()
        if mask(newer_fields) != newer_fields:
            raise MemoError(f"a field that only a newer release reads holds a secret, in the lesson {new.text[:40]!r}")
        new = replace(new, unknown=lesson.unknown or None)
        held = "it was held in the store that it came from" if lesson.status == "held" else None
        is_removed = lesson.status == "removed"
        arrivals.append(ImportedDraft(new, energy=lesson.energy, pinned=lesson.pinned, removed=is_removed, held=held))
        _count_misspelled_keys(fields, _ExportedLesson, key_counts)
    return arrivals


def _from_peer(document: dict[str, Any], name: str, key_counts: _KeyCounts) -> list[ImportedDraft]:
    arrivals = []
    for section in ("entries", "graveyard"):
        objects = document.get(section, [])
        is_removed = section == "graveyard"
        for entry, fields in zip(msgspec.convert(objects, list[_PeerEntry], strict=False), objects, strict=True):
            origin = "agent" if "agent" in entry.sources else "user"
            source = f"{name}: {', '.join(entry.sources)}".rstrip(": ")[:LABEL_LIMIT]
            new = make_draft(entry.answer, when=entry.question, origin=origin, source=source)
            is_pinned = entry.pinned and not is_removed
            arrivals.append(ImportedDraft(new, energy=entry.energy, pinned=is_pinned, removed=is_removed))
            _count_misspelled_keys(fields, _PeerEntry, key_counts)
    return arrivals


def _count_misspelled_keys(keys: Collection[str], schema: type[Struct], key_counts: _KeyCounts) -> None:
    """Counts only the keys that seem to stand for an absent one. A store holds much that is left behind on purpose."""
    for key, near in _unknown_keys(keys, schema):
        if near and near not in keys:
            key_counts[key, near] += 1


def _unknown_keys(keys: Iterable[str], schema: type[Struct]) -> list[tuple[str, str | None]]:
    """The keys that are no fields of `schema`, each with the field that may have been meant."""
    fields = schema.__struct_fields__
    return [(key, _near_miss(key, fields)) for key in keys if key not in fields]


@lru_cache(maxsize=1000)
def _near_miss(key: str, fields: tuple[str, ...]) -> str | None:
    matches = get_close_matches(key[:100].lower(), fields, n=1, cutoff=_MIN_KEY_SIMILARITY)
    return matches[0] if matches else None
