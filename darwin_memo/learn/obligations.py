"""Counts the obligations between folders that recent changes keep."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import is_glob, is_within
from darwin_memo.cues.file_types import ending, is_code
from darwin_memo.learn.edits import Story
from darwin_memo.learn.evidence import Piece
from darwin_memo.lessons.draft import Draft, draft


class Duty(NamedTuple):
    """A kind of file that follows code. It is an obligation if this `share` of changes keeps it.

    `asked_share` is enough if the project's own docs or CI ask for it, in words that match `request`.
    """

    place: re.Pattern[str]
    wording: str
    share: float
    request: str = "(?!)"
    asked_share: float = 1


TESTS = re.compile(r"(?i)(^|/)(_*(unit_?)?tests?_*|testing|specs?|e2e)/")
_NEWS_FOLDERS = "news|changes|changelogs?|[.]changeset|(news|change)?fragments|releasenotes|unreleased"
_ASKS_FOR = r"(?i)\b(add|create|include|write|update|provide|need|with)\w*\b[^.\n]{0,50}\b"
_ASKS_FOR_NEWS = rf"{_ASKS_FOR}(change.?log|changeset|news|release note|(?-i:CHANGES))|towncrier check|changeset status"
# Counting cannot tell which of two folders follows the other, so only these are taken to follow.
_DUTIES = (
    Duty(
        re.compile(rf"(?i)(^|/)({_NEWS_FOLDERS})(\.d)?/(?!.*\.(py|[jt]sx?|go|rs|java|rb|php|html)$)"),
        "When a change to {source} matters to users, add a news file to {place}.",
        share=0.65,
        request=_ASKS_FOR_NEWS,
        asked_share=0.35,
    ),
    Duty(
        re.compile(r"(?i)^(docs?/([^/]+/)?)?(change(s|log)|history|news|release.notes)(\.(md|rst|txt))?$"),
        "When a change to {source} matters to users, add an entry to {place}.",
        share=0.65,
        request=_ASKS_FOR_NEWS,
        asked_share=0.35,
    ),
    Duty(
        TESTS,
        "When you change behaviour in {source}, add or update a test in {place}.",
        share=0.75,
        request=rf"{_ASKS_FOR}tests?\b",
        asked_share=0.7,
    ),
    Duty(
        re.compile(r"(?i)^(docs?|documentation)/"),
        "When you change behaviour in {source}, update the docs in {place}.",
        share=0.85,
    ),
    Duty(
        re.compile(r"(?i)(^|/)(dist|gen|_*generated_*|migrations)/"),
        "When you change {source}, bring {place} up to date in the same change.",
        share=0.9,
    ),
)
_DEPTH, _FEWEST, _HALF_LIFE, _LATEST, _CITED, _OF_A_DUTY = 3, 12, 40, 10, 5, 3
_NEARLY = 0.9


class Obligation(NamedTuple):
    """The changes that `applied` touched code in the folder `source`, and those `kept` touched `place` too."""

    source: str
    place: str
    applied: list[Story]
    kept: list[Story]


def obligations(stories: Sequence[Story], files: Sequence[str], written: Sequence[Piece]) -> Iterator[Draft]:
    """`written` are the project's contributor docs, template and CI steps."""
    work = [story for story in stories if story.is_work]
    existing = {folder for path in files for folder in (path, *_folders(path))}
    sources: dict[str, list[Story]] = {}
    for story in work:
        for folder in sorted({folder for path in filter(_is_source, story.paths) for folder in _folders(path)}):
            if folder in existing and not is_glob(folder):
                sources.setdefault(folder, []).append(story)
    for duty in _DUTIES:
        requests = [piece.id for piece in written if re.search(duty.request, piece.text)]
        found = []
        for source, applied in sources.items():
            # Among many subfolders, one would reach the lower share by chance.
            is_whole = len(applied) >= _NEARLY * len(sources.get(source.partition("/")[0], applied))
            share = duty.asked_share if requests and is_whole else duty.share
            if obligation := _obligation(duty, share, source, applied, existing):
                found.append(obligation)
        for obligation in _widest(found)[:_OF_A_DUTY]:
            with suppress(MemoError):  # A name that no lesson can hold.
                yield _lesson(duty, obligation, requests[:1])


