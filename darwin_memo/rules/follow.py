"""Brings the imported rules in step with their files."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import dropwhile
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.text import one_line
from darwin_memo.ledger.records import CUES, Action, Decision, Forgetting, Lesson, cues_of, has_check, has_cues, short
from darwin_memo.ledger.wording import plain, same_capitals, twin_key
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import Draft, distrust, screen
from darwin_memo.lessons.lineage import Lineage, key, lineages, lost_its_pin, spelled, stands_in, was_served, words
from darwin_memo.lessons.relation import Claim
from darwin_memo.rules.discovery import Unread
from darwin_memo.rules.sources import Rule, Sources, as_external, erased_imports
from darwin_memo.store.transaction import Transaction

# JOINED pairing:
# Tells which rule of today's files each imported lesson has become.

# The share of their words that two wordings of one rule have in common: under one heading, and anywhere.
_NEARBY, _ANYWHERE = 0.5, 0.6
# Or one has nearly all of the other, in runs of words.
_WITHIN, _FEW_WORDS = 0.8, 4
_CANDIDATES, _COMMON = 8, 200


class Pairing(NamedTuple):
    pairs: list[tuple[Lineage, Rule]]
    orphans: list[Lineage]
    new: list[Rule]


class Likeness(NamedTuple):
    """`share` is of both texts' words. The others are the parts of each that the other has."""

    share: float
    of_old: float
    of_new: float

    @property
    def nested(self) -> bool:
        return max(self.of_old, self.of_new) >= _WITHIN

    @property
    def same_rule(self) -> bool:
        return self.nested or self.share >= _ANYWHERE


class Twins:
    """The drafts seen so far. One without a `when` repeats any with its text and paths."""

    def __init__(self) -> None:
        self._seen: dict[str, list[Draft]] = {}

    def has(self, draft: Draft) -> bool:
        twins = self._seen.get(twin_key(draft.text, draft.paths), [])[-100:]
        taken = {plain(twin.when) for twin in twins if same_capitals(twin.text, draft.text)}
        return plain(draft.when) in taken or bool(taken and not draft.when)

    def admit(self, draft: Draft) -> bool:
        """Whether it is news."""
        if is_new := not self.has(draft):
            self._seen.setdefault(twin_key(draft.text, draft.paths), []).append(draft)
        return is_new


def pair(lessons: Sequence[Lineage], rules: Sequence[Rule]) -> Pairing:
    """First what is as it was, then the same words in another place, then what was reworded."""
    pairs: dict[str, tuple[Lineage, Rule]] = {}
    taken = Twins()

    def take(candidates: Iterable[tuple[Lineage, Rule]], shared: bool = False) -> None:
        for lesson, rule in candidates:
            if lesson.head.id not in pairs and (taken.admit(rule.draft) or shared):
                pairs[lesson.head.id] = lesson, rule

    alike: defaultdict[str, list[Rule]] = defaultdict(list)
    for rule in rules:
        alike[rule.mirror.text].append(rule)
    same = [(lesson, rule) for lesson in lessons for rule in alike[lesson.mirror.text]]
    take(((lesson, rule) for lesson, rule in same if not lesson.away and not any(moves(lesson, rule))), shared=True)
    take(sorted(same, key=lambda each: (each[0].away, moves(*each))))
    left = [each for each in lessons if each.head.id not in pairs and not each.away]
    free = [rule for rule in rules if not taken.has(rule.draft)]
    take(_reworded(left, free, lead_ins([each.as_written.text for each in lessons], rules) if left and free else set()))
    orphans = [each for each in lessons if each.head.id not in pairs]
    return Pairing(list(pairs.values()), orphans, [rule for rule in free if taken.admit(rule.draft)])


def moves(lesson: Lineage, rule: Rule) -> tuple[bool, bool, bool]:
    old, new = lesson.mirror, rule.mirror
    return lesson.file != rule.file, old.paths != new.paths, old.when != new.when


def _reworded(lessons: Sequence[Lineage], rules: Sequence[Rule], ignored: set[str]) -> list[tuple[Lineage, Rule]]:
    """Likeliest first. Of several rules that were joined into one, the one that a person has worked on lives on."""
    ranked = []
    for old, new, like in close([each.as_written.text for each in lessons], rules, ignored):
        lesson, rule = lessons[old], rules[new]
        moved = moves(lesson, rule)
        if like.same_rule or (like.share >= _NEARBY and not any(moved)):
            cared_for = like.nested and (lesson.account.pinned or lesson.head != lesson.base)
            ranked.append((not cared_for, -round(like.share, 2), moved, old, new))
    return [(lessons[old], rules[new]) for *_, old, new in sorted(ranked)]


def lead_ins(texts: Sequence[str], rules: Sequence[Rule]) -> set[str]:
    """The lines that open several rules, and would make all the items of a list look alike."""
    found: set[str] = set()
    for side in (texts, [rule.draft.text for rule in rules]):
        openings = Counter(line for text in set(side) for line in set(text.split("\n")[:-1]))
        found |= {line for line, times in openings.items() if times > 1}
    return found


