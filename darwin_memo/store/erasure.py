"""Clears a forgotten lesson off this machine, whether it was forgotten here or on another machine."""

from pathlib import Path

from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import indexed_text, text_key
from darwin_memo.store.drafts import LocalDraft
from darwin_memo.store.shelf import Shelf
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.vectors import LESSON_VECTORS, vector_cache
from darwin_memo.store.writes import replace_file


def scrub(local: Path, drafts: Shelf[LocalDraft], tx: Transaction) -> None:
    """Vectors, drafts and the hooks' patterns. The cache goes whole: a word index keeps what was deleted."""
    forgotten = sorted(tx.forgotten())
    done, mark = local / "scrubbed", digest([forgotten, tx.revenants()]).encode()
    if not tx.erased and not done.is_symlink() and done.is_file() and done.read_bytes() == mark:
        return
    if (local.parent / LESSON_VECTORS).exists():
        with vector_cache(local.parent / LESSON_VECTORS) as cache:
            cache.keep_only({text_key(indexed_text(lesson)) for lesson in tx.every(Lesson)})
    (local / "glance.json").unlink(missing_ok=True)
    for draft in drafts:
        if draft.text and tx.is_void(draft.id):
            drafts.put(draft.id, draft.blanked())
    replace_file(done, mark)
