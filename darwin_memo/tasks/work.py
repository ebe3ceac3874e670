"""Records the lessons that hooks showed to conversations on the ticket of the change that holds their work."""

from collections.abc import Collection, Iterable
from functools import partial

from msgspec.structs import replace

from darwin_memo.checks.catches import note_files, open_notes
from darwin_memo.cues.changes import changed_words, fork_point, in_work_tree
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
_MAX_LEFT_OVER = 10


def record_work(store: Store, tx: Transaction, files: Collection[str], parent: str) -> None:
    """Records what was shown to the conversations whose edits are in a commit of these files on top of `parent`."""
    if not store.writable:
        return
    base = store.git.resolve(parent)
    for name, conversation in recent_conversations(store, _MAX_UNCOMMITTED_SECONDS):
        in_commit = _surviving_edits(store, conversation.all_work(), files, base)
        if not in_commit:
            continue
        parts = _take_work_at_hand(store, conversation, in_commit)
        parts += _take_left_over_work(conversation, in_commit, base)
        if any(work.edited for work in parts):
            _record_conversation(store, tx, conversation, parts, files, named=[])
            _keep_left_over_work(conversation, parts, in_commit)
            _save_afterwards(store, tx, name, conversation)


def record_branch_work(store: Store, tx: Transaction, lessons: Collection[str] = ()) -> None:
    """Does what git's hook does, for a command that needs the ticket before a commit, or where no hook ran.

    A conversation that was shown one of the `lessons` counts even if it has edited nothing.
    """
    if not store.writable:
        return
    recent = list(recent_conversations(store, _MAX_UNCOMMITTED_SECONDS))
    edited: set[str] = set()
    for _, conversation in recent:
        for work in conversation.work.values():
            edited.update(_surviving_edits(store, [work], work.edited, work.head))
    for name, conversation in recent:
        named = [lesson for lesson in lessons if _was_shown(conversation, lesson)]
        parts = _take_work_at_hand(store, conversation, edited)
        if named or any(work.edited for work in parts):
            _record_conversation(store, tx, conversation, parts, edited, named)
            _save_afterwards(store, tx, name, conversation)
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


def _was_shown(conversation: Conversation, lesson: str) -> bool:
    return lesson in conversation.shown or any(lesson in work.brought for work in conversation.work.values())


def _surviving_edits(store: Store, parts: list[Work], files: Collection[str], base: str) -> set[str]:
    """Those of the files that the work edited, and whose change since `base` still has that edit.

    An edit survives a formatter and a correction, so half of its words are enough.
    """
    edits = [(work, path) for work in parts for path in work.edited if path in files]
    paths = {path for _, path in edits}
    if not (paths and store.git.commit(base)):
        return paths
    changed = in_work_tree(store, base, *paths)
    words_now = {file.path: changed_words(file) for file in changed}
    surviving = {file.path for file in changed if file.deleted}  # It may have been renamed, with the edit.
    for work, path in edits:
        words = work.words.get(path, [])
        remaining = words_now.get(path, set()).intersection(words)
        if 2 * len(remaining) >= len(words):
            surviving.add(path)
    return surviving


def _take_work_at_hand(store: Store, conversation: Conversation, files: Collection[str]) -> list[Work]:
    """Takes out the work that is in these files, and that which has no edit yet, unless it stayed on its branch."""
    at_hand = []
    for branch, work in list(conversation.work.items()):
        is_in_other_files = work.edited and not work.has_edited_any(files)
        if not is_in_other_files and not stayed_behind(store, branch, work.head, work.began):
            at_hand.append(conversation.work.pop(branch))
    return at_hand


def _take_left_over_work(conversation: Conversation, files: Collection[str], base: str) -> list[Work]:
    """Takes out what earlier commits left over in these files. As a task, it begins at `base`."""
    taken = [replace(work, head=base) for work in conversation.left_over if work.has_edited_any(files)]
    conversation.left_over = [work for work in conversation.left_over if not work.has_edited_any(files)]
    return taken


def _keep_left_over_work(conversation: Conversation, parts: list[Work], committed: Collection[str]) -> None:
    """Keeps the edits that the commit leaves out, which may go to another branch. Evidence counts only once."""
    for work in parts:
        uncommitted = [path for path in work.edited if path not in committed]
        if uncommitted:
            conversation.left_over.append(replace(work, edited=uncommitted, sights={}))
    del conversation.left_over[:-_MAX_LEFT_OVER]


def _save_afterwards(store: Store, tx: Transaction, name: str, conversation: Conversation) -> None:
    """Saves a conversation whose work, with its tokens, is now on a ticket."""
    conversation.tokens = 0
    tx.afterwards.append(partial(conversation_files(store).put, name, conversation))


def _record_conversation(
    store: Store,
    tx: Transaction,
    conversation: Conversation,
    parts: list[Work],
    files: Collection[str],
    named: list[str],
) -> None:
    """Joins the change's ticket, or opens one.

    Unless lessons were `named`, a ticket that is complete takes only new evidence, such as a finding. So most changes
    have one file of ours, however many their commits.
    """
    serving = _serving_of(tx, conversation, parts, files, named)
    if not (serving.served or serving.briefed or serving.holdout):
        return
    ticket = _ticket_of_the_change(store, tx)
    if ticket and not named and _is_complete(store, tx, ticket):
        serving = serving.only(serving.sights)
        if not serving.served:
            return
    base = parts[0].head if parts else store.git.resolve()
    if not store.git.is_ancestor(base, "HEAD"):
        base = fork_point(store)
    record_served(store, tx, Caller(), base, serving, ticket)


def _is_complete(store: Store, tx: Transaction, ticket: TicketState) -> bool:
    """Whether git has seen the ticket of this branch's change.

    On the default branch each commit is a change of its own, so a ticket that git has seen may be another agent's.
    """
    if store.git.working_branch() == store.default_branch():
        return False
    return not is_unseen(store, tx, ticket, last_serving(tx, ticket))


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
