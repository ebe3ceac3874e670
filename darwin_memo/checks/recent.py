"""Tries lessons' patterns and checks on the latest changes, so that a person can see what they would do.

That is shown for patterns before they are saved, for the lessons that wait for review, and in the audit.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError
from darwin_memo.checks.accepted import accepted_changes
from darwin_memo.checks.backtest import Replayed, as_lesson, replay
from darwin_memo.checks.findings import has_git_check
from darwin_memo.cues import matching
from darwin_memo.cues.index import CueIndex, file_ending, quoted_names
from darwin_memo.cues.lines import AddedLines, lesson_path_test
from darwin_memo.ledger.records import Lesson, cues_of, short
from darwin_memo.lessons import inspect
from darwin_memo.lessons.draft import make_draft
from darwin_memo.lessons.lookalikes import Pair, store_pairs
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store

# How many of the latest changes are tried by default.
DEFAULT_COMMITS = 100
_MAX_SAMPLES = 3


class Sample(Struct, frozen=True):
    """A place in a past change where a lesson had a match or a finding. An obligation has no `line`."""

    commit: str
    path: str
    line: int | None
    code: str

    def where(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"


class Hits(Struct, kw_only=True):
    """What a lesson would have done in the latest changes, which `commits` counts.

    It came up in `met` of them, and its check had so many `findings` in `faulted` of them. It would also have `caught`
    so many drafts, which were mended before they were accepted.
    """

    commits: int = 0
    met: int = 0
    faulted: int = 0
    findings: int = 0
    caught: int = 0
    samples: list[Sample] = []


class Waiting(LessonView, frozen=True, kw_only=True):
    """A lesson that waits for review. `past` is what its check would have found."""

    past: Hits | None = None


class Review(Struct, frozen=True, kw_only=True):
    """All that waits for review. `paired` has the lessons that the `pairs` name, by id."""

    lessons: list[Waiting]
    pairs: list[Pair]
    paired: dict[str, LessonView]


def try_cues(store: Store, *, paths: Sequence[str] = (), **cues: Sequence[str] | None) -> Hits:
    """Tries patterns and obligations before they are saved. They are validated as in `add`, and nothing is written."""
    lesson = as_lesson(make_draft("A trial.", paths=paths, **cues), "trial")  # type: ignore[arg-type]
    if not (lesson.on_code or has_git_check(lesson)):
        raise MemoError("Give `on_code`, `forbid` or `needs` to try. Commands and errors leave no trace in git.")
    return count_hits([lesson], replay_latest(store, [lesson]))[lesson.id]


def review_with_pairs(store: Store) -> Review:
    """The lessons that wait for review, and the pairs of lessons that look alike."""
    all_pairs = store_pairs(store)
    pairs = []
    paired = {}
    with store.transaction() as tx:
        viewer = Viewer(tx)
        for pair in all_pairs:
            if not tx.is_void(pair.older) and not tx.is_void(pair.newer):
                pairs.append(pair)
                paired[pair.older] = viewer.lesson(pair.older)
                paired[pair.newer] = viewer.lesson(pair.newer)
    return Review(lessons=waiting_lessons(store), pairs=pairs, paired=paired)


def waiting_lessons(store: Store) -> list[Waiting]:
    """The lessons that wait for review, with what each check would have found in the latest changes."""
    views = inspect.waiting_for_review(store)
    with store.transaction() as tx:
        lessons = [replace(tx.get(Lesson, view.id), paths=view.paths) for view in views if has_git_check(view)]
    hits_by_id = {}
    if lessons:
        hits_by_id = count_hits(lessons, replay_latest(store, lessons))
    return [Waiting(**asdict(view), past=hits_by_id.get(view.id)) for view in views]


def replay_latest(store: Store, lessons: Sequence[Lesson], number: int = DEFAULT_COMMITS) -> list[Replayed]:
    """Replays the last changes to the project's files that lead to HEAD, newest first. Nothing is fetched."""
    if not store.git.commit("HEAD"):
        return []
    changes = accepted_changes(store, "HEAD", last=_depth(store, number), fetch=False)
    replayed = list(replay(store, lessons, changes))
    replayed.reverse()
    return replayed[:number]


def _depth(store: Store, number: int) -> int:
    """How far back so many changes to the project reach, among those to the store or to other projects."""
    git = store.offline("Changes whose files are not here were left out.").git
    project_commits = git.ask("rev-list", "--first-parent", f"--max-count={number}", "HEAD", *store.project_pathspec)
    if not project_commits:
        return number
    oldest = project_commits.split()[-1]
    return 1 + int(git.run("rev-list", "--first-parent", "--count", "HEAD", f"^{oldest}", "--"))


def count_hits(lessons: Sequence[Lesson], past: Sequence[Replayed]) -> dict[str, Hits]:
    """By id, the hits of lessons that `past` was replayed through. Commands and errors leave no trace in git."""
    hits_by_id = {lesson.id: Hits(commits=len(past)) for lesson in lessons}
    for replayed in past:
        lines = AddedLines(replayed.files)
        for lesson in lessons:
            _add_hits(hits_by_id[lesson.id], lesson, replayed, lines)
    return hits_by_id


