"""Follows the files, names and commands that lessons cite through git's history."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import fixed_part, is_glob, is_within, matcher
from darwin_memo.base.text import printable
from darwin_memo.cues.index import called, marked_as_code
from darwin_memo.ledger.records import Citation, Lesson
from darwin_memo.rules.prose import warns
from darwin_memo.rules.rule_files import USUAL_PLACES
from darwin_memo.store.folder import Store
from darwin_memo.store.worktrees import OfflineGit
from darwin_memo.tick.vanished import Deletion, gone_commands, gone_names, uses

_PATH = re.compile(
    r"(?<![\w./:@-])(?:\./)?((?:[\w.-]+/)+[\w.-]*[\w/]|[\w.-]+/|\w[\w.-]*\.[A-Za-z]\w{0,5}\b|(?<=\./)\w[\w-]*)"
)
# News files go with each release, so one that a text names is only an example.
_NEWS = re.compile(r"(?i)(?:^|/)(?:\.?change(?:s|set|log)(?:\.d)?|news(?:\.d|fragments)?|fragments)/(?:.+/)?\d[^/]*$")
_DELETING_COMMITS = 5000
_HOPS = 50
# A rule may have been out of date when it was written, but hardly by more than this.
_STALE_AT_BIRTH = 180 * 86_400


class Traces(NamedTuple):
    """What has become of the files and names that a lesson cites. Of those that `went`, some have only `moved`."""

    went: dict[str, Deletion]
    moved: dict[str, str]


def citations(
    store: Store, lessons: Sequence[Lesson], revision: str, rule_files: Mapping[str, str]
) -> dict[str, Citation]:
    found = _traces(store, lessons, revision, rule_files)
    return {
        lesson: Citation(lesson, moved, tuple(each for each in went if each not in moved))
        for lesson, (went, moved) in found.items()
    }


def traces(store: Store, lessons: Sequence[Lesson], revision: str, rule_files: Mapping[str, str]) -> dict[str, Traces]:
    """What a tick would find, as far as this clone shows it without fetching."""
    offline = store.offline(
        "Files and names that went or moved may be missed, or a move taken for a deletion. A full clone shows them."
    )
    return _traces(offline, lessons, revision, rule_files)


def _traces(store: Store, lessons: Sequence[Lesson], revision: str, rule_files: Mapping[str, str]) -> dict[str, Traces]:
    """For each lesson with a file or a name that has moved or gone. What git never knew is left alone.

    Text may speak of a thing because it is gone, so only what happened after it was written counts. An imported
    rule is older than its lesson: `rule_files` maps those to their files.
    """
    files = _Files(store, revision)
    names = {lesson.id: sorted(marked_as_code(lesson.text) | called(lesson.text)) for lesson in lessons}
    written = {lesson.id: 0 if lesson.id in rule_files else _seconds(lesson.at) for lesson in lessons}
    quoting = [lesson for lesson in names if names[lesson]]
    oldest = min((written[lesson] or files.before_rules(rule_files.get(lesson)) for lesson in quoting), default=0)
    deleted = gone_names(store, {name for each in names.values() for name in each}, revision, oldest, files.deleted)
    commands = {lesson.id: list(uses(lesson.text, bare=True)) for lesson in lessons}
    undefined = gone_commands(store, {use for used in commands.values() for use in used}, revision, files.deleted)
    found = {}
    for lesson in lessons:
        moved, went, since = {}, {}, written[lesson.id]
        for path in dict.fromkeys((*lesson.paths, *_PATH.findall(f"{lesson.when or ''} {lesson.text}"))):
            now, deletion = files.whereabouts(path.strip("/"), 0 if path in lesson.paths else since)
            if deletion and (path in lesson.paths or not files.came_later(path, rule_files.get(lesson.id), deletion)):
                went[path] = deletion
                if now is not None:
                    moved[path] = printable(now)
        lost = [(name, name, deleted[name]) for name in names[lesson.id] if name in deleted]
        lost += [(str(use), use.name, undefined[use]) for use in commands[lesson.id] if use in undefined]
        for shown, name, deletion in lost:
            knew = warns(lesson.text) and files.came_later(name, rule_files.get(lesson.id), deletion)
            if deletion.time >= since and not knew:
                went[shown] = deletion
        if went:
            found[lesson.id] = Traces(went, moved)
    return found


def _seconds(moment: str) -> int:
    try:
        return int(datetime.fromisoformat(moment).timestamp())
    except ValueError:  # Edited by hand into a day that no month has.
        return 0


class _Files:
    def __init__(self, store: Store, revision: str) -> None:
        self._store, self._revision = store, revision
        self._outside = ("--", ".", f":(exclude){store.root.name}")
        self._renames = cache(self._read_renames)
        self._deleted_by = cache(self._find_deleted)
        self.before_rules = cache(self._time_before_rules)

    @cached_property
    def _present(self) -> dict[str, list[str]]:
        """The files by their paths, their folders and their bare names."""
        store = self._store
        known = store.git.ask("rev-parse", "--verify", "--quiet", self._revision)
        return _by_place(list(store.git.tree(known, without=store.root.name)) if known else [])

    @cached_property
    def _deletions(self) -> dict[str, Deletion]:
        """Each path's latest deletion along the first parents. A rename counts as one."""
        options = ("--first-parent", "--diff-merges=first-parent", "--diff-filter=D", "--no-renames", "--relative")
        listing = ("-z", "--name-only", "--format=%x01%H %ct", f"--max-count={_DELETING_COMMITS}")
        log = self._store.git.ask("log", *options, *listing, self._revision, *self._outside) or ""
        deletions: dict[str, Deletion] = {}
        for entry in f"\0{log}".split("\0\x01")[1:]:
            header, *paths = entry.split("\0")
            commit, time = header.split()
            for path in filter(None, paths):
                deletions.setdefault(path.removeprefix("\n"), Deletion(commit, int(time)))
        return deletions

    @cached_property
    def _deleted(self) -> dict[str, list[str]]:
        return _by_place([path for path in self._deletions if not _NEWS.search(path)])

    def deleted(self) -> Collection[str]:
        return self._deletions.keys()

    def _time_before_rules(self, rule_file: str | None) -> int:
        """From when on a deletion can concern the file's rules, which may have moved there from another."""
        places = (f":(literal){rule_file}", *USUAL_PLACES)
        log = self._store.git.ask("log", "--no-show-signature", "--format=%ct", self._revision, "--", *places)
        return max(0, min(map(int, (log or "").split()), default=0) - _STALE_AT_BIRTH) if rule_file else 0

    def _read_renames(self, commit: str) -> dict[str, str]:
        options = ("-l5000", "--diff-filter=R", "--name-status", "--relative", f"{commit}^", commit, *self._outside)
        try:
            fields = self._store.git.names("diff", "--find-renames", *options)
        except MemoError:
            if not isinstance(self._store.git, OfflineGit):
                raise
            # A file that moved unchanged is known by its hash, without its contents.
            fields = (self._store.git.ask("diff", "-z", "--find-renames=100%", *options) or "").split("\0")
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    def _find_deleted(self, pattern: str) -> list[str]:
        """The files that a pattern used to match, latest deletion first. None while it still matches a file."""
        folder = fixed_part(pattern)
        present = self._present.get(folder, [])
        if not is_glob(pattern):
            return [] if present else self._deleted.get(folder, [])
        matches = matcher([pattern])
        return [] if any(map(matches, present)) else list(filter(matches, self._deleted.get(folder, [])))

    def came_later(self, words: str, rule_file: str | None, deletion: Deletion) -> bool:
        """Whether no rule file had these words yet when the thing went."""
        options = ("--quiet", "--fixed-strings", "-e", words, f"{deletion.commit}^")
        return bool(rule_file) and self._store.git.ask("grep", *options, "--", "*.md", f":(literal){rule_file}") is None

    def whereabouts(self, pattern: str, since: int) -> tuple[str | None, Deletion | None]:
        """The pattern under today's names, or None if its files are gone; and when they last moved or went."""
        last = None
        for _ in range(_HOPS):
            deleted = self._deleted_by(pattern)
            if not deleted or self._deletions[deleted[0]].time < since:
                break
            last = self._deletions[deleted[0]]
            together = [path for path in deleted if self._deletions[path] == last]
            renames = self._renames(last.commit)
            following = _renamed(pattern, {path: renames.get(path) for path in together})
            if following is None:
                return None, last
            pattern, since = following, 0
        return pattern, last


def _by_place(paths: list[str]) -> dict[str, list[str]]:
    places: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        parts = path.split("/")
        for place in {".", parts[-1], *("/".join(parts[: depth + 1]) for depth in range(len(parts)))}:
            places[place].append(path)
    return dict(places)


def _renamed(pattern: str, fates: dict[str, str | None]) -> str | None:
    """A folder has moved if most of its files went to one other folder. A single file is simply followed."""
    folder = fixed_part(pattern)
    targets = Counter(
        new.removesuffix(old[len(folder) :])
        for old, new in fates.items()
        if new and folder != "." and is_within(old, folder) and new.endswith(old[len(folder) :])
    )
    for target, files in targets.most_common(1):
        if 2 * files >= len(fates):
            return target + pattern[len(folder) :]
    return next(iter(fates.values())) if len(fates) == 1 else None
