"""Review the drafts that a tick drew from this machine's notes. Approval is their only way into the store."""

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Action, short
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import Draft, draft
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.drafts import LocalDraft
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction


def open_drafts(store: Store, tx: Transaction) -> list[LocalDraft]:
    waiting = (each for each in store.drafts if not each.decided and each.id not in tx.state.accounts)
    return sorted(waiting, key=lambda each: each.at)


def draft_named(store: Store, tx: Transaction, prefix: str) -> LocalDraft | None:
    """The one draft with this id, unless a lesson's id begins the same."""
    start = prefix.strip().lower()
    found = [each for each in open_drafts(store, tx) if start and each.id.startswith(start)]
    if found[1:] or (found and any(each.startswith(start) for each in tx.state.accounts)):
        raise MemoError(f"The id {prefix!r} is ambiguous. Give more of it.")
    return found[0] if found else None


def view_draft(local: LocalDraft) -> LessonView:
    origin = "a failure that recurs" if local.on_error else f"{len(local.evidence)} notes or corrections"
    waiting = f"Drafted from {origin} on this machine. Approval commits its text."
    return LessonView(
        id=local.id,
        text=local.text,
        when=local.when,
        kind=local.kind,
        paths=local.paths,
        origin=local.origin,
        source="notes",
        status="removed" if local.decided else "held",
        energy=0.0,
        pinned=False,
        reason="Rejected. It will not be drafted again." if local.decided else waiting,
        ticks_left=None,
        created=local.at,
        last_seen=None,
        last_confirmed=None,
        tasks=0,
        broke=0,
        disputed=False,
        successor=None,
        flags=[],
        derived=local.evidence,
        draft=True,
        on_error=local.on_error,
    )


def decide_draft(store: Store, tx: Transaction, local: LocalDraft, action: Action) -> LessonView:
    if action not in ("approve", "reject", "remove"):
        raise MemoError(f"Cannot {action} {short(local.id)}: it is a draft. Approve, edit or reject it.")
    decided = replace(local, decided=True)
    tx.afterwards.append(lambda: store.drafts.put(local.id, decided))
    if action != "approve":
        return view_draft(decided)
    ready = draft(local.text, when=local.when, kind=local.kind, paths=local.paths, origin=local.origin, source="notes")
    ready = replace(ready, on_error=local.on_error or None)
    existing, _ = precedent(tx, ready)
    if existing is None:
        tx.append(replace(new_lesson(tx, ready), id=local.id))
    return Viewer(tx).lesson(existing or local.id)


def edit_draft(store: Store, local: LocalDraft, new: Draft) -> LessonView:
    edited = replace(local, text=new.text, when=new.when, kind=new.kind, paths=new.paths, on_error=new.on_error or ())
    store.drafts.put(local.id, edited)
    return view_draft(edited)
