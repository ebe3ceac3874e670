"""Erases a lesson's text for good, with its versions and copies, and says where else its words have spread.

It also erases the free text of an event, and leaves its amounts. What remains follows from the event alone, so branches
that both erase it agree, and `verify` can tell it from forgery.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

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
    Consultation,
    Decision,
    Entry,
    Forgetting,
    Leaves,
    Lesson,
    Record,
    Settlement,
    Tick,
    Ticket,
    short,
)
from darwin_memo.ledger.state import Account
from darwin_memo.ledger.wording import plain
from darwin_memo.lessons.decide import new_decision
from darwin_memo.lessons.prompt import USUAL_FILES, marked_files, remove_from_block
from darwin_memo.lessons.review import find_draft, view_draft
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store import codec
from darwin_memo.store.codec import RECORD_PATH, id_of, is_erased, lesson_path
from darwin_memo.store.erasure import TRIAL_TEXT_SUFFIXES, erase_adapters
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.keyring import destroy_keys
from darwin_memo.store.scan import readable_text
from darwin_memo.store.transaction import Transaction

# What stands in an event in place of an erased reason or note.
_FORGOTTEN = "[forgotten]"
_MIN_EVENT_ID_LENGTH = 8
# A lesson's words are looked for elsewhere by the beginnings of its longest clauses.
_MAX_PHRASES = 20
_MAX_PHRASE_LENGTH = 60
# A shorter clause counts only if it is the text's longest, and is not below the floor.
_MIN_PHRASE_LENGTH = 24
_PHRASE_LENGTH_FLOOR = 12
_BRANCH_REFS = ("refs/heads", "refs/remotes")
# A branch that has had no commit for longer is not expected to be merged.
_MAX_BRANCH_IDLE_DAYS = 30


class Leftover(Struct, frozen=True):
    """A place to which a forgotten lesson's words had spread.

    `id` is a record's or a message's id, or a file's path. `advice` says what became of it, or what to do.
    """

    kind: Literal["lesson", "decision", "tick", "event", "file", "note", "message"]
    id: str
    erased: bool
    advice: str


class Forgotten(Struct, frozen=True, kw_only=True):
    forgotten: list[str]
    derived: list[Leftover] = []
    keys_destroyed: int = 0
    adapters_deleted: int = 0
    notice: str = "Git history still holds whatever was committed. If it was a secret, revoke it."


class Member(LessonView, frozen=True, kw_only=True):
    """A lesson that would be forgotten. `takes` are those that cannot stay without it: itself, and its versions."""

    takes: list[str]


class _Relatives:
    """Which lessons hold one another's words.

    A lesson leads to its versions and copies, and to proposals that hold its words. An open proposal leads nowhere.
    """

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._versions: defaultdict[str, set[str]] = defaultdict(set)
        self._copies: defaultdict[str, set[str]] = defaultdict(set)
        for lesson, account in tx.lessons():
            self._link(lesson, account)
        self._unreadable = set()
        for path in (*tx.faults(), *tx.newer()):
            if RECORD_PATH.fullmatch(path) and path.startswith("lessons/"):
                self._unreadable.add(id_of(path))

    def family(self, prefixes: Sequence[str], *, copies: bool) -> list[str]:
        """The ids of these lessons, followed by those of their versions and, if asked, their copies."""
        named = [self._whole_id(prefix) for prefix in prefixes]
        family = list(dict.fromkeys(named))
        for member in family:  # It grows as it is read.
            links = self._versions[member]
            if copies:
                links = links | self._copies[member]
            family.extend(sorted(links.difference(family)))
        return [member for member in family if member in self._tx.state.accounts or member in self._unreadable]

    def _link(self, lesson: Lesson, account: Account) -> None:
        if account.successor:
            links = self._versions if account.status == "superseded" else self._copies
            links[lesson.id].add(account.successor)
            links[account.successor].add(lesson.id)
        for replaced in (account.replaces, lesson.replaces):
            if replaced:
                self._versions[replaced].add(lesson.id)
        for source in lesson.derived or ():
            self._copies[source].add(lesson.id)
        if lesson.replaces and lesson.replaces not in self._tx.state.accounts:
            self._versions[lesson.id].add(lesson.replaces)
        # The wording is a member too, which leads to every lesson that has it.
        wording = f"text {plain(lesson.text)}"
        self._copies[wording].add(lesson.id)
        if not (lesson.derived and lesson.held):
            self._copies[lesson.id].add(wording)

    def _whole_id(self, prefix: str) -> str:
        unreadable = [lesson_id for lesson_id in self._unreadable if lesson_id.startswith(prefix)]
        if len(prefix) > 3 and len(unreadable) == 1:
            return unreadable[0]
        return self._tx.lesson_id(prefix)


def forget(store: Store, *named: str, only: bool = False) -> Forgotten:
    """Erases lessons, drafts, and the text of events. With `only`, a lesson's versions go and its copies stay.

    No copy is served that was not before.
    """
    if not named:
        raise MemoError("Name at least one lesson to forget.")
    with store.transaction() as tx:
        relatives = _Relatives(tx)
        drafts, stored = _split_off_drafts(store, tx, named)
        events, lesson_prefixes = _split_off_events(tx, stored)
        family = relatives.family(lesson_prefixes, copies=not only)
        spared = set(relatives.family(lesson_prefixes, copies=True)).difference(family)
        lessons = [tx.get(Lesson, member) for member in family if member in tx.state.accounts]
        views = [Viewer(tx).lesson(lesson.id) for lesson in lessons]
        phrases = phrases_of([lesson.text for lesson in lessons] + [draft.text for draft in drafts])

        # First, since after a crash in between the lesson can still be forgotten, and its key with it.
        keys = destroy_keys(family)
        adapters = erase_adapters(store.shared_folder, lambda lesson_id: lesson_id in family)
        _remove_merged_copies(tx, family)
        erase(store, tx, family)
        for draft in drafts:
            store.drafts.put(draft.id, draft.blanked())

        lesson_ids = {lesson.id for lesson in lessons}
        leftovers = _erase_events(store, tx, events)
        leftovers += _erased_versions(lessons)
        leftovers += _left_in_lessons(tx, lessons, spared, phrases)
        leftovers += _left_in_ticks(tx, lesson_ids)
        leftovers += _left_in_tasks(tx, lesson_ids)
        leftovers += _left_in_damaged_records(store, tx, phrases)
        leftovers += _left_in_decisions(tx, lesson_ids)
    leftovers += _withdraw_from_blocks(store, views)
    leftovers += _left_in_work_tree(store, phrases)
    leftovers += _delete_trial_logs(store, phrases)
    leftovers += _left_in_history(store, lesson_ids, phrases)
    forgotten = [*family, *(draft.id for draft in drafts), *events]
    return Forgotten(forgotten=forgotten, keys_destroyed=keys, adapters_deleted=adapters, derived=leftovers)


def would_forget(store: Store, *named: str, only: bool = False) -> list[Member]:
    """The lessons that `forget` would erase. Damaged files and the text of events go too, and cannot be shown."""
    with store.transaction() as tx:
        drafts, stored = _split_off_drafts(store, tx, named)
        _, lesson_prefixes = _split_off_events(tx, stored)
        relatives = _Relatives(tx)
        viewer = Viewer(tx)
        members = [Member(**asdict(view_draft(draft)), takes=[draft.id]) for draft in drafts]
        for lesson_id in relatives.family(lesson_prefixes, copies=not only):
            if lesson_id in tx.state.accounts:
                versions = relatives.family([lesson_id], copies=False)
                members.append(Member(**asdict(viewer.lesson(lesson_id)), takes=versions))
        return members


def named_events(store: Store, *named: str) -> list[str]:
    """The whole ids of the events among these ids."""
    with store.transaction() as tx:
        events, _ = _split_off_events(tx, named)
        return events


def erase(store: Store, tx: Transaction, lessons: list[str]) -> None:
    """Empties the lessons' files, and writes a receipt with the hashes of those that have none yet."""
    already_forgotten = tx.forgotten()
    leaves = {}
    rule_hashes = set()
    for lesson_id in lessons:
        if lesson_id in already_forgotten:
            continue
        record = tx.find(lesson_id)
        leaves[lesson_id] = tx.leaf(lesson_id).hex() if record else ""
        if isinstance(record, Lesson) and record.rule:
            rule_hashes.add(record.rule.text)
    if leaves:
        tx.append(Forgetting(**tx.stamp(), lessons=leaves, rules=tuple(sorted(rule_hashes)) or None))
    for lesson_id in lessons:
        tx.erase(lesson_id, erased_lesson_content(store, lesson_id))


