"""Erase a lesson's text for good, with its versions and the copies that were merged with it."""

import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import days_ago
from darwin_memo.ledger.records import (
    Abstention,
    Acceptance,
    Cases,
    Decision,
    Forgetting,
    Leaves,
    Lesson,
    Record,
    Settlement,
    Tick,
    Ticket,
    short,
)
from darwin_memo.ledger.wording import plain
from darwin_memo.lessons.decide import decision
from darwin_memo.lessons.prompt import USUAL_FILES, marked_files, withdraw
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.optional.history.archive import all_notes, has_history, opened
from darwin_memo.store import codec
from darwin_memo.store.codec import RECORD_PATH, id_of, is_erased, lesson_path
from darwin_memo.store.erasure import erase_adapters
from darwin_memo.store.folder import Store
from darwin_memo.store.keyring import destroy_keys
from darwin_memo.store.scan import remains
from darwin_memo.store.transaction import Transaction

# JOINED leftovers:
# Where the words of a lesson that is being forgotten have spread.

# What stands in an event in place of an erased reason or note.
FORGOTTEN = "[forgotten]"
_PHRASE = 60
_SHORTEST = 24
_CLAUSES = 20


class Leftover(Struct, frozen=True):
    """`id` is a record's or a message's id, or a file's path. `advice` says what became of it, or what to do."""

    kind: Literal["lesson", "decision", "tick", "file", "note", "message"]
    id: str
    erased: bool
    advice: str


def in_records(store: Store, tx: Transaction, lessons: Sequence[Lesson], spared: Collection[str]) -> list[Leftover]:
    """Called once the lessons are erased. `spared` are their copies that a person chose to keep."""
    ids, phrases = {lesson.id for lesson in lessons}, phrases_of([lesson.text for lesson in lessons])
    wordings = {plain(lesson.text) for lesson in lessons}
    # A later version of a copy may say something else altogether.
    copies = {each.id for each in tx.every(Lesson) if not each.replaces or plain(each.text) in wordings} & {*spared}
    leftovers = [
        Leftover("lesson", each.id, True, "A version or proposal that was made from it. Erased with it.")
        for each in lessons[1:]
        if ids & {each.replaces, *(each.derived or ())}
    ]
    for other in tx.every(Lesson):
        if other.id in copies:
            why = "A copy that you kept"
        elif ids.intersection(other.derived or ()):
            why = "It took over its paths, cues and evidence"
        elif any(phrase in other.text.lower() for phrase in phrases):
            why = "It has some of the same words"
        else:
            continue
        advice = f"{why}. Erase it with: darwin-memo forget {short(other.id)}"
        leftovers.append(Leftover("lesson", other.id, False, advice))
    leftovers += _in_ticks(tx, ids)
    leftovers += [
        Leftover(
            "file", f"{store.root.name}/{path}", False, "A damaged record holds the same words. Mend or forget it."
        )
        for path in tx.faults()
        if any(map(remains(store.root / path).lower().__contains__, phrases))
    ]
    return leftovers + [
        Leftover(
            "decision",
            each.id,
            False,
            f"The note on its `{each.action}` stays. Erase it with: darwin-memo forget {short(each.id)}",
        )
        for each in tx.every(Decision)
        if each.note not in (None, "", FORGOTTEN) and each.lesson in ids
    ]


def _in_ticks(tx: Transaction, lessons: set[str]) -> Iterator[Leftover]:
    """Erasing these takes other lessons' names along and changes what an anchor covers, so a person decides."""
    for tick in tx.every(Tick):
        held = []
        if any(citation.lesson in lessons and (citation.gone or citation.moved) for citation in tick.cited):
            held.append("names from it that had gone or moved")
        findings = [finding for change in tick.accepted or () for finding in (change.caught | change.overruled).items()]
        if any(lesson in lessons and place != FORGOTTEN for lesson, place in findings):
            held.append("the places of its check's findings")
        if held:
            advice = f"Its record holds {', and '.join(held)}. Erase them with: darwin-memo forget {short(tick.id)}"
            yield Leftover("tick", tick.id, False, advice)


def in_files(store: Store, lessons: Sequence[LessonView]) -> Iterator[Leftover]:
    """A block that we rendered loses the lessons. Anything else in the work tree is the user's to edit."""
    phrases = phrases_of([lesson.text for lesson in lessons])
    for name in dict.fromkeys([*marked_files(store), *USUAL_FILES]):
        try:
            if withdraw(store, store.project / name, lessons):
                yield Leftover("file", name, True, "Taken out of the rendered block.")
        except MemoError as error:
            store.tell(str(error))
    for name in holding(store, phrases) if phrases else ():
        yield Leftover("file", name, False, "It holds the same words. Edit it by hand.")


