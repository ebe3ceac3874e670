"""Findings that were mended before any draft showed them. Git has no trace of those, so `check` notes them here.

Git's hook puts a note on the work's ticket. Without one, a tick in this clone knows the change by its lines, which
outlast a squash or a rebase.
"""

import hashlib
import os
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from darwin_memo.base.git import Git
from darwin_memo.base.secrets import mask
from darwin_memo.checks.backtest import Replayed
from darwin_memo.checks.current_change import AtHand
from darwin_memo.cues import changes
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.lines import Finding, covers
from darwin_memo.ledger.records import Consultation, Lesson, Ticket
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir
from darwin_memo.store.transaction import Transaction

_KEPT_SECONDS = 90 * 86_400
_SAMPLE = 200


class Note(Struct, kw_only=True):
    """The `lessons` that had a finding in some work, first at these `places`. It left the default branch at `base`.

    The rest is as `check` last saw it. `branch` is empty for work without a branch of its own. `marks` are a sample of
    its lines. The note has been put on a `ticket`, and `counted` for the accepted change with that commit.
    """

    lessons: list[str] = []
    places: dict[str, str] = {}
    needs: list[str] = []
    base: str
    branch: str
    head: str = ""
    folder: str = ""
    at: int = 0
    paths: list[str] = []
    marks: list[int] = []
    ticket: str | None = None
    counted: str | None = None

    def goes_on_in(self, branch: str | None, parent: str, paths: Collection[str]) -> bool:
        """Whether a commit of these files is more of this work. Work without a branch can be taken to a new one."""
        is_in_line = branch == self.branch if self.branch else parent == self.head
        is_needed = bool(self.needs) and any(map(covers(tuple(self.needs)), paths))
        return is_in_line and (is_needed or not set(self.paths).isdisjoint(paths))


def note_files(store: Store) -> JsonDir[Note]:
    return JsonDir(store.kept, "catches", Note, store.tell)


def open_notes(store: Store) -> Iterator[tuple[str, Note]]:
    """Those that are on no ticket and have not been counted."""
    for name, note in note_files(store).items():
        if not (note.ticket or note.counted):
            yield name, note


def note_findings(store: Store, change: AtHand, faulted: Sequence[Lesson], found: Sequence[Finding] = ()) -> None:
    """Notes the lessons that have a finding. A later `check` of the same work brings its note up to date."""
    if not (change.head and store.writable) or change.head != store.git.commit("HEAD"):
        return
    branch = store.git.branch() or ""
    if branch == store.default_branch():
        branch = ""
    work = (branch, change.base) if branch else (str(store.project), change.head)
    shelf, name = note_files(store), hashlib.sha256(ascii(work).encode()).hexdigest()[:16]
    paths = [file.path for file in change.files]
    note = shelf.get(name)
    if note is None or note.counted or not note.goes_on_in(branch, change.head, paths):
        if not faulted:
            return
        note = Note(base=change.base, branch=branch)
    for lesson in faulted:
        if lesson.id not in note.lessons:
            note.lessons.append(lesson.id)
            note.needs += lesson.needs or ()
            note.ticket = None
    for finding in found:
        note.places.setdefault(finding.lesson, mask(finding.where()))
    note.head, note.folder, note.at = change.head, str(store.project), int(time.time())
    note.paths, note.marks = paths[:2000], sorted(_marks(change.files))[:_SAMPLE]
    with suppress(OSError):  # An agent's sandbox may keep it out of `.git`, which is no reason to hide the findings.
        shelf.put(name, note)
        for old_name, old in shelf.items():
            if old.at < note.at - _KEPT_SECONDS:
                shelf.delete(old_name)


def early_catches(store: Store, tx: Transaction, replayed: Replayed) -> set[str]:
    """The lessons that had a finding while the change was being made, under the ids that they had then."""
    head = replayed.change.span.head
    on_tickets = _findings_on_tickets(store, tx, replayed)
    lessons: set[str] = set()
    shelf = note_files(store)
    for name, note in shelf.items():
        if not note.counted and (note.ticket in on_tickets or _is_of(store, note, replayed)):
            note.counted = head
            shelf.put(name, note)
        if note.counted == head:
            lessons.update(note.lessons)
        elif note.ticket in on_tickets:  # The ticket came later than its work.
            on_tickets[note.ticket].difference_update(note.lessons)
    return lessons.union(*on_tickets.values())


def _findings_on_tickets(store: Store, tx: Transaction, replayed: Replayed) -> dict[str, set[str]]:
    events = f"{store.root.name}/events"
    options = ("--name-only", "--relative", "--no-renames", "--diff-filter=A")
    lessons: dict[str, set[str]] = {}
    for path in store.git.names("diff", *options, *replayed.change.span, "--", events):
        record = tx.find(codec.id_of(path))
        if isinstance(record, Ticket | Consultation) and record.sights:
            ticket = record.ticket if isinstance(record, Consultation) else record.id
            found = (lesson for lesson, sights in record.sights.items() if "finding" in sights)
            lessons.setdefault(ticket, set()).update(found)
    return lessons


def _is_of(store: Store, note: Note, replayed: Replayed) -> bool:
    """Whether the change has most lines of the work: as `check` last saw it, or as it was committed next."""
    if not note.goes_on_in(note.branch, note.head, [file.path for file in replayed.files]):
        return False
    if not store.git.commit(note.base) or store.git.is_ancestor(replayed.change.span.head, note.base):
        return False
    accepted = _marks(replayed.files)
    if 2 * len(accepted.intersection(note.marks)) > len(note.marks):
        return True
    commit = _next_commit(store, note)
    committed = _marks(changes.between(store, note.base, commit)) if commit else set()
    return 2 * len(accepted & committed) > len(committed)


def _next_commit(store: Store, note: Note) -> str | None:
    """The first commit that went on with the work. HEAD's reflog has it even after its branch is deleted."""
    git = Git(Path(note.folder)) if os.path.isdir(note.folder) else store.git
    log = git.ask("log", "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd %gs", "HEAD", "--")
    branch, parent = note.branch, note.head
    for entry in reversed((log or "").splitlines()):
        commit, selector, action = entry.split(" ", 2)
        if action.startswith("checkout: moving from "):
            branch = action.rpartition(" ")[2]
        elif action.startswith("commit") and int(selector.removeprefix("HEAD@{").rstrip("}")) >= note.at:
            paths = git.names("diff", "--name-only", "--relative", "--no-renames", parent, commit, "--")
            if note.goes_on_in(branch, parent, paths) and not git.is_ancestor(commit, note.head):
                return commit
        parent = commit
    return None


def _marks(files: Sequence[Changed]) -> set[int]:
    """A hash of each added line with its file's name, and of the name alone where no line is added."""
    marks = set()
    for file in files:
        for line in [line.strip() for line in file.added.values() if line.strip()] or [""]:
            marks.add(zlib.crc32(f"{file.path}\0{line}".encode(errors="replace")))
    return marks
