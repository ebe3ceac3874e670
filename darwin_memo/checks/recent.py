"""Tries lessons' patterns and checks on the latest changes, so that a person can see what they would do."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError
from darwin_memo.checks.accepted import accepted_changes
from darwin_memo.checks.backtest import Replayed, as_lesson, replay
from darwin_memo.cues import matching
from darwin_memo.cues.changes import Changed, outside
from darwin_memo.cues.index import CueIndex, ending, identifiers, quoted
from darwin_memo.cues.lines import AddedLines, covers
from darwin_memo.cues.matching import Rarity
from darwin_memo.ledger.records import Lesson, cues_of, short
from darwin_memo.lessons import inspect
from darwin_memo.lessons.draft import draft
from darwin_memo.lessons.lookalikes import Pair, store_pairs
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store

# JOINED past:
# Tries lessons' patterns and checks on the latest changes, so that a person can see what they would do.

COMMITS = 100
_SAMPLES = 3


class Sample(Struct, frozen=True):
    """An obligation has no `line`."""

    commit: str
    path: str
    line: int | None
    code: str

    def where(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"


class Hits(Struct, kw_only=True):
    """Of the changes, which `commits` counts, it `met` some. Its check had `findings` in `faulted` of them.

    It would also have `caught` so many drafts, which were mended before they were accepted.
    """

    commits: int = 0
    met: int = 0
    faulted: int = 0
    findings: int = 0
    caught: int = 0
    samples: list[Sample] = []


def replay_latest(store: Store, lessons: Sequence[Lesson], number: int = COMMITS) -> list[Replayed]:
    """The last changes to the project's files that lead to HEAD, newest first. Nothing is fetched."""
    if not store.git.commit("HEAD"):
        return []
    changes = accepted_changes(store, "HEAD", last=_depth(store, number), fetch=False)
    return list(replay(store, lessons, changes))[::-1][:number]


def _depth(store: Store, number: int) -> int:
    """How far back so many changes to the project reach, among those to the store or to other projects."""
    git = store.offline("Changes whose files are not here were left out.").git
    touching = git.ask("rev-list", "--first-parent", f"--max-count={number}", "HEAD", *outside(store))
    if not touching:
        return number
    return 1 + int(git.run("rev-list", "--first-parent", "--count", "HEAD", f"^{touching.split()[-1]}", "--"))


def hits(lessons: Sequence[Lesson], past: Sequence[Replayed]) -> dict[str, Hits]:
    """By id, for lessons that `past` was replayed through. Commands and errors leave no trace in git."""
    found = {lesson.id: Hits(commits=len(past)) for lesson in lessons}
    for replayed in past:
        lines = AddedLines(replayed.files)
        for lesson in lessons:
            _count(found[lesson.id], lesson, replayed, lines)
    return found


def _count(tally: Hits, lesson: Lesson, replayed: Replayed, lines: AddedLines) -> None:
    findings = [finding for finding in replayed.findings if finding.lesson == lesson.id]
    matches = list(lines.matches(lesson, lesson.paths, lesson.on_code or ()))
    result = replayed.results.get(lesson.id)
    if findings or matches or (result and (result.met or result.fate == "caught")):
        tally.met += 1
    if result and result.fate == "caught":
        tally.caught += 1
    if findings:
        tally.faulted += 1
        tally.findings += len(findings)
    shown = findings if lesson.forbid or lesson.needs else matches
    if shown and len(tally.samples) < _SAMPLES:
        tally.samples.append(Sample(short(replayed.change.span.head), shown[0].path, shown[0].line, shown[0].code))


# JOINED review:
# What waits for review, with what each check would have found in the latest changes.


class Waiting(LessonView, frozen=True, kw_only=True):
    past: Hits | None = None


class Review(Struct, frozen=True, kw_only=True):
    """`paired` has the lessons that the `pairs` name, by id."""

    lessons: list[Waiting]
    pairs: list[Pair]
    paired: dict[str, LessonView]


def review_with_pairs(store: Store) -> Review:
    pairs = store_pairs(store)
    with store.transaction() as tx:
        pairs = [pair for pair in pairs if not tx.is_void(pair.older) and not tx.is_void(pair.newer)]
        viewer = Viewer(tx)
        paired = {lesson: viewer.lesson(lesson) for pair in pairs for lesson in (pair.older, pair.newer)}
    return Review(lessons=review(store), pairs=pairs, paired=paired)


