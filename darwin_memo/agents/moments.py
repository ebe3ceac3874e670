"""What a hook does at each moment of an agent's work, once the store is open.

A hook has little time, so the search, the findings and the matching of cues are imported only where they are used.
"""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from darwin_memo.agents import commands, events, fast_path
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import Edit, Event
from darwin_memo.agents.shell_edits import Written
from darwin_memo.agents.turn import Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.cues.index import Candidate
from darwin_memo.serving.conversation import Shown, conversation_files
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.writes import replace_file

if TYPE_CHECKING:
    from darwin_memo.cues.changes import ChangedFile
    from darwin_memo.search.ranking import Meaning

# How long a prompt may spend on embedding lessons that have no vector yet.
_EMBEDDING_SECONDS = 0.2
# What is kept back for the search and the answer, once the model is there.
_SEARCH_SECONDS = 0.6
_MAX_FILES_REMEMBERED = 500
_MAX_FILES_SAMPLED = 20
_MAX_WORDS_SAMPLED = 16
# A command that writes more has run a generator or a formatter over the project.
_MAX_FILES_READ = 200


def handle_event(
    store: Store, client: Client, event: Event, written: Written, deliver: Callable[[str], bool], deadline: float
) -> None:
    """Collects what the event brings up, answers the agent, and saves what the next hook needs to know."""
    if event.moment in (events.COMPACTION, events.END):
        _at_compaction_or_end(store, event)
        return
    version = fast_path.stable_version(str(store.root))
    with store.transaction() as tx:
        turn = Turn(store, tx, client, event, version)
        _collect_candidates(turn, written, deadline)
        turn.answer(deliver)
        with suppress(MemoError, OSError):  # On a read-only disk there may be no place for it.
            conversation_files(store).put(turn.name, turn.conversation)
        if store.writable:
            _save_cues_for_fast_path(turn, version)
    if turn.is_first and store.writable:
        from darwin_memo.agents.git_hooks import install_for_teammate

        install_for_teammate(store, client)


def _at_compaction_or_end(store: Store, event: Event) -> None:
    """Starts reading the transcript, if the user captures them, and notes that the conversation ended or forgot."""
    if event.transcript and personal(store).capture:
        # The transcript may lag behind the hook. What one reading misses, the next takes up.
        store.start_in_background("history", "ingest", os.path.abspath(os.path.expanduser(event.transcript)))
    name = fast_path.conversation_name(event)
    files = conversation_files(store)
    has_ended = event.moment == events.END
    if not (event.forgets or has_ended) or not files.path(name).exists():
        return
    with store.transaction():
        conversation = files.get(name)
        if conversation:
            conversation.ended = has_ended
            if event.forgets:
                conversation.shown_to[event.subagent or ""] = Shown()
            files.put(name, conversation)


def _collect_candidates(turn: Turn, written: Written, deadline: float) -> None:
    """Adds to the turn the lessons that its event brings up. A start needs none, since the turn gives the brief."""
    moment = turn.event.moment
    if turn.is_first and moment != events.AFTER_TOOL and (turn.index.has_lesson_with("forbid") or turn.has_obligations):
        from darwin_memo.agents.findings import note_foreign_findings

        note_foreign_findings(turn)

    if moment == events.PROMPT:
        _at_prompt(turn, deadline)
    elif moment == events.BEFORE_TOOL:
        _before_tool(turn)
    elif moment == events.AFTER_TOOL:
        _after_tool(turn, written)
    elif moment == events.STOP:
        from darwin_memo.agents.findings import raise_open_findings

        raise_open_findings(turn)

    if turn.shown.owed and moment != events.STOP and turn.has_obligations:
        from darwin_memo.agents.findings import Obligations

        Obligations(turn).renew_owed()


