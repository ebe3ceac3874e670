"""The history as an agent gets it: fenced, and cut to a size that a prompt can afford."""

from typing import Any

from msgspec import to_builtins

from darwin_memo.base.text import within
from darwin_memo.history import browse
from darwin_memo.history.archive import Message
from darwin_memo.ledger.records import short
from darwin_memo.lessons.prompt import HISTORY_CAUTION, fenced_history
from darwin_memo.store.folder import Store

_ENTRIES, _TOKENS = 20, 250


def look_up(store: Store, query: str | None, day: str | None, identifier: str | None) -> tuple[dict[str, Any], str]:
    """Structured fields, and the same as text."""
    digest, sittings, omitted = None, [], 0
    if identifier:
        shown = browse.show(store, identifier)
        place = next((n for n, each in enumerate(shown.messages) if each.id.startswith(identifier.lower())), 0)
        near = shown.messages[max(0, place - _ENTRIES // 2) :][:_ENTRIES]
        digest, omitted = shown.digest, len(shown.messages) - len(near)
        messages = [_brief(each, each.text) for each in near]
    elif query:
        messages = [_brief(hit, hit.excerpt) for hit in browse.search(store, query, since=day, until=day)]
    else:
        found = browse.day(store, day or "today")
        digest, sittings = found.digest, found.sittings[:_ENTRIES]
        messages = [_brief(note, note.text) for note in found.notes[:_ENTRIES]]
        omitted = len(found.sittings) + len(found.notes) - len(sittings) - len(messages)
    entries = [
        *([f"Summary: {digest.text}"] if digest else []),
        *(f"[{short(each.id)}] {each.start[:16]}, {each.messages} messages: {each.opening}" for each in sittings),
        *(f"[{short(each['id'])}] {each['at'][:16]} {each['role']}: {each['text']}" for each in messages),
    ]
    fields = {"digest": digest, "sittings": sittings, "messages": messages, "omitted": omitted}
    text = fenced_history(entries, omitted) if entries else "The history has nothing on that."
    return to_builtins(fields | {"caution": HISTORY_CAUTION}), text


def _brief(message: Message, text: str) -> dict[str, str]:
    return {"id": message.id, "at": message.at, "role": message.role, "text": within(text, _TOKENS)}
