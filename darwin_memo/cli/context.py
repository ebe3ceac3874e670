"""What every command shares: --json and --store, printing, and the one handler of expected errors."""

import functools
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.text import printable
from darwin_memo.rules.live import LiveStore
from darwin_memo.store.folder import Store

if TYPE_CHECKING:
    from rich.status import Status

T = TypeVar("T")
PATH = click.Path(path_type=Path)
# Exit codes.
REFUSED = 1
ABSTAINED = 3


class Context:
    """One run of a command: the store that it works on, and whether it prints JSON or text for people."""

    def __init__(self, as_json: bool, place: str | None) -> None:
        self.as_json = as_json
        self.place = None if place is None else Path(place)
        self._spinner: Status | None = None

    @functools.cached_property
    def store(self) -> Store:
        if self.place is None:
            return LiveStore.above(Path.cwd(), self.notice, self.progress)
        return LiveStore.at(self.place, self.notice, self.progress)

    def store_or_project(self) -> Store:
        """For commands that work before `init`: the store or, if there is none, the project without one."""
        from darwin_memo.audit import store_or_project

        if self.place and (self.place / "config.yaml").exists():
            return self.store
        return store_or_project(self.place or Path.cwd(), self.notice, self.progress)

    def notice(self, message: str) -> None:
        """Print to stderr, so that the result on stdout stays clean."""
        self.stop_progress()
        click.echo(printable(message), err=True)

    def progress(self, message: str) -> None:
        """Say what is going on: beside a spinner in a terminal, and otherwise as a notice."""
        if not sys.stderr.isatty():
            self.notice(f"{message}...")
            return
        from rich.console import Console
        from rich.text import Text

        if self._spinner is None:
            self._spinner = Console(stderr=True).status("")
            self._spinner.start()
        self._spinner.update(Text(printable(message)))

    def stop_progress(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None

    def show(self, result: T, for_people: Callable[[T], None], *, under: str | None = None) -> None:
        """Print a result as JSON or with `for_people`. A list goes `under` a key, as the JSON is always one object."""
        self.stop_progress()
        if not self.as_json:
            for_people(result)
        elif under:
            click.echo(as_json({under: result}), nl=False)
        else:
            click.echo(as_json(result), nl=False)

    def report(self, result: object, *lines: str | None) -> None:
        """Print a result as JSON, or else these lines."""
        self.show(result, lambda _: say(*lines))

    def fail(self, message: str, code: int) -> None:
        self.notice(f"darwin-memo: {message}")
        if code == ABSTAINED:
            no_cases: dict[str, object] = {"fixed": [], "broke": [], "flaky": [], "reproduced": []}
            self.report({"result": "abstained", "reason": printable(message), **no_cases})
        else:
            self.report({"error": printable(message)})
        sys.exit(code)


def command(
    name: str, group: click.Group | None = None, **settings: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of a function whose first argument is the Context."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def run(as_json: bool, store: str | None, **arguments: Any) -> None:
            _run_handling_errors(function, _make_context(as_json, store), arguments)

        register = group.command if group else click.command
        new_command: click.Command = register(name, **settings)(run)
        new_command.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
            click.Option(["--store"], metavar="DIR", help="The store, instead of the nearest one upward."),
        ]
        return new_command

    return decorate


def _make_context(as_json: bool, store: str | None) -> Context:
    """Take --json and --store from the groups above too, since they may stand before the command's name."""
    parent = click.get_current_context().parent
    while parent:
        as_json = as_json or parent.params.get("as_json", False)
        if store is None:
            store = parent.params.get("store")
        parent = parent.parent
    return Context(as_json, store)


def _run_handling_errors(function: Callable[..., None], context: Context, arguments: dict[str, Any]) -> None:
    try:
        function(context, **arguments)
    except Abstain as error:
        context.fail(str(error), ABSTAINED)
    except MemoError as error:
        context.fail(str(error), REFUSED)
    except BrokenPipeError:
        raise
    except OSError as error:
        message = str(error.strerror or error)
        if error.filename:
            message += f": {error.filename}"
        context.fail(f"{message}.", REFUSED)
    finally:
        context.stop_progress()


def as_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def say(*lines: str | None) -> None:
    """Print each line that is not None, made safe for a terminal."""
    for line in lines:
        if line is not None:
            click.echo(printable(line))


def say_indented(lines: Iterable[str], indent: int = 2) -> None:
    for line in lines:
        say(" " * indent + line)
