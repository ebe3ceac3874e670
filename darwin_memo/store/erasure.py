"""Clears a forgotten lesson off this machine, whether it was forgotten here or on another machine."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import indexed_text, text_key
from darwin_memo.store.database import LESSON_VECTORS, vector_cache
from darwin_memo.store.json_dir import JsonDir, LocalDraft
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.writes import locked, replace_file

# JOINED erasure:
# Clears a forgotten lesson off this machine, whether it was forgotten here or on another machine.


def scrub(local: Path, drafts: JsonDir[LocalDraft], tx: Transaction) -> None:
    """Vectors, drafts, hooks' files and trials' logs. The cache goes whole: a word index keeps what was deleted."""
    forgotten = sorted(tx.forgotten())
    done, mark = local / "scrubbed", digest([forgotten, tx.resurrected()]).encode()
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
        for shown in conversation["told"].values():
            shown["owed"] = [offer for offer in shown["owed"] if not tx.is_void(offer["lesson"])]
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


# JOINED adapters:
# Where LoRA adapters lie, and which lessons each has seen. Forgetting one of those needs no PyTorch.

FOLDER, MANIFEST = "adapter", "manifest.json"
_LOCK_SECONDS = 120


class _Seen(msgspec.Struct):
    seen: list[str]


@contextmanager
def adapters(kept: Path) -> Iterator[Path]:
    """Their folder, under a lock of its own: work trees share it, and do not share the store's."""
    root = kept / FOLDER
    root.mkdir(parents=True, exist_ok=True)
    with locked(root / "lock", _LOCK_SECONDS):
        yield root


def erase_adapters(kept: Path, is_forgotten: Callable[[str], bool]) -> int:
    """Delete every adapter and checkpoint that has seen a forgotten lesson, or cannot say what it has seen."""
    if not (kept / FOLDER).is_dir():
        return 0
    with adapters(kept) as root:
        doomed = [folder for folder in root.iterdir() if folder.is_dir() and _may_hold(folder, is_forgotten)]
        for folder in doomed:
            discard(folder)
    return len(doomed)


def discard(folder: Path) -> None:
    """The manifest goes first, so that what a crash leaves is never taken for an adapter."""
    if folder.exists():
        (folder / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(folder)


def _may_hold(folder: Path, is_forgotten: Callable[[str], bool]) -> bool:
    try:
        return any(map(is_forgotten, msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Seen).seen))
    except (OSError, msgspec.DecodeError):
        return True
