"""Other lessons by their words, for a person who would otherwise see a bare id."""

import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.state import Status
from darwin_memo.lessons.views import LessonView
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_SHORT_ID = re.compile(r"\b[0-9a-f]{8}\b")


class Mention(Struct, frozen=True):
    id: str
    text: str
    status: Status
    pinned: bool = False


def mention(tx: Transaction, lesson: str) -> Mention:
    account = tx.state.accounts.get(lesson)
    if account is None:
        return Mention(lesson, "(forgotten)" if tx.whole.is_void(lesson) else "(not in this store)", "removed")
    return Mention(lesson, tx.get(Lesson, lesson).text, account.status, account.pinned)


def mentioned(
    tx: Transaction, lesson: LessonView, ids: Iterable[str | None] = (), sentences: Iterable[str] = ()
) -> dict[str, Mention]:
    """Those that its reason and flags name and the one that it would replace, beside these."""
    named = [lesson.would_replace, *ids, *(flag.other for flag in lesson.flags)]
    for prefix in _SHORT_ID.findall(" ".join((lesson.reason, *sentences))):
        with suppress(MemoError):  # A commit's id looks the same.
            named.append(tx.lesson_id(prefix))
    return {each: mention(tx, each) for each in named if each and each != lesson.id}


def mentioned_by(store: Store, lessons: Iterable[LessonView], ids: Iterable[str] = ()) -> dict[str, list[Mention]]:
    with store.transaction() as tx:
        return {each.id: list(mentioned(tx, each, ids).values()) for each in lessons}
