"""ui."""

import threading
import webbrowser
from contextlib import nullcontext
from pathlib import Path

import click

from darwin_memo.cli.context import PATH, Context, command, say


@command("ui")
@click.argument("target", metavar="[STORE or EXPORT]", type=PATH, required=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", default=8765, show_default=True, help="0 takes any free one."
)
@click.option("--no-open", is_flag=True, help="Print the link, and start no browser.")
def ui(context: Context, target: Path | None, port: int, no_open: bool) -> None:
    """Open the dashboard. It also serves the JSON API, and MCP over HTTP."""
    from darwin_memo.web.server import Address, serve
    from darwin_memo.web.views.exports import Place, opened_export

    def describe(address: Address) -> None:
        agents = address.mcp and f"MCP        {address.mcp}, with the bearer token {address.agent_token}"
        say(f"Dashboard  {address.url}", agents, "Stop it with Ctrl-C.")

    def ready(address: Address) -> None:
        context.show(address, describe)
        if not no_open:
            threading.Thread(target=webbrowser.open, args=[address.url], daemon=True).start()

    context.place = target or context.place
    with opened_export(target) if target and not target.is_dir() else nullcontext(Place.of(context.store)) as place:
        serve(place, port, ready)
