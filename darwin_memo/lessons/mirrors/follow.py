"""Brings the imported rules in step with their files."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.ledger.records import CHECKS, Action, Decision, Forgetting, Lesson, short
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.holding import distrust
from darwin_memo.lessons.importers.discovery import Unread
from darwin_memo.lessons.lineage import Lineage, lineages, was_served
from darwin_memo.lessons.mirrors.pairing import Pairing, close, lead_ins, pair
from darwin_memo.lessons.mirrors.past import erased_imports
from darwin_memo.lessons.mirrors.sources import Rule, Sources, as_external
from darwin_memo.lessons.mirrors.versions import differs, next_version
from darwin_memo.store.transaction import Transaction


class Step(Struct, frozen=True):
    """`changed` is in its words, and `moved` in its heading, paths or file. `dropped` are checks' patterns."""

    what: Literal["added", "held", "changed", "moved", "left", "returned"]
    lesson: str
    file: str
    text: str
    dropped: tuple[str, ...] = ()


class Followed(Struct, frozen=True):
    """`drafts` are the new rules. The `files` that were asked for hold `known` rules that needed nothing."""

    steps: list[Step] = []
    drafts: list[Draft] = []
    files: list[str] = []
    unread: list[Unread] = []
    known: int = 0


def follow(
    tx: Transaction, sources: Sources, asked: Collection[str] = (), batch: str | None = None, external: bool = False
) -> Followed:
    """`asked` are the files and folders that a person is importing now. All are read before a record is made."""
    found = sources.found(asked)
    files = [file.name for file in found.files]
    run = _Run(tx, sources, asked, set(files), batch)
    run.apply(external)
    news = sum(step.file in files and step.what != "left" for step in run.steps)
    known = max(0, sum(rule.file in files for rule in run.rules) - news)
    return Followed(run.steps, run.drafts, files, found.unread, known)


