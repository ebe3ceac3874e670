"""Verifies what the agent suggested and what was counted, and ranks what remains, before anyone reads it."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.screening import reason_for_suspicion
from darwin_memo.base.secrets import MASK, mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.accepted import AcceptedChange
from darwin_memo.checks.backtest import backtest_on
from darwin_memo.checks.findings import has_git_check
from darwin_memo.learn.agent import AnswerLine
from darwin_memo.learn.counted import TESTS
from darwin_memo.learn.known import KnownLessons, ProjectLookup, says_the_same
from darwin_memo.ledger.records import CUES, Lesson, cues_of, has_check, short
from darwin_memo.lessons.draft import EVIDENCE_LIMIT, PATTERNS_LIMIT, Draft, make_draft, screen_lesson
from darwin_memo.lessons.lookalikes import Embed
from darwin_memo.lessons.review import LEARNED
from darwin_memo.store.folder import Store

_MAX_SUGGESTIONS = 40
_MAX_CITATIONS = 20
_MAX_TEXT_LENGTH = 1_000
_PLACEHOLDER = re.compile(r"<[^<>]*>")
# `make_draft` validates paths and patterns, but only together with some text.
_ANY_TEXT = "A trial."

Strings = list[str] | str | None


class Suggestion(Struct, kw_only=True):
    """A lesson, a new version of those that it `replaces`, a lesson to `remove`, or a change to a rule `file`.

    It has no origin, source, kind or status: those are not the agent's to say.
    """

    text: str = ""
    when: str | None = None
    evidence: Strings = None
    paths: Strings = None
    on_code: Strings = None
    on_command: Strings = None
    on_error: Strings = None
    forbid: Strings = None
    needs: Strings = None
    needs_run: Strings = None
    replaces: Strings = None
    remove: str | None = None
    file: str | None = None
    old: str = ""
    new: str = ""


class CandidateLesson(Struct, kw_only=True):
    """A lesson that may be proposed. `notes` say what was taken off it. `before_backtest` still has its check."""

    draft: Draft
    before_backtest: Draft
    replaced: Sequence[Lesson] = ()
    is_counted: bool = False
    figures: str = ""
    notes: list[str] = []
    applied: int = 0
    caught: int = 0
    overruled: int = 0


class Dropped(Struct, frozen=True):
    text: str
    reason: str


class Removal(Struct, frozen=True, kw_only=True):
    """An active lesson that newer evidence contradicts."""

    id: str
    text: str
    reason: str
    evidence: tuple[str, ...]


class RuleChange(Struct, frozen=True, kw_only=True):
    file: str
    reason: str
    evidence: tuple[str, ...]


class RulePatch:
    """Collects corrections to rule files as a patch that `git apply` takes. The files are only read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._new_contents: dict[str, str] = {}

    def change(self, file: str, old: str, new: str) -> None:
        content = self._new_contents.get(file, self._read(file))
        if "\r\n" in content:
            old = old.replace("\n", "\r\n")
            new = new.replace("\n", "\r\n")
        if not old or content.count(old) != 1 or old == new:
            raise MemoError(f"The words that it would change do not stand exactly once in {file}.")
        new_content = content.replace(old, new)
        diff = self._diff(file, new_content)
        if mask(diff) != diff:
            raise MemoError(f"The patch would show what seems to be a secret in {file}.")
        self._new_contents[file] = new_content

    def text(self) -> str:
        diffs = [self._diff(file, content) for file, content in self._new_contents.items()]
        return "".join(diffs)

    def _read(self, file: str) -> str:
        try:
            return (self._store.project / file).read_bytes().decode()
        except UnicodeDecodeError:
            raise MemoError(f"{file} is not UTF-8, so it cannot be patched.") from None

    def _diff(self, file: str, new_content: str) -> str:
        path = (self._store.project / file).relative_to(self._store.git.top.resolve())
        old_lines = _split_like_git(self._read(file))
        new_lines = _split_like_git(new_content)
        diff = [f"diff --git a/{path} b/{path}\n"]
        for line in difflib.unified_diff(old_lines, new_lines, f"a/{path}", f"b/{path}"):
            diff.append(line)
            if not line.endswith("\n"):
                diff.append("\n\\ No newline at end of file\n")
        return "".join(diff)


