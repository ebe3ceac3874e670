"""Add a lesson."""

import os
from collections.abc import Sequence
from itertools import islice
from typing import Any, Literal

from msgspec.structs import asdict, replace

from darwin_memo import __version__
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import CHECKS, CUES, Decision, Lesson, Replacement, cues_of, has_check, has_cues, short
from darwin_memo.ledger.wording import plain, twin_key
from darwin_memo.lessons.draft import EVIDENCE_LIMIT, Draft, distrust, overreach
from darwin_memo.lessons.lookalikes import just_added, take_back
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# JOINED inherited:
# The flags that an edit does not answer, and that the new version therefore keeps.


def still_flagged(tx: Transaction, version: Lesson) -> tuple[str, ...] | None:
    """The lessons that a version contradicts as the old one did, and the missing files that it still cites."""
    old, citation = tx.state.accounts.get(version.replaces or ""), tx.state.cited.get(version.replaces or "")
    cited = "\n".join((version.text, version.when or "", *version.paths))
    gone = [path for path in (citation.gone if citation else ()) if path in cited]
    others = [each for each in (old.conflicts if old else ()) if _contradicts(tx, version, each)]
    return (*others, *gone) or None


def with_carried_check(tx: Transaction, version: Lesson, old: Lesson) -> Lesson:
    """Notes on a version what it keeps of the old check. Whoever rewords a lesson has not judged that."""
    if not has_check(old):
        return version
    carries = any(set(getattr(version, check) or ()).intersection(getattr(old, check) or ()) for check in CHECKS)
    if carries and not tx.account(old.id).vouched:
        version = replace(version, check_waits=True)
    if _reach(tx, version) == _reach(tx, old):
        version = replace(version, same_check=True)
    return version


def _reach(tx: Transaction, lesson: Lesson) -> list[set[str]]:
    """All that decides where its check has a finding."""
    patterns = [getattr(lesson, check) for check in CHECKS]
    if lesson.needs or lesson.needs_run:
        patterns.append(lesson.on_code)
    return [set(items or ()) for items in (tx.state.paths(lesson.id, lesson.paths), *patterns)]


def _contradicts(tx: Transaction, version: Lesson, other: str) -> bool:
    from darwin_memo.lessons.duplicates import contradicts

    if other not in tx.state.accounts or tx.state.accounts[other].status == "superseded":
        return False
    return contradicts(tx.get(Lesson, other), version, tx.state.cited)


# JOINED vouching:
# Whether a person stands behind a lesson. If one does, no agent can replace it.


def persons_word(tx: Transaction, lesson: str) -> str | None:
    """In words that follow `which`."""
    if tx.state.accounts[lesson].pinned:
        return "is pinned"
    if tx.get(Lesson, lesson).origin == "user":
        return "a person wrote"
    steps = tx.steps(lesson)
    decided = tx.state.accounts[lesson].vouched or any(s.cause in ("approve", "confirm", "restore") for s in steps)
    return "a person vouched for" if decided or tx.state.accounts[lesson].held else None


# JOINED add:
# Add a lesson.

_NEIGHBOURS = 20


class Added(LessonView, frozen=True, kw_only=True):
    """`duplicate`: the store had this lesson already, and nothing was written.

    `not_applied` are the fields in which the stored lesson stays as it was, unlike the draft. `reason` names them too.
    """

    duplicate: bool
    not_applied: list[str]


