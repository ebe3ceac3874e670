"""Finds where a conversation's own edits go against a lesson's check.

A forbidden line is shown after the edit that wrote it. An obligation, which is a lesson's `needs` or `needs_run`, is
shown if it is still open when the tests pass. Whatever remains at the stop is raised once more, which keeps the agent
going. What was in the work tree before the conversation began is "foreign", and is never shown.
"""

import time
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.agents.commands import has_passed, tests_passed
from darwin_memo.agents.events import BEFORE_TOOL, STOP
from darwin_memo.agents.fast_path import PROGRESS_SUFFIX
from darwin_memo.agents.turn import Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.checks.findings import has_needed_file, judge, note_places
from darwin_memo.cues import changes
from darwin_memo.cues.changes import ChangedFile
from darwin_memo.cues.index import Candidate, Cue
from darwin_memo.cues.lines import EXCUSE, AddedLines, Finding, lesson_path_test
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.ledger.wording import first_few
from darwin_memo.store.json_dir import JsonDir

_MAX_FINDINGS = 2000
_MAX_CAUSES = 4000


class Progress(Struct):
    """How far a conversation is with its obligations. A "cause" is a changed line or file that brings one about."""

    # The causes that were there before the conversation.
    foreign: list[str] = []
    # The causes after which the needed command has passed.
    run_for: list[str] = []
    # The lessons whose command the agent was asked to run.
    asked: list[str] = []
    # When each speaker's tests, and each pattern's command, last passed. The fast path compares them with the edits.
    tested: dict[str, float] = {}
    ran: dict[str, float] = {}


class _ProgressDir(JsonDir[Progress]):
    def path(self, name: str) -> Path:
        return self.folder / f"{name}{PROGRESS_SUFFIX}"


def note_foreign_findings(turn: Turn) -> None:
    """Notes what the work tree holds at the start. It stays someone else's, even in a file that the agent edits."""
    if not turn.head:
        return
    files = changes.in_work_tree(turn.store, turn.head)
    foreign = _forbidden_lines(turn, files)[:_MAX_FINDINGS]
    turn.conversation.foreign = [_finding_key(finding) for finding in foreign]
    if turn.has_obligations:
        Obligations(turn).note_foreign_causes(files)


def add_new_findings(turn: Turn, files: Sequence[ChangedFile]) -> None:
    """Adds a candidate for each lesson that forbids a line which the agent has just written."""
    conversation = turn.conversation
    known_keys = {*conversation.findings, *conversation.foreign}
    unknown = [finding for finding in _forbidden_lines(turn, files) if _finding_key(finding) not in known_keys]
    new_findings = unknown[:_MAX_FINDINGS]
    new_keys = [_finding_key(finding) for finding in new_findings]
    conversation.findings = [*conversation.findings, *new_keys][-_MAX_FINDINGS:]
    if new_findings:
        _note_line_numbers(turn, new_findings)
    for group in _group_by_lesson(new_findings):
        paths = list(dict.fromkeys(finding.path for finding in group))
        turn.candidates.append(_candidate_for(group[0], paths, reminder=_finding_key(group[0])))


def raise_open_findings(turn: Turn) -> None:
    """At a stop, adds a candidate for each forbidden line and obligation that remains."""
    if turn.event.continued or turn.event.planning:
        return
    _raise_forbidden_lines(turn)
    if turn.has_obligations:
        Obligations(turn).raise_at_stop()


def _forbidden_lines(turn: Turn, files: Sequence[ChangedFile]) -> list[Finding]:
    """The findings of `forbid` that have no excuse. After a single edit it is too early to miss a needed file."""
    if not files:
        return []
    lessons = [
        turn.tx.state.for_checking(lesson)
        for lesson in turn.index.lessons_with("forbid")
        if _makes_findings(turn, lesson)
    ]
    return [finding for finding in judge(lessons, files).findings if finding.check == "forbid" and not finding.excuse]


def _makes_findings(turn: Turn, lesson: Lesson) -> bool:
    return turn.tx.state.accounts[lesson.id].makes_findings


