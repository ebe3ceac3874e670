"""Follows the files, names and commands that lessons cite through git's history."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import commit_seconds
from darwin_memo.base.globs import fixed_part, is_glob, is_within, matcher
from darwin_memo.base.text import printable
from darwin_memo.cues.index import called_functions, marked_as_code
from darwin_memo.ledger.records import Citation, Lesson
from darwin_memo.rules.prose import warns
from darwin_memo.rules.rule_files import USUAL_PLACES
from darwin_memo.store.folder import Store
from darwin_memo.store.worktrees import OfflineGit
from darwin_memo.tick.vanished import Deletion, commands_in, gone_commands, gone_names

_PATH = re.compile(
    r"(?<![\w./:@-])(?:\./)?((?:[\w.-]+/)+[\w.-]*[\w/]|[\w.-]+/|\w[\w.-]*\.[A-Za-z]\w{0,5}\b|(?<=\./)\w[\w-]*)"
)
# News files go with each release, so one that a text names is only an example.
_NEWS = re.compile(r"(?i)(?:^|/)(?:\.?change(?:s|set|log)(?:\.d)?|news(?:\.d|fragments)?|fragments)/(?:.+/)?\d[^/]*$")
_MAX_DELETING_COMMITS = 5000
_MAX_RENAMES_IN_A_ROW = 50
# A rule may have been out of date when it was written, but hardly by more than this.
_MAX_SECONDS_ALREADY_STALE = 180 * 86_400


class Traces(NamedTuple):
    """What has become of the files and names that a lesson cites. Of those that `went`, some have only `moved`."""

    went: dict[str, Deletion]
    moved: dict[str, str]


def citations(
    store: Store, lessons: Sequence[Lesson], revision: str, rule_files: Mapping[str, str]
) -> dict[str, Citation]:
    """What a tick records, for each lesson that cites something that has moved or gone."""
    by_lesson = {}
    for lesson_id, (went, moved) in _traces(store, lessons, revision, rule_files).items():
        gone = tuple(name for name in went if name not in moved)
        by_lesson[lesson_id] = Citation(lesson_id, moved, gone)
    return by_lesson


def trace_offline(
    store: Store, lessons: Sequence[Lesson], revision: str, rule_files: Mapping[str, str]
) -> dict[str, Traces]:
    """What a tick would find, as far as this clone shows it without fetching."""
    offline = store.offline(
        "Files and names that went or moved may be missed, or a move taken for a deletion. A full clone shows them."
    )
    return _traces(offline, lessons, revision, rule_files)


def _traces(store: Store, lessons: Sequence[Lesson], revision: str, rule_files: Mapping[str, str]) -> dict[str, Traces]:
    """Finds the lessons with a file, name or command that has moved or gone. What git never knew is left alone.

    Text may speak of a thing because it is gone, so only what happened after it was written counts. An imported
    rule is older than its lesson: `rule_files` maps those to their files.
    """
    history = _FileHistory(store, revision)
    written_at = {lesson.id: 0 if lesson.id in rule_files else _seconds(lesson.at) for lesson in lessons}
    names = {lesson.id: sorted(marked_as_code(lesson.text) | called_functions(lesson.text)) for lesson in lessons}
    commands = {lesson.id: list(commands_in(lesson.text, bare=True)) for lesson in lessons}
    starts = []
    for lesson in lessons:
        if names[lesson.id]:
            starts.append(written_at[lesson.id] or history.start_for_rules(rule_files.get(lesson.id)))
    all_names = set().union(*names.values())
    all_commands = set().union(*commands.values())
    deleted_names = gone_names(store, all_names, revision, min(starts, default=0), history.deleted_files)
    deleted_commands = gone_commands(store, all_commands, revision, history.deleted_files)

    by_lesson = {}
    for lesson in lessons:
        since = written_at[lesson.id]
        rule_file = rule_files.get(lesson.id)
        went, moved = _trace_paths(history, lesson, since, rule_file)
        lost = [(name, name, deleted_names[name]) for name in names[lesson.id] if name in deleted_names]
        lost += [(str(use), use.name, deleted_commands[use]) for use in commands[lesson.id] if use in deleted_commands]
        for shown, name, deletion in lost:
            warns_that_it_is_gone = warns(lesson.text) and history.was_written_after(name, rule_file, deletion)
            if deletion.time >= since and not warns_that_it_is_gone:
                went[shown] = deletion
        if went:
            by_lesson[lesson.id] = Traces(went, moved)
    return by_lesson


def _seconds(moment: str) -> int:
    try:
        return int(datetime.fromisoformat(moment).timestamp())
    except ValueError:  # Edited by hand into a day that no month has.
        return 0


def _trace_paths(history: "_FileHistory", lesson: Lesson, since: int, rule_file: str | None) -> Traces:
    """Follows a lesson's `paths` through all of the history, and the files that its text names from `since` on."""
    went = {}
    moved = {}
    named_in_text = _PATH.findall(f"{lesson.when or ''} {lesson.text}")
    for path in dict.fromkeys((*lesson.paths, *named_in_text)):
        is_declared = path in lesson.paths
        new_path, deletion = history.follow(path.strip("/"), 0 if is_declared else since)
        if deletion and (is_declared or not history.was_written_after(path, rule_file, deletion)):
            went[path] = deletion
            if new_path is not None:
                moved[path] = printable(new_path)
    return Traces(went, moved)


