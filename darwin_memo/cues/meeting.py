"""Which lessons a piece of work meets: a file, an edit, a command or its output."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from darwin_memo.base.globs import fixed_part, matcher
from darwin_memo.base.patterns import matching_lines
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.file_types import is_code, is_generated, is_prose
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.lines import EXCUSE, AddedLines, Finding, covers
from darwin_memo.cues.names import cited_files, identifiers, is_compound
from darwin_memo.cues.rarity import Rarity
from darwin_memo.cues.waiting import has_its_own_code
from darwin_memo.ledger.records import Lesson, Sight

# A place or a name that more lessons share says little about which of them is needed.
FEW = 3


class Met(NamedTuple):
    """`why` says what brought the lesson. With a `finding`, it is worth saying even to one who has had the lesson."""

    lesson: Lesson
    why: str
    sight: Sight | None = None
    finding: Finding | None = None


def by_code(index: CueIndex, files: Sequence[Changed]) -> list[Met]:
    """Findings first. A `forbid` that no person has approved only reminds."""
    lines = AddedLines(files)
    findings, reminders = [], []
    for lesson in lines.met(index.having("forbid", "on_code")):
        paths, vouched = index.paths(lesson), index.tx.state.accounts[lesson.id].vouched
        forbidden = [each for each in lines.matches(lesson, paths, lesson.forbid or ()) if not each.excuse]
        if vouched:
            findings += [found(lesson, each) for each in forbidden]
        if first := next(iter(forbidden), None) or next(lines.matches(lesson, paths, lesson.on_code or ()), None):
            reminders.append(Met(lesson, f"you added this to {first.path}: {first.code}"))
    return findings + reminders


def found(lesson: Lesson, finding: Finding, where: str | None = None) -> Met:
    advice = f"Change it, or add the comment `{EXCUSE} REASON`."
    return Met(lesson, f"it forbids this line of {where or finding.path}: {finding.code}\n{advice}", "finding", finding)


def by_names(index: CueIndex, files: Sequence[Changed], rarity: Rarity) -> list[Met]:
    """The lesson with the most names that few others quote comes first."""
    met: dict[str, tuple[float, Met]] = {}
    for file in files:
        hits = [
            (name, lesson)
            for name, lesson in index.quoting(identifiers((*file.added.values(), *file.removed)))
            if speaks_of(name, lesson, index.paths(lesson), file) and not has_its_own_code(lesson)
        ]
        rare = rarity.rare({name for name, _ in hits}, file.path)
        shared = Counter(name for name, _ in hits)
        names: dict[str, tuple[Lesson, list[str]]] = {}
        for name, lesson in hits:
            if name in rare and shared[name] <= FEW:
                names.setdefault(lesson.id, (lesson, []))[1].append(name)
        for lesson, held in names.values():
            why = f"your change to {file.path} has {', '.join(f'`{name}`' for name in held[:FEW])}"
            score = sum(1 / shared[name] for name in held)
            if score > met.get(lesson.id, (0,))[0]:
                met[lesson.id] = score, Met(lesson, why)
    return [each for _, each in sorted(met.values(), key=lambda pair: -pair[0])]


def speaks_of(name: str, lesson: Lesson, paths: tuple[str, ...], file: Changed) -> bool:
    """Whether a name in a file's changed lines can be the one that a lesson means.

    Outside code a word is just a word, and prose that mentions a name does not use it.
    """
    if file.path == lesson.source or is_generated(file.path) or not covers(paths)(file.path):
        return False
    return is_code(file.path) or (is_compound(name) and bool(paths or not is_prose(file.path)))


def by_path(index: CueIndex, path: str, fitting: Collection[str] = ()) -> list[Met]:
    """Narrowest first. Where many lessons are about the file, only those that are `fitting` for the task.

    One that an agent has found unrelated must be fitting too. The paths of a lesson with a pattern for code only say
    where to look for that.
    """
    groups: defaultdict[int, list[Lesson]] = defaultdict(list)
    for lesson in (each for each in index.near(path) if each.id in fitting or not (each.on_code or each.forbid)):
        if covering := [each for each in index.paths(lesson) if covers((each,))(path)]:
            groups[max(len(fixed_part(each).strip("/.")) for each in covering)].append(lesson)
    groups[len(path)] += [each for each in index.citing(path) if _means(index, each, path)]
    chosen: dict[str, Lesson] = {}
    so_far: set[str] = set()
    for _, lessons in sorted(groups.items(), reverse=True):
        so_far |= {lesson.id for lesson in lessons}
        alone = {each.id for each in lessons if len(so_far) <= FEW and not index.tx.state.accounts[each.id].astray}
        chosen |= {each.id: each for each in lessons if each.id in alone or each.id in fitting}
    return [Met(lesson, f"it is about {path}") for lesson in chosen.values() if lesson.source != path]


def _means(index: CueIndex, lesson: Lesson, path: str) -> bool:
    """A bare name such as `conftest.py` could be any file's, unless the lesson's paths say where.

    A lesson that lists many files is about none of them.
    """
    if sum("/" in each for each in cited_files(lesson.text)) > FEW:
        return False
    paths = index.paths(lesson)
    if paths:
        return matcher(paths)(path)
    return covers(())(path) and ("/" not in path or f"/{os.path.basename(path)}" in lesson.text)


def by_command(index: CueIndex, command: str) -> Iterator[Met]:
    for lesson in _matching(index, "on_command", command):
        yield Met(lesson, "it is about this command", "command")


def by_output(index: CueIndex, output: str) -> Iterator[Met]:
    for lesson in _matching(index, "on_error", output):
        yield Met(lesson, "it is about this error", "error")


def _matching(index: CueIndex, cue: str, text: str) -> Iterator[Lesson]:
    data = text.encode(errors="replace")
    for lesson in index.having(cue):
        if any(next(matching_lines(pattern, data), None) is not None for pattern in getattr(lesson, cue)):
            yield lesson
