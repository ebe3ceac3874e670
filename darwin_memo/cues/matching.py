"""Which lessons a piece of work meets: a file, an edit, a command or its output."""

import math
import os
import re
import time
from collections import Counter
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git, Tree
from darwin_memo.base.globs import fixed_part, matcher
from darwin_memo.base.patterns import matching_lines
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.index import (
    Candidate,
    CueIndex,
    cited_files,
    ending,
    identifiers,
    is_code,
    is_compound,
    is_generated,
    is_prose,
)
from darwin_memo.cues.lines import AddedLines, covers
from darwin_memo.ledger.records import Lesson
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir

# JOINED holders:
# Counts the committed files that hold each of many names. Git's own search slows down with every name.

_WORDS_ONLY = bytes(byte if re.match(rb"\w", bytes([byte])) else ord(" ") for byte in range(256))
_AT_ONCE = 200


def holders(git: Git, blobs: Sequence[str], names: Collection[str], enough: float) -> Counter[str]:
    """A name is no longer counted once more than `enough` files hold it."""
    counts, wanted = Counter[str](), {name.encode() for name in names}
    for start in range(0, len(blobs), _AT_ONCE):
        for content in git.read(*blobs[start : start + _AT_ONCE]) if wanted else ():
            if content and b"\0" not in content[:8000]:
                counts.update(among(wanted, content))
        wanted = {name for name in wanted if counts[name.decode()] <= enough}
    return counts


def among(wanted: set[bytes], content: bytes) -> list[str]:
    return [name.decode() for name in wanted.intersection(content.translate(_WORDS_ONLY).split())]


# JOINED rarity:
# Whether a name is rare in this repository: only then does meeting it say what the work is about.

_FEW_FILES, _SHARE = 5, 0.02
# Beyond these, a change is a sweeping one.
_NAMES = 200
# A sample tells a share well enough, and a hook has no time to read a large repository.
_FILES_READ, _PATHS_COUNTED = 1000, 5000
_WEEK = 7 * 86_400


class Rarity:
    """A name must be rare in the committed files of the same type, and in those of the project's main language.

    `known` may carry answers from call to call.
    """

    def __init__(self, store: Store, revision: str = "HEAD", known: MutableMapping[str, bool] | None = None) -> None:
        self._store, self._revision = store, revision
        self._known = {} if known is None else known

    def rare(self, names: Collection[str], path: str = "", most: int | None = _NAMES) -> set[str]:
        own = ending(path)
        if new := [name for name in sorted(names)[:most] if f"{own} {name}" not in self._known]:
            self._known.update({f"{own} {name}": rare for name, rare in self._judge(new, own).items()})
        return {name for name in names if self._known.get(f"{own} {name}")}

    @cached_property
    def _files(self) -> Tree:
        committed = self._store.git.commit(self._revision)
        return self._store.git.tree(committed, without=self._store.root.name) if committed else {}

    @cached_property
    def _main_type(self) -> str:
        sample = _sample(list(self._files), _PATHS_COUNTED)
        types = Counter(ending(path) for path in sample if is_code(path))
        return max(types, key=types.__getitem__, default="")

    @cached_property
    def _folder_names(self) -> set[str]:
        folders = {path.rpartition("/")[0] for path in self._files}
        return set("/".join(folders).lower().replace("-", "_").split("/"))

    def _judge(self, names: list[str], own: str) -> dict[str, bool]:
        if self._main_type and own != self._main_type:
            rare = self.rare(names, f"any{self._main_type}", None)
        else:
            rare = {name for name in names if name.lower() not in self._folder_names}
        rare = self._rare_in(rare, own) if rare and own else rare
        return {name: name in rare for name in names}

    def _rare_in(self, names: set[str], suffix: str) -> set[str]:
        blobs = _sample([entry.object for path, entry in self._files.items() if path.endswith(suffix)], _FILES_READ)
        few = max(_FEW_FILES, _SHARE * len(blobs))
        counts = holders(self._store.git, blobs, names, few)
        return {name for name in names if counts[name] <= few}


def _sample(items: list[str], most: int) -> list[str]:
    """Takes items at even steps, and all of them if they are no more than `most`."""
    return items[:: math.ceil(len(items) / most) or 1]


@contextmanager
def remembered(store: Store) -> Iterator[Rarity]:
    """Counting a name means searching the repository, so the hooks keep the answers for a week."""
    shelf, week = JsonDir(store.scratch, "names", dict[str, bool], store.tell), str(int(time.time()) // _WEEK)
    known = shelf.get(week) or {}
    before = len(known)
    yield Rarity(store, known=known)
    if len(known) > before:
        with suppress(MemoError, OSError):
            for old, _ in () if before else shelf.items():
                shelf.delete(old)
            shelf.put(week, known)


# JOINED meeting:
# Which lessons a piece of work meets: a file, an edit, a command or its output.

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
