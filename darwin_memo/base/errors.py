"""The errors we expect, and notices. Anything else that escapes is our bug."""

from collections.abc import Callable

Notify = Callable[[str], None]


class MemoError(Exception):
    """Refused or failed. The message says what happened, where, and what to do next."""


class Abstain(MemoError):
    """The evaluation could not observe enough to judge.

    `reason` is our own wording and may be committed; `detail` may quote a log and may not.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason} {detail}".strip())
        self.reason = reason
        self.detail = detail


class Missing(MemoError):
    """Nothing has the id that was given."""


def ignore(message: str) -> None:
    """The default listener for notices and progress."""


def needs_extra(feature: str, extra: str) -> str:
    """Say how to install an extra. The command names a URL, since the name alone would install another project."""
    extras = ",".join(dict.fromkeys(("semantic", extra)))
    command = f"pipx install --force 'darwin-memo[{extras}] @ git+URL'"
    return f"{feature} needs the extra `{extra}`. With the URL of our repository, run: {command}"
