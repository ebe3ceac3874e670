"""What every command shares: --json and --store, notices, and the one handler of expected errors."""

import functools
import sys
from collections.abc import Callable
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
REFUSED, ABSTAINED = 1, 3
PATH = click.Path(path_type=Path)


class Context:
    def __init__(self, as_json: bool, place: str | None) -> None:
        self.as_json = as_json
        self.place = None if place is None else Path(place)
        self._spinner: Status | None = None

    @functools.cached_property
    def store(self) -> Store:
        if self.place is None:
            return LiveStore.above(Path.cwd(), self.notice, self.progress)
        return LiveStore.at(self.place, self.notice, self.progress)

    def notice(self, message: str) -> None:
        self.stop_progress()
        click.echo(printable(message), err=True)

    def progress(self, message: str) -> None:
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
        """Print a result. A list goes `under` a key, since the JSON is always one object."""
        self.stop_progress()
        if self.as_json:
            click.echo(as_json({under: result} if under else result), nl=False)
        else:
            for_people(result)

    def report(self, result: object, *lines: str | None) -> None:
        self.show(result, lambda _: say(*lines))

    def fail(self, message: str, code: int) -> None:
        self.notice(f"darwin-memo: {message}")
        if self.as_json:
            problem = printable(message)
            empty: dict[str, object] = {name: [] for name in ("fixed", "broke", "flaky", "reproduced")}
            shape = {"result": "abstained", "reason": problem, **empty} if code == ABSTAINED else {"error": problem}
            click.echo(as_json(shape), nl=False)
        sys.exit(code)


def as_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def say(*lines: str | None) -> None:
    for line in lines:
        if line is not None:
            click.echo(printable(line))


def command(
    name: str, group: click.Group | None = None, **settings: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of a function whose first argument is the Context."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def run(as_json: bool, store: str | None, **arguments: Any) -> None:
            given = click.get_current_context()
            while given.parent:
                given = given.parent
                as_json = as_json or given.params.get("as_json", False)
                store = given.params.get("store") if store is None else store
            context = Context(as_json, store)
            try:
                function(context, **arguments)
            except MemoError as error:
                context.fail(str(error), ABSTAINED if isinstance(error, Abstain) else REFUSED)
            except BrokenPipeError:
                raise
            except OSError as error:
                context.fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.", REFUSED)
            finally:
                context.stop_progress()

        made: click.Command = (group.command if group else click.command)(name, **settings)(run)
        made.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
            click.Option(["--store"], metavar="DIR", help="The store, instead of the nearest one upward."),
        ]
        return made

    return decorate
