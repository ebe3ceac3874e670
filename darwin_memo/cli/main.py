"""The `darwin-memo` command. Each subcommand's module is imported only when it is used."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Iterator
from importlib import import_module

import click

from darwin_memo import __version__

# Each command with the module that holds it, in the order that --help shows them.
FIRST_WEEK = {
    "init": "setup",
    "connect": "agents",
    "learn": "learn",
    "audit": "rules",
    "import": "rules",
    "add": "lessons",
    "brief": "agents",
    "why": "inspect",
    "review": "inspect",
    "ui": "inspect",
    "doctor": "setup",
    "demo": "setup",
}
# These commands also work without their group's name.
GATHERED = {
    "lesson": (
        "List, query, search, edit, approve, remove or forget lessons; check code against them.",
        {
            "list": "inspect",
            "query": "query",
            "search": "query",
            **dict.fromkeys(("edit", "approve", "reject", "pin", "unpin", "confirm", "refute"), "lessons"),
            **dict.fromkeys(("remove", "restore", "undo", "resolve", "forget"), "lessons"),
            "check": "check",
            "backtest": "check",
            "render": "agents",
        },
    ),
    "store": (
        "Run or list ticks; count, export or verify the store.",
        {
            "tick": "tick",
            "ticks": "tick",
            "stats": "inspect",
            "export": "inspect",
            "index": "query",
            "verify": "github",
        },
    ),
    "setup": (
        "Upgrade, disconnect, personal settings, hooks, MCP and shell completion.",
        {
            "upgrade": "setup",
            "disconnect": "agents",
            "personal": "setup",
            "hook": "agents",
            "mcp": "agents",
            "completion": "setup",
        },
    ),
    "measure": (
        "Find out whether memory pays in this repository.",
        {"impact": "measure", "trial": "measure", "report": "measure"},
    ),
}
GROUPS = {"task": "tasks", "history": "optional", "github": "github", "anchor": "optional", "adapter": "optional"}
_MODULES = FIRST_WEEK | GROUPS | {"settle": "tasks", "settle-ci": "tasks"}
_MODULES |= {name: module for _, modules in GATHERED.values() for name, module in modules.items()}


def find(name: str) -> click.Command:
    if name in GATHERED:
        summary, modules = GATHERED[name]
        return _InOrder(name, list(map(find, modules)), help=f"{summary}\n\nThe word `{name}` may be left out.")
    members = vars(import_module(f"darwin_memo.cli.{_MODULES[name]}")).values()
    return next(each for each in members if isinstance(each, click.Command) and each.name == name)


def leaves(name: str, command: click.Command) -> Iterator[tuple[str, click.Command]]:
    """It and every command below it, each by its full name."""
    yield name, command
    for inner, each in getattr(command, "commands", {}).items():
        yield from leaves(f"{name} {inner}", each)


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _Lazy(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_MODULES, *GATHERED]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return find(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = [(name, find(name)) for name in (*GATHERED, *GROUPS)]
        sections = {"To start with": [(name, find(name)) for name in FIRST_WEEK]}
        if ctx.meta.get("everything"):
            for name, group in groups:
                optional = f" (the word `{name}` may be left out)" if name in GATHERED else ""
                sections[name.capitalize() + optional] = list(leaves(name, group))
        else:
            sections["Groups (see darwin-memo GROUP --help)"] = groups
        for title, commands in sections.items():
            with formatter.section(title):
                formatter.write_dl([(name, each.get_short_help_str(80)) for name, each in commands])


def _help_all(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        ctx.meta["everything"] = True
        click.echo(ctx.get_help())
        ctx.exit()


@click.group(cls=_Lazy, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="darwin-memo")
@click.option("--help-all", is_flag=True, expose_value=False, callback=_help_all, help="List every command and exit.")
@click.option("--json", "as_json", is_flag=True, hidden=True)
@click.option("--store", hidden=True)
def cli(as_json: bool, store: str | None) -> None:
    """Measured memory for coding agents: lessons in git, settled by your tests.

    Every command takes --json and --store DIR. Exit codes: 0 done, 1 refused or failed, 2 usage, 3 abstained.
    """


def main() -> None:
    # Most objects live until the command ends, so frequent collections would only cost time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Unwind on a polite kill as on Ctrl-C, so that test processes and checkouts are cleaned up.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cli(prog_name="darwin-memo")