def erased_lesson_content(store: Store, lesson: str) -> bytes:
    """What to leave in a forgotten lesson's file.

    `{}` passes a JSON check. But where two branches each add the file, git merges only an empty one cleanly.
    """
    path = f"./{store.root.name}/{lesson_path(lesson)}"
    branches = _other_live_branches(store)
    contents = store.git.read(*[f"{branch}:{path}" for branch in branches])
    for branch, content in zip(branches, contents, strict=True):
        if not is_erased(content) and _adds_file(store, branch, path):
            store.tell(
                f"{path[2:]} is left empty, which a JSON check rejects, since anything else could conflict with "
                f"{branch.split('/', 2)[2]}. Once that branch is gone, `darwin-memo upgrade` makes it `{{}}`."
            )
            return b""
    return b"{}\n"


def erased_event_content(body: bytes) -> bytes:
    """An event's file without its text. Fields that only a newer release knows stay as they are."""
    record = codec.decode(body)
    before = msgspec.to_builtins(record)
    after = msgspec.to_builtins(_without_text(record))
    fields = _with_changes(msgspec.json.decode(body), before, after)
    return msgspec.json.format(msgspec.json.encode(fields), indent=2) + b"\n"


def _with_changes(stored: Any, before: Any, after: Any) -> Any:
    """Stored JSON with only those of its parts replaced that differ between `before` and `after`."""
    if before == after:
        return stored
    if isinstance(stored, dict):
        return {name: _with_changes(value, before.get(name), after.get(name)) for name, value in stored.items()}
    if isinstance(stored, list) and len(stored) == len(after):
        return [_with_changes(*versions) for versions in zip(stored, before, after, strict=True)]
    return after


