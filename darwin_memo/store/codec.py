"""A record as a file: its path and its JSON."""

import re
from contextlib import suppress
from typing import get_args

import msgspec

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import FORMAT, NEWEST_FORMAT, Known, Lesson, Newer, Record

RECORD_LIMIT = 8 << 20
RECORD_PATH = re.compile(r"(lessons|events/[0-9]{4}-[0-9]{2})/[0-9a-f]{16}\.json")

_decoder: msgspec.json.Decoder[Known] = msgspec.json.Decoder(Known)
_KNOWN_TYPES = [kind.__name__.lower() for kind in get_args(Known)]


class _Versioned(msgspec.Struct):
    format: int = FORMAT


class NewerFormat(MemoError):
    def __init__(self, name: str, format_number: int) -> None:
        super().__init__(
            f"{name} has format {format_number}, and this darwin-memo reads formats up to {NEWEST_FORMAT}. "
            "Upgrade darwin-memo to the release that your team uses."
        )


def lesson_path(lesson: str) -> str:
    return f"lessons/{lesson}.json"


def event_path(event: str, at: str) -> str:
    return f"events/{at[:7]}/{event}.json"


def path_of(record: Record) -> str:
    is_lesson = isinstance(record, Lesson) or (isinstance(record, Newer) and record.type == "lesson")
    return lesson_path(record.id) if is_lesson else event_path(record.id, record.at)


def id_of(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".json")


def encode(record: Record) -> bytes:
    fields = {name: value for name, value in msgspec.to_builtins(record).items() if value is not None}
    unknown = fields.pop("unknown", {})
    for name, value in unknown.items():
        if name != "type" and name not in record.__struct_fields__:
            fields[name] = value
    body = msgspec.json.format(msgspec.json.encode(fields), indent=2) + b"\n"
    if len(body) > RECORD_LIMIT:
        raise MemoError(f"The {fields['type']} would exceed a record's limit of {text.size_in_words(RECORD_LIMIT)}.")
    return body


def decode(body: bytes | str | msgspec.Raw) -> Record:
    """Raises msgspec's errors for what is damaged, and for nothing that is merely newer."""
    try:
        return _decoder.decode(body)
    except msgspec.ValidationError:
        fields = msgspec.json.decode(body)
    try:
        if isinstance(fields, dict) and fields.get("type") == "lesson":
            unknown = {}  # A lesson keeps the fields that a newer release has added.
            for name in list(fields):
                if name != "type" and name not in Lesson.__struct_fields__:
                    unknown[name] = fields.pop(name)
            return msgspec.convert(fields | {"unknown": unknown or None}, Lesson)
        return _decoder.decode(body)
    except msgspec.ValidationError:
        with suppress(msgspec.ValidationError):
            newer = msgspec.convert(fields, Newer)
            if newer.format > NEWEST_FORMAT or newer.type not in _KNOWN_TYPES:
                return newer
        raise


def is_erased(data: bytes | None) -> bool:
    return (data or b"").strip() in (b"", b"{}")


def parse(path: str, data: bytes) -> tuple[Record, bytes]:
    """The record in a file, and its JSON as UTF-8. Raises ValueError with what is wrong with it."""
    if len(data) > RECORD_LIMIT:
        raise ValueError(f"it is larger than the limit of {text.size_in_words(RECORD_LIMIT)}")
    body = text.decode(data).encode()
    if is_erased(body):
        raise ValueError("it is empty")
    text.check_json(body)
    try:
        record = decode(body)
        msgspec.json.decode(body)  # The hash also reads the fields that the decoder skips.
    except msgspec.ValidationError as error:
        check_format(path, body)
        raise ValueError(str(error)) from None
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        if re.search(rb"^<{7}", body, re.MULTILINE):
            raise ValueError("it holds merge conflict markers") from None
        raise ValueError(f"it is not JSON ({error})") from None
    if path_of(record) != path:
        raise ValueError(f"by its id and date it belongs at {path_of(record)}")
    return record, body


def check_format(name: str, body: bytes | str) -> None:
    """Refuse JSON from a newer release by its `format`, whatever else has changed in it."""
    try:
        format_number = msgspec.json.decode(body, type=_Versioned).format
    except (ValueError, RecursionError):
        return
    if format_number > NEWEST_FORMAT:
        raise NewerFormat(name, format_number)
