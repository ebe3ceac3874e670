"""Lessons as JSON Lines: `text`, and optionally `when`, `kind`, `paths`, `source`, `origin`, `evidence` and cues."""

from typing import Any

import msgspec

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import CUES, ORIGINS
from darwin_memo.lessons.draft import Draft, draft
from darwin_memo.lessons.importers.unknown_keys import noting, unknown_among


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
