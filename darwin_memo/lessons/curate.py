"""A person's word on a lesson. None of this is open to an agent."""

from collections.abc import Sequence
from typing import Any

from darwin_memo.base.errors import MemoError
from darwin_memo.base.user_text import clean
from darwin_memo.ledger.flags import unapproved
from darwin_memo.ledger.records import Action, Decision, Lesson, cues_of, short
from darwin_memo.ledger.state import Account, Status
from darwin_memo.lessons.add import append_lesson
from darwin_memo.lessons.draft import draft as new_draft
from darwin_memo.lessons.holding import screen
from darwin_memo.lessons.review import decide_draft, draft_named, edit_draft, view_draft
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_APPLIES_TO: dict[str, tuple[Status, ...]] = {
    "edit": ("active", "held"),
    "pin": ("active",),
    "unpin": ("active",),
    "confirm": ("active",),
    "refute": ("active",),
    "remove": ("active", "held"),
    "restore": ("removed", "merged"),
    "approve": ("held",),
    "reject": ("held",),
}


def decide(store: Store, action: Action, lesson: str, note: str | None = None) -> LessonView:
    note = clean(note, "note")
    with store.transaction() as tx:
        if local := draft_named(store, tx, lesson):
            return decide_draft(store, tx, local, action)
        account = _eligible(tx, action, lesson)
        if action == "remove" and account.pinned:
            raise MemoError(f"Lesson {short(account.id)} is pinned. Run `darwin-memo unpin {short(account.id)}` first.")
        if (action, account.pinned) not in (("pin", True), ("unpin", False)):
            energy, rest = tx.config.economy.terms(action, account.kind)
            absorbs = _refined_from(tx, account) if action == "approve" else None
            tx.append(
                Decision(
                    **tx.stamp(), action=action, lesson=account.id, energy=energy, rest=rest, note=note, absorbs=absorbs
                )
            )
        return Viewer(tx).lesson(account.id)


def edit(
    store: Store,
    lesson: str,
    text: str | None = None,
    *,
    when: str | None = None,
    kind: str | None = None,
    paths: Sequence[str] | None = None,
    **cues: Sequence[str] | None,
) -> LessonView:
    """Write a new version, which inherits balance and clocks. An empty `when`, `paths` or cue clears it."""
    with store.transaction() as tx:
        local = draft_named(store, tx, lesson)
        old = view_draft(local) if local else Viewer(tx).lesson(_eligible(tx, "edit", lesson).id)
        given: dict[str, Any] = {cue: patterns for cue, patterns in cues.items() if patterns is not None}
        draft = new_draft(
            old.text if text is None else text,
            when=old.when if when is None else when,
            kind=kind or old.kind,
            paths=old.paths if paths is None else paths,
            source=old.source,
            **cues_of(old) | given,
        )
        same = (draft.text, draft.when, draft.kind, draft.paths) == (old.text, old.when, old.kind, old.paths)
        if same and cues_of(draft) == cues_of(old):
            raise MemoError(
                f"Lesson {short(old.id)} says exactly that already. Give a new text, when, kind, path or cue."
            )
        if local and cues_of(draft).keys() - {"on_error"}:
            raise MemoError(f"{short(old.id)} is a draft, which can only have on_error. Approve it, then add the rest.")
        if local:
            return edit_draft(store, local, draft)
        held = None if old.status == "held" or screen(old) else screen(draft)
        version = append_lesson(tx, draft, held=held, replaces=old.id, derived=old.derived or None)
        return Viewer(tx).lesson(version.id)


def _refined_from(tx: Transaction, proposal: Account) -> str | None:
    """The lesson whose wording a proposed version took, if the two still have the same."""
    version = tx.get(Lesson, proposal.id)
    sources = (tx.find(each) for each in version.derived or ())
    return next((each.id for each in sources if isinstance(each, Lesson) and each.text == version.text), None)


def _eligible(tx: Transaction, action: str, lesson: str) -> Account:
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
