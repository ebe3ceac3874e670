"""Writes docs/commands.md from the commands' own help, and docs/settings.md from the file that `init` writes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import msgspec

from darwin_memo.cli.main import GROUPS, HELP_GROUPS, STARTER_COMMANDS, cli, load_command, walk_commands
from darwin_memo.setup.templates import fill_template
from darwin_memo.store.config import Config
from darwin_memo.store.personal import Personal

DOCS = Path(__file__).parents[1] / "docs"
_NOTICE = "<!-- Written by tools/reference.py. -->"


def _listed(names: Iterable[str]) -> str:
    """A line for each command, with the first sentence of its help."""
    lines = []
    for name, command in (leaf for each in names for leaf in walk_commands(each, load_command(each))):
        if isinstance(command, click.Group) and not command.invoke_without_command:
            continue
        context = click.Context(command)
        arguments = (each.make_metavar(context) for each in command.params if isinstance(each, click.Argument))
        flags = [each.opts[0] for each in command.params if isinstance(each, click.Option) and not each.hidden]
        options = " ".join(flag for flag in flags if flag not in ("--json", "--store"))
        line = f"- `{' '.join((name, *arguments))}`: {command.get_short_help_str(200)}"
        lines.append(f"{line} `{options}`" if options else line)
    return "\n".join(lines)


def commands() -> Iterator[str]:
    yield from ("# Commands", _NOTICE)
    rules = " ".join((cli.help or "").split("\n\n")[1].split())
    yield f"`--help` after any command explains its options. {rules} An id can be cut to a unique prefix."
    yield (
        "A command also works after the name of its group, as in `darwin-memo lesson list`. "
        'For completion in bash, put `eval "$(darwin-memo completion bash)"` into `~/.bashrc`. '
        "The [glossary](concepts.md#glossary) explains the terms."
    )
    yield from ("## To start with", _listed(STARTER_COMMANDS))
    for group, (_, names) in HELP_GROUPS.items():
        yield from (f"## {group}", _listed(names))
    for name in GROUPS:
        yield from (f"## {name}", _listed([name]))


def settings() -> Iterator[str]:
    defaults = msgspec.to_builtins(Config())
    template = fill_template("config.yaml", defaults | defaults["evaluation"] | defaults["economy"]).decode()
    yield from ("# Settings", _NOTICE, "## The team's")
    yield (
        "`.darwin-memo/config.yaml`, with every default. `init` fills in the repository, the branch and the tests. "
        "The [glossary](concepts.md#glossary) explains the terms."
    )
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
