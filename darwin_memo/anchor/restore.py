"""Read lessons back from a bundle, and add those that the store lacks."""

import re

from msgspec import Struct

from darwin_memo.anchor import keys, turbo
from darwin_memo.anchor.bundle import Kept, open_lesson, parse_bundle
from darwin_memo.anchor.endpoints import Endpoint
from darwin_memo.anchor.post import payload_hash
from darwin_memo.anchor.receipts import receipts_of
from darwin_memo.anchor.vault import Vault
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Action, Decision, Lesson
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import keyring_file, keyrings_with, read_keyring
from darwin_memo.store.transaction import Transaction


class Restored(Struct, frozen=True, kw_only=True):
    """`lessons` are all that could be read, and `restored` the ids of those that the store lacked."""

    bundle: str
    lessons: list[Lesson]
    restored: list[str]
    forgotten: list[str]
    unreadable: list[str]
    dry_run: bool


def restore(
    store: Store, ask: keys.Ask, item: str | None = None, *, gateway: str | None = None, dry_run: bool = False
) -> Restored:
    hashes = {
        each.statement.bundle: each.statement.payload for each in receipts_of(store).anchors if each.statement.bundle
    }
    item = item or next(reversed(hashes), None)
    if item is None or not re.fullmatch(r"[A-Za-z0-9_-]{43}", item):
        raise MemoError("Name a bundle by its Arweave id, of 43 characters. Each anchor's memo and receipt has it.")
    payload = turbo.download(Endpoint("gateway", gateway), item)
    if hashes.get(item) not in (None, payload_hash(payload)):
        raise MemoError("What the gateway gave does not match the hash in the anchor. Try another gateway.")
    bundle = parse_bundle(payload)
    path = next(iter(keyrings_with(bundle.lessons)), keyring_file(store))
    if not path.exists():
        raise MemoError(f"No keyring in {path.parent} has a key for this bundle. Put your backup of it there.")
    vault = Vault(read_keyring(path), ask())
    with store.transaction() as tx:
        gone = bundle.forgotten.keys() | {each for each in bundle.lessons if tx.is_void(each)}
        keyed = sorted((bundle.lessons.keys() & vault.keyring.lessons.keys()) - gone)
        opened = {each: kept for each in keyed if (kept := open_lesson(bundle, each, vault.key(each)))}
        lessons = [record for kept in opened.values() if isinstance(record := codec.decode(kept.file), Lesson)]
        lacking = {each: kept for each, kept in opened.items() if tx.find(each) is None}
        if not dry_run:
            _add(tx, lacking)
    unreadable = sorted(bundle.lessons.keys() - opened.keys() - gone)
    return Restored(
        bundle=item,
        lessons=lessons,
        restored=list(lacking),
        forgotten=sorted(gone),
        unreadable=unreadable,
        dry_run=dry_run,
    )


def _add(tx: Transaction, lessons: dict[str, Kept]) -> None:
    """Where the events are lost too, decisions give each lesson the standing that it had."""
    tx.append_files({codec.lesson_path(lesson): kept.file.encode() for lesson, kept in lessons.items()})
    decisions = []
    for lesson, kept in lessons.items():
        account = tx.state.accounts.get(lesson)
        if account is None or len(tx.steps(lesson)) > 1:
            continue
        wanted: dict[Action, bool] = {
            "approve": (account.status, kept.status) == ("held", "active"),
            "remove": kept.status == "removed",
            "pin": kept.pinned,
        }
        note, start = "as in the bundle that it came from", tx.config.economy.start
        decisions += [
            Decision(**tx.stamp(), action=action, lesson=lesson, note=note, energy=start * (action == "approve"))
            for action, needed in wanted.items()
            if needed
        ]
    tx.append(*decisions)