class _FileHistory:
    """The deletions and renames of files up to a revision. Git is asked only when needed, and for each thing once."""

    def __init__(self, store: Store, revision: str) -> None:
        self._store = store
        self._revision = revision
        self._renames = cache(self._read_renames)
        self._deleted_matches = cache(self._find_deleted_matches)
        self.start_for_rules = cache(self._find_start_for_rules)

    def deleted_files(self) -> Collection[str]:
        return self._deletions.keys()

    def was_written_after(self, words: str, rule_file: str | None, deletion: Deletion) -> bool:
        """Whether this is a rule, and no rule file had these words yet at the time of the deletion."""
        if not rule_file:
            return False
        options = ("--quiet", "--fixed-strings", "-e", words, f"{deletion.commit}^")
        return self._store.git.ask("grep", *options, "--", "*.md", f":(literal){rule_file}") is None

    def follow(self, pattern: str, since: int) -> tuple[str | None, Deletion | None]:
        """The pattern under today's names, or None if its files are gone; and when they last moved or went."""
        deletion = None
        for _ in range(_MAX_RENAMES_IN_A_ROW):
            deleted = self._deleted_matches(pattern)
            if not deleted or self._deletions[deleted[0]].time < since:
                break
            deletion = self._deletions[deleted[0]]
            renames = self._renames(deletion.commit)
            new_paths = {path: renames.get(path) for path in deleted if self._deletions[path] == deletion}
            new_pattern = _renamed(pattern, new_paths)
            if new_pattern is None:
                return None, deletion
            pattern = new_pattern
            since = 0
        return pattern, deletion

    @cached_property
    def _present_by_place(self) -> dict[str, list[str]]:
        commit = self._store.git.ask("rev-parse", "--verify", "--quiet", self._revision)
        if not commit:
            return {}
        return _by_place(list(self._store.git.tree(commit, without=self._store.root.name)))

    @cached_property
    def _deleted_by_place(self) -> dict[str, list[str]]:
        return _by_place([path for path in self._deletions if not _NEWS.search(path)])

    @cached_property
    def _deletions(self) -> dict[str, Deletion]:
        """Each path's latest deletion along the first parents. A rename counts as one."""
        options = ("--first-parent", "--diff-merges=first-parent", "--diff-filter=D", "--no-renames", "--relative")
        listing = ("-z", "--name-only", "--format=%x01%H %ct", f"--max-count={_MAX_DELETING_COMMITS}")
        log = self._store.git.ask("log", *options, *listing, self._revision, *self._store.project_pathspec) or ""
        deletions: dict[str, Deletion] = {}
        for entry in f"\0{log}".split("\0\x01")[1:]:
            header, *paths = entry.split("\0")
            commit, _, time = header.partition(" ")
            for path in paths:
                if path:
                    deletions.setdefault(path.removeprefix("\n"), Deletion(commit, commit_seconds(time)))
        return deletions

    def _find_start_for_rules(self, rule_file: str | None) -> int:
        """The time from which a deletion can concern the file's rules, which may have moved there from another."""
        if not rule_file:
            return 0
        places = (f":(literal){rule_file}", *USUAL_PLACES)
        log = self._store.git.ask("log", "--no-show-signature", "--format=%ct", self._revision, "--", *places) or ""
        first_written = min((commit_seconds(time) for time in log.split()), default=0)
        return max(0, first_written - _MAX_SECONDS_ALREADY_STALE)

    def _read_renames(self, commit: str) -> dict[str, str]:
        """Maps the old path of each file that the commit renamed to its new one."""
        options = ["-l5000", "--diff-filter=R", "--name-status", "--relative", f"{commit}^", commit]
        options += self._store.project_pathspec
        try:
            fields = self._store.git.names("diff", "--find-renames", *options)
        except MemoError:
            if not isinstance(self._store.git, OfflineGit):
                raise
            # A file that moved unchanged is known by its hash, without its contents.
            fields = (self._store.git.ask("diff", "-z", "--find-renames=100%", *options) or "").split("\0")
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    def _find_deleted_matches(self, pattern: str) -> list[str]:
        """The files that a pattern used to match, latest deletion first. Empty while it still matches a file."""
        folder = fixed_part(pattern)
        present = self._present_by_place.get(folder, [])
        if not is_glob(pattern):
            return [] if present else self._deleted_by_place.get(folder, [])
        matches = matcher([pattern])
        if any(matches(path) for path in present):
            return []
        return [path for path in self._deleted_by_place.get(folder, []) if matches(path)]


def _by_place(paths: list[str]) -> dict[str, list[str]]:
    """Lists each file under its path, under its bare name, and under every folder above it."""
    places = defaultdict(list)
    for path in paths:
        parts = path.split("/")
        prefixes = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
        for place in {".", parts[-1], *prefixes}:
            places[place].append(path)
    return dict(places)


def _renamed(pattern: str, new_paths: dict[str, str | None]) -> str | None:
    """The pattern after a commit that gave its files these new paths, or None if they are gone.

    A folder has moved if at least half of its files went to one other folder. A single file is simply followed.
    """
    folder = fixed_part(pattern)
    new_folders = Counter[str]()
    for old, new in new_paths.items():
        below_folder = old[len(folder) :]
        if new and folder != "." and is_within(old, folder) and new.endswith(below_folder):
            new_folders[new.removesuffix(below_folder)] += 1
    for new_folder, files in new_folders.most_common(1):
        if 2 * files >= len(new_paths):
            return new_folder + pattern[len(folder) :]
    if len(new_paths) > 1:
        return None
    (new_path,) = new_paths.values()
    return new_path
