"""Findings in a conversation's own changes: told after the edit, and raised once more if they remain at the stop."""

import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.agents.commands import has_passed, tests_passed
from darwin_memo.agents.fast_path import PROGRESS
from darwin_memo.agents.turn import Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.checks.findings import excuse_for, findings, has_needed_file, note_places
from darwin_memo.cues import changes
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.index import Candidate
from darwin_memo.cues.lines import EXCUSE, AddedLines, Finding, covers
from darwin_memo.ledger.reasons import some
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.store.json_dir import JsonDir

# JOINED obligations:
# Obligations that a conversation's own edits leave open: told when its tests pass, and raised once at the stop.

_KEPT_OBLIGATIONS = 4000


class Progress(Struct):
    """How far a conversation is with its obligations.

    `foreign` are the causes that were there before it, and `run_for` those that a needed command has passed after.
    It was `asked` for the commands of some lessons. `tested` has the time when each speaker's tests last passed, and
    `ran` when each pattern's command did, so that the fast path can tell that nothing was edited since.
    """

    foreign: list[str] = []
    run_for: list[str] = []
    asked: list[str] = []
    tested: dict[str, float] = {}
    ran: dict[str, float] = {}


class _ProgressDir(JsonDir[Progress]):
    def path(self, name: str) -> Path:
        return self.folder / f"{name}{PROGRESS}"


