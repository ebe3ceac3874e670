"""Erase a lesson's text for good, with its versions and the copies that were merged with it."""

from collections import defaultdict

from msgspec import Struct

from darwin_memo.base.dates import days_ago
from darwin_memo.ledger.records import Forgetting, Lesson
from darwin_memo.ledger.wording import plain
from darwin_memo.lessons.leftovers import Leftover, in_files, in_history, in_records, in_trials
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.codec import RECORD_PATH, id_of, is_erased, lesson_path
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import destroy_keys
from darwin_memo.store.transaction import Transaction

_BRANCHES = ("refs/heads", "refs/remotes")
_LIVE_DAYS = 30


class Forgotten(Struct, frozen=True, kw_only=True):
    forgotten: list[str]
    derived: list[Leftover] = []
    keys_destroyed: int = 0
    notice: str = "Git history still holds whatever was committed. If it was a secret, revoke it."


def would_forget(store: Store, lesson: str) -> list[LessonView]:
    """Damaged files go too, and cannot be shown."""
    with store.transaction() as tx:
        return [Viewer(tx).lesson(each) for each in _family(tx, lesson) if each in tx.state.accounts]


def forget(store: Store, lesson: str) -> Forgotten:
    with store.transaction() as tx:
        family = _family(tx, lesson)
        lessons = [tx.get(Lesson, member) for member in family if member in tx.state.accounts]
        views = [Viewer(tx).lesson(each.id) for each in lessons]
        # First, since after a crash in between the lesson can still be forgotten, and its key with it.
        keys = destroy_keys(family)
        erase(store, tx, family)
        derived = in_records(store, tx, lessons)
    derived += [*in_files(store, views), *in_trials(store, lessons), *in_history(store, lessons)]
    return Forgotten(forgotten=family, keys_destroyed=keys, derived=derived)


def erase(store: Store, tx: Transaction, lessons: list[str]) -> None:
    receipted = tx.forgotten()
    if receipts := {
        lesson: tx.leaf(lesson).hex() if tx.find(lesson) else "" for lesson in lessons if lesson not in receipted
    }:
        rules = {each.rule.text for each in map(tx.find, receipts) if isinstance(each, Lesson) and each.rule}
        tx.append(Forgetting(**tx.stamp(), lessons=receipts, rules=tuple(sorted(rules)) or None))
    for lesson in lessons:
        tx.erase(lesson, remains_of(store, lesson))


def remains_of(store: Store, lesson: str) -> bytes:
    """`{}` passes a JSON check. But where two branches each add the file, git merges only an empty one cleanly."""
    git, path = store.git, f"./{store.root.name}/{lesson_path(lesson)}"
    listed = git.ask("for-each-ref", "--format=%(committerdate:short) %(refname) %(upstream:track)", *_BRANCHES) or ""
    own, since = f"/{git.branch()}" if listed else "", days_ago(_LIVE_DAYS)[:10]
    rows = (line.split(" ", 2) for line in listed.splitlines())
    live = [name for day, name, track in rows if day >= since and track != "[gone]" and not name.endswith(own)]
    for name, content in zip(live, git.read(*(f"{name}:{path}" for name in live)), strict=True):
        for tips in () if is_erased(content) else (["HEAD"], git.tips(store.default_branch())):
            if not any(git.read(*(f"{fork}:{path}" for tip in tips if (fork := git.merge_base(name, tip))))):
                store.tell(
                    f"{path[2:]} is left empty, which a JSON check rejects, since anything else could conflict with "
                    f"{name.split('/', 2)[2]}. Once that branch is gone, `darwin-memo upgrade` makes it `{{}}`."
                )
                return b""
    return b"{}\n"


def _family(tx: Transaction, lesson: str) -> list[str]:
    """Its versions and copies, and proposals that hold its words. An open proposal takes no other lesson along."""
    links: defaultdict[str, set[str]] = defaultdict(set)
    for record, account in tx.lessons():
        if account.successor:
            links[account.id].add(account.successor)
            links[account.successor].add(account.id)
        for source in filter(None, (account.replaces, *(record.derived or ()))):
            links[source].add(account.id)
        if record.replaces and record.replaces not in tx.state.accounts:
            links[account.id].add(record.replaces)
        # The wording is a member too, which leads to every lesson that has it.
        wording = f"text {plain(record.text)}"
        links[wording].add(account.id)
        if not (record.derived and record.held):
            links[account.id].add(wording)
    damaged = {
        id_of(path)
        for path in (*tx.faults(), *tx.newer())
        if RECORD_PATH.fullmatch(path) and path.startswith("lessons/")
    }
    named = [each for each in damaged if len(lesson) > 3 and each.startswith(lesson)]
    family = named if len(named) == 1 else [tx.lesson_id(lesson)]
    for member in family:
        family.extend(sorted(links[member].difference(family)))
    return [member for member in family if member in tx.state.accounts or member in damaged]
