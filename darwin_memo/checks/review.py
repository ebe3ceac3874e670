"""What waits for review, with what each `forbid` would have found in past commits."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.checks.past import COMMITS, Hits, hits
from darwin_memo.cues.changes import last_commits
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
        paired = {each: viewer.lesson(each) for pair in pairs for each in (pair.older, pair.newer)}
    return Review(lessons=review(store), pairs=pairs, paired=paired)


def review(store: Store) -> list[Waiting]:
    views = inspect.review(store)
    with store.transaction() as tx:
        forbids = [replace(tx.get(Lesson, each.id), paths=each.paths) for each in views if each.forbid]
    past = hits(forbids, last_commits(store, COMMITS)) if forbids and store.git.commit("HEAD") else {}
    return [Waiting(**asdict(each), past=past.get(each.id)) for each in views]
