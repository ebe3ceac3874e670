"""mcp, connect, disconnect and render."""

import os
from pathlib import Path

import click

from darwin_memo.agents import brief as briefing
from darwin_memo.agents import connect as connecting
from darwin_memo.agents.clients import CLIENTS
from darwin_memo.base.errors import MemoError
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short

# JOINED agents:
# mcp, connect, disconnect and render.


@command("mcp")
def mcp(context: Context) -> None:
    """Serve the store to an agent over MCP, on stdin and stdout."""
    from darwin_memo.mcp.server import build_server

    build_server(context.place).run()


@command("connect")
@click.argument("client", type=click.Choice(connecting.CLIENTS))
@click.option("--no-hooks", is_flag=True, help="The server alone, so that lessons come only when the agent asks.")
@click.option("--dry-run", is_flag=True, help="Show which files would change.")
def connect(context: Context, client: str, no_hooks: bool, dry_run: bool) -> None:
    """Add the server and hooks to an agent's project settings, and our lines to git's hooks."""

    def describe(result: connecting.Connected) -> None:
        say(*(f"{'Would add' if dry_run else 'Added'} darwin-memo to {name}." for name in result.files))
        if result.git_hooks:
            hooks = " and ".join(result.git_hooks)
            say(f"{'Would add' if dry_run else 'Added'} it to {hooks}, so that each commit takes its ticket along.")
        say(*(f"{name} has it already." for name in result.unchanged))
        if not dry_run:
            first = ["Commit the change for your team, and restart the client."] if result.files else []
            say("What is left to do, once:", *(f"  {n}. {step}" for n, step in enumerate([*first, *result.steps], 1)))

    context.show(connecting.connect(context.store, client, hooks=not no_hooks, dry_run=dry_run), describe)


@command("disconnect")
@click.argument("client", type=click.Choice(connecting.CLIENTS))
@click.option("--dry-run", is_flag=True, help="Show which files would change.")
def disconnect(context: Context, client: str, dry_run: bool) -> None:
    """Take out of an agent's project settings what connect put in."""

    def describe(result: connecting.Connected) -> None:
        changed = [*result.files, *result.git_hooks]
        say(*(f"{'Would take' if dry_run else 'Took'} darwin-memo out of {name}." for name in changed), *result.steps)
        if not result.files and not result.steps:
            say(f"{client} is not connected.")

    context.show(connecting.disconnect(context.store, client, dry_run=dry_run), describe)


@command("render")
@click.argument("file", type=PATH, required=False)
@click.option("--max-bytes", type=int, metavar="N", help="A limit for the whole block, which the tick keeps to.")
@click.option("--dry-run", is_flag=True, help="Print the block, and write nothing.")
def render(context: Context, file: Path | None, max_bytes: int | None, dry_run: bool) -> None:
    """Write the brief into the rule files that agents read, where the tick then renews it."""
    from darwin_memo.agents import brief as rendering

    def describe(result: rendering.Rendered) -> None:
        if dry_run:
            say(result.block)
        tell = context.store.tell if dry_run else say
        for written in (result, *result.others):
            state = ("would hold" if dry_run else "now holds") if written.changed else "already holds"
            rest = f"; {written.omitted:,} more did not fit" if written.omitted else ""
            lessons = count(len(written.lessons), "lesson")
            tell(f"{os.path.relpath(written.file)} {state} {lessons}{rest}. {written.reason}".rstrip())
        for note in result.notes:
            tell(note)
        if not dry_run:
            say("Once committed, a block in the project is renewed by each tick on the default branch.")

    context.show(rendering.render(context.store, file, max_bytes=max_bytes, dry_run=dry_run), describe)


# JOINED brief:
# brief.


@command("brief")
@click.option("--client", type=click.Choice(list(CLIENTS)), help="Leave out what this client loads from files itself.")
def brief(context: Context, client: str | None) -> None:
    """Show the lessons with which a conversation would start. Records nothing."""
    context.show(briefing.brief(context.store, client), _describe)


def _describe(brief: briefing.Brief) -> None:
    if brief.lessons:
        say(
            brief.text, "", f"{count(len(brief.lessons), 'lesson')}, about {brief.tokens:,} of {brief.budget:,} tokens."
        )
    else:
        say("The brief is empty.")
    if brief.holdout:
        say("Work that begins here is in the holdout, so it gets only pinned lessons.")
    if brief.loaded:
        say(f"The client loads {count(brief.loaded, 'more lesson')} from files itself.")
    if brief.left_out:
        say(f"Left out: {brief.left_out:,}. To make room, raise recall.brief_tokens, or remove some.")


# JOINED hook:
# hook.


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
    from darwin_memo.agents import git_hooks

    folder = git_hooks.hooks_folder(context.store)
    if installs:
        git_hooks.install(context.store)
        words = f"Each commit will now take its ticket along. See the hooks in {folder}."
    else:
        git_hooks.uninstall(context.store)
        words = f"darwin-memo is no longer in the hooks in {folder}."
    context.show({"hook": str(folder / "pre-commit")}, lambda _: say(words))


def _run_for_git(context: Context, *, is_before: bool) -> None:
    """Nothing that goes wrong here may stop a commit."""
    from darwin_memo.agents.git_hooks import after_commit, before_commit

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
