"""Answers a hook. After a command it first asks git what was written, and opens the store only if there is news."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from darwin_memo.agents import fast_path, shell_edits
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import AFTER_TOOL, Event
from darwin_memo.base.errors import MemoError

# Says whether the words reached the agent.
Deliver = Callable[[str], bool]


def respond(
    root: str, client: Client, event: Event, deliver: Deliver, notify: Callable[[str], None], deadline: float
) -> None:
    written, began = shell_edits.NOTHING, None
    if event.moment == AFTER_TOOL and event.command:
        began = fast_path.marked_at(root, fast_path.conversation_name(event))
        written = shell_edits.written_by_command(root, event)
        if not written.changes_anything and fast_path.has_no_news(root, event):
            return
    from darwin_memo.agents.moments import meet
    from darwin_memo.rules.live import LiveStore

    store = LiveStore.at(Path(root), notify)
    store.hurried = True
    if began and written.moved_head and not client.runs_git_hooks:
        from darwin_memo.agents.git_hooks import after_command

        with suppress(MemoError):
            after_command(store, event, began, written.base)
    meet(store, client, event, written, deliver, deadline)
