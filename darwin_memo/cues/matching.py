"""Finds the lessons that a piece of work brings up: a file, an edit, a command or its output.

A name in an edit brings up a lesson only if it is rare in the repository, so this also counts names.
"""

import math
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git, Tree
from darwin_memo.base.globs import fixed_part, matcher
from darwin_memo.base.patterns import matching_lines
from darwin_memo.cues.changes import ChangedFile, is_binary
from darwin_memo.cues.index import (
    Candidate,
    CueIndex,
    cited_files,
    file_ending,
    identifiers,
    is_code,
    is_compound,
    is_generated,
    is_prose,
)
from darwin_memo.cues.lines import AddedLines, Finding, lesson_path_test
from darwin_memo.ledger.records import Lesson
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir

# A name that more lessons share says little about which of them is needed.
MAX_LESSONS_PER_NAME = 3
_MAX_NAMES_SHOWN = 3
# A lesson that lists more files is about none of them.
_MAX_CITED_FILES = 3
# A change to a file that has more of the lessons' names is a sweeping one.
_MAX_NAMES_PER_FILE = 200
# A name is rare if at most so many files hold it, or at most this share of them.
_MAX_FILES_IF_RARE = 5
_MAX_SHARE_IF_RARE = 0.02
# A sample tells a share well enough, and a hook has no time to read a large repository.
_MAX_FILES_READ = 1000
_MAX_PATHS_COUNTED = 5000
_BLOBS_AT_ONCE = 200
_WEEK_SECONDS = 7 * 86_400
# A table for `bytes.translate` that turns all but the characters of words into spaces.
_WORDS_ONLY = re.sub(rb"\W", b" ", bytes(range(256)))


def by_code(index: CueIndex, files: Sequence[ChangedFile]) -> list[Candidate]:
    """The lessons whose `on_code`, or whose `forbid` that makes no findings, matches a new line.

    Such a `forbid` is worth saying even to a model that has had the lesson.
    """
    lines = AddedLines(files)
    candidates = []
    for lesson in lines.lessons_that_may_match(index.lessons_with("forbid", "on_code")):
        paths = index.paths(lesson)
        match = None
        if lesson.forbid and not index.tx.state.accounts[lesson.id].makes_findings:
            match = _first_unexcused(lines.matches(index.tx.state.for_checking(lesson), paths, lesson.forbid))
        is_reminder = match is not None
        if match is None:
            match = next(lines.matches(lesson, paths, lesson.on_code or ()), None)
        if match:
            reminder = f"{lesson.id} code" if is_reminder else None
            why = f"you added this to {match.path}: {match.code}"
            candidates.append(Candidate(lesson.id, "code", why, reminder))
    return candidates


def _first_unexcused(findings: Iterator[Finding]) -> Finding | None:
    for finding in findings:
        if not finding.excuse:
            return finding
    return None


def by_names(index: CueIndex, files: Sequence[ChangedFile], rarity: "Rarity") -> list[Candidate]:
    """The lessons that quote a rare name in the changed lines.

    The one with the most names that few others quote comes first.
    """
    scores: dict[str, float] = {}
    reasons = {}
    for file in files:
        quotes = _quotes_of_names_in(index, file)
        lesson_counts = Counter(name for name, _ in quotes)
        rare = rarity.rare(lesson_counts.keys(), file_ending(file.path), max_names=_MAX_NAMES_PER_FILE)
        names_by_lesson = defaultdict(list)
        for name, lesson_id in quotes:
            if name in rare and lesson_counts[name] <= MAX_LESSONS_PER_NAME:
                names_by_lesson[lesson_id].append(name)
        for lesson_id, names in names_by_lesson.items():
            score = sum(1 / lesson_counts[name] for name in names)
            if score > scores.get(lesson_id, 0):
                scores[lesson_id] = score
                listing = ", ".join(f"`{name}`" for name in names[:_MAX_NAMES_SHOWN])
                reasons[lesson_id] = f"your change to {file.path} has {listing}"
    best_first = sorted(scores, key=lambda lesson_id: -scores[lesson_id])
    return [Candidate(lesson_id, "code", reasons[lesson_id]) for lesson_id in best_first]


