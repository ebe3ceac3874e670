"""A lesson before it is stored: how its fields are cleaned and checked, and the reasons to hold it for review."""

import re
from collections.abc import Iterable
from typing import Any, Protocol

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import WILDCARDS_LIMIT, has_too_many_wildcards
from darwin_memo.base.patterns import compile_pattern
from darwin_memo.base.screening import reason_for_suspicion
from darwin_memo.base.secrets import TEXT_LIMIT, clean, mask
from darwin_memo.base.text import one_line
from darwin_memo.ledger.records import KINDS, ORIGINS, Kind, Origin, cues_of

# How many of these one lesson may have. Patterns are counted for each cue.
PATHS_LIMIT = 100
EVIDENCE_LIMIT = 50
PATTERNS_LIMIT = 20
_MAX_PATTERN_LENGTH = 500


class Draft(Struct, frozen=True, kw_only=True):
    """A lesson that is ready to be stored. A cue or `evidence` that is None is taken over from the version before."""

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


class ImportedDraft(Struct, frozen=True):
    """A draft that is imported from a file, with the energy and status that it had in another store."""

    draft: Draft
    energy: float | None = None
    pinned: bool = False
    removed: bool = False
    held: str | None = None


class _LessonLike(Protocol):
    """A lesson, or a draft or a view of one."""

    @property
    def text(self) -> str: ...
    @property
    def when(self) -> str | None: ...
    @property
    def source(self) -> str | None: ...
    @property
    def paths(self) -> tuple[str, ...]: ...