def _split_like_git(content: str) -> list[str]:
    """The lines with their ends. Unlike in `splitlines`, a form feed or a lone carriage return ends none."""
    *whole_lines, rest = content.split("\n")
    lines = [f"{line}\n" for line in whole_lines]
    if rest:
        lines.append(rest)
    return lines


class Verifier:
    """Sorts suggestions into `candidates`, `removals`, `rule_changes` and `dropped`.

    Its private methods refuse a suggestion by raising a `MemoError` with the reason.
    """

    def __init__(self, lookup: ProjectLookup, known: KnownLessons, patch: RulePatch, embed: Embed) -> None:
        self._lookup = lookup
        self._known = known
        self._embed = embed
        self.patch = patch
        self.candidates: list[CandidateLesson] = []
        self.removals: list[Removal] = []
        self.rule_changes: list[RuleChange] = []
        self.dropped: list[Dropped] = []
        self.saw_real_evidence = False

    def add_counted(self, counted: Draft) -> None:
        lesson = replace(counted, kind="correction", origin="agent", source=LEARNED)
        if self._known.why_not_new(lesson, self._embed):
            return  # It is not listed as dropped, since every run counts the same again.
        figures = counted.source or ""
        self.candidates.append(CandidateLesson(draft=lesson, before_backtest=lesson, is_counted=True, figures=figures))

    def add_answer(self, lines: Sequence[AnswerLine]) -> None:
        for line in lines[:_MAX_SUGGESTIONS]:
            if reason := _suspicion_of(line):
                self._drop("(not shown)", reason.capitalize())
            elif isinstance(line, str):
                self._drop(line, "It is not valid JSON.")
            else:
                try:
                    self._add_suggestion(msgspec.convert(line, Suggestion))
                except (MemoError, ValueError, msgspec.ValidationError) as error:
                    self._drop(str(line.get("text", "")), str(error))
        if left_over := lines[_MAX_SUGGESTIONS:]:
            self._drop(f"({len(left_over):,} more)", f"One run takes {_MAX_SUGGESTIONS} at most.")

    def _drop(self, text: str, reason: str) -> None:
        text = printable(one_line(mask(text), _MAX_TEXT_LENGTH))
        reason = printable(mask(reason)).rstrip(".")
        self.dropped.append(Dropped(text, f"{reason}."))

    def _add_suggestion(self, suggestion: Suggestion) -> None:
        cleaned = make_draft(suggestion.text, when=suggestion.when)
        if MASK in f"{cleaned.text} {cleaned.when} {suggestion.new}":
            raise MemoError("It seems to hold a secret.")
        if len(cleaned.text) > _MAX_TEXT_LENGTH:
            raise MemoError(f"It has over {_MAX_TEXT_LENGTH:,} characters, and a lesson is a sentence or two.")
        evidence = self._existing_evidence(_as_list(suggestion.evidence)[:_MAX_CITATIONS])
        if suggestion.file:
            self._change_rule_file(suggestion.file, suggestion.old, suggestion.new)
            self.rule_changes.append(RuleChange(file=suggestion.file, reason=cleaned.text, evidence=evidence))
        elif suggestion.remove:
            self._add_removal(self._active_lesson(suggestion.remove), cleaned.text, evidence)
        else:
            self._add_candidate(suggestion, replace(cleaned, evidence=evidence))

    def _existing_evidence(self, citations: Sequence[str]) -> tuple[str, ...]:
        if not citations:
            raise MemoError("It names no evidence.")
        evidence = []
        for citation in citations:
            resolved = self._lookup.resolve_citation(citation)
            if resolved and resolved not in evidence:
                evidence.append(resolved)
        if not evidence:
            raise MemoError(f"Its evidence does not exist: {one_line(mask(', '.join(citations)), 80)}.")
        self.saw_real_evidence = True
        for citation in evidence:
            if any(piece.gives_orders() for piece in self._lookup.cited_pieces(citation)):
                raise MemoError("Its evidence reads as an order to the agent.")
        return tuple(evidence)

    def _change_rule_file(self, file: str, old: str, new: str) -> None:
        if not any(rule_file.name == file for rule_file in self._known.rule_files):
            raise MemoError("It would change a file that is not a rule file.")
        if new.strip():
            self._require_names_exist(make_draft(new).text, forbid=())
        self.patch.change(file, old, new)

    def _active_lesson(self, prefix: str) -> Lesson:
        if lesson := self._known.active_lesson(prefix):
            return lesson
        raise MemoError("It would change a lesson that is not active, or that a rule file holds.")

    def _add_removal(self, lesson: Lesson, reason: str, evidence: tuple[str, ...]) -> None:
        is_in_this_run = any(removal.id == lesson.id for removal in self.removals)
        if is_in_this_run or self._known.was_removal_proposed(lesson.id, evidence):
            raise MemoError(f"The removal of {short(lesson.id)} was proposed before, on the same evidence.")
        self.removals.append(Removal(id=lesson.id, text=lesson.text, reason=reason, evidence=evidence))

    def _add_candidate(self, suggestion: Suggestion, lesson: Draft) -> None:
        prefixes = dict.fromkeys(_as_list(suggestion.replaces))
        replaced = [self._active_lesson(prefix) for prefix in prefixes]
        if len(replaced) > 2:
            raise MemoError("It would merge more than two lessons at once.")
        notes: list[str] = []
        paths = self._existing_paths(_suggested_or_inherited("paths", suggestion, replaced), notes)
        cues = self._valid_cues(suggestion, replaced, notes)
        lesson = replace(lesson, paths=paths, kind="correction", origin="agent", source=LEARNED, **cues)
        if replaced:
            old = replaced[0]
            lesson = replace(lesson, kind=old.kind, when=lesson.when or old.when)
            is_unchanged = lesson.text == old.text and lesson.paths == old.paths and cues_of(lesson) == cues_of(old)
            if is_unchanged and len(replaced) == 1:
                raise MemoError(f"It would change nothing in {short(old.id)}.")
        self._require_names_exist(lesson.text, lesson.forbid or ())
        if reason := screen_lesson(lesson):
            raise MemoError(reason.capitalize())
        if reason := self._known.why_not_new(lesson, self._embed, replaced):
            raise MemoError(reason)
        self.candidates.append(CandidateLesson(draft=lesson, before_backtest=lesson, replaced=replaced, notes=notes))

    def _existing_paths(self, suggested: Sequence[str], notes: list[str]) -> tuple[str, ...]:
        with_stars = [_PLACEHOLDER.sub("*", glob) for glob in suggested]
        existing = []
        missing = []
        for glob in make_draft(_ANY_TEXT, paths=with_stars).paths:
            if self._lookup.has_files(glob):
                existing.append(glob)
            else:
                missing.append(glob)
        if missing and not existing:
            raise MemoError(f"Its paths do not exist: {one_line(', '.join(missing), 120)}.")
        if missing:
            notes.append(f"Taken off, since no file is there: {', '.join(missing)}.")
        return tuple(existing)

    def _valid_cues(self, suggestion: Suggestion, replaced: Sequence[Lesson], notes: list[str]) -> dict[str, Any]:
        """The valid patterns of each cue. A bad pattern costs only itself, and adds to `notes`."""
        cues = {}
        for cue in CUES:
            valid: list[str] = []
            for pattern in _suggested_or_inherited(cue, suggestion, replaced)[:PATTERNS_LIMIT]:
                try:
                    valid += self._validate_pattern(cue, pattern)
                except MemoError as error:
                    notes.append(f"Taken off: {error}")
            cues[cue] = tuple(dict.fromkeys(valid))
        if suggestion.on_code and not cues["on_code"]:  # Without its condition, an obligation would be far too wide.
            cues["needs"] = ()
            cues["needs_run"] = ()
        return cues

    def _validate_pattern(self, cue: str, pattern: str) -> tuple[str, ...]:
        """What is stored for one pattern of a cue."""
        if MASK in pattern:
            raise MemoError(f"A pattern of {cue} seems to hold a secret.")
        if cue != "needs":
            only_this_cue: dict[str, Any] = {cue: [pattern]}
            make_draft(_ANY_TEXT, **only_this_cue)
            return (pattern,)
        globs = make_draft(_ANY_TEXT, needs=[_PLACEHOLDER.sub("*", pattern)]).needs or ()
        if not all(self._lookup.has_files_or_folder(glob) for glob in globs):
            raise MemoError(f"It needs {one_line(globs[0], 120)}, where no file is.")
        return globs

    def _require_names_exist(self, text: str, forbid: Sequence[str]) -> None:
        if name := self._lookup.missing_name(text, forbid):
            raise MemoError(f"It names `{name}`, which does not exist in the project.")


