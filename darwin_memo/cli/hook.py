"""hook."""

import click

from darwin_memo.base.errors import MemoError
from darwin_memo.cli.context import Context, command, say
from darwin_memo.ledger.reasons import count


@command("hook")
@click.argument("event", type=click.Choice(["install", "uninstall", "pre-commit"]), metavar="EVENT")
def hook(context: Context, event: str) -> None:
    """Run a hook, or install the git hook that stages tickets.

    EVENT is install, uninstall or pre-commit for git; or an agent's event by Claude Code's name for it, which reads
    JSON from stdin and always exits with 0: SessionStart, SubagentStart, UserPromptSubmit, PreToolUse, PostToolUse,
    PostToolUseFailure, Stop, PreCompact, SessionEnd. For those, --client NAME says whose JSON it is: claude-code
    (the default), codex, gemini, cursor, copilot or vscode.
    """
    from darwin_memo.agents import commit_hook

    if event == "install":
        path = commit_hook.install(context.store)
        context.show(
            {"hook": str(path)}, lambda _: say(f"Each commit will now take the open ticket along. See {path}.")
        )
    elif event == "uninstall":
        path = commit_hook.uninstall(context.store)
        context.show({"hook": str(path)}, lambda _: say(f"darwin-memo is no longer in {path}."))
    else:
        try:
            staged = commit_hook.stage_tickets(context.store)
        except MemoError as error:
            context.notice(f"darwin-memo: no ticket was staged. {error}")
            staged = []
        context.show(
            {"staged": staged},
            lambda _: say(f"darwin-memo: staged {count(len(staged), 'ticket file')}." if staged else None),
        )
