"""Take decisions back, as long as nothing has been built on them."""

from collections.abc import Container, Sequence
from itertools import chain

from msgspec import Struct

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.ledger.records import Action, Decision, Forgetting, Lesson, Retraction, Tick, short
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# Steps that build on no decision.
_INERT = ("upkeep", "undone", "disputed")
_INSTEAD: dict[Action, str] = {
    "pin": "unpin",
    "unpin": "pin",
    "confirm": "refute",
    "refute": "confirm",
    "remove": "restore",
    "restore": "remove",
    "approve": "remove",
    "reject": "restore",
}


class Undone(Struct, frozen=True, kw_only=True):
    """The `lessons` as they are again, and the action that was taken back for each, by id."""

    lessons: list[LessonView]
    undone: dict[str, Action]


def undo(store: Store, lessons: Sequence[str] = (), *, decisions: Sequence[str] = ()) -> Undone:
    """These `decisions`, and the last one on each of these `lessons`. With neither, those of the last command.

    Of several `decisions`, those that were undone already, or whose lesson was forgotten, are passed over.
    """
    with store.transaction() as tx:
        standing = {each.id: each for each in tx.every(Decision) if not each.by and each.lesson in tx.state.accounts}
        decisions = _still_standing(tx, decisions, standing)
        in_order = list(standing.values())
        named = [*map(standing.__getitem__, decisions), *(_last_on(tx.lesson_id(each), in_order) for each in lessons)]
        chosen = {each.id: each for each in named or _last_command(tx, in_order)}
        ticked = max((tick.seq for tick in tx.every(Tick)), default=-1)
        touched = [step for step in tx.all_steps() if step.record in chosen]
        for each in chosen.values():
            affected = {each.lesson, *(step.lesson for step in touched if step.record == each.id)}
            if obstacle := "a tick has run" if ticked > each.seq else _built_on(tx, each, affected, set(chosen)):
                name = short(each.lesson)
                replaced = any(step.record == each.id and step.cause == "superseded" for step in touched)
                instead = f"You can still run `darwin-memo {'edit' if replaced else _INSTEAD[each.action]} {name}`."
                raise MemoError(f"Cannot undo the {each.action} of {name}: {obstacle} since. {instead}")
        tx.append(*(_retraction(tx, each) for each in chosen.values()))
        undone = {each.lesson: each.action for each in chosen.values()}
        return Undone(lessons=list(map(Viewer(tx).lesson, undone)), undone=undone)


def undoable(tx: Transaction, lesson: str) -> Decision | None:
    """The decision that was the last thing to happen to a lesson, if no tick has run since."""
    last = next((step for step in reversed(tx.steps(lesson)) if step.cause not in _INERT), None)
    record = tx.find(last.record) if last and last.tick == tx.state.totals.tick else None
    return record if isinstance(record, Decision) and not record.by else None


def _still_standing(tx: Transaction, decisions: Sequence[str], standing: Container[str]) -> list[str]:
    left = [decision for decision in decisions if decision in standing]
    for decision in decisions:
        record = tx.find(decision)
        is_persons = isinstance(record, Decision) and not record.by
        if not (is_persons and left):
            raise Missing(
                f"No decision that still stands has the id {decision[:40]!r}. It may have been undone already."
            )
    return left


def _retraction(tx: Transaction, decision: Decision) -> Retraction:
    return Retraction(**tx.stamp(), decision=decision.id, action=decision.action, lesson=decision.lesson)


def _last_on(lesson: str, decisions: Sequence[Decision]) -> Decision:
    found = next((each for each in reversed(decisions) if each.lesson == lesson), None)
    if found is None:
        raise MemoError(f"There is no decision on {short(lesson)} to undo. An edit is taken back by another edit.")
    return found


def _last_command(tx: Transaction, decisions: Sequence[Decision]) -> list[Decision]:
    if not decisions:
        raise MemoError("There is no decision to undo.")
    last = decisions[-1]
    others = chain(tx.every(Lesson), tx.every(Forgetting), (each for each in tx.every(Decision) if each.by))
    if any(each.seq > last.seq for each in others):
        raise MemoError(
            "The last change was to add, import, edit or forget, which `undo` cannot take back. For the "
            f"{last.action} before it, run `darwin-memo undo {short(last.lesson)}`."
        )
    return [each for each in decisions if each.at == last.at]


def _built_on(tx: Transaction, decision: Decision, affected: set[str], going: set[str]) -> str | None:
    for lesson in sorted(affected):
        steps = [step for step in tx.steps(lesson) if step.cause not in _INERT]
        causes = [step.record for step in steps]
        if decision.id in causes and not going.issuperset(causes[causes.index(decision.id) :]):
            return f"{'it' if lesson == decision.lesson else short(lesson)} has changed"
    return None