def phrases_of(texts: Sequence[str]) -> list[str]:
    """Clauses in lower case that read the same in JSON and Markdown, and are long enough to mean something."""
    phrases = set()
    for text in texts:
        clauses = [clause.strip(" .") for clause in re.split(r"""[\x00-\x1f"\\@<]|[,.;:] """, text.lower())]
        clauses.sort(key=len, reverse=True)
        min_length = min(_MIN_PHRASE_LENGTH, max(_PHRASE_LENGTH_FLOOR, len(clauses[0])))
        for clause in clauses[:_MAX_PHRASES]:
            if len(clause) >= min_length:
                phrases.add(clause[:_MAX_PHRASE_LENGTH])
    return sorted(phrases)


def files_with_phrases(store: Store, phrases: Sequence[str], commit: str | None = None) -> list[str]:
    """The files of the work tree that hold one of the phrases; or those of a commit, as COMMIT:PATH.

    The phrases go in on stdin, where other users of this machine cannot list them.
    """
    feed = "\n".join(phrases).encode()
    result = store.git.call("grep", "-zliIF", "-f", "-", commit or "--untracked", *store.project_pathspec, feed=feed)
    return [name for name in result.stdout.decode(errors="replace").split("\0") if name]


# Erasing lessons.


def _split_off_drafts(store: Store, tx: Transaction, named: Sequence[str]) -> tuple[list[LocalDraft], list[str]]:
    """The open drafts among these ids, and the other ids as they were given."""
    drafts = []
    others = []
    for name in named:
        draft = find_draft(store, tx, name)
        if draft is None:
            others.append(name)
        elif draft not in drafts:
            drafts.append(draft)
    return drafts, others