class Obligations:
    """Git says what is open at the moment of asking, so an edit needs no note, and one that was undone is no cause."""

    def __init__(self, turn: Turn) -> None:
        self._turn, self._store, self._conversation = turn, turn.store, turn.conversation
        self._lessons = [turn.index.scoped(lesson) for lesson in turn.index.having("needs", "needs_run")]
        self._shelf = _ProgressDir(turn.store.scratch, "served", Progress, turn.store.tell)
        self._progress = self._shelf.get(turn.name) or Progress()

    def note_foreign_causes(self, files: Sequence[Changed]) -> None:
        lines = AddedLines(files)
        for lesson in self._lessons:
            self._progress.foreign += self._causes(lesson, lines)
        self._save()

    def after_command(self) -> None:
        """The command's own edits have been noted, so a formatter that passes has answered for those too."""
        event, progress = self._turn.event, self._progress
        for lesson in self._lessons:
            for pattern in lesson.needs_run or ():
                if has_passed(pattern, event):
                    progress.ran[pattern] = time.time()
                    self._note_run(lesson)
        if tests_passed(event):
            progress.tested[self._conversation.speaker] = time.time()
            for lesson in self._lessons:
                if _reminder(lesson) not in self._turn.shown.knows and self._is_the_speakers(lesson):
                    self._tell_if_open(lesson, _reminder(lesson))
        self._save()

    def renew_owed(self) -> None:
        """One that came too late, or had no room, is told only if it is still open."""
        shown = self._turn.shown
        for lesson in self._lessons:
            others = [candidate for candidate in shown.owed if candidate.reminder != _reminder(lesson)]
            is_renewed = any(candidate.reminder == _reminder(lesson) for candidate in self._turn.candidates)
            if others != shown.owed and not is_renewed:
                self._tell_if_open(lesson, _reminder(lesson))
            shown.owed = others

    def at_stop(self) -> None:
        """Once for each lesson, so that no agent is kept going in a circle."""
        for lesson in self._lessons:
            reminder = f"at the stop {_reminder(lesson)}"
            may_block = self._makes_findings(lesson) and reminder not in self._conversation.raised
            if may_block and self._tell_if_open(lesson, reminder):
                self._conversation.raised.append(reminder)
        self._save()

    def _note_run(self, lesson: Lesson) -> None:
        """Git cannot show that a command was left out, so only one that was asked for and then passed is a finding."""
        progress = self._progress
        progress.run_for += [cause for cause in self._own_causes(lesson) if cause not in progress.run_for]
        if lesson.id in progress.asked:
            progress.asked.remove(lesson.id)
            if all(owed.reminder != _reminder(lesson) for owed in self._turn.shown.owed):
                self._turn.work().note([Candidate(lesson.id, "finding")])
                self._note_for_a_later_commit(lesson)

    def _note_for_a_later_commit(self, lesson: Lesson) -> None:
        """A ticket that is committed already takes no more from a conversation, but it takes a note of `check`."""
        if {self._fork, self._start} != {self._turn.head} and not self._conversation.withheld:
            from darwin_memo.checks.catches import note_findings
            from darwin_memo.checks.current_change import at_hand

            note_findings(self._store, at_hand(self._store, None, "work tree"), [lesson])

    def _is_the_speakers(self, lesson: Lesson) -> bool:
        """A subagent that only runs the tests is not asked to finish another's change."""
        return not self._turn.event.subagent or any(map(covers(lesson.paths), self._turn.shown.seen))

    def _tell_if_open(self, lesson: Lesson, reminder: str) -> bool:
        causes = self._own_causes(lesson)
        if not causes:
            return False
        unrun = [path for cause, path in causes.items() if lesson.needs_run and cause not in self._progress.run_for]
        lacks_file = bool(lesson.needs) and not has_needed_file(lesson, self._whole_change)
        if not (lacks_file or unrun) or excuse_for(lesson, self._whole_change, self._messages):
            return False
        missing = []
        if lacks_file:
            missing.append(f"a change to {' or '.join(lesson.needs or ())}")
        if unrun:
            missing.append(f"a passing run of `{(lesson.needs_run or ())[0]}`")
        cause = (unrun or list(causes.values()))[0]
        why = f"your edit of {cause} still needs {', and '.join(missing)}."
        is_finding = self._makes_findings(lesson)
        if is_finding:
            why += f" If it does not, say `{EXCUSE} {short(lesson.id)} REASON` in its commit message."
            note_places(self._store, {lesson.id: cause})
        if is_finding and unrun and lesson.id not in self._progress.asked:
            self._progress.asked.append(lesson.id)
        if is_finding and lacks_file:
            self._note_for_a_later_commit(lesson)
        self._say(Candidate(lesson.id, "finding" if is_finding and lacks_file else "code", why, reminder))
        return True

    def _say(self, candidate: Candidate) -> None:
        """An answer shows a lesson once, so what else the moment has to say of it goes along."""
        candidates = self._turn.candidates
        for number, other in enumerate(candidates):
            if other.lesson == candidate.lesson and other.cue == "finding":
                candidates[number] = replace(other, why=f"{other.why}\nAlso, {candidate.why}")
                return
        candidates.insert(sum(other.reminder is not None for other in candidates), candidate)

    def _makes_findings(self, lesson: Lesson) -> bool:
        return self._turn.tx.state.accounts[lesson.id].makes_findings

    def _own_causes(self, lesson: Lesson) -> dict[str, str]:
        if not (self._turn.head and any(map(covers(lesson.paths), self._conversation.edited))):
            return {}
        causes = self._causes(lesson, AddedLines(self._own_files))
        return {cause: path for cause, path in causes.items() if cause not in self._progress.foreign}

    def _causes(self, lesson: Lesson, lines: AddedLines) -> dict[str, str]:
        """Each line or file that obliges, with its path. It goes by its contents, which a stash or a commit keeps."""
        if lesson.on_code:
            matches = lines.matches(lesson, lesson.paths, lesson.on_code)
            return {_key_obligations(match.path, match.code.encode(), lesson): match.path for match in matches}
        paths = [file.path for file in lines.under(lesson.paths)]
        return {_key_obligations(path, _contents(self._store.project / path), lesson): path for path in paths}

    @cached_property
    def _fork(self) -> str:
        return changes.fork_point(self._store)

    @cached_property
    def _start(self) -> str:
        """The commit before its own work: where it began, unless its branch has since been moved or left."""
        git, began = self._store.git, self._conversation.head
        if began is None or not git.is_ancestor(began, "HEAD"):
            return self._fork
        if git.branch() != self._store.default_branch() and git.is_ancestor(began, self._fork):
            return self._fork
        return began

    @cached_property
    def _own_files(self) -> list[Changed]:
        return changes.in_work_tree(self._store, self._start, *self._conversation.edited)

    @cached_property
    def _whole_change(self) -> list[Changed]:
        """The branch and the work tree, with its own commits that the default branch has already."""
        return [*changes.in_work_tree(self._store, self._fork), *self._own_files]

    @cached_property
    def _messages(self) -> list[str]:
        return [message for base in {self._fork, self._start} for message in changes.messages(self._store, base)]

    def _save(self) -> None:
        progress = self._progress
        progress.foreign, progress.run_for = progress.foreign[:_KEPT_OBLIGATIONS], progress.run_for[-_KEPT_OBLIGATIONS:]
        with suppress(MemoError, OSError):
            self._shelf.put(self._turn.name, progress)


