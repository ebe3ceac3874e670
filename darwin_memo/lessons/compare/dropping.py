"""An agent that is shown a look-alike may take back the lesson that it has just added, and no other."""

from itertools import islice

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Decision, Lesson, short
from darwin_memo.ledger.wording import plain
from darwin_memo.lessons.compare.consolidation import could_meet
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.search.index import LessonIndex
from darwin_memo.search.terms import terms
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_CANDIDATES = 50


def just_added(store: Store, tx: Transaction, draft: Draft) -> Lesson | None:
    """An agent's new lesson with this text for these files, in no commit, to which nothing has happened."""
    index = LessonIndex(tx)
    near = map(index.lesson, list(islice(index.words.candidates(set(terms(draft.text))), _CANDIDATES)))
    same = (each for each in near if plain(each.text) == plain(draft.text) and could_meet(each.paths, draft.paths))
    for lesson in sorted(same, key=lambda each: (set(each.paths) != set(draft.paths), -each.seq)):
        untouched = tx.state.accounts[lesson.id].status in ("active", "held") and not tx.steps(lesson.id)[1:]
        if lesson.origin == "agent" and not lesson.replaces and untouched and not _is_committed(store, lesson):
            return lesson
    return None


def _is_committed(store: Store, lesson: Lesson) -> bool:
    return bool(store.git.ask("ls-tree", "HEAD", "--", str(store.root / codec.lesson_path(lesson.id))))


def take_back(tx: Transaction, lesson: Lesson, instead: str | None = None) -> None:
    note = "taken back by the agent that added it" + (f", to replace {short(instead)} instead." if instead else ".")
    tx.append(Decision(**tx.stamp(), action="remove", lesson=lesson.id, note=note, by="agent"))


def drop(store: Store, draft: Draft) -> LessonView:
    with store.transaction() as tx:
        lesson = just_added(store, tx, draft)
        if lesson is None:
            raise MemoError(
                "Nothing was dropped. `drop` needs the text of a lesson that you have just added and not committed. "
                "To object to another, dispute it with memory_feedback."
            )
        take_back(tx, lesson)
        return Viewer(tx).lesson(lesson.id)
