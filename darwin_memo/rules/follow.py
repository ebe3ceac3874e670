"""Brings the imported lessons in step with their rule files.

Each lesson is first paired with the rule that it has become. Then a rule that has changed gives its lesson a new
version, a lesson without a rule is removed, and a rule without a lesson is added.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.text import one_line
from darwin_memo.ledger.records import CUES, Action, Decision, Forgetting, Lesson, cues_of, has_check, has_cues, short
from darwin_memo.ledger.wording import duplicate_key, plain, same_capitals
from darwin_memo.lessons.add import find_precedent, new_lesson
from darwin_memo.lessons.draft import Draft, reason_to_hold, screen_lesson
from darwin_memo.lessons.lineage import (
    Lineage,
    appears_in,
    lineages,
    lost_its_pin,
    rule_hash,
    rule_words,
    spaced_words,
    was_served,
)
from darwin_memo.lessons.relation import Claim
from darwin_memo.rules.discovery import Unread
from darwin_memo.rules.sources import Rule, Sources
from darwin_memo.store.transaction import Transaction

# Two wordings are of one rule if they have this share of their words in common: under one heading, or anywhere.
_MIN_SHARE_IN_PLACE = 0.5
_MIN_SHARE_ANYWHERE = 0.6
# Or if one has this share of the other, in runs of words. A very short text counts as having `_MIN_WORDS`.
_MIN_SHARE_NESTED = 0.8
_MIN_WORDS = 4
# A lesson is compared with at least this many rules. A word that very many rules have does not help to choose them.
_MIN_CANDIDATES = 8
_MAX_RULES_WITH_WORD = 200

_EDITABLE_FIELDS = ("text", "when", "kind", "paths", *CUES)
_QUOTED_NAME = re.compile(r"`[^`\n]+`")
_UNTRACKED = "git does not track it, and lessons are committed. To share it all the same, import it by name"
_MAX_STEPS_LISTED = 20
# The most important first.
_STEP_SENTENCES = {
    "changed": "Reword {lesson}, as {file} has it now.",
    "left": "Remove {lesson}: it is no longer a rule of {file}.",
    "held": "Hold {lesson} from {file} for review.",
    "returned": "Restore {lesson}: it is a rule of {file}.",
    "added": "Add {lesson} from {file}.",
    "moved": "Update {lesson} to the heading, paths and place that it has in {file}.",
}

_StepKind = Literal["added", "held", "changed", "moved", "left", "returned"]
_Pair = tuple[Lineage, Rule]


class RuleStep(Struct, frozen=True):
    """What happened to one lesson. It has `changed` in its words, or `moved` in its heading, paths or file."""

    what: _StepKind
    lesson: str
    file: str
    text: str
    check_waits: bool = False


class Followed(Struct, frozen=True):
    """`drafts` are the new rules. The `files` that were asked for hold so many `unchanged` rules."""

    steps: list[RuleStep] = []
    drafts: list[Draft] = []
    files: list[str] = []
    unread: list[Unread] = []
    unchanged: int = 0


class SeenDrafts:
    """Tells a new draft from a repeat. One without a `when` repeats any that has its text and paths."""

    def __init__(self) -> None:
        self._drafts: dict[str, list[Draft]] = {}

    def has(self, draft: Draft) -> bool:
        twins = self._drafts.get(duplicate_key(draft.text, draft.paths), [])[-100:]
        seen_whens = {plain(twin.when) for twin in twins if same_capitals(twin.text, draft.text)}
        return plain(draft.when) in seen_whens or bool(seen_whens and not draft.when)

    def add(self, draft: Draft) -> bool:
        """Returns whether the draft is new."""
        if self.has(draft):
            return False
        self._drafts.setdefault(duplicate_key(draft.text, draft.paths), []).append(draft)
        return True


def follow(
    tx: Transaction,
    sources: Sources,
    roots: Collection[str] = (),
    batch: str | None = None,
    *,
    external: bool = False,
    provisional: bool = False,
) -> Followed:
    """Appends the records that bring the imported lessons in step with `sources`.

    `roots` are the files and folders that a person is importing now. It is an error if one of those files is broken.
    """
    discovered = sources.find_files(roots)
    # An override is one person's, until it is added to git or named by itself.
    overrides = {file.name for file in discovered.files if file.name.endswith("AGENTS.override.md")}
    personal = sources.untracked(overrides - set(roots))
    files = [file.name for file in discovered.files if file.name not in personal]
    left_out = [Unread(name, name, _UNTRACKED) for name in sorted(personal)]
    unread = discovered.unread + left_out

    follower = _Follower(tx, sources, set(files), batch, provisional)
    rules = follower.current_rules(roots, external)
    for name in (*files, *discovered.broken):
        if name in sources.broken:
            raise sources.broken[name]
    follower.apply(rules)

    total = sum(rule.file in files for rule in rules)
    changed = sum(step.file in files and step.what != "left" for step in follower.steps)
    return Followed(follower.steps, follower.drafts, files, unread, unchanged=max(0, total - changed))


def describe_steps(steps: Sequence[RuleStep]) -> Iterator[str]:
    """Describes the steps, the most important first. A lead-in that several lessons share is left out."""
    shared_lines = shared_lead_ins(step.text for step in steps)
    kinds = list(_STEP_SENTENCES)
    ranked = sorted(steps, key=lambda step: (not step.check_waits, kinds.index(step.what)))
    for step in ranked[:_MAX_STEPS_LISTED]:
        opening = one_line(without_lead_in(step.text, shared_lines), 50)
        sentence = _STEP_SENTENCES[step.what].format(lesson=f"{short(step.lesson)} ({opening})", file=step.file)
        if step.check_waits:
            sentence += " Its check only reminds until it is approved."
        yield sentence
    if len(steps) > _MAX_STEPS_LISTED:
        yield f"Follow {len(steps) - _MAX_STEPS_LISTED:,} more changes in the rule files."


def shared_lead_ins(texts: Iterable[str]) -> set[str]:
    """The lines that open several of the texts. They would make all the items of a list look alike."""
    openings = Counter[str]()
    for text in set(texts):
        openings.update(set(text.split("\n")[:-1]))
    return {line for line, times in openings.items() if times > 1}


def without_lead_in(text: str, shared_lines: set[str]) -> str:
    """The part that tells a rule from its neighbours, for a list that shows only how each begins."""
    lines = text.split("\n")
    while len(lines) > 1 and lines[0] in shared_lines and not lines[0].startswith(("```", "- ", "* ", "1. ")):
        del lines[0]
    return "\n".join(lines).removeprefix("- ")


class _Follower:
    """One pass over the imported lessons. `named` are the files that a person is importing now."""

    def __init__(
        self, tx: Transaction, sources: Sources, named: set[str], batch: str | None, provisional: bool
    ) -> None:
        self._tx = tx
        self._sources = sources
        self._named = named
        self._batch = batch
        self._provisional = provisional
        self._provisional_ids = {_content(record): record.id for record in tx.withdraw() if isinstance(record, Lesson)}
        self._lessons = sources.without_foreign(lineages(tx, named))
        self._forgotten_hashes: set[str] = set()
        for record in tx.every(Forgetting):
            self._forgotten_hashes.update(record.rules or ())
        # A forgotten rule's words must not be kept in the cache.
        self._cache = None if self._forgotten_hashes else tx.db
        self.steps: list[RuleStep] = []
        self.drafts: list[Draft] = []

    def current_rules(self, new_roots: Collection[str], external: bool) -> list[Rule]:
        """The rules of every file that is imported now or was before, unless that import was undone."""
        live = [lesson for lesson in self._lessons if lesson.account.status != "removed"]
        undone = [lesson for lesson in self._lessons if lesson.account.removed_by == "undo"]
        undone_roots = _roots_of(undone) - _roots_of(live)
        undone_files = _files_of(undone) - _files_of(live) - self._named
        roots = set(new_roots) | (_roots_of(self._lessons) - undone_roots)
        roots |= self._renamed_files(live, roots)

        rules = self._sources.rules(sorted(roots), self._cache)
        new_files = {rule.file for rule in rules} - _files_of(self._lessons) - self._named
        skipped_files = undone_files | self._sources.untracked(new_files)
        external_files = {lesson.file for lesson in self._lessons if lesson.base.origin == "external"}
        if external:
            external_files |= self._named
        current = []
        for rule in rules:
            if rule.file in external_files:
                rule = rule._replace(draft=replace(rule.draft, origin="external"))
            if rule.file not in skipped_files:
                current.append(rule)
        return current

    def _renamed_files(self, lessons: list[Lineage], roots: set[str]) -> set[str]:
        """The rule files, beyond those of `roots`, that now hold a rule of a file that is gone."""
        missing_files = {name for name in _files_of(lessons) if not self._sources.has(name)}
        lost_hashes = {lesson.mirror.text for lesson in lessons if lesson.file in missing_files}
        if lost_hashes:
            lost_hashes -= {rule.mirror.text for rule in self._sources.rules(roots, self._cache)}
        if not lost_hashes:
            return set()
        return {rule.file for rule in self._sources.rules(["."], self._cache) if rule.mirror.text in lost_hashes}

    def apply(self, rules: list[Rule]) -> None:
        lessons = []
        for lesson in self._lessons:
            may_be_active = not lesson.away or was_served(self._tx, lesson.head.id)
            if may_be_active and lesson.file not in self._sources.broken:
                lessons.append(lesson)
        rules = [rule for rule in rules if rule.mirror.text not in self._forgotten_hashes]
        pairs, new_rules = _pair(lessons, rules)

        refused_ids = {_rule_identity(lesson): lesson.head.id for lesson in lessons if lesson.refused}
        for lesson, rule in pairs.values():
            refused_copy = refused_ids.get(_rule_identity(lesson))
            if refused_copy is None or lesson.refused or lesson.account.pinned or lesson.account.confirmed:
                self._update(lesson, rule)
            elif lesson.account.status in ("active", "held"):
                self._decide("remove", lesson, f"it is a copy of {short(refused_copy)}, which was removed.")
                self._report("left", lesson.head, lesson.file)
        for lesson in lessons:
            if lesson.head.id not in pairs and lesson.account.status != "removed" and self._has_left(lesson):
                self._decide("remove", lesson, f"it is no longer in {lesson.file}.")
                self._report("left", lesson.head, lesson.file)
        if new_rules:
            self._add(self._without_forgotten(new_rules))
        self._unmerge(pairs.values())
        if self._provisional:
            self._merge_copies()

    def _update(self, lesson: Lineage, rule: Rule) -> None:
        """Restores the lesson if its rule is back, and gives it a new version if its rule has changed."""
        is_reworded = lesson.mirror.text != rule.mirror.text
        if lesson.refused:
            if is_reworded:  # The file may have been put right since, which is for a person to say.
                self._add([rule], f"it rewords {short(lesson.head.id)}, which was removed")
            return
        if lesson.away:
            if lesson.account.removed_by == "undo" and rule.file not in self._named:
                return
            self._decide("restore", lesson, f"it is a rule of {rule.file}.")
            self._report("returned", lesson.head, rule.file)
        if lost_its_pin(self._tx, [version.id for version in lesson.versions]):
            self._decide("pin", lesson, f"it was pinned before it left {rule.file}.")

        has_changed = is_reworded or _has_parallel_edits(lesson)
        # A lesson from release 0.1.0 does not say which rule it is. Adding that can wait for the tick.
        needs_rule_field = not lesson.base.rule and not self._provisional
        if not (has_changed or needs_rule_field or any(_moves(lesson, rule))):
            return
        version = self._with_provisional_id(_next_version(self._tx, lesson, rule))
        self._tx.append(version)
        kind: _StepKind = "changed" if has_changed else "moved"
        if version.held:
            kind = "held"
            self._decide("remove", lesson, f"it has changed in {rule.file}, and the new version is held.")
        self.steps.append(RuleStep(kind, version.id, rule.file, version.text, bool(version.check_waits)))

    def _has_left(self, lesson: Lineage) -> bool:
        """Whether a lesson that was paired with no rule has really left its file."""
        if self._sources.has(lesson.file):
            # If its file was not read, a broken file may be the one that leads to it.
            return lesson.file in self._sources.read or not self._sources.broken
        file_words = self._sources.words_of(lesson.file)
        if file_words is not None:
            # Git ignores the file, so it counts on this machine only.
            return self._provisional and not appears_in(lesson.as_written.text, file_words)
        # Notes, unlike rule files, may be deleted once they are imported.
        return lesson.versions[-1].kind == "decision" and self._sources.was_deleted(lesson.file)

    def _without_forgotten(self, rules: list[Rule]) -> list[Rule]:
        """Leaves out the rules that have the words of a forgotten lesson, which only git still has."""
        for erased in self._sources.erased_imports(self._tx.forgotten()):
            rules = [rule for rule in rules if not _has_words_of(rule, erased)]
        return rules

    def _add(self, rules: Iterable[Rule], hold_because: str | None = None) -> None:
        imported_ids: set[str] = set()
        for lineage in self._lessons:
            imported_ids.update(version.id for version in lineage.versions)
        new_lessons = []
        for rule in rules:
            draft = rule.draft
            repeats_removed = None
            if any(twin.id not in imported_ids for twin in self._tx.twins(draft.text, draft.paths)):
                existing, repeats_removed = find_precedent(self._tx, draft, revives=False)
                if existing is not None:
                    continue
            held = reason_to_hold(draft) or hold_because or repeats_removed
            lesson = new_lesson(self._tx, draft, held=held, batch=self._batch)
            lesson = self._with_provisional_id(replace(lesson, rule=rule.mirror))
            new_lessons.append(lesson)
            self.steps.append(RuleStep("held" if held else "added", lesson.id, rule.file, draft.text))
            self.drafts.append(draft)
        self._tx.append(*new_lessons)

    def _with_provisional_id(self, lesson: Lesson) -> Lesson:
        """Gives a lesson the id under which it has been served so far, if it has."""
        return replace(lesson, id=self._provisional_ids.pop(_content(lesson), lesson.id))

    def _unmerge(self, pairs: Iterable[_Pair]) -> None:
        """Restores each rule that was merged into another, if that other has left its file or has changed."""
        state = self._tx.state
        changed_ids = {step.lesson for step in self.steps if step.what == "changed"}
        for lesson, _ in pairs:
            if state.accounts[lesson.head.id].status != "merged":
                continue
            keeper = state.follow(lesson.head.id)
            if keeper and (keeper.can_return_with_rule or keeper.id in changed_ids):
                self._decide("restore", lesson, f"it is still in {lesson.file}, unlike the rule that it repeated.")
                self._report("returned", lesson.head, lesson.file)

    def _merge_copies(self) -> None:
        """Where two branches imported the same rule, lets one lesson stand for both until a tick merges them."""
        tx = self._tx
        active = [lesson for lesson in lineages(tx) if lesson.account.status == "active"]
        active.sort(key=lambda lesson: (not lesson.account.pinned, lesson.head == lesson.base))  # Pinned, then edited.
        keepers: dict[object, Lesson] = {}
        for lesson in active:
            head = lesson.head
            keeper = keepers.setdefault((lesson.file, head.text, head.when, head.paths), head)
            if keeper != head and has_cues(keeper, head):
                tx.append(Decision(**tx.stamp(), action="restore", lesson=keeper.id, absorbs=head.id, by="file"))

    def _decide(self, action: Action, lesson: Lineage, note: str) -> None:
        if action == "remove" and lesson.account.pinned:
            self._decide("unpin", lesson, note)
        self._tx.append(Decision(**self._tx.stamp(), action=action, lesson=lesson.head.id, note=note, by="file"))

    def _report(self, kind: _StepKind, lesson: Lesson, file: str) -> None:
        self.steps.append(RuleStep(kind, lesson.id, file, lesson.text))


def _roots_of(lessons: list[Lineage]) -> set[str]:
    return {lesson.mirror.via for lesson in lessons}


def _files_of(lessons: list[Lineage]) -> set[str]:
    return {lesson.file for lesson in lessons}


def _content(lesson: Lesson) -> tuple[object, ...]:
    return lesson.source, lesson.text, lesson.when, lesson.paths, lesson.replaces


def _rule_identity(lesson: Lineage) -> tuple[str, ...]:
    """What the lessons that several branches made of one rule have in common."""
    mirror = lesson.mirror
    return lesson.file, mirror.text, mirror.when, mirror.paths


def _has_words_of(rule: Rule, lesson: Lesson) -> bool:
    rule_text = spaced_words(rule.draft.text)
    if lesson.rule:
        return rule_text == spaced_words(lesson.text)
    return appears_in(lesson.text, rule_text)  # Release 0.1.0 cut a rule from its file with less around it.


def _pair(lessons: Sequence[Lineage], rules: Sequence[Rule]) -> tuple[dict[str, _Pair], list[Rule]]:
    """Finds the rule that each lesson has become. Returns the pairs by the lesson's id, and the rules that are new.

    It pairs first what is as it was, then the same words in another place, then what was reworded.
    """
    pairs: dict[str, _Pair] = {}
    taken = SeenDrafts()

    def take(candidates: Iterable[_Pair]) -> None:
        for lesson, rule in candidates:
            if lesson.head.id not in pairs and taken.add(rule.draft):
                pairs[lesson.head.id] = lesson, rule

    rules_by_hash = defaultdict(list)
    for rule in rules:
        rules_by_hash[rule.mirror.text].append(rule)
    same_words = []
    for lesson in lessons:
        for rule in rules_by_hash[lesson.mirror.text]:
            same_words.append((lesson, rule))
            if lesson.head.id not in pairs and not lesson.away and not any(_moves(lesson, rule)):
                taken.add(rule.draft)  # Even if it was taken: several lessons may share a rule that has not changed.
                pairs[lesson.head.id] = lesson, rule
    take(sorted(same_words, key=lambda pair: (pair[0].away, _moves(*pair))))

    unpaired = [lesson for lesson in lessons if lesson.head.id not in pairs and not lesson.away]
    free_rules = [rule for rule in rules if not taken.has(rule.draft)]
    if unpaired and free_rules:
        shared_lines = shared_lead_ins(lesson.as_written.text for lesson in lessons)
        shared_lines |= shared_lead_ins(rule.draft.text for rule in rules)
        take(_rewordings(unpaired, free_rules, shared_lines))
    new_rules = [rule for rule in free_rules if taken.add(rule.draft)]
    return pairs, new_rules


def _moves(lesson: Lineage, rule: Rule) -> tuple[bool, bool, bool]:
    """Whether the rule has another file, other paths, and another heading than the lesson."""
    before = lesson.mirror
    return lesson.file != rule.file, before.paths != rule.mirror.paths, before.when != rule.mirror.when


def _rewordings(lessons: list[Lineage], rules: list[Rule], shared_lines: set[str]) -> list[_Pair]:
    """The pairs in which the rule may be a rewording of the lesson, the likeliest first."""
    words_by_rule = [_own_words(rule.draft.text, shared_lines) for rule in rules]
    rules_by_word = defaultdict(list)
    for rule_index, new_words in enumerate(words_by_rule):
        for word in set(new_words):
            rules_by_word[word].append(rule_index)
    ranked = []
    for lesson_index, lesson in enumerate(lessons):
        old_words = _own_words(lesson.as_written.text, shared_lines)
        for rule_index in _closest_rules(old_words, rules_by_word):
            share, is_nested = _overlap(old_words, words_by_rule[rule_index])
            moves = _moves(lesson, rules[rule_index])
            min_share = _MIN_SHARE_ANYWHERE if any(moves) else _MIN_SHARE_IN_PLACE
            if is_nested or share >= min_share:
                # Of several rules that were joined into one, the one that a person has worked on lives on.
                is_preferred = is_nested and (lesson.account.pinned or lesson.head != lesson.base)
                ranked.append((not is_preferred, -round(share, 2), moves, lesson_index, rule_index))
    return [(lessons[lesson_index], rules[rule_index]) for *_, lesson_index, rule_index in sorted(ranked)]


def _own_words(text: str, shared_lines: set[str]) -> list[str]:
    *above, last = text.split("\n")
    own_lines = [line for line in above if line not in shared_lines]
    return rule_words("\n".join([*own_lines, last]))


def _closest_rules(lesson_words: list[str], rules_by_word: dict[str, list[int]]) -> list[int]:
    """The indexes of the few rules that share most words with a lesson. A rare word counts for more."""
    scores: dict[int, float] = defaultdict(float)
    for word in sorted(set(lesson_words)):
        indexes = rules_by_word.get(word, [])
        if len(indexes) <= _MAX_RULES_WITH_WORD:
            for index in indexes:
                scores[index] += 1 / len(indexes)
    closest = sorted(scores, key=lambda index: -scores[index])
    return closest[: max(_MIN_CANDIDATES, len(lesson_words) // 4)]


def _overlap(old: list[str], new: list[str]) -> tuple[float, bool]:
    """The share of their words that two texts have in common, and whether one holds nearly all of the other."""
    runs = [block.size for block in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()]
    share = 2 * sum(runs) / (len(old) + len(new))
    words_in_runs = sum(runs) - runs.count(1)
    shorter = min(len(old), len(new))
    return share, words_in_runs / max(shorter, _MIN_WORDS) >= _MIN_SHARE_NESTED


def _has_parallel_edits(lesson: Lineage) -> bool:
    """Whether a merge of branches left it without one side's edit, or flagged for a choice that the file has made."""
    if lesson.account.status != "active":
        return False
    file_wordings = {version.rule.text for version in lesson.versions if version.rule}
    rivals = [version for version in lesson.versions if version.id in (lesson.account.overwrote, lesson.head.id)]
    file_has_chosen = len(rivals) > 1 and all(rule_hash(version.text) in file_wordings for version in rivals)
    return file_has_chosen or _with_all_edits(lesson) != lesson.head


