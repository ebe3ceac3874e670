"""The options by which `add` and `edit` take a lesson's cues and checks."""

from collections.abc import Callable
from typing import Any

import click

_OPTIONS = (
    ("--on-code", "RE", "Serve it when an added line under its paths matches. RE2."),
    ("--on-command", "RE", "Serve it when a shell command matches. RE2."),
    ("--on-error", "RE", "Serve it when a command's output matches. RE2."),
    ("--forbid", "RE", "An added line under its paths that matches is wrong. RE2."),
    ("--needs", "GLOB", "A change to its paths must also change such a file."),
    ("--needs-run", "RE", "After an edit of its paths, a command that matches must pass. RE2."),
)


def cue_options(*, clearing: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def given(_: click.Context, __: click.Parameter, patterns: tuple[str, ...]) -> Any:
        return () if clearing and patterns == ("",) else patterns or None

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        more = "Repeatable; '' clears them." if clearing else "Repeatable."
        for flag, metavar, summary in reversed(_OPTIONS):
            option = click.option(flag, metavar=metavar, multiple=True, callback=given, help=f"{summary} {more}")
            function = option(function)
        return function

    return decorate
