"""Keeps notes of findings that were mended before any draft showed them, since git has no trace of those.

`check` writes the note, and git's hook puts it on the work's ticket. Without a ticket, a tick in this clone knows the
change by its lines, which outlast a squash or a rebase.
"""

import hashlib
import os
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from darwin_memo.base.git import Git
from darwin_memo.base.secrets import mask
from darwin_memo.cues import changes
from darwin_memo.cues.changes import ChangedFile
from darwin_memo.cues.lines import Finding, lesson_path_test
from darwin_memo.ledger.records import Consultation, Lesson, Ticket
from darwin_memo.store import codec, commits
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir
from darwin_memo.store.transaction import Transaction

if TYPE_CHECKING:  # Hooks load this module, and these two are slow to import.
    from darwin_memo.checks.backtest import Replayed
    from darwin_memo.checks.current_change import CurrentChange

_MAX_AGE_SECONDS = 90 * 86_400
_MAX_PATHS = 2000
_MAX_LINE_HASHES = 200


class CatchNote(Struct, kw_only=True):
    """The `lessons` that had a finding in some work, with the `places` of the first findings and their `needs`.

    The work left the default branch at `base`. `branch` is empty for work without a branch of its own. The fields from
    `head` to `marks` are as `check` last saw the work, and `marks` are hashes of a sample of its lines. `ticket` is the
    ticket that the note was put on, and `counted` the commit of the accepted change for which it was counted.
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

    def is_continued_by(self, branch: str | None, parent: str, paths: Collection[str]) -> bool:
        """Whether a commit of these files is more of this work. Work without a branch can be taken to a new one."""
        if self.branch and branch != self.branch:
            return False
        if not self.branch and parent != self.head:
            return False
        return self.is_about_any(paths)

    def is_about_any(self, paths: Collection[str]) -> bool:
        """Whether the work changed one of these files, or one of its lessons needs one."""
        if not set(self.paths).isdisjoint(paths):
            return True
        if not self.needs:
            return False
        is_needed = lesson_path_test(tuple(self.needs))
        return any(is_needed(path) for path in paths)


def note_files(store: Store) -> JsonDir[CatchNote]:
    return JsonDir(store.shared_folder, "catches", CatchNote, store.tell)


def open_notes(store: Store) -> Iterator[tuple[str, CatchNote]]:
    """The notes that are on no ticket and have not been counted, each with its file's name."""
    for name, note in note_files(store).items():
        if not (note.ticket or note.counted):
            yield name, note


def note_findings(
    store: Store, change: "CurrentChange", lessons: Sequence[Lesson], findings: Sequence[Finding] = ()
) -> None:
    """Notes the `lessons` that have a finding. A later `check` of the same work brings its note up to date."""
    if not (change.head and store.writable) or change.head != store.git.commit("HEAD"):
        return
    branch = store.git.branch() or ""
    if branch == store.default_branch():
        branch = ""
    work = (branch, change.base) if branch else (str(store.project), change.head)
    name = hashlib.sha256(ascii(work).encode()).hexdigest()[:16]
    paths = [file.path for file in change.files]
    notes = note_files(store)
    note = notes.get(name)
    if note is None or note.counted or not note.is_continued_by(branch, change.head, paths):
        if not lessons:
            return
        note = CatchNote(base=change.base, branch=branch)

    _add_findings(note, lessons, findings)
    note.head = change.head
    note.folder = str(store.project)
    note.at = int(time.time())
    note.paths = paths[:_MAX_PATHS]
    note.marks = sorted(_line_hashes(change.files))[:_MAX_LINE_HASHES]
    with suppress(OSError):  # An agent's sandbox may keep it out of `.git`, which is no reason to hide the findings.
        notes.put(name, note)
        for other_name, other in notes.items():
            if other.at < note.at - _MAX_AGE_SECONDS:
                notes.delete(other_name)


