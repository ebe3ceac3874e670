"""Adds a lesson to the store, by itself or as a new version of another.

`add` is what people and agents call. Imports, the tick and `learn` write lessons with its parts: `precedent` looks
for a lesson that says the same, and `new_lesson` makes the record. With `drop_just_added`, an agent that is
shown a look-alike takes back the lesson that it has just added, and no other.
"""

import os
from collections.abc import Sequence
from itertools import islice
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo import __version__
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import CHECKS, CUES, Decision, Lesson, Replacement, cues_of, has_check, has_cues, short
from darwin_memo.ledger.wording import duplicate_key, plain
from darwin_memo.lessons.draft import EVIDENCE_LIMIT, Draft, reason_to_hold, reason_to_hold_agents_draft
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# How many of the nearest lessons an agent's draft is checked against for contradictions.
_MAX_NEIGHBOURS = 20
# How many lessons are read in search of the one that an agent has just added.
_MAX_READ_TO_DROP = 50


class Added(LessonView, frozen=True, kw_only=True):
    """`duplicate`: the store had this lesson already, and nothing was written.

    `not_applied` are the fields in which the stored lesson stays as it was, unlike the draft. `reason` names them too.
    """

    duplicate: bool
    not_applied: list[str]


class _Plan(Struct, kw_only=True):
    """What `add` is going to write."""

    draft: Draft
    # The lesson of which the draft becomes a new version.
    replaces: str | None
    # The lesson that says the same already. If there is one, nothing is written.
    existing: str | None
    # Why the draft must wait for review, on account of an earlier lesson with its text.
    hold_reason: str | None
    # A lesson that says the same, and is to be merged into the new version.
    absorbs: str | None = None


def add(store: Store, draft: Draft, replaces: str | None = None) -> Added:
    """Stores a draft as a lesson, unless the store has that lesson already.

    A lesson that `replaces` another takes over its energy and rest: at once or, if it is held, on approval.
    A duplicate that brings new cues becomes a new version of the lesson that it repeats.
    """
    with store.transaction() as tx:
        plan = _make_plan(store, tx, draft, replaces)
        lesson_id = plan.existing or _write(tx, plan)
        stored = Viewer(tx).lesson(lesson_id)
    not_applied = _fields_not_applied(draft, stored)
    if not_applied:
        notice = not_applied_notice(stored, not_applied)
        stored = replace(stored, reason=f"{stored.reason} {notice}".lstrip())
    return Added(**asdict(stored), duplicate=plan.existing is not None, not_applied=not_applied)


def drop_just_added(store: Store, draft: Draft) -> LessonView:
    """Removes the lesson that an agent has just added from this draft."""
    with store.transaction() as tx:
        lesson = _just_added(store, tx, draft)
        if lesson is None:
            raise MemoError(
                "Nothing was dropped. `drop` needs the text of a lesson that you have just added and not committed. "
                "To object to another, dispute it with memory_feedback."
            )
        _take_back(tx, lesson)
        return Viewer(tx).lesson(lesson.id)


def not_applied_notice(stored: LessonView, fields: Sequence[str]) -> str:
    """Says which fields stay as they were. It quotes no free text, since the lesson may be held."""
    labels = {"kind": f"kind ({stored.kind})", "origin": f"origin ({stored.origin})"}
    names = [labels.get(field, field) for field in fields]
    return f"Not changed, since the text was stored before: {', '.join(names)}."


def find_precedent(
    tx: Transaction, draft: Draft, *, revives: bool = True, follow_edits: bool = True
) -> tuple[str | None, str | None]:
    """Returns the id of the lesson that says this already, and a reason to hold the draft. At most one of them is set.

    A removed lesson is a reason to hold. But unless the draft `revives` it, one from the same source counts as saying
    this already: a file is being imported again. A wording that has since been edited into another leads to the newer
    version with `follow_edits`, and is otherwise a reason to hold a draft that no person wrote.
    """
    twins = tx.twins(draft.text, draft.paths)
    if draft.when:
        twins = [twin for twin in twins if plain(twin.when) == plain(draft.when)]
    accounts = []
    edited = []
    for twin in twins:
        if not follow_edits and _was_edited(tx, twin):
            edited.append(twin)
        elif account := tx.state.follow(twin.id):
            accounts.append(account)

    for account in accounts:
        if account.status == "active":
            return account.id, None
    is_imported_again = not revives and any(twin.source == draft.source for twin in twins)
    for account in accounts:
        if account.status != "removed" or is_imported_again:
            return account.id, None
    if accounts:
        return None, f"it repeats {short(accounts[0].id)}, which was removed"
    if edited and draft.origin != "user":
        return None, f"it repeats {short(edited[0].id)}, which was edited since"
    return None, None