def _with_all_edits(lesson: Lineage) -> Lesson:
    """The newest version, with what each earlier one changed in the version that its writer saw."""
    by_id = {version.id: version for version in lesson.versions}
    edits = {}
    for version in reversed(lesson.versions):
        before = by_id.get(version.replaces or "")
        for field in _EDITABLE_FIELDS:
            if before is None or getattr(version, field) != getattr(before, field):
                edits[field] = getattr(version, field)
    return replace(lesson.head, **edits)


def _next_version(tx: Transaction, lesson: Lineage, rule: Rule) -> Lesson:
    """The new version of a lesson whose rule has changed. What the file did not change stays as people left it."""
    head = _with_all_edits(lesson)
    retained = {cue: getattr(head, cue) or () for cue in CUES}
    for field in ("text", "when", "paths"):
        if getattr(lesson.mirror, field) == getattr(rule.mirror, field):
            retained[field] = getattr(head, field)
    draft = replace(rule.draft, kind=head.kind, unknown=head.unknown, **retained)

    is_reworded = lesson.mirror.text != rule.mirror.text
    held = None
    # The version of a held lesson inherits its hold, and needs none of its own.
    if lesson.account.status != "held" and (is_reworded or screen_lesson(draft) != screen_lesson(lesson.head)):
        held = reason_to_hold(draft)
    replaced = head
    if is_reworded and lesson.as_written.text != head.text:
        # To the fold, a person's rewording is then an edit made in parallel, which it flags for review.
        replaced = lesson.as_written
    start = min(tx.account(head.id).energy, tx.config.economy.cap)
    version = new_lesson(tx, draft, held=held, replaces=replaced.id, start=start)
    check_waits = has_check(head) and not _is_check_approved(tx, lesson, head, draft.text)
    return replace(version, rule=rule.mirror, check_waits=check_waits or None)


def _is_check_approved(tx: Transaction, lesson: Lineage, head: Lesson, text: str) -> bool:
    """Whether a person approved the check that `head` has, for much the same words as `text`."""
    for version in lesson.versions:
        has_same_check = cues_of(version) == cues_of(head) and version.paths == head.paths
        if has_same_check and tx.state.accounts[version.id].vouched and _is_minor_rewording(version.text, text):
            return True
    return False


def _is_minor_rewording(old: str, new: str) -> bool:
    """Whether a rewording denies the same things, and keeps the quoted names and most of the words."""
    keeps_names = set(_QUOTED_NAME.findall(old)) <= set(_QUOTED_NAME.findall(new))
    share = SequenceMatcher(None, rule_words(old), rule_words(new), autojunk=False).ratio()
    return old == new or (_denied_words(old) == _denied_words(new) and keeps_names and share > 0.5)


def _denied_words(text: str) -> list[tuple[str, ...]]:
    """The two words after each negation."""
    claim = Claim(text)
    return [claim.topic[place : place + 2] for place in claim.denials]
