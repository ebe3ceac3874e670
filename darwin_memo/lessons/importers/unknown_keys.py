"""Names the keys of an imported file that mean nothing to us, each with the key that may have been meant."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.lessons.draft import Arrival, Draft

_NEAR = 0.75


class UnknownKey(Struct, frozen=True):
    """So many `lessons` in `file` have this `key`, which was not read."""

    file: str
    key: str
    near: str | None
    lessons: int


class _PartlyRead(Draft, frozen=True, kw_only=True):
    """A draft with the keys that were passed over, each with its near miss."""

    passed_over: dict[str, str | None]


@lru_cache(maxsize=1000)
def near_miss(key: str, known: tuple[str, ...]) -> str | None:
    return next(iter(get_close_matches(key[:100].lower(), known, n=1, cutoff=_NEAR)), None)


def unknown_among(keys: Iterable[str], known: tuple[str, ...]) -> dict[str, str | None]:
    return {key: near_miss(key, known) for key in keys if key not in known}


def misspelled_among(keys: Collection[str], known: tuple[str, ...]) -> dict[str, str | None]:
    """For a store's entries, which hold much that is left behind on purpose: what seems to stand for an absent key."""
    return {key: near for key, near in unknown_among(keys, known).items() if near and near not in keys}


def noting(draft: Draft, passed_over: dict[str, str | None]) -> Draft:
    return _PartlyRead(**asdict(draft), passed_over=passed_over) if passed_over else draft


def take_unknown_keys(arrivals: Sequence[Arrival], file: str) -> tuple[list[Arrival], list[UnknownKey]]:
    """The arrivals with plain drafts, and the keys that were noted on them, near misses first."""
    plain, counts = [], Counter[tuple[str, str | None]]()
    for arrival in arrivals:
        if isinstance(arrival.draft, _PartlyRead):
            fields = asdict(arrival.draft)
            counts.update(fields.pop("passed_over").items())
            plain.append(replace(arrival, draft=Draft(**fields)))
        else:
            plain.append(arrival)
    keys = [UnknownKey(file, one_line(mask(key), 60), near, number) for (key, near), number in counts.items()]
    return plain, sorted(keys, key=lambda unknown: unknown.near is None)