def _remove_merged_copies(tx: Transaction, family: list[str]) -> None:
    """Removes the copies that were merged into the family and stay. With their merge gone, they would be active."""
    for _, account in list(tx.lessons()):
        if account.status == "merged" and account.successor in family and account.id not in family:
            tx.append(new_decision(tx, "remove", account, "the lesson that it was merged into was forgotten"))


def _other_live_branches(store: Store) -> list[str]:
    """The refs of the branches that may still be merged, apart from this one and its remote copies."""
    listing = store.git.ask(
        "for-each-ref", "--format=%(committerdate:short) %(refname) %(upstream:track)", *_BRANCH_REFS
    )
    if not listing:
        return []
    own_suffix = f"/{store.git.branch()}"
    first_day = days_ago(_MAX_BRANCH_IDLE_DAYS)[:10]
    branches = []
    for line in listing.splitlines():
        day, ref, upstream = line.split(" ", 2)
        if day >= first_day and upstream != "[gone]" and not ref.endswith(own_suffix):
            branches.append(ref)
    return branches


def _adds_file(store: Store, branch: str, path: str) -> bool:
    """Whether a file was missing or empty where a branch forked from this branch, or from the default branch."""
    git = store.git
    for tips in (["HEAD"], git.tips(store.default_branch())):
        at_forks = []
        for tip in tips:
            if fork := git.merge_base(branch, tip):
                at_forks.append(f"{fork}:{path}")
        if not any(git.read(*at_forks)):
            return True
    return False


# Erasing the text of events.


def _split_off_events(tx: Transaction, named: Sequence[str]) -> tuple[list[str], list[str]]:
    """The whole ids of the events among these ids, and the other ids as they were given."""
    events = []
    others = []
    for name in named:
        record = _record_by_prefix(tx, name.strip().lower())
        if not isinstance(record, Settlement | Ticket | Consultation | Abstention | Decision | Tick):
            others.append(name)
        elif _without_text(record) == record:
            raise MemoError(f"Event {short(record.id)} has no name of a test or file, reason or note to erase.")
        elif record.id not in events:
            events.append(record.id)
    return events, others


def _record_by_prefix(tx: Transaction, prefix: str) -> Record | None:
    if len(prefix) < _MIN_EVENT_ID_LENGTH or not prefix.isascii():
        return None
    rows = tx.db.execute("SELECT id FROM records WHERE id >= ?1 AND id < ?1 || '~'", (prefix,)).fetchall()
    if len(rows) != 1:
        return None
    return tx.find(rows[0][0])


def _without_text(record: Record) -> Record:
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
            changed=(),
            entries=tuple(_without_place(entry) for entry in record.entries),
        )
    if isinstance(record, Ticket):
        record = replace(record, task=mask(record.task))
    if isinstance(record, Ticket | Consultation) and record.places:
        return replace(record, places=dict.fromkeys(record.places, _FORGOTTEN))
    if isinstance(record, Tick):
        accepted = record.accepted
        if accepted:
            accepted = tuple(_without_places(change) for change in accepted)
        # The next tick records again what has become of the files and names that the remaining lessons cite.
        return replace(record, cited=(), accepted=accepted)
    if isinstance(record, Abstention):
        return replace(record, reason=_FORGOTTEN)
    if isinstance(record, Decision) and record.note:
        return replace(record, note=_FORGOTTEN)
    return record


def _without_place(entry: Entry) -> Entry:
    return replace(entry, where=_FORGOTTEN) if entry.where else entry


def _without_places(change: Acceptance) -> Acceptance:
    caught = dict.fromkeys(change.caught, _FORGOTTEN)
    overruled = dict.fromkeys(change.overruled, _FORGOTTEN)
    return replace(change, caught=caught, overruled=overruled)


