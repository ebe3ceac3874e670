"""hook."""

import click

from darwin_memo.base.errors import MemoError
from darwin_memo.cli.context import Context, command, say
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short


@command("hook")
@click.argument("event", type=click.Choice(["install", "uninstall", "pre-commit", "post-commit"]), metavar="EVENT")
def hook(context: Context, event: str) -> None:
    """Run a hook, or install git's hooks, which put the ticket into the commit.

    EVENT is install, uninstall, pre-commit or post-commit for git; or an agent's event by Claude Code's name for it,
    which reads JSON from stdin and always exits with 0: SessionStart, SubagentStart, UserPromptSubmit, PreToolUse,
    PostToolUse, PostToolUseFailure, Stop, PreCompact, SessionEnd. For those, --client NAME says whose JSON it is:
    claude-code (the default), codex, gemini, cursor, copilot or vscode.
    """
    if event in ("install", "uninstall"):
        _set_up(context, installs=event == "install")
    else:
        _run_for_git(context, is_before=event == "pre-commit")


def _set_up(context: Context, *, installs: bool) -> None:
    from darwin_memo.agents import git_hook

    folder = git_hook.hooks_folder(context.store)
    if installs:
        git_hook.install(context.store)
        words = f"Each commit will now take its ticket along. See the hooks in {folder}."
    else:
        git_hook.uninstall(context.store)
        words = f"darwin-memo is no longer in the hooks in {folder}."
    context.show({"hook": str(folder / "pre-commit")}, lambda _: say(words))


def _run_for_git(context: Context, *, is_before: bool) -> None:
    """Nothing that goes wrong here may stop a commit."""
    from darwin_memo.agents.commit_hook import after_commit, before_commit

    staged: list[str] = []
    try:
        if is_before:
            staged = before_commit(context.store)
            words = None  # An agent that is told of the file spends a call on looking at it.
        else:
            staged = after_commit(context.store)
            commit = short(context.store.git.resolve())
            words = f"darwin-memo: added {count(len(staged), 'file')}. The commit is now {commit}." if staged else None
    except MemoError as error:
        words = f"darwin-memo: no ticket was staged. {error}"
    context.show({"staged": staged}, lambda _: say(words))