def in_trials(store: Store, lessons: Sequence[Lesson]) -> Iterator[Leftover]:
    """An agent may repeat what it was served."""
    phrases = phrases_of([lesson.text for lesson in lessons])
    for log in (store.root / "local").glob("trials/*/*.log"):
        if log.resolve() == log and any(map(log.read_text(errors="replace").lower().__contains__, phrases)):
            log.unlink()
            yield Leftover(
                "file", str(log.relative_to(store.project)), True, "A trial's log held its words, and was deleted."
            )


def in_history(store: Store, lessons: Sequence[Lesson]) -> list[Leftover]:
    ids = {lesson.id for lesson in lessons}
    found = {note.id: "note" for note in all_notes(store) if not ids.isdisjoint(note.lessons)}
    if has_history(store) or (store.kept / "notes").exists():
        try:
            with opened(store) as archive:
                for phrase in phrases_of([lesson.text for lesson in lessons]):
                    found |= {each.id: each.role for each in archive.select("instr(lower(text), ?)", phrase)}
        except MemoError as error:
            store.tell(f"The history was not searched. {error}")
    advice = "On this machine only. Erase it with: darwin-memo history forget"
    return [
        Leftover("note" if role == "note" else "message", each, False, f"{advice} {short(each)}")
        for each, role in found.items()
    ]


def phrases_of(texts: Sequence[str]) -> list[str]:
    """Clauses in lower case that read the same in JSON and Markdown, and are long enough to mean something."""
    found: set[str] = set()
    for text in texts:
        clauses = [each.strip(" .") for each in re.split(r"""[\x00-\x1f"\\@<]|[,.;:] """, text.lower())]
        longest = sorted(clauses, key=len, reverse=True)[:_CLAUSES]
        found.update(each[:_PHRASE] for each in longest if len(each) >= min(_SHORTEST, max(12, len(longest[0]))))
    return sorted(found)


def holding(store: Store, phrases: Sequence[str], commit: str | None = None) -> list[str]:
    """Files of the work tree, or as COMMIT:PATH.

    The phrases go in on stdin, where other users of this machine cannot list them.
    """
    where = ("--", ".", f":(exclude){store.root.name}")
    found = store.git.call(
        "grep", "-zliIF", "-f", "-", commit or "--untracked", *where, feed="\n".join(phrases).encode()
    )
    return [name for name in found.stdout.decode(errors="replace").split("\0") if name]


# JOINED forget_events:
# Erases the free text of an event, and leaves its amounts.
# What remains follows from the event alone, so branches that both erase it agree,
# and `verify` can tell it from forgery.

_SHORTEST_ID = 8


def without_text(record: Record) -> Record:
    """An event without its names of tests and files, its reason or its note.

    A task keeps its name, masked, since tickets are found by it.
    """
    if isinstance(record, Settlement):
        return replace(
            record,
            task=mask(record.task),
            fixed=Cases(record.fixed.count),
            broke=Cases(record.broke.count),
            flaky=Cases(record.flaky.count),
            waived=Cases(record.waived.count),
            reproduced=Cases(record.reproduced.count),
            repaired=record.repaired and Cases(record.repaired.count),
            still_broken=record.still_broken and Cases(record.still_broken.count),
        )
    if isinstance(record, Ticket):
        return replace(record, task=mask(record.task))
    if isinstance(record, Tick):
        # The next tick records again what has become of the files and names that the remaining lessons cite.
        return replace(record, cited=(), accepted=record.accepted and tuple(map(_without_places, record.accepted)))
    if isinstance(record, Abstention):
        return replace(record, reason=FORGOTTEN)
    if isinstance(record, Decision) and record.note:
        return replace(record, note=FORGOTTEN)
    return record


def _without_places(change: Acceptance) -> Acceptance:
    caught, overruled = dict.fromkeys(change.caught, FORGOTTEN), dict.fromkeys(change.overruled, FORGOTTEN)
    return replace(change, caught=caught, overruled=overruled)


