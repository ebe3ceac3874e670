"""Judges the files of one change by lessons' checks. Git cannot show what was run, so `needs_run` is the hooks'."""

from collections.abc import Sequence
from typing import NamedTuple

from darwin_memo.base.globs import matcher
from darwin_memo.base.text import printable
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.lines import AddedLines, Finding, covers
from darwin_memo.ledger.records import Lesson


class Judgement(NamedTuple):
    """`applied` are the lessons whose check had something to look at, and `met` those whose `needs` was met."""

    applied: set[str]
    met: set[str]
    findings: list[Finding]


def findings(lessons: Sequence[Lesson], files: Sequence[Changed]) -> list[Finding]:
    return judge(lessons, files).findings


def judge(lessons: Sequence[Lesson], files: Sequence[Changed]) -> Judgement:
    lines = AddedLines(files)
    judgement = Judgement(set(), set(), [])
    for lesson in lines.met(lessons):
        judgement.findings.extend(lines.matches(lesson, lesson.paths, lesson.forbid or ()))
    for lesson in lessons:
        if lesson.forbid and lines.adds_under(lesson.paths):
            judgement.applied.add(lesson.id)
        if lesson.needs and (paths := obliging_paths(lesson, files, lines)):
            judgement.applied.add(lesson.id)
            if _has_needed_file(lesson, files):
                judgement.met.add(lesson.id)
            else:
                judgement.findings.append(_open_obligation(lesson, paths[0]))
    judgement.findings.sort(key=lambda finding: (finding.path, finding.line or 0))
    return judgement


def obliging_paths(lesson: Lesson, files: Sequence[Changed], lines: AddedLines) -> list[str]:
    """The changed files under a lesson's paths. If it has an `on_code`, only those with a new line that matches."""
    if lesson.on_code:
        return list(dict.fromkeys(match.path for match in lines.matches(lesson, lesson.paths, lesson.on_code)))
    is_covered = covers(lesson.paths)
    return [printable(file.path) for file in files if is_covered(file.path)]


def _has_needed_file(lesson: Lesson, files: Sequence[Changed]) -> bool:
    is_needed = matcher(lesson.needs or ())
    return any(is_needed(file.path) for file in files)


def _open_obligation(lesson: Lesson, path: str) -> Finding:
    missing = f"needs a change to {' or '.join(lesson.needs or ())}"
    return Finding(lesson=lesson.id, check="needs", path=path, line=None, code=missing, text=lesson.text)