def _add_hits(tally: Hits, lesson: Lesson, replayed: Replayed, lines: AddedLines) -> None:
    findings = [finding for finding in replayed.findings if finding.lesson == lesson.id]
    code_matches = list(lines.matches(lesson, lesson.paths, lesson.on_code or ()))
    result = replayed.results.get(lesson.id)
    is_caught = result is not None and result.fate == "caught"
    is_obligation_met = result is not None and result.met
    if findings or code_matches or is_caught or is_obligation_met:
        tally.met += 1
    if is_caught:
        tally.caught += 1
    if findings:
        tally.faulted += 1
        tally.findings += len(findings)
    examples = findings if has_git_check(lesson) else code_matches
    if examples and len(tally.samples) < _MAX_SAMPLES:
        first = examples[0]
        tally.samples.append(Sample(short(replayed.change.span.head), first.path, first.line, first.code))


class CueAudit:
    """Tells which cues lessons have, and on how many past changes the hooks would have brought each lesson.

    It asks what the hooks ask after an edit, without their limit on lessons at a time.
    """

    def __init__(self, index: CueIndex, lessons: Sequence[Lesson], rarity: matching.Rarity) -> None:
        self._index = index
        self._lessons = lessons
        self._rarity = rarity
        self._lessons_by_name: dict[str, list[Lesson]] = {}
        self._lesson_paths: set[str] = set()
        # The names of the files that lessons cite, and the paths of the rule files that they come from.
        self._named_files: set[str | None] = {path.rpartition("/")[2] for path in index.files()}
        for lesson in lessons:
            for name in quoted_names(lesson.text):
                self._lessons_by_name.setdefault(name, []).append(lesson)
            self._lesson_paths.update(index.paths(lesson))
            self._named_files.add(lesson.source)
        self._ids_by_file_group: dict[object, set[str]] = {}
        self._by_path = cache(self._find_by_path)

    def count_changes(self, past: Sequence[Replayed]) -> dict[str, Counter[str]]:
        """For each lesson, counts the changes that brought it by `name`, `path` and `pattern`, and by `any` of them."""
        self._prepare_rarity(past)
        counts: dict[str, Counter[str]] = {lesson.id: Counter() for lesson in self._lessons}
        for change in past:
            by_name = {candidate.lesson for candidate in matching.by_names(self._index, change.files, self._rarity)}
            by_path = set()
            for file in change.files:
                by_path |= self._by_path(file.path)
            by_pattern = self._by_pattern(change)
            brought = {"name": by_name, "path": by_path, "pattern": by_pattern, "any": by_name | by_path | by_pattern}
            for cue, lesson_ids in brought.items():
                for lesson_id in lesson_ids:
                    counts[lesson_id][cue] += 1
        return counts

    def cues(self, files: Sequence[str], met: dict[str, Counter[str]]) -> dict[str, list[str]]:
        """For each lesson, the kinds of cue that can bring it among these files, or that did so according to `met`."""
        by_name = self._with_telling_name()
        by_path = set()
        for path in files:
            by_path |= self._by_path(path)
        cues_by_id = {}
        for lesson in self._lessons:
            cues = []
            if lesson.id in by_name or met[lesson.id]["name"]:
                cues.append("name")
            if lesson.id in by_path or met[lesson.id]["path"]:
                cues.append("path")
            cues_by_id[lesson.id] = [*cues, *cues_of(lesson)]
        return cues_by_id

    def _prepare_rarity(self, past: Sequence[Replayed]) -> None:
        """Counts all names in one search for each type of file. The changes would ask for one name after another."""
        quoted_names = set(self._lessons_by_name)
        names_by_type = defaultdict[str, set[str]](set)
        for change in past:
            for file in change.files:
                names_by_type[file_ending(file.path)] |= quoted_names & matching.changed_identifiers(file)
        for file_type, names in names_by_type.items():
            self._rarity.rare(names, file_type)

    def _by_pattern(self, change: Replayed) -> set[str]:
        by_finding = {finding.lesson for finding in change.findings if not finding.excuse}
        by_code = {candidate.lesson for candidate in matching.by_code(self._index, change.files)}
        return by_finding | by_code

    def _with_telling_name(self) -> set[str]:
        """The lessons that quote a rare name which singles out a few lessons."""
        lesson_ids = set()
        for name in self._rarity.rare(self._lessons_by_name):
            quoting = self._lessons_by_name[name]
            for lesson in quoting:
                in_same_files = [other for other in quoting if not other.paths or other.paths == lesson.paths]
                if len(in_same_files) <= matching.MAX_LESSONS_PER_NAME:
                    lesson_ids.add(lesson.id)
        return lesson_ids

    def _find_by_path(self, path: str) -> set[str]:
        """The lessons about a file. Files under the same paths bring the same lessons, unless a lesson names one."""
        group: str | frozenset[str]
        if path in self._named_files or path.rpartition("/")[2] in self._named_files:
            group = path
        else:
            group = frozenset(pattern for pattern in self._lesson_paths if lesson_path_test((pattern,))(path))
        if group not in self._ids_by_file_group:
            self._ids_by_file_group[group] = set(matching.about_file(self._index, path))
        return self._ids_by_file_group[group]