def _finding_key(finding: Finding) -> str:
    """Identifies a finding in a way that stays the same when its line moves."""
    return f"{finding.lesson} {zlib.crc32(finding.code.encode()):x} {finding.path}"


def _note_line_numbers(turn: Turn, new_findings: Sequence[Finding]) -> None:
    """Notes each lesson's first finding for the ticket. An edit does not say on which line of the file that is."""
    places = {}
    if turn.head:
        keys = {_finding_key(finding) for finding in new_findings}
        paths = sorted({finding.path for finding in new_findings})
        files = changes.in_work_tree(turn.store, turn.head, *paths)
        for finding in reversed(_forbidden_lines(turn, files)):
            if _finding_key(finding) in keys:
                places[finding.lesson] = finding.where()
    note_places(turn.store, places)


def _group_by_lesson(ungrouped: Sequence[Finding]) -> list[list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in ungrouped:
        groups.setdefault(finding.lesson, []).append(finding)
    return list(groups.values())


def _candidate_for(finding: Finding, places: list[str], reminder: str) -> Candidate:
    why = (
        f"it forbids this line of {first_few(places)}: {finding.code}\nChange it, or add the comment `{EXCUSE} REASON`."
    )
    return Candidate(finding.lesson, "finding", why, reminder)


def _raise_forbidden_lines(turn: Turn) -> None:
    """Raises each lesson once for each file, so that no agent is kept going in a circle."""
    conversation = turn.conversation
    if not (conversation.findings and conversation.head):
        return
    paths = {key.split(" ", 2)[2] for key in conversation.findings}
    files = changes.in_work_tree(turn.store, conversation.head, *sorted(paths))
    remaining = []
    for finding in _forbidden_lines(turn, files):
        if _finding_key(finding) in conversation.findings and _raised_key(finding) not in conversation.raised:
            remaining.append(finding)
    for group in _group_by_lesson(remaining):
        places = [finding.where() for finding in group]
        turn.candidates.append(_candidate_for(group[0], places, reminder=f"at the stop {_finding_key(group[0])}"))
        conversation.raised += dict.fromkeys(_raised_key(finding) for finding in group)


def _raised_key(finding: Finding) -> str:
    return f"{finding.lesson} {finding.path}"


class Obligations:
    """The `needs` and `needs_run` that a conversation's edits leave open.

    Git is asked afresh each time, so an edit needs no note here, and one that was undone is no cause.
    """

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._store = turn.store
        self._conversation = turn.conversation
        self._lessons = [turn.tx.state.for_checking(lesson) for lesson in turn.index.lessons_with("needs", "needs_run")]
        self._progress_dir = _ProgressDir(turn.store.scratch, "served", Progress, turn.store.tell)
        self._progress = self._progress_dir.get(turn.name) or Progress()
        # Many lessons can be about the same files, so each file is read once, and the places are noted together.
        self._checksums: dict[str, int] = {}
        self._places: dict[str, str] = {}

    def note_foreign_causes(self, files: Sequence[ChangedFile]) -> None:
        lines = AddedLines(files)
        for lesson in self._lessons:
            self._progress.foreign += self._causes(lesson, lines)
        self._save()

    def after_command(self) -> None:
        """Notes the needed commands that passed, and shows what is still open if the tests passed.

        The command's own edits have been noted by now, so a formatter that passes counts for those too.
        """
        event = self._turn.event
        for lesson in self._lessons:
            for pattern in lesson.needs_run or ():
                if has_passed(pattern, event):
                    self._progress.ran[pattern] = time.time()
                    self._note_needed_run(lesson)
        if tests_passed(event):
            self._progress.tested[self._conversation.speaker] = time.time()
            for lesson in self._lessons:
                reminder = _obligation_reminder(lesson)
                if reminder not in self._turn.shown.knows and self._concerns_the_speaker(lesson):
                    self._show_if_open(lesson, reminder)
        self._save()

    def renew_owed(self) -> None:
        """Checks again each obligation that came too late or had no room, and shows it only if it is still open.

        Before a tool it waits, since the model would read it only after that tool, which may be what meets it.
        """
        shown = self._turn.shown
        for lesson in self._lessons:
            reminder = _obligation_reminder(lesson)
            if self._turn.event.moment == BEFORE_TOOL:
                self._turn.postponed += [candidate for candidate in shown.owed if candidate.reminder == reminder]
            elif _has_reminder(shown.owed, reminder) and not _has_reminder(self._turn.candidates, reminder):
                self._show_if_open(lesson, reminder)
            shown.owed = [candidate for candidate in shown.owed if candidate.reminder != reminder]
        self._note_places()

    def raise_at_stop(self) -> None:
        """Raises each lesson once, so that no agent is kept going in a circle."""
        for lesson in self._lessons:
            reminder = f"at the stop {_obligation_reminder(lesson)}"
            may_block = _makes_findings(self._turn, lesson) and reminder not in self._conversation.raised
            if may_block and self._show_if_open(lesson, reminder):
                self._conversation.raised.append(reminder)
        self._save()

    def _note_needed_run(self, lesson: Lesson) -> None:
        """Notes that the lesson's command has passed.

        Git cannot show that a command was left out, so only one that was asked for at a stop and then passed is a
        finding. Before a stop, the agent may well have been about to run it.
        """
        progress = self._progress
        progress.run_for = list(dict.fromkeys([*progress.run_for, *self._own_causes(lesson)]))
        if lesson.id in progress.asked:
            progress.asked.remove(lesson.id)
            self._turn.work().note([Candidate(lesson.id, "finding")])
            self._note_for_a_later_commit(lesson)

    def _note_for_a_later_commit(self, lesson: Lesson) -> None:
        """Notes the finding as `check` would, since the conversation may make no further edit to carry it."""
        has_commits = {self._fork_point, self._start_commit} != {self._turn.head}
        if has_commits and not self._conversation.withheld:
            self._note_places()
            from darwin_memo.checks.catches import note_findings
            from darwin_memo.checks.current_change import find_current_change

            note_findings(self._store, find_current_change(self._store, None, "work tree"), [lesson])

    def _concerns_the_speaker(self, lesson: Lesson) -> bool:
        """False for a subagent that has seen none of the lesson's files: it is not asked to finish another's change."""
        return not self._turn.event.subagent or _is_about_any(lesson, self._turn.shown.seen)

    def _show_if_open(self, lesson: Lesson, reminder: str) -> bool:
        """Adds a candidate if the agent's edits still lack the file or the run that is needed. Returns whether so."""
        causes = self._own_causes(lesson)
        if not causes:
            return False
        awaiting_run = []
        if lesson.needs_run:
            run_for = set(self._progress.run_for)
            awaiting_run = [path for cause, path in causes.items() if cause not in run_for]
        lacks_run = bool(awaiting_run)
        lacks_file = bool(lesson.needs) and not has_needed_file(lesson, self._whole_change.files)
        if not (lacks_file or lacks_run) or self._whole_change.excuse(lesson, self._commit_messages):
            return False

        edited_paths = awaiting_run or list(causes.values())
        why = f"your edit of {edited_paths[0]} still needs {_describe_missing(lesson, lacks_file, lacks_run)}."
        cue: Cue = "code"
        if _makes_findings(self._turn, lesson):
            recorded_id = self._turn.tx.recorded_id(lesson.id)
            why += f" If it does not, say `{EXCUSE} {short(recorded_id)} REASON` in its commit message."
            self._places[lesson.id] = edited_paths[0]
            if lacks_run and self._turn.event.moment == STOP and lesson.id not in self._progress.asked:
                self._progress.asked.append(lesson.id)
            if lacks_file:
                self._note_for_a_later_commit(lesson)
                cue = "finding"
        self._add_candidate(Candidate(lesson.id, cue, why, reminder))
        return True

    def _add_candidate(self, candidate: Candidate) -> None:
        """Puts it after the other reminders. An answer shows a lesson once, so it joins a finding of that lesson."""
        candidates = self._turn.candidates
        for position, other in enumerate(candidates):
            if other.lesson == candidate.lesson and other.cue == "finding":
                candidates[position] = replace(other, why=f"{other.why}\nAlso, {candidate.why}")
                return
        reminder_count = sum(other.reminder is not None for other in candidates)
        candidates.insert(reminder_count, candidate)

    def _own_causes(self, lesson: Lesson) -> dict[str, str]:
        if not (self._turn.head and _is_about_any(lesson, self._conversation.edited)):
            return {}
        causes = self._causes(lesson, self._own_lines)
        foreign = set(self._progress.foreign)
        return {cause: path for cause, path in causes.items() if cause not in foreign}

    def _causes(self, lesson: Lesson, lines: AddedLines) -> dict[str, str]:
        """The key and path of each line that matches the lesson's `on_code`, or else of each file under its paths."""
        causes = {}
        if lesson.on_code:
            for match in lines.matches(lesson, lesson.paths, lesson.on_code):
                causes[_cause_key(lesson, match.path, zlib.crc32(match.code.encode()))] = match.path
        else:
            for file in lines.files_under(lesson.paths):
                causes[_cause_key(lesson, file.path, self._checksum(file.path))] = file.path
        return causes

    def _checksum(self, path: str) -> int:
        if path not in self._checksums:
            self._checksums[path] = zlib.crc32(_contents_or_marker(self._store.project / path))
        return self._checksums[path]

    @cached_property
    def _fork_point(self) -> str:
        return changes.fork_point(self._store)

    @cached_property
    def _start_commit(self) -> str:
        """The commit before the conversation's own work: where it began, unless its branch was since moved or left."""
        git = self._store.git
        began = self._conversation.head
        if began is None or not git.is_ancestor(began, "HEAD"):
            return self._fork_point
        if git.branch() != self._store.default_branch() and git.is_ancestor(began, self._fork_point):
            return self._fork_point
        return began

    @cached_property
    def _own_lines(self) -> AddedLines:
        return AddedLines(changes.in_work_tree(self._store, self._start_commit, *self._conversation.edited))

    @cached_property
    def _whole_change(self) -> AddedLines:
        """The branch and the work tree, with the conversation's commits that the default branch has already."""
        return AddedLines([*changes.in_work_tree(self._store, self._fork_point), *self._own_lines.files])

    @cached_property
    def _commit_messages(self) -> list[str]:
        messages: list[str] = []
        for base in {self._fork_point, self._start_commit}:
            messages += changes.commit_messages(self._store, base)
        return messages

    def _note_places(self) -> None:
        note_places(self._store, self._places)
        self._places = {}

    def _save(self) -> None:
        self._note_places()
        progress = self._progress
        progress.foreign = progress.foreign[:_MAX_CAUSES]
        progress.run_for = progress.run_for[-_MAX_CAUSES:]
        with suppress(MemoError, OSError):
            self._progress_dir.put(self._turn.name, progress)


def _obligation_reminder(lesson: Lesson) -> str:
    return f"{lesson.id} obligation"


def _has_reminder(candidates: list[Candidate], reminder: str) -> bool:
    return any(candidate.reminder == reminder for candidate in candidates)


def _is_about_any(lesson: Lesson, paths: Iterable[str]) -> bool:
    is_covered = lesson_path_test(lesson.paths)
    return any(is_covered(path) for path in paths)


def _describe_missing(lesson: Lesson, lacks_file: bool, lacks_run: bool) -> str:
    missing = []
    if lacks_file and lesson.needs:
        missing.append(f"a change to {' or '.join(lesson.needs)}")
    if lacks_run and lesson.needs_run:
        missing.append(f"a passing run of `{lesson.needs_run[0]}`")
    return ", and ".join(missing)


def _cause_key(lesson: Lesson, path: str, checksum: int) -> str:
    """Identifies a cause by the checksum of its contents, which stay the same through a stash or a commit."""
    return f"{short(lesson.id)} {zlib.crc32(ascii(path).encode()):x} {checksum:x}"


def _contents_or_marker(file: Path) -> bytes:
    with suppress(OSError):
        if file.is_file():
            return file.read_bytes()
    return b"\0gone"
