"""A person's word on lessons. None of this is open to an agent."""

from collections.abc import Container, Sequence
from itertools import chain
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.secrets import clean
from darwin_memo.ledger.economy import Economy, rest_to_outlast, ticks_left
from darwin_memo.ledger.flags import unapproved
from darwin_memo.ledger.records import Action, Decision, Forgetting, Lesson, Retraction, Tick, has_check, short
from darwin_memo.ledger.state import Account, Status
from darwin_memo.lessons.review import LEARNED, decide_draft, draft_named
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now

# JOINED curate:
# A person's word on lessons. None of this is open to an agent.

_APPLIES_TO: dict[str, tuple[Status, ...]] = {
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


class Decided(Struct, frozen=True, kw_only=True):
    """The `lessons` as they are now, and the ids of the `decisions` that were recorded, which `undo` takes."""

    lessons: list[LessonView]
    decisions: list[str]


def decide(store: Store, action: Action, lesson: str, note: str | None = None) -> LessonView:
    return decide_all(store, action, [lesson], note).lessons[0]


def decide_all(store: Store, action: Action, lessons: Sequence[str], note: str | None = None) -> Decided:
    """For all of them or, if one is refused, for none. A lesson that is named twice counts once."""
    if action not in get_args(Action):
        raise MemoError(f"There is no decision {action!r}. Choose from: {', '.join(get_args(Action))}.")
    if not lessons:
        raise MemoError(f"Name at least one lesson to {action}.")
    note, at = clean(note, "note"), now()
    with store.transaction() as tx:
        drafts = {name: local for name in lessons if (local := draft_named(store, tx, name))}
        named = {drafts[name].id if name in drafts else tx.lesson_id(name): drafts.get(name) for name in lessons}
        accounts = [_open_to(tx, action, each) for each, local in named.items() if not local]
        _refuse_rivals(tx, action, accounts)
        records = [
            replace(decision(tx, action, account, note), at=at)
            for account in accounts
            if (action, account.pinned) not in (("pin", True), ("unpin", False))
        ]
        tx.append(*records)
        viewer = Viewer(tx)
        views = [decide_draft(store, tx, local, action) if local else viewer.lesson(id) for id, local in named.items()]
        return Decided(lessons=views, decisions=[record.id for record in records])


def decision(tx: Transaction, action: Action, account: Account, note: str | None) -> Decision:
    """With its amounts decided, and not yet appended."""
    economy = tx.config.economy
    energy, rest = economy.terms(action, account.kind)
    old = _displaced(tx, account) if action in ("approve", "restore") else None
    absorbs = _refined_from(tx, account) if action == "approve" else None
    if absorbs and absorbs in tx.state.accounts:
        rest = rest_to_outlast(replace(old or account, kind=account.kind), tx.account(absorbs), economy)
    # Only `approve` approves a check, or a `restore` that lets in what was held.
    incidental = action == "confirm" or (action == "restore" and not account.held)
    check_waits = incidental and has_check(tx.get(Lesson, account.id)) and not account.vouched
    return Decision(
        **tx.stamp(),
        action=action,
        lesson=account.id,
        energy=_refill(account, economy) if action == "confirm" else energy,
        rest=rest,
        note=note,
        absorbs=absorbs,
        supersedes=True if old and action == "restore" else None,
        check_waits=check_waits or None,
    )


def _refill(account: Account, economy: Economy) -> float:
    """What a confirm gives if it finds the lesson empty, as it may after a merge with another branch's ticks.

    Only a lesson that could starve while a branch's ticket waits gets any, so that a merge does not undo blame.
    """
    left = ticks_left(account, economy)
    at_risk = left is not None and left <= economy.ticket_expiry
    return account.energy * at_risk if account.energy else economy.start


def _displaced(tx: Transaction, version: Account) -> Account | None:
    old = tx.state.displaced_by(version)
    return old and tx.account(old.id)


def _refuse_rivals(tx: Transaction, action: Action, accounts: Sequence[Account]) -> None:
    """One would at once replace the other, though both were announced as served."""
    places: dict[str, str] = {}
    for account in accounts if action in ("approve", "restore") else ():
        place = (tx.state.displaced_by(account) or account).id
        if (rival := places.setdefault(place, account.id)) != account.id:
            both = f"{short(rival)} and {short(account.id)}"
            raise MemoError(f"Cannot {action} both {both}: they are versions of one lesson. Choose one.")


def _open_to(tx: Transaction, action: Action, lesson: str) -> Account:
    account = eligible(tx, action, lesson)
    if action == "remove" and account.pinned:
        raise MemoError(f"Lesson {short(account.id)} is pinned. Run `darwin-memo unpin {short(account.id)}` first.")
    return account


def _refined_from(tx: Transaction, proposal: Account) -> str | None:
    """The lesson that a proposed version absorbs: the one that `learn` merged in, or whose wording it still has."""
    version = tx.get(Lesson, proposal.id)
    for source in map(tx.find, version.derived or ()):
        if isinstance(source, Lesson) and (version.source == LEARNED or source.text == version.text):
            return source.id
    return None


def eligible(tx: Transaction, action: str, lesson: str) -> Account:
    account = tx.account(tx.lesson_id(lesson))
    if account.status in _APPLIES_TO[action] or (
        action == "approve" and unapproved(tx.get(Lesson, account.id), account)
    ):
        return account
    name, current = short(account.id), tx.state.follow(account.id) or account
    advice = {
        "active": "There is nothing to do.",
        "held": f"Decide on it with `darwin-memo approve {name}` or `reject {name}`.",
        "removed": f"Bring it back with `darwin-memo restore {name}`.",
    }.get(account.status, f"It lives on as {short(current.id)}.")
    raise MemoError(f"Cannot {action} lesson {name}: it is {account.status}. {advice}")


# JOINED resolve:
# A person's choice between two lessons that look alike or contradict each other.


def resolve(store: Store, one: str, other: str, keep: str, note: str | None = None) -> Decided:
    """`keep` is one of the two, or "both". What is kept is confirmed, and what is not is removed.

    It settles this pair and nothing else: other flags stand, and so do a check's approval and record.
    """
    note, at = clean(note, "note"), now()
    with store.transaction() as tx:
        pair = first, second = eligible(tx, "resolve", one), eligible(tx, "resolve", other)
        if first.id == second.id:
            raise MemoError(f"Both ids name {short(first.id)}. Name two lessons.")
        if keep == "both":
            records = [replace(_keeping(tx, a, note), apart=b.id) for a, b in (pair, (second, first))]
        elif (kept := tx.lesson_id(keep)) in (first.id, second.id):
            records = _one_for_both(tx, *(pair if kept == first.id else (second, first)), note)
        else:
            raise MemoError(f"Keep {short(first.id)}, {short(second.id)} or both: {short(kept)} is neither.")
        tx.append(*(replace(record, at=at) for record in records))
        lessons = [Viewer(tx).lesson(each.id) for each in pair]
        return Decided(lessons=lessons, decisions=[each.id for each in records])


def _keeping(tx: Transaction, kept: Account, note: str | None) -> Decision:
    return replace(decision(tx, "confirm", kept, note), pair_only=True)


def _one_for_both(tx: Transaction, kept: Account, going: Account, note: str | None) -> list[Decision]:
    if going.pinned:
        raise MemoError(f"Lesson {short(going.id)} is pinned. Keep it, or run `darwin-memo unpin {short(going.id)}`.")
    confirmed = _keeping(tx, kept, note)
    rest = rest_to_outlast(replace(kept, energy=kept.energy or confirmed.energy), going, tx.config.economy)
    removed = decision(tx, "remove", going, ". ".join(filter(None, (f"in favour of {short(kept.id)}", note))))
    return [replace(confirmed, rest=max(confirmed.rest, rest)), removed]


# JOINED undo:
# Take decisions back, as long as nothing has been built on them.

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
