"""Puts the lessons that conversations have met on the ticket of the change that holds their work."""

from collections.abc import Collection, Iterator
from functools import partial

from darwin_memo.checks.catches import note_files, open_notes
from darwin_memo.cues.changes import fork_point
from darwin_memo.cues.lines import covers
from darwin_memo.ledger.records import Exposure, Lesson
from darwin_memo.ledger.state import TicketState
from darwin_memo.serving.conversation import DAY, Conversation, Work, conversation_files, conversations
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import (
    Caller,
    Serving,
    current_branch,
    is_unseen,
    last_serving,
    record_served,
    stayed_behind,
    tickets_at_hand,
)

# A person may well commit on Monday what an agent wrote on Friday.
_UNCOMMITTED_SECONDS = 7 * DAY


def ticket_work(store: Store, tx: Transaction, files: Collection[str], also: Collection[str] = ()) -> None:
    """Records what the conversations met that edited any of these files, or were told any of the lessons `also`."""
    if not store.writable:
        return
    for name, conversation in conversations(store, _UNCOMMITTED_SECONDS):
        named = [lesson for lesson in also if lesson in _met_by(conversation)]
        parts = dict(_work_at_hand(store, conversation, files))
        if named or any(work.edited for work in parts.values()):
            _record(store, tx, conversation, list(parts.values()), files, named)
            conversation.work = {branch: work for branch, work in conversation.work.items() if branch not in parts}
            conversation.tokens = 0
            tx.afterwards.append(partial(conversation_files(store).put, name, conversation))


def ticket_catches(store: Store, tx: Transaction, files: Collection[str] | None = None, parent: str = "HEAD") -> None:
    """Records the findings that `check` has shown in the work that these files, or else the branch, go on with.

    They reach even a ticket that git has seen, since no other machine could learn of them.
    """
    for name, note in open_notes(store) if store.writable else ():
        paths = note.paths if files is None else files
        lessons = tuple(lesson for lesson in note.lessons if lesson in tx.state.accounts)
        if lessons and note.goes_on_in(current_branch(store.git), store.git.resolve(parent), paths):
            serving = Serving(lessons, sights=dict.fromkeys(lessons, ("finding",)), places=note.places)
            base = fork_point(store, heads=[parent])
            note.ticket = record_served(store, tx, Caller(), base, serving, _ticket_of_the_change(store, tx))
            tx.afterwards.append(partial(note_files(store).put, name, note))


def edited_lately(store: Store) -> set[str]:
    """The files that any conversation has edited."""
    return {path for _, conversation in conversations(store, _UNCOMMITTED_SECONDS) for path in conversation.edited}


def _met_by(conversation: Conversation) -> set[str]:
    return set(conversation.shown).union(*(work.brought for work in conversation.work.values()))


def _work_at_hand(store: Store, conversation: Conversation, files: Collection[str]) -> Iterator[tuple[str, Work]]:
    """By branch: the work that is in these files, and what was met before any edit."""
    for branch, work in conversation.work.items():
        is_elsewhere = work.edited and not any(path in files for path in work.edited)
        if not is_elsewhere and not stayed_behind(store, branch, work.head, work.began):
            yield branch, work


def _record(
    store: Store,
    tx: Transaction,
    conversation: Conversation,
    parts: list[Work],
    files: Collection[str],
    named: list[str],
) -> None:
    """A ticket that git has seen stays as it is, so that a change has one file of ours, however many its commits."""
    serving = _serving(tx, conversation, parts, files, named)
    ticket = _ticket_of_the_change(store, tx)
    if not (serving.served or serving.briefed or serving.holdout):
        return
    if ticket and not named and not is_unseen(store, tx, ticket, last_serving(tx, ticket)):
        return
    base = parts[0].head if parts else store.git.resolve()
    if not store.git.is_ancestor(base, "HEAD"):
        base = fork_point(store)
    record_served(store, tx, Caller(), base, serving, ticket)


def _ticket_of_the_change(store: Store, tx: Transaction) -> TicketState | None:
    """The newest one at hand. A branch that is stacked on another has that one's ticket too, and needs its own."""
    own_names = (current_branch(store.git), store.default_branch())
    for ticket in reversed(tickets_at_hand(store, tx)):
        if ticket.task in own_names or not store.git.commit(f"refs/heads/{ticket.task}"):
            return ticket
        if is_unseen(store, tx, ticket, last_serving(tx, ticket)):
            return ticket
    return None


def _serving(
    tx: Transaction, conversation: Conversation, parts: list[Work], files: Collection[str], named: list[str]
) -> Serving:
    """The lessons that cues brought, then those of the brief whose paths the work touched."""
    accounts = tx.state.accounts
    serving = Serving(tokens=conversation.tokens)
    for work in parts:
        brought = tuple(lesson for lesson in work.brought if lesson in accounts)
        sights = {lesson: seen for lesson, seen in work.sights.items() if lesson in accounts}
        serving = serving.plus(Serving(brought, tuple(work.firsts), sights))
    shown = tuple(lesson for lesson in conversation.shown if lesson in accounts)
    touched = tuple(lesson for lesson in shown if lesson in named or is_touched(tx, lesson, files))
    serving = serving.plus(Serving(touched, briefed=shown))
    if conversation.withheld is None:
        return serving
    eligible = tuple(lesson for lesson in serving.served if not accounts[lesson].pinned)
    exposure = Exposure(withheld=conversation.withheld, eligible=eligible, tokens=conversation.tokens)
    if conversation.withheld:
        serving = serving.only({lesson for lesson in (*serving.served, *shown) if accounts[lesson].pinned})
    return serving.plus(Serving(holdout=exposure))


def is_touched(tx: Transaction, lesson: str, files: Collection[str]) -> bool:
    """Whether any of the files lies under the lesson's paths. One without paths is about them all."""
    return any(map(covers(tx.state.paths(lesson, tx.get(Lesson, lesson).paths)), files))


def ticket_branch_work(store: Store, tx: Transaction, also: Collection[str] = ()) -> None:
    """Does what git's hook does, for a command that needs the ticket before a commit, or where no hook ran."""
    recent = [conversation for _, conversation in conversations(store, _UNCOMMITTED_SECONDS)]
    edited = {path for conversation in recent for work in conversation.work.values() for path in work.edited}
    if edited or also:
        ticket_work(store, tx, edited, also)
    ticket_catches(store, tx)
