"""What a hook does at each moment of an agent's work."""

import json
import os
import time
from contextlib import suppress
from functools import partial

from darwin_memo.agents import events, glance
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.commands import commits
from darwin_memo.agents.events import Event
from darwin_memo.agents.turn import Deliver, Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.cues.index import CueIndex
from darwin_memo.store import background
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.writes import replace_file
from darwin_memo.tasks.served import Offer, Told, served_shelf
from darwin_memo.tasks.tickets import Caller


def respond(store: Store, client: Client, event: Event, deliver: Deliver, deadline: float) -> None:
    if event.moment in (events.COMPACTION, events.END):
        _part(store, event)
        return
    meaning = None
    if event.moment == events.PROMPT:
        from darwin_memo.agents.at_prompt import meaning_in_time

        meaning = meaning_in_time(store, event, deadline)
    edition = glance.edition(str(store.root))
    with store.transaction() as tx:
        turn = Turn(store, tx, client, event)
        if event.moment == events.PROMPT:
            from darwin_memo.agents.at_prompt import at_prompt

            at_prompt(turn, meaning)
            turn.answer(deliver)
        elif event.moment == events.STOP:
            from darwin_memo.agents.at_stop import at_stop

            at_stop(turn, deliver)
        elif event.moment in (events.START, events.SUBAGENT_START):
            _start(turn)
            turn.answer(deliver)
        else:
            from darwin_memo.agents.at_tool import at_tool

            at_tool(turn)
            turn.answer(deliver)
        with suppress(MemoError, OSError):  # On a read-only disk there may be no place for it.
            served_shelf(store).put(turn.work.name, turn.conversation)
        if turn.conversation.editing or commits(event):
            turn.work.publish(Caller())
        if commits(event):
            from darwin_memo.agents.at_tool import stage_for_commit

            tx.afterwards.append(partial(stage_for_commit, turn, deadline))
        if store.writable:
            _leave_glance(store, turn.index, edition)


def _start(turn: Turn) -> None:
    """A subagent has had nothing of its parent's, so it also gets what the task's prompt brought."""
    told = turn.told
    if not turn.event.resumed:
        told.forget()
    told.brief = True
    if turn.event.moment == events.SUBAGENT_START:
        turn.offers += map(Offer, turn.conversation.prompted)


def _part(store: Store, event: Event) -> None:
    """The transcript may lag behind the hook. What one reading misses, the next takes up."""
    if event.transcript and personal(store).capture:
        background.start(store, "history", "ingest", os.path.abspath(os.path.expanduser(event.transcript)))
    name, shelf = glance.conversation_name(event), served_shelf(store)
    if (event.forgets or event.moment == events.END) and shelf.path(name).exists():
        with store.transaction():
            if conversation := shelf.get(name):
                conversation.ended = event.moment == events.END
                if event.forgets:
                    conversation.told[event.subagent or ""] = Told(brief=True)
                shelf.put(name, conversation)


def _leave_glance(store: Store, index: CueIndex, edition: list[int]) -> None:
    path = store.root / glance.GLANCE
    # A folder that changed within one step of the clock could change again unseen.
    cues: dict[str, object] = {"edition": edition if time.time_ns() - max(edition, default=0) > 20_000_000 else None}
    cues |= {"places": index.places(), "files": index.files()}
    for cue in ("on_command", "on_error"):
        cues[cue] = sorted({pattern for lesson in index.having(cue) for pattern in getattr(lesson, cue)})
    contents = json.dumps(cues).encode()
    with suppress(MemoError, OSError):
        if not path.is_file() or path.read_bytes() != contents:
            replace_file(path, contents)