def _add_findings(note: CatchNote, lessons: Sequence[Lesson], findings: Sequence[Finding]) -> None:
    for lesson in lessons:
        if lesson.id not in note.lessons:
            note.lessons.append(lesson.id)
            note.needs += lesson.needs or ()
            note.ticket = None
    for finding in findings:
        note.places.setdefault(finding.lesson, mask(finding.where()))


def early_catches(store: Store, tx: Transaction, replayed: "Replayed") -> set[str]:
    """The lessons that had a finding while the change was being made, under the ids that they had then."""
    head = replayed.change.span.head
    lessons_by_ticket = _findings_on_tickets(store, tx, replayed)
    lessons: set[str] = set()
    notes = note_files(store)
    for name, note in notes.items():
        if not note.counted and (note.ticket in lessons_by_ticket or _has_noted_work(store, replayed, note)):
            note.counted = head
            notes.put(name, note)
        if note.counted == head:
            lessons.update(note.lessons)
        elif note.ticket in lessons_by_ticket:  # The ticket came later than its work, which was counted already.
            lessons_by_ticket[note.ticket].difference_update(note.lessons)
    return lessons.union(*lessons_by_ticket.values())


def _findings_on_tickets(store: Store, tx: Transaction, replayed: "Replayed") -> dict[str, set[str]]:
    """By ticket, the lessons that had a finding according to the events that the change adds.

    The events are read from today's store and not from the commit, so one that has been erased does not count.
    """
    span = replayed.change.span
    lessons_by_ticket: dict[str, set[str]] = {}
    for path in commits.changed_paths(store, span.base, span.head, kinds="A", folder="events"):
        record = tx.find(codec.id_of(path))
        if isinstance(record, Ticket | Consultation) and record.sights:
            ticket = record.ticket if isinstance(record, Consultation) else record.id
            lessons = [lesson for lesson, sights in record.sights.items() if "finding" in sights]
            lessons_by_ticket.setdefault(ticket, set()).update(lessons)
    return lessons_by_ticket


def _has_noted_work(store: Store, replayed: "Replayed", note: CatchNote) -> bool:
    """Whether the change has most lines of the note's work: as `check` last saw it, or as it was committed next."""
    paths = [file.path for file in replayed.files]
    if not note.is_about_any(paths):
        return False
    if not store.git.commit(note.base) or store.git.is_ancestor(replayed.change.span.head, note.base):
        return False
    accepted = _line_hashes(replayed.files)
    if _has_most_of(accepted, note.marks):
        return True
    commit = _next_commit(store, note)
    if not commit:
        return False
    return _has_most_of(accepted, _line_hashes(changes.between(store, note.base, commit)))


def _has_most_of(accepted: set[int], work: Collection[int]) -> bool:
    return 2 * len(accepted.intersection(work)) > len(work)


def _next_commit(store: Store, note: CatchNote) -> str | None:
    """The first commit that went on with the work. HEAD's reflog has it even after its branch is deleted."""
    git = Git(Path(note.folder)) if os.path.isdir(note.folder) else store.git
    reflog = git.ask("log", "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd %gs", "HEAD", "--")
    branch = note.branch
    parent = note.head
    for entry in reversed((reflog or "").splitlines()):
        commit, selector, action = entry.split(" ", 2)
        if action.startswith("checkout: moving from "):
            branch = action.rpartition(" ")[2]
        elif action.startswith("commit"):
            committed_at = int(selector.removeprefix("HEAD@{").rstrip("}"))
            if committed_at >= note.at:
                paths = git.names("diff", "--name-only", "--relative", "--no-renames", parent, commit, "--")
                if note.is_continued_by(branch, parent, paths) and not git.is_ancestor(commit, note.head):
                    return commit
        parent = commit
    return None


def _line_hashes(files: Sequence[ChangedFile]) -> set[int]:
    """A hash of each added line with its file's name, and of the name alone where no line is added."""
    hashes = set()
    for file in files:
        lines = [line.strip() for line in file.added.values() if line.strip()]
        for line in lines or [""]:
            hashes.add(zlib.crc32(f"{file.path}\0{line}".encode(errors="replace")))
    return hashes