def changed_identifiers(file: ChangedFile) -> set[str]:
    return identifiers([*file.added.values(), *file.removed])


def _quotes_of_names_in(index: CueIndex, file: ChangedFile) -> list[tuple[str, str]]:
    """Each name in the file's changed lines, with the id of each lesson that quotes it and can mean it there."""
    quotes = []
    for name, lesson in index.quoting(changed_identifiers(file)):
        if _can_mean_name(lesson, index.paths(lesson), name, file.path):
            quotes.append((name, lesson.id))
    return quotes


def _can_mean_name(lesson: Lesson, lesson_paths: tuple[str, ...], name: str, path: str) -> bool:
    """Whether a name in this file can be the one that the lesson quotes.

    Outside code a word is just a word, and prose that mentions a name does not use it.
    """
    if path == lesson.source or is_generated(path) or not lesson_path_test(lesson_paths)(path):
        return False
    if is_code(path):
        return True
    if is_prose(path) and not lesson_paths:
        return False
    return is_compound(name)


def by_paths(index: CueIndex, paths: Sequence[str]) -> list[Candidate]:
    """The lessons about these files, the narrowest first, and of equally narrow ones the one with most energy."""
    ranking = []
    for path in paths:
        for lesson_id, narrowness in about_file(index, path).items():
            ranking.append((-narrowness, -index.tx.account(lesson_id).energy, lesson_id, path))
    return [Candidate(lesson_id, "path", f"it is about {path}") for _, _, lesson_id, path in sorted(ranking)]


def about_file(index: CueIndex, path: str) -> dict[str, int]:
    """The lessons whose paths cover the file or whose text names it, each with how much of the path it spells out."""
    narrowness = {}
    for lesson in index.near(path):
        covering = [pattern for pattern in index.paths(lesson) if lesson_path_test((pattern,))(path)]
        if covering and lesson.source != path:
            narrowness[lesson.id] = max(len(fixed_part(pattern).strip("/.")) for pattern in covering)
    for lesson in index.citing(path):
        if _means_file(index, lesson, path) and lesson.source != path:
            narrowness[lesson.id] = len(path)
    return narrowness


def _means_file(index: CueIndex, lesson: Lesson, path: str) -> bool:
    """Whether a lesson that cites the file's name means this file.

    A bare name such as `conftest.py` could be any file's, unless the lesson's paths say where.
    """
    cited_paths = [cited for cited in cited_files(lesson.text) if "/" in cited]
    if len(cited_paths) > _MAX_CITED_FILES:
        return False
    if lesson_paths := index.paths(lesson):
        return matcher(lesson_paths)(path)
    is_unambiguous = "/" not in path or f"/{os.path.basename(path)}" in lesson.text
    return lesson_path_test(())(path) and is_unambiguous


def by_command(index: CueIndex, command: str) -> list[Candidate]:
    """The lessons whose `on_command` matches.

    A commit repeats no lesson: the model would read it only once the commit is made, and do the work again.
    """
    is_commit = re.search(r"\bgit (?:-\S+ (?:\S+ )?){0,9}commit\b", command)
    candidates = []
    for lesson in _lessons_matching(index, "on_command", command):
        reminder = None if is_commit else f"{lesson.id} command"
        candidates.append(Candidate(lesson.id, "command", "it is about this command", reminder))
    return candidates


def by_output(index: CueIndex, output: str) -> list[Candidate]:
    """The lessons whose `on_error` matches."""
    lessons = _lessons_matching(index, "on_error", output)
    return [Candidate(lesson.id, "error", "it is about this error", f"{lesson.id} error") for lesson in lessons]


def _lessons_matching(index: CueIndex, cue: str, text: str) -> Iterator[Lesson]:
    encoded = text.encode(errors="replace")
    for lesson in index.lessons_with(cue):
        for pattern in getattr(lesson, cue):
            if next(matching_lines(pattern, encoded), None) is not None:
                yield lesson
                break


