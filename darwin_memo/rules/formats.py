"""Tells what kind of file an import was given, and reads it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import LABEL_LIMIT, mask
from darwin_memo.base.text import decode_json, one_line
from darwin_memo.ledger.records import CUES, ORIGINS, Origin, cues_of
from darwin_memo.lessons.draft import Arrival, Draft, draft
from darwin_memo.rules.rule_files import MARKDOWN, RULES_LIMIT, read_rules
from darwin_memo.store.codec import check_format

# JOINED unknown_keys:
# Names the keys of an imported file that mean nothing to us, each with the key that may have been meant.

_NEAR = 0.75


class UnknownKey(Struct, frozen=True):
    """So many `lessons` in `file` have this `key`, which was not read."""

    file: str
    key: str
    near: str | None
    lessons: int


class _PartlyRead(Draft, frozen=True, kw_only=True):
    """A draft with the keys that were passed over, each with its near miss."""

    passed_over: dict[str, str | None]


@lru_cache(maxsize=1000)
def near_miss(key: str, known: tuple[str, ...]) -> str | None:
    return next(iter(get_close_matches(key[:100].lower(), known, n=1, cutoff=_NEAR)), None)


def unknown_among(keys: Iterable[str], known: tuple[str, ...]) -> dict[str, str | None]:
    return {key: near_miss(key, known) for key in keys if key not in known}


def misspelled_among(keys: Collection[str], known: tuple[str, ...]) -> dict[str, str | None]:
    """For a store's entries, which hold much that is left behind on purpose: what seems to stand for an absent key."""
    return {key: near for key, near in unknown_among(keys, known).items() if near and near not in keys}


def noting(draft: Draft, passed_over: dict[str, str | None]) -> Draft:
    return _PartlyRead(**asdict(draft), passed_over=passed_over) if passed_over else draft


def take_unknown_keys(arrivals: Sequence[Arrival], file: str) -> tuple[list[Arrival], list[UnknownKey]]:
    """The arrivals with plain drafts, and the keys that were noted on them, near misses first."""
    plain, counts = [], Counter[tuple[str, str | None]]()
    for arrival in arrivals:
        if isinstance(arrival.draft, _PartlyRead):
            fields = asdict(arrival.draft)
            counts.update(fields.pop("passed_over").items())
            plain.append(replace(arrival, draft=Draft(**fields)))
        else:
            plain.append(arrival)
    keys = [UnknownKey(file, one_line(mask(key), 60), near, number) for (key, near), number in counts.items()]
    return plain, sorted(keys, key=lambda unknown: unknown.near is None)


# JOINED jsonlines:
# Lessons as JSON Lines: `text`, and optionally `when`, `kind`, `paths`, `source`, `origin`, `evidence` and cues.


class _Line(msgspec.Struct):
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


def _draft(fields: dict[str, Any]) -> Draft:
    unknown = unknown_among(fields, _Line.__struct_fields__)
    if "text" not in fields and (near := [key for key in unknown if unknown[key] == "text"]):
        raise MemoError(f"there is no key `{near[0]}`, and `text` is missing. Rename it")
    line = msgspec.convert(fields, _Line)
    # Other tools' files use this field for other things.
    origin = str(line.origin) if line.origin in ORIGINS else "user"
    lists = {name: getattr(line, name) for name in (*CUES, "evidence")}
    known = draft(
        line.text, when=line.when, kind=line.kind, paths=line.paths or (), source=line.source, origin=origin, **lists
    )
    return noting(known, unknown)


def from_objects(objects: object) -> list[Draft]:
    drafts = []
    for number, fields in enumerate(msgspec.convert(objects, list[dict[str, Any]]), start=1):
        try:
            drafts.append(_draft(fields))
        except (msgspec.ValidationError, MemoError) as error:
            raise MemoError(f"lesson {number}: {error}") from None
    return drafts


def read_lines(source: str) -> list[Draft]:
    drafts = []
    # Not splitlines(): a JSON string may hold U+2028 and its like unescaped.
    for number, content in enumerate(source.split("\n"), start=1):
        if content := content.strip().lstrip("\ufeff"):
            try:
                drafts.append(_draft(msgspec.json.decode(content, type=dict[str, Any])))
            except (msgspec.DecodeError, RecursionError, MemoError) as error:
                raise MemoError(f"line {number}: {error}") from None
    return drafts


# JOINED stores:
# Reads whole stores: our export, and the store of the PyPI project that shares our name (the peer).


class _Exported(Struct):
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


def _draft_stores(each: _Exported) -> Draft:
    known = draft(
        each.text,
        when=each.when,
        kind=each.kind,
        paths=each.paths,
        origin=each.origin,
        source=each.source,
        evidence=each.evidence or None,
        **cues_of(each),
    )
    if mask(written := msgspec.json.encode(each.unknown).decode()) != written:
        raise MemoError(f"a field that only a newer release reads holds a secret, in the lesson {known.text[:40]!r}")
    return msgspec.structs.replace(known, unknown=each.unknown or None)


def from_export(document: dict[str, Any]) -> list[Arrival]:
    """Old versions and merged duplicates stay behind, as does the history."""
    lessons = zip(msgspec.convert(document["lessons"], list[_Exported]), document["lessons"], strict=True)
    return [
        Arrival(
            noting(_draft_stores(lesson), misspelled_among(keys, _Exported.__struct_fields__)),
            energy=lesson.energy,
            pinned=lesson.pinned,
            removed=lesson.status == "removed",
            held="it was held in the store that it came from" if lesson.status == "held" else None,
        )
        for lesson, keys in sorted(lessons, key=lambda pair: pair[0].status != "active")
        if lesson.status in ("active", "held", "removed")
    ]


def from_peer(document: dict[str, Any], name: str) -> list[Arrival]:
    arrivals = []
    for shelf in ("entries", "graveyard"):
        written = document.get(shelf, [])
        for entry, keys in zip(msgspec.convert(written, list[_PeerEntry], strict=False), written, strict=True):
            known = draft(
                entry.answer,
                when=entry.question,
                origin="agent" if "agent" in entry.sources else "user",
                source=f"{name}: {', '.join(entry.sources)}".rstrip(": ")[:LABEL_LIMIT],
            )
            noted = noting(known, misspelled_among(keys, _PeerEntry.__struct_fields__))
            pinned = entry.pinned and shelf == "entries"
            arrivals.append(Arrival(noted, energy=entry.energy, pinned=pinned, removed=shelf == "graveyard"))
    return arrivals


# JOINED files:
# Tells what kind of file an import was given, and reads it.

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