def append_lesson(
    tx: Transaction,
    draft: Draft,
    *,
    held: str | None,
    replaces: str | None,
    derived: tuple[str, ...] | None = None,
    amended: bool = False,
) -> Lesson:
    """Writes a lesson or a new version. It is `amended` if a person changed other fields and left the text alone."""
    if not replaces:
        lesson = new_lesson(tx, draft, held=held, derived=derived)
        tx.append(lesson)
        return lesson

    # A version's `start` counts only if the old version's file is later deleted by hand.
    start = min(tx.account(replaces).energy, tx.config.economy.cap)
    version = new_lesson(tx, draft, held=held, replaces=replaces, start=start, derived=derived)
    if amended:
        version = replace(version, amended=True)
    version = _note_inherited_check(tx, version, tx.get(Lesson, replaces))
    # An agent's version must yield to a pin from another branch, so only a person's retires the old one for good.
    if not held and (amended or draft.origin != "agent"):
        tx.append(version, Replacement(**tx.stamp(), lesson=replaces))
    else:
        tx.append(version)
    return version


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
    """Makes the record for a draft, and does not write it.

    It inherits from its parents: the lesson that it `replaces`, and those that it is `derived` from.
    """
    parents = []
    for record_id in (replaces or "", *(derived or ())):
        record = tx.find(record_id)
        if isinstance(record, Lesson):
            parents.append(record)
    if start is None:
        start = tx.config.economy.start
    lesson = Lesson(
        **tx.stamp(),
        **asdict(_with_inherited_fields(draft, parents)),
        start=start,
        held=held,
        batch=batch,
        replaces=replaces,
        derived=derived,
        salt=os.urandom(16).hex(),
        release=__version__,
    )
    if replaces:
        lesson = replace(lesson, flagged=_inherited_flags(tx, lesson, replaces))
    # A newer release's fields need the format in which that release wrote them.
    for parent in parents:
        if parent.unknown and parent.format > lesson.format:
            lesson = replace(lesson, format=parent.format)
    return lesson


def _make_plan(store: Store, tx: Transaction, draft: Draft, replaces: str | None) -> _Plan:
    """Works out how the draft stands to the lesson that it replaces, and to one that says the same."""
    old_id = _active_version(tx, replaces) if replaces else None
    existing, hold_reason = find_precedent(tx, draft, follow_edits=False)
    plan = _Plan(draft=draft, replaces=old_id, existing=existing, hold_reason=hold_reason)
    if plan.replaces and draft.origin == "agent":
        _take_back_first_attempt(store, tx, plan)
    if plan.existing is None:
        return plan

    twin = tx.get(Lesson, plan.existing)
    if plan.replaces and plan.replaces != twin.id:
        if not _may_absorb(tx, draft, twin.id):
            raise MemoError(f"Lesson {short(twin.id)} says that already, so {short(plan.replaces)} was not replaced.")
        plan.draft = _with_default_cues(plan.draft, twin)
        plan.absorbs = twin.id
        plan.existing = None
    elif not has_cues(twin, draft):
        _plan_version_with_new_cues(tx, plan, twin)
    return plan


def _active_version(tx: Transaction, prefix: str) -> str:
    """The id of the active lesson that now stands for the one with this id."""
    account = tx.state.follow(tx.lesson_id(prefix))
    if account is None or account.status != "active":
        raise MemoError(f"Lesson {short(prefix)} is not active, so there is nothing to replace. Add yours by itself.")
    return account.id


def _take_back_first_attempt(store: Store, tx: Transaction, plan: _Plan) -> None:
    """Removes the lesson with the same text that the agent has just added, if any, and keeps its paths and cues.

    An agent that is shown a look-alike repeats its call to say that its new lesson replaces that one.
    """
    first = _just_added(store, tx, plan.draft)
    if first is None or first.id == plan.replaces or plan.existing not in (None, first.id):
        return
    _take_back(tx, first, instead=plan.replaces)
    plan.existing = None
    plan.hold_reason = plan.hold_reason or first.held
    plan.draft = _with_default_cues(plan.draft, first)
    if not plan.draft.paths:
        plan.draft = replace(plan.draft, paths=first.paths)


def _just_added(store: Store, tx: Transaction, draft: Draft) -> Lesson | None:
    """An agent's new lesson with this text for these files, in no commit, to which nothing has happened."""
    from darwin_memo.lessons.duplicates import paths_may_overlap
    from darwin_memo.search.terms import terms
    from darwin_memo.search.words import LessonIndex

    index = LessonIndex(tx)
    candidates = index.words.candidates(set(terms(draft.text)))
    twins = []
    for number in list(islice(candidates, _MAX_READ_TO_DROP)):
        lesson = index.lesson(number)
        if plain(lesson.text) == plain(draft.text) and paths_may_overlap(lesson.paths, draft.paths):
            twins.append(lesson)
    # Those with the very same paths first, and then the newest.
    twins.sort(key=lambda twin: (set(twin.paths) != set(draft.paths), -twin.seq))
    for twin in twins:
        is_untouched = tx.state.accounts[twin.id].status in ("active", "held") and len(tx.steps(twin.id)) <= 1
        if twin.origin == "agent" and not twin.replaces and is_untouched and not _is_committed(store, twin):
            return twin
    return None


