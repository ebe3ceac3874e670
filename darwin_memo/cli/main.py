"""The `darwin-memo` command. Each subcommand's module is imported only when it is used."""

import atexit
import gc
import io
import signal
import sys
from importlib import import_module

import click

from darwin_memo.base.version import __version__

# In the order that --help shows them: name -> module.
SECTIONS: dict[str, dict[str, str]] = {
    "Every day": {"query": "recall", "add": "lessons", "task": "tasks", "why": "inspect", "tick": "tick"},
    "Set up": {
        "init": "setup",
        "doctor": "doctor",
        "connect": "agents",
        "import": "lessons",
        "render": "agents",
        "mcp": "agents",
        "hook": "hook",
        "index": "recall",
        "personal": "setup",
        "completion": "setup",
        "demo": "setup",
    },
    "Look": {
        "ui": "ui",
        "list": "inspect",
        "search": "recall",
        "stats": "inspect",
        "export": "inspect",
        "history": "history",
    },
    "Curate": {
        "review": "inspect",
        **dict.fromkeys(("approve", "reject", "edit", "pin", "unpin", "confirm", "refute"), "curate"),
        **dict.fromkeys(("remove", "restore", "forget"), "curate"),
    },
    "Prove": {"trial": "evidence", "report": "evidence", "anchor": "anchor"},
    "CI": {"github": "github", "verify": "github", "settle": "tasks", "settle-ci": "tasks"},
}
_MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"darwin_memo.cli.{_MODULES[cmd_name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), each.get_short_help_str(80)) for name, each in commands if each])


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="darwin-memo")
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
    match sys.argv[1:]:
        case ["hook", event, *options] if event not in ("install", "uninstall", "pre-commit", "-h", "--help"):
            from darwin_memo.cli.agent_hook import run_hook

            run_hook(event, options)
        case _:
            cli(prog_name="darwin-memo")
