"""Clears a forgotten lesson off this machine, whether it was forgotten here or on another machine.

That includes the LoRA adapters that have seen it. Their folder is described here, so that forgetting needs no PyTorch.
"""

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
from darwin_memo.store.writes import file_holds, locked, replace_file

ADAPTERS_FOLDER = "adapter"
MANIFEST = "manifest.json"
# The files of a trial's run that can hold a lesson's words.
TRIAL_TEXT_SUFFIXES = (".log", ".patch", ".records")
_LOCK_SECONDS = 120


class _Manifest(msgspec.Struct):
    """The part of an adapter's manifest that names the lessons it has seen."""

    seen: list[str]


def scrub(local: Path, drafts: JsonDir[LocalDraft], tx: Transaction) -> None:
    """Clear forgotten lessons from vectors, drafts, hooks' files and trials' logs.

    The caller discards the whole cache, since a word index keeps what was deleted.
    """
    marker = local / "scrubbed"
    fingerprint = digest([sorted(tx.forgotten()), tx.resurrected()]).encode()
    if not tx.erased and file_holds(marker, fingerprint):
        return
    drop_unused_vectors(local.parent, tx)
    (local / "glance.json").unlink(missing_ok=True)
    for names in _real_files(local, "names/*.json"):
        names.unlink()
    for copy in _real_files(local, "staged/lessons+*.json"):
        if tx.is_void(copy.stem.removeprefix("lessons+")):
            copy.unlink()
    for conversation in _real_files(local, "served/*.json"):
        _scrub_conversation(conversation, tx)
    if not tx.erased:
        _delete_trial_logs(local, tx)
    for draft in drafts:
        if draft.text and tx.is_void(draft.id):
            drafts.put(draft.id, draft.blanked())
    replace_file(marker, fingerprint)


def drop_unused_vectors(root: Path, tx: Transaction) -> None:
    if (root / LESSON_VECTORS).exists():
        with vector_cache(root / LESSON_VECTORS) as cache:
            keys = {text_key(indexed_text(lesson)) for lesson in tx.every(Lesson)}
            cache.keep_only(keys)


def _real_files(folder: Path, pattern: str) -> list[Path]:
    """The files that match, except those that a link leads to."""
    return [path for path in folder.glob(pattern) if path.resolve() == path and path.is_file()]


def _scrub_conversation(file: Path, tx: Transaction) -> None:
    """Drop what a conversation holds beside ids: the cue behind a lesson that it is owed, and errors it may quote."""
    with suppress(ValueError, LookupError, TypeError):  # The hooks pass over a damaged one.
        conversation = msgspec.json.decode(file.read_bytes())
        for shown in conversation["told"].values():
            shown["owed"] = [offer for offer in shown["owed"] if not tx.is_void(offer["lesson"])]
        conversation |= {"failures": [], "cured": []}
        scrubbed = msgspec.json.encode(conversation)
        if scrubbed != file.read_bytes():
            replace_file(file, scrubbed)


def _delete_trial_logs(local: Path, tx: Transaction) -> None:
    """Delete all texts of the tasks in which a trial served a forgotten lesson: after a pull, its words are unknown."""
    for plan in _real_files(local, "trials/*.json"):
        with suppress(ValueError, LookupError, TypeError):
            commits = set()
            for task in msgspec.json.decode(plan.read_bytes())["tasks"]:
                if any(tx.is_void(lesson) for lesson in task["lessons"] + task["decoys"]):
                    commits.add(task["commit"][:16])
            for file in _real_files(plan.with_suffix(""), "*"):
                if file.suffix in TRIAL_TEXT_SUFFIXES and file.name[:16] in commits:
                    file.unlink()


@contextmanager
def locked_adapters_folder(shared_folder: Path) -> Iterator[Path]:
    """The adapters' folder, under a lock of its own: work trees share it, and do not share the store's."""
    root = shared_folder / ADAPTERS_FOLDER
    root.mkdir(parents=True, exist_ok=True)
    with locked(root / "lock", _LOCK_SECONDS):
        yield root


def erase_adapters(shared_folder: Path, is_forgotten: Callable[[str], bool]) -> int:
    """Delete every adapter and checkpoint that has seen a forgotten lesson, or cannot say what it has seen."""
    if not (shared_folder / ADAPTERS_FOLDER).is_dir():
        return 0
    with locked_adapters_folder(shared_folder) as root:
        tainted = [folder for folder in root.iterdir() if folder.is_dir() and _may_have_seen(folder, is_forgotten)]
        for folder in tainted:
            delete_adapter(folder)
    return len(tainted)


def delete_adapter(folder: Path) -> None:
    """Delete an adapter. The manifest goes first, so that what a crash leaves is never taken for one."""
    if folder.exists():
        (folder / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(folder)


def _may_have_seen(folder: Path, is_forgotten: Callable[[str], bool]) -> bool:
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Manifest)
        return any(is_forgotten(lesson) for lesson in manifest.seen)
    except (OSError, msgspec.DecodeError):
        return True
