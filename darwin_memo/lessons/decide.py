"""Records a person's decisions on lessons, such as approve, pin and remove, and undoes them. No agent may do either."""

from collections.abc import Container, Sequence
from itertools import chain
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.secrets import clean
from darwin_memo.ledger.economy import Economy, rest_to_outlast, ticks_left
from darwin_memo.ledger.flags import unapproved_flags
from darwin_memo.ledger.records import Action, Decision, Forgetting, Lesson, Retraction, Tick, has_check, short
from darwin_memo.ledger.state import Account, Status, Step
from darwin_memo.lessons.review import FROM_MEMORY, LEARNED, decide_draft, find_draft
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.transaction import Transaction, now

_STATUSES_FOR_ACTION: dict[str, tuple[Status, ...]] = {
    "edit": ("active", "held"),
    "resolve": ("active",),
    "pin": ("active",),
    "unpin": ("active",),
    "confirm": ("active",),
    "refute": ("active",),
    "remove": ("active", "held"),
    "restore": ("removed", "merged"),
    "approve": ("held",),
    "reject": ("held",),
}
_OPPOSITE_ACTION: dict[Action, str] = {
    "pin": "unpin",
    "unpin": "pin",
    "confirm": "refute",
    "refute": "confirm",
    "remove": "restore",
    "restore": "remove",
    "approve": "remove",
    "reject": "restore",
}
# Steps with these causes build on no decision, so they do not stand in the way of undoing one.
_HARMLESS_CAUSES = ("upkeep", "undone", "disputed")


class Decided(Struct, frozen=True, kw_only=True):
    """The `lessons` as they are now, and the ids of the `decisions` that were recorded, which `undo` takes."""

    lessons: list[LessonView]
    decisions: list[str]


class Undone(Struct, frozen=True, kw_only=True):
    """The `lessons` as they are again, and the action that was taken back for each, by id."""

    lessons: list[LessonView]
    undone: dict[str, Action]


def decide(store: Store, action: Action, lesson: str, note: str | None = None) -> LessonView:
    return decide_all(store, action, [lesson], note).lessons[0]


def decide_all(store: Store, action: Action, lessons: Sequence[str], note: str | None = None) -> Decided:
    """Decides on all the lessons or, if one is refused, on none. A lesson that is named twice counts once."""
    if action not in get_args(Action):
        raise MemoError(f"There is no decision {action!r}. Choose from: {', '.join(get_args(Action))}.")
    if not lessons:
        raise MemoError(f"Name at least one lesson to {action}.")
    note = clean(note, "note")
    # `undo` knows the decisions of one command by their common time.
    at = now()
    with store.transaction() as tx:
        targets = _find_targets(store, tx, lessons)
        stored_ids = [lesson_id for lesson_id, local_draft in targets.items() if not local_draft]
        decisions = []
        for account in _accounts_to_change(tx, action, stored_ids):
            decisions.append(replace(new_decision(tx, action, account, note), at=at))
        tx.append(*decisions)

        viewer = Viewer(tx)
        views = []
        for lesson_id, local_draft in targets.items():
            if local_draft:
                views.append(_decide_on_draft(store, tx, local_draft, action, note))
            else:
                views.append(viewer.lesson(lesson_id))
        return Decided(lessons=views, decisions=[decision.id for decision in decisions])


def resolve(store: Store, one: str, other: str, keep: str, note: str | None = None) -> Decided:
    """Chooses between two lessons that look alike or contradict each other. `keep` is one of the two, or "both".

    What is kept is confirmed, and what is not is removed. This settles the pair and nothing else: other flags stand,
    and so do a check's approval and record.
    """
    note = clean(note, "note")
    at = now()
    with store.transaction() as tx:
        first = eligible_account(tx, "resolve", one)
        second = eligible_account(tx, "resolve", other)
        if first.id == second.id:
            raise MemoError(f"Both ids name {short(first.id)}. Name two lessons.")
        decisions = [replace(decision, at=at) for decision in _choose(tx, first, second, keep, note)]
        tx.append(*decisions)
        viewer = Viewer(tx)
        views = [viewer.lesson(first.id), viewer.lesson(second.id)]
        return Decided(lessons=views, decisions=[decision.id for decision in decisions])