def review(store: Store) -> list[Waiting]:
    views = inspect.review(store)
    with store.transaction() as tx:
        checks = [replace(tx.get(Lesson, view.id), paths=view.paths) for view in views if view.forbid or view.needs]
    past = hits(checks, replay_latest(store, checks)) if checks else {}
    return [Waiting(**asdict(view), past=past.get(view.id)) for view in views]


# JOINED firing:
# Which cues lessons have, and on how many past changes the hooks would have brought each.


class Firing:
    """Asks what the hooks ask after an edit, without their limit on lessons at a time."""

    def __init__(self, index: CueIndex, lessons: Sequence[Lesson], rarity: Rarity) -> None:
        self._index, self._lessons, self._rarity = index, lessons, rarity
        self._names = {lesson.id: quoted(lesson.text) for lesson in lessons}
        self._scopes = sorted({path for lesson in lessons for path in index.paths(lesson)})
        self._cited = {path.rpartition("/")[2] for path in index.files()} | {lesson.source for lesson in lessons}
        self._alike: dict[object, set[str]] = {}
        self._by_path = cache(self._find_by_path)

    def cues(self, files: Sequence[str], met: dict[str, Counter[str]]) -> dict[str, list[str]]:
        """A name is a cue only where it singles out a few lessons."""
        quoting: defaultdict[str, list[Lesson]] = defaultdict(list)
        for lesson in self._lessons:
            for name in self._names[lesson.id]:
                quoting[name].append(lesson)
        named = {
            lesson.id
            for name in self._rarity.rare(quoting, most=None)
            for lesson in quoting[name]
            if sum(not other.paths or other.paths == lesson.paths for other in quoting[name]) <= matching.FEW
        }
        automatic = {"name": named, "path": set().union(*map(self._by_path, files))}
        return {
            lesson.id: [
                *(cue for cue, lessons in automatic.items() if lesson.id in lessons or met[lesson.id][cue]),
                *cues_of(lesson),
            ]
            for lesson in self._lessons
        }

    def met(self, past: Sequence[Replayed]) -> dict[str, Counter[str]]:
        """For each lesson, the changes by `name`, `path` and `pattern`, and by `any` of them."""
        self._count_names([file for change in past for file in change.files])
        counts: dict[str, Counter[str]] = {lesson.id: Counter() for lesson in self._lessons}
        for change in past:
            brought = {
                "name": {each.lesson for each in matching.by_names(self._index, change.files, self._rarity)},
                "path": {lesson for file in change.files for lesson in self._by_path(file.path)},
                "pattern": self._by_pattern(change),
            }
            for cue, lessons in (*brought.items(), ("any", set().union(*brought.values()))):
                for lesson in lessons:
                    counts[lesson][cue] += 1
        return counts

    def _by_pattern(self, change: Replayed) -> set[str]:
        found = {finding.lesson for finding in change.findings if not finding.excuse}
        return found | {candidate.lesson for candidate in matching.by_code(self._index, change.files)}

    def _count_names(self, files: Sequence[Changed]) -> None:
        """One search for each type of file, where the changes would ask for one name after another."""
        wanted, by_type = set().union(*self._names.values()), defaultdict[str, set[str]](set)
        for file in files:
            by_type[ending(file.path)] |= wanted & identifiers((*file.added.values(), *file.removed))
        for suffix, names in by_type.items():
            self._rarity.rare(names, f"any{suffix}", most=None)

    def _find_by_path(self, path: str) -> set[str]:
        """Files under the same paths bring the same lessons, unless a lesson names one."""
        named = path in self._cited or path.rpartition("/")[2] in self._cited
        kind = path if named else tuple(scope for scope in self._scopes if covers((scope,))(path))
        if kind not in self._alike:
            self._alike[kind] = set(matching.about_file(self._index, path))
        return self._alike[kind]


# JOINED trying:
# What patterns and obligations would have done in the latest changes, before they are saved.


def try_cues(store: Store, *, paths: Sequence[str] = (), **cues: Sequence[str] | None) -> Hits:
    """They are checked as `add` checks them. Nothing is written."""
    tried = as_lesson(draft("A trial.", paths=paths, **cues), "trial")  # type: ignore[arg-type]
    if not (tried.on_code or tried.forbid or tried.needs):
        raise MemoError("Give `on_code`, `forbid` or `needs` to try. Commands and errors leave no trace in git.")
    return hits([tried], replay_latest(store, [tried]))[tried.id]