def _at_prompt(turn: Turn, deadline: float) -> None:
    """Adds the lessons that the brief left out, and that fit the prompt."""
    if turn.has_every_lesson():
        return
    from darwin_memo.lessons.search import Filters, ranked

    query = _query_from(turn.event.prompt)
    if query is None:
        return
    meaning = _load_model_in_time(turn.store, deadline)
    not_in_context = Filters(without=frozenset((*turn.shown.knows, *turn.shown.loaded)))
    limit = turn.tx.config.recall.limit
    for lesson_id, explanation in ranked(turn.store, turn.tx, query, (), meaning, limit, not_in_context):
        turn.candidates.append(Candidate(lesson_id, "words", "it fits the prompt", relevance=explanation.relevance))


def _query_from(prompt: str) -> str | None:
    """What to search for. None for a prompt such as "go on" or "thanks"."""
    from darwin_memo.search.ranking import QUERY_LIMIT, passages

    if len(prompt) > QUERY_LIMIT:  # A question may follow what was pasted, so it is the middle that is cut.
        half = QUERY_LIMIT // 2 - 1
        prompt = f"{prompt[:half]}\n{prompt[-half:]}"
    whole = passages(prompt)[0]
    if whole.specific_terms or len(whole.terms) > 1:
        return prompt
    return None


def _load_model_in_time(store: Store, deadline: float) -> "Meaning | None":
    """The embedding model, if it loads soon enough. Without it, the search goes by words alone."""
    import threading

    from darwin_memo.search.embed import available_meaning, lesson_vectors

    meaning = None

    def load() -> None:
        nonlocal meaning
        meaning = available_meaning(store, lesson_vectors(store), _EMBEDDING_SECONDS)

    loader = threading.Thread(target=load, daemon=True)
    loader.start()
    loader.join(max(0, deadline - _SEARCH_SECONDS - time.monotonic()))
    return meaning


def _before_tool(turn: Turn) -> None:
    from darwin_memo.cues import matching

    command = commands.without_prose(turn.event.command or "")
    turn.candidates += matching.by_command(turn.index, command)
    _match_paths(turn, turn.in_project(turn.event.about_to_edit))


def _after_tool(turn: Turn, written: Written) -> None:
    if turn.event.edits:
        files = _files_edited_by_tool(turn)
        _note_edits(turn, [file.path for file in files])
        _match_changes(turn, files)
    else:
        _note_edits(turn, written.uncommitted)
        _note_edit_times(turn, written.committed)
        _match_written_files(turn, written)
        if turn.event.command:
            _after_command(turn, turn.event.command)
    _match_paths(turn, turn.in_project(turn.event.read))


def _files_edited_by_tool(turn: Turn) -> "list[ChangedFile]":
    """The event's edits, without those of files that lie outside the project or that git ignores."""
    edits = []
    for edit in turn.event.edits:
        for path in turn.in_project([edit.path]):
            edits.append((path, edit))
    if not edits:
        return []
    paths = [path for path, _ in edits]
    ignored = (turn.store.git.ask("check-ignore", "--", *paths) or "").split("\n")
    return [_changed_lines(turn, path, edit) for path, edit in edits if path not in ignored]


def _changed_lines(turn: Turn, path: str, edit: Edit) -> "ChangedFile":
    """The lines that an edit added and removed. Of a file that was written whole, only git knows which are new."""
    from darwin_memo.cues.changes import ChangedFile, in_work_tree, whole_change

    added = dict(enumerate(edit.added, start=1))
    if not turn.head:
        return ChangedFile(path, added, edit.removed)
    if edit.whole:
        differences = in_work_tree(turn.store, "HEAD", path)
        if differences:
            return differences[-1]
        (committed_contents,) = turn.store.git.read(f"HEAD:./{path}")
        if committed_contents:  # It was written again just as it was.
            return ChangedFile(path, {}, [])
    return ChangedFile(path, added, edit.removed, whole_change=whole_change(turn.store, "HEAD"))


def _after_command(turn: Turn, command: str) -> None:
    """Looks at what the command printed, and at the obligations that it may have met."""
    if commands.program_and_targets(command):
        _match_output(turn)
    if turn.has_obligations:
        from darwin_memo.agents.findings import Obligations

        Obligations(turn).after_command()


