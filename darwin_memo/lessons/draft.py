"""A lesson before it is stored, and the checks that every way in applies to it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import WILDCARDS_LIMIT, is_too_wild
from darwin_memo.base.user_text import TEXT_LIMIT, clean
from darwin_memo.ledger.records import KINDS, ORIGINS, Kind, Origin

PATHS_LIMIT = 100


class Draft(Struct, frozen=True, kw_only=True):
    text: str
    when: str | None = None
    kind: Kind = "fact"
    paths: tuple[str, ...] = ()
    origin: Origin = "user"
    source: str | None = None
    unknown: dict[str, Any] | None = None


class Arrival(Struct, frozen=True):
    """A draft from a file, with the standing that it had in another store."""

    draft: Draft
    energy: float | None = None
    pinned: bool = False
    removed: bool = False
    held: str | None = None


def draft(
    text: str,
    *,
    when: str | None = None,
    kind: str | None = None,
    paths: Iterable[str] = (),
    origin: str = "user",
    source: str | None = None,
) -> Draft:
    cleaned = clean(text, "lesson's text", TEXT_LIMIT)
    if cleaned is None:
        raise MemoError("The lesson's text is empty. Say what was learned in a sentence or two.")
    known = next((each for each in KINDS if each == (clean(kind, "kind") or "fact").lower()), None)
    if known is None:
        raise MemoError(f"There is no kind {kind!r}. Choose from: {', '.join(KINDS)}.")
    author = next((each for each in ORIGINS if each == origin), None)
    if author is None:
        raise MemoError(f"There is no origin {origin[:40]!r}. Choose from: {', '.join(ORIGINS)}.")
    patterns = (clean(path, "path") for path in ([paths] if isinstance(paths, str) else paths))
    scope = tuple(dict.fromkeys(pattern.removeprefix("./") for pattern in patterns if pattern))
    if len(scope) > PATHS_LIMIT:
        raise MemoError(f"A lesson may have {PATHS_LIMIT} paths, and this one has {len(scope):,}. Use a glob.")
    if wild := next(filter(is_too_wild, scope), None):
        raise MemoError(f"The path {wild[:60]!r} has more wildcards than the limit of {WILDCARDS_LIMIT}. Simplify it.")
    return Draft(
        text=cleaned, when=clean(when, "`when`"), kind=known, paths=scope, origin=author, source=clean(source, "source")
    )
