"""Look through this machine's history."""

import re
from itertools import groupby

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.base.dates import calendar_day
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line
from darwin_memo.history import digests
from darwin_memo.history.archive import Archive, Message, history_vectors, opened
from darwin_memo.history.digests import Digest
from darwin_memo.search.embed import meaning_at_hand
from darwin_memo.search.limits import check_query
from darwin_memo.search.ranking import rank
from darwin_memo.search.terms import terms
from darwin_memo.store.folder import Store

_PERIOD = re.compile(r"(19|20)\d\d(-W\d\d|-\d\d(-\d\d)?)?")
_EXCERPT = 300
# Without a shared word, a message must be at least this relevant by meaning.
_NEAR = 0.8


class Hit(Message, frozen=True):
    """`excerpt` is the part of the text that matches best."""

    relevance: float
    excerpt: str


class Sitting(Struct, frozen=True, kw_only=True):
    id: str
    conversation: str
    start: str
    end: str
    messages: int
    opening: str


class Day(Struct, frozen=True, kw_only=True):
    day: str
    digest: Digest | None
    sittings: list[Sitting]
    notes: list[Message]


class Shown(Struct, frozen=True, kw_only=True):
    digest: Digest | None
    messages: list[Message]


def search(
    store: Store, text: str, *, since: str | None = None, until: str | None = None, limit: int = 10
) -> list[Hit]:
    check_query(text, limit=limit)
    span = calendar_day(since) or "", f"{calendar_day(until) or '9999'}~"
    meaning = meaning_at_hand(store, history_vectors(store))
    with opened(store) as archive:
        within = {n for (n,) in archive.db.execute("SELECT n FROM messages WHERE at BETWEEN ? AND ?", span)}
        found = rank(
            archive.words, text, allowed=within.__contains__, text_of=archive.text, meaning=meaning, limit=limit
        ).found
        best = sorted(
            (n for n, why in found.items() if why.matched or why.relevance >= _NEAR),
            key=lambda n: (-found[n].relevance, -n),
        )
        messages = {n: archive.select("n = ?", n)[0] for n in best[:limit]}
    return [
        Hit(**asdict(each), relevance=found[n].relevance, excerpt=_excerpt(each.text, text))
        for n, each in messages.items()
    ]


def _excerpt(text: str, query: str) -> str:
    wanted = set(terms(query))
    starts = [0, *(match.end() for match in re.finditer(r"[.!?]\s+|\n+", text))] if len(text) > _EXCERPT else [0]
    start = max(starts, key=lambda each: len(wanted.intersection(terms(text[each : each + _EXCERPT // 2]))))
    return one_line(("…" if start else "") + text[start:], _EXCERPT)


def day(store: Store, date: str) -> Day:
    chosen = calendar_day(date) or ""
    with opened(store) as archive:
        messages = archive.select("at BETWEEN ? AND ?", chosen, f"{chosen}~")
        digest = digests.find(archive, chosen)
    spoken = sorted((each for each in messages if each.role != "note"), key=lambda each: each.sitting)
    sittings = [_sitting(list(members)) for _, members in groupby(spoken, lambda each: each.sitting)]
    notes = [each for each in messages if each.role == "note"]
    return Day(day=chosen, digest=digest, sittings=sorted(sittings, key=lambda each: each.start), notes=notes)


def _sitting(messages: list[Message]) -> Sitting:
    first = messages[0]
    opening = next((each for each in messages if each.role == "user"), first)
    return Sitting(
        id=first.sitting,
        conversation=first.conversation,
        start=first.at,
        end=messages[-1].at,
        messages=len(messages),
        opening=one_line(opening.text, 120),
    )


def show(store: Store, identifier: str) -> Shown:
    """A conversation, a sitting, a message within its sitting, or the summary of a period."""
    with opened(store) as archive:
        if _PERIOD.fullmatch(identifier):
            if digest := digests.find(archive, identifier):
                return Shown(digest=digest, messages=[])
            if "-" in identifier:
                raise MemoError(f"There is no summary of {identifier}. `darwin-memo history digest` makes them.")
        messages = messages_named(archive, identifier)
        if len(messages) == 1:
            messages = archive.select("sitting = ?", messages[0].sitting)
        return Shown(digest=digests.find(archive, messages[0].conversation), messages=messages)


def messages_named(archive: Archive, prefix: str) -> list[Message]:
    start = prefix.strip().lower()
    named: dict[str, str] = {}
    for column in ("conversation", "sitting", "id") if start.isascii() and start.isalnum() else ():
        query = f"SELECT DISTINCT {column} FROM messages WHERE {column} BETWEEN ? AND ? LIMIT 2"
        named |= {each: column for (each,) in archive.db.execute(query, (start, f"{start}~"))}
    if not named:
        raise MemoError(f"Nothing in the history has the id {prefix[:40]!r}. Find one with `history search` or `day`.")
    if len(named) > 1:
        raise MemoError(f"The id {prefix!r} is ambiguous in the history. Give more of it.")
    ((identifier, column),) = named.items()
    return archive.select(f"{column} = ?", identifier)
