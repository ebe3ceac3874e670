"""Adds a lesson, and says what its writer should know of it."""

from msgspec.structs import asdict

from darwin_memo.lessons.add import Added, add
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.edit import shallow_globs
from darwin_memo.lessons.lookalikes import LookAlike, looking_like
from darwin_memo.serving.conversation import conversation_files, current_conversation
from darwin_memo.store.folder import Store


class Compared(Added, frozen=True, kw_only=True):
    """An added lesson, with the lessons that look like it and with `warnings` about globs that miss files."""

    look_alikes: list[LookAlike]
    warnings: list[str]


def add_lesson(store: Store, draft: Draft, replaces: str | None = None) -> Compared:
    added = add(store, draft, replaces)
    if added.duplicate:
        return Compared(**asdict(added), look_alikes=[], warnings=[])
    if draft.origin == "agent":
        _mark_as_known(store, added.id)
    return Compared(**asdict(added), look_alikes=looking_like(store, added.id), warnings=shallow_globs(store, added))


def _mark_as_known(store: Store, lesson: str) -> None:
    """Notes in the conversation that the agent knows the lesson, so that it is not served its own words."""
    with store.transaction():
        if current := current_conversation(store):
            name, conversation = current
            conversation.speakers_context().knows.append(lesson)
            conversation_files(store).put(name, conversation)
