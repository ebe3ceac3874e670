"""Ranks lessons for some text, and adjusts their relevance by the files that it is about. Nothing is recorded."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.globs import fixed_part, is_within, matcher
from darwin_memo.base.text import calendar_day
from darwin_memo.ledger.state import Account, State
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.search.embed import available_meaning, index_in_background, lesson_vectors
from darwin_memo.search.ranking import Explanation, Meaning, check_query, rank
from darwin_memo.search.words import LessonIndex
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# The most lessons that are scored only because they are about the query's files.
_MAX_SCOPED_CANDIDATES = 60
# The most file names that are added to the query's words.
_MAX_FILES_IN_QUERY = 3
# If no more lessons than this are about the query's files, being one of them is decisive.
_MAX_DECISIVE_LESSONS = 3

_PATH_IN_TEXT = re.compile(r"(?<![\w./-])/?[\w.-]+(?:/[\w.-]+)*(?:/|\.[A-Za-z]\w{0,5}\b)")
_MAX_FILES = 200
# What a lesson's paths add to its relevance. A named file alone serves its lessons, if few are about it.
_DECISIVE_BONUS = 1.0
_NAMED_BONUS = 0.4
_CHANGED_BONUS = 0.25
_BROAD_BONUS = 0.1
# The share of its relevance that a lesson loses if it is about other files than those given.
_ELSEWHERE_PENALTY = 0.5


class Found(LessonView, frozen=True, kw_only=True):
    """A `relevance` of 1 is the default floor."""

    relevance: float
    explanation: Explanation


class Filters(Struct, frozen=True, kw_only=True):
    """`since` and `until` are the first and the last day on which a lesson was added."""

    kinds: Sequence[str] = ()
    statuses: Sequence[str] = ("active",)
    since: str | None = None
    until: str | None = None
    among: frozenset[str] | None = None
    without: frozenset[str] = frozenset()

    def predicate(self) -> Callable[[Account], bool]:
        """A function that says whether a lesson passes the filters."""
        first_day = calendar_day(self.since) or ""
        last_day = calendar_day(self.until) or "9999"

        def passes(account: Account) -> bool:
            return (
                (account.status in self.statuses or "all" in self.statuses)
                and (not self.kinds or account.kind in self.kinds)
                and (self.among is None or account.id in self.among)
                and account.id not in self.without
                and first_day <= account.created[:10] <= last_day
            )

        return passes


ACTIVE = Filters()


class _Scope:
    """The files that a task names or is changing, against which lessons' paths are weighed.

    `given` files were passed as such, and `named` ones include those in the query's text.
    """

    def __init__(self, store: Store, given: Sequence[str], text: str) -> None:
        self._store = store
        self.given = [self._relative(path) for path in given if path.strip()]
        mentioned = [self._relative(path) for path in _PATH_IN_TEXT.findall(text)[:_MAX_FILES]]
        self.named = list(dict.fromkeys(self.given + mentioned))

    def specific_match(self, patterns: Sequence[str]) -> str | None:
        """The named file that these patterns are specifically about."""
        return _first_match(self.named, _narrow(patterns))

    def overlaps(self, patterns: Sequence[str]) -> bool:
        """Whether these patterns cover any named file."""
        return _first_match(self.named, patterns) is not None

    def weigh(self, explanation: Explanation, patterns: Sequence[str], decisive: bool) -> None:
        """Adjust a lesson's relevance by its paths, and say why in the explanation."""
        relevance = max(0, explanation.relevance)
        if path := self.specific_match(patterns):
            bonus = _DECISIVE_BONUS if decisive else _NAMED_BONUS
            explanation.scope = f"it is about {path}"
        elif path := _first_match(self.named, patterns):
            bonus = _BROAD_BONUS
            explanation.scope = f"it covers {path}"
        elif path := _first_match(self._changed, patterns):
            bonus = _CHANGED_BONUS if _first_match(self._changed, _narrow(patterns)) else _BROAD_BONUS
            explanation.scope = f"{path} is being changed"
        elif self.given:
            bonus = -_ELSEWHERE_PENALTY * relevance
            explanation.scope = "it is about other files"
        else:
            return
        explanation.relevance = round(relevance + bonus, 4)

    def _relative(self, path: str) -> str:
        path = os.path.normpath(path.replace("\0", "").replace("\\", "/"))
        if os.path.isabs(path):
            return os.path.relpath(os.path.realpath(path), self._store.project)
        return path

    @cached_property
    def _changed(self) -> list[str]:
        store = self._store
        tracked = store.git.ask_names("diff", "--name-only", "--relative", "HEAD", *store.project_pathspec)
        untracked = store.git.ask_names("ls-files", "--others", "--exclude-standard", *store.project_pathspec)
        return (tracked + untracked)[:_MAX_FILES]


