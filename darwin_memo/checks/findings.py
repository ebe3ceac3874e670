"""Decides what each kind of check finds in one change, and remembers where findings were shown.

Each kind has one function here: `_judge_forbid`, `_judge_needs` and `_judge_needs_run`. A new kind needs:

1. Its name in `Check`, and a field in `Lesson`, both in `ledger/records.py`. The field is repeated wherever a lesson is
   given or shown: `test_every_list_of_cues_is_complete` in `tests/cues/test_fields.py` names each place that lacks it.
   Pass it on from each such signature. The dashboard has its own list, in `ui/src/curation.ts`.
2. A function here, whose findings set `check`: the default is "forbid". If they have no line, list the kind in
   `Finding.is_obligation`.
3. If git can show it, an entry in `GIT_CHECKS` and a call in `judge`. Then `check`, the workflow, the tick, the
   backtest, `audit` and `learn` judge it, since they choose lessons by `has_git_check`.
4. Its own handling in the hooks, which pick kinds by name and pass over any other: `agents/findings.py` shows the
   findings, and `agents/turn.py`, `agents/moments.py` and `agents/fast_path.py` decide when to look.
5. A look at the other code that treats one kind specially. Search for the most similar kind's name: `tasks/evidence.py`
   settles only by `forbid`, and `lessons/duplicates.py` says what a merge must keep of each kind.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import printable
from darwin_memo.cues.changes import ChangedFile
from darwin_memo.cues.lines import AddedLines, Finding, lesson_path_test
from darwin_memo.ledger.records import Check, Lesson
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir

# The kinds that a change's files can decide. Git cannot show what was run, so only an agent's hooks judge `needs_run`.
GIT_CHECKS: tuple[Check, ...] = ("forbid", "needs")


class CheckResults(NamedTuple):
    """What the checks made of a change.

    `applied` has the ids of the lessons whose check had something to look at, and `met` of those whose `needs` was met.
    """

    applied: set[str]
    met: set[str]
    findings: list[Finding]


class _Change(NamedTuple):
    """What a check looks at. `may_match` has the ids of the lessons whose `forbid` or `on_code` is worth a search."""

    lines: AddedLines
    messages: Sequence[str]
    may_match: set[str]


def has_git_check(lesson: object) -> bool:
    """Whether a lesson, or a draft or view of one, has a check that `judge` decides."""
    return any(getattr(lesson, kind) for kind in GIT_CHECKS)


def judge(lessons: Sequence[Lesson], files: Sequence[ChangedFile], messages: Sequence[str] = ()) -> CheckResults:
    """Runs the lessons' `GIT_CHECKS` on a change. `messages` are its commits', which may excuse an obligation."""
    lines = AddedLines(files)
    may_match = {lesson.id for lesson in lines.lessons_that_may_match(lessons)}
    change = _Change(lines, messages, may_match)
    judgement = CheckResults(applied=set(), met=set(), findings=[])
    for lesson in lessons:
        _judge_forbid(lesson, change, judgement)
        _judge_needs(lesson, change, judgement)
    judgement.findings.sort(key=lambda finding: (finding.path, finding.line or 0))
    return judgement


def needed_runs(lessons: Sequence[Lesson], files: Sequence[ChangedFile], messages: Sequence[str]) -> list[Finding]:
    """The `needs_run` that a change brings about. Whether the commands were run is left to the hooks."""
    lines = AddedLines(files)
    runs = []
    for lesson in lessons:
        if run := _judge_needs_run(lesson, lines, messages):
            runs.append(run)
    return runs


def _judge_forbid(lesson: Lesson, change: _Change, judgement: CheckResults) -> None:
    """`forbid` applies if there is a new line under the lesson's paths. Each such line that matches is a finding."""
    if not lesson.forbid or not change.lines.has_new_line_under(lesson.paths):
        return
    judgement.applied.add(lesson.id)
    if lesson.id in change.may_match:
        judgement.findings.extend(change.lines.matches(lesson, lesson.paths, lesson.forbid))


