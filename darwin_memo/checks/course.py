"""A check's record over time, in few enough stretches to be drawn."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from darwin_memo.ledger.records import Fate

_MOST_STRETCHES = 40


class Judged(NamedTuple):
    """What became of a check in the accepted `change` of this name."""

    day: str
    change: str
    fate: Fate


class Stretch(Struct, frozen=True, kw_only=True):
    """Changes that followed one another, from the `first` to the `last`."""

    since: str
    until: str
    first: str
    last: str
    kept: int
    caught: int
    overruled: int


def stretches(changes: Sequence[Judged]) -> list[Stretch]:
    """Oldest first, like the changes. All but the oldest are of one length."""
    length = math.ceil(len(changes) / _MOST_STRETCHES) or 1
    course = []
    for end in range(len(changes), 0, -length):
        run = changes[max(0, end - length) : end]
        fates = Counter(judged.fate for judged in run)
        stretch = Stretch(
            since=run[0].day,
            until=run[-1].day,
            first=run[0].change,
            last=run[-1].change,
            kept=fates["kept"],
            caught=fates["caught"],
            overruled=fates["overruled"],
        )
        course.append(stretch)
    return course[::-1]
