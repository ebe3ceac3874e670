"""Add a lesson."""

import os

from msgspec.structs import asdict

from darwin_memo.actions.views import LessonView, Viewer
from darwin_memo.intake.drafts import Draft
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.ledger.wording import plain
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction


class Added(LessonView, frozen=True, kw_only=True):
    """`duplicate`: the store had this lesson already, and nothing was written."""

    duplicate: bool


def add(store: Store, draft: Draft) -> Added:
    with store.transaction() as tx:
        existing, held = precedent(tx, draft)
        if existing is None:
            lesson = new_lesson(tx, draft, held=held)
            tx.append(lesson)
        return Added(**asdict(Viewer(tx).lesson(existing or lesson.id)), duplicate=existing is not None)


def new_lesson(
    tx: Transaction,
    draft: Draft,
    *,
    held: str | None = None,
    batch: str | None = None,
    replaces: str | None = None,
    start: float | None = None,
    derived: tuple[str, ...] | None = None,
) -> Lesson:
    return Lesson(
        **tx.stamp(),
        **asdict(draft),
        start=tx.config.economy.start if start is None else start,
        held=held,
        batch=batch,
        replaces=replaces,
        derived=derived,
        salt=os.urandom(16).hex(),
    )


def precedent(tx: Transaction, draft: Draft, *, revives: bool = True) -> tuple[str | None, str | None]:
    """The lesson that already says this; or else why the draft must be held, if it must.

    Unless the draft `revives` it, a removed lesson from the same source counts: a file is being imported again.
    """
    twins = [
        twin for twin in tx.twins(draft.text, draft.paths) if not draft.when or plain(twin.when) == plain(draft.when)
    ]
    accounts = [account for twin in twins if (account := tx.state.follow(twin.id))]
    for account in sorted(accounts, key=lambda each: each.status != "active"):
        if account.status != "removed" or (not revives and any(twin.source == draft.source for twin in twins)):
            return account.id, None
    return None, f"it repeats {short(accounts[0].id)}, which was removed" if accounts else None