class _Run:
    def __init__(
        self, tx: Transaction, sources: Sources, asked: Collection[str], named: set[str], batch: str | None
    ) -> None:
        self._tx, self._sources, self._asked, self._named, self._batch = tx, sources, asked, named, batch
        self.lessons = sources.own(lineages(tx, named))
        self.steps: list[Step] = []
        self.drafts: list[Draft] = []
        self.rules: list[Rule] = []

    def apply(self, external: bool) -> None:
        pairing = self._pairing(external)
        for lesson, rule in pairing.pairs:
            self._update(lesson, rule)
        for lesson in pairing.orphans:
            self._retire(lesson)
        self._add(self._unrefused(pairing.new))
        self._unmerge(lesson for lesson, _ in pairing.pairs)

    def _pairing(self, external: bool) -> Pairing:
        lessons, sources = self.lessons, self._sources
        live = [each for each in lessons if each.account.status != "removed"]
        undone = [each for each in lessons if each.account.removed_by == "undo"]
        stopped = {each.mirror.via for each in undone} - {each.mirror.via for each in live}
        dropped = {each.file for each in undone} - {each.file for each in live} - self._named
        roots = {*self._asked, *({each.mirror.via for each in lessons} - stopped)}
        # A file that was renamed is known by its rules.
        if homeless := {each.mirror.text for each in live if not sources.has(each.file)}:
            homeless -= {rule.mirror.text for rule in sources.rules(roots)}
            roots |= {rule.file for rule in sources.rules(["."] if homeless else []) if rule.mirror.text in homeless}
        outside = {each.file for each in lessons if each.base.origin == "external"} | (
            self._named if external else set()
        )
        rules = (as_external(rule) if rule.file in outside else rule for rule in sources.rules(sorted(roots)))
        self.rules = [rule for rule in rules if rule.file not in dropped]
        forgotten = {rule for each in self._tx.every(Forgetting) for rule in each.rules or ()}
        known = [each for each in lessons if not each.away or was_served(self._tx, each.head.id)]
        return pair(known, [rule for rule in self.rules if rule.mirror.text not in forgotten])

    def _update(self, lesson: Lineage, rule: Rule) -> None:
        tx, reworded = self._tx, lesson.mirror.text != rule.mirror.text
        if lesson.refused:
            # The file may have been put right since, which is for a person to say.
            if reworded:
                self._add([rule], f"it rewords {short(lesson.head.id)}, which was removed")
            return
        if lesson.away:
            if lesson.account.removed_by == "undo" and rule.file not in self._named:
                return
            self._decide("restore", lesson, f"it is in {rule.file} again.")
            self.steps.append(Step("returned", lesson.head.id, rule.file, lesson.head.text))
        if differs(lesson, rule):
            version = next_version(tx, lesson, rule)
            tx.append(version)
            if version.held:
                self._remove(lesson, f"it has changed in {rule.file}, and the new version is held.")
            dropped = tuple(pattern for pattern in _checks(lesson.head) if pattern not in _checks(version))
            what: Literal["held", "changed", "moved"] = "held" if version.held else "changed" if reworded else "moved"
            self.steps.append(Step(what, version.id, rule.file, version.text, dropped))

    def _retire(self, lesson: Lineage) -> None:
        """Notes may be deleted once they are imported."""
        sources, name = self._sources, lesson.file
        if lesson.account.status == "removed":
            return
        if not sources.has(name) and not (lesson.versions[-1].kind == "decision" and sources.is_deleted(name)):
            return
        self._remove(lesson, f"it is no longer in {name}.")
        self.steps.append(Step("left", lesson.head.id, name, lesson.head.text))

    def _unrefused(self, rules: Sequence[Rule]) -> list[Rule]:
        """Without rewordings of what was forgotten."""
        if not rules:
            return []
        erased = erased_imports(self._sources.store, self._tx.forgotten(), self._sources.revision)
        texts = [lesson.text for lesson in erased]
        near = close(texts, rules, lead_ins(texts, self.rules)) if texts else ()
        refused = {new for _, new, like in near if like.same_rule}
        return [rule for number, rule in enumerate(rules) if number not in refused]

    def _add(self, rules: Iterable[Rule], doubt: str | None = None) -> None:
        tx, new = self._tx, []
        mirrored = {version.id for each in self.lessons for version in each.versions}
        for rule in rules:
            twins = {twin.id for twin in tx.twins(rule.draft.text, rule.draft.paths)}
            existing, repeats = precedent(tx, rule.draft, revives=False) if twins - mirrored else (None, None)
            if existing is None:
                held = distrust(rule.draft) or doubt or repeats
                new.append(replace(new_lesson(tx, rule.draft, held=held, batch=self._batch), rule=rule.mirror))
                self.steps.append(Step("held" if held else "added", new[-1].id, rule.file, rule.draft.text))
                self.drafts.append(rule.draft)
        tx.append(*new)

    def _unmerge(self, lessons: Iterable[Lineage]) -> None:
        """A rule that was merged into another must not share that one's fate."""
        state, changed = self._tx.state, {step.lesson for step in self.steps if step.what == "changed"}
        for lesson in (each for each in lessons if state.accounts[each.head.id].status == "merged"):
            keeper = state.follow(lesson.head.id)
            if keeper and (keeper.removed_by in ("file", "undo") or keeper.id in changed):
                self._decide("restore", lesson, f"it is still in {lesson.file}, unlike the rule that it repeated.")
                self.steps.append(Step("returned", lesson.head.id, lesson.file, lesson.head.text))

    def _remove(self, lesson: Lineage, note: str) -> None:
        if lesson.account.pinned:
            self._decide("unpin", lesson, note)
        self._decide("remove", lesson, note)

    def _decide(self, action: Action, lesson: Lineage, note: str) -> None:
        self._tx.append(Decision(**self._tx.stamp(), action=action, lesson=lesson.head.id, note=note, by="file"))


def _checks(lesson: Lesson) -> list[str]:
    return [pattern for check in CHECKS for pattern in getattr(lesson, check) or ()]
