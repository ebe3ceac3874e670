"""Lessons that look alike or contradict each other, side by side."""

from msgspec import Struct
from msgspec.structs import astuple

from darwin_memo.lessons.compare.lookalikes import Likeness, store_pairs
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store


class Wanted(Struct, frozen=True):
    lesson: str = ""


class SideBySide(Struct, frozen=True, kw_only=True):
    relation: Likeness
    closeness: float
    older: LessonView
    newer: LessonView


def pairs(store: Store, wanted: Wanted) -> list[SideBySide]:
    """As `review` lists them; or only those of one lesson, as it is worded now."""
    with store.transaction() as tx:
        newest = tx.state.follow(tx.lesson_id(wanted.lesson), merges=False) if wanted.lesson else None
    found = store_pairs(store, of=newest.id if newest else None)
    with store.transaction() as tx:
        viewer = Viewer(tx)
        return [
            SideBySide(relation=relation, closeness=closeness, older=viewer.lesson(older), newer=viewer.lesson(newer))
            for older, newer, relation, closeness in map(astuple, found)
            if not tx.is_void(older) and not tx.is_void(newer)
        ]
