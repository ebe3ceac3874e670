"""mcp, connect, disconnect and render."""

import os
from pathlib import Path

import click

from darwin_memo.agents import connect as connecting
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.ledger.reasons import count
from darwin_memo.lessons import render as rendering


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
@click.option("--max-bytes", type=int, metavar="N", default=rendering.DEFAULT_BYTES, show_default=True)
@click.option("--dry-run", is_flag=True, help="Print the block, and write nothing.")
def render(context: Context, file: Path | None, max_bytes: int, dry_run: bool) -> None:
    """Write the strongest lessons into a block of a rule file (AGENTS.md)."""

    def describe(result: rendering.Rendered) -> None:
        state = "now holds" if result.changed else "already holds"
        rest = f"; {result.omitted:,} more did not fit" if result.omitted else ""
        written = f"{os.path.relpath(result.file)} {state} {count(len(result.lessons), 'lesson')}{rest}."
        say(result.block if dry_run else written)

    context.show(rendering.render(context.store, file, max_bytes=max_bytes, dry_run=dry_run), describe)
