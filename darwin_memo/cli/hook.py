"""hook."""

import click

from darwin_memo.cli.door import Door, command, say
from darwin_memo.errors import MemoError
from darwin_memo.ledger.reasons import count


@command("hook")
@click.argument("event", type=click.Choice(["install", "uninstall", "pre-commit"]), metavar="EVENT")
def hook(door: Door, event: str) -> None:
    """Run a hook, or install the git hook that stages tickets.

    EVENT is install, uninstall or pre-commit for git; or one of Claude Code's events, which read JSON from stdin
    and always exit with 0: SessionStart, UserPromptSubmit, PreCompact, SessionEnd.
    """
    from darwin_memo.actions import commit_hook

    if event == "install":
        path = commit_hook.install(door.store)
        door.show({"hook": str(path)}, lambda _: say(f"Each commit will now take the open ticket along. See {path}."))
    elif event == "uninstall":
        path = commit_hook.uninstall(door.store)
        door.show({"hook": str(path)}, lambda _: say(f"darwin-memo is no longer in {path}."))
    else:
        try:
            staged = commit_hook.stage_tickets(door.store)
        except MemoError as error:
            door.notice(f"darwin-memo: no ticket was staged. {error}")
            staged = []
        door.show(
            {"staged": staged},
            lambda _: say(f"darwin-memo: staged {count(len(staged), 'ticket file')}." if staged else None),
        )
