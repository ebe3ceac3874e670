"""The new version of a lesson whose rule has changed. What the file did not change stays as people left it."""

import re
from difflib import SequenceMatcher

from msgspec.structs import replace

from darwin_memo.ledger.records import CUES, Lesson, cues_of, has_check
from darwin_memo.lessons.add import new_lesson
from darwin_memo.lessons.compare.relation import Claim
from darwin_memo.lessons.holding import distrust, screen
from darwin_memo.lessons.importers.wording import key, words
from darwin_memo.lessons.lineage import Lineage
from darwin_memo.lessons.mirrors.sources import Rule
from darwin_memo.store.transaction import Transaction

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
