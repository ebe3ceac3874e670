"""What the store and the rule files say already, and what people turned down."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from darwin_memo.base.globs import fixed_part
from darwin_memo.base.patterns import matching_lines
from darwin_memo.learn.existence import COMMIT_DIGITS
from darwin_memo.ledger.records import Learning, Lesson, short
from darwin_memo.lessons.compare.consolidation import could_meet
from darwin_memo.lessons.compare.likeness import ALIKE, Embed, closeness
from darwin_memo.lessons.compare.relation import Claim, relate
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.mirrors.sources import Sources
from darwin_memo.search.terms import terms
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_SPAN = re.compile(r"`([^`\n]+)`")
# With the same evidence, so much likeness is enough.
_RELATED = 0.4
_STATUSES = {"active": "is active", "held": "waits for review", "removed": "was rejected or removed"}


class Known:
    """`active`, `proposed` and `rejected` are the lessons that the agent is shown, newest first."""

    def __init__(self, store: Store, tx: Transaction) -> None:
        sources = Sources(store)
        self.rule_files = sources.found(["."]).files
        self._rules = [rule.draft for rule in sources.rules(["."])]
        self.runs = list(tx.every(Learning))
        self._lessons = []
        self.active: list[Lesson] = []
        self.proposed: list[Lesson] = []
        self.rejected: list[Lesson] = []
        learned = {lesson for run in self.runs for lesson in run.proposed}
        for written, account in reversed(list(tx.lessons())):
            lesson = replace(written, paths=tx.state.paths(written.id, written.paths))
            self._lessons.append((lesson, tx.state.follow(lesson.id) or account))
            if account.status == "active" and not account.rule:
                self.active.append(lesson)
            elif account.status == "held" and lesson.id in learned:
                self.proposed.append(lesson)
            elif account.status == "removed" and lesson.id in learned:
                self.rejected.append(lesson)

    def active_lesson(self, prefix: str) -> Lesson | None:
        found = [lesson for lesson in self.active if len(prefix) >= 4 and lesson.id.startswith(prefix)]
        return found[0] if len(found) == 1 else None

    def repetition(self, draft: Draft, embed: Embed, replaced: Iterable[Lesson] = ()) -> str | None:
        """Why this draft is not new, if it is not. It may resemble the lessons that it is to replace."""
        going = {lesson.id for lesson in replaced}
        for lesson, standing in self._lessons:
            if standing.id in going or standing.removed_by in ("file", "undo"):
                continue
            which = f"{short(standing.id)}, which {_STATUSES[standing.status]}"
            if standing.status == "held" and lesson.replaces in going:
                return f"That lesson has a new version already: {which}."
            if says_the_same(draft, lesson, embed):
                return f"It repeats {which}."
            if same_evidence(draft.evidence or (), lesson.evidence or ()) and (
                (standing.status == "removed" and _may_be_reworded(draft, lesson))
                or closeness(draft.text, lesson.text, embed) >= _RELATED
            ):
                return f"It rests on the same evidence as {which}."
        for rule in self._rules:
            if says_the_same(draft, rule, embed):
                return f"{rule.source} says that already."
        return None

    def was_doubted(self, lesson: str, evidence: Iterable[str]) -> bool:
        doubts = (doubt for run in self.runs for doubt in run.doubted)
        return any(doubt.lesson == lesson and same_evidence(evidence, doubt.evidence) for doubt in doubts)


def _may_be_reworded(draft: Draft, rejected: Lesson) -> bool:
    """One correction can teach several things, so it takes a second piece of evidence, or a word in common."""
    return len(draft.evidence or ()) > 1 or not set(terms(draft.text)).isdisjoint(terms(rejected.text))


def same_evidence(new: Iterable[str], old: Iterable[str]) -> bool:
    """Whether most of the new evidence is old."""
    cited = set(map(_cut, new))
    return 2 * len(cited.intersection(map(_cut, old))) > len(cited)


def _cut(citation: str) -> str:
    return citation[:COMMIT_DIGITS] if citation.isalnum() else citation


def says_the_same(draft: Draft, other: Draft | Lesson, embed: Embed) -> bool:
    """By its check, or by its words. Lessons that quote different code differ, however alike the rest is."""
    if not could_meet(draft.paths, other.paths):
        return False
    if _same_check(draft, other):
        return True
    mine, theirs = set(_SPAN.findall(draft.text)), set(_SPAN.findall(other.text))
    if mine and theirs and 2 * len(mine & theirs) < len(mine | theirs):
        return False
    alike = closeness(draft.text, other.text, embed) >= ALIKE
    return alike and relate(Claim(other.text), Claim(draft.text)) != "contradiction"


def _same_check(draft: Draft, other: Draft | Lesson) -> bool:
    if draft.forbid and set(draft.forbid) == set(other.forbid or ()):
        return True
    if draft.needs_run and other.needs_run:
        return _names_the_command(draft.needs_run, other.text) and _names_the_command(other.needs_run, draft.text)
    same_trigger = _folders(draft.paths) == _folders(other.paths) and (draft.on_code or None) == (other.on_code or None)
    return bool(draft.needs) and same_trigger and _folders(draft.needs or ()) == _folders(other.needs or ())


def _names_the_command(patterns: Iterable[str], text: str) -> bool:
    commands = "\n".join(_SPAN.findall(text)).encode()
    return any(list(matching_lines(pattern, commands)) for pattern in patterns)


def _folders(globs: Iterable[str]) -> set[str]:
    return {fixed_part(glob).rstrip("/") for glob in globs}
