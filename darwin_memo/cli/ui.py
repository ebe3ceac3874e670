"""ui."""

import threading
import webbrowser
from contextlib import nullcontext
from pathlib import Path

import click

from darwin_memo.cli.door import PATH, Door, command, say


@command("ui")
@click.argument("target", metavar="[STORE or EXPORT]", type=PATH, required=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", default=8765, show_default=True, help="0 takes any free one."
)
@click.option("--no-open", is_flag=True, help="Print the link, and start no browser.")
def ui(door: Door, target: Path | None, port: int, no_open: bool) -> None:
    """Open the dashboard. It also serves the JSON API, and MCP over HTTP."""
    from darwin_memo.actions.board.exports import Place, opened_export
    from darwin_memo.web.server import Address, serve

    def describe(address: Address) -> None:
        agents = address.mcp and f"MCP        {address.mcp}, with the bearer token {address.agent_token}"
        say(f"Dashboard  {address.url}", agents, "Stop it with Ctrl-C.")

    def ready(address: Address) -> None:
        door.show(address, describe)
        if not no_open:
            threading.Thread(target=webbrowser.open, args=[address.url], daemon=True).start()

    door.place = target or door.place
    with opened_export(target) if target and not target.is_dir() else nullcontext(Place.of(door.store)) as place:
        serve(place, port, ready)
