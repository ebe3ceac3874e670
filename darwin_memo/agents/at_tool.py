"""Before a command or an edit, and after a command, a read or an edit."""

import time

from darwin_memo.agents.commands import has_failed, runs, without_colour, without_prose
from darwin_memo.agents.events import BEFORE_TOOL, Edit
from darwin_memo.agents.findings import tell_new_findings
from darwin_memo.agents.obligations import Obligations
from darwin_memo.agents.shell_edits import Written
from darwin_memo.agents.turn import Turn
from darwin_memo.cues import changes, meeting
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.rarity import remembered

_FILES = 500
# A command that writes more has run a generator or a formatter over the project.
_FILES_READ = 200


def at_tool(turn: Turn, written: Written) -> None:
    event = turn.event
    if event.moment == BEFORE_TOOL:
        turn.candidates += meeting.by_command(turn.index, without_prose(event.command or ""))
        _meet_files(turn, turn.in_project(event.about_to_edit))
        return
    if event.edits:
        files = _edited_by_tool(turn)
        _note_edits(turn, [file.path for file in files])
        _meet_changes(turn, files)
    else:
        _note_edits(turn, written.uncommitted)
        _note_times(turn, written.committed)
        files = _edited_by_command(turn, written)
        unread = [file for file in files if file.path not in turn.told.seen]
        _meet_changes(turn, files)
        turn.candidates += meeting.by_code(turn.index, unread, reminds=True)
        if runs(event.command or ""):
            _after_command(turn)
        if event.command and turn.has_obligations:
            Obligations(turn).after_command()
    _meet_files(turn, turn.in_project(event.read))


def _edited_by_tool(turn: Turn) -> list[Changed]:
    edits = [(path, edit) for edit in turn.event.edits for path in turn.in_project((edit.path,))]
    if not edits:
        return []
    ignored = (turn.store.git.ask("check-ignore", "--", *(path for path, _ in edits)) or "").split("\n")
    return [_changed(turn, path, edit) for path, edit in edits if path not in ignored]


def _changed(turn: Turn, path: str, edit: Edit) -> Changed:
    """Of a file that was written whole, git knows which lines are new."""
    if not turn.head:
        return Changed(path, dict(enumerate(edit.added, start=1)), edit.removed)
    if edit.whole and (files := changes.in_work_tree(turn.store, "HEAD", path)):
        return files[-1]
    if edit.whole and turn.store.git.read(f"HEAD:./{path}")[0]:
        return Changed(path, {}, [])
    whole = changes.whole_change(turn.store, "HEAD")
    return Changed(path, dict(enumerate(edit.added, start=1)), edit.removed, whole_change=whole)


def _edited_by_command(turn: Turn, written: Written) -> list[Changed]:
    paths = [*written.uncommitted, *written.committed][:_FILES_READ]
    return changes.in_work_tree(turn.store, written.base, *paths) if paths and turn.head else []


def _note_edits(turn: Turn, paths: list[str]) -> None:
    if paths:
        work = turn.work()
        work.edited = list(dict.fromkeys([*work.edited, *paths]))[-_FILES:]
        _note_times(turn, paths)


def _note_times(turn: Turn, paths: list[str]) -> None:
    times = turn.conversation.edited | dict.fromkeys(paths, time.time())
    turn.conversation.edited = dict(list(times.items())[-_FILES:])


def _meet_changes(turn: Turn, files: list[Changed]) -> None:
    if not files:
        return
    tell_new_findings(turn, files)
    turn.candidates += meeting.by_code(turn.index, files)
    if not turn.has_every_lesson():
        with remembered(turn.store) as rarity:
            turn.candidates += meeting.by_names(turn.index, files, rarity)
    _meet_files(turn, [file.path for file in files])


def _meet_files(turn: Turn, paths: list[str]) -> None:
    told = turn.told
    new = [path for path in paths if path not in told.seen]
    turn.candidates += meeting.by_paths(turn.index, new)
    told.seen = [*told.seen, *new][-_FILES:]


def _after_command(turn: Turn) -> None:
    from darwin_memo.agents import cures

    cued = meeting.by_output(turn.index, without_colour(turn.event.output))
    turn.candidates += cued
    if has_failed(turn.event):
        cures.note_failure(turn, [candidate.lesson for candidate in cued])
    else:
        cures.note_success(turn)
