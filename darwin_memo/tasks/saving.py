"""Adds a lesson, and says what its writer should know of it."""

from msgspec.structs import asdict

from darwin_memo.lessons.add import Added, add
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.edit import shallow_glob_warnings
from darwin_memo.lessons.lookalikes import LookAlike, find_look_alikes
from darwin_memo.serving.conversation import conversation_files, current_conversation
from darwin_memo.store.folder import Store


class SavedLesson(Added, frozen=True, kw_only=True):
    """An added lesson, with the lessons that look like it and with `warnings` about globs that miss files."""

    look_alikes: list[LookAlike]
    warnings: list[str]


def add_lesson(store: Store, draft: Draft, replaces: str | None = None) -> SavedLesson:
    added = add(store, draft, replaces)
    if added.duplicate:
        return SavedLesson(**asdict(added), look_alikes=[], warnings=[])
    if draft.origin == "agent":
        _mark_as_known(store, added.id)
    return SavedLesson(
        **asdict(added), look_alikes=find_look_alikes(store, added.id), warnings=shallow_glob_warnings(store, added)
    )


def _mark_as_known(store: Store, lesson: str) -> None:
    """Notes in the conversation that the agent knows the lesson, so that it is not served its own words."""
    with store.transaction():
        if current := current_conversation(store):
            name, conversation = current
            conversation.shown_to_speaker().knows.append(lesson)
            conversation_files(store).put(name, conversation)
