"""Verifies what the agent suggested and what was counted, before anyone reads it."""

import difflib
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.screening import suspicion
from darwin_memo.base.secrets import MASK, mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.accepted import AcceptedChange
from darwin_memo.checks.backtest import backtest_on
from darwin_memo.learn.agent import Line, Suggestion, listed
from darwin_memo.learn.counted import TESTS
from darwin_memo.learn.gather import gives_orders
from darwin_memo.learn.known import PLACEHOLDER, Existence, Known, says_the_same
from darwin_memo.ledger.records import CUES, Lesson, cues_of, has_check, short
from darwin_memo.lessons.draft import EVIDENCE_LIMIT, PATTERNS_LIMIT, Draft, draft, screen
from darwin_memo.lessons.lookalikes import Embed
from darwin_memo.lessons.review import LEARNED
from darwin_memo.store.folder import Store

# JOINED patch:
# A correction to a rule file, as a patch that `git apply` takes.


class RulePatch:
    """Gathers changes in memory. The files are only read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed: dict[str, str] = {}

    def change(self, file: str, old: str, new: str) -> None:
        content = self._changed.get(file, self._read(file))
        if "\r\n" in content:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if not old or content.count(old) != 1 or old == new:
            raise MemoError(f"The words that it would change do not stand exactly once in {file}.")
        changed = content.replace(old, new)
        if mask(diff := self._diff(file, changed)) != diff:
            raise MemoError(f"The patch would show what seems to be a secret in {file}.")
        self._changed[file] = changed

    def text(self) -> str:
        return "".join(self._diff(file, changed) for file, changed in self._changed.items())

    def _read(self, file: str) -> str:
        try:
            return (self._store.project / file).read_bytes().decode()
        except UnicodeDecodeError:
            raise MemoError(f"{file} is not UTF-8, so it cannot be patched.") from None

    def _diff(self, file: str, changed: str) -> str:
        path = (self._store.project / file).relative_to(self._store.git.top.resolve())
        lines = [f"diff --git a/{path} b/{path}\n"]
        for line in difflib.unified_diff(_lines(self._read(file)), _lines(changed), f"a/{path}", f"b/{path}"):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
        return "".join(lines)


def _lines(content: str) -> list[str]:
    """As git has them, for which a form feed or a lone carriage return ends none."""
    *whole, last = content.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])


# JOINED verify:
# Verifies what the agent suggested and what was counted, before anyone reads it.

_SUGGESTIONS, _EVIDENCE, _TEXT = 40, 20, 1_000


class Candidate(Struct, kw_only=True):
    """A lesson that may be proposed. `notes` say what verification took off it, and `written` still has its check."""

    draft: Draft
    written: Draft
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


class Verifier:
    """Sorts each thing that it is given into one of its lists."""

    def __init__(self, existence: Existence, known: Known, patch: RulePatch, embed: Embed) -> None:
        self._existence, self._known, self._patch, self._embed = existence, known, patch, embed
        self.candidates: list[Candidate] = []
        self.removals: list[Removal] = []
        self.rule_changes: list[RuleChange] = []
        self.dropped: list[Dropped] = []
        self.has_met_evidence = False

    def take_counted(self, counted: Draft) -> None:
        lesson = replace(counted, kind="correction", origin="agent", source=LEARNED)
        if not self._known.repetition(lesson, self._embed):  # Every run counts the same again, which is no news.
            self.candidates.append(
                Candidate(draft=lesson, written=lesson, is_counted=True, figures=counted.source or "")
            )

    def take_answer(self, lines: Sequence[Line]) -> None:
        for line in lines[:_SUGGESTIONS]:
            if reason := suspicion(*map(str, line.values() if isinstance(line, dict) else [line])):
                self._drop("(not shown)", reason.capitalize())
            elif isinstance(line, str):
                self._drop(line, "It is not valid JSON.")
            else:
                try:
                    self._take(msgspec.convert(line, Suggestion))
                except (MemoError, ValueError, msgspec.ValidationError) as error:
                    self._drop(str(line.get("text", "")), str(error))
        if left_over := lines[_SUGGESTIONS:]:
            self._drop(f"({len(left_over):,} more)", f"One run takes {_SUGGESTIONS} at most.")

    def _drop(self, text: str, reason: str) -> None:
        shown = printable(one_line(mask(text), _TEXT))
        self.dropped.append(Dropped(shown, f"{printable(mask(reason)).rstrip('.')}."))

    def _take(self, suggestion: Suggestion) -> None:
        worded = draft(suggestion.text, when=suggestion.when)
        if MASK in f"{worded.text} {worded.when} {suggestion.new}":
            raise MemoError("It seems to hold a secret.")
        if len(worded.text) > _TEXT:
            raise MemoError(f"It has over {_TEXT:,} characters, and a lesson is a sentence or two.")
        evidence = self._evidence(listed(suggestion.evidence))
        if suggestion.file:
            self._change_rule(suggestion, worded.text, evidence)
        elif suggestion.remove:
            self._remove(self._active(suggestion.remove), worded.text, evidence)
        else:
            self._propose(suggestion, replace(worded, evidence=evidence))

    def _evidence(self, citations: Sequence[str]) -> tuple[str, ...]:
        """Those that exist."""
        citations = citations[:_EVIDENCE]
        found = tuple(dict.fromkeys(filter(None, map(self._existence.cited, citations))))
        if not citations:
            raise MemoError("It names no evidence.")
        if not found:
            raise MemoError(f"Its evidence does not exist: {one_line(mask(', '.join(citations)), 80)}.")
        self.has_met_evidence = True
        if any(gives_orders(piece) for citation in found for piece in self._existence.pieces(citation)):
            raise MemoError("Its evidence reads as an order to the agent.")
        return found

    def _active(self, name: str) -> Lesson:
        if lesson := self._known.active_lesson(name):
            return lesson
        raise MemoError("It would change a lesson that is not active, or that a rule file holds.")

    def _change_rule(self, suggestion: Suggestion, reason: str, evidence: tuple[str, ...]) -> None:
        file = suggestion.file or ""
        if file not in [rule_file.name for rule_file in self._known.rule_files]:
            raise MemoError("It would change a file that is not a rule file.")
        self._require_names(draft(suggestion.new).text if suggestion.new.strip() else "", ())
        self._patch.change(file, suggestion.old, suggestion.new)
        self.rule_changes.append(RuleChange(file=file, reason=reason, evidence=evidence))

    def _remove(self, lesson: Lesson, reason: str, evidence: tuple[str, ...]) -> None:
        if self._known.was_doubted(lesson.id, evidence) or lesson.id in [removal.id for removal in self.removals]:
            raise MemoError(f"The removal of {short(lesson.id)} was proposed before, on the same evidence.")
        self.removals.append(Removal(id=lesson.id, text=lesson.text, reason=reason, evidence=evidence))

    def _propose(self, suggestion: Suggestion, lesson: Draft) -> None:
        replaced = [self._active(name) for name in dict.fromkeys(listed(suggestion.replaces))]
        if len(replaced) > 2:
            raise MemoError("It would merge more than two lessons at once.")
        notes: list[str] = []
        paths = self._paths(_given_or_inherited("paths", suggestion, replaced), notes)
        cues: dict[str, Any] = {}
        for cue in CUES:
            cues[cue] = self._patterns(cue, _given_or_inherited(cue, suggestion, replaced), notes)
        if suggestion.on_code and not cues["on_code"]:  # Without its condition, an obligation would be far too wide.
            cues["needs"] = cues["needs_run"] = ()
        lesson = replace(lesson, paths=paths, kind="correction", origin="agent", source=LEARNED, **cues)
        if replaced:
            old = replaced[0]
            lesson = replace(lesson, kind=old.kind, when=lesson.when or old.when)
            if not replaced[1:] and (lesson.text, lesson.paths, cues_of(lesson)) == (old.text, old.paths, cues_of(old)):
                raise MemoError(f"It would change nothing in {short(old.id)}.")
        self._require_names(lesson.text, lesson.forbid or ())
        if reason := screen(lesson):
            raise MemoError(reason.capitalize())
        if reason := self._known.repetition(lesson, self._embed, replaced):
            raise MemoError(reason)
        self.candidates.append(Candidate(draft=lesson, written=lesson, replaced=replaced, notes=notes))

    def _paths(self, given: Sequence[str], notes: list[str]) -> tuple[str, ...]:
        globs = draft("A trial.", paths=[PLACEHOLDER.sub("*", glob) for glob in given]).paths
        missing = [glob for glob in globs if not self._existence.has_files(glob)]
        if globs and len(missing) == len(globs):
            raise MemoError(f"Its paths do not exist: {one_line(', '.join(missing), 120)}.")
        if missing:
            notes.append(f"Taken off, since no file is there: {', '.join(missing)}.")
        return tuple(glob for glob in globs if glob not in missing)

    def _patterns(self, cue: str, given: Sequence[str], notes: list[str]) -> tuple[str, ...]:
        """Those that are sound. A bad one costs only itself."""
        sound: list[str] = []
        for pattern in given[:PATTERNS_LIMIT]:
            try:
                sound += self._checked(cue, pattern)
            except MemoError as error:
                notes.append(f"Taken off: {error}")
        return tuple(dict.fromkeys(sound))

    def _checked(self, cue: str, pattern: str) -> tuple[str, ...]:
        if MASK in pattern:
            raise MemoError(f"A pattern of {cue} seems to hold a secret.")
        if cue != "needs":
            cues: dict[str, Any] = {cue: [pattern]}
            draft("A trial.", **cues)
            return (pattern,)
        globs = draft("A trial.", needs=[PLACEHOLDER.sub("*", pattern)]).needs or ()
        if not all(map(self._existence.could_be_needed, globs)):
            raise MemoError(f"It needs {one_line(globs[0], 120)}, where no file is.")
        return globs

    def _require_names(self, text: str, forbid: Sequence[str]) -> None:
        if name := self._existence.missing_name(text, forbid):
            raise MemoError(f"It names `{name}`, which does not exist in the project.")


def _given_or_inherited(key: str, suggestion: Suggestion, replaced: Sequence[Lesson]) -> list[str]:
    if (given := getattr(suggestion, key)) is not None:
        return listed(given)
    if key == "paths" and not all(lesson.paths for lesson in replaced):
        return []
    return [item for lesson in replaced for item in getattr(lesson, key) or ()]


# JOINED ranking:
# Backtests the candidates, and puts those that stand in order.


def backtested(
    store: Store, candidates: Sequence[Candidate], changes: Sequence[AcceptedChange], dropped: list[Dropped]
) -> list[Candidate]:
    """Those that history does not overrule, by the tick's own rule. The others join `dropped`."""
    checked = [candidate for candidate in candidates if candidate.draft.forbid or candidate.draft.needs]
    if not checked:
        return list(candidates)
    store.progress("Replaying past changes through the checks")
    going = []
    results = backtest_on(store, [candidate.draft for candidate in checked], changes).lessons
    for candidate, tested in zip(checked, results, strict=True):
        candidate.applied, candidate.caught, candidate.overruled = tested.applied, tested.caught, tested.overruled
        if tested.applied:
            candidate.figures = tested.sentence
        if tested.verdict == "goes":
            going.append(candidate)
            dropped.append(Dropped(candidate.draft.text, f"Accepted changes overrule it. {tested.sentence}"))
        elif tested.verdict == "reminds" and _only_asks_for_a_test(candidate):
            going.append(candidate)
        elif tested.verdict == "reminds":
            candidate.draft = replace(candidate.draft, forbid=(), needs=())
            candidate.notes.append("Its check was taken off: people accepted most of its recent findings.")
    return [candidate for candidate in candidates if candidate not in going]


