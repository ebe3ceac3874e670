"""What a check has to say."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    """Only a `problem` fails `doctor`. Anything but `ok` has a remedy."""

    check: str
    level: Literal["ok", "advice", "problem"]
    message: str
    remedy: str | None = None


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")
