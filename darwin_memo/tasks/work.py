"""Records the lessons that hooks showed to conversations on the ticket of the change that holds their work."""

from collections.abc import Collection, Iterable
from functools import partial

from msgspec.structs import replace

from darwin_memo.checks.catches import note_files, open_notes
from darwin_memo.cues.changes import fork_point
from darwin_memo.cues.lines import lesson_path_test
from darwin_memo.ledger.records import Exposure, Lesson
from darwin_memo.ledger.state import TicketState
from darwin_memo.serving.conversation import DAY, Conversation, Work, conversation_files, recent_conversations
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import (
    Caller,
    Serving,
    is_unseen,
    last_serving,
    record_served,
    stayed_behind,
    tickets_at_hand,
)

# A person may well commit on Monday what an agent wrote on Friday.
_MAX_UNCOMMITTED_SECONDS = 7 * DAY


def record_work(store: Store, tx: Transaction, files: Collection[str]) -> None:
    """Records what was shown to the conversations that edited any of these files."""
    _record_conversations(store, tx, recent_conversations(store, _MAX_UNCOMMITTED_SECONDS), files)


def record_branch_work(store: Store, tx: Transaction, lessons: Collection[str] = ()) -> None:
    """Does what git's hook does, for a command that needs the ticket before a commit, or where no hook ran.

    A conversation that was shown one of the `lessons` counts even if it has edited nothing.
    """
    recent = list(recent_conversations(store, _MAX_UNCOMMITTED_SECONDS))
    edited: set[str] = set()
    for _, conversation in recent:
        for work in conversation.work.values():
            edited.update(work.edited)
    if edited or lessons:
        _record_conversations(store, tx, recent, edited, lessons)
    record_catches(store, tx)


def record_catches(store: Store, tx: Transaction, files: Collection[str] | None = None, parent: str = "HEAD") -> None:
    """Records the findings that `check` has shown in the work that these files, or else the branch, go on with.

    They reach even a ticket that git has seen, since no other machine could learn of them.
    """
    if not store.writable:
        return
    for name, note in open_notes(store):
        paths = note.paths if files is None else files
        lessons = _known_lessons(tx, note.lessons)
        if lessons and note.is_continued_by(store.git.working_branch(), store.git.resolve(parent), paths):
            serving = Serving(lessons, sights=dict.fromkeys(lessons, ("finding",)), places=note.places)
            base = fork_point(store, heads=[parent])
            note.ticket = record_served(store, tx, Caller(), base, serving, _ticket_of_the_change(store, tx))
            tx.afterwards.append(partial(note_files(store).put, name, note))


def recently_edited_files(store: Store) -> set[str]:
    """The files that any recent conversation has edited."""
    edited: set[str] = set()
    for _, conversation in recent_conversations(store, _MAX_UNCOMMITTED_SECONDS):
        edited.update(conversation.edited)
    return edited


def _record_conversations(
    store: Store,
    tx: Transaction,
    recent: Iterable[tuple[str, Conversation]],
    files: Collection[str],
    lessons: Collection[str] = (),
) -> None:
    """Moves to the ticket the work of each conversation that edited one of the files or saw one of the lessons."""
    if not store.writable:
        return
    for name, conversation in recent:
        named = [lesson for lesson in lessons if _was_shown(conversation, lesson)]
        work_by_branch = _work_at_hand(store, conversation, files)
        parts = list(work_by_branch.values())
        if not named and not any(work.edited for work in parts):
            continue
        _record_conversation(store, tx, conversation, parts, files, named)
        for branch in work_by_branch:
            del conversation.work[branch]
        conversation.tokens = 0
        tx.afterwards.append(partial(conversation_files(store).put, name, conversation))


def _was_shown(conversation: Conversation, lesson: str) -> bool:
    return lesson in conversation.shown or any(lesson in work.brought for work in conversation.work.values())


def _work_at_hand(store: Store, conversation: Conversation, files: Collection[str]) -> dict[str, Work]:
    """By branch: the work that is in these files, and that which has no edit yet, unless it stayed on its branch."""
    at_hand = {}
    for branch, work in conversation.work.items():
        is_in_other_files = work.edited and not any(path in files for path in work.edited)
        if not is_in_other_files and not stayed_behind(store, branch, work.head, work.began):
            at_hand[branch] = work
    return at_hand


def _record_conversation(
    store: Store,
    tx: Transaction,
    conversation: Conversation,
    parts: list[Work],
    files: Collection[str],
    named: list[str],
) -> None:
    """Joins the change's ticket, or opens one.

    Unless lessons were `named`, a ticket that git has seen stays as it is. So a change has one file of ours, however
    many its commits.
    """
    serving = _serving_of(tx, conversation, parts, files, named)
    if not (serving.served or serving.briefed or serving.holdout):
        return
    ticket = _ticket_of_the_change(store, tx)
    if ticket and not named and not is_unseen(store, tx, ticket, last_serving(tx, ticket)):
        return
    base = parts[0].head if parts else store.git.resolve()
    if not store.git.is_ancestor(base, "HEAD"):
        base = fork_point(store)
    record_served(store, tx, Caller(), base, serving, ticket)


def _serving_of(
    tx: Transaction, conversation: Conversation, parts: list[Work], files: Collection[str], named: list[str]
) -> Serving:
    """The lessons that cues brought, then those of the brief that were named or whose paths the work touched."""
    accounts = tx.state.accounts
    serving = Serving(tokens=conversation.tokens)
    for work in parts:
        sights = {lesson: work.sights[lesson] for lesson in work.sights if lesson in accounts}
        brought = Serving(served=_known_lessons(tx, work.brought), firsts=tuple(work.firsts), sights=sights)
        serving = serving.plus(brought)
    shown = _known_lessons(tx, conversation.shown)
    touched = tuple(lesson for lesson in shown if lesson in named or is_touched(tx, lesson, files))
    serving = serving.plus(Serving(served=touched, briefed=shown))
    if conversation.withheld is None:
        return serving

    eligible = tuple(lesson for lesson in serving.served if not accounts[lesson].pinned)
    if conversation.withheld:
        pinned = {lesson for lesson in serving.served + shown if accounts[lesson].pinned}
        serving = serving.only(pinned)
    exposure = Exposure(withheld=conversation.withheld, eligible=eligible, tokens=conversation.tokens)
    return replace(serving, holdout=exposure)


def _known_lessons(tx: Transaction, lessons: Iterable[str]) -> tuple[str, ...]:
    """Those of the lessons that this store has."""
    return tuple(lesson for lesson in lessons if lesson in tx.state.accounts)


def _ticket_of_the_change(store: Store, tx: Transaction) -> TicketState | None:
    """The newest ticket at hand. A branch that is stacked on another has that one's ticket too, and needs its own."""
    own_names = (store.git.working_branch(), store.default_branch())
    for ticket in reversed(tickets_at_hand(store, tx.pending())):
        is_of_another_branch = ticket.task not in own_names and store.git.commit(f"refs/heads/{ticket.task}")
        if not is_of_another_branch or is_unseen(store, tx, ticket, last_serving(tx, ticket)):
            return ticket
    return None


def is_touched(tx: Transaction, lesson: str, files: Collection[str]) -> bool:
    """Whether any of the files lies under the lesson's paths. One without paths is about them all."""
    is_covered = lesson_path_test(paths_of(tx, lesson))
    return any(is_covered(file) for file in files)


def paths_of(tx: Transaction, lesson: str) -> tuple[str, ...]:
    """The lesson's paths, as they are after the moves that ticks have followed."""
    return tx.state.paths(lesson, tx.get(Lesson, lesson).paths)
