"""What waits for review, with what each check would have found in the latest changes."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.checks.past import Hits, hits, replay_latest
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons import inspect
from darwin_memo.lessons.compare.lookalikes import Pair, store_pairs
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store


class Waiting(LessonView, frozen=True, kw_only=True):
    past: Hits | None = None


class Review(Struct, frozen=True, kw_only=True):
    """`paired` has the lessons that the `pairs` name, by id."""

    lessons: list[Waiting]
    pairs: list[Pair]
    paired: dict[str, LessonView]


def review_with_pairs(store: Store) -> Review:
    pairs = store_pairs(store)
    with store.transaction() as tx:
        pairs = [pair for pair in pairs if not tx.is_void(pair.older) and not tx.is_void(pair.newer)]
        viewer = Viewer(tx)
        paired = {lesson: viewer.lesson(lesson) for pair in pairs for lesson in (pair.older, pair.newer)}
    return Review(lessons=review(store), pairs=pairs, paired=paired)


def review(store: Store) -> list[Waiting]:
    views = inspect.review(store)
    with store.transaction() as tx:
        checks = [replace(tx.get(Lesson, view.id), paths=view.paths) for view in views if view.forbid or view.needs]
    past = hits(checks, replay_latest(store, checks)) if checks else {}
    return [Waiting(**asdict(view), past=past.get(view.id)) for view in views]