def add(store: Store, draft: Draft, replaces: str | None = None) -> Added:
    """A lesson that `replaces` another takes its balance and clocks: at once or, if it is held, on approval.

    A duplicate that brings new cues becomes a new version of the lesson that it repeats.
    """
    given = draft
    with store.transaction() as tx:
        old = _replaceable(tx, replaces) if replaces else None
        existing, repeats = precedent(tx, draft, outdated=False)
        # Shown a look-alike, the agent repeats its call to say that its new lesson replaces that one.
        first = just_added(store, tx, draft) if old and draft.origin == "agent" else None
        if first and first.id != old and existing in (None, first.id):
            take_back(tx, first, instead=old)
            existing, repeats = None, repeats or first.held
            draft = replace(draft, paths=draft.paths or first.paths, **({} if cues_of(draft) else cues_of(first)))
        if existing and old in (None, existing) and not has_cues(twin := tx.get(Lesson, existing), draft):
            draft = replace(draft, when=draft.when or twin.when, kind=twin.kind, source=draft.source or twin.source)
            draft = draft if old else replace(draft, evidence=_evidence_of([twin, draft]), **_joined([twin, draft]))
            old = _replaceable(tx, existing)
            existing = None
        copy = existing if old and existing and existing != old and _may_absorb(tx, draft, existing) else None
        if copy:
            draft, existing = replace(draft, **({} if cues_of(draft) else cues_of(tx.get(Lesson, copy)))), None
        if old and not draft.paths and ((former := tx.get(Lesson, old)).on_code or has_check(former)):
            draft = replace(draft, paths=tx.state.paths(old, former.paths))  # Its patterns come along, and no further.
        if existing is None:
            held = distrust(draft) or repeats or overreach(draft, tx.config.strict) or _overrules(tx, draft, old)
            lesson = append_lesson(tx, draft, held=held, replaces=old)
            if copy and not held:
                by: Literal["agent"] | None = "agent" if draft.origin == "agent" else None
                tx.append(Decision(**tx.stamp(), action="restore", lesson=lesson.id, absorbs=copy, by=by))
        elif old and old != existing:
            raise MemoError(f"Lesson {short(existing)} says that already, so {short(old)} was not replaced.")
        stored = Viewer(tx).lesson(existing or lesson.id)
    fields = _not_applied(given, stored)
    if fields:
        stored = replace(stored, reason=f"{stored.reason} {not_applied_notice(stored, fields)}".lstrip())
    return Added(**asdict(stored), duplicate=existing is not None, not_applied=fields)


def _may_absorb(tx: Transaction, draft: Draft, twin: str) -> bool:
    """Whether a lesson that was added by itself may be added again as a replacement, and be merged into that."""
    account = tx.state.accounts[twin]
    if account.status != "active" or account.pinned or account.kept_apart or account.rule:
        return False
    return draft.origin == "user" or not persons_word(tx, twin)


def _not_applied(given: Draft, stored: LessonView) -> list[str]:
    differing = {
        "kind": given.kind != stored.kind,
        "when": given.when and plain(given.when) != plain(stored.when),
        "paths": not set(given.paths) <= set(stored.paths),
        "source": given.source and given.source != stored.source,
        "origin": given.origin != stored.origin,
        "evidence": not set(given.evidence or ()) <= set(stored.evidence),
    }
    return [field for field, differs in differing.items() if differs]


def not_applied_notice(stored: LessonView, fields: Sequence[str]) -> str:
    """Says which fields stay as they were. It quotes no free text, since the lesson may be held."""
    values = {"kind": f" ({stored.kind})", "origin": f" ({stored.origin})"}
    return (
        f"Not changed, since the text was stored before: {', '.join(name + values.get(name, '') for name in fields)}."
    )


def _joined(lessons: Sequence[Lesson | Draft]) -> dict[str, Any]:
    cues = list(map(cues_of, lessons))
    return {cue: tuple(dict.fromkeys(pattern for each in cues for pattern in each.get(cue, ()))) for cue in CUES}


def _evidence_of(lessons: Sequence[Lesson | Draft]) -> tuple[str, ...]:
    pieces = dict.fromkeys(piece for lesson in lessons for piece in lesson.evidence or ())
    return tuple(pieces)[-EVIDENCE_LIMIT:]


def _replaceable(tx: Transaction, lesson: str) -> str:
    account = tx.state.follow(tx.lesson_id(lesson))
    if account is None or account.status != "active":
        raise MemoError(f"Lesson {short(lesson)} is not active, so there is nothing to replace. Add yours by itself.")
    return account.id


def _overrules(tx: Transaction, draft: Draft, old: str | None) -> str | None:
    """An agent may not take the place of a person's word, by naming it or by saying the opposite."""
    if draft.origin != "agent":
        return None
    if old and (whose := persons_word(tx, old)):
        return f"an agent wrote it to replace {short(old)}, which {whose}"

    from darwin_memo.lessons.relation import Claim, relate
    from darwin_memo.search.terms import terms
    from darwin_memo.search.words import LessonIndex

    index, claim = LessonIndex(tx), Claim(draft.text)
    for near in map(index.lesson, list(islice(index.words.candidates(set(terms(draft.text))), _NEIGHBOURS))):
        active = tx.state.accounts[near.id].status == "active"
        if active and relate(Claim(near.text), claim) == "contradiction" and (whose := persons_word(tx, near.id)):
            return f"an agent wrote it, and it seems to contradict {short(near.id)}, which {whose}"
    return None


