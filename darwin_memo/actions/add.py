"""Add lessons, one at a time or from files."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo import text
from darwin_memo.actions.views import LessonView, Viewer
from darwin_memo.intake.drafts import Draft
from darwin_memo.intake.jsonlines import read_lines
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.ledger.wording import plain, twin_key
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, new_id

IMPORT_LIMIT = 128 << 20


class Added(LessonView, frozen=True, kw_only=True):
    """`duplicate`: the store had this lesson already, and nothing was written."""

    duplicate: bool


class Imported(Struct, frozen=True, kw_only=True):
    added: int
    duplicates: int
    held: int


def add(store: Store, draft: Draft) -> Added:
    with store.transaction() as tx:
        existing, held = _precedent(tx, draft)
        if existing is None:
            lesson = new_lesson(tx, draft, held=held)
            tx.append(lesson)
        return Added(**asdict(Viewer(tx).lesson(existing or lesson.id)), duplicate=existing is not None)


def import_files(store: Store, files: Sequence[Path]) -> Imported:
    """All the files' lessons land, or none do."""
    drafts = [draft for path in files for draft in read_lines(text.read_text(path, IMPORT_LIMIT), str(path))]
    with store.transaction() as tx:
        store.progress(f"Importing {count(len(drafts), 'lesson')}")
        batch = new_id()
        situations: dict[str, set[str]] = {}
        lessons = []
        for draft in drafts:
            taken = situations.setdefault(twin_key(draft.text, draft.paths), set())
            existing, held = _precedent(tx, draft)
            if existing is None and not (plain(draft.when) in taken or (taken and not draft.when)):
                taken.add(plain(draft.when))
                lessons.append(new_lesson(tx, draft, held=held, batch=batch))
        tx.append(*lessons)
    waiting = sum(lesson.held is not None for lesson in lessons)
    return Imported(added=len(lessons) - waiting, duplicates=len(drafts) - len(lessons), held=waiting)


def new_lesson(
    tx: Transaction,
    draft: Draft,
    *,
    held: str | None = None,
    batch: str | None = None,
    replaces: str | None = None,
    start: float | None = None,
) -> Lesson:
    return Lesson(
        **tx.stamp(),
        **asdict(draft),
        start=tx.config.economy.start if start is None else start,
        held=held,
        batch=batch,
        replaces=replaces,
        salt=os.urandom(16).hex(),
    )


def _precedent(tx: Transaction, draft: Draft) -> tuple[str | None, str | None]:
    """The lesson that already says this; or else why the draft must be held, if it must."""
    twins = [
        twin for twin in tx.twins(draft.text, draft.paths) if not draft.when or plain(twin.when) == plain(draft.when)
    ]
    accounts = [account for twin in twins if (account := tx.state.follow(twin.id))]
    for account in sorted(accounts, key=lambda each: each.status != "active"):
        if account.status != "removed":
            return account.id, None
    return None, f"it repeats {short(accounts[0].id)}, which was removed" if accounts else None