def close(texts: Sequence[str], rules: Sequence[Rule], ignored: set[str]) -> Iterator[tuple[int, int, Likeness]]:
    """Each text, by its number, with the few rules that share most words with it."""
    own = [_own_words(rule.draft.text, ignored) for rule in rules]
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for number, each in enumerate(own):
        for word in set(each):
            holders[word].append(number)
    for old, before in enumerate(_own_words(text, ignored) for text in texts):
        shared: defaultdict[int, float] = defaultdict(float)
        for held in (holders[word] for word in sorted(set(before)) if len(holders[word]) <= _COMMON):
            for number in held:
                shared[number] += 1 / len(held)
        for new in sorted(shared, key=lambda number: -shared[number])[: max(_CANDIDATES, len(before) // 4)]:
            yield old, new, _likeness(before, own[new])


def _own_words(text: str, ignored: set[str]) -> list[str]:
    *above, last = text.split("\n")
    return words("\n".join([*(line for line in above if line not in ignored), last]))


def without_lead_in(text: str, shared: set[str]) -> str:
    """What tells a rule from its neighbours, for a list that shows only how each begins."""
    *above, last = text.split("\n")
    own = dropwhile(lambda line: line in shared and not line.startswith(("```", "- ", "* ", "1. ")), above)
    return "\n".join([*own, last]).removeprefix("- ")


def _likeness(old: list[str], new: list[str]) -> Likeness:
    runs = [block.size for block in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()]
    in_runs = sum(size for size in runs if size > 1)
    parts = (in_runs / max(len(each), _FEW_WORDS) for each in (old, new))
    return Likeness(2 * sum(runs) / (len(old) + len(new)), *parts)


# JOINED versions:
# The new version of a lesson whose rule has changed. What the file did not change stays as people left it.

_EDITABLE = ("text", "when", "kind", "paths", *CUES)
_QUOTED = re.compile(r"`[^`\n]+`")


def next_version(tx: Transaction, lesson: Lineage, rule: Rule) -> Lesson:
    head, old, new = _with_all_edits(lesson), lesson.mirror, rule.mirror
    reworded = old.text != new.text
    draft = replace(
        rule.draft,
        text=rule.draft.text if reworded else head.text,
        when=rule.draft.when if old.when != new.when else head.when,
        paths=rule.draft.paths if old.paths != new.paths else head.paths,
        kind=head.kind,
        unknown=head.unknown,
        **{cue: getattr(head, cue) or () for cue in CUES},
    )
    held = distrust(draft) if reworded or screen(draft) != screen(lesson.head) else None
    if lesson.account.status == "held":  # The version inherits that.
        held = None
    # To the fold, a person's rewording is then an edit made in parallel, which it flags for review.
    replaced = lesson.as_written if reworded and lesson.as_written.text != head.text else head
    start = min(tx.account(head.id).energy, tx.config.economy.cap)
    version = new_lesson(tx, draft, held=held, replaces=replaced.id, start=start)
    waits = has_check(head) and not _is_approved_for(tx, lesson, head, draft.text)
    return replace(version, rule=new, check_waits=waits or None)


def needs_joining(lesson: Lineage) -> bool:
    """Whether a merge of branches left it without one side's edit, or flagged for a choice that the file has made."""
    if lesson.account.status != "active":
        return False
    given = {version.rule.text for version in lesson.versions if version.rule}
    rivals = [version for version in lesson.versions if version.id in (lesson.account.overwrote, lesson.head.id)]
    is_decided = len(rivals) > 1 and all(key(version.text) in given for version in rivals)
    return is_decided or _with_all_edits(lesson) != lesson.head


def _with_all_edits(lesson: Lineage) -> Lesson:
    """The newest version, with what each earlier one changed in the version that its writer saw."""
    by_id = {version.id: version for version in lesson.versions}
    edits = {}
    for version in reversed(lesson.versions):
        seen = by_id.get(version.replaces or "")
        for field in _EDITABLE:
            if seen is None or getattr(version, field) != getattr(seen, field):
                edits[field] = getattr(version, field)
    return replace(lesson.head, **edits)


def _is_approved_for(tx: Transaction, lesson: Lineage, head: Lesson, text: str) -> bool:
    """Whether a person approved this check for much the same words."""
    alike = (version for version in lesson.versions if (cues_of(version), version.paths) == (cues_of(head), head.paths))
    return any(tx.state.accounts[version.id].vouched and _is_trifling(version.text, text) for version in alike)


def _is_trifling(old: str, new: str) -> bool:
    """Whether a rewording denies the same things, and keeps the quoted names and most of the words."""
    keeps_names = set(_QUOTED.findall(old)) <= set(_QUOTED.findall(new))
    share = SequenceMatcher(None, words(old), words(new), autojunk=False).ratio()
    return old == new or (_denied(old) == _denied(new) and keeps_names and share > 0.5)


def _denied(text: str) -> list[tuple[str, ...]]:
    """The two words after each negation."""
    claim = Claim(text)
    return [claim.topic[place : place + 2] for place in claim.denials]


# JOINED follow:
# Brings the imported rules in step with their files.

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


# JOINED sentences:
# What following the rule files did, in sentences.

_LISTED = 20
_SAID = {
    "changed": "Reword {lesson}, as {file} has it now.",
    "left": "Remove {lesson}: it is no longer a rule of {file}.",
    "held": "Hold {lesson} from {file} for review.",
    "returned": "Restore {lesson}: it is a rule of {file}.",
    "added": "Add {lesson} from {file}.",
    "moved": "Update {lesson} to the heading, paths and place that it has in {file}.",
}


def sentences(steps: Sequence[Step]) -> Iterator[str]:
    """The weightiest first, each without a lead-in that it shares with others."""
    shared = lead_ins([step.text for step in steps], [])
    for step in sorted(steps, key=lambda step: (not step.check_waits, list(_SAID).index(step.what)))[:_LISTED]:
        own = without_lead_in(step.text, shared)
        said = _SAID[step.what].format(lesson=f"{short(step.lesson)} ({one_line(own, 50)})", file=step.file)
        yield f"{said} Its check only reminds until it is approved." if step.check_waits else said
    if unlisted := len(steps[_LISTED:]):
        yield f"Follow {unlisted:,} more changes in the rule files."