class Rarity:
    """Tells which names are rare in this repository. Only such a name says what the work is about.

    It must be rare in the committed files of the same type, and in those of the project's main language. A file's type
    is its ending. `answers` is where the answers are kept, and may come from an earlier process.
    """

    def __init__(self, store: Store, answers: dict[str, bool] | None = None) -> None:
        self._store = store
        self._answers = {} if answers is None else answers

    def rare(self, names: Collection[str], file_type: str = "", max_names: int | None = None) -> set[str]:
        """The rare ones of these names. Only the first `max_names`, in sorted order, are searched for."""
        unanswered = [name for name in sorted(names)[:max_names] if f"{file_type} {name}" not in self._answers]
        if unanswered:
            rare = self._find_rare(unanswered, file_type)
            for name in unanswered:
                self._answers[f"{file_type} {name}"] = name in rare
        return {name for name in names if self._answers.get(f"{file_type} {name}")}

    def _find_rare(self, names: list[str], file_type: str) -> set[str]:
        if self._main_type and file_type != self._main_type:
            rare = self.rare(names, self._main_type)
        else:
            rare = {name for name in names if name.lower() not in self._folder_names}
        if not (rare and file_type):
            return rare
        blobs = [entry.object for path, entry in self._files.items() if path.endswith(file_type)]
        sample = _sample(blobs, _MAX_FILES_READ)
        max_files = max(_MAX_FILES_IF_RARE, _MAX_SHARE_IF_RARE * len(sample))
        file_counts = count_blobs_holding(self._store.git, sample, rare, max_files)
        return {name for name in rare if file_counts[name] <= max_files}

    @cached_property
    def _files(self) -> Tree:
        head = self._store.git.commit("HEAD")
        if not head:
            return {}
        return self._store.git.tree(head, without=self._store.root.name)

    @cached_property
    def _main_type(self) -> str:
        sample = _sample(list(self._files), _MAX_PATHS_COUNTED)
        type_counts = Counter(file_ending(path) for path in sample if is_code(path))
        return max(type_counts, key=type_counts.__getitem__, default="")

    @cached_property
    def _folder_names(self) -> set[str]:
        folders = {path.rpartition("/")[0] for path in self._files}
        return set("/".join(folders).lower().replace("-", "_").split("/"))


def _sample(items: list[str], max_items: int) -> list[str]:
    """Takes items at even steps, and all of them if they are no more than `max_items`."""
    step = max(1, math.ceil(len(items) / max_items))
    return items[::step]


@contextmanager
def cached_rarity(store: Store) -> Iterator[Rarity]:
    """A `Rarity` for the hooks. It keeps its answers for a week, since counting a name searches the repository."""
    answers_by_week = JsonDir(store.scratch, "names", dict[str, bool], store.tell)
    week = str(int(time.time()) // _WEEK_SECONDS)
    answers = answers_by_week.get(week) or {}
    count_before = len(answers)
    yield Rarity(store, answers)
    if len(answers) > count_before:
        with suppress(MemoError, OSError):
            if count_before == 0:
                for earlier_week, _ in answers_by_week.items():
                    answers_by_week.delete(earlier_week)
            answers_by_week.put(week, answers)


def count_blobs_holding(git: Git, blobs: Sequence[str], names: Collection[str], enough: float) -> Counter[str]:
    """Counts the blobs that hold each name. A name is no longer counted once more than `enough` hold it.

    It reads the blobs itself, since git's own search slows down with every name.
    """
    counts = Counter[str]()
    wanted = {name.encode() for name in names}
    for start in range(0, len(blobs), _BLOBS_AT_ONCE):
        if not wanted:
            break
        for content in git.read(*blobs[start : start + _BLOBS_AT_ONCE]):
            if content and not is_binary(content):
                counts.update(names_in_content(wanted, content))
        wanted = {name for name in wanted if counts[name.decode()] <= enough}
    return counts


def names_in_content(wanted: set[bytes], content: bytes) -> list[str]:
    """The `wanted` names that are whole words of `content`."""
    words = content.translate(_WORDS_ONLY).split()
    return [name.decode() for name in wanted.intersection(words)]
