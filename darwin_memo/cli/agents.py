"""mcp, connect and render."""

import os
from pathlib import Path

import click

from darwin_memo.agents import connect as connecting
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.ledger.reasons import count
from darwin_memo.lessons import render as rendering

_THEN = {"codex": "Codex reads it in trusted projects only.", "claude-code": "Claude Code will ask you to approve it."}


@command("mcp")
def mcp(context: Context) -> None:
    """Serve the store to an agent over MCP, on stdin and stdout."""
    from darwin_memo.mcp.server import build_server

    build_server(context.place).run()


@command("connect")
@click.argument("client", type=click.Choice(connecting.CLIENTS))
@click.option("--no-hooks", is_flag=True, help="For Claude Code: the server alone, without recall on each prompt.")
@click.option("--dry-run", is_flag=True, help="Show which files would change.")
def connect(context: Context, client: str, no_hooks: bool, dry_run: bool) -> None:
    """Add the server to an agent's project settings, keeping what is there."""

    def describe(result: connecting.Connected) -> None:
        say(*(f"{'Would add' if dry_run else 'Added'} darwin-memo to {name}." for name in result.files))
        say(*(f"{name} has it already." for name in result.unchanged))
        if result.files and not dry_run:
            say(f"Commit the change for your team, and restart the client. {_THEN.get(client, '')}".strip())

    context.show(connecting.connect(context.store, client, hooks=not no_hooks, dry_run=dry_run), describe)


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
