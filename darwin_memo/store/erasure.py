"""Clears a forgotten lesson off this machine, whether it was forgotten here or on another machine."""

from contextlib import suppress
from pathlib import Path

import msgspec

from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import indexed_text, text_key
from darwin_memo.store.drafts import LocalDraft
from darwin_memo.store.shelf import Shelf
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.vectors import LESSON_VECTORS, vector_cache
from darwin_memo.store.writes import replace_file


def scrub(local: Path, drafts: Shelf[LocalDraft], tx: Transaction) -> None:
    """Vectors, drafts, hooks' files and trials' logs. The cache goes whole: a word index keeps what was deleted."""
    forgotten = sorted(tx.forgotten())
    done, mark = local / "scrubbed", digest([forgotten, tx.revenants()]).encode()
    if not tx.erased and not done.is_symlink() and done.is_file() and done.read_bytes() == mark:
        return
    if (local.parent / LESSON_VECTORS).exists():
        with vector_cache(local.parent / LESSON_VECTORS) as cache:
            cache.keep_only({text_key(indexed_text(lesson)) for lesson in tx.every(Lesson)})
    (local / "glance.json").unlink(missing_ok=True)
    for names in _files(local, "names/*.json"):
        names.unlink()
    for copy in _files(local, "staged/lessons+*.json"):
        if tx.is_void(copy.stem.removeprefix("lessons+")):
            copy.unlink()
    for conversation in _files(local, "served/*.json"):
        _drop_offers(conversation, tx)
    if not tx.erased:
        _delete_logs(local, tx)
    for draft in drafts:
        if draft.text and tx.is_void(draft.id):
            drafts.put(draft.id, draft.blanked())
    replace_file(done, mark)


def _files(local: Path, pattern: str) -> list[Path]:
    """None that a link leads to."""
    return [path for path in local.glob(pattern) if path.resolve() == path and path.is_file()]


def _drop_offers(file: Path, tx: Transaction) -> None:
    """Beside ids, a conversation holds the cue behind a lesson that it is owed, and errors that it may quote."""
    with suppress(ValueError, LookupError, TypeError):  # The hooks pass over a damaged one.
        conversation = msgspec.json.decode(file.read_bytes())
        for told in conversation["told"].values():
            told["owed"] = [offer for offer in told["owed"] if not tx.is_void(offer["lesson"])]
        conversation |= {"failures": [], "cured": []}
        if (scrubbed := msgspec.json.encode(conversation)) != file.read_bytes():
            replace_file(file, scrubbed)


def _delete_logs(local: Path, tx: Transaction) -> None:
    """After a pull its words are unknown, so every log goes of a task in which a trial served it."""
    for plan in _files(local, "trials/*.json"):
        with suppress(ValueError, LookupError, TypeError):
            tasks = msgspec.json.decode(plan.read_bytes())["tasks"]
            served = {task["commit"][:16] for task in tasks if any(map(tx.is_void, task["lessons"] + task["decoys"]))}
            for log in _files(plan.with_suffix(""), "*.log"):
                if log.name[:16] in served:
                    log.unlink()
