"""A person's word on lessons. None of this is open to an agent."""

from collections.abc import Sequence
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.user_text import clean
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.flags import unapproved
from darwin_memo.ledger.merges import rest_to_outlast
from darwin_memo.ledger.records import Action, Decision, Lesson, has_check, short
from darwin_memo.ledger.state import Account, Status
from darwin_memo.ledger.upkeep import ticks_left
from darwin_memo.lessons.learned import LEARNED
from darwin_memo.lessons.review import decide_draft, draft_named
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now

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
