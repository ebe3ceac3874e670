"""init, mcp and demo."""

from pathlib import Path

import click

from darwin_memo.actions import init as setting_up
from darwin_memo.cli.door import PATH, Door, as_json, command, say
from darwin_memo.errors import MemoError
from darwin_memo.store.writes import replace_file


@command("init")
@click.option("--profile", type=click.Choice(setting_up.PROFILES), default="local", show_default=True)
def init(door: Door, profile: str) -> None:
    """Create the store in this repository. Never overwrites."""

    def describe(result: setting_up.Initialised) -> None:
        for title, lines in (("Created", result.files), ("Assumed", result.assumed), ("Next", result.next_steps)):
            say(f"{title}:", *(f"  {line}" for line in lines))

    door.show(setting_up.init(door.place or Path.cwd(), profile, exactly=door.place is not None), describe)


@command("mcp")
def mcp(door: Door) -> None:
    """Serve the store to an agent over MCP, on stdin and stdout."""
    from darwin_memo.mcp.server import build_server

    build_server(door.place).run()


@command("demo")
@click.option("--out", type=PATH, metavar="FILE", help="Write the finished store's export here.")
def demo(door: Door, out: Path | None) -> None:
    """Play scripted tasks through the real evaluator, in a temporary repository."""
    from darwin_memo.demo.play import play

    if out and not out.resolve().parent.is_dir():
        raise MemoError(f"Cannot write {out}: there is no folder {out.parent}.")
    export = play(door.notice if door.as_json else say)
    if out:
        replace_file(out, as_json(export))
    summary = {"scripted": True, "out": out and str(out), "stats": export.stats, "lessons": export.lessons}
    door.show(summary, lambda _: say(f"\nThe export is in {out}." if out else None))
