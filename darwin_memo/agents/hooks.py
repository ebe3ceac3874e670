"""Answers a hook that the fast path could not end.

After a command it first asks git what was written. The store is imported and opened only if there is news.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from darwin_memo.agents import fast_path, shell_edits
from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import AFTER_TOOL, Event
from darwin_memo.base.errors import MemoError


def respond(
    root: str,
    client: Client,
    event: Event,
    deliver: Callable[[str], bool],
    notify: Callable[[str], None],
    deadline: float,
) -> None:
    """`deliver` sends text to the agent, and returns whether it arrived. `notify` sends a notice to the user."""
    written = shell_edits.NOTHING
    command_began = None
    if event.moment == AFTER_TOOL and event.command:
        command_began = fast_path.marked_at(root, fast_path.conversation_name(event))
        fast_path.mark_time(root, event)
        if command_began is not None:
            written = shell_edits.written_since(root, event, command_began)
        if not written.changes_anything and fast_path.has_no_news(root, event):
            return

    from darwin_memo.agents.moments import handle_event
    from darwin_memo.rules.live import LiveStore

    store = LiveStore.at(Path(root), notify)
    store.hurried = True
    if command_began and written.moved_head and not client.runs_git_hooks:
        from darwin_memo.agents.git_hooks import after_command

        with suppress(MemoError):
            after_command(store, event, command_began, written.base)
    handle_event(store, client, event, written, deliver, deadline)
