"""hook."""

import click

from darwin_memo.cli.door import Door, command, say
from darwin_memo.errors import MemoError
from darwin_memo.ledger.reasons import count


@command("hook")
@click.argument("event", type=click.Choice(["install", "uninstall", "pre-commit"]))
def hook(door: Door, event: str) -> None:
    """Install the git commit hook that stages tickets, or run it."""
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
