"""Which lesson each private note became, so that one that was rejected or erased is not offered again.

This stays on the machine, since a note's key would give away what `forget` has erased.
"""

from collections.abc import Iterable, Mapping

from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import text_key
from darwin_memo.lessons.draft import Draft
from darwin_memo.store.folder import Store
from darwin_memo.store.shelf import Shelf
from darwin_memo.store.transaction import Transaction


class Offers:
    def __init__(self, store: Store, tx: Transaction, keys: Mapping[tuple[str | None, str], str]) -> None:
        """`keys` name the notes of this import, by their drafts' source and text."""
        self._keys = {note: text_key(key) for note, key in keys.items()}
        self._offered = Shelf(store.kept, "offered", int, store.tell)
        self._refused: set[int] = set()
        if keys:
            forgotten = tx.forgotten()
            for lesson, key in self._offered.items():
                account = tx.state.follow(lesson)
                if lesson in forgotten or (account and account.removed_by in ("reject", "remove")):
                    self._refused.add(key)

    def has(self, draft: Draft) -> bool:
        return (draft.source, draft.text) in self._keys

    def was_refused(self, draft: Draft) -> bool:
        return self._keys.get((draft.source, draft.text)) in self._refused

    def note(self, lessons: Iterable[Lesson]) -> None:
        for lesson in lessons:
            if key := self._keys.get((lesson.source, lesson.text)):
                self._offered.put(lesson.id, key)
