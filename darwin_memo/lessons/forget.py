"""Erase a lesson's text for good, with its versions and the copies that were merged with it."""

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.base.dates import days_ago
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Forgetting, Lesson
from darwin_memo.lessons.curate import decision
from darwin_memo.lessons.forget_events import erase_events, sort_names
from darwin_memo.lessons.kin import Kin
from darwin_memo.lessons.leftovers import Leftover, in_files, in_history, in_records, in_trials
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.adapters import erase_adapters
from darwin_memo.store.codec import is_erased, lesson_path
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import destroy_keys
from darwin_memo.store.transaction import Transaction

_BRANCHES = ("refs/heads", "refs/remotes")
_LIVE_DAYS = 30


class Forgotten(Struct, frozen=True, kw_only=True):
    forgotten: list[str]
    derived: list[Leftover] = []
    keys_destroyed: int = 0
    adapters_deleted: int = 0
    notice: str = "Git history still holds whatever was committed. If it was a secret, revoke it."


class Member(LessonView, frozen=True, kw_only=True):
    """`takes` are the lessons that cannot stay once this one is erased: itself, and its versions."""

    takes: list[str]


def would_forget(store: Store, *named: str, only: bool = False) -> list[Member]:
    """Damaged files and the text of events go too, and cannot be shown."""
    with store.transaction() as tx:
        _, others = sort_names(tx, named)
        kin, viewer = Kin(tx), Viewer(tx)
        shown = [each for each in kin.family(others, copies=not only) if each in tx.state.accounts]
        return [Member(**asdict(viewer.lesson(each)), takes=kin.family([each], copies=False)) for each in shown]


def named_events(store: Store, *named: str) -> list[str]:
    with store.transaction() as tx:
        return sort_names(tx, named)[0]


def forget(store: Store, *named: str, only: bool = False) -> Forgotten:
    """Erase lessons, and the text of events. With `only`, a lesson's versions go and its copies stay.

    No copy is served that was not before.
    """
    if not named:
        raise MemoError("Name at least one lesson to forget.")
    with store.transaction() as tx:
        kin = Kin(tx)
        events, others = sort_names(tx, named)
        family = kin.family(others, copies=not only)
        spared = set(kin.family(others, copies=True)).difference(family)
        lessons = [tx.get(Lesson, member) for member in family if member in tx.state.accounts]
        views = [Viewer(tx).lesson(each.id) for each in lessons]
        # First, since after a crash in between the lesson can still be forgotten, and its key with it.
        keys = destroy_keys(family)
        adapters = erase_adapters(store.kept, family.__contains__)
        _keep_copies_unserved(tx, family)
        erase(store, tx, family)
        derived = list(erase_events(store, tx, events)) if events else []
        derived += in_records(store, tx, lessons, spared)
    derived += [*in_files(store, views), *in_trials(store, lessons), *in_history(store, lessons)]
    return Forgotten(forgotten=[*family, *events], keys_destroyed=keys, adapters_deleted=adapters, derived=derived)


def _keep_copies_unserved(tx: Transaction, family: list[str]) -> None:
    """Removes the copies that were merged into the family and stay. With their merge gone, they would be active."""
    for _, account in list(tx.lessons()):
        if account.status == "merged" and account.successor in family and account.id not in family:
            tx.append(decision(tx, "remove", account, "the lesson that it was merged into was forgotten"))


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
