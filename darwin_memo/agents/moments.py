"""What a hook does at each moment of an agent's work, once the store is open."""

import json
import os
from collections.abc import Callable
from contextlib import suppress

from darwin_memo.agents import events, glance
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import Event
from darwin_memo.agents.shell_edits import Written
from darwin_memo.agents.turn import Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.serving.conversation import Told, conversation_shelf
from darwin_memo.store import background
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.writes import replace_file


def meet(
    store: Store, client: Client, event: Event, written: Written, deliver: Callable[[str], bool], deadline: float
) -> None:
    if event.moment in (events.COMPACTION, events.END):
        _part(store, event)
        return
    edition = glance.settled_edition(str(store.root))
    with store.transaction() as tx:
        turn = Turn(store, tx, client, event, edition)
        _gather(turn, written, deadline)
        turn.answer(deliver)
        with suppress(MemoError, OSError):  # On a read-only disk there may be no place for it.
            conversation_shelf(store).put(turn.name, turn.conversation)
        if store.writable:
            _leave_glance(turn, edition)
    if turn.is_first and store.writable:
        from darwin_memo.agents.git_hook import install_for_teammate

        install_for_teammate(store, client)


def _gather(turn: Turn, written: Written, deadline: float) -> None:
    """Each moment's module is imported only for that moment, since a hook has little time."""
    moment = turn.event.moment
    if turn.is_first and moment != events.AFTER_TOOL and (turn.index.has("forbid") or turn.has_obligations):
        from darwin_memo.agents.findings import note_foreign_findings

        note_foreign_findings(turn)
    if moment == events.PROMPT:
        from darwin_memo.agents.at_prompt import at_prompt

        at_prompt(turn, deadline)
    elif moment == events.STOP:
        from darwin_memo.agents.findings import raise_open_findings

        raise_open_findings(turn)
    elif moment in (events.BEFORE_TOOL, events.AFTER_TOOL):
        from darwin_memo.agents.at_tool import at_tool

        at_tool(turn, written)
    if turn.told.owed and moment != events.STOP and turn.has_obligations:
        from darwin_memo.agents.obligations import Obligations

        Obligations(turn).renew_owed()


def _part(store: Store, event: Event) -> None:
    """The transcript may lag behind the hook. What one reading misses, the next takes up."""
    if event.transcript and personal(store).capture:
        background.start(store, "history", "ingest", os.path.abspath(os.path.expanduser(event.transcript)))
    name, shelf = glance.conversation_name(event), conversation_shelf(store)
    if (event.forgets or event.moment == events.END) and shelf.path(name).exists():
        with store.transaction():
            if conversation := shelf.get(name):
                conversation.ended = event.moment == events.END
                if event.forgets:
                    conversation.told[event.subagent or ""] = Told()
                shelf.put(name, conversation)


def _leave_glance(turn: Turn, edition: list[int] | None) -> None:
    path, index = turn.store.root / glance.GLANCE, turn.index
    cues: dict[str, object] = {"edition": edition, "places": index.places(), "files": index.files()}
    cues["obliges"] = turn.has_obligations
    for cue in ("on_command", "on_error", "needs_run"):
        cues[cue] = sorted({pattern for lesson in index.having(cue) for pattern in getattr(lesson, cue)})
    contents = json.dumps(cues).encode()
    with suppress(MemoError, OSError):
        if not path.is_file() or path.read_bytes() != contents:
            replace_file(path, contents)
