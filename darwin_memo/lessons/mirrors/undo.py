"""Takes back an import. Its lessons are removed and its files no longer followed, until they are imported again."""

from collections.abc import Collection

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import is_within
from darwin_memo.ledger.reasons import some
from darwin_memo.ledger.records import Action, Decision, Lesson
from darwin_memo.ledger.state import Account
from darwin_memo.ledger.wording import plain
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.lineage import lineages, was_served
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction


class Undone(Struct, frozen=True, kw_only=True):
    """`imported` is when the first of the `removed` lessons came."""

    removed: list[str]
    files: list[str]
    imported: str
    dry_run: bool


def undo(store: Store, places: Collection[str] = (), *, dry_run: bool = False) -> Undone:
    """The last import that still has a lesson; or all that came from these files and folders of the project."""
    with store.transaction() as tx:
        tx.withdraw()
        accounts = [each for each in (_from(tx, places) if places else _last(tx)) if each.status != "removed"]
        if not accounts:
            raise MemoError(f"No lesson from {some(list(places)) or 'an import'} is left, so there is nothing to undo.")
        for account in () if dry_run else accounts:
            actions: tuple[Action, ...] = ("unpin", "remove") if account.pinned else ("remove",)
            note = "its import was undone."
            tx.append(
                *(Decision(**tx.stamp(), action=each, lesson=account.id, note=note, by="undo") for each in actions)
            )
        sources = (tx.get(Lesson, account.id).source for account in accounts)
        return Undone(
            removed=[account.id for account in accounts],
            files=sorted(set(filter(None, sources))),
            imported=min(account.created for account in accounts),
            dry_run=dry_run,
        )


def undone_twin(tx: Transaction, draft: Draft) -> str | None:
    """A lesson that says this and was served until its import was undone, unless another has taken its place."""
    twins = (each for each in tx.twins(draft.text, draft.paths) if plain(each.when) == plain(draft.when))
    accounts = [account for twin in twins if (account := tx.state.follow(twin.id))]
    undone = accounts and all(each.removed_by == "undo" for each in accounts)
    return accounts[0].id if undone and was_served(tx, accounts[0].id) else None


def _from(tx: Transaction, places: Collection[str]) -> list[Account]:
    rules = lineages(tx, places)
    return [each.account for each in rules if any(is_within(each.file, p) or each.mirror.via == p for p in places)]


def _last(tx: Transaction) -> list[Account]:
    """With the rules that ticks have added since from what it was the first to import."""
    lessons = list(tx.lessons())
    live = {account.id: account for _, account in lessons if account.status not in ("removed", "superseded")}
    cohorts = {account.cohort for account in live.values()}
    batch = next((each.batch for each, _ in reversed(lessons) if each.batch in cohorts), None)
    first = {each.rule.via: each.batch for each, _ in reversed(lessons) if each.rule}
    later = {each.head.id for each in lineages(tx) if batch and first.get(each.mirror.via) == batch}
    return [account for account in live.values() if account.cohort == batch or account.id in later]
