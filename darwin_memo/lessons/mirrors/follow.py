"""Brings the imported rules in step with their files."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.ledger.records import Action, Decision, Forgetting, Lesson, has_cues, short
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.holding import distrust
from darwin_memo.lessons.importers.discovery import Unread
from darwin_memo.lessons.importers.wording import spelled, stands_in
from darwin_memo.lessons.lineage import Lineage, lineages, lost_its_pin, was_served
from darwin_memo.lessons.mirrors.pairing import moves, pair
from darwin_memo.lessons.mirrors.past import erased_imports
from darwin_memo.lessons.mirrors.sources import Rule, Sources, as_external
from darwin_memo.lessons.mirrors.versions import needs_joining, next_version
from darwin_memo.store.transaction import Transaction

_OVERRIDE = "AGENTS.override.md"
_UNTRACKED = "git does not track it, and lessons are committed. To share it all the same, import it by name"


class Step(Struct, frozen=True):
    """`changed` is in its words, and `moved` in its heading, paths or file."""

    what: Literal["added", "held", "changed", "moved", "left", "returned"]
    lesson: str
    file: str
    text: str
    check_waits: bool = False


class Followed(Struct, frozen=True):
    """`drafts` are the new rules. The `files` that were asked for hold `known` rules that needed nothing."""

    steps: list[Step] = []
    drafts: list[Draft] = []
    files: list[str] = []
    unread: list[Unread] = []
    known: int = 0


def follow(
    tx: Transaction,
    sources: Sources,
    asked: Collection[str] = (),
    batch: str | None = None,
    *,
    external: bool = False,
    provisional: bool = False,
) -> Followed:
    """`asked` are the files and folders that a person is importing now, and none of them may be broken."""
    found = sources.found(asked)
    # An override is one person's, until it is added to git or named by itself.
    personal = sources.untracked({file.name for file in found.files if file.name.endswith(_OVERRIDE)} - set(asked))
    files = [file.name for file in found.files if file.name not in personal]
    unread = [*found.unread, *(Unread(name, name, _UNTRACKED) for name in sorted(personal))]
    run = _Run(tx, sources, set(files), batch, provisional)
    rules = run.rules(asked, external)
    for name in (*files, *found.broken):
        if name in sources.broken:
            raise sources.broken[name]
    run.apply(rules)
    news = sum(step.file in files and step.what != "left" for step in run.steps)
    known = max(0, sum(rule.file in files for rule in rules) - news)
    return Followed(run.steps, run.drafts, files, unread, known)


class _Run:
    def __init__(
        self, tx: Transaction, sources: Sources, named: set[str], batch: str | None, provisional: bool
    ) -> None:
        self._tx, self._sources, self._named, self._batch = tx, sources, named, batch
        self._provisional = provisional
        self._ids = {_subject(record): record.id for record in tx.withdraw() if isinstance(record, Lesson)}
        self._lessons = sources.own(lineages(tx, named))
        self._forgotten = {rule for record in tx.every(Forgetting) for rule in record.rules or ()}
        self.steps: list[Step] = []
        self.drafts: list[Draft] = []

    def rules(self, asked: Collection[str], external: bool) -> list[Rule]:
        """Those of every file that was imported, unless that was undone."""
        lessons, sources = self._lessons, self._sources
        db = None if self._forgotten else self._tx.db  # A forgotten rule's words must not be kept in the cache.
        live = [lesson for lesson in lessons if lesson.account.status != "removed"]
        undone = [lesson for lesson in lessons if lesson.account.removed_by == "undo"]
        stopped = {lesson.mirror.via for lesson in undone} - {lesson.mirror.via for lesson in live}
        dropped = {lesson.file for lesson in undone} - {lesson.file for lesson in live} - self._named
        roots = {*asked, *({lesson.mirror.via for lesson in lessons} - stopped)}
        # A file that was renamed is known by its rules.
        missing = {name for name in {lesson.file for lesson in live} if not sources.has(name)}
        if homeless := {lesson.mirror.text for lesson in live if lesson.file in missing}:
            homeless -= {rule.mirror.text for rule in sources.rules(roots, db)}
            roots |= {
                rule.file for rule in sources.rules(["."] if homeless else [], db) if rule.mirror.text in homeless
            }
        outside = {lesson.file for lesson in lessons if lesson.base.origin == "external"}
        if external:
            outside |= self._named
        rules = [rule for rule in sources.rules(sorted(roots), db) if rule.file not in dropped]
        unshared = sources.untracked({rule.file for rule in rules} - {lesson.file for lesson in lessons} - self._named)
        rules = [rule for rule in rules if rule.file not in unshared]
        return [as_external(rule) if rule.file in outside else rule for rule in rules]

    def apply(self, rules: list[Rule]) -> None:
        tx = self._tx
        known = [lesson for lesson in self._lessons if not lesson.away or was_served(tx, lesson.head.id)]
        known = [lesson for lesson in known if lesson.file not in self._sources.broken]
        pairing = pair(known, [rule for rule in rules if rule.mirror.text not in self._forgotten])
        refused = {_place(lesson): lesson.head.id for lesson in known if lesson.refused}
        for lesson, rule in pairing.pairs:
            if lesson.refused or lesson.account.pinned or lesson.account.confirmed or _place(lesson) not in refused:
                self._update(lesson, rule)
            elif lesson.account.status in ("active", "held"):
                self._remove(lesson, f"it is a copy of {short(refused[_place(lesson)])}, which was removed.")
                self.steps.append(Step("left", lesson.head.id, lesson.file, lesson.head.text))
        for lesson in pairing.orphans:
            if lesson.account.status != "removed" and self._has_left(lesson):
                self._remove(lesson, f"it is no longer in {lesson.file}.")
                self.steps.append(Step("left", lesson.head.id, lesson.file, lesson.head.text))
        self._add(self._unforgotten(pairing.new))
        self._unmerge(lesson for lesson, _ in pairing.pairs)
        if self._provisional:
            self._join_copies()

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
            self._decide("restore", lesson, f"it is a rule of {rule.file}.")
            self.steps.append(Step("returned", lesson.head.id, rule.file, lesson.head.text))
        if lost_its_pin(tx, [version.id for version in lesson.versions]):
            self._decide("pin", lesson, f"it was pinned before it left {rule.file}.")
        changed = reworded or needs_joining(lesson)
        # A lesson from release 0.1.0 does not say which rule it is. Adding that can wait for the tick.
        if any(moves(lesson, rule)) or changed or not (lesson.base.rule or self._provisional):
            version = self._with_known_id(next_version(tx, lesson, rule))
            tx.append(version)
            if version.held:
                self._remove(lesson, f"it has changed in {rule.file}, and the new version is held.")
            what: Literal["held", "changed", "moved"] = "held" if version.held else "changed" if changed else "moved"
            self.steps.append(Step(what, version.id, rule.file, version.text, bool(version.check_waits)))

    def _has_left(self, lesson: Lineage) -> bool:
        """Notes may be deleted once they are imported, and a broken file may be what led to this one."""
        sources, name = self._sources, lesson.file
        if sources.has(name):
            return name in sources.read or not sources.broken
        if (words := sources.words_of(name)) is not None:
            # Git ignores the file, so it counts on this machine only.
            return self._provisional and not stands_in(lesson.as_written.text, words)
        return lesson.versions[-1].kind == "decision" and sources.is_deleted(name)

    def _unforgotten(self, new: Sequence[Rule]) -> Sequence[Rule]:
        """Without those in the words of a forgotten lesson, which only git still has."""
        for erased in erased_imports(self._sources.store, self._tx.forgotten(), self._sources.revision) if new else ():
            new = [rule for rule in new if not _has_words_of(rule, erased)]
        return new

    def _add(self, rules: Iterable[Rule], doubt: str | None = None) -> None:
        tx, new = self._tx, []
        mirrored = {version.id for lesson in self._lessons for version in lesson.versions}
        for rule in rules:
            twins = {twin.id for twin in tx.twins(rule.draft.text, rule.draft.paths)}
            existing, repeats = precedent(tx, rule.draft, revives=False) if twins - mirrored else (None, None)
            if existing is None:
                held = distrust(rule.draft) or doubt or repeats
                lesson = replace(new_lesson(tx, rule.draft, held=held, batch=self._batch), rule=rule.mirror)
                new.append(self._with_known_id(lesson))
                self.steps.append(Step("held" if held else "added", new[-1].id, rule.file, rule.draft.text))
                self.drafts.append(rule.draft)
        tx.append(*new)

    def _with_known_id(self, lesson: Lesson) -> Lesson:
        """It keeps the id under which it has been served so far."""
        return replace(lesson, id=self._ids.pop(_subject(lesson), lesson.id))

    def _unmerge(self, lessons: Iterable[Lineage]) -> None:
        """A rule that was merged into another must not share that one's fate."""
        state, changed = self._tx.state, {step.lesson for step in self.steps if step.what == "changed"}
        for lesson in lessons:
            keeper = state.follow(lesson.head.id) if state.accounts[lesson.head.id].status == "merged" else None
            if keeper and (keeper.is_away or keeper.id in changed):
                self._decide("restore", lesson, f"it is still in {lesson.file}, unlike the rule that it repeated.")
                self.steps.append(Step("returned", lesson.head.id, lesson.file, lesson.head.text))

    def _join_copies(self) -> None:
        """Of a rule that two branches imported, one lesson stands for both until a tick merges them."""
        tx = self._tx
        keepers: dict[object, Lesson] = {}
        active = [lesson for lesson in lineages(tx) if lesson.account.status == "active"]
        for lesson in sorted(active, key=lambda lesson: (not lesson.account.pinned, lesson.head == lesson.base)):
            head = lesson.head
            keeper = keepers.setdefault((lesson.file, head.text, head.when, head.paths), head)
            if keeper != head and has_cues(keeper, head):
                tx.append(Decision(**tx.stamp(), action="restore", lesson=keeper.id, absorbs=head.id, by="file"))

    def _remove(self, lesson: Lineage, note: str) -> None:
        if lesson.account.pinned:
            self._decide("unpin", lesson, note)
        self._decide("remove", lesson, note)

    def _decide(self, action: Action, lesson: Lineage, note: str) -> None:
        self._tx.append(Decision(**self._tx.stamp(), action=action, lesson=lesson.head.id, note=note, by="file"))


def _subject(lesson: Lesson) -> tuple[object, ...]:
    return lesson.source, lesson.text, lesson.when, lesson.paths, lesson.replaces


def _place(lesson: Lineage) -> tuple[str, ...]:
    """What the lessons that several branches made of one rule have in common."""
    return lesson.file, lesson.mirror.text, lesson.mirror.when, lesson.mirror.paths


def _has_words_of(rule: Rule, lesson: Lesson) -> bool:
    """Release 0.1.0 cut a rule from its file with less around it."""
    said = spelled(rule.draft.text)
    return said == spelled(lesson.text) if lesson.rule else stands_in(lesson.text, said)
