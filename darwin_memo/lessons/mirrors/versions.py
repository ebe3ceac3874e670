"""The new version of a lesson whose rule has changed. What the file did not change stays as people left it."""

from msgspec.structs import replace

from darwin_memo.base.patterns import matching_lines
from darwin_memo.ledger.records import CUES, Lesson
from darwin_memo.lessons.add import new_lesson
from darwin_memo.lessons.compare.relation import Claim
from darwin_memo.lessons.holding import distrust, screen
from darwin_memo.lessons.lineage import Lineage
from darwin_memo.lessons.mirrors.sources import Rule
from darwin_memo.store.transaction import Transaction


def next_version(tx: Transaction, lesson: Lineage, rule: Rule) -> Lesson:
    head, old, new = lesson.head, lesson.mirror, rule.mirror
    reworded = old.text != new.text
    cues = {cue: getattr(head, cue) or () for cue in CUES}
    if reworded:
        cues["forbid"] = _still_forbidden(cues["forbid"], lesson.as_written.text, rule.draft.text)
        if len(Claim(rule.draft.text).denials) > len(Claim(lesson.as_written.text).denials):
            cues["needs"] = cues["needs_run"] = ()  # The rule may now say not to do what they ask for.
    draft = replace(
        rule.draft,
        text=rule.draft.text if reworded else head.text,
        when=rule.draft.when if old.when != new.when else head.when,
        paths=rule.draft.paths if old.paths != new.paths else head.paths,
        kind=head.kind,
        unknown=head.unknown,
        **cues,
    )
    held = distrust(draft) if reworded or screen(draft) != screen(head) else None
    if lesson.account.status == "held":  # The version inherits that.
        held = None
    # To the fold, a person's rewording is then an edit made in parallel, which it flags for review.
    replaced = lesson.as_written if reworded and lesson.as_written.text != head.text else head
    start = min(tx.account(head.id).energy, tx.config.economy.cap)
    return replace(new_lesson(tx, draft, held=held, replaces=replaced.id, start=start), rule=new)


def _still_forbidden(patterns: tuple[str, ...], old: str, new: str) -> tuple[str, ...]:
    """A person approved them for the old wording. None outlasts a lost "not", or the example that it matched."""
    if len(Claim(new).denials) < len(Claim(old).denials):
        return ()
    return tuple(each for each in patterns if _quotes(new, each) or not _quotes(old, each))


def _quotes(text: str, pattern: str) -> bool:
    return next(matching_lines(pattern, text.replace("`", "\n").encode()), None) is not None
