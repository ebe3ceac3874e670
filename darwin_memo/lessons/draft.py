"""A lesson before it is stored, and the checks that every way in applies to it."""

import re
from collections.abc import Iterable
from typing import Any, Protocol

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import WILDCARDS_LIMIT, is_too_wild
from darwin_memo.base.patterns import compiled
from darwin_memo.base.screening import suspicion
from darwin_memo.base.secrets import TEXT_LIMIT, clean, mask
from darwin_memo.base.text import one_line
from darwin_memo.ledger.records import KINDS, ORIGINS, Kind, Origin, cues_of

# JOINED draft:
# A lesson before it is stored, and the checks that every way in applies to it.

PATHS_LIMIT, EVIDENCE_LIMIT = 100, 50
PATTERNS_LIMIT, PATTERN_LENGTH = 20, 500


class Draft(Struct, frozen=True, kw_only=True):
    """A list of cues that is None is taken over from the version before."""

    text: str
    when: str | None = None
    kind: Kind = "fact"
    paths: tuple[str, ...] = ()
    origin: Origin = "user"
    source: str | None = None
    on_code: tuple[str, ...] | None = None
    on_command: tuple[str, ...] | None = None
    on_error: tuple[str, ...] | None = None
    forbid: tuple[str, ...] | None = None
    needs: tuple[str, ...] | None = None
    needs_run: tuple[str, ...] | None = None
    evidence: tuple[str, ...] | None = None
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
    on_code: Iterable[str] | None = None,
    on_command: Iterable[str] | None = None,
    on_error: Iterable[str] | None = None,
    forbid: Iterable[str] | None = None,
    needs: Iterable[str] | None = None,
    needs_run: Iterable[str] | None = None,
    evidence: Iterable[str] | None = None,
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
    return Draft(
        text=cleaned,
        when=clean(when, "`when`"),
        kind=known,
        paths=_globs(paths, "path"),
        origin=author,
        source=clean(source, "source"),
        on_code=_patterns("on_code", on_code),
        on_command=_patterns("on_command", on_command),
        on_error=_patterns("on_error", on_error),
        forbid=_patterns("forbid", forbid),
        needs=None if needs is None else _needed(needs),
        needs_run=_patterns("needs_run", needs_run),
        evidence=None if evidence is None else _evidence(evidence),
    )


def _cleaned(given: Iterable[str], what: str) -> list[str]:
    items = [given] if isinstance(given, str) else given
    return [cleaned for item in items if (cleaned := clean(item, what))]


def _globs(given: Iterable[str], what: str) -> tuple[str, ...]:
    globs = tuple(dict.fromkeys(glob.removeprefix("./") for glob in _cleaned(given, what)))
    if len(globs) > PATHS_LIMIT:
        raise MemoError(f"A lesson may have {PATHS_LIMIT} {what}s, and this one has {len(globs):,}. Use a glob.")
    if wild := next(filter(is_too_wild, globs), None):
        raise MemoError(
            f"The {what} {wild[:60]!r} has more wildcards than the limit of {WILDCARDS_LIMIT}. Simplify it."
        )
    return globs


def _needed(given: Iterable[str]) -> tuple[str, ...]:
    """A glob that no changed file can match would leave the obligation open for ever."""
    globs = _globs(given, "needed path")
    for glob in globs:
        if glob.startswith(("../", "^")) or "\\" in glob:
            raise MemoError(
                f"The needed path {glob[:60]!r} can match no file. Give a glob from the project's folder, such as "
                "docs/*.md, and not a regular expression."
            )
    return globs


def _evidence(given: Iterable[str]) -> tuple[str, ...]:
    pieces = tuple(dict.fromkeys(_cleaned(given, "evidence")))
    if len(pieces) > EVIDENCE_LIMIT:
        raise MemoError(f"A lesson may have {EVIDENCE_LIMIT} pieces of evidence, and this one has {len(pieces):,}.")
    if reason := suspicion(*pieces):
        raise MemoError(f"The evidence was refused, since {reason}. Give commits, or places as PATH:LINE.")
    return pieces


def _patterns(cue: str, given: Iterable[str] | None) -> tuple[str, ...] | None:
    """They are stored as given: trimming or masking one would change what it matches."""
    if given is None:
        return None
    patterns = tuple(dict.fromkeys([given] if isinstance(given, str) else given))
    if len(patterns) > PATTERNS_LIMIT:
        raise MemoError(f"A lesson may have {PATTERNS_LIMIT} {cue} patterns, and this one has {len(patterns):,}.")
    for pattern in patterns:
        clean(pattern, f"{cue} pattern", PATTERN_LENGTH)
        if mask(pattern) != pattern:
            raise MemoError(f"The {cue} pattern `{mask(pattern)}` seems to hold a secret. Match its shape instead.")
        name = f"The {cue} pattern `{one_line(pattern, 150)}`"
        if "\n" in pattern or "\r" in pattern or re.search(r"(?<!\\)\\n(?![^\[]*\])", pattern):
            raise MemoError(f"{name} has a line break, and patterns are matched line by line. Pick one line.")
        try:
            everywhere = compiled(pattern).search(b"")
        except ValueError as error:
            if "repetition size" in str(error):
                raise MemoError(f"{name} repeats more than the limit of 1,000 times. Use + or * instead.") from None
            hint = " RE2 has no look-around or back-references." if re.search(r"\(\?<?[=!]|\\\d", pattern) else ""
            cause = one_line(str(error), 150)
            raise MemoError(f"{name} is not valid RE2: {cause}.{hint} A literal ( [ . * + ? needs a \\.") from None
        if everywhere:
            raise MemoError(f"{name} matches the empty string, so it would fire on anything. Make it need some text.")
    return patterns


# JOINED holding:
# What must wait for a person before any agent is served it.


class Worded(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def when(self) -> str | None: ...
    @property
    def source(self) -> str | None: ...
    @property
    def paths(self) -> tuple[str, ...]: ...


def screen(lesson: Worded) -> str | None:
    """Every field, since every field is served."""
    patterns = (pattern for each in cues_of(lesson).values() for pattern in each)
    return suspicion(lesson.text, lesson.when, lesson.source, *lesson.paths, *patterns)


def distrust(draft: Draft) -> str | None:
    """A reason that holds whoever stores the draft."""
    return screen(draft) or ("it came from an external origin" if draft.origin == "external" else None)


def overreach(draft: Draft, strict: bool) -> str | None:
    """A reason that holds only for what an agent writes."""
    if draft.origin != "agent":
        return None
    if draft.kind in ("preference", "identity"):
        return f"an agent wrote it, and only a person can vouch for a lesson of kind {draft.kind}"
    return "an agent wrote it, and strict is on" if strict else None