def _judge_needs(lesson: Lesson, change: _Change, judgement: CheckResults) -> None:
    """`needs` applies if a changed file obliges. It is one finding, unless the change also has a needed file."""
    if not lesson.needs:
        return
    if lesson.on_code and lesson.id not in change.may_match:
        return
    paths = obliging_paths(lesson, change.lines)
    if not paths:
        return
    judgement.applied.add(lesson.id)
    if has_needed_file(lesson, change.lines.files):
        judgement.met.add(lesson.id)
        return
    missing = f"needs a change to {' or '.join(lesson.needs)}"
    excuse = change.lines.excuse(lesson, change.messages)
    judgement.findings.append(_open_obligation(lesson, "needs", paths[0], missing, excuse))


def _judge_needs_run(lesson: Lesson, lines: AddedLines, messages: Sequence[str]) -> Finding | None:
    """`needs_run` is due if a changed file obliges, and the change gives no excuse."""
    if not lesson.needs_run:
        return None
    paths = obliging_paths(lesson, lines)
    if not paths or lines.excuse(lesson, messages):
        return None
    missing = f"needs a passing run of {' or '.join(lesson.needs_run)}"
    return _open_obligation(lesson, "needs_run", paths[0], missing)


def obliging_paths(lesson: Lesson, lines: AddedLines) -> list[str]:
    """The changed files under a lesson's paths. If it has an `on_code`, only those with a new line that matches."""
    if not lesson.on_code:
        return [printable(file.path) for file in lines.files_under(lesson.paths)]
    paths = [printable(file.path) for file, _ in lines.matching(lesson, lesson.paths, lesson.on_code)]
    return list(dict.fromkeys(paths))


def has_needed_file(lesson: Lesson, files: Sequence[ChangedFile]) -> bool:
    """Whether the change adds or edits a file that the lesson `needs`. To delete or move one is not enough."""
    if not lesson.needs:
        return False
    is_needed = lesson_path_test(lesson.needs)
    needed_files = [file for file in files if is_needed(file.path)]
    deleted_contents = [file.removed for file in needed_files if file.deleted and file.removed]
    for file in needed_files:
        has_moved = list(file.added.values()) in deleted_contents
        if not (file.deleted or file.only_mode or has_moved):
            return True
    return False


def _open_obligation(lesson: Lesson, kind: Check, path: str, missing: str, excuse: str | None = None) -> Finding:
    return Finding(
        lesson=lesson.id, check=kind, path=path, line=None, code=printable(missing), text=lesson.text, excuse=excuse
    )


def note_places(store: Store, places: Mapping[str, str]) -> None:
    """Keeps where each lesson's latest finding on this branch was shown, until a ticket takes it.

    Once a finding is mended, git has no trace of its place.
    """
    if places and store.writable:
        branch = store.git.branch()
        with suppress(OSError):  # A sandbox that forbids it is no reason to hide the findings.
            for lesson_id, place in places.items():
                _place_files(store).put(_place_file_name(lesson_id, branch), place)


def take_places(store: Store, lessons: Iterable[str]) -> dict[str, str]:
    """Returns and deletes the places that were noted for these lessons.

    They are those of this branch, or else of the default branch, from which work is often taken to a new one.
    """
    places = {}
    for lesson_id in lessons:
        for branch in (store.git.branch(), store.default_branch()):
            name = _place_file_name(lesson_id, branch)
            if place := _place_files(store).get(name):
                places[lesson_id] = mask(place)
                _place_files(store).delete(name)
                break
    return places


def _place_files(store: Store) -> JsonDir[str]:
    return JsonDir(store.scratch, "places", str, store.tell)


def _place_file_name(lesson_id: str, branch: str | None) -> str:
    return hashlib.sha256(ascii((lesson_id, branch)).encode()).hexdigest()[:16]
