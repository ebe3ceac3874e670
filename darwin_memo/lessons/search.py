"""Rank lessons for some text. Nothing is recorded."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.text import calendar_day
from darwin_memo.ledger.state import Account
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.search.embed import finish_later, lesson_vectors, meaning_at_hand
from darwin_memo.search.ranking import Explanation, Meaning, Scope, check_query, rank
from darwin_memo.search.words import LessonIndex
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# JOINED search:
# Rank lessons for some text. Nothing is recorded.

_SCOPED_CANDIDATES = 60
_FEW = 3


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

    def test(self) -> Callable[[Account], bool]:
        first, last = calendar_day(self.since) or "", calendar_day(self.until) or "9999"
        return lambda account: (
            (account.status in self.statuses or "all" in self.statuses)
            and (not self.kinds or account.kind in self.kinds)
            and (self.among is None or account.id in self.among)
            and account.id not in self.without
            and first <= account.created[:10] <= last
        )


ACTIVE = Filters()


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
    meaning = meaning_at_hand(store, lesson_vectors(store))
    with store.view(calendar_day(as_of)) as tx:
        return found(tx, ranked(store, tx, text, paths, meaning, limit, filters)[:limit])


def found(tx: Transaction, ranking: Sequence[tuple[str, Explanation]]) -> list[Found]:
    viewer = Viewer(tx)
    return [Found(**asdict(viewer.lesson(each)), relevance=why.relevance, explanation=why) for each, why in ranking]


def ranked(
    store: Store,
    tx: Transaction,
    text: str,
    paths: Sequence[str],
    meaning: Meaning | None,
    limit: int,
    filters: Filters = ACTIVE,
) -> list[tuple[str, Explanation]]:
    """Best first. Energy only breaks ties."""
    index, scope, passes = LessonIndex(tx), Scope(store, paths, text), filters.test()

    state = tx.state

    def served_as(n: int) -> str | None:
        own = index.id_of(n)
        if passes(state.accounts[own]):
            return own
        keeper = index.stands_for(n)
        return keeper if passes(state.accounts[keeper]) else None

    def allowed(n: int) -> bool:
        return served_as(n) is not None

    def paths_of(n: int) -> tuple[str, ...]:
        lesson = index.lesson(n)
        moved = state.cited[lesson.id].moved if lesson.id in state.cited else {}
        return (*state.paths(lesson.id, lesson.paths), *moved.values())

    scopes = filter(scope.names, index.scopes()) if scope.named else ()
    about = [n for each in scopes for n in index.with_scope(each)[:_SCOPED_CANDIDATES] if allowed(n)]
    for citation in state.cited.values() if scope.named else ():
        if scope.names(list(citation.moved.values())) and (n := index.number(citation.lesson)) and allowed(n):
            about.append(n)
    also = about[:_SCOPED_CANDIDATES]
    ask = partial(rank, index.words, allowed=allowed, text_of=index.text, meaning=meaning, limit=limit, also=also)
    ranking = ask(" ".join((text, *scope.given[:_FEW])))
    # The files' names find a lesson that quotes them, but dilute the match of one that does not.
    for n, alone in ask(text).found.items() if scope.given else ():
        if not (patterns := paths_of(n)) or scope.meets(patterns):
            ranking.found[n] = max(ranking.found.get(n, alone), alone, key=lambda why: why.relevance)
    if ranking.unembedded:
        finish_later(store)
    scoped = index.has_scopes() or about
    for n, explanation in ranking.found.items():
        if scoped and (patterns := paths_of(n)):
            scope.weigh(explanation, patterns, decisive=len(about) <= _FEW)
    # In rising order, so that a lesson keeps the best of its own and its duplicates' scores.
    scored = sorted(ranking.found.items(), key=lambda hit: hit[1].relevance)
    hits = {served_as(n) or "": why for n, why in scored if why.relevance > 0 or why.matched}.items()
    return sorted(hits, key=lambda hit: (-hit[1].relevance, -tx.account(hit[0]).energy, hit[0]))


# JOINED left_out:
# How many removed lessons a search passed over.


def left_out(
    store: Store,
    text: str,
    *,
    limit: int = 10,
    paths: Sequence[str] = (),
    filters: Filters = ACTIVE,
    as_of: str | None = None,
) -> int:
    """Those that would have been among its results."""
    if {"removed", "all"} & set(filters.statuses):
        return 0
    wider = replace(filters, statuses=(*filters.statuses, "removed"))
    found = search(store, text, limit=limit, paths=paths, filters=wider, as_of=as_of)
    return sum(each.status == "removed" for each in found)
