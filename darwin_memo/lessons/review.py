"""What waits for a person's review apart from held lessons: this machine's drafts, and what `learn` proposed.

A tick draws drafts from this machine's notes, and `import` from Claude Code's memory. Approval is their only way into
the store.
"""

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Action, Decision, Learning, Lesson, cues_of, order, short
from darwin_memo.ledger.state import Status
from darwin_memo.lessons.add import find_precedent, new_lesson
from darwin_memo.lessons.draft import Draft, make_draft, screen_lesson
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.transaction import Transaction

# The `source` of a lesson that `learn` proposed.
LEARNED = "learn"
# Why a note that was imported as a draft needs approval.
FROM_MEMORY = "it came from Claude Code's personal memory"


class Doubted(Struct, frozen=True):
    """An active lesson, and the evidence on which `learn` proposes to remove it."""

    id: str
    text: str
    evidence: tuple[str, ...]


def open_drafts(store: Store, tx: Transaction) -> list[LocalDraft]:
    """This machine's drafts that nobody has decided on, oldest first."""
    waiting = [local for local in store.drafts if not local.decided and local.id not in tx.state.accounts]
    return sorted(waiting, key=lambda local: local.at)


def find_draft(store: Store, tx: Transaction, prefix: str) -> LocalDraft | None:
    """The open draft whose id begins with a prefix. It is an error if another draft's or a lesson's does too."""
    start = prefix.strip().lower()
    matches = [local for local in open_drafts(store, tx) if local.id.startswith(start)]
    if not start or not matches:
        return None
    if len(matches) > 1 or any(lesson_id.startswith(start) for lesson_id in tx.state.accounts):
        raise MemoError(f"The id {prefix!r} is ambiguous. Give more of it.")
    return matches[0]


def view_draft(local: LocalDraft) -> LessonView:
    status: Status
    if local.decided:
        status = "removed"
        reason = "Rejected. It will not be drafted again."
    elif local.batch:
        status = "held"
        reason = "From Claude Code's personal memory, and on this machine only. Approval commits its text."
        if suspicion := screen_lesson(as_draft(local)):
            reason += f" Take care: {suspicion}."
    else:
        status = "held"
        basis = "a failure that recurs" if local.on_error else f"{len(local.evidence)} notes or corrections"
        reason = f"Drafted from {basis} on this machine. Approval commits its text."
    return LessonView(
        id=local.id,
        text=local.text,
        when=local.when,
        kind=local.kind,
        paths=local.paths,
        origin=local.origin,
        source=local.source,
        status=status,
        energy=0.0,
        pinned=False,
        reason=reason,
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
    """Closes a draft. An approved one becomes a lesson with the same id, unless a lesson says the same already.

    An imported note becomes a held lesson, for the caller to approve. One that is turned down loses its words.
    """
    if action not in ("approve", "reject", "remove"):
        raise MemoError(f"Cannot {action} {short(local.id)}: it is a draft. Approve, edit or reject it.")
    decided = replace(local, decided=True)
    kept = local.blanked() if local.batch and action != "approve" else decided
    tx.afterwards.append(lambda: store.drafts.put(local.id, kept))
    if action != "approve":
        return view_draft(decided)
    ready = as_draft(local)
    existing, _ = find_precedent(tx, ready)
    if existing is None:
        lesson = new_lesson(tx, ready, held=FROM_MEMORY if local.batch else None, batch=local.batch)
        tx.append(replace(lesson, id=local.id))
    return Viewer(tx).lesson(existing or local.id)


def as_draft(local: LocalDraft) -> Draft:
    draft = make_draft(
        local.text, when=local.when, kind=local.kind, paths=local.paths, origin=local.origin, source=local.source
    )
    return replace(draft, on_error=local.on_error or None)


def edit_draft(store: Store, local: LocalDraft, new: Draft) -> LessonView:
    if any(cue != "on_error" for cue in cues_of(new)):
        raise MemoError(f"{short(local.id)} is a draft, which can only have on_error. Approve it, then add the rest.")
    edited = replace(local, text=new.text, when=new.when, kind=new.kind, paths=new.paths, on_error=new.on_error or ())
    store.drafts.put(local.id, edited)
    return view_draft(edited)


def held_proposals(store: Store) -> list[str]:
    """The ids of the proposals that one command may decide together. A suspicious one must be decided by itself."""
    with store.transaction() as tx:
        proposals = waiting_proposals(tx)
    lesson_ids = []
    for lesson_id, suspicion in proposals.items():
        if suspicion:
            store.tell(f"Left out {short(lesson_id)}: {suspicion}. Decide on it by its id.")
        else:
            lesson_ids.append(lesson_id)
    if not lesson_ids:
        raise MemoError("No proposal of `learn` is waiting. See what else waits with: darwin-memo review")
    return lesson_ids


def waiting_proposals(tx: Transaction) -> dict[str, str | None]:
    """Maps the id of each held lesson that `learn` proposed to what is suspicious in it, if anything.

    They are found through the records of `learn`'s runs, since a lesson's own fields could be forged.
    """
    proposals = {}
    for run in tx.every(Learning):
        for lesson_id in run.proposed:
            account = tx.state.follow(lesson_id)
            if account and account.status == "held":
                proposals[account.id] = screen_lesson(tx.get(Lesson, account.id))
    return proposals


def doubted_lessons(tx: Transaction) -> list[Doubted]:
    """The lessons that `learn` proposes to remove. A later decision on one, or a new version of it, ends the doubt."""
    runs = [run for run in tx.every(Learning) if run.doubted]
    if not runs:
        return []
    last_decided = {decision.lesson: order(decision) for decision in tx.every(Decision)}
    doubted = {}
    for run in runs:
        for doubt in run.doubted:
            account = tx.state.accounts.get(doubt.lesson)
            was_answered = doubt.lesson in last_decided and last_decided[doubt.lesson] > order(run)
            if account and account.status == "active" and not was_answered:
                doubted[account.id] = Doubted(account.id, tx.get(Lesson, account.id).text, doubt.evidence)
    return list(doubted.values())
