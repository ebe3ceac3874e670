"""The checks behind `doctor`. None of them changes anything."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    """What a check has to say. Only a `problem` fails `doctor`. Anything but `ok` has a remedy."""

    check: str
    level: Literal["ok", "advice", "problem"]
    message: str
    remedy: str | None = None