def _erase_events(store: Store, tx: Transaction, events: Sequence[str]) -> list[Leftover]:
    """Rewrites the events without their text, and adds a receipt, which makes every clone rebuild its cache."""
    if not events:
        return []
    anchored: set[str] = set()
    for part in tx.every(Leaves):
        anchored.update(part.leaves)
    tx.append(Forgetting(**tx.stamp(), lessons={}, rules=tuple(events)))
    leftovers: list[Leftover] = []
    for event in events:
        (body,) = tx.db.execute("SELECT body FROM records WHERE id = ?", (event,)).fetchone()
        record = codec.decode(body)
        path = codec.path_of(record)
        tx.append_files({path: erased_event_content(body)})
        if isinstance(record, Settlement | Abstention):
            leftovers += _delete_attempts(store, record.tickets)
        if event in anchored:
            advice = "An anchor covers it as it was. Run: darwin-memo anchor --accept-changes"
            leftovers.append(Leftover("file", f"{store.root.name}/{path}", False, advice))
    tx.erased = True
    return leftovers


def _delete_attempts(store: Store, tickets: Sequence[str]) -> Iterator[Leftover]:
    for ticket in tickets:
        folder = store.root / "local/attempts" / ticket
        if folder.is_dir() and folder.resolve() == folder:
            shutil.rmtree(folder)
            name = str(folder.relative_to(store.project))
            yield Leftover("file", name, True, "The task's reports and logs on this machine were deleted.")


# Where else the words have spread.


def _erased_versions(lessons: Sequence[Lesson]) -> Iterator[Leftover]:
    """Those of the erased lessons, after the first, that were made from another of them."""
    lesson_ids = {lesson.id for lesson in lessons}
    for lesson in lessons[1:]:
        if lesson.replaces in lesson_ids or lesson_ids.intersection(lesson.derived or ()):
            yield Leftover("lesson", lesson.id, True, "A version or proposal that was made from it. Erased with it.")


def _left_in_lessons(
    tx: Transaction, erased: Sequence[Lesson], spared: Collection[str], phrases: Sequence[str]
) -> Iterator[Leftover]:
    """The remaining lessons that hold something of the erased ones. `spared` are the copies that a person kept."""
    erased_ids = {lesson.id for lesson in erased}
    wordings = {plain(lesson.text) for lesson in erased}
    for other in tx.every(Lesson):
        # A later version of a copy may say something else altogether.
        if other.id in spared and (not other.replaces or plain(other.text) in wordings):
            why = "A copy that you kept"
        elif erased_ids.intersection(other.derived or ()):
            why = "It took over its paths, cues and evidence"
        elif _holds_any(other.text, phrases):
            why = "It has some of the same words"
        else:
            continue
        yield Leftover("lesson", other.id, False, f"{why}. Erase it with: darwin-memo forget {short(other.id)}")


def _left_in_ticks(tx: Transaction, lesson_ids: set[str]) -> Iterator[Leftover]:
    """Erasing a tick's text takes other lessons' names along and changes what an anchor covers, so a person decides."""
    for tick in tx.every(Tick):
        contents = []
        if any(citation.lesson in lesson_ids and (citation.gone or citation.moved) for citation in tick.cited):
            contents.append("names from it that had gone or moved")
        if _holds_places_of_findings(tick, lesson_ids):
            contents.append("the places of its check's findings")
        if contents:
            advice = f"Its record holds {', and '.join(contents)}. Erase them with: darwin-memo forget {short(tick.id)}"
            yield Leftover("tick", tick.id, False, advice)


def _holds_places_of_findings(tick: Tick, lesson_ids: set[str]) -> bool:
    return any(_has_place(change.caught | change.overruled, lesson_ids) for change in tick.accepted or ())


