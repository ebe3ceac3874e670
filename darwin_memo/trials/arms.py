"""Which lessons a past task is given in each arm of a trial."""

import random
import time
from collections.abc import Sequence
from itertools import cycle

from msgspec.structs import replace

from darwin_memo.base.text import within
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.importers.rule_files import BLOCK
from darwin_memo.lessons.leftovers import holding, phrases_of
from darwin_memo.lessons.prompt import entry, fenced
from darwin_memo.lessons.search import Filters, ranked
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.search.embed import lesson_vectors, meaning_at_hand
from darwin_memo.store.codec import id_of
from darwin_memo.store.folder import Store
from darwin_memo.tasks.query import select
from darwin_memo.trials.mining import PastTask
from darwin_memo.trials.saved import Arm, Entrant

_DECOYS = 20
_RANKED = 200
# Half the floor.
_UNRELATED = 0.5
# For a store that has no unrelated lesson.
_FILLER = "The office plants are watered on Mondays. Visitors sign in at the front desk. The car park closes at nine."


def enter(store: Store, task: PastTask, lesson: str | None, include_later: bool) -> Entrant | None:
    """None if no lesson applies. A lesson is older than the task if the parent holds it or came after it."""
    git = store.git
    began = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(int(git.run("log", "-1", "--format=%ct", task.parent))))
    committed = set(map(id_of, git.tree(task.parent, f"{store.root.name}/lessons")))
    meaning = meaning_at_hand(store, lesson_vectors(store), 60)
    with store.transaction() as tx:
        known = [
            (record, account) for record, account in tx.lessons() if account.status == "active" or record.id == lesson
        ]
        older = {record.id for record, _ in known if record.id in committed or record.at < began}
        allowed = Filters(among=frozenset(record.id for record, _ in known if include_later or record.id in older))
        query = task.text or "a change"
        served = (
            [lesson] if lesson else [each.id for each in select(store, tx, query, (), meaning, filters=allowed).lessons]
        )
        near = {each for each, why in ranked(store, tx, query, (), meaning, _RANKED) if why.relevance >= _UNRELATED}
        texts = [tx.get(Lesson, each).text for each in served]
    among = allowed.among or frozenset()
    if not served or not among.issuperset(served):
        return None
    unrelated = sorted(among - near - set(served))
    decoys = random.Random(task.commit).sample(unrelated, min(_DECOYS, len(unrelated)))
    later, in_files = not older.issuperset(served), _holding(store, task.parent, texts)
    return Entrant(commit=task.commit, lessons=tuple(served), decoys=tuple(decoys), later=later, in_files=in_files)


def _holding(store: Store, commit: str, texts: Sequence[str]) -> tuple[str, ...]:
    """Such as the rule file that a lesson was imported from. Rendered blocks are taken out of the checkout."""
    phrases = phrases_of(texts)
    found = holding(store, phrases, commit) if phrases else []
    sources = (
        BLOCK.sub("", (each or b"").decode(errors="replace")).lower()
        for each in store.git.read(*(name.replace(":", ":./", 1) for name in found))
    )
    return tuple(
        name.partition(":")[2]
        for name, source in zip(found, sources, strict=True)
        if any(map(source.__contains__, phrases))
    )


def lessons_for(store: Store, entrant: Entrant, arm: Arm) -> str | None:
    """What comes before the task in the prompt. None if one of its lessons has been forgotten since."""
    with store.transaction() as tx:
        if not all(each in tx.state.accounts for each in entrant.lessons):
            return None
        budget = tx.config.recall.tokens
        served = [replace(each, text=within(each.text, budget)) for each in map(Viewer(tx).lesson, entrant.lessons)]
        unrelated = " ".join(tx.get(Lesson, each).text for each in entrant.decoys if each in tx.state.accounts)
    if arm == "irrelevant":
        words = cycle((unrelated or _FILLER).split())

        def decoy(lesson: LessonView) -> LessonView:
            blank = replace(lesson, id=lesson.id[::-1], text="", when=None, flags=[], moved={})
            length, said = len(entry(lesson)) - len(entry(blank)), ""
            while len(said) < length:
                said += f"{next(words)} "
            return replace(blank, text=said[:length])

        served = list(map(decoy, served))
    return "" if arm == "none" else fenced(served)