def new_lesson(
    tx: Transaction,
    draft: Draft,
    *,
    held: str | None = None,
    batch: str | None = None,
    replaces: str | None = None,
    start: float | None = None,
    derived: tuple[str, ...] | None = None,
) -> Lesson:
    """A new version takes along the cues and evidence of the lessons behind it, and what a newer release wrote."""
    sources = [each for each in map(tx.find, (replaces or "", *(derived or ()))) if isinstance(each, Lesson)]
    carried = (*(each.unknown for each in sources), draft.unknown)
    unknown = {name: value for fields in carried if fields for name, value in fields.items()}
    cues = _joined(sources) | {cue: getattr(draft, cue) for cue in CUES if getattr(draft, cue) is not None}
    cues["evidence"] = _evidence_of(sources) if draft.evidence is None else draft.evidence
    lesson = Lesson(
        **tx.stamp(),
        **asdict(replace(draft, unknown=unknown or None, **{name: items or None for name, items in cues.items()})),
        start=tx.config.economy.start if start is None else start,
        held=held,
        batch=batch,
        replaces=replaces,
        derived=derived,
        salt=os.urandom(16).hex(),
        release=__version__,
    )
    return replace(
        lesson,
        flagged=still_flagged(tx, lesson) if replaces else None,
        format=max([lesson.format, *(each.format for each in sources if each.unknown)]),
    )


def append_lesson(
    tx: Transaction,
    draft: Draft,
    *,
    held: str | None,
    replaces: str | None,
    derived: tuple[str, ...] | None = None,
    amended: bool = False,
) -> Lesson:
    # A version's `start` counts only if the old version's file is later deleted by hand.
    start = min(tx.account(replaces).energy, tx.config.economy.cap) if replaces else None
    lesson = new_lesson(tx, draft, held=held, replaces=replaces, start=start, derived=derived)
    if amended:
        lesson = replace(lesson, amended=True)
    if replaces:
        lesson = with_carried_check(tx, lesson, tx.get(Lesson, replaces))
    # An agent's version must yield to a pin from another branch, so only a person's retires the old one for good.
    final = replaces and not held and (amended or draft.origin != "agent")
    tx.append(lesson, *([Replacement(**tx.stamp(), lesson=replaces)] if replaces and final else ()))
    return lesson


def precedent(
    tx: Transaction, draft: Draft, *, revives: bool = True, outdated: bool = True
) -> tuple[str | None, str | None]:
    """The lesson that already says this; or else why the draft must be held, if it must.

    Unless the draft `revives` it, a removed lesson from the same source counts: a file is being imported again.
    With `outdated`, so does a wording that has since been edited into another.
    """
    twins = [
        twin for twin in tx.twins(draft.text, draft.paths) if not draft.when or plain(twin.when) == plain(draft.when)
    ]
    edited = [] if outdated else [twin for twin in twins if _edited_since(tx, twin)]
    accounts = [account for twin in twins if twin not in edited and (account := tx.state.follow(twin.id))]
    for account in sorted(accounts, key=lambda each: each.status != "active"):
        if account.status != "removed" or (not revives and any(twin.source == draft.source for twin in twins)):
            return account.id, None
    if accounts:
        return None, f"it repeats {short(accounts[0].id)}, which was removed"
    corrected = edited and draft.origin != "user"
    return None, f"it repeats {short(edited[0].id)}, which was edited since" if corrected else None


def _edited_since(tx: Transaction, lesson: Lesson) -> bool:
    """Whether its text or paths were changed on the way to the lesson that stands for it now."""
    while successor := (account := tx.state.accounts[lesson.id]).successor:
        before, lesson = twin_key(lesson.text, lesson.paths), tx.get(Lesson, successor)
        if account.status == "superseded" and twin_key(lesson.text, lesson.paths) != before:
            return True
    return False