def _only_asks_for_a_test(candidate: Candidate) -> bool:
    """Whether counting found that code needs a test, and not where. Without its check, that tells an agent nothing."""
    places = (glob.removesuffix("**") for glob in candidate.draft.needs or ())
    return candidate.is_counted and any(map(TESTS.fullmatch, places))


def distinct(candidates: Sequence[Candidate], embed: Embed, dropped: list[Dropped]) -> list[Candidate]:
    """Of two that say the same the first stays, with the evidence of both."""
    kept: list[Candidate] = []
    for candidate in candidates:
        first = next((other for other in kept if _are_rivals(candidate, other, embed)), None)
        if first is None:
            kept.append(candidate)
            continue
        evidence = dict.fromkeys((*(first.draft.evidence or ()), *(candidate.draft.evidence or ())))
        first.draft = replace(first.draft, evidence=tuple(evidence)[:EVIDENCE_LIMIT])
        if not first.figures:
            first.figures = candidate.figures
        dropped.append(Dropped(candidate.draft.text, "Another proposal of this run says the same."))
    return kept


def _are_rivals(later: Candidate, first: Candidate, embed: Embed) -> bool:
    if any(lesson in first.replaced for lesson in later.replaced):
        return True
    adds_a_check = has_check(later.draft) and not has_check(first.draft)
    return not adds_a_check and says_the_same(later.written, first.written, embed)


def best_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Checks by how many more drafts they caught than people overruled; then what was counted; lone evidence last."""

    def doubtfulness(candidate: Candidate) -> tuple[int, bool, bool]:
        catches = max(0, candidate.caught - candidate.overruled)
        has_counted_check = bool(candidate.figures) and has_check(candidate.draft)
        return -catches, not has_counted_check, len(candidate.draft.evidence or ()) < 2

    return sorted(candidates, key=doubtfulness)