def erased_file(body: bytes) -> bytes:
    """An event's file without its text. Fields that only a newer release knows stay as they are."""
    record = codec.decode(body)
    before, after = msgspec.to_builtins(record), msgspec.to_builtins(without_text(record))
    fields = msgspec.json.decode(body)
    for name in fields:
        if before.get(name) != after.get(name):
            fields[name] = after[name]
    return msgspec.json.format(msgspec.json.encode(fields), indent=2) + b"\n"


def sort_names(tx: Transaction, named: Sequence[str]) -> tuple[list[str], list[str]]:
    """The whole ids of the events among these ids, and the other ids as they were given."""
    query = "SELECT id FROM records WHERE id >= ?1 AND id < ?1 || '~'"
    events, others = [], []
    for name in named:
        prefix = name.strip().lower()
        is_id = len(prefix) >= _SHORTEST_ID and prefix.isascii()
        found = tx.db.execute(query, (prefix,)).fetchall() if is_id else []
        record = tx.find(found[0][0]) if len(found) == 1 else None
        if not isinstance(record, Settlement | Ticket | Abstention | Decision | Tick):
            others.append(name)
        elif without_text(record) == record:
            raise MemoError(f"Event {short(record.id)} has no name of a test or file, reason or note to erase.")
        else:
            events.append(record.id)
    return list(dict.fromkeys(events)), others


def erase_events(store: Store, tx: Transaction, events: Sequence[str]) -> Iterator[Leftover]:
    """The receipt makes every clone that pulls it rebuild its cache."""
    anchored = {event for part in tx.every(Leaves) for event in part.leaves}
    tx.append(Forgetting(**tx.stamp(), lessons={}, rules=tuple(events)))
    for event in events:
        (body,) = tx.db.execute("SELECT body FROM records WHERE id = ?", (event,)).fetchone()
        record = codec.decode(body)
        tx.append_files({codec.path_of(record): erased_file(body)})
        if isinstance(record, Settlement | Abstention):
            yield from _delete_attempts(store, record.tickets)
        if event in anchored:
            advice = "An anchor covers it as it was. Run: darwin-memo anchor --accept-changes"
            yield Leftover("file", f"{store.root.name}/{codec.path_of(record)}", False, advice)
    tx.erased = True


def _delete_attempts(store: Store, tickets: Sequence[str]) -> Iterator[Leftover]:
    for ticket in tickets:
        folder = store.root / "local/attempts" / ticket
        if folder.is_dir() and folder.resolve() == folder:
            shutil.rmtree(folder)
            name = str(folder.relative_to(store.project))
            yield Leftover("file", name, True, "The task's reports and logs on this machine were deleted.")


# JOINED kin:
# Which lessons hold one another's words.


class Copies:
    """A lesson leads to its versions and copies, and to proposals that hold its words. An open one leads nowhere."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._versions: defaultdict[str, set[str]] = defaultdict(set)
        self._copies: defaultdict[str, set[str]] = defaultdict(set)
        for record, account in tx.lessons():
            if account.successor:
                links = self._versions if account.status == "superseded" else self._copies
                links[account.id].add(account.successor)
                links[account.successor].add(account.id)
            for source in filter(None, (account.replaces, record.replaces)):
                self._versions[source].add(account.id)
            for source in record.derived or ():
                self._copies[source].add(account.id)
            if record.replaces and record.replaces not in tx.state.accounts:
                self._versions[account.id].add(record.replaces)
            # The wording is a member too, which leads to every lesson that has it.
            wording = f"text {plain(record.text)}"
            self._copies[wording].add(account.id)
            if not (record.derived and record.held):
                self._copies[account.id].add(wording)
        unread = (*tx.faults(), *tx.newer())
        self._damaged = {id_of(path) for path in unread if RECORD_PATH.fullmatch(path) and path.startswith("lessons/")}

    def family(self, named: Sequence[str], *, copies: bool) -> list[str]:
        """The named lessons come first."""
        family = list(dict.fromkeys(map(self._whole_id, named)))
        for member in family:
            links = self._versions[member] | self._copies[member] if copies else self._versions[member]
            family.extend(sorted(links.difference(family)))
        return [member for member in family if member in self._tx.state.accounts or member in self._damaged]

    def _whole_id(self, prefix: str) -> str:
        damaged = [each for each in self._damaged if len(prefix) > 3 and each.startswith(prefix)]
        return damaged[0] if len(damaged) == 1 else self._tx.lesson_id(prefix)


# JOINED forget:
# Erase a lesson's text for good, with its versions and the copies that were merged with it.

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
        kin, viewer = Copies(tx), Viewer(tx)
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
        kin = Copies(tx)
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
