"""Judges the files of one change by lessons' checks. Git cannot show what was run, so `needs_run` is the hooks'."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import printable
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.lines import AddedLines, Finding, covers
from darwin_memo.ledger.records import Lesson
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir

# JOINED findings:
# Judges the files of one change by lessons' checks. Git cannot show what was run, so `needs_run` is the hooks'.


class Judgement(NamedTuple):
    """`applied` are the lessons whose check had something to look at, and `met` those whose `needs` was met."""

    applied: set[str]
    met: set[str]
    findings: list[Finding]


def findings(lessons: Sequence[Lesson], files: Sequence[Changed], messages: Sequence[str] = ()) -> list[Finding]:
    return judge(lessons, files, messages).findings


def judge(lessons: Sequence[Lesson], files: Sequence[Changed], messages: Sequence[str] = ()) -> Judgement:
    """`messages` are those of the change's commits, which may excuse an obligation."""
    lines = AddedLines(files)
    judgement = Judgement(set(), set(), [])
    matching = {lesson.id for lesson in lines.met(lessons)}
    for lesson in lessons:
        if lesson.forbid and lines.adds_under(lesson.paths):
            judgement.applied.add(lesson.id)
            if lesson.id in matching:
                judgement.findings.extend(lines.matches(lesson, lesson.paths, lesson.forbid))
        may_oblige = lesson.needs and (lesson.id in matching or not lesson.on_code)
        if may_oblige and (paths := obliging_paths(lesson, files, lines)):
            judgement.applied.add(lesson.id)
            if has_needed_file(lesson, files):
                judgement.met.add(lesson.id)
            else:
                judgement.findings.append(_open_obligation(lesson, paths[0], lines.excuse(lesson, messages)))
    judgement.findings.sort(key=lambda finding: (finding.path, finding.line or 0))
    return judgement


def excuse_for(lesson: Lesson, files: Sequence[Changed], messages: Sequence[str] = ()) -> str | None:
    """The reason in `darwin-memo: allow LESSON_ID REASON`, on a new line or in a commit message of the change."""
    return AddedLines(files).excuse(lesson, messages)


def obliging_paths(lesson: Lesson, files: Sequence[Changed], lines: AddedLines) -> list[str]:
    """The changed files under a lesson's paths. If it has an `on_code`, only those with a new line that matches."""
    if lesson.on_code:
        matching = lines.matching(lesson, lesson.paths, lesson.on_code)
        return list(dict.fromkeys(printable(file.path) for file, _ in matching))
    is_covered = covers(lesson.paths)
    return [printable(file.path) for file in files if is_covered(file.path)]


def has_needed_file(lesson: Lesson, files: Sequence[Changed]) -> bool:
    """Whether the change adds or edits a file that the lesson `needs`. To delete or move one is not enough."""
    if not lesson.needs:
        return False
    is_needed = covers(lesson.needs)
    needed = [file for file in files if is_needed(file.path)]
    gone = [file.removed for file in needed if file.deleted and file.removed]
    return any(not (file.deleted or file.only_mode or list(file.added.values()) in gone) for file in needed)


def _open_obligation(lesson: Lesson, path: str, excuse: str | None) -> Finding:
    missing = f"needs a change to {' or '.join(lesson.needs or ())}"
    return Finding(
        lesson=lesson.id, check="needs", path=path, line=None, code=printable(missing), text=lesson.text, excuse=excuse
    )


# JOINED places:
# Where findings were shown during the work. Once they are mended, git has no trace of that.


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


def _shelf(store: Store) -> JsonDir[str]:
    return JsonDir(store.scratch, "places", str, store.tell)


def _name(lesson: str, branch: str | None) -> str:
    return hashlib.sha256(ascii((lesson, branch)).encode()).hexdigest()[:16]
