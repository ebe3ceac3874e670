"""The options by which `add` and `edit` take a lesson's cues."""

from collections.abc import Callable
from typing import Any

import click

_HELP = {
    "--on-code": "Serve it when an added line under its paths matches.",
    "--on-command": "Serve it when a shell command matches.",
    "--on-error": "Serve it when a command's output matches.",
    "--forbid": "An added line under its paths that matches is wrong.",
}


def cue_options(*, clearing: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def given(_: click.Context, __: click.Parameter, patterns: tuple[str, ...]) -> Any:
        return () if clearing and patterns == ("",) else patterns or None

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for flag, summary in reversed(_HELP.items()):
            more = "RE2; repeatable; '' clears them." if clearing else "RE2; repeatable."
            function = click.option(flag, metavar="RE", multiple=True, callback=given, help=f"{summary} {more}")(
                function
            )
        return function

    return decorate
