"""Where findings were shown during the work. Once they are mended, git has no trace of that."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress

from darwin_memo.base.secrets import mask
from darwin_memo.store.folder import Store
from darwin_memo.store.shelf import Shelf


def note_places(store: Store, places: Mapping[str, str]) -> None:
    """Keeps each lesson's latest place on this branch, until a ticket takes it."""
    if places and store.writable:
        branch = store.git.branch()
        with suppress(OSError):  # A sandbox that forbids it is no reason to hide the findings.
            for lesson, place in places.items():
                _shelf(store).put(_name(lesson, branch), place)


def take_places(store: Store, lessons: Iterable[str]) -> dict[str, str]:
    """Those noted on this branch, or else on the default branch, from which work is often taken to a new one."""
    places = {}
    for lesson in lessons:
        for branch in (store.git.branch(), store.default_branch()):
            if place := _shelf(store).get(_name(lesson, branch)):
                places[lesson] = mask(place)
                _shelf(store).delete(_name(lesson, branch))
                break
    return places


def _shelf(store: Store) -> Shelf[str]:
    return Shelf(store.scratch, "places", str, store.tell)


def _name(lesson: str, branch: str | None) -> str:
    return hashlib.sha256(ascii((lesson, branch)).encode()).hexdigest()[:16]