def _note_edits(turn: Turn, paths: list[str]) -> None:
    """Notes the files for the ticket of the next commit, and when they were edited."""
    if not paths:
        return
    work = turn.work()
    work.edited = list(dict.fromkeys([*work.edited, *paths]))[-_MAX_FILES_REMEMBERED:]
    _note_edit_times(turn, paths)
    if turn.head:
        _note_edited_words(turn, paths)


def _note_edited_words(turn: Turn, paths: list[str]) -> None:
    """Notes what the files' uncommitted changes say, so that a commit can tell whether they were discarded."""
    from darwin_memo.cues.changes import changed_words, in_work_tree

    words = turn.work().words
    for unread_path in paths[_MAX_FILES_SAMPLED:]:
        words.pop(unread_path, None)
    for file in in_work_tree(turn.store, "HEAD", *paths[:_MAX_FILES_SAMPLED]):
        words[file.path] = sorted(changed_words(file))[:_MAX_WORDS_SAMPLED]


def _note_edit_times(turn: Turn, paths: list[str]) -> None:
    times = turn.conversation.edited | dict.fromkeys(paths, time.time())
    turn.conversation.edited = dict(list(times.items())[-_MAX_FILES_REMEMBERED:])


def _match_written_files(turn: Turn, written: Written) -> None:
    """Treats what a command wrote as edits."""
    from darwin_memo.cues import changes

    paths = [*written.uncommitted, *written.committed][:_MAX_FILES_READ]
    if paths and turn.head:
        _match_changes(turn, changes.in_work_tree(turn.store, written.base, *paths))


def _match_changes(turn: Turn, files: "list[ChangedFile]") -> None:
    """Adds the findings in the changed lines, then the lessons about their code, their names and their paths."""
    if not files:
        return
    from darwin_memo.agents.findings import add_new_findings
    from darwin_memo.cues import matching

    add_new_findings(turn, files)
    turn.candidates += matching.by_code(turn.index, files)
    if not turn.has_every_lesson():
        with matching.cached_rarity(turn.store) as rarity:
            turn.candidates += matching.by_names(turn.index, files, rarity)
    _match_paths(turn, [file.path for file in files])


def _match_output(turn: Turn) -> None:
    """Adds the lessons about the errors that a command printed, and keeps track of failures and their cures."""
    from darwin_memo.agents import cures
    from darwin_memo.cues import matching

    event = turn.event
    has_failed = commands.has_failed(event)
    # Source code that only names an error is not that error.
    if has_failed or not commands.prints_files(event.command or ""):
        candidates = matching.by_output(turn.index, commands.without_colour(event.output))
    else:
        candidates = []
    turn.candidates += candidates
    if has_failed:
        cures.note_failure(turn, [candidate.lesson for candidate in candidates])
    else:
        cures.note_success(turn)


def _match_paths(turn: Turn, paths: list[str]) -> None:
    """Adds the lessons about those files that the agent sees for the first time."""
    from darwin_memo.cues import matching

    shown = turn.shown
    unseen = [path for path in paths if path not in shown.seen]
    turn.candidates += matching.by_paths(turn.index, unseen)
    shown.seen = [*shown.seen, *unseen][-_MAX_FILES_REMEMBERED:]


def _save_cues_for_fast_path(turn: Turn, version: list[int] | None) -> None:
    index = turn.index
    cues: dict[str, object] = {
        "version": version,
        "places": index.places(),
        "files": index.files(),
        "obliges": turn.has_obligations,
    }
    for cue in ("on_command", "on_error", "needs_run"):
        patterns: set[str] = set()
        for lesson in index.lessons_with(cue):
            patterns.update(getattr(lesson, cue))
        cues[cue] = sorted(patterns)
    contents = json.dumps(cues).encode()
    path = turn.store.root / fast_path.CUES_FILE
    with suppress(MemoError, OSError):
        if not path.is_file() or path.read_bytes() != contents:
            replace_file(path, contents)