def _folders(path: str) -> list[str]:
    parts = path.split("/")[:-1]
    return ["/".join(parts[:depth]) for depth in range(1, min(len(parts), _DEPTH) + 1)]


def _duty_of(path: str) -> Duty | None:
    return next((duty for duty in _DUTIES if duty.place.search(path)), None)


def _is_source(path: str) -> bool:
    return is_code(path) and not path.startswith(".") and _duty_of(path) is None


def _obligation(duty: Duty, share: float, source: str, applied: list[Story], existing: set[str]) -> Obligation | None:
    """With the narrowest place that nearly all of those who kept the duty used."""
    places: dict[str, list[Story]] = {}
    for story in applied:
        paths = [path for path in story.paths if _duty_of(path) is duty]
        for place in sorted({place for path in paths for place in _places(duty, path)} & existing):
            places.setdefault(place, []).append(story)
    most = max(map(len, places.values()), default=0)
    for place in sorted(places, key=len, reverse=True):
        obligation = Obligation(source, place, applied, places[place])
        if len(obligation.kept) >= _NEARLY * most and not is_glob(place) and _is_kept(obligation, share):
            return obligation
    return None


def _places(duty: Duty, path: str) -> list[str]:
    return [folder for folder in _folders(path) if duty.place.search(f"{folder}/")] or [path]


def _is_kept(obligation: Obligation, share: float) -> bool:
    """Often enough, with a weight that halves every 40 changes back, and still of late."""
    kept = {story.id for story in obligation.kept}
    keeps = [story.id in kept for story in reversed(obligation.applied)]
    weights = [0.5 ** (age / _HALF_LIFE) for age in range(len(keeps))]
    weighted = sum(weight for weight, keep in zip(weights, keeps, strict=True) if keep) / sum(weights)
    return len(kept) >= _FEWEST and weighted >= share and sum(keeps[:_LATEST]) >= share * _LATEST * 2 / 3


def _widest(found: list[Obligation]) -> list[Obligation]:
    """The most used first. That of a subfolder stays only if it names a narrower place."""
    chosen: list[Obligation] = []
    for obligation in sorted(found, key=lambda one: (-len(one.applied), -len(one.source))):
        if not any(_repeats(obligation, other) for other in chosen):
            chosen.append(obligation)
    return chosen


def _repeats(obligation: Obligation, other: Obligation) -> bool:
    overlaps = is_within(obligation.source, other.source) or is_within(other.source, obligation.source)
    return overlaps and is_within(other.place, obligation.place)


def _lesson(duty: Duty, obligation: Obligation, requests: list[str]) -> Draft:
    source, place = obligation.source, obligation.place
    is_file = any(place in story.paths for story in obligation.kept)
    changed = [path for story in obligation.applied for path in story.paths if is_within(path, source)]
    endings = Counter(map(ending, filter(_is_source, changed)))
    return draft(
        duty.wording.format(source=f"`{source}/`", place=f"`{place}`" if is_file else f"`{place}/`"),
        paths=[f"{source}/**/*{suffix}" for suffix, times in endings.most_common(4) if 20 * times >= endings.total()],
        needs=[place if is_file else f"{place}/**"],
        evidence=[*requests, *(story.id for story in obligation.kept[::-1][:_CITED])],
        source=_figures(obligation),
    )


def _figures(obligation: Obligation) -> str:
    latest = obligation.applied[-_HALF_LIFE:]
    kept = {story.id for story in obligation.kept}
    figures = f"Kept in {sum(story.id in kept for story in latest)} of the last {len(latest)} such changes"
    if len(latest) < len(obligation.applied):
        figures += f", and in {len(kept)} of {len(obligation.applied)} in all"
    return f"{figures}."