def undo(store: Store, lessons: Sequence[str] = (), *, decisions: Sequence[str] = ()) -> Undone:
    """Takes back these `decisions`, and the last one on each of these `lessons`. With neither, the last command's.

    Of several `decisions`, those that were undone already, or whose lesson was forgotten, are passed over.
    """
    with store.transaction() as tx:
        to_undo = _decisions_to_undo(tx, lessons, decisions)
        for decision in to_undo.values():
            if _shared_a_note(tx, decision):
                name = short(decision.lesson)
                raise MemoError(
                    f"Cannot undo the approve of {name}: it put a private note into the store. "
                    f"Erase it with: darwin-memo forget {name}"
                )
        _refuse_if_built_on(tx, to_undo)
        retractions = []
        undone = {}
        for decision in to_undo.values():
            retractions.append(
                Retraction(**tx.stamp(), decision=decision.id, action=decision.action, lesson=decision.lesson)
            )
            undone[decision.lesson] = decision.action
        tx.append(*retractions)
        viewer = Viewer(tx)
        return Undone(lessons=[viewer.lesson(lesson_id) for lesson_id in undone], undone=undone)


def undoable(tx: Transaction, lesson: str) -> Decision | None:
    """The person's decision that was the last thing to happen to a lesson, if no tick has run since."""
    steps = _significant_steps(tx, lesson)
    if not steps or steps[-1].tick != tx.state.totals.tick:
        return None
    decision = _persons_decision(tx, steps[-1].record)
    if decision and _shared_a_note(tx, decision):
        return None
    return decision


def eligible_account(tx: Transaction, action: str, lesson: str) -> Account:
    """Returns a lesson's account, if its status allows the action. Otherwise the error says what to do instead."""
    account = tx.account(tx.lesson_id(lesson))
    if account.status in _STATUSES_FOR_ACTION[action]:
        return account
    if action == "approve" and unapproved_flags(tx.get(Lesson, account.id), account):
        return account
    name = short(account.id)
    if account.status == "active":
        advice = "There is nothing to do."
    elif account.status == "held":
        advice = f"Decide on it with `darwin-memo approve {name}` or `reject {name}`."
    elif account.status == "removed":
        advice = f"Bring it back with `darwin-memo restore {name}`."
    else:
        current = tx.state.follow(account.id) or account
        advice = f"It lives on as {short(current.id)}."
    raise MemoError(f"Cannot {action} lesson {name}: it is {account.status}. {advice}")


def new_decision(tx: Transaction, action: Action, account: Account, note: str | None) -> Decision:
    """Makes the record of a decision, with the energy and rest that it gives, and does not write it."""
    economy = tx.config.economy
    energy, rest = economy.terms(action, account.kind)
    if action == "confirm":
        energy = _refill(account, economy)
    displaced = None
    if action in ("approve", "restore"):
        displaced = tx.state.displaced_by(account)
    absorbs = None
    if action == "approve":
        absorbs = _absorbed_on_approval(tx, account)
    if absorbs and absorbs in tx.state.accounts:
        inherited = tx.account(displaced.id) if displaced else account
        rest = rest_to_outlast(replace(inherited, kind=account.kind), tx.account(absorbs), economy)
    supersedes = action == "restore" and displaced is not None
    # Only `approve` approves a check, or a `restore` that lets in what was held.
    skips_check = action == "confirm" or (action == "restore" and not account.held)
    check_waits = skips_check and has_check(tx.get(Lesson, account.id)) and not account.vouched
    return Decision(
        **tx.stamp(),
        action=action,
        lesson=account.id,
        energy=energy,
        rest=rest,
        note=note,
        absorbs=absorbs,
        supersedes=supersedes or None,
        check_waits=check_waits or None,
    )


def _find_targets(store: Store, tx: Transaction, prefixes: Sequence[str]) -> dict[str, LocalDraft | None]:
    """Maps the whole id for each prefix to this machine's draft with that id, or to None for a stored lesson."""
    local_drafts = {prefix: find_draft(store, tx, prefix) for prefix in prefixes}
    targets = {}
    for prefix, local_draft in local_drafts.items():
        whole_id = local_draft.id if local_draft else tx.lesson_id(prefix)
        targets[whole_id] = local_draft
    return targets


