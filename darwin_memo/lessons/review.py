"""Review the drafts that a tick drew from this machine's notes. Approval is their only way into the store."""

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Action, Decision, Learning, Lesson, order, short
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import Draft, draft, screen
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.transaction import Transaction

# JOINED review:
# Review the drafts that a tick drew from this machine's notes. Approval is their only way into the store.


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


# JOINED learned:
# What `learn` proposed, and no person has decided on.

# The `source` of a proposal.
LEARNED = "learn"


class Doubted(Struct, frozen=True):
    """An active lesson, and the evidence on which `learn` proposes to remove it."""

    id: str
    text: str
    evidence: tuple[str, ...]


def held_proposals(store: Store) -> list[str]:
    """The ids that one command may decide together."""
    with store.transaction() as tx:
        proposals = waiting_proposals(tx)
    waiting = []
    for lesson, suspicion in proposals.items():
        if suspicion:
            store.tell(f"Left out {short(lesson)}: {suspicion}. Decide on it by its id.")
        else:
            waiting.append(lesson)
    if not waiting:
        raise MemoError("No proposal of `learn` is waiting. See what else waits with: darwin-memo review")
    return waiting


def waiting_proposals(tx: Transaction) -> dict[str, str | None]:
    """By id, with what is suspect in each. A lesson's own fields could be forged, so the runs name them."""
    proposed = (lesson for run in tx.every(Learning) for lesson in run.proposed)
    accounts = filter(None, map(tx.state.follow, proposed))
    return {account.id: screen(tx.get(Lesson, account.id)) for account in accounts if account.status == "held"}


def doubted_lessons(store: Store) -> list[Doubted]:
    with store.transaction() as tx:
        return doubted_in(tx)


def doubted_in(tx: Transaction) -> list[Doubted]:
    """A later decision on the lesson, or a new version of it, ends the doubt."""
    doubted = {}
    doubts = [(doubt, order(run)) for run in tx.every(Learning) for doubt in run.doubted]
    decided = {decision.lesson: order(decision) for decision in tx.every(Decision)} if doubts else {}
    for doubt, raised in doubts:
        account = tx.state.accounts.get(doubt.lesson)
        if account and account.status == "active" and decided.get(doubt.lesson, raised) <= raised:
            doubted[account.id] = Doubted(account.id, tx.get(Lesson, account.id).text, doubt.evidence)
    return list(doubted.values())
