"""Which cues lessons have, and on how many past changes the hooks would have brought each."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from darwin_memo.checks.replay import Replayed
from darwin_memo.cues import meeting
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.file_types import ending
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.lines import covers
from darwin_memo.cues.names import identifiers, quoted
from darwin_memo.cues.rarity import Rarity
from darwin_memo.ledger.records import Lesson, cues_of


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
            if sum(not other.paths or other.paths == lesson.paths for other in quoting[name]) <= meeting.FEW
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
                "name": {each.lesson for each in meeting.by_names(self._index, change.files, self._rarity)},
                "path": {lesson for file in change.files for lesson in self._by_path(file.path)},
                "pattern": self._by_pattern(change),
            }
            for cue, lessons in (*brought.items(), ("any", set().union(*brought.values()))):
                for lesson in lessons:
                    counts[lesson][cue] += 1
        return counts

    def _by_pattern(self, change: Replayed) -> set[str]:
        found = {finding.lesson for finding in change.findings if not finding.excuse}
        return found | {candidate.lesson for candidate in meeting.by_code(self._index, change.files)}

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
            self._alike[kind] = set(meeting.about_file(self._index, path))
        return self._alike[kind]