def _reminder(lesson: Lesson) -> str:
    return f"{lesson.id} obligation"


def _key_obligations(path: str, contents: bytes, lesson: Lesson) -> str:
    return f"{short(lesson.id)} {zlib.crc32(ascii(path).encode()):x} {zlib.crc32(contents):x}"


def _contents(file: Path) -> bytes:
    with suppress(OSError):
        if file.is_file():
            return file.read_bytes()
    return b"\0gone"


# JOINED findings:
# Findings in a conversation's own changes: told after the edit, and raised once more if they remain at the stop.

_KEPT = 2000


def note_foreign_findings(turn: Turn) -> None:
    """What the work tree holds when a conversation begins is someone else's, also in a file that it goes on to edit."""
    if turn.head:
        files = changes.in_work_tree(turn.store, turn.head)
        turn.conversation.foreign = [_key(finding) for finding in _findings_in(turn, files)[:_KEPT]]
        if turn.has_obligations:
            Obligations(turn).note_foreign_causes(files)


def tell_new_findings(turn: Turn, files: Sequence[Changed]) -> None:
    conversation = turn.conversation
    known = {*conversation.findings, *conversation.foreign}
    new = [finding for finding in _findings_in(turn, files) if _key(finding) not in known][:_KEPT]
    conversation.findings = [*conversation.findings, *map(_key, new)][-_KEPT:]
    if new:
        _note_where(turn, new)
    for own in _by_lesson(new):
        places = some(list(dict.fromkeys(finding.path for finding in own)))
        turn.candidates.append(_candidate(own[0], places, reminder=_key(own[0])))


def _note_where(turn: Turn, new: Sequence[Finding]) -> None:
    """An edit numbers its lines from its own first, so they are looked up in the work tree."""
    keys, paths = set(map(_key, new)), sorted({finding.path for finding in new})
    placed = _findings_in(turn, changes.in_work_tree(turn.store, turn.head, *paths)) if turn.head else []
    note_places(turn.store, {finding.lesson: finding.where() for finding in reversed(placed) if _key(finding) in keys})


def raise_open_findings(turn: Turn) -> None:
    if turn.event.continued or turn.event.planning:
        return
    _raise_forbidden_lines(turn)
    if turn.has_obligations:
        Obligations(turn).at_stop()


def _raise_forbidden_lines(turn: Turn) -> None:
    """Once for each lesson and file, so that no agent is kept going in a circle."""
    conversation = turn.conversation
    if not (conversation.findings and conversation.head):
        return
    paths = {key.split(" ", 2)[2] for key in conversation.findings}
    remaining = []
    for finding in _findings_in(turn, changes.in_work_tree(turn.store, conversation.head, *sorted(paths))):
        if _key(finding) in conversation.findings and f"{finding.lesson} {finding.path}" not in conversation.raised:
            remaining.append(finding)
    for own in _by_lesson(remaining):
        places = some([finding.where() for finding in own])
        turn.candidates.append(_candidate(own[0], places, reminder=f"at the stop {_key(own[0])}"))
        conversation.raised += dict.fromkeys(f"{finding.lesson} {finding.path}" for finding in own)


def _findings_in(turn: Turn, files: Sequence[Changed]) -> list[Finding]:
    """Only forbidden lines. After a single edit it is too early to miss a file."""
    if not files:
        return []
    accounts = turn.tx.state.accounts
    lessons = [
        turn.index.scoped(lesson) for lesson in turn.index.having("forbid") if accounts[lesson.id].makes_findings
    ]
    return [finding for finding in findings(lessons, files) if finding.check == "forbid" and not finding.excuse]


def _key(finding: Finding) -> str:
    """Stays the same when the line moves."""
    return f"{finding.lesson} {zlib.crc32(finding.code.encode()):x} {finding.path}"


def _by_lesson(found: Sequence[Finding]) -> list[list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in found:
        groups.setdefault(finding.lesson, []).append(finding)
    return list(groups.values())


def _candidate(finding: Finding, places: str, reminder: str) -> Candidate:
    why = f"it forbids this line of {places}: {finding.code}\nChange it, or add the comment `{EXCUSE} REASON`."
    return Candidate(finding.lesson, "finding", why, reminder)
