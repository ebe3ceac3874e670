"""Summaries by conversation, day, week, month and year. Each knows its input, and is remade only when that changes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from msgspec import Struct

from darwin_memo.history.archive import Archive, Message
from darwin_memo.history.transcripts import stable_id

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