def _left_in_tasks(tx: Transaction, lesson_ids: set[str]) -> Iterator[Leftover]:
    """The tickets and settlements that say where the lessons had findings. As with a tick, a person decides."""
    places_by_event: dict[str, Mapping[str, str | None]] = {}
    for ticket in tx.every(Ticket):
        places_by_event[ticket.id] = ticket.places or {}
    for consultation in tx.every(Consultation):
        places_by_event[consultation.id] = consultation.places or {}
    for settlement in (*tx.every(Settlement), *tx.void_records(Settlement)):
        places_by_event[settlement.id] = {entry.lesson: entry.where for entry in settlement.entries}
    for event, places in places_by_event.items():
        if _has_place(places, lesson_ids):
            advice = f"It holds the place of its check's finding. Erase that with: darwin-memo forget {short(event)}"
            yield Leftover("event", event, False, advice)


def _has_place(places: Mapping[str, str | None], lesson_ids: set[str]) -> bool:
    return any(places.get(lesson_id) not in (None, "", _FORGOTTEN) for lesson_id in lesson_ids)


def _left_in_damaged_records(store: Store, tx: Transaction, phrases: Sequence[str]) -> Iterator[Leftover]:
    for path in tx.faults():
        if _holds_any(readable_text(store.root / path), phrases):
            advice = "A damaged record holds the same words. Mend or forget it."
            yield Leftover("file", f"{store.root.name}/{path}", False, advice)


def _left_in_decisions(tx: Transaction, lesson_ids: set[str]) -> Iterator[Leftover]:
    for decision in tx.every(Decision):
        if decision.lesson in lesson_ids and decision.note and decision.note != _FORGOTTEN:
            advice = (
                f"The note on its `{decision.action}` stays. Erase it with: darwin-memo forget {short(decision.id)}"
            )
            yield Leftover("decision", decision.id, False, advice)


def _withdraw_from_blocks(store: Store, lessons: Sequence[LessonView]) -> Iterator[Leftover]:
    for name in dict.fromkeys([*marked_files(store), *USUAL_FILES]):
        try:
            if remove_from_block(store, store.project / name, lessons):
                yield Leftover("file", name, True, "Taken out of the rendered block.")
        except MemoError as error:
            store.tell(str(error))


def _left_in_work_tree(store: Store, phrases: Sequence[str]) -> Iterator[Leftover]:
    """Outside a rendered block, the work tree is the user's to edit."""
    if phrases:
        for name in files_with_phrases(store, phrases):
            yield Leftover("file", name, False, "It holds the same words. Edit it by hand.")


def _delete_trial_logs(store: Store, phrases: Sequence[str]) -> Iterator[Leftover]:
    """Deletes the logs, patches and records that hold one of the phrases. An agent may repeat what it was served."""
    for log in (store.root / "local").glob("trials/*/*"):
        is_kept_text = log.suffix in TRIAL_TEXT_SUFFIXES and log.resolve() == log
        if is_kept_text and _holds_any(log.read_text(errors="replace"), phrases):
            log.unlink()
            name = str(log.relative_to(store.project))
            yield Leftover("file", name, True, "A trial's file held its words, and was deleted.")


def _left_in_history(store: Store, lesson_ids: set[str], phrases: Sequence[str]) -> Iterator[Leftover]:
    from darwin_memo.optional.history.archive import all_notes, has_history, open_archive

    roles = {note.id: "note" for note in all_notes(store) if lesson_ids.intersection(note.lessons)}
    if has_history(store) or (store.shared_folder / "notes").exists():
        try:
            with open_archive(store) as archive:
                for phrase in phrases:
                    for message in archive.select("instr(lower(text), ?)", phrase):
                        roles[message.id] = message.role
        except MemoError as error:
            store.tell(f"The history was not searched. {error}")
    for entry_id, role in roles.items():
        advice = f"On this machine only. Erase it with: darwin-memo history forget {short(entry_id)}"
        yield Leftover("note" if role == "note" else "message", entry_id, False, advice)


def _holds_any(text: str, phrases: Sequence[str]) -> bool:
    lower = text.lower()
    return any(phrase in lower for phrase in phrases)
