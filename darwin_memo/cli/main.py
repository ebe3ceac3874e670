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
STARTER_COMMANDS = {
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
# Each group's summary and commands. These groups only tidy --help: their commands also work without the group's name.
HELP_GROUPS = {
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
_MODULES = STARTER_COMMANDS | GROUPS | {"settle": "tasks", "settle-ci": "tasks"}
for _summary, _commands in HELP_GROUPS.values():
    _MODULES.update(_commands)


def load_command(name: str) -> click.Command:
    """Import the command or group with this name."""
    if name in HELP_GROUPS:
        summary, names = HELP_GROUPS[name]
        commands = [load_command(member) for member in names]
        return _UnsortedGroup(name, commands, help=f"{summary}\n\nThe word `{name}` may be left out.")
    module = import_module(f"darwin_memo.cli.{_MODULES[name]}")
    for value in vars(module).values():
        if isinstance(value, click.Command) and value.name == name:
            return value
    raise LookupError(name)


def walk_commands(name: str, command: click.Command) -> Iterator[tuple[str, click.Command]]:
    """Yield the command and every command below it, each with its full name."""
    yield name, command
    if isinstance(command, click.Group):
        for subname, subcommand in command.commands.items():
            yield from walk_commands(f"{name} {subname}", subcommand)


class _UnsortedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_MODULES, *HELP_GROUPS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return load_command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = [(name, load_command(name)) for name in (*HELP_GROUPS, *GROUPS)]
        starters = [(name, load_command(name)) for name in STARTER_COMMANDS]
        sections = {"To start with": starters}
        if ctx.meta.get("everything"):
            for name, group in groups:
                title = name.capitalize()
                if name in HELP_GROUPS:
                    title += f" (the word `{name}` may be left out)"
                sections[title] = list(walk_commands(name, group))
        else:
            sections["Groups (see darwin-memo GROUP --help)"] = groups
        for title, commands in sections.items():
            summaries = [(name, command.get_short_help_str(80)) for name, command in commands]
            with formatter.section(title):
                formatter.write_dl(summaries)


def _help_all(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        ctx.meta["everything"] = True
        click.echo(ctx.get_help())
        ctx.exit()


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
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
