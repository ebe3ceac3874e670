"""Clears a forgotten lesson out of `local/`, whether it was forgotten here or on another machine."""

from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import indexed_text, text_key
from darwin_memo.store.drafts import all_drafts, blank_draft
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.vectors import LESSON_VECTORS, vector_cache
from darwin_memo.store.writes import replace_file


def scrub(store: Store, tx: Transaction) -> None:
    """Vectors and drafts. The cache is thrown away whole, since a word index keeps what was deleted from it."""
    forgotten = sorted(tx.forgotten())
    done, mark = store.local() / "scrubbed", digest([forgotten, tx.revenants()]).encode()
    if not tx.erased and not done.is_symlink() and done.is_file() and done.read_bytes() == mark:
        return
    if (store.root / LESSON_VECTORS).exists():
        with vector_cache(store.root / LESSON_VECTORS) as cache:
            cache.keep_only({text_key(indexed_text(lesson)) for lesson in tx.every(Lesson)})
    for draft in all_drafts(store):
        if draft.text and tx.is_void(draft.id):
            blank_draft(store, draft)
    replace_file(done, mark)
