"""Which lessons a piece of work meets: a file, an edit, a command or its output."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from darwin_memo.base.globs import fixed_part, matcher
from darwin_memo.base.patterns import matching_lines
from darwin_memo.cues.candidate import Candidate
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.file_types import is_code, is_generated, is_prose
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.lines import AddedLines, covers
from darwin_memo.cues.names import cited_files, identifiers, is_compound
from darwin_memo.cues.rarity import Rarity
from darwin_memo.ledger.records import Lesson

# A name that more lessons share says little about which of them is needed.
FEW = 3


def by_code(index: CueIndex, files: Sequence[Changed], *, reminds: bool = False) -> list[Candidate]:
    """With `reminds`, also for a model that has had the lesson. A `forbid` that is not approved always reminds."""
    lines = AddedLines(files)
    met = []
    for lesson in lines.met(index.having("forbid", "on_code")):
        paths = index.paths(lesson)
        unapproved = () if index.tx.state.accounts[lesson.id].makes_findings else lesson.forbid or ()
        wrong = next((match for match in lines.matches(lesson, paths, unapproved) if not match.excuse), None)
        if match := wrong or next(lines.matches(lesson, paths, lesson.on_code or ()), None):
            # An obligation has its own moments, when it is known whether it was met.
            is_due = wrong or (reminds and not (lesson.needs or lesson.needs_run))
            reminder = f"{lesson.id} code" if is_due else None
            met.append(Candidate(lesson.id, "code", f"you added this to {match.path}: {match.code}", reminder))
    return met


def by_names(index: CueIndex, files: Sequence[Changed], rarity: Rarity) -> list[Candidate]:
    """The lesson with the most names that few others quote comes first."""
    met: dict[str, tuple[float, Candidate]] = {}
    for file in files:
        hits = [
            (name, lesson)
            for name, lesson in index.quoting(identifiers((*file.added.values(), *file.removed)))
            if speaks_of(name, lesson, index.paths(lesson), file)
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
                met[lesson.id] = score, Candidate(lesson.id, "code", why)
    return [each for _, each in sorted(met.values(), key=lambda pair: -pair[0])]


def speaks_of(name: str, lesson: Lesson, paths: tuple[str, ...], file: Changed) -> bool:
    """Whether a name in a file's changed lines can be the one that a lesson means.

    Outside code a word is just a word, and prose that mentions a name does not use it.
    """
    if file.path == lesson.source or is_generated(file.path) or not covers(paths)(file.path):
        return False
    return is_code(file.path) or (is_compound(name) and bool(paths or not is_prose(file.path)))


def by_paths(index: CueIndex, paths: Sequence[str]) -> list[Candidate]:
    """The lessons about these files, the narrowest first, and of equally narrow ones the strongest."""
    about = []
    for path in paths:
        for lesson, narrowness in about_file(index, path).items():
            about.append((-narrowness, -index.tx.account(lesson).energy, lesson, path))
    return [Candidate(lesson, "path", f"it is about {path}") for _, _, lesson, path in sorted(about)]


def about_file(index: CueIndex, path: str) -> dict[str, int]:
    """The lessons whose paths cover the file or whose text names it, each with how much of the path it spells out."""
    narrowness = {}
    for lesson in index.near(path):
        covering = [pattern for pattern in index.paths(lesson) if covers((pattern,))(path)]
        if covering and lesson.source != path:
            narrowness[lesson.id] = max(len(fixed_part(pattern).strip("/.")) for pattern in covering)
    for lesson in index.citing(path):
        if _means(index, lesson, path) and lesson.source != path:
            narrowness[lesson.id] = len(path)
    return narrowness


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


def by_command(index: CueIndex, command: str) -> list[Candidate]:
    """A commit repeats no lesson: the model would read it only once the commit is made, and do the work again."""
    lessons = _matching(index, "on_command", command)
    if re.search(r"\bgit (?:-\S+ (?:\S+ )?){0,9}commit\b", command):
        return [Candidate(lesson.id, "command", "it is about this command") for lesson in lessons]
    return [Candidate(lesson.id, "command", "it is about this command", f"{lesson.id} command") for lesson in lessons]


def by_output(index: CueIndex, output: str) -> list[Candidate]:
    lessons = _matching(index, "on_error", output)
    return [Candidate(lesson.id, "error", "it is about this error", f"{lesson.id} error") for lesson in lessons]


def _matching(index: CueIndex, cue: str, text: str) -> Iterator[Lesson]:
    data = text.encode(errors="replace")
    for lesson in index.having(cue):
        if any(next(matching_lines(pattern, data), None) is not None for pattern in getattr(lesson, cue)):
            yield lesson