def _take_back(tx: Transaction, lesson: Lesson, instead: str | None = None) -> None:
    """Removes a lesson in the name of the agent that added it, which may want to replace another lesson `instead`."""
    note = "taken back by the agent that added it"
    if instead:
        note += f", to replace {short(instead)} instead"
    tx.append(Decision(**tx.stamp(), action="remove", lesson=lesson.id, note=f"{note}.", by="agent"))


def _is_committed(store: Store, lesson: Lesson) -> bool:
    return bool(store.git.ask("ls-tree", "HEAD", "--", str(store.root / codec.lesson_path(lesson.id))))


def _may_absorb(tx: Transaction, draft: Draft, twin_id: str) -> bool:
    """Whether a lesson that was added by itself may be added again as a replacement, and be merged into that."""
    account = tx.state.accounts[twin_id]
    if account.status != "active" or account.pinned or account.kept_apart or account.rule:
        return False
    return draft.origin == "user" or not _human_backing(tx, twin_id)


def _plan_version_with_new_cues(tx: Transaction, plan: _Plan, twin: Lesson) -> None:
    """The draft's cues join the twin's. Only a draft that names the twin as the one to replace overrides them."""
    draft = plan.draft
    draft = replace(draft, when=draft.when or twin.when, kind=twin.kind, source=draft.source or twin.source)
    if not plan.replaces:
        both = (twin, draft)
        draft = replace(draft, evidence=_all_evidence(both), **_all_cues(both))
    plan.draft = draft
    plan.replaces = _active_version(tx, twin.id)
    plan.existing = None


def _with_default_cues(draft: Draft, lesson: Lesson) -> Draft:
    """Gives the lesson's cues to a draft that has none."""
    if cues_of(draft):
        return draft
    return replace(draft, **cues_of(lesson))


def _write(tx: Transaction, plan: _Plan) -> str:
    """Writes the planned lesson, held for review if there is any reason to, and returns its id."""
    draft = plan.draft
    if plan.replaces and not draft.paths:
        old = tx.get(Lesson, plan.replaces)
        if old.on_code or has_check(old):
            # The old version's patterns come along, and must not reach more files than they did.
            draft = replace(draft, paths=tx.state.paths(old.id, old.paths))
    hold_reason = (
        reason_to_hold(draft)
        or plan.hold_reason
        or reason_to_hold_agents_draft(draft, tx.config.strict)
        or _overrules_a_person(tx, draft, plan.replaces)
    )
    lesson = append_lesson(tx, draft, held=hold_reason, replaces=plan.replaces)
    if plan.absorbs and not hold_reason:
        by: Literal["agent"] | None = "agent" if draft.origin == "agent" else None
        tx.append(Decision(**tx.stamp(), action="restore", lesson=lesson.id, absorbs=plan.absorbs, by=by))
    return lesson.id


def _overrules_a_person(tx: Transaction, draft: Draft, replaces: str | None) -> str | None:
    """The reason to hold an agent's draft that replaces or contradicts a lesson that a person stands behind."""
    if draft.origin != "agent":
        return None
    if replaces:
        backing = _human_backing(tx, replaces)
        if backing:
            return f"an agent wrote it to replace {short(replaces)}, which {backing}"

    from darwin_memo.lessons.relation import Claim, relate
    from darwin_memo.search.terms import terms
    from darwin_memo.search.words import LessonIndex

    index = LessonIndex(tx)
    claim = Claim(draft.text)
    candidates = index.words.candidates(set(terms(draft.text)))
    for number in list(islice(candidates, _MAX_NEIGHBOURS)):
        neighbour = index.lesson(number)
        is_active = tx.state.accounts[neighbour.id].status == "active"
        if is_active and relate(Claim(neighbour.text), claim) == "contradiction":
            backing = _human_backing(tx, neighbour.id)
            if backing:
                return f"an agent wrote it, and it seems to contradict {short(neighbour.id)}, which {backing}"
    return None


