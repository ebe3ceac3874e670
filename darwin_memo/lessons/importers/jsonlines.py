"""Lessons as JSON Lines: `text`, and optionally `when`, `kind`, `paths`, `source`, `origin` and the cues."""

import msgspec

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import CUES, ORIGINS
from darwin_memo.lessons.draft import Draft, draft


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


def _draft(line: _Line) -> Draft:
    # Other tools' files use this field for other things.
    origin = str(line.origin) if line.origin in ORIGINS else "user"
    cues = {cue: getattr(line, cue) for cue in CUES}
    return draft(
        line.text, when=line.when, kind=line.kind, paths=line.paths or (), source=line.source, origin=origin, **cues
    )


def from_objects(objects: object) -> list[Draft]:
    return list(map(_draft, msgspec.convert(objects, list[_Line])))


def read_lines(source: str) -> list[Draft]:
    drafts = []
    # Not splitlines(): a JSON string may hold U+2028 and its like unescaped.
    for number, content in enumerate(source.split("\n"), start=1):
        if content := content.strip().lstrip("\ufeff"):
            try:
                drafts.append(_draft(msgspec.json.decode(content, type=_Line)))
            except (msgspec.DecodeError, RecursionError, MemoError) as error:
                raise MemoError(f"line {number}: {error}") from None
    return drafts