def _decide_on_draft(store: Store, tx: Transaction, local: LocalDraft, action: Action, note: str | None) -> LessonView:
    """Closes a draft. An imported note's approval is recorded, so that it is not served as only an agent's word."""
    view = decide_draft(store, tx, local, action)
    if local.batch and view.id == local.id and action == "approve":
        tx.append(new_decision(tx, "approve", tx.account(view.id), note))
        return Viewer(tx).lesson(view.id)
    return view


def _shared_a_note(tx: Transaction, decision: Decision) -> bool:
    """Whether it approved a note from Claude Code's memory. Undoing that would leave unapproved words in the store."""
    lesson = tx.find(decision.lesson)
    return decision.action == "approve" and isinstance(lesson, Lesson) and lesson.held == FROM_MEMORY


def _accounts_to_change(tx: Transaction, action: Action, lesson_ids: Sequence[str]) -> list[Account]:
    """Refuses an action that one of the lessons does not allow. Leaves out those on which it would have no effect."""
    accounts = []
    for lesson_id in lesson_ids:
        account = eligible_account(tx, action, lesson_id)
        if action == "remove" and account.pinned:
            raise MemoError(f"Lesson {short(account.id)} is pinned. Run `darwin-memo unpin {short(account.id)}` first.")
        has_no_effect = (action == "pin" and account.pinned) or (action == "unpin" and not account.pinned)
        if not has_no_effect:
            accounts.append(account)
    if action in ("approve", "restore"):
        _refuse_rival_versions(tx, action, accounts)
    return accounts


def _refuse_rival_versions(tx: Transaction, action: Action, accounts: Sequence[Account]) -> None:
    """Of two versions of one lesson, one would at once replace the other, though both were announced as served."""
    version_for_original: dict[str, str] = {}
    for account in accounts:
        original = tx.state.displaced_by(account) or account
        rival = version_for_original.setdefault(original.id, account.id)
        if rival != account.id:
            both = f"{short(rival)} and {short(account.id)}"
            raise MemoError(f"Cannot {action} both {both}: they are versions of one lesson. Choose one.")


def _refill(account: Account, economy: Economy) -> float:
    """The energy that a confirm gives if it finds the lesson empty, as it may after merging another branch's ticks.

    Only a lesson that could run out while a branch's ticket waits gets any, so that a merge does not undo blame.
    """
    if not account.energy:
        return economy.start
    left = ticks_left(account, economy)
    if left is not None and left <= economy.ticket_expiry:
        return account.energy
    return 0.0


def _absorbed_on_approval(tx: Transaction, proposal: Account) -> str | None:
    """The lesson that a proposed version absorbs: the one that `learn` merged in, or whose wording it still has."""
    version = tx.get(Lesson, proposal.id)
    for record_id in version.derived or ():
        source = tx.find(record_id)
        if isinstance(source, Lesson) and (version.source == LEARNED or source.text == version.text):
            return source.id
    return None


def _choose(tx: Transaction, first: Account, second: Account, keep: str, note: str | None) -> list[Decision]:
    if keep == "both":
        return [
            replace(_confirm_in_pair(tx, first, note), apart=second.id),
            replace(_confirm_in_pair(tx, second, note), apart=first.id),
        ]
    winner_id = tx.lesson_id(keep)
    if winner_id == first.id:
        return _keep_one(tx, first, second, note)
    if winner_id == second.id:
        return _keep_one(tx, second, first, note)
    raise MemoError(f"Keep {short(first.id)}, {short(second.id)} or both: {short(winner_id)} is neither.")


def _keep_one(tx: Transaction, winner: Account, loser: Account, note: str | None) -> list[Decision]:
    """Confirms the winner, with enough rest to last as long as the loser would have, and removes the loser."""
    if loser.pinned:
        raise MemoError(f"Lesson {short(loser.id)} is pinned. Keep it, or run `darwin-memo unpin {short(loser.id)}`.")
    confirmation = _confirm_in_pair(tx, winner, note)
    refilled = replace(winner, energy=winner.energy or confirmation.energy)
    rest = max(confirmation.rest, rest_to_outlast(refilled, loser, tx.config.economy))
    removal_note = f"in favour of {short(winner.id)}"
    if note:
        removal_note += f". {note}"
    return [replace(confirmation, rest=rest), new_decision(tx, "remove", loser, removal_note)]