def _suspicion_of(line: AnswerLine) -> str | None:
    if isinstance(line, str):
        return reason_for_suspicion(line)
    values = [str(value) for value in line.values()]
    return reason_for_suspicion(*values)


def _as_list(strings: Strings) -> list[str]:
    if isinstance(strings, str):
        return [strings]
    return strings or []


def _suggested_or_inherited(key: str, suggestion: Suggestion, replaced: Sequence[Lesson]) -> list[str]:
    """The suggestion's paths or patterns under this key. If it left the key out, those of the lessons it replaces."""
    suggested = getattr(suggestion, key)
    if suggested is not None:
        return _as_list(suggested)
    inherited: list[str] = []
    for lesson in replaced:
        if key == "paths" and not lesson.paths:  # It is about all files, and so is what replaces it.
            return []
        inherited += getattr(lesson, key) or ()
    return inherited


def backtest_candidates(
    store: Store, candidates: Sequence[CandidateLesson], changes: Sequence[AcceptedChange], dropped: list[Dropped]
) -> list[CandidateLesson]:
    """The candidates that history does not overrule, by the tick's own rule. The overruled ones join `dropped`."""
    with_checks = [candidate for candidate in candidates if has_git_check(candidate.draft)]
    if not with_checks:
        return list(candidates)
    store.progress("Replaying past changes through the checks")
    drafts = [candidate.draft for candidate in with_checks]
    results = backtest_on(store, drafts, changes).lessons
    failed = []
    for candidate, result in zip(with_checks, results, strict=True):
        candidate.applied = result.applied
        candidate.caught = result.caught
        candidate.overruled = result.overruled
        if result.applied:
            candidate.figures = result.sentence
        if result.verdict == "goes":
            failed.append(candidate)
            dropped.append(Dropped(candidate.draft.text, f"Accepted changes overrule it. {result.sentence}"))
        elif result.verdict == "reminds" and _only_asks_for_a_test(candidate):
            failed.append(candidate)
        elif result.verdict == "reminds":
            candidate.draft = replace(candidate.draft, forbid=(), needs=())
            candidate.notes.append("Its check was taken off: most of its recent findings were merged unmended.")
    return [candidate for candidate in candidates if candidate not in failed]