def _human_backing(tx: Transaction, lesson_id: str) -> str | None:
    """How a person stands behind a lesson, in words that follow "which". None if nobody does."""
    account = tx.state.accounts[lesson_id]
    if account.pinned:
        return "is pinned"
    if tx.get(Lesson, lesson_id).origin == "user":
        return "a person wrote"
    was_decided = any(step.cause in ("approve", "confirm", "restore") for step in tx.steps(lesson_id))
    # An active lesson that was once held has been through review.
    if account.vouched or was_decided or account.held:
        return "a person vouched for"
    return None


def _fields_not_applied(draft: Draft, stored: LessonView) -> list[str]:
    differs = {
        "kind": draft.kind != stored.kind,
        "when": draft.when and plain(draft.when) != plain(stored.when),
        "paths": not set(draft.paths) <= set(stored.paths),
        "source": draft.source and draft.source != stored.source,
        "origin": draft.origin != stored.origin,
        "evidence": not set(draft.evidence or ()) <= set(stored.evidence),
    }
    return [field for field in differs if differs[field]]


def _was_edited(tx: Transaction, lesson: Lesson) -> bool:
    """Whether its text or paths were changed on the way to the lesson that stands for it now."""
    account = tx.state.accounts[lesson.id]
    while account.successor:
        successor = tx.get(Lesson, account.successor)
        differs = duplicate_key(successor.text, successor.paths) != duplicate_key(lesson.text, lesson.paths)
        if account.status == "superseded" and differs:
            return True
        lesson = successor
        account = tx.state.accounts[successor.id]
    return False


def _note_inherited_check(tx: Transaction, version: Lesson, old: Lesson) -> Lesson:
    """Notes on a version what it keeps of the old check, since whoever rewords a lesson has not judged its check."""
    if not has_check(old):
        return version
    if _shares_a_check_pattern(version, old) and not tx.account(old.id).vouched:
        version = replace(version, check_waits=True)
    if _check_inputs(tx, version) == _check_inputs(tx, old):
        version = replace(version, same_check=True)
    return version


def _shares_a_check_pattern(one: Lesson, other: Lesson) -> bool:
    for check in CHECKS:
        patterns = set(getattr(one, check) or ())
        if patterns.intersection(getattr(other, check) or ()):
            return True
    return False


def _check_inputs(tx: Transaction, lesson: Lesson) -> list[set[str]]:
    """The paths and patterns that decide where a lesson's check has a finding."""
    inputs = [set(tx.state.paths(lesson.id, lesson.paths))]
    for check in CHECKS:
        inputs.append(set(getattr(lesson, check) or ()))
    if lesson.needs or lesson.needs_run:
        inputs.append(set(lesson.on_code or ()))
    return inputs


def _with_inherited_fields(draft: Draft, parents: Sequence[Lesson]) -> Draft:
    """Fills in the cues and evidence that a draft leaves as None, and the fields that only a newer release knows."""
    inherited = _all_cues(parents)
    inherited["evidence"] = _all_evidence(parents)
    fields: dict[str, Any] = {}
    for name in inherited:
        items = getattr(draft, name)
        if items is None:
            items = inherited[name]
        fields[name] = items or None

    unknown: dict[str, Any] = {}
    for parent in parents:
        unknown.update(parent.unknown or {})
    unknown.update(draft.unknown or {})
    return replace(draft, unknown=unknown or None, **fields)


def _all_cues(lessons: Sequence[Lesson | Draft]) -> dict[str, Any]:
    return {cue: _all_items(lessons, cue) for cue in CUES}


def _all_evidence(lessons: Sequence[Lesson | Draft]) -> tuple[str, ...]:
    """If there is too much, the last pieces stay."""
    return _all_items(lessons, "evidence")[-EVIDENCE_LIMIT:]


def _all_items(lessons: Sequence[Lesson | Draft], field: str) -> tuple[str, ...]:
    """What any of the lessons has in a field, in order and without repeats."""
    items: list[str] = []
    for lesson in lessons:
        items.extend(getattr(lesson, field) or ())
    return tuple(dict.fromkeys(items))


def _inherited_flags(tx: Transaction, version: Lesson, old_id: str) -> tuple[str, ...] | None:
    """The lessons that a version contradicts as the old one did, and the missing files that it still cites."""
    flagged: list[str] = []
    old = tx.state.accounts.get(old_id)
    if old:
        flagged += [other_id for other_id in old.conflicts if _contradicts(tx, version, other_id)]
    citation = tx.state.cited.get(old_id)
    if citation:
        wording = "\n".join((version.text, version.when or "", *version.paths))
        flagged += [path for path in citation.gone if path in wording]
    return tuple(flagged) or None


def _contradicts(tx: Transaction, version: Lesson, other_id: str) -> bool:
    from darwin_memo.lessons.duplicates import contradicts

    if other_id not in tx.state.accounts or tx.state.accounts[other_id].status == "superseded":
        return False
    return contradicts(tx.get(Lesson, other_id), version, tx.state.cited)
