"""Writes docs/commands.md from the commands' own help, and docs/settings.md from the file that `init` writes."""

import re
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from darwin_memo.cli.main import FIRST_WEEK, GATHERED, GROUPS, cli, find
from darwin_memo.setup.templates import Fragment, render
from darwin_memo.store.config import Config
from darwin_memo.store.personal import Personal

DOCS = Path(__file__).parents[1] / "docs"
_NOTICE = "<!-- Written by tools/reference.py. -->"


def _escaped(cell: str) -> str:
    return cell.replace("|", r"\|")


def _command(name: str, command: click.Command, parent: click.Context) -> Iterator[str]:
    context = click.Context(command, parent, name, help_option_names=[])
    usage = " ".join(piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]")
    summary = " ".join((command.help or "").split())
    yield (
        f"### {context.command_path.removeprefix('darwin-memo ')}\n\n`{context.command_path} {usage}".rstrip()
        + f"`: {summary}"
    )
    records = (each.get_help_record(context) for each in command.params if isinstance(each, click.Option))
    if rows := [record for record in records if record and not record[0].startswith(("--json", "--store"))]:
        cells = (f"| `{_escaped(flag)}` | {_escaped(meaning)} |" for flag, meaning in rows)
        yield "\n".join(("| Option | |", "|---|---|", *cells))
    for inner, each in getattr(command, "commands", {}).items():
        yield from _command(inner, each, context)


def commands() -> Iterator[str]:
    root = click.Context(cli, info_name="darwin-memo")
    yield from (
        "# Commands",
        _NOTICE,
        " ".join((cli.help or "").split("\n\n")[1].split()) + " An id can be cut to a unique prefix.",
    )
    yield "## To start with"
    for name in FIRST_WEEK:
        yield from _command(name, find(name), root)
    for group, (summary, names) in GATHERED.items():
        yield from (f"## The group {group}", f"{summary} Each also works as `darwin-memo {group} COMMAND`.")
        for name in names:
            yield from _command(name, find(name), root)
    yield from ("## Other groups", "`task settle` and `task settle-ci` also work without the word `task`.")
    for name in GROUPS:
        yield from _command(name, find(name), root)


def settings() -> Iterator[str]:
    defaults = msgspec.to_builtins(Config())
    unwritten = {"env": Fragment("env: {}\n")}  # `init` leaves it out while it is empty.
    template = render("config.yaml", defaults | defaults["evaluation"] | defaults["economy"] | unwritten).decode()
    template = re.sub(r"(?m)^( *)#(?=\w+: )", r"\1", template)  # It writes newer settings as comments.
    yield from ("# Settings", _NOTICE, "## The team's")
    yield "`.darwin-memo/config.yaml`, with every default. `init` fills in the repository, the branch and the tests."
    yield from (f"```yaml\n{template}```", "## Your own")
    yield (
        "`darwin-memo personal NAME VALUE` keeps these in `.git`, where no commit can set them. See "
        "[the model](agents.md#the-model), [history](history.md) and [the tick](tick.md)."
    )
    yield "\n".join(
        (
            "| Name | Default |",
            "|---|---|",
            *(f"| `{name}` | `{value!r}` |" for name, value in msgspec.structs.asdict(Personal()).items()),
        )
    )


def pages() -> dict[Path, str]:
    return {DOCS / f"{page.__name__}.md": "\n\n".join(page()) + "\n" for page in (commands, settings)}


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content, encoding="utf-8")