class _Candidates:
    """The lessons that a search may return, looked up by the numbers of their texts in the index."""

    def __init__(self, index: LessonIndex, state: State, filters: Filters) -> None:
        self._index = index
        self._passes = filters.predicate()
        self._state = state

    def served_as(self, number: int) -> str | None:
        """The text's own lesson, or else the one that it was merged into, if either passes the filters."""
        own_id = self._index.id_of(number)
        if self._passes(self._state.accounts[own_id]):
            return own_id
        keeper_id = self._index.stands_for(number)
        if self._passes(self._state.accounts[keeper_id]):
            return keeper_id
        return None

    def allows(self, number: int) -> bool:
        return self.served_as(number) is not None

    def paths_of(self, number: int) -> tuple[str, ...]:
        """A lesson's paths, and the new names of the files that it cites."""
        lesson = self._index.lesson(number)
        paths = self._state.paths(lesson.id, lesson.paths)
        if citation := self._state.cited.get(lesson.id):
            paths += tuple(citation.moved.values())
        return paths

    def about(self, scope: _Scope) -> list[int]:
        """Those that are about one of the files that the query names."""
        if not scope.named:
            return []
        numbers = []
        for paths in self._index.scopes():
            if scope.specific_match(paths):
                with_these_paths = self._index.with_scope(paths)[:_MAX_SCOPED_CANDIDATES]
                numbers += [number for number in with_these_paths if self.allows(number)]
        for citation in self._state.cited.values():
            if scope.specific_match(list(citation.moved.values())):
                number = self._index.number(citation.lesson)
                if number and self.allows(number):
                    numbers.append(number)
        return numbers


def search(
    store: Store,
    text: str,
    *,
    limit: int = 10,
    paths: Sequence[str] = (),
    filters: Filters = ACTIVE,
    as_of: str | None = None,
) -> list[Found]:
    check_query(text, paths, limit)
    meaning = available_meaning(store, lesson_vectors(store))
    with store.view(calendar_day(as_of)) as tx:
        ranking = ranked(store, tx, text, paths, meaning, limit, filters)
        viewer = Viewer(tx)
        results = []
        for lesson_id, explanation in ranking[:limit]:
            view = viewer.lesson(lesson_id)
            results.append(Found(**asdict(view), relevance=explanation.relevance, explanation=explanation))
        return results


def count_removed_matches(
    store: Store,
    text: str,
    *,
    limit: int = 10,
    paths: Sequence[str] = (),
    filters: Filters = ACTIVE,
    as_of: str | None = None,
) -> int:
    """How many removed lessons would have been among the results of this search."""
    if "removed" in filters.statuses or "all" in filters.statuses:
        return 0
    wider = replace(filters, statuses=(*filters.statuses, "removed"))
    results = search(store, text, limit=limit, paths=paths, filters=wider, as_of=as_of)
    return sum(lesson.status == "removed" for lesson in results)


def ranked(
    store: Store,
    tx: Transaction,
    text: str,
    paths: Sequence[str],
    meaning: Meaning | None,
    limit: int,
    filters: Filters = ACTIVE,
) -> list[tuple[str, Explanation]]:
    """The ids of the lessons that match, best first, each with the explanation of its score."""
    index = LessonIndex(tx)
    scope = _Scope(store, paths, text)
    candidates = _Candidates(index, tx.state, filters)
    about_files = candidates.about(scope)
    rank_for = partial(
        rank,
        index.words,
        allowed=candidates.allows,
        text_of=index.text,
        meaning=meaning,
        limit=limit,
        also=about_files[:_MAX_SCOPED_CANDIDATES],
    )
    ranking = rank_for(" ".join((text, *scope.given[:_MAX_FILES_IN_QUERY])))
    scores = ranking.found
    if scope.given:
        # The files' names find a lesson that quotes them, but dilute the match of one that does not.
        _keep_better_scores(scores, rank_for(text).found, candidates, scope)
    if ranking.unembedded:
        index_in_background(store)
    if index.has_scopes() or about_files:
        for number, explanation in scores.items():
            if lesson_paths := candidates.paths_of(number):
                scope.weigh(explanation, lesson_paths, decisive=len(about_files) <= _MAX_DECISIVE_LESSONS)
    return _best_first(tx, scores, candidates)


def _keep_better_scores(
    scores: dict[int, Explanation], other_scores: dict[int, Explanation], candidates: _Candidates, scope: _Scope
) -> None:
    """Raises `scores` to the other scores, except for lessons that are about other files than the query is."""
    for number, explanation in other_scores.items():
        lesson_paths = candidates.paths_of(number)
        if lesson_paths and not scope.overlaps(lesson_paths):
            continue
        if number not in scores or explanation.relevance > scores[number].relevance:
            scores[number] = explanation


def _best_first(
    tx: Transaction, scores: dict[int, Explanation], candidates: _Candidates
) -> list[tuple[str, Explanation]]:
    """Energy only breaks ties."""
    hits = {}
    # In rising order, so that a lesson keeps the best of its own and its duplicates' scores.
    for number in sorted(scores, key=lambda number: scores[number].relevance):
        explanation = scores[number]
        if explanation.relevance > 0 or explanation.matched:
            hits[candidates.served_as(number) or ""] = explanation

    def order(hit: tuple[str, Explanation]) -> tuple[float, float, str]:
        lesson_id, explanation = hit
        return -explanation.relevance, -tx.account(lesson_id).energy, lesson_id

    return sorted(hits.items(), key=order)


def _narrow(patterns: Sequence[str]) -> list[str]:
    """The patterns that start with a fixed folder or file, unlike `*.py`."""
    return [pattern for pattern in patterns if fixed_part(pattern) != "."]


def _first_match(files: Sequence[str], patterns: Sequence[str]) -> str | None:
    """The first file that the patterns match, or folder that holds what they match.

    Comparing the fixed parts first spares most patterns their compilation.
    """
    folders = [fixed_part(pattern).strip("/") for pattern in patterns]
    for path in files:
        if any(is_within(folder, path) for folder in folders if "." not in (folder, path)):
            return path
        if any(is_within(path, folder) for folder in folders) and matcher(patterns)(path):
            return path
    return None
