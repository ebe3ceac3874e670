"""What a hook does at each moment of an agent's work, once the store is open."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from darwin_memo.agents import events, fast_path
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.commands import has_failed, runs, without_colour, without_prose
from darwin_memo.agents.events import BEFORE_TOOL, Edit, Event
from darwin_memo.agents.findings import Obligations, tell_new_findings
from darwin_memo.agents.shell_edits import Written
from darwin_memo.agents.turn import Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.cues import changes, matching
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.index import Candidate
from darwin_memo.cues.matching import remembered
from darwin_memo.lessons.search import Filters, ranked
from darwin_memo.search.embed import lesson_vectors, meaning_at_hand
from darwin_memo.search.ranking import QUERY_LIMIT, Meaning, passages
from darwin_memo.serving.conversation import Shown, conversation_files
from darwin_memo.store import personal as background
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.writes import replace_file

# JOINED at_prompt:
# At a prompt: the lessons that the brief left out, and that fit the prompt.

_EMBEDDING_SECONDS = 0.2
# For the search and the answer, once the model is there.
_SEARCH_SECONDS = 0.6


def at_prompt(turn: Turn, deadline: float) -> None:
    if turn.has_every_lesson():
        return
    task = _task(turn.event.prompt)
    if task is None:
        return
    store, tx = turn.store, turn.tx
    meaning = _meaning_in_time(store, deadline)
    filters = Filters(without=frozenset((*turn.shown.knows, *turn.shown.loaded)))
    for lesson, why in ranked(store, tx, task, (), meaning, tx.config.recall.limit, filters):
        turn.candidates.append(Candidate(lesson, "words", "it fits the prompt", relevance=why.relevance))


def _task(prompt: str) -> str | None:
    """None for "go on" and "thanks". A question may follow what was pasted, so it is the middle that is cut."""
    if len(prompt) > QUERY_LIMIT:
        half = QUERY_LIMIT // 2 - 1
        prompt = f"{prompt[:half]}\n{prompt[-half:]}"
    whole = passages(prompt)[0]
    return prompt if whole.specific or len(whole.terms) > 1 else None


def _meaning_in_time(store: Store, deadline: float) -> Meaning | None:
    """The model, if it loads soon enough. Otherwise the answer goes by words."""
    loaded: list[Meaning | None] = []
    loader = threading.Thread(
        target=lambda: loaded.append(meaning_at_hand(store, lesson_vectors(store), _EMBEDDING_SECONDS)), daemon=True
    )
    loader.start()
    loader.join(max(0, deadline - _SEARCH_SECONDS - time.monotonic()))
    return next(iter(loaded), None)


# JOINED at_tool:
# Before a command or an edit, and after a command, a read or an edit.

_FILES = 500
# A command that writes more has run a generator or a formatter over the project.
_FILES_READ = 200


def at_tool(turn: Turn, written: Written) -> None:
    event = turn.event
    if event.moment == BEFORE_TOOL:
        turn.candidates += matching.by_command(turn.index, without_prose(event.command or ""))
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
        unread = [file for file in files if file.path not in turn.shown.seen]
        _meet_changes(turn, files)
        turn.candidates += matching.by_code(turn.index, unread, reminds=True)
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
    turn.candidates += matching.by_code(turn.index, files)
    if not turn.has_every_lesson():
        with remembered(turn.store) as rarity:
            turn.candidates += matching.by_names(turn.index, files, rarity)
    _meet_files(turn, [file.path for file in files])


def _meet_files(turn: Turn, paths: list[str]) -> None:
    shown = turn.shown
    new = [path for path in paths if path not in shown.seen]
    turn.candidates += matching.by_paths(turn.index, new)
    shown.seen = [*shown.seen, *new][-_FILES:]


def _after_command(turn: Turn) -> None:
    from darwin_memo.agents import cures

    cued = matching.by_output(turn.index, without_colour(turn.event.output))
    turn.candidates += cued
    if has_failed(turn.event):
        cures.note_failure(turn, [candidate.lesson for candidate in cued])
    else:
        cures.note_success(turn)


# JOINED moments:
# What a hook does at each moment of an agent's work, once the store is open.


def meet(
    store: Store, client: Client, event: Event, written: Written, deliver: Callable[[str], bool], deadline: float
) -> None:
    if event.moment in (events.COMPACTION, events.END):
        _part(store, event)
        return
    version = fast_path.settled_version(str(store.root))
    with store.transaction() as tx:
        turn = Turn(store, tx, client, event, version)
        _gather(turn, written, deadline)
        turn.answer(deliver)
        with suppress(MemoError, OSError):  # On a read-only disk there may be no place for it.
            conversation_files(store).put(turn.name, turn.conversation)
        if store.writable:
            _save_cues(turn, version)
    if turn.is_first and store.writable:
        from darwin_memo.agents.git_hooks import install_for_teammate

        install_for_teammate(store, client)


def _gather(turn: Turn, written: Written, deadline: float) -> None:
    """Each moment's module is imported only for that moment, since a hook has little time."""
    moment = turn.event.moment
    if turn.is_first and moment != events.AFTER_TOOL and (turn.index.has("forbid") or turn.has_obligations):
        from darwin_memo.agents.findings import note_foreign_findings

        note_foreign_findings(turn)
    if moment == events.PROMPT:
        at_prompt(turn, deadline)
    elif moment == events.STOP:
        from darwin_memo.agents.findings import raise_open_findings

        raise_open_findings(turn)
    elif moment in (events.BEFORE_TOOL, events.AFTER_TOOL):
        at_tool(turn, written)
    if turn.shown.owed and moment != events.STOP and turn.has_obligations:
        from darwin_memo.agents.findings import Obligations

        Obligations(turn).renew_owed()


def _part(store: Store, event: Event) -> None:
    """The transcript may lag behind the hook. What one reading misses, the next takes up."""
    if event.transcript and personal(store).capture:
        background.start(store, "history", "ingest", os.path.abspath(os.path.expanduser(event.transcript)))
    name, shelf = fast_path.conversation_name(event), conversation_files(store)
    if (event.forgets or event.moment == events.END) and shelf.path(name).exists():
        with store.transaction():
            if conversation := shelf.get(name):
                conversation.ended = event.moment == events.END
                if event.forgets:
                    conversation.shown_to[event.subagent or ""] = Shown()
                shelf.put(name, conversation)


def _save_cues(turn: Turn, version: list[int] | None) -> None:
    path, index = turn.store.root / fast_path.CUES_FILE, turn.index
    cues: dict[str, object] = {"version": version, "places": index.places(), "files": index.files()}
    cues["obliges"] = turn.has_obligations
    for cue in ("on_command", "on_error", "needs_run"):
        cues[cue] = sorted({pattern for lesson in index.having(cue) for pattern in getattr(lesson, cue)})
    contents = json.dumps(cues).encode()
    with suppress(MemoError, OSError):
        if not path.is_file() or path.read_bytes() != contents:
            replace_file(path, contents)
