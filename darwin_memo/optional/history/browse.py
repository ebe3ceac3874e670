"""Look through this machine's history."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import calendar_day, one_line
from darwin_memo.optional.history.archive import Archive, Message, history_vectors, opened
from darwin_memo.optional.history.transcripts import stable_id
from darwin_memo.search.embed import meaning_at_hand
from darwin_memo.search.ranking import check_query, rank
from darwin_memo.search.terms import terms
from darwin_memo.store.folder import Store

# JOINED digests:
# Summaries by conversation, day, week, month and year. Each knows its input, and is remade only when that changes.

# Characters that one summary is made from.
_INPUT = 60_000


class Digest(Struct, frozen=True):
    """`period` is a conversation's id, or written like 2026-03-31, 2026-W14, 2026-03 or 2026."""

    period: str
    level: str
    text: str


class Job(NamedTuple):
    """`parts` is empty while a summary that this one is made from is still missing."""

    period: str
    level: str
    input: str
    parts: list[str]


def week_of(day: str) -> str:
    year, week, _ = date.fromisoformat(day).isocalendar()
    return f"{year}-W{week:02}"


def periods_of(message: Message) -> tuple[str, ...]:
    day = message.at[:10]
    return message.conversation, day, week_of(day), day[:7], day[:4]


def find(archive: Archive, period: str) -> Digest | None:
    row = archive.db.execute("SELECT period, level, text FROM digests WHERE period = ?", (period,)).fetchone()
    return Digest(*row) if row else None


def save(archive: Archive, job: Job, text: str) -> None:
    archive.db.execute("INSERT OR REPLACE INTO digests VALUES (?, ?, ?, ?)", (job.period, job.level, job.input, text))


def drop(archive: Archive, messages: Iterable[Message]) -> None:
    periods = {(period,) for message in messages for period in periods_of(message)}
    archive.db.executemany("DELETE FROM digests WHERE period = ?", periods)


def due(archive: Archive) -> list[Job]:
    """The summaries that are missing or out of date, each after those that it is made from."""
    stored = {row[0]: row[1:] for row in archive.db.execute("SELECT period, input, text FROM digests")}
    messages = archive.select("1")
    jobs: list[Job] = []
    texts: dict[str, str | None] = {}

    def consider(level: str, period: str, input_: str, parts: list[str]) -> None:
        texts[period] = stored[period][1] if parts and stored.get(period, (None,))[0] == input_ else None
        if texts[period] is None:
            jobs.append(Job(period, level, input_, parts))

    talks = _grouped((each for each in messages if each.role != "note"), lambda each: each.conversation)
    days = _grouped(messages, lambda each: each.at[:10])
    for level, groups in (("conversation", talks), ("day", days)):
        for period, members in groups.items():
            lines = [f"{each.at[:16]} {each.role}: {each.text}" for each in members]
            consider(level, period, stable_id([each.id for each in members]), _fitted(lines))
    for level, period, children in _longer_periods(sorted(days)):
        ready = all(texts[child] for child in children)
        parts = _fitted([f"{child}: {texts[child]}" for child in children]) if ready else []
        consider(level, period, stable_id(parts), parts)
    return jobs


def _longer_periods(days: Sequence[str]) -> Iterator[tuple[str, str, list[str]]]:
    """A week can straddle two months, so a month is made from its days."""
    months = sorted({day[:7] for day in days})
    cuts: tuple[tuple[str, Sequence[str], Callable[[str], str]], ...] = (
        ("week", days, week_of),
        ("month", days, lambda day: day[:7]),
        ("year", months, lambda month: month[:4]),
    )
    for level, children, period_of in cuts:
        for period in dict.fromkeys(map(period_of, children)):
            yield level, period, [child for child in children if period_of(child) == period]


def _grouped(messages: Iterable[Message], key: Callable[[Message], str]) -> dict[str, list[Message]]:
    groups: defaultdict[str, list[Message]] = defaultdict(list)
    for message in messages:
        groups[key(message)].append(message)
    return groups


def _fitted(lines: list[str]) -> list[str]:
    """The longest lines are cut first, so that every message has a say."""
    width = _INPUT
    while width > 100 and sum(min(len(line), width) for line in lines) > _INPUT:
        width //= 2
    return [line[:width] for line in lines[:: 1 + len(lines) * 60 // _INPUT]]


# JOINED browse:
# Look through this machine's history.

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
        digest = find(archive, chosen)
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
            if digest := find(archive, identifier):
                return Shown(digest=digest, messages=[])
            if "-" in identifier:
                raise MemoError(f"There is no summary of {identifier}. `darwin-memo history digest` makes them.")
        messages = messages_named(archive, identifier)
        if len(messages) == 1:
            messages = archive.select("sitting = ?", messages[0].sitting)
        return Shown(digest=find(archive, messages[0].conversation), messages=messages)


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
