"""The commands that bring lessons to agents: mcp, connect, disconnect, render, brief and hook.

Each imports its code when it runs, because git starts `hook` at every commit.
"""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from darwin_memo.agents.clients import CLIENTS
from darwin_memo.base.errors import MemoError
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.ledger.records import short
from darwin_memo.ledger.wording import count

if TYPE_CHECKING:
    from darwin_memo.agents.brief import Brief, Rendered, RenderedFile
    from darwin_memo.agents.connect import Connected


@command("mcp")
def mcp(context: Context) -> None:
    """Serve the store to an agent over MCP, on stdin and stdout."""
    from darwin_memo.mcp.server import build_server

    build_server(context.place).run()


@command("connect")
@click.argument("client", type=click.Choice(list(CLIENTS)))
@click.option("--no-hooks", is_flag=True, help="The server alone, so that lessons come only when the agent asks.")
@click.option("--dry-run", is_flag=True, help="Show which files would change.")
def connect_command(context: Context, client: str, no_hooks: bool, dry_run: bool) -> None:
    """Add the server and hooks to an agent's project settings, and our lines to git's hooks."""
    from darwin_memo.agents.connect import connect

    result = connect(context.store, client, hooks=not no_hooks, dry_run=dry_run)
    context.show(result, partial(_describe_connected, dry_run=dry_run))


def _describe_connected(result: "Connected", dry_run: bool) -> None:
    added = "Would add" if dry_run else "Added"
    for name in result.files:
        say(f"{added} darwin-memo to {name}.")
    if result.git_hooks:
        say(f"{added} it to {' and '.join(result.git_hooks)}, to add a small JSON file, the ticket, to commits.")
    for name in result.unchanged:
        say(f"{name} has it already.")
    if dry_run:
        return
    steps = list(result.steps)
    if result.files:
        steps.insert(0, "Commit the change for your team, and restart the client.")
    say("What is left to do, once:")
    for number, step in enumerate(steps, start=1):
        say(f"  {number}. {step}")


@command("disconnect")
@click.argument("client", type=click.Choice(list(CLIENTS)))
@click.option("--dry-run", is_flag=True, help="Show which files would change.")
def disconnect_command(context: Context, client: str, dry_run: bool) -> None:
    """Take out of an agent's project settings what connect put in."""
    from darwin_memo.agents.connect import disconnect

    result = disconnect(context.store, client, dry_run=dry_run)
    took = "Would take" if dry_run else "Took"
    lines = [f"{took} darwin-memo out of {name}." for name in (*result.files, *result.git_hooks)]
    if not result.files and not result.steps:
        lines.append(f"{client} is not connected.")
    context.report(result, *lines, *result.steps)


@command("render")
@click.argument("file", type=PATH, required=False)
@click.option("--max-bytes", type=int, metavar="N", help="A limit for the whole block, which the tick keeps to.")
@click.option("--dry-run", is_flag=True, help="Print the block, and write nothing.")
def render_command(context: Context, file: Path | None, max_bytes: int | None, dry_run: bool) -> None:
    """Write the brief into the rule files that agents read, where the tick then renews it."""
    from darwin_memo.agents.brief import render

    result = render(context.store, file, max_bytes=max_bytes, dry_run=dry_run)
    context.show(result, partial(_describe_rendered, context, dry_run=dry_run))


def _describe_rendered(context: Context, result: "Rendered", dry_run: bool) -> None:
    lines = [_rendered_file_in_words(rendered, dry_run) for rendered in (result, *result.others)]
    lines += result.notes
    if dry_run:
        say(result.block)
        for line in lines:
            context.store.tell(line)  # On stderr, so that the block alone can be piped.
    else:
        say(*lines, "Once committed, a block in the project is renewed by each tick on the default branch.")


def _rendered_file_in_words(rendered: "RenderedFile", dry_run: bool) -> str:
    holds = "already holds"
    if rendered.changed:
        holds = "would hold" if dry_run else "now holds"
    sentence = f"{os.path.relpath(rendered.file)} {holds} {count(len(rendered.lessons), 'lesson')}"
    if rendered.omitted:
        sentence += f"; {rendered.omitted:,} more did not fit"
    return f"{sentence}. {rendered.reason}".rstrip()


@command("brief")
@click.option("--client", type=click.Choice(list(CLIENTS)), help="Leave out what this client loads from files itself.")
def brief_command(context: Context, client: str | None) -> None:
    """Show the lessons with which a conversation would start. Records nothing."""
    from darwin_memo.agents.brief import brief

    context.show(brief(context.store, client), _describe_brief)


def _describe_brief(brief: "Brief") -> None:
    if brief.lessons:
        say(brief.text, "")
        say(f"{count(len(brief.lessons), 'lesson')}, about {brief.tokens:,} of {brief.budget:,} tokens.")
    else:
        say("The brief is empty.")
    if brief.holdout:
        say("Work that begins here is in the holdout, so it gets only pinned lessons.")
    if brief.loaded:
        say(f"The client loads {count(brief.loaded, 'more lesson')} from files itself.")
    if brief.left_out:
        say(f"Left out: {brief.left_out:,}. To make room, raise recall.brief_tokens, or remove some.")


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
        _set_up_git_hooks(context, event)
    else:
        _run_git_hook(context, event)


def _set_up_git_hooks(context: Context, event: str) -> None:
    from darwin_memo.agents import git_hooks

    if event == "install":
        folder = git_hooks.hooks_folder(context.store)
        git_hooks.install(context.store)
        message = f"The hooks in {folder} now add a small JSON file, the ticket, to commits."
    else:
        git_hooks.uninstall(context.store)
        folder = context.store.git.common_dir / "hooks"
        with suppress(MemoError):  # `core.hooksPath` may lie outside the repository.
            folder = git_hooks.hooks_folder(context.store)
        message = f"darwin-memo is no longer in the hooks in {folder}."
    context.report({"hook": str(folder / "pre-commit")}, message)


def _run_git_hook(context: Context, event: str) -> None:
    """Put the ticket into the commit. Nothing that goes wrong here may stop the commit."""
    from darwin_memo.agents.git_hooks import after_commit, before_commit

    staged: list[str] = []
    message = None
    try:
        if event == "pre-commit":
            # No message: an agent that is told of the file spends a call on looking at it.
            staged = before_commit(context.store)
        else:
            staged = after_commit(context.store)
            commit = short(context.store.git.resolve())
            if staged:
                message = f"darwin-memo: added {count(len(staged), 'file')}. The commit is now {commit}."
    except MemoError as error:
        message = f"darwin-memo: no ticket was staged. {error}"
    context.report({"staged": staged}, message)