def _only_asks_for_a_test(candidate: CandidateLesson) -> bool:
    """Whether counting found that code needs a test, and not where. Without its check, that tells an agent nothing."""
    if not candidate.is_counted:
        return False
    return any(TESTS.fullmatch(glob.removesuffix("**")) for glob in candidate.draft.needs or ())


def merge_duplicates(
    candidates: Sequence[CandidateLesson], embed: Embed, dropped: list[Dropped]
) -> list[CandidateLesson]:
    """Of two that say the same the first stays, with the evidence of both. The second joins `dropped`."""
    distinct: list[CandidateLesson] = []
    for candidate in candidates:
        first = _first_duplicate(candidate, distinct, embed)
        if first is None:
            distinct.append(candidate)
            continue
        evidence = (first.draft.evidence or ()) + (candidate.draft.evidence or ())
        evidence = tuple(dict.fromkeys(evidence))
        first.draft = replace(first.draft, evidence=evidence[:EVIDENCE_LIMIT])
        if not first.figures:
            first.figures = candidate.figures
        dropped.append(Dropped(candidate.draft.text, "Another proposal of this run says the same."))
    return distinct


def _first_duplicate(
    candidate: CandidateLesson, earlier: Sequence[CandidateLesson], embed: Embed
) -> CandidateLesson | None:
    """The first earlier candidate that replaces the same lesson, or says the same and lacks no check that this has."""
    for other in earlier:
        if any(lesson in other.replaced for lesson in candidate.replaced):
            return other
        adds_a_check = has_check(candidate.draft) and not has_check(other.draft)
        if not adds_a_check and says_the_same(candidate.before_backtest, other.before_backtest, embed):
            return other
    return None


def best_first(candidates: Sequence[CandidateLesson]) -> list[CandidateLesson]:
    """Sort by how many more drafts a check caught than people overruled.

    Among equals, checks with figures come first, and lessons with a single piece of evidence last.
    """

    def strength(candidate: CandidateLesson) -> tuple[int, bool, bool]:
        net_catches = max(0, candidate.caught - candidate.overruled)
        has_check_with_figures = bool(candidate.figures) and has_check(candidate.draft)
        has_several_citations = len(candidate.draft.evidence or ()) > 1
        return net_catches, has_check_with_figures, has_several_citations

    return sorted(candidates, key=strength, reverse=True)