def make_draft(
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
    """Makes a draft from what a person or an agent gave. Masks secrets, and refuses what cannot be stored."""
    return Draft(
        text=_text(text),
        kind=_kind(kind),
        origin=_origin(origin),
        when=clean(when, "`when`"),
        paths=_globs(paths, "path"),
        source=clean(source, "source"),
        on_code=_patterns(on_code, "on_code"),
        on_command=_patterns(on_command, "on_command"),
        on_error=_patterns(on_error, "on_error"),
        forbid=_patterns(forbid, "forbid"),
        needs=_needed_paths(needs),
        needs_run=_patterns(needs_run, "needs_run"),
        evidence=_evidence(evidence),
    )


def screen_lesson(lesson: _LessonLike) -> str | None:
    """What is suspicious in a lesson, if anything. It reads every field that is served."""
    fields = [lesson.text, lesson.when, lesson.source, *lesson.paths]
    for patterns in cues_of(lesson).values():
        fields.extend(patterns)
    return reason_for_suspicion(*fields)


def reason_to_hold(draft: Draft) -> str | None:
    """A reason to hold a draft for review, whoever stores it."""
    if reason := screen_lesson(draft):
        return reason
    if draft.origin == "external":
        return "it came from an external origin"
    return None


def reason_to_hold_agents_draft(draft: Draft, strict: bool) -> str | None:
    """A reason to hold a draft for review because an agent wrote it."""
    if draft.origin != "agent":
        return None
    if draft.kind in ("preference", "identity"):
        return f"an agent wrote it, and only a person can vouch for a lesson of kind {draft.kind}"
    if strict:
        return "an agent wrote it, and strict is on"
    return None


def _text(text: str) -> str:
    cleaned = clean(text, "lesson's text", TEXT_LIMIT)
    if cleaned is None:
        raise MemoError("The lesson's text is empty. Say what was learned in a sentence or two.")
    return cleaned


def _kind(name: str | None) -> Kind:
    cleaned = clean(name, "kind") or "fact"
    for kind in KINDS:
        if kind == cleaned.lower():
            return kind
    raise MemoError(f"There is no kind {name!r}. Choose from: {', '.join(KINDS)}.")


def _origin(name: str) -> Origin:
    for origin in ORIGINS:
        if origin == name:
            return origin
    raise MemoError(f"There is no origin {name[:40]!r}. Choose from: {', '.join(ORIGINS)}.")


def _globs(paths: Iterable[str], label: str) -> tuple[str, ...]:
    relative = [path.removeprefix("./") for path in _clean_all(paths, label)]
    globs = tuple(dict.fromkeys(relative))
    if len(globs) > PATHS_LIMIT:
        raise MemoError(f"A lesson may have {PATHS_LIMIT} {label}s, and this one has {len(globs):,}. Use a glob.")
    for glob in globs:
        if has_too_many_wildcards(glob):
            raise MemoError(
                f"The {label} {glob[:60]!r} has more wildcards than the limit of {WILDCARDS_LIMIT}. Simplify it."
            )
    return globs


def _needed_paths(paths: Iterable[str] | None) -> tuple[str, ...] | None:
    """Refuses a glob that no changed file can match, since the check could never be met."""
    if paths is None:
        return None
    globs = _globs(paths, "needed path")
    for glob in globs:
        if glob.startswith(("../", "^")) or "\\" in glob:
            raise MemoError(
                f"The needed path {glob[:60]!r} can match no file. Give a glob from the project's folder, such as "
                "docs/*.md, and not a regular expression."
            )
    return globs


def _evidence(evidence: Iterable[str] | None) -> tuple[str, ...] | None:
    if evidence is None:
        return None
    pieces = tuple(dict.fromkeys(_clean_all(evidence, "evidence")))
    if len(pieces) > EVIDENCE_LIMIT:
        raise MemoError(f"A lesson may have {EVIDENCE_LIMIT} pieces of evidence, and this one has {len(pieces):,}.")
    if reason := reason_for_suspicion(*pieces):
        raise MemoError(f"The evidence was refused, since {reason}. Give commits, or places as PATH:LINE.")
    return pieces


def _patterns(patterns: Iterable[str] | None, cue: str) -> tuple[str, ...] | None:
    """Checks a cue's patterns. They are stored as given: trimming or masking one would change what it matches."""
    if patterns is None:
        return None
    distinct = tuple(dict.fromkeys(_as_list(patterns)))
    if len(distinct) > PATTERNS_LIMIT:
        raise MemoError(f"A lesson may have {PATTERNS_LIMIT} {cue} patterns, and this one has {len(distinct):,}.")
    for pattern in distinct:
        _check_pattern(pattern, cue)
    return distinct


def _check_pattern(pattern: str, cue: str) -> None:
    clean(pattern, f"{cue} pattern", _MAX_PATTERN_LENGTH)  # Only for the errors that it raises.
    masked = mask(pattern)
    if masked != pattern:
        raise MemoError(f"The {cue} pattern `{masked}` seems to hold a secret. Match its shape instead.")
    subject = f"The {cue} pattern `{one_line(pattern, 150)}`"
    # A \n within a class, as in [^\n], does no harm.
    has_escaped_newline = re.search(r"(?<!\\)\\n(?![^\[]*\])", pattern)
    if "\n" in pattern or "\r" in pattern or has_escaped_newline:
        raise MemoError(f"{subject} has a line break, and patterns are matched line by line. Pick one line.")
    try:
        matches_empty = compile_pattern(pattern).search(b"")
    except ValueError as error:
        raise MemoError(f"{subject} {_why_invalid(pattern, str(error))}") from None
    if matches_empty:
        raise MemoError(f"{subject} matches the empty string, so it would fire on anything. Make it need some text.")


def _why_invalid(pattern: str, error: str) -> str:
    """Turns RE2's error into advice, in words that follow the pattern."""
    if "repetition size" in error:
        return "repeats more than the limit of 1,000 times. Use + or * instead."
    hint = ""
    if re.search(r"\(\?<?[=!]|\\\d", pattern):
        hint = " RE2 has no look-around or back-references."
    return f"is not valid RE2: {one_line(error, 150)}.{hint} A literal ( [ . * + ? needs a \\."


def _clean_all(values: Iterable[str], label: str) -> list[str]:
    """Cleans every value, and leaves out the empty ones."""
    cleaned = [clean(value, label) for value in _as_list(values)]
    return [value for value in cleaned if value]


def _as_list(values: Iterable[str]) -> list[str]:
    """A lone string counts as one value, and not as its letters."""
    if isinstance(values, str):
        return [values]
    return list(values)
