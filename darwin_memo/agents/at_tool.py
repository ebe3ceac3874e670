"""Before a command, and after a command, a read or an edit."""

import time

from darwin_memo.agents.commands import has_failed, may_write, runs, tests_passed
from darwin_memo.agents.events import BEFORE_TOOL, Edit
from darwin_memo.agents.glance import inside
from darwin_memo.agents.repeating import worth_repeating
from darwin_memo.agents.turn import Turn
from darwin_memo.cues import changes, meeting
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.file_types import is_code
from darwin_memo.cues.meeting import Met
from darwin_memo.cues.rarity import remembered
from darwin_memo.ledger.records import Feedback, Lesson, Record, Replacement
from darwin_memo.store import codec
from darwin_memo.tasks.tickets import events_of

AT_ONCE = 2
_FILES, _SHELL_FILES = 500, 50


def at_tool(turn: Turn) -> None:
    event = turn.event
    if event.moment == BEFORE_TOOL:
        turn.offer(meeting.by_command(turn.index, event.command or ""), AT_ONCE)
        return
    met = _after_edits(turn, _by_tools(turn) if event.edits else _by_shell(turn))
    if runs(event.command or "") and not event.edits:
        met += _after_command(turn)
    files = [file for path in event.read if (file := inside(str(turn.store.root), path)) and file not in turn.told.seen]
    turn.offer([*met, *_by_paths(turn, files)], AT_ONCE)
    if turn.conversation.edited and not turn.conversation.reminded and event.delivers and tests_passed(event):
        from darwin_memo.agents.reminder import remind

        remind(turn)


def _by_tools(turn: Turn) -> list[Changed]:
    store = turn.store
    edits = [(path, edit) for edit in turn.event.edits if (path := inside(str(store.root), edit.path))]
    ignored = edits and store.git.ask("check-ignore", "--", *(path for path, _ in edits))
    return [_changed(turn, path, edit) for path, edit in edits if path not in (ignored or "").split("\n")]


def _by_shell(turn: Turn) -> list[Changed]:
    """The uncommitted code that has been written since the conversation last saw it."""
    if not (may_write(turn.event.command or "") and turn.head):
        return []
    from darwin_memo.agents.failures import modified_since

    store, known = turn.store, turn.conversation.edited
    code = filter(is_code, modified_since(store, turn.conversation.began))
    paths = [path for path in code if (store.project / path).stat().st_mtime > known.get(path, 0)][:_SHELL_FILES]
    return changes.in_work_tree(store, "HEAD", *paths) if paths else []


def _after_edits(turn: Turn, files: list[Changed]) -> list[Met]:
    store, conversation = turn.store, turn.conversation
    if not files:
        return []
    conversation.editing = True
    conversation.edited = dict([*conversation.edited.items(), *((file.path, time.time()) for file in files)][-_FILES:])
    with remembered(store) as rarity:
        named = meeting.by_names(turn.index, files, rarity)
    paths = [file.path for file in files]
    return [*meeting.by_code(turn.index, files), *worth_repeating(turn, named, paths), *_by_paths(turn, paths)]


def _changed(turn: Turn, path: str, edit: Edit) -> Changed:
    """Of a file that was written whole, git knows which lines are new."""
    if committed := edit.whole and turn.store.git.read(f"HEAD:./{path}")[0]:
        before = committed.decode(errors="replace").splitlines()
        old, new = set(before), set(edit.added)
        added = [line for line in edit.added if line not in old]
        return Changed(path, dict(enumerate(added, start=1)), [line for line in before if line not in new])
    return Changed(path, dict(enumerate(edit.added, start=1)), edit.removed)


def _by_paths(turn: Turn, files: list[str]) -> list[Met]:
    """A rule that the client has loaded for these very files would only be said twice."""
    met = [each for path in files for each in meeting.by_path(turn.index, path, turn.conversation.waiting)]
    loaded = turn.loaded(files) if met else None
    turn.told.seen = list(dict.fromkeys((*turn.told.seen, *files)))[-_FILES:]
    return [each for each in met if loaded and not loaded(each.lesson)]


def _after_command(turn: Turn) -> list[Met]:
    from darwin_memo.agents import failures

    met = [each for each in meeting.by_output(turn.index, turn.event.output) if turn.stands(each.lesson.id)]
    if has_failed(turn.event):
        return failures.failed(turn, met)
    failures.passed(turn)
    return met


def stage_for_commit(turn: Turn, deadline: float) -> None:
    """This branch's ticket, and what agents have saved or disputed. Too late, it would get in the commit's way."""
    from darwin_memo.agents.commit_hook import stage

    store, tx = turn.store, turn.tx
    ticket = turn.work.ticket()
    records: list[Record] = list(
        events_of(tx, [each for each in tx.pending() if each == ticket or _named(turn, each.task)])
    )
    untracked = [tx.find(codec.id_of(path)) for path in store.git.names("ls-files", "--others", "--", *_folders(turn))]
    saved = [each for each in untracked if isinstance(each, Lesson) and each.origin == "agent"]
    records += saved
    records += [each for each in untracked if isinstance(each, Feedback) and each.disputed and not each.ticket]
    records += [e for e in untracked if isinstance(e, Replacement) and any(e.lesson == new.replaces for new in saved)]
    if time.monotonic() < deadline - 0.5:
        stage(store, records)


def _folders(turn: Turn) -> list[str]:
    return [f"{turn.store.root.name}/{folder}" for folder in ("lessons", "events")]


def _named(turn: Turn, task: str) -> bool:
    """Whether a ticket is this branch's, or has a name that is no other branch's."""
    return task == turn.work.branch or not turn.store.git.commit(f"refs/heads/{task}")
