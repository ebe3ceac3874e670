"""Lets a new work tree start from the index of another work tree of the same clone."""

import os
from contextlib import suppress
from pathlib import Path

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import indexed_text, text_key
from darwin_memo.store import database, kept
from darwin_memo.store.cache import CACHE
from darwin_memo.store.lock import locked
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.vectors import LESSON_VECTORS, vector_cache

_LOCK_SECONDS = 5


def borrow(root: Path, git: Git) -> bool:
    """Copy the cache that was used last, and its vectors. Every file is then compared with it, as after a checkout."""
    with suppress(OSError, MemoError):
        others = [project / root.name for project in kept.work_trees(git)]
        ready = [each for each in others if each != root and database.is_sealed(each / CACHE)]
        for other in sorted(ready, key=lambda each: os.stat(each / CACHE).st_mtime_ns, reverse=True):
            with suppress(OSError, MemoError), locked(other / "local/lock", _LOCK_SECONDS):
                if database.copy(other / CACHE, root / CACHE):
                    database.copy(other / LESSON_VECTORS, root / LESSON_VECTORS)
                    return True
    return False


def keep_own_vectors(root: Path, tx: Transaction) -> None:
    """The other work tree may forget a lesson that this one never had, and so would never hear of."""
    if (root / LESSON_VECTORS).exists():
        with vector_cache(root / LESSON_VECTORS) as cache:
            cache.keep_only({text_key(indexed_text(lesson)) for lesson in tx.every(Lesson)})