def _confirm_in_pair(tx: Transaction, account: Account, note: str | None) -> Decision:
    return replace(new_decision(tx, "confirm", account, note), pair_only=True)


def _decisions_to_undo(tx: Transaction, lessons: Sequence[str], decision_ids: Sequence[str]) -> dict[str, Decision]:
    """The decisions that the arguments of `undo` stand for, by id."""
    in_force = {}
    for decision in tx.every(Decision):
        if not decision.by and decision.lesson in tx.state.accounts:
            in_force[decision.id] = decision
    oldest_first = list(in_force.values())

    chosen = [in_force[decision_id] for decision_id in decision_ids if decision_id in in_force]
    for decision_id in decision_ids:
        if not chosen or not _persons_decision(tx, decision_id):
            raise Missing(
                f"No decision that still stands has the id {decision_id[:40]!r}. It may have been undone already."
            )
    for lesson in lessons:
        chosen.append(_last_decision_on(tx.lesson_id(lesson), oldest_first))
    if not chosen:
        chosen = _last_command(tx, oldest_first)
    return {decision.id: decision for decision in chosen}


def _persons_decision(tx: Transaction, record_id: str) -> Decision | None:
    record = tx.find(record_id)
    if isinstance(record, Decision) and not record.by:
        return record
    return None


def _last_decision_on(lesson_id: str, decisions: Sequence[Decision]) -> Decision:
    for decision in reversed(decisions):
        if decision.lesson == lesson_id:
            return decision
    raise MemoError(f"There is no decision on {short(lesson_id)} to undo. An edit is taken back by another edit.")


def _last_command(tx: Transaction, decisions: Sequence[Decision]) -> list[Decision]:
    """The decisions that were made together with the last one, unless another kind of change came after it."""
    if not decisions:
        raise MemoError("There is no decision to undo.")
    last = decisions[-1]
    automatic = (decision for decision in tx.every(Decision) if decision.by)
    for record in chain(tx.every(Lesson), tx.every(Forgetting), automatic):
        if record.seq > last.seq:
            raise MemoError(
                "The last change was to add, import, edit or forget, which `undo` cannot take back. For the "
                f"{last.action} before it, run `darwin-memo undo {short(last.lesson)}`."
            )
    return [decision for decision in decisions if decision.at == last.at]


def _refuse_if_built_on(tx: Transaction, to_undo: dict[str, Decision]) -> None:
    """A decision cannot be undone once a tick has run, or a lesson that it affected has changed again."""
    last_tick_seq = max((tick.seq for tick in tx.every(Tick)), default=-1)
    all_effects = [step for step in tx.all_steps() if step.record in to_undo]
    for decision in to_undo.values():
        effects = [step for step in all_effects if step.record == decision.id]
        if last_tick_seq > decision.seq:
            obstacle: str | None = "a tick has run"
        else:
            obstacle = _later_change(tx, decision, effects, to_undo)
        if obstacle:
            name = short(decision.lesson)
            replaced_a_version = any(step.cause == "superseded" for step in effects)
            command = "edit" if replaced_a_version else _OPPOSITE_ACTION[decision.action]
            advice = f"You can still run `darwin-memo {command} {name}`."
            raise MemoError(f"Cannot undo the {decision.action} of {name}: {obstacle} since. {advice}")


def _later_change(tx: Transaction, decision: Decision, effects: list[Step], to_undo: Container[str]) -> str | None:
    """Says which affected lesson has changed since the decision, other than by what is also being undone."""
    affected = {step.lesson for step in effects} | {decision.lesson}
    for lesson_id in sorted(affected):
        record_ids = [step.record for step in _significant_steps(tx, lesson_id)]
        if decision.id not in record_ids:
            continue
        since = record_ids[record_ids.index(decision.id) :]
        if any(record_id not in to_undo for record_id in since):
            subject = "it" if lesson_id == decision.lesson else short(lesson_id)
            return f"{subject} has changed"
    return None


def _significant_steps(tx: Transaction, lesson_id: str) -> list[Step]:
    return [step for step in tx.steps(lesson_id) if step.cause not in _HARMLESS_CAUSES]
