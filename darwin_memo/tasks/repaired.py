"""Adds a lesson and names its look-alikes. An agent's lesson from a repair gets that repair's files and error."""

from msgspec.structs import asdict, replace

from darwin_memo.ledger.records import cues_of
from darwin_memo.lessons.add import Added, add
from darwin_memo.lessons.compare.lookalikes import LookAlike, looking_like
from darwin_memo.lessons.draft import Draft, draft
from darwin_memo.store.folder import Store
from darwin_memo.tasks.served import Told, conversations, served_shelf


class Compared(Added, frozen=True, kw_only=True):
    look_alikes: list[LookAlike]


def add_lesson(store: Store, given: Draft, replaces: str | None = None) -> Compared:
    added = _add(store, given, replaces)
    return Compared(**asdict(added), look_alikes=[] if added.duplicate else looking_like(store, added.id))


def _add(store: Store, given: Draft, replaces: str | None) -> Added:
    """The first lesson after the stop hook's question is taken for its answer. What the agent gives itself stays."""
    name, conversation = next(conversations(store), ("", None)) if given.origin == "agent" else ("", None)
    if not conversation:
        return add(store, given, replaces)
    if repair := conversation.repair:
        cues = draft(given.text, paths=repair.paths, on_error=[repair.cue] if repair.cue else None)
        given = replace(given, paths=given.paths or cues.paths)
        given = given if cues_of(given) else replace(given, on_error=cues.on_error)
    added = add(store, given, replaces)
    with store.transaction():
        if conversation := served_shelf(store).get(name):
            conversation.repair = None
            conversation.told.setdefault(conversation.speaker, Told()).wrote += [] if added.duplicate else [added.id]
            served_shelf(store).put(name, conversation)
    return added
